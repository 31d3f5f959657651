"""Recorded log-probabilities: as JSON for `culet verify`, and packed for the tests. No torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]

TOP = 64
SHORT_CASES = (1, 9)

_STEP = 2.0**-16  # Packed log-probabilities are multiples of this.


@dataclass(frozen=True)
class Top:
    """[positions, count], best first."""

    ids: NDArray[np.int64]
    logprobs: NDArray[np.float64]

    def first(self, positions: int) -> "Top":
        return Top(self.ids[:positions], self.logprobs[:positions])


def case_json(ids: list[int], top: Top) -> Json:
    rows = zip(top.ids.tolist(), top.logprobs.round(6).tolist(), strict=True)
    return {
        "name": "1 token" if len(ids) == 1 else f"{len(ids)} tokens",
        "ids": ids,
        "top": [[list(pair) for pair in zip(*row, strict=True)] for row in rows],
    }


def record_json(model: str, reference: str, scale: float, window: int, cases: list[Json]) -> Json:
    return {
        "format": "culet-reference",
        "version": 1,
        "model": model,
        "reference": reference,
        "embedding_scale": scale,
        "sliding_window": window,
        "cases": cases,
    }


@dataclass(frozen=True)
class Expected:
    """One long prompt and what the reference made of it."""

    reference: str
    fingerprint: str  # Of the weights.
    embedding_scale: float
    window: int
    ids: list[int]
    top: Top

    def to_record(self, model: str) -> Json:
        """The model is causal, so the short cases are the first rows of the long one."""
        lengths = (*SHORT_CASES, len(self.ids))
        cases = [case_json(self.ids[:length], self.top.first(length)) for length in lengths]
        return record_json(model, self.reference, self.embedding_scale, self.window, cases)

    def save(self, path: Path) -> None:
        steps = np.rint(self.top.logprobs / -_STEP).astype(np.int64)
        np.savez_compressed(
            path,
            reference=self.reference,
            fingerprint=self.fingerprint,
            embedding_scale=self.embedding_scale,
            window=self.window,
            ids=np.array(self.ids, np.int32),
            top_ids=_to_planes(self.top.ids),
            top_gaps=_to_planes(np.diff(steps, prepend=0)),
        )

    @staticmethod
    def load(path: Path) -> "Expected":
        with np.load(path) as file:
            logprobs = _from_planes(file["top_gaps"]).cumsum(axis=1).astype(np.float64) * -_STEP
            return Expected(
                str(file["reference"]),
                str(file["fingerprint"]),
                float(file["embedding_scale"]),
                int(file["window"]),
                file["ids"].tolist(),
                Top(_from_planes(file["top_ids"]), logprobs),
            )


def _to_planes(values: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Small numbers compress better with their first bytes together, then their second."""
    return np.stack([(values >> shift).astype(np.uint8) for shift in (0, 8, 16, 24)])


def _from_planes(planes: NDArray[np.uint8]) -> NDArray[np.int64]:
    values: NDArray[np.int64] = np.tensordot(256 ** np.arange(4), planes.astype(np.int64), axes=1)
    return values
