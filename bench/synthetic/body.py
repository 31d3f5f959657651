"""The tensor data that follow a header. Matrices are cut from small pools of random blocks."""

import math
import random
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gguf

from bench.process import BenchError
from tools.fixtures.blocks import draw_blocks
from tools.fixtures.draws import Floats
from tools.fixtures.geometry import Gain, Matrix

SEED = "synthetic"
POOL_ELEMENTS = 1 << 21
_POOL_ROW = 256  # Whole blocks of every type.


@dataclass(frozen=True)
class Piece:
    size: int
    chunks: Iterable[bytes | memoryview]  # Made as they are read.


@dataclass(frozen=True)
class Body:
    path: Path  # Holds the header.
    pieces: list[Piece]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def write(self) -> None:
        free = shutil.disk_usage(self.path).free
        if self.size > free:
            sizes = f"{self.size / 2**30:.1f} GiB, but its disk has {free / 2**30:.1f} GiB free"
            raise BenchError(f"{self.path} needs {sizes}")
        with self.path.open("ab") as file:
            for piece in self.pieces:
                file.writelines(piece.chunks)


def exact(data: bytes) -> Piece:
    return Piece(len(data), [data])


def slices(pool: bytes, unit: int, size: int, seed: str) -> Iterator[memoryview]:
    """`size` bytes in whole units. Random starts keep rows, and pages of memory, from repeating."""
    starts = random.Random(seed)
    most = len(pool) // unit // 2 * unit
    for done in range(0, size, most):
        start = starts.randrange(0, most, unit)
        yield memoryview(pool)[start : start + min(most, size - done)]


@cache
def _pool(type_name: str, sigma: float) -> bytes:
    matrix = Matrix("pool", (POOL_ELEMENTS // _POOL_ROW, _POOL_ROW), sigma)
    return draw_blocks(matrix, SEED, type_name).tobytes()


def matrix_piece(matrix: Matrix, type_name: str) -> Piece:
    """In one of GGUF's types."""
    elements, unit = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[type_name]]
    size = math.prod(matrix.shape) // elements * unit

    def chunks() -> Iterator[memoryview]:
        yield from slices(_pool(type_name, matrix.sigma), unit, size, matrix.name)

    return Piece(size, chunks())


def gain_values(gain: Gain) -> Floats:
    values = gain.draw(SEED)
    if gain.name.endswith("k_norm.weight"):
        # Gemma 4 does not scale attention scores. This gives them a deviation of about 2.
        values *= 5 / math.sqrt(gain.size)
    return values
