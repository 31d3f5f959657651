"""Builds transformers' model from a checkpoint, and runs it."""

import math
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

from tools.reference.folder_source import open_folder
from tools.reference.record import TOP, Top
from tools.reference.source import CheckpointError, Source

_CLASSES = {
    "gemma3_text": ("Gemma3TextConfig", "Gemma3ForCausalLM"),
    "gemma4_text": ("Gemma4TextConfig", "Gemma4ForCausalLM"),
    "gemma4_unified_text": ("Gemma4UnifiedTextConfig", "Gemma4UnifiedForCausalLM"),
}
_ROWS_AT_ONCE = 64  # A row of a real vocabulary is 2 MiB in float64.


def open_source(path: Path) -> Source:
    if path.is_dir():
        return open_folder(path)
    from tools.reference.gguf_source import open_gguf  # noqa: PLC0415 (needs the gguf package)

    return open_gguf(path)


class Reference:
    """A text tower in transformers, on the dequantised weights and with Culet's embedding scale."""

    def __init__(self, source: Source, dtype: str = "float32", attention: str = "sdpa") -> None:
        self.description = f"transformers {transformers.__version__}, {dtype}, {attention}"
        self.model = _build(source, getattr(torch, dtype), attention)
        self.window: int = self.model.config.sliding_window
        self.vocabulary_size: int = self.model.config.vocab_size
        self.embedding_scale = _set_embedding_scale(self.model, source.embedding_is_f32)
        _load(self.model, source)

    def logits(self, ids: list[int]) -> torch.Tensor:
        """[positions, vocabulary]"""
        with torch.inference_mode():
            logits: torch.Tensor = self.model(torch.tensor([ids]), use_cache=False).logits[0]
        if not all(rows.isfinite().all() for rows in logits.split(_ROWS_AT_ONCE)):
            raise CheckpointError(f"{self.description} gave logits that are not finite")
        return logits

    def top(self, ids: list[int]) -> Top:
        best = [_logprobs(rows).topk(TOP) for rows in self.logits(ids).split(_ROWS_AT_ONCE)]
        return Top(
            torch.cat([part.indices for part in best]).numpy(),
            torch.cat([part.values for part in best]).numpy(),
        )

    def noise_floor(self, ids: list[int], top: Top) -> dict[str, float]:
        """How far transformers' other attention back end lies from `top`, at the ids in `top`."""
        current = self.model.config._attn_implementation
        self.model.set_attn_implementation("eager" if current == "sdpa" else "sdpa")
        logits = self.logits(ids)
        self.model.set_attn_implementation(current)
        chosen = torch.from_numpy(top.ids)
        parts = zip(logits.split(_ROWS_AT_ONCE), chosen.split(_ROWS_AT_ONCE), strict=True)
        logprobs = torch.cat([_logprobs(rows).gather(1, columns) for rows, columns in parts])
        # Ties are common in bfloat16, so ask whether the best id is still among the best.
        agrees = logits.gather(1, chosen[:, :1])[:, 0] == logits.max(dim=1).values
        return {
            "top1_agreement": float(agrees.double().mean()),
            "largest_difference": float((logprobs - torch.from_numpy(top.logprobs)).abs().max()),
        }


def _logprobs(logits: torch.Tensor) -> torch.Tensor:
    return logits.double().log_softmax(dim=1)


def _build(source: Source, dtype: torch.dtype, attention: str) -> Any:
    settings = dict(source.text_config)
    model_type = settings.pop("model_type")
    if model_type not in _CLASSES:
        raise CheckpointError(f"the model type is {model_type}; expected one of {list(_CLASSES)}")
    config_class, model_class = (getattr(transformers, name) for name in _CLASSES[model_type])
    with no_init_weights():
        model = model_class._from_config(
            config_class(**settings), dtype=dtype, attn_implementation=attention
        )
    return model.eval()


def _set_embedding_scale(model: Any, embedding_is_f32: bool) -> float:
    """transformers rounds the scale to the type that it runs in; Culet goes by the checkpoint."""
    scale = torch.tensor(math.sqrt(model.config.hidden_size), dtype=torch.float32)
    if not embedding_is_f32:
        scale = scale.bfloat16().float()
    if scale.to(model.dtype).float() != scale:
        raise CheckpointError(
            f"the embedding is float32, so its scale is {float(scale)}, which {model.dtype} "
            "cannot hold; record with --dtype float32"
        )
    model.model.embed_tokens.embed_scale = scale
    return float(scale)


def _load(model: Any, source: Source) -> None:
    """Copies every tensor in. Anything missing, left over or misshapen is an error."""
    waiting: dict[str, torch.Tensor] = dict(model.state_dict())
    for name, values in source.weights():
        if name.endswith(("experts.gate_proj", "experts.up_proj")):
            _part_experts(waiting, name.rpartition(".")[0])
        if name not in waiting:
            if _is_dead(name, model.config):
                continue
            raise CheckpointError(f"transformers' model has no place for {name}")
        target = waiting.pop(name)
        if target.shape != values.shape:
            raise CheckpointError(f"{name} is {list(values.shape)}; expected {list(target.shape)}")
        target.copy_(values)
    if model.config.tie_word_embeddings and waiting.pop("lm_head.weight", None) is not None:
        model.lm_head.weight = model.model.embed_tokens.weight
    # A layer_scalar may be left out, and is then the 1 that it starts as.
    if missing := [name for name in waiting if not name.endswith("layer_scalar")]:
        raise CheckpointError(f"the checkpoint lacks {', '.join(missing)}")


def _part_experts(waiting: dict[str, torch.Tensor], experts: str) -> None:
    fused = waiting.pop(experts + ".gate_up_proj", None)
    if fused is not None:
        waiting[experts + ".gate_proj"], waiting[experts + ".up_proj"] = fused.chunk(2, dim=1)


def _is_dead(name: str, config: Any) -> bool:
    match = re.fullmatch(r"model\.layers\.(\d+)\.self_attn\.(k_proj|v_proj|k_norm)\.weight", name)
    first_shared = config.num_hidden_layers - getattr(config, "num_kv_shared_layers", 0)
    return match is not None and int(match[1]) >= first_shared
