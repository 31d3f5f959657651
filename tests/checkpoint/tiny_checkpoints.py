"""Tiny models written by the safetensors and gguf packages, and the driver that opens them."""

import json
import subprocess
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

CONFIGS = Path(__file__).resolve().parents[1] / "data/google/configs"
SLIDING, GLOBAL = "sliding_attention", "full_attention"
GOOGLE, MLX, TEXT_ONLY = "model.language_model.", "language_model.model.", "model."

DENSE = {
    "model_type": "gemma4_text",
    "vocab_size": 288,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, GLOBAL] * 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "head_dim": 16,
    "global_head_dim": 32,
    "attention_k_eq_v": True,
    "sliding_window": 8,
    "max_position_embeddings": 512,
    "final_logit_softcapping": 30.0,
    "hidden_size_per_layer_input": 0,
    "use_bidirectional_attention": "vision",
}
SHAPES = {
    "dense": DENSE,
    "shared": DENSE
    | {
        "attention_k_eq_v": False,
        "num_global_key_value_heads": None,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 64,
        "vocab_size_per_layer_input": 288,
        "use_bidirectional_attention": None,
    },
    "experts": DENSE
    | {"enable_moe_block": True, "num_experts": 3, "top_k_experts": 2, "moe_intermediate_size": 64},
}


def open_all(build_dir, paths, mode="open"):
    done = subprocess.run(
        [build_dir / "open_checkpoint", mode, *paths], capture_output=True, timeout=300, check=False
    )
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0, f"crashed after {len(reports)} files: {done.stderr}"
    assert len(reports) == len(paths)
    return reports


def load(build_dir, path, mode="read"):
    (report,) = open_all(build_dir, [path], mode)
    assert "error" not in report, report["error"]
    return report


def assert_refused(build_dir, path, *words, mode="open"):
    (report,) = open_all(build_dir, [path], mode)
    assert "error" in report, "it was accepted"
    for word in words:
        assert str(word) in report["error"]


def layer_facts(config, index):
    """Returns head size, KV heads, FFN width and whether the layer is KV-shared."""
    is_global = config["layer_types"][index] == GLOBAL
    shared = index >= config["num_hidden_layers"] - config.get("num_kv_shared_layers", 0)
    kv_heads = (is_global and config["num_global_key_value_heads"]) or config["num_key_value_heads"]
    width = config["intermediate_size"] * (2 if shared and config["use_double_wide_mlp"] else 1)
    return config["global_head_dim" if is_global else "head_dim"], kv_heads, width, shared


def layer_shapes(config, index, dead_tensors):
    hidden, ple = config["hidden_size"], config["hidden_size_per_layer_input"]
    size, kv_heads, width, shared = layer_facts(config, index)
    q_width = config["num_attention_heads"] * size
    norms = ["input", "post_attention", "pre_feedforward", "post_feedforward"]
    shapes = {f"{norm}_layernorm": (hidden,) for norm in norms} | {
        "self_attn.q_proj": (q_width, hidden),
        "self_attn.q_norm": (size,),
        "self_attn.o_proj": (hidden, q_width),
        "mlp.gate_proj": (width, hidden),
        "mlp.up_proj": (width, hidden),
        "mlp.down_proj": (hidden, width),
        "layer_scalar": (1,),
    }
    if dead_tensors or not shared:
        shapes |= {"self_attn.k_proj": (kv_heads * size, hidden), "self_attn.k_norm": (size,)}
        if not (config["attention_k_eq_v"] and config["layer_types"][index] == GLOBAL):
            shapes["self_attn.v_proj"] = (kv_heads * size, hidden)
    if ple:
        shapes["per_layer_input_gate"] = (ple, hidden)
        shapes["per_layer_projection"] = (hidden, ple)
        shapes["post_per_layer_input_norm"] = (hidden,)
    if config.get("enable_moe_block"):
        experts, expert_width = config["num_experts"], config["moe_intermediate_size"]
        shapes |= {
            "router.proj": (experts, hidden),
            "router.scale": (hidden,),
            "router.per_expert_scale": (experts,),
            "experts.gate_up_proj": (experts, 2 * expert_width, hidden),
            "experts.down_proj": (experts, hidden, expert_width),
            "pre_feedforward_layernorm_2": (hidden,),
            "post_feedforward_layernorm_1": (hidden,),
            "post_feedforward_layernorm_2": (hidden,),
        }
    return shapes


def tensor_shapes(config, dead_tensors=False):
    hidden, ple = config["hidden_size"], config["hidden_size_per_layer_input"]
    layers = config["num_hidden_layers"]
    shapes = {"embed_tokens": (config["vocab_size"], hidden), "norm": (hidden,)}
    if ple:
        shapes["embed_tokens_per_layer"] = (config["vocab_size"], layers * ple)
        shapes["per_layer_model_projection"] = (layers * ple, hidden)
        shapes["per_layer_projection_norm"] = (ple,)
    for index in range(layers):
        for name, shape in layer_shapes(config, index, dead_tensors).items():
            shapes[f"layers.{index}.{name}"] = shape
    return shapes


