"""Times the embedding of passages of mixed lengths, alternating Culet and llama.cpp on one file.

Each run is a whole process. The time of a run on one word, which is its start, is taken off.
"""

import argparse
import json
import math
import random
import shlex
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.culet import Culet, add_culet_options
from bench.markdown import figure, number, table
from bench.process import BenchError, existing_path, positive, run, run_main
from bench.results import CULET

_LLAMA_CPP = "llama.cpp"
# It attends over a whole batch, so its best is the smallest one that holds every passage.
_LLAMA_FLAGS = "-fa on -c 512 -b 512 -ub 512"
_PROSE = Path(__file__).resolve().parents[1] / "tools/reference/prose.txt"
_FEWEST_WORDS, _MOST_WORDS = 8, 300
_COMPARED = 32  # Passages whose vectors must agree.
_LEAST_COSINE = 0.99

Vectors = list[list[float]]


def passages(count: int) -> list[str]:
    """Runs of prose, whose lengths are spread evenly on a logarithmic scale."""
    words = _PROSE.read_text(encoding="utf-8").split()
    draws = random.Random(0)
    found = []
    for _ in range(count):
        length = round(_FEWEST_WORDS * (_MOST_WORDS / _FEWEST_WORDS) ** draws.random())
        start = draws.randrange(len(words) - length)
        found.append(" ".join(words[start : start + length]))
    return found


def timed(command: Sequence[object], file: Path, environment: dict[str, str]) -> tuple[float, str]:
    start = time.perf_counter()
    output = run([*command, "-f", file], environment).output
    return time.perf_counter() - start, output


def least_cosine(ours: Vectors, theirs: Vectors) -> float:
    if len(ours) != len(theirs):
        raise BenchError(f"Culet made {len(ours)} vectors, and {_LLAMA_CPP} {len(theirs)}")
    return min(
        sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b))
        for a, b in zip(ours, theirs, strict=True)
    )


@dataclass(frozen=True)
class Timings:
    tokens: int
    seconds: dict[str, list[float]]  # By engine.
    cosine: float | None  # The least between their vectors.

    def speeds(self) -> dict[str, list[float]]:
        return {
            name: [self.tokens / each for each in times] for name, times in self.seconds.items()
        }


def measure(
    culet: Culet, peer: Path | None, count: int, rounds: int, peer_flags: str = _LLAMA_FLAGS
) -> Timings:
    common = ["-m", culet.model, "-t", culet.threads]
    # It writes each number by itself, which takes long, so its timed runs print none.
    flags = [*shlex.split(peer_flags), "--embd-output-format", "none"]
    commands = {CULET: [culet.binary, "embed", *common, "--lines", "--json", *culet.flags]}
    if peer:
        commands[_LLAMA_CPP] = [peer, *common, "-tb", culet.threads, *flags]
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    outputs = {}
    with tempfile.TemporaryDirectory() as folder:
        one, many = Path(folder, "one.txt"), Path(folder, "many.txt")
        one.write_text("word")
        texts = passages(count)
        many.write_text("\n".join(texts), encoding="utf-8")
        for command in commands.values():  # Brings the files into memory.
            timed(command, one, culet.environment)
        for _ in range(rounds):
            for name, command in commands.items():
                start, _ = timed(command, one, culet.environment)
                whole, outputs[name] = timed(command, many, culet.environment)
                seconds[name].append(whole - start)
        ours = json.loads(outputs[CULET])
        if peer is None:
            return Timings(ours["tokens"], seconds, None)
        many.write_text("\n".join(texts[:_COMPARED]), encoding="utf-8")
        _, theirs = timed([*commands[_LLAMA_CPP][:-1], "array"], many, culet.environment)

    if min(map(min, seconds.values())) <= 0:
        raise BenchError(f"{count} passages take less time than a start varies by; give more")
    cosine = least_cosine(ours["embeddings"][:_COMPARED], json.loads(theirs))
    if cosine < _LEAST_COSINE:
        raise BenchError(f"the engines' vectors have a cosine of {cosine:.4f}, so they differ")
    return Timings(ours["tokens"], seconds, cosine)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=existing_path, help="an embedding model; a peer needs it as GGUF")
    add("--peer", type=existing_path, help="llama.cpp's llama-embedding")
    add("--peer-flags", default=_LLAMA_FLAGS, metavar="FLAGS", help="default: %(default)s")
    add("--passages", type=positive, default=1000, metavar="N", help="default: %(default)s")
    add("--rounds", type=positive, default=3, metavar="N", help="default: %(default)s")
    add("--json", type=Path, metavar="FILE", help="also writes the speeds there")
    add_culet_options(parser)
    options = parser.parse_args()
    culet = Culet(options.model, options)
    found = measure(culet, options.peer, options.passages, options.rounds, options.peer_flags)
    speeds = found.speeds()
    rows = [[name, figure(times), figure(speeds[name])] for name, times in found.seconds.items()]
    print(f"{options.passages} passages, {found.tokens} tokens, {culet.threads} threads\n")
    print(table(["", "seconds", "tokens/s"], rows))
    if options.json:
        options.json.write_text(json.dumps({f"{options.passages:,} passages, tokens/s": speeds}))
    if options.peer:
        ratio = statistics.median(speeds[CULET]) / statistics.median(speeds[_LLAMA_CPP])
        print(f"\nCulet is {number(ratio)} times as fast. The least cosine is {found.cosine:.4f}.")
    return 0


if __name__ == "__main__":
    run_main(main)
