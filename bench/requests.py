"""Times whole requests in fresh processes, and checks that their tokens and counters are right."""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bench.culet import Culet, add_culet_options
from bench.markdown import figure, table
from bench.process import existing_path, positive, run_main
from bench.results import NO_SPLIT

_CHUNK = 512  # The default of --chunk.
_HEADER = [
    "Prompt + output",
    "First token, ms",
    "Prefill, tokens/s",
    "Decode, tokens/s",
    "Total, s",
    "With loading, s",
    "Dispatches",
    "Fallbacks",
]


@dataclass(frozen=True)
class Shape:
    prompt: int
    output: int

    def __str__(self) -> str:
        return f"{self.prompt:,} + {self.output:,}"

    @property
    def decode_steps(self) -> int:
        """The prefill gives the first token."""
        return self.output - 1

    @property
    def lone_steps(self) -> int:
        """Those of one row, which a prompt's last chunk may be too."""
        return self.decode_steps + (self.prompt % _CHUNK == 1)


@dataclass(frozen=True)
class Run:
    tokens: list[int]
    prompt_seconds: float
    decode_seconds: float
    process_seconds: float
    dispatches: int
    fallbacks: int


def parse_shape(text: str) -> Shape:
    """An argparse type."""
    prompt, _, output = text.replace(",", "").partition("+")
    if not (prompt.isdecimal() and output.isdecimal()) or min(int(prompt), int(output)) < 2:
        raise argparse.ArgumentTypeError(f"expected two lengths above 1, as 470+64, not {text!r}")
    return Shape(int(prompt), int(output))


def _run(culet: Culet, shape: Shape, condition: str = "") -> Run:
    finished = culet.generate(shape.prompt, shape.output, condition)
    reply = json.loads(finished.output)
    return Run(
        reply["tokens"],
        reply["prompt_seconds"],
        reply["decode_seconds"],
        finished.result_seconds,
        reply["counters"]["split_attention_dispatches"],
        reply["counters"]["split_attention_fallbacks"],
    )


def find_faults(shape: Shape, layers: int, runs: Sequence[Run], unsplit: Run) -> Iterator[str]:
    tokens = runs[0].tokens
    if len(tokens) != shape.output:
        yield f"the reply has {len(tokens)} tokens"
    if any(run.tokens != tokens for run in runs):
        yield "the tokens differ between processes"
    if unsplit.tokens != tokens:
        yield "the tokens differ with split attention off"
    if unsplit.dispatches:
        yield f"{unsplit.dispatches} dispatches with split attention off"
    expected = layers * shape.lone_steps
    for count in sorted({run.dispatches for run in runs} - {expected}):
        yield f"{count} dispatches, not {expected} ({layers} layers by {shape.lone_steps} steps)"
    if fallbacks := max(run.fallbacks for run in runs):
        yield f"{fallbacks} fallbacks"


def table_row(shape: Shape, runs: Sequence[Run]) -> list[str]:
    return [
        str(shape),
        figure([1e3 * run.prompt_seconds for run in runs]),
        figure([shape.prompt / run.prompt_seconds for run in runs]),
        figure([shape.decode_steps / run.decode_seconds for run in runs]),
        figure([run.prompt_seconds + run.decode_seconds for run in runs]),
        figure([run.process_seconds for run in runs]),
        f"{runs[0].dispatches:,}",
        f"{max(run.fallbacks for run in runs):,}",
    ]


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.requests", description=__doc__)
    add = parser.add_argument
    add("model", type=existing_path)
    shapes = [Shape(470, 64), Shape(2010, 64), Shape(2065, 300)]
    add("--shapes", type=parse_shape, nargs="+", default=shapes, metavar="PROMPT+OUTPUT")
    add("--processes", type=positive, default=5, metavar="N", help="after the warm-up; default: 5")
    add("--json", type=Path, metavar="FILE", help="all runs, saved after every shape")
    add_culet_options(parser)
    return parser.parse_args()


def main() -> int:
    options = _parse_arguments()
    culet = Culet(options.model, options)
    layers = len(culet.info["layers"])
    lines, records = [], []
    faults: list[str] = []
    try:
        for shape in options.shapes:
            unsplit = _run(culet, shape, NO_SPLIT)  # Also the warm-up.
            runs = [_run(culet, shape) for _ in range(options.processes)]
            faults += (f"{shape}: {fault}" for fault in find_faults(shape, layers, runs, unsplit))
            lines.append(table_row(shape, runs))
            records.append(asdict(shape) | {"runs": [asdict(run) for run in runs]})
            if options.json:
                options.json.write_text(json.dumps({"shapes": records, "faults": faults}) + "\n")
    finally:
        print(f"{options.model.name}, {culet.info['isa']}, {culet.threads} threads\n")
        print(table(_HEADER, lines), end="\n\n")
        for fault in faults:
            print(f"Failed: {fault}")
    if not faults:
        print(
            f"The tokens are the same in {options.processes} processes and with split attention "
            f"off. Dispatches are {layers} layers by the decode steps."
        )
    return 1 if faults else 0


if __name__ == "__main__":
    run_main(main)
