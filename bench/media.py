"""Times the first token for a picture and for a clip, alternating Culet's and llama.cpp's servers.

Both get the same requests, whose pictures of noise already have the size that their budget gives.
"""

import argparse
import base64
import io
import random
import shlex
import statistics
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from bench.culet import Culet, add_culet_options
from bench.markdown import figure, number, table
from bench.process import BenchError, existing_path, finish_writing, positive, run_main
from bench.results import CULET, MACHINE, Key
from bench.servers import Server, serving

_LLAMA_CPP = "llama.cpp"
# Unless told, it enlarges a frame to 70 tokens or more, and keeps prompts in memory.
_LLAMA_FLAGS = "-fa on -np 1 --image-min-tokens 1 --cache-ram 0"
_TOKEN_SIDE = 48
_WIDE_SCREEN_GRIDS = {70: (11, 6), 140: (15, 8), 280: (22, 12), 560: (31, 17), 1120: (44, 25)}
_PLAIN_TOKEN = 300  # Is forced, since random weights may write what a reply's parser refuses.
_FORMAT_TOKENS = 8  # By which the two chat formats may differ.


@dataclass(frozen=True)
class Prompt:
    name: str
    pictures: int
    budget: int

    @property
    def soft_tokens(self) -> int:
        columns, rows = _WIDE_SCREEN_GRIDS[self.budget]
        return self.pictures * columns * rows

    def body(self) -> dict[str, Any]:
        """New pixels each time, so that no cache can help."""
        parts: list[dict[str, Any]] = []
        for index in range(self.pictures):
            if self.pictures > 1:
                parts.append({"type": "text", "text": f"{index // 120:02}:{index // 2 % 60:02}"})
            parts.append({"type": "image_url", "image_url": {"url": self._noise()}})
        parts.append({"type": "text", "text": "Describe this."})
        return {
            "messages": [{"role": "user", "content": parts}],
            "chat_template_kwargs": {"enable_thinking": False},
            "image_tokens": self.budget,
            "max_tokens": 1,
            "logit_bias": {str(_PLAIN_TOKEN): 100},
        }

    def _noise(self) -> str:
        width, height = (_TOKEN_SIDE * side for side in _WIDE_SCREEN_GRIDS[self.budget])
        file = io.BytesIO()
        pixels = Image.frombytes("RGB", (width, height), random.randbytes(3 * width * height))
        pixels.save(file, "PNG", compress_level=0)
        return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _time(prompt: Prompt, servers: Mapping[str, Server]) -> dict[str, float]:
    """Seconds by engine. Fails unless all made about as many tokens of the prompt."""
    body = prompt.body()
    answers = {name: server.chat(body) for name, server in servers.items()}
    lengths = {name: answer["usage"]["prompt_tokens"] for name, (answer, _) in answers.items()}
    least, most = min(lengths.values()), max(lengths.values())
    if least < prompt.soft_tokens or most - least > _FORMAT_TOKENS:
        raise BenchError(f"{prompt.name} has {prompt.soft_tokens} soft tokens, but: {lengths}")
    return {name: seconds for name, (_, seconds) in answers.items()}


def _row(prompt: Prompt, times: Mapping[str, list[float]]) -> list[str]:
    ours, theirs = times[CULET], times.get(_LLAMA_CPP, [])
    ratio = number(statistics.median(ours) / statistics.median(theirs)) if theirs else ""
    return [prompt.name, f"{prompt.soft_tokens:,}", figure(ours), figure(theirs), ratio]


def _tower_table(culet: Culet) -> str:
    """The limit is measured just before and just after."""
    key = Key(MACHINE, "multiply rate")
    limits = culet.limits().get(key, [])
    tower = culet.vision_profile()
    limits += culet.limits().get(key, [])
    parts = {
        "Matrix products": [entry for entry in tower if entry["weight_bytes"]],
        "The whole tower": tower,
    }
    rows = []
    for name, entries in parts.items():
        work, seconds = (sum(e[field] for e in entries) for field in ("multiply_adds", "seconds"))
        rate = work / seconds / 1e9
        share = f"{rate / statistics.median(limits):.0%}" if limits else ""
        rows.append([name, number(seconds), number(rate), figure(limits), share])
    return table(["Vision, one picture", "Seconds", "GMAC/s", "Limit in int8", "Share"], rows)


def measure(
    culet: Culet,
    peer: Path | None,
    prompts: Sequence[Prompt],
    rounds: int,
    peer_flags: str = _LLAMA_FLAGS,
) -> dict[Prompt, dict[str, list[float]]]:
    """Seconds to the first token, by engine."""
    shared = ["-m", culet.model, "-t", culet.threads]
    commands = {CULET: [culet.binary, "serve", *shared, *culet.flags]}
    if peer:
        projector = culet.model.with_name("mmproj-" + culet.model.name)
        if not projector.is_file():
            raise BenchError(f"llama.cpp needs a GGUF model's projector at {projector}")
        context = 2048 + 80 * max(prompt.pictures for prompt in prompts)
        flags = ["--mmproj", projector, "-tb", culet.threads, "-c", context]
        commands[_LLAMA_CPP] = [peer, *shared, *flags, *shlex.split(peer_flags)]
    times: dict[Prompt, dict[str, list[float]]] = {prompt: {} for prompt in prompts}
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving(command, culet.environment))
            for name, command in commands.items()
        }
        _time(Prompt("The warm-up", 1, 70), servers)
        finish_writing()
        for prompt in [*prompts] * rounds:
            for name, seconds in _time(prompt, servers).items():
                times[prompt].setdefault(name, []).append(seconds)
    return times


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.media", description=__doc__)
    add = parser.add_argument
    add("model", type=existing_path, help="a GGUF file needs mmproj-NAME.gguf beside it")
    add("--peer", type=existing_path, metavar="PATH", help="llama.cpp's llama-server")
    flags_help = f"default: {_LLAMA_FLAGS}"
    add("--peer-flags", default=_LLAMA_FLAGS, metavar="FLAGS", help=flags_help)
    add("--image-tokens", type=int, choices=_WIDE_SCREEN_GRIDS, default=280)
    add("--frames", type=positive, default=20, metavar="N", help="default: 20")
    add("--rounds", type=positive, default=3, metavar="N", help="default: 3")
    add_culet_options(parser)
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    culet = Culet(options.model, options)
    print(f"{options.model.name}, {culet.info['isa']}, {culet.threads} threads\n")
    print(_tower_table(culet), end="\n\n", flush=True)
    picture = Prompt("One picture", 1, options.image_tokens)
    clip = Prompt(f"{options.frames} frames", options.frames, 70)
    times = measure(culet, options.peer, [picture, clip], options.rounds, options.peer_flags)
    header = ["First token, s", "Soft tokens", CULET, _LLAMA_CPP, "Ratio"]
    print(table(header, [_row(*item) for item in times.items()]))
    return 0


if __name__ == "__main__":
    run_main(main)
