"""A checkpoint's text tower in the terms of transformers, whatever its container."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

Weights = Iterator[tuple[str, torch.Tensor]]


class CheckpointError(Exception):
    """The checkpoint, or what was asked of it, cannot be recorded."""


@dataclass(frozen=True)
class Source:
    text_config: dict[str, Any]
    embedding_is_f32: bool
    # One dequantised tensor at a time, named as in a text-only model ("model.norm.weight").
    # Experts may come as separate "experts.gate_proj" and "experts.up_proj".
    weights: Callable[[], Weights]
