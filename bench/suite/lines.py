"""The lines of the published table, and the JSON file that keeps their samples."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.process import BenchError
from bench.results import CULET

_FORMAT = 1


class NotMeasuredError(BenchError):
    """This machine or command lacks something. The message is published, so it has no path."""


@dataclass(frozen=True)
class Line:
    label: str
    samples: dict[str, list[float]]  # By engine.
    is_cost: bool = False  # Less is better.
    unit: str = ""  # "×" or "%"; any other is in the label.
    limit: str = ""  # How near Culet comes to one of the machine's.

    @property
    def lead(self) -> float | None:
        """Over the best peer. Below 1, Culet trails."""
        medians = {name: statistics.median(found) for name, found in self.samples.items() if found}
        ours = medians.pop(CULET, None)
        if not ours or not medians:
            return None
        return min(medians.values()) / ours if self.is_cost else ours / max(medians.values())


@dataclass
class Section:
    title: str
    date: str = ""
    lines: list[Line] = field(default_factory=list)
    gap: str = ""  # Why some or all of it was not measured.


@dataclass
class Measurements:
    setup: str  # The machine and the engines' flags.
    sections: dict[str, Section] = field(default_factory=dict)  # By name.

    def save(self, path: Path) -> None:
        """Replaces the file in one step, so that it is whole wherever the run is cut."""
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps({"format": _FORMAT} | asdict(self)) + "\n", encoding="utf-8")
        partial.replace(path)


def load_measurements(path: Path) -> Measurements:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != _FORMAT:
            raise BenchError(f"{path} has format {content['format']}, not {_FORMAT}")
        sections = {
            name: Section(**part | {"lines": [Line(**line) for line in part["lines"]]})
            for name, part in content["sections"].items()
        }
        return Measurements(content["setup"], sections)
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} is not a file from bench.suite: {error!r}") from error
