"""Every number format, against the gguf package's dequantisers and against MLX."""

import subprocess

import gguf
import numpy as np
import pytest

ROWS, COLS = 24, 768
GGUF_TYPES = "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4"


def decode(build_dir, data, name, rows, cols, *mlx):
    """Returns the values by DecodeRow and by SplitRow."""
    command = [build_dir / "decode_tensor", name, *map(str, (rows, cols, *mlx))]
    output = subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(output, np.float32).reshape(2, rows, cols)


@pytest.mark.parametrize("name", GGUF_TYPES.split())
def test_random_blocks_decode_exactly_as_gguf_does(build_dir, name):
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(kind).integers(0, 256, (ROWS, COLS // elements * size), np.uint8)
    if name == "MXFP4":
        blocks.reshape(-1, size)[:256, 0] = np.arange(256)  # Every exponent.
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, kind)
    assert np.isfinite(expected).mean() > 0.8
    for values in decode(build_dir, blocks.tobytes(), name, ROWS, COLS):
        np.testing.assert_array_equal(values, expected)


def test_every_float16_widens_as_numpy_does(build_dir):
    halves = np.arange(65536, dtype=np.uint16)
    values = decode(build_dir, halves.tobytes(), "F16", 1, 65536)[0, 0]
    np.testing.assert_array_equal(values, halves.view(np.float16).astype(np.float32))


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
@pytest.mark.parametrize("group", [32, 64, 128])
@pytest.mark.parametrize("scale_format", ["BF16", "F16", "F32"])
def test_mlx_matrices_decode_as_mlx_does(build_dir, bits, group, scale_format):
    mx = pytest.importorskip("mlx.core", reason="needs the mlx package")
    dtype = {"BF16": mx.bfloat16, "F16": mx.float16, "F32": mx.float32}[scale_format]
    cols = 5 * group
    weights = np.random.default_rng(bits * group).standard_normal((ROWS, cols), np.float32)
    codes, scales, biases = mx.quantize(mx.array(weights).astype(dtype), group, bits)
    wide = [part.astype(mx.float32) for part in (scales, biases)]
    expected = np.array(mx.dequantize(codes, *wide, group, bits))
    data = b"".join(np.array(part.view(mx.uint8)).tobytes() for part in (codes, scales, biases))
    for values in decode(build_dir, data, "MLX", ROWS, cols, bits, group, scale_format):
        # MLX may fuse the multiply and add: one rounding of a product below 8.
        np.testing.assert_allclose(values, expected, rtol=0, atol=2**-21)


@pytest.mark.parametrize(
    ("mode", "bits", "group"), [("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)]
)
def test_every_code_and_scale_of_mlxs_float_modes_decodes_as_mlx_does(build_dir, mode, bits, group):
    mx = pytest.importorskip("mlx.core", reason="needs the mlx package")
    codes = np.random.default_rng(bits).integers(0, 256, (ROWS, COLS * bits // 8), np.uint8)
    # Exponents that keep every product normal; and no E4M3 NaN, which MLX never writes.
    usable = np.setdiff1d(np.arange(256), [127, 255]) if mode == "nvfp4" else np.arange(10, 246)
    scales = np.resize(usable, (ROWS, COLS // group)).astype(np.uint8)
    if mode == "mxfp8":
        codes[codes & 127 == 127] = 0
    words = mx.array(codes.view(np.uint32))
    expected = mx.dequantize(words, mx.array(scales), None, group, bits, mode).astype(mx.float32)
    for values in decode(build_dir, codes.tobytes() + scales.tobytes(), f"MLX {mode}", ROWS, COLS):
        np.testing.assert_array_equal(values, np.array(expected))
