"""Every sample of a comparison, and the JSON file that keeps them."""

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from bench.process import BenchError

# The engines that are not peers.
CULET = "Culet"
MACHINE = "machine"

# Conditions. An engine at its best flags has none.
CUT_FILE = "cut file"
CUT_UNPACKED = "cut file, unpacked"
UNPACKED = "unpacked"  # A peer without repacking; Culet without its packed copy.
BUSY = "busy"
NO_SPLIT = "no split"

Measure = Literal[
    "prefill",  # Tokens/s; the size is the prompt.
    "decode",  # Tokens/s in total; the size is the number of sequences.
    "memory",  # MiB.
    "start",  # Milliseconds.
    "bandwidth",  # GB/s.
    "multiply rate",  # GMAC/s, in int8.
    "product rate",  # GMAC/s inside the matrix products of a prefill.
    "prefill work",  # GMAC in the matrix products, for each token.
    "decode traffic",  # GB of weights for each token.
    "replay efficiency",  # Of prefill, as a share; the size is the number of cores.
    "replay serial",  # Of decode, likewise.
]


@dataclass(frozen=True)
class Key:
    engine: str
    measure: Measure
    size: int = 0
    depth: int = 0
    condition: str = ""


Samples = dict[Key, list[float]]


def spread(values: Sequence[float]) -> float:
    """Half the range, as a share of the median."""
    middle = statistics.median(values)
    return (max(values) - min(values)) / 2 / middle if middle else 0


def lead(ours: Sequence[float], peers: Iterable[Sequence[float]], is_cost: bool) -> float | None:
    """Culet's median over the best peer's. Below 1, Culet trails. For a cost, less is better."""
    theirs = [statistics.median(values) for values in peers if values]
    if not ours or not theirs:
        return None
    middle = statistics.median(ours)
    return min(theirs) / middle if is_cost else middle / max(theirs)


def save_json(path: Path, content: object) -> None:
    """Replaces the file in one step, so that it is whole wherever the run is cut."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
    partial.replace(path)


@dataclass
class Results:
    setup: dict[str, str] = field(default_factory=dict)
    samples: Samples = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, samples: Mapping[Key, Iterable[float]]) -> None:
        for key, values in samples.items():
            self.samples.setdefault(key, []).extend(values)

    def median(self, key: Key) -> float | None:
        return statistics.median(values) if (values := self.samples.get(key)) else None

    @property
    def peers(self) -> list[str]:
        engines = dict.fromkeys(key.engine for key in self.samples)
        return [engine for engine in engines if engine not in (CULET, MACHINE)]

    def save(self, path: Path) -> None:
        samples = [asdict(key) | {"values": values} for key, values in self.samples.items()]
        save_json(path, {"setup": self.setup, "samples": samples, "failures": self.failures})


def load_results(path: Path) -> Results:
    try:
        content = json.loads(path.read_bytes())
        results = Results(content["setup"], failures=content["failures"])
        for sample in content["samples"]:
            values = sample.pop("values")
            results.add({Key(**sample): values})
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} is not a file from bench.compare --json: {error!r}") from error
    return results
