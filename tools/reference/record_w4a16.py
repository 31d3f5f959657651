"""Records one matrix as the compressed-tensors package packs it, with the config that it writes."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from compressed_tensors import ModelCompressor, QuantizationConfig
from compressed_tensors.compressors.pack_quantized.base import PackedQuantizationCompressor
from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme

OUTPUT = Path(__file__).resolve().parents[2] / "tests/parity/expected/w4a16.npz"
ROWS, COLS, GROUP = 64, 96, 32  # A tiny fixture's down projection.


def main() -> None:
    arguments = QuantizationArgs(num_bits=4, symmetric=True, strategy="group", group_size=GROUP)
    scheme = QuantizationScheme(targets=["Linear"], weights=arguments)
    weight = torch.randn(ROWS, COLS, generator=torch.Generator().manual_seed(0)) / COLS**0.5
    # bfloat16 scales, held as float32 so that the package does not round their products.
    scale = (weight.reshape(ROWS, -1, GROUP).abs().amax(-1) / 7.5).bfloat16().float()
    packed = PackedQuantizationCompressor.compress(
        {"weight": weight, "weight_scale": scale}, scheme
    )
    values = PackedQuantizationCompressor.decompress(packed, scheme)["weight"]

    config = QuantizationConfig(
        config_groups={"group_0": scheme}, format="pack-quantized", quantization_status="compressed"
    )
    with tempfile.TemporaryDirectory() as folder:
        ModelCompressor(quantization_config=config).update_config(folder)
        written = json.loads((Path(folder) / "config.json").read_text(encoding="utf-8"))
    np.savez_compressed(
        OUTPUT,
        quantization_config=json.dumps(written["quantization_config"]),
        values=values.numpy(),
        **{name: tensor.numpy() for name, tensor in packed.items()},
    )


if __name__ == "__main__":
    main()
