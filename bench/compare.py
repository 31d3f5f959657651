"""Alternates Culet and its peers on one model, with equal threads and each at its best flags."""

import argparse
import platform
import re
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import rows
from bench.culet import Culet, add_culet_options
from bench.markdown import figure
from bench.peers import Peer, open_peers
from bench.process import BenchError, existing_path, finish_writing, positive, run_main
from bench.report import report
from bench.results import BUSY, CULET, CUT_FILE, CUT_UNPACKED, NO_SPLIT, UNPACKED, Results, Samples

# Filling a cache costs far more than a sample at that depth.
DEPTH_REPEAT = 3

Job = Callable[[], Samples]  # One process.


@dataclass(frozen=True)
class Schedule:
    culet: Culet
    peers: list[Peer]
    plan: rows.Plan
    model: Path
    cut_model: Path | None
    decode: int
    repeat: int

    def jobs(self, rounds: int, depth_rounds: int) -> Iterator[Job]:
        """The slowest come last, so that a run which is cut has the most rows."""
        yield self.culet.traffic  # Also makes the packed copy, which later processes map.
        yield _finish_writing
        for _ in range(rounds):
            yield self.culet.limits
            yield from self._speeds()
            yield from self._batches()
            yield from self._starts()
        for cores in self.plan.replay_cores:
            yield partial(self.culet.replay, cores, DEPTH_REPEAT)
        for _ in range(depth_rounds):
            yield from self._depths()

    def _speeds(self) -> Iterator[Job]:
        plan, speeds = self.plan, partial(self.culet.speeds, repeat=self.repeat)
        for prompt in plan.prompts:
            yield partial(self.culet.prefill, prompt, self.repeat, plan.memory)
        if plan.decode:
            yield partial(speeds, prompt=0, decode=self.decode)
        if plan.busy:
            yield partial(speeds, BUSY, prompt=rows.DEPTH_PROMPT, decode=self.decode)
        for peer in self.peers:
            yield from self._peer_speeds(peer, "")
            if not peer.always_gains_by_repacking:
                yield from self._peer_speeds(peer, UNPACKED)
        if self.cut_model and plan.prompts:
            # A peer that skips the shared layers by itself gains nothing from the cut.
            for peer in [p for p in self.peers if not p.skips_shared_layers] or self.peers:
                on_cut = partial(peer.speeds, self.cut_model, plan.prompts, 0, self.repeat)
                yield partial(on_cut, condition=CUT_FILE)
                if not peer.always_gains_by_repacking:
                    yield partial(on_cut, condition=CUT_UNPACKED)

    def _peer_speeds(self, peer: Peer, condition: str) -> Iterator[Job]:
        """One process, but for the prompts that would raise the peak of the memory row."""
        plan, speeds = self.plan, partial(peer.speeds, self.model, condition=condition)
        apart = [prompt for prompt in plan.prompts if plan.memory and prompt > rows.MEMORY_PROMPT]
        together = [prompt for prompt in plan.prompts if prompt not in apart]
        if together or plan.decode:
            decode = self.decode if plan.decode else 0
            yield partial(speeds, together, decode, self.repeat, plan.memory)
        if apart:
            yield partial(speeds, apart, 0, self.repeat)

    def _batches(self) -> Iterator[Job]:
        for batch in self.plan.batches:
            yield partial(
                self.culet.speeds, prompt=0, decode=self.decode, batch=batch, repeat=self.repeat
            )
        for peer in self.peers if self.plan.batches else []:
            yield partial(peer.batches, self.model, self.plan.batches, self.decode, self.repeat)

    def _starts(self) -> Iterator[Job]:
        if not self.plan.start:
            return
        yield partial(_bring_into_page_cache, {self.model, self.culet.model})
        for condition in ("", UNPACKED):
            yield partial(self.culet.start, condition)
            for peer in self.peers:
                yield partial(peer.start, self.model, condition)

    def _depths(self) -> Iterator[Job]:
        plan, repeat = self.plan, max(self.repeat, DEPTH_REPEAT)
        groups = [(peer, group) for peer in self.peers for group in peer.depth_groups(plan.depths)]
        for depth in sorted({*plan.depths, *plan.split_depths}):
            speeds = partial(self.culet.speeds, depth=depth, decode=self.decode, repeat=repeat)
            yield partial(speeds, prompt=rows.DEPTH_PROMPT if depth in plan.depths else 0)
            if depth in plan.split_depths:
                yield partial(speeds, NO_SPLIT, prompt=0)
            for peer, group in groups:
                if group[-1] == depth:
                    yield partial(peer.at_depths, self.model, group, self.decode, repeat)


