"""What transformers made of the media fixtures' inputs, packed for the tests. No torch."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.fixtures import media_inputs
from tools.fixtures.geometry import Geometry
from tools.fixtures.media_inputs import Pixels, Samples

EXPECTED = Path(__file__).resolve().parents[2] / "tests/parity/expected"
TOP = 8
# Only every fifth soft token of a prompt is kept. The rest show in its log-probabilities.
SOFT_STRIDE = 5

# "fingerprint" and "reference"; for each case, "CASE/ids", "CASE/top_ids", "CASE/top_logprobs",
# "CASE/soft" and "CASE/pixels"; with a conformer, "chirp/mel" and "chirp/soft after N layers".
Record = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Case:
    images: list[Pixels] = field(default_factory=list)
    budget: int = media_inputs.IMAGE_BUDGET
    frames: list[Pixels] = field(default_factory=list)
    sound: Samples | None = None


def cases(name: str, geometry: Geometry) -> dict[str, Case]:
    if geometry.vision and geometry.vision.large_values:
        return {"image": Case(media_inputs.images()[:1])}
    sound = media_inputs.speech() if geometry.audio else None
    found = {"mixed": Case(media_inputs.images(), frames=media_inputs.frames(), sound=sound)}
    if name.endswith(("-f32", "-bf16")):
        found["flat"] = Case([media_inputs.flat_colour()])
    if name in ("unified-media-bf16", "large-media-gguf"):
        found["1120"] = Case(media_inputs.images()[:1], 1120)
    return found


def pixel_digest(pixels: Pixels) -> str:
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def load_record(name: str) -> Record:
    with np.load(EXPECTED / f"{name}.npz") as file:
        return dict(file)
