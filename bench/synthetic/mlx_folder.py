"""A synthetic MLX folder: affine 4-bit matrices in groups of 64, and bfloat16 for the rest."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import gguf
import numpy as np

from bench.synthetic.body import (
    POOL_ELEMENTS,
    SEED,
    Body,
    Piece,
    exact,
    gain_values,
    matrix_piece,
    slices,
)
from bench.synthetic.variants import Variant
from tools.fixtures.configs import write_json
from tools.fixtures.draws import Draws, Floats, Shape
from tools.fixtures.encoders import encoder_tensors
from tools.fixtures.geometry import Gain, Geometry, Matrix, tensors

_PREFIX = "language_model.model."
_GROUP = 64
_CODE_MEAN, _CODE_DEVIATION = 7.5, 4.61  # Of four random bits.
_UNQUANTISED = ("per_layer_model_projection.weight", "router.proj.weight")  # As in a GGUF file.

_Stored = tuple[str, Shape, str, Piece]  # The name, the shape and the type, as in the header.


def start_mlx(variant: Variant, tokenizer: bytes | None, folder: Path) -> Body:
    """Writes the header of the weights, and all other files."""
    folder.mkdir()
    settings = {"group_size": _GROUP, "bits": 4, "mode": "affine"}
    config = variant.config | {"quantization": settings, "quantization_config": settings}
    write_json(folder / "config.json", config)
    if tokenizer:
        (folder / "tokenizer.json").write_bytes(tokenizer)
        (folder / "chat_template.jinja").write_text(variant.chat_template, encoding="utf-8")
    header: dict[str, object] = {"__metadata__": {"format": "mlx"}}
    pieces, offset = [], 0
    text_tower = [(_PREFIX + stored[0], *stored[1:]) for stored in _tensors(variant.geometry)]
    for name, shape, dtype, piece in [*text_tower, *_encoder_tensors(variant.geometry)]:
        offsets = [offset, offset + piece.size]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        pieces.append(piece)
        offset += piece.size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path = folder / "model.safetensors"
    path.write_bytes(len(text).to_bytes(8, "little") + text)
    return Body(path, pieces)


def _tensors(g: Geometry) -> Iterator[_Stored]:
    for tensor in tensors(g):
        if isinstance(tensor, Gain):
            yield tensor.name, (tensor.size,), "BF16", exact(_bfloat16(gain_values(tensor)))
        elif tensor.name.endswith(_UNQUANTISED):
            yield tensor.name, tensor.shape, "BF16", matrix_piece(tensor, "BF16")
        else:
            for matrix in _split_experts(tensor):
                yield from _quantised(matrix)


def _encoder_tensors(g: Geometry) -> Iterator[_Stored]:
    """As mlx-vlm converts them: what is not inside a tower is quantised."""
    for tensor in encoder_tensors(g):
        if not isinstance(tensor, Matrix):
            values = gain_values(tensor) if isinstance(tensor, Gain) else tensor.draw(SEED)
            if tensor.name.endswith(("conv.weight", "conv1d.weight")):
                values = np.moveaxis(values, 1, -1)
            yield tensor.name, values.shape, "BF16", exact(_bfloat16(values.ravel()))
        elif "_tower." in tensor.name:
            yield tensor.name, tensor.shape, "BF16", matrix_piece(tensor, "BF16")
        else:
            yield from _quantised(tensor)


def _split_experts(matrix: Matrix) -> Iterator[Matrix]:
    layer, is_expert, part = matrix.name.partition("experts.")
    if not is_expert:
        yield matrix
        return
    parts = ["gate_proj", "up_proj"] if part == "gate_up_proj" else [part]
    experts, rows, columns = matrix.shape
    for part in parts:
        name = f"{layer}experts.switch_glu.{part}.weight"
        yield replace(matrix, name=name, shape=(experts, rows // len(parts), columns))


def _quantised(matrix: Matrix) -> Iterator[_Stored]:
    *rows, columns = matrix.shape
    module = matrix.name.removesuffix(".weight")
    size = math.prod(matrix.shape) // 2
    codes = Piece(size, slices(_code_pool(), 4, size, module))
    yield matrix.name, (*rows, columns // 8), "U32", codes
    size = 2 * math.prod(matrix.shape) // _GROUP
    # Cut at the same places, so that each bias centres its own scale's codes.
    for part, factor in (("scales", 1), ("biases", -_CODE_MEAN)):
        pool = _scale_pool(factor * matrix.sigma / _CODE_DEVIATION)
        piece = Piece(size, slices(pool, 2, size, module))
        yield f"{module}.{part}", (*rows, columns // _GROUP), "BF16", piece


@cache
def _code_pool() -> bytes:
    return Draws(SEED).octets((POOL_ELEMENTS // 2,)).tobytes()


@cache
def _scale_pool(typical: float) -> bytes:
    scales = Draws(SEED).uniform(0.5, 1.5, (POOL_ELEMENTS // _GROUP,))
    scales *= typical
    return _bfloat16(scales)


def _bfloat16(values: Floats) -> bytes:
    return bytes(gguf.quants.quantize(values, gguf.GGMLQuantizationType.BF16).tobytes())