def _finish_writing() -> Samples:
    finish_writing()
    return {}


def _bring_into_page_cache(models: set[Path]) -> Samples:
    buffer = bytearray(8 << 20)
    for model in models:
        for path in filter(Path.is_file, model.iterdir()) if model.is_dir() else [model]:
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
    return {}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def _describe(schedule: Schedule) -> dict[str, str]:
    culet = schedule.culet
    return {
        "Date": time.strftime("%Y-%m-%d"),
        "Machine": f"{processor()}, {culet.threads} threads",
        "Model": f"{schedule.model.name}; decode is {schedule.decode} tokens",
        CULET: ", ".join(
            filter(None, [culet.model.name, culet.info["isa"], " ".join(culet.flags)])
        ),
        **{peer.name: f"`{peer.describe()}`" for peer in schedule.peers},
        "Command": f"`python -m bench.compare {shlex.join(sys.argv[1:])}`",
    }


def _show_progress(seconds: float, samples: Samples) -> None:
    for key, values in samples.items():
        depth = f"at {key.depth}" if key.depth else ""
        words = filter(None, [key.engine, key.measure, key.size, depth, key.condition])
        print(f"[{seconds:4.0f} s]", *words, "=", figure(values), file=sys.stderr)


def run_jobs(jobs: Iterator[Job], results: Results, path: Path | None) -> None:
    """A process that fails costs only its own rows."""
    start = time.monotonic()
    for job in jobs:
        try:
            samples = job()
        except BenchError as error:
            print(f"failed: {error}", file=sys.stderr)
            if str(error) not in results.failures:
                results.failures.append(str(error))
        else:
            results.add(samples)
            _show_progress(time.monotonic() - start, samples)
        if path:
            results.save(path)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.compare",
        description=__doc__,
        epilog=rows.HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", type=existing_path, help="a GGUF file")
    add(
        "--peer",
        action="append",
        default=[],
        metavar="'PATH [FLAGS]'",
        help="a llama-bench, and any flags that replace or add to its best; may be repeated. "
        "batch:N needs llama-batched-bench beside it, and ik_llama.cpp's depth:D llama-sweep-bench",
    )
    add(
        "--rows",
        type=rows.parse_row,
        nargs="+",
        default=list(map(rows.parse_row, rows.DEFAULT_ROWS)),
        metavar="ROW",
        help=f"default: {' '.join(rows.DEFAULT_ROWS)}",
    )
    add("--rounds", type=positive, default=3, metavar="N", help="turns of each engine; default: 3")
    add("--depth-rounds", type=positive, default=1, metavar="N", help="at a depth; default: 1")
    add("--repeat", type=positive, default=1, metavar="N", help="samples in a turn; default: 1")
    add("--decode", type=positive, default=32, metavar="N", help="tokens; default: 32")
    add(
        "--cut-model",
        type=existing_path,
        metavar="FILE",
        help="the model less its KV-shared layers, for the prefill of peers that do not skip them",
    )
    add("--culet-model", type=existing_path, metavar="PATH", help="what Culet runs instead")
    add("--json", type=Path, metavar="FILE", help="all samples, saved after every process")
    add_culet_options(parser)
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    culet = Culet(options.culet_model or options.model, options)
    schedule = Schedule(
        culet,
        open_peers(options.peer, culet.threads),
        rows.make_plan(options.rows),
        options.model,
        options.cut_model,
        options.decode,
        options.repeat,
    )
    results = Results(_describe(schedule))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run_jobs(schedule.jobs(options.rounds, options.depth_rounds), results, options.json)
    finally:
        print(report(results))
    return 1 if results.failures else 0


if __name__ == "__main__":
    run_main(main)
