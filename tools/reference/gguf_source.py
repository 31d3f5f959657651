"""Reads a GGUF file. The gguf package parses and dequantises it."""

import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch

from tools.reference.source import CheckpointError, Source, Weights

Json = dict[str, Any]

_MODEL_NAMES = {
    "token_embd.weight": "model.embed_tokens.weight",
    "output_norm.weight": "model.norm.weight",
    "output.weight": "lm_head.weight",
    "per_layer_token_embd.weight": "model.embed_tokens_per_layer.weight",
    "per_layer_model_proj.weight": "model.per_layer_model_projection.weight",
    "per_layer_proj_norm.weight": "model.per_layer_projection_norm.weight",
}
_LAYER_NAMES = {
    "attn_norm.weight": "input_layernorm.weight",
    "attn_q.weight": "self_attn.q_proj.weight",
    "attn_k.weight": "self_attn.k_proj.weight",
    "attn_v.weight": "self_attn.v_proj.weight",
    "attn_q_norm.weight": "self_attn.q_norm.weight",
    "attn_k_norm.weight": "self_attn.k_norm.weight",
    "attn_output.weight": "self_attn.o_proj.weight",
    "post_attention_norm.weight": "post_attention_layernorm.weight",
    "ffn_norm.weight": "pre_feedforward_layernorm.weight",
    "ffn_gate.weight": "mlp.gate_proj.weight",
    "ffn_up.weight": "mlp.up_proj.weight",
    "ffn_down.weight": "mlp.down_proj.weight",
    "post_ffw_norm.weight": "post_feedforward_layernorm.weight",
    "layer_output_scale.weight": "layer_scalar",
    "inp_gate.weight": "per_layer_input_gate.weight",
    "proj.weight": "per_layer_projection.weight",
    "post_norm.weight": "post_per_layer_input_norm.weight",
    "ffn_gate_inp.weight": "router.proj.weight",
    "ffn_gate_inp.scale": "router.scale",
    "ffn_down_exps.scale": "router.per_expert_scale",
    "ffn_gate_up_exps.weight": "experts.gate_up_proj",
    "ffn_gate_exps.weight": "experts.gate_proj",
    "ffn_up_exps.weight": "experts.up_proj",
    "ffn_down_exps.weight": "experts.down_proj",
    "pre_ffw_norm_2.weight": "pre_feedforward_layernorm_2.weight",
    "post_ffw_norm_1.weight": "post_feedforward_layernorm_1.weight",
    "post_ffw_norm_2.weight": "post_feedforward_layernorm_2.weight",
    # Ollama's other names.
    "ffn_gate_inp.per_expert_scale": "router.per_expert_scale",
    "layer_scalar": "layer_scalar",
    "attn_post_norm.weight": "post_attention_layernorm.weight",
    "ffn_pre_norm.weight": "pre_feedforward_layernorm.weight",
    "ffn_post_norm.weight": "post_feedforward_layernorm.weight",
    "ffn_pre_norm_2.weight": "pre_feedforward_layernorm_2.weight",
    "ffn_post_norm_1.weight": "post_feedforward_layernorm_1.weight",
    "ffn_post_norm_2.weight": "post_feedforward_layernorm_2.weight",
}

# GGUF has no key for Gemma 3's score scale. It is the head size except in the 27B.
_GEMMA3_27B_LAYERS = 62


def open_gguf(path: Path) -> Source:
    readers = [gguf.GGUFReader(part) for part in _parts(path)]
    fields = readers[0].fields
    architecture = fields["general.architecture"].contents()
    if architecture not in ("gemma3", "gemma4"):
        raise CheckpointError(f"{path} is a {architecture} model; expected gemma3 or gemma4")
    keys = {
        name.removeprefix(architecture + "."): field.contents()
        for name, field in fields.items()
        if name.startswith(architecture + ".")
    }
    tensors = {tensor.name: tensor for reader in readers for tensor in reader.tensors}
    is_gemma3 = architecture == "gemma3"

    def weights() -> Weights:
        for name, tensor in tensors.items():
            if text_name := _text_name(name):
                values = np.array(gguf.quants.dequantize(tensor.data, tensor.tensor_type))
                if is_gemma3 and name.endswith("norm.weight"):
                    values -= 1  # The file holds 1 + w, and transformers adds the 1 itself.
                yield text_name, torch.from_numpy(values)

    family = _gemma3_config(keys) if is_gemma3 else _gemma4_config(keys, tensors)
    is_f32 = tensors["token_embd.weight"].tensor_type == gguf.GGMLQuantizationType.F32
    was_f32 = "culet.embedding_was_f32" in fields  # `culet convert` quantised it.
    return Source(_common_config(keys, tensors) | family, is_f32 or was_f32, weights)


