"""One model's figures, from the files that scripts/check_gpu left. What is missing is None."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.culet import Json
from bench.results import CULET

_LEAST_DRAFTS = 2.5  # In a step, on average. The last steps of a reply have no room for three.


def read(path: Path) -> Any:
    text = path.read_text() if path.exists() else ""
    return json.loads(text) if text else None


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


@dataclass(frozen=True)
class PeerSpeed:
    tokens_per_second: float
    batch: int  # The -ub that gave it.


@dataclass(frozen=True)
class Contest:
    label: str
    ours: float
    theirs: float | None  # With the peer's best setting.


@dataclass(frozen=True)
class Figures:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    def run(self, name: str) -> Json:
        """The report of `culet bench`, or nothing."""
        return read(self.folder / f"{name}.json") or {}

    def decode(self, run: str = "speed") -> float | None:
        return self.run(run).get("decode_tps")

    def profile(self, run: str, part: str) -> list[Json]:
        entries: list[Json] = self.run(run).get("profile", {}).get(part, [])
        return entries

    def peer_tests(self, runs: str = "*") -> list[Json]:
        """Those of llama-bench beside the runs of Culet whose names match."""
        paths = self.folder.glob(f"llama-bench-{runs}.json")
        return [test for path in paths for test in read(path) or []]

    def peer(self, prompt: int, run: str = "speed") -> PeerSpeed | None:
        """At its best. A prompt of 0 is decode."""
        speeds = [
            PeerSpeed(statistics.median(test["samples_ts"]), test["n_ubatch"])
            for test in self.peer_tests(run)
            if test["n_prompt"] == prompt
        ]
        return max(speeds, key=lambda speed: speed.tokens_per_second, default=None)

    def weight_rate(self) -> float | None:
        """GB/s in decode. The profile has no bytes for routed experts, so this may be too low."""
        run, speed = self.run("kernels"), self.decode()
        read_bytes = sum(entry["weight_bytes"] for entry in self.profile("kernels", "decode"))
        if not (read_bytes and speed):
            return None
        return float(read_bytes / (run["decode"] * run["repeat"]) * speed / 1e9)

    def head_rate(self) -> float | None:
        """GB/s in the largest product of a decode step."""
        entries = self.profile("kernels", "decode")
        head = max(entries, key=lambda entry: entry["weight_bytes"] / entry["calls"], default=None)
        return ratio(head["weight_bytes"] / 1e9 or None, head["seconds"]) if head else None

    def _steps(self, run: str) -> tuple[int, float]:
        """The text tower's steps on the GPU, and their seconds. A drafter's are apart."""
        steps = [e for e in self.profile(run, "decode") if e["operation"].startswith("text on ")]
        return sum(e["calls"] for e in steps), sum(e["seconds"] for e in steps)

    def four_rows(self) -> float | None:
        calls, seconds = self._steps("four-rows")
        plain_calls, plain_seconds = self._steps("steps")
        if self.run("four-rows").get("drafted_tokens", 0) < _LEAST_DRAFTS * calls:
            return None
        return ratio(ratio(seconds, calls), ratio(plain_seconds, plain_calls))

    def eight_sequences(self) -> float | None:
        steps_per_second = ratio(self.decode("eight-sequences"), 8)
        return ratio(self.decode("one-row"), steps_per_second)

    def overlap_gain(self) -> float | None:
        return ratio(self.decode("one-row"), self.decode("no-overlap"))

    def host_share(self) -> float | None:
        run, (calls, seconds) = self.run("steps"), self._steps("steps")
        if not calls:
            return None
        return float(1 - seconds / sum(run["decode"] / speed for speed in run["decode_tps_runs"]))

    def adapter_cost(self, part: str) -> float | None:
        """The time with an adapter, against that without."""
        return ratio(*(self.run(run).get(f"{part}_tps") for run in ("no-adapter", "adapter")))

    def contest(self, name: str) -> Contest | None:
        """Of a benchmark that runs both engines, once for each of the peer's settings."""
        runs = [item for path in self.folder.glob(f"{name}*.json") for item in read(path).items()]
        if not runs:
            return None
        ours = statistics.median(value for _, run in runs for value in run[CULET])
        theirs = [statistics.median(run[each]) for _, run in runs for each in run.keys() - {CULET}]
        return Contest(runs[0][0], ours, max(theirs, default=None))
