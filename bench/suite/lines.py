"""The lines of the published table, and the JSON file that keeps their samples."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.process import BenchError
from bench.results import CULET, lead, save_json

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
        peers = (found for engine, found in self.samples.items() if engine != CULET)
        return lead(self.samples.get(CULET, []), peers, self.is_cost)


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
        save_json(path, {"format": _FORMAT} | asdict(self))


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