def _parts(path: Path) -> list[Path]:
    split = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name)
    if not split:
        return [path]
    stem, count = split.groups()
    return [path.with_name(f"{stem}-{n + 1:05}-of-{count}.gguf") for n in range(int(count))]


def _text_name(name: str) -> str | None:
    """None for what is not a weight of the text tower."""
    layer = re.fullmatch(r"blk\.(\d+)\.(.*)", name)
    if not layer:
        return _MODEL_NAMES.get(name)
    if layer[2] not in _LAYER_NAMES:
        raise CheckpointError(f"the tensor {name} has no counterpart in transformers")
    return f"model.layers.{layer[1]}.{_LAYER_NAMES[layer[2]]}"


def _at_layer(value: int | list[int], layer: int) -> int:
    return value[layer] if isinstance(value, list) else value


def _common_config(keys: Json, tensors: Json) -> Json:
    return {
        "vocab_size": int(tensors["token_embd.weight"].shape[1]),
        "hidden_size": keys["embedding_length"],
        "num_hidden_layers": keys["block_count"],
        "intermediate_size": _at_layer(keys["feed_forward_length"], 0),
        "num_attention_heads": keys["attention.head_count"],
        "sliding_window": keys["attention.sliding_window"],
        "max_position_embeddings": keys["context_length"],
        "rms_norm_eps": keys["attention.layer_norm_rms_epsilon"],
        "final_logit_softcapping": keys.get("final_logit_softcapping"),
        "tie_word_embeddings": "output.weight" not in tensors,
    }


def _rope_config(keys: Json, global_rope: Json) -> Json:
    return {
        "sliding_attention": {
            "rope_type": "default",
            "rope_theta": keys.get("rope.freq_base_swa", 1e4),
        },
        "full_attention": {"rope_theta": keys["rope.freq_base"], **global_rope},
    }


def _gemma3_config(keys: Json) -> Json:
    head_dim = keys["attention.key_length"]
    is_27b = keys["block_count"] == _GEMMA3_27B_LAYERS
    query_scalar = keys["embedding_length"] // keys["attention.head_count"] if is_27b else head_dim
    rope: Json = {"rope_type": "default"}
    if keys.get("rope.scaling.type") == "linear":
        rope = {"rope_type": "linear", "factor": keys["rope.scaling.factor"]}
    return {
        "model_type": "gemma3_text",
        "head_dim": head_dim,
        "num_key_value_heads": keys["attention.head_count_kv"],
        "query_pre_attn_scalar": query_scalar,
        "rope_parameters": _rope_config(keys, rope),
    }


def _gemma4_config(keys: Json, tensors: Json) -> Json:
    sliding = keys["attention.sliding_window_pattern"]
    first_global = sliding.index(False)
    kv_heads, ffn = keys["attention.head_count_kv"], keys["feed_forward_length"]
    turning = float(np.mean(tensors["rope_freqs.weight"].data == 1))
    table = tensors.get("per_layer_token_embd.weight") or tensors["token_embd.weight"]
    return {
        "model_type": "gemma4_text",
        "layer_types": ["sliding_attention" if kind else "full_attention" for kind in sliding],
        "head_dim": keys["attention.key_length_swa"],
        "global_head_dim": keys["attention.key_length"],
        "num_key_value_heads": _at_layer(kv_heads, sliding.index(True)),
        "num_global_key_value_heads": _at_layer(kv_heads, first_global),
        "attention_k_eq_v": f"blk.{first_global}.attn_v.weight" not in tensors,
        "num_kv_shared_layers": keys.get("attention.shared_kv_layers", 0),
        "use_double_wide_mlp": _at_layer(ffn, -1) == 2 * _at_layer(ffn, 0),
        "hidden_size_per_layer_input": keys.get("embedding_length_per_layer_input", 0),
        "vocab_size_per_layer_input": int(table.shape[1]),
        "enable_moe_block": bool(keys.get("expert_count")),
        "num_experts": keys.get("expert_count"),
        "top_k_experts": keys.get("expert_used_count"),
        "moe_intermediate_size": keys.get("expert_feed_forward_length"),
        "rope_parameters": _rope_config(
            keys, {"rope_type": "proportional", "partial_rotary_factor": turning}
        ),
    }
