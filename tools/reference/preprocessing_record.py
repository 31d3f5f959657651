"""What transformers' processors make of sizes, pictures and sounds, for the tests. No torch."""

from pathlib import Path

import numpy as np

from tools.fixtures import media_inputs
from tools.fixtures.draws import Draws
from tools.fixtures.media_inputs import Pixels, Samples
from tools.reference.media_record import Record

PATH = Path(__file__).resolve().parents[2] / "tests/media/expected/preprocessing.npz"
BUDGETS = (70, 140, 280, 560, 1120)
QWEN_SIDE = 32
QWEN_AREAS = ((65536, 16777216), (4096, 200704))
SAMPLE_COUNTS = (161, 320, 321, 640, 641, 801, 16000, 16160, 16161, 160000, 479999, 480000)
CLIP_FRAMES = (32, 33, 300, 1000)

# Width, height, budget: up, down, one axis alone, no change, and a side shorter than a token.
RESIZES = (
    (1, 1, 70),
    (37, 23, 70),
    (224, 224, 280),
    (640, 480, 70),
    (640, 480, 1120),
    (480, 336, 70),
    (480, 337, 70),
    (500, 336, 70),
    (1920, 1080, 70),
    (1300, 910, 280),
    (5000, 10, 140),
    (7, 3000, 560),
)


def source_sizes() -> list[list[int]]:
    """Random ones, squares, and sides at the ties of Qwen's rounding."""
    drawn: list[list[int]] = (Draws("sizes").below(6000, (150, 2)) + 30).tolist()
    squares = [[side, side] for side in (1, 15, 16, 17, 48, 224, 4096, 4112, 9000)]
    return drawn + squares + [[272, 304], [336, 528], [1000, 700], [1300, 910], [200, 1], [3, 600]]


def noise(width: int, height: int) -> Pixels:
    """Of full contrast, so that the cubic overshoots and is clamped."""
    return Draws(f"noise/{width}x{height}").octets((height, width, 3))


def sounds() -> dict[str, Samples]:
    return {
        "chirp": media_inputs.chirp(),
        "noise": media_inputs.speech()[:4001],
        "one frame": media_inputs.speech()[:161],
        "silence": np.zeros(800, np.int16),
    }


def load_preprocessing() -> Record:
    with np.load(PATH) as file:
        return dict(file)
