"""The keywords that engines and requests take. The library checks their values."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict


class EngineOptions(TypedDict, total=False):
    """As on the command line. Sizes are in bytes."""

    threads: int
    context: int
    memory: int
    chunk: int
    precision: Literal["fast", "exact"]
    kv_bits: Literal[8, 16]
    device: str
    gpu_layers: int
    gpu_memory: int
    mmproj: str | os.PathLike[str]
    quantize: Literal["q4", "q8"]
    draft: str | os.PathLike[str]
    draft_width: int
    cache_dir: str | os.PathLike[str]
    cache_size: int
    max_queue: int
    idle_unload: float


class Fields(TypedDict, total=False):
    """As in a body for /v1/chat/completions."""

    max_tokens: int
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int
    frequency_penalty: float
    presence_penalty: float
    repetition_penalty: float
    logit_bias: Mapping[int, float]
    stop: str | Sequence[str]
    ignore_eos: bool
    logprobs: bool
    top_logprobs: int
    response_format: Mapping[str, Any]
    tools: Sequence[Mapping[str, Any]]
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    max_tool_calls: int
    reasoning_effort: str
    thinking_budget: int
    chat_template_kwargs: Mapping[str, Any]
    add_generation_prompt: bool
    image_tokens: Literal[70, 140, 280, 560, 1120]
    fps: float
    max_frames: int
    video_audio: bool
    draft_width: int
    cache_salt: str
