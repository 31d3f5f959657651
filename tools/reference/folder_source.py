"""Reads a folder of safetensors files. mlx dequantises what mlx quantised."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

from tools.reference.source import CheckpointError, Source, Weights

_PREFIXES = ("model.language_model.", "language_model.model.", "model.")


def open_folder(folder: Path) -> Source:
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    files = _files_by_tensor(folder)
    prefix = next((p for p in _PREFIXES if p + "embed_tokens.weight" in files), None)
    if prefix is None:
        raise CheckpointError(f"{folder} has no embed_tokens.weight under any of {_PREFIXES}")

    def weights() -> Weights:
        for name in files:
            if name.endswith((".scales", ".biases")):
                continue
            if name.endswith("lm_head.weight"):
                yield "lm_head.weight", _read(files, name, config)
            elif name.startswith(prefix):
                yield _text_name(name.removeprefix(prefix)), _read(files, name, config)

    embedding = prefix + "embed_tokens.weight"
    is_f32 = files[embedding].get_slice(embedding).get_dtype() == "F32"
    text_config = {
        "model_type": config["model_type"] + "_text",
        **config.get("text_config", config),
    }
    for key in ("quantization", "quantization_config"):
        text_config.pop(key, None)
    return Source(text_config, is_f32, weights)


def encoder_weights(folder: Path) -> dict[str, torch.Tensor]:
    """Dequantised, in the layouts of Google's files and under their names less "model."."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    files = _files_by_tensor(folder)
    weights = {}
    for name in files:
        if "language_model." in name or name.endswith((".scales", ".biases")):
            continue
        values = _read(files, name, config)
        if "quantization" in config and name.endswith(("conv.weight", "conv1d.weight")):
            values = values.movedim(-1, 1)
        weights[name.removeprefix("model.")] = values
    return weights


def _files_by_tensor(folder: Path) -> dict[str, Any]:
    index = folder / "model.safetensors.index.json"
    names = {"model.safetensors"}
    if index.exists():
        names = set(json.loads(index.read_text(encoding="utf-8"))["weight_map"].values())
    files: list[Any] = [safe_open(folder / name, framework="pt") for name in sorted(names)]
    return {tensor: file for file in files for tensor in list(file.keys())}


def _text_name(name: str) -> str:
    if ".switch_glu." in name:
        name = name.replace(".switch_glu.", ".").removesuffix(".weight")
    return "model." + name


def _read(files: dict[str, Any], name: str, config: dict[str, Any]) -> torch.Tensor:
    stored: torch.Tensor = files[name].get_tensor(name)
    module = name.removesuffix(".weight")
    if module + ".scales" not in files:
        return stored
    if module + ".biases" not in files:
        raise CheckpointError(f"{module} has scales but no biases; only MLX's affine mode is read")
    settings = config["quantization"]
    if isinstance(settings.get(module), dict):
        settings = settings[module]
    scales, biases = (
        files[module + end].get_tensor(module + end) for end in (".scales", ".biases")
    )
    return _dequantise(stored, scales, biases, settings)


def _dequantise(
    codes: torch.Tensor, scales: torch.Tensor, biases: torch.Tensor, settings: dict[str, Any]
) -> torch.Tensor:
    import mlx.core as mx  # noqa: PLC0415 (only MLX checkpoints need the package)

    # mlx answers in the type of the scales, and bfloat16 would round the weights.
    values = mx.dequantize(
        mx.array(codes.numpy()),
        mx.array(scales.float().numpy()),
        mx.array(biases.float().numpy()),
        group_size=settings["group_size"],
        bits=settings["bits"],
    )
    return torch.from_numpy(np.array(values))