def random_weights(config, dead_tensors=False):
    random = np.random.default_rng(0)
    shapes = tensor_shapes(config, dead_tensors)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def split_experts(weights):
    """Returns the weights with gate and up rows in stacks of their own."""
    result = {}
    for name, values in weights.items():
        if name.endswith("gate_up_proj"):
            halves = [np.ascontiguousarray(half) for half in np.split(values, 2, axis=1)]
            result[name.replace("gate_up", "gate")], result[name.replace("gate_up", "up")] = halves
        else:
            result[name] = values
    return result


def assert_holds(report, weights):
    """The checkpoint has these tensors, with these values, and no others."""
    expected = {}
    for name, values in split_experts(weights).items():
        if values.ndim == 3:
            expected |= {name.replace("experts", f"experts.{e}"): v for e, v in enumerate(values)}
        else:
            expected[name] = np.atleast_2d(values)
    assert sorted(report["tensors"]) == sorted(expected)
    for name, values in expected.items():
        fingerprint = values.astype(np.float64).ravel() @ np.cos(np.arange(values.size))
        assert report["tensors"][name]["shape"] == list(values.shape), name
        assert abs(report["tensors"][name]["fingerprint"] - fingerprint) < 1e-4, name


def stored_name(prefix, name):
    bare = name.endswith(("scale", "scalar")) or (".experts." in name and "switch_glu" not in name)
    return ("" if "lm_head" in name else prefix) + name + ("" if bare else ".weight")


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def write_folder(folder, config, weights, prefix=GOOGLE, shards=1):
    wrapped = {"model_type": config["model_type"].removesuffix("_text"), "text_config": config}
    write_json(folder / "config.json", config if prefix == TEXT_ONLY else wrapped)
    tensors = [(stored_name(prefix, name), values) for name, values in weights.items()]
    tensors.append(("model.vision_tower.patch_ids", np.arange(3)))
    if shards == 1:
        save_file(dict(tensors), folder / "model.safetensors", {"format": "pt"})
        return folder
    weight_map = {}
    for shard in range(shards):
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        save_file(dict(tensors[shard::shards]), folder / file)
        weight_map |= {name: file for name, _ in tensors[shard::shards]}
    write_json(folder / "model.safetensors.index.json", {"weight_map": weight_map})
    return folder


def gguf_keys(config):
    facts = [layer_facts(config, index) for index in range(config["num_hidden_layers"])]

    def per_layer(column):
        values = [fact[column] for fact in facts]
        return values if len(set(values)) > 1 else values[0]

    keys = {
        "block_count": config["num_hidden_layers"],
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "embedding_length_per_layer_input": config["hidden_size_per_layer_input"],
        "feed_forward_length": per_layer(2),
        "final_logit_softcapping": config["final_logit_softcapping"],
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": per_layer(1),
        "attention.key_length": config["global_head_dim"],
        "attention.key_length_swa": config["head_dim"],
        "attention.layer_norm_rms_epsilon": 1e-6,
        "attention.sliding_window": config["sliding_window"],
        "attention.sliding_window_pattern": [kind == SLIDING for kind in config["layer_types"]],
        "attention.shared_kv_layers": config.get("num_kv_shared_layers", 0),
        "rope.dimension_count": config["global_head_dim"],
        "rope.freq_base": 1e6,
        "rope.freq_base_swa": 1e4,
        "expert_count": config.get("num_experts"),
        "expert_used_count": config.get("top_k_experts"),
        "expert_feed_forward_length": config.get("moe_intermediate_size"),
    }
    return {f"gemma4.{key}": value for key, value in keys.items()}


GGUF_NAMES = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GEMMA4, 64)
GGUF_OTHER_NAMES = {
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_proj": "ffn_gate_exps.weight",
    "experts.up_proj": "ffn_up_exps.weight",
    "self_attn.qkv_proj": "attn_qkv.weight",
}


def gguf_name(name):
    parts = name.split(".", 2)
    if parts[-1] in GGUF_OTHER_NAMES:
        return f"blk.{parts[1]}.{GGUF_OTHER_NAMES[parts[-1]]}"
    return "output.weight" if name == "lm_head" else GGUF_NAMES[f"model.{name}"] + ".weight"


def gguf_tensors(config, weights):
    pairs = config["global_head_dim"] // 2
    divisors = np.where(np.arange(pairs) < pairs // 4, 1, 1e30).astype(np.float32)
    return {"rope_freqs.weight": divisors} | {gguf_name(n): v for n, v in weights.items()}


def write_gguf(path, keys, tensors, architecture="gemma4", alignment=None, **options):
    """A tensor is an array, or a pair of its blocks and their type. Keys of None are left out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = gguf.GGUFWriter(path, architecture, **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in keys.items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_model_gguf(path, config, weights=None, keys=None, **options):
    tensors = gguf_tensors(config, weights or random_weights(config))
    return write_gguf(path, gguf_keys(config) | (keys or {}), tensors, **options)
