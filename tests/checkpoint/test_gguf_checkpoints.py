"""GGUF files as the gguf package writes them."""

import json

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from tiny_checkpoints import (
    CONFIGS,
    DENSE,
    SHAPES,
    assert_holds,
    assert_refused,
    gguf_keys,
    gguf_name,
    gguf_tensors,
    load,
    random_weights,
    split_experts,
    tensor_shapes,
    write_folder,
    write_gguf,
    write_model_gguf,
)

SUPPORTED = "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4"
WIDE = SHAPES["experts"] | {"hidden_size": 256}


def random_blocks(kind, shape):
    """Bytes below 48 make small finite scales wherever a type keeps them."""
    byte_shape = gguf.quant_shape_to_byte_shape(shape, kind)
    blocks = np.random.default_rng(kind).integers(0, 48, byte_shape, np.uint8)
    if kind == Type.MXFP4:
        blocks.reshape(-1, 17)[:, 0] = 120
    return blocks


@pytest.mark.parametrize("shape", SHAPES)
def test_gguf_and_safetensors_give_one_model(build_dir, tmp_path, shape):
    config = SHAPES[shape]
    weights = random_weights(config, dead_tensors=True)
    report = load(build_dir, write_model_gguf(tmp_path / "model.gguf", config, weights))
    assert_holds(report, {name: weights[name] for name in tensor_shapes(config)})
    assert report["config"] == load(build_dir, write_folder(tmp_path, config, weights))["config"]
    assert (report["container"], report["warnings"], report["vocabulary"]) == ("GGUF", [], None)


@pytest.mark.parametrize("variant", ["E2B", "E4B", "12B", "26B-A4B", "31B"])
def test_a_full_size_file_opens_to_the_real_config(build_dir, tmp_path, variant):
    """The weights are a hole in a sparse file of up to 17 GB."""
    config = json.loads((CONFIGS / variant / "config.json").read_text())["text_config"]
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "gemma4")
    for key, value in gguf_keys(config).items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    divisors = gguf_tensors(config, {})["rope_freqs.weight"]
    writer.add_tensor_info("rope_freqs.weight", (256,), np.float32, 1024)
    total = 1024
    for name, shape in tensor_shapes(config).items():
        kind = Type.Q4_0 if len(shape) > 1 else Type.F32
        size = int(np.prod(gguf.quant_shape_to_byte_shape(shape, kind)))
        writer.add_tensor_info(gguf_name(name), shape, np.float32, size, kind)
        total += size + -size % 32
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with open(tmp_path / "model.gguf", "ab") as file:
        file.write(bytes(-file.tell() % 32) + divisors.tobytes())
        file.truncate(file.tell() - 1024 + total)
    report = load(build_dir, tmp_path, "open")
    (tmp_path / "model.gguf").unlink()
    expected = load(build_dir, CONFIGS / variant, "describe")["config"]
    assert report["config"] == expected | {"model_type": "gemma4"}
    billions = sum(np.prod(t["shape"]) for t in report["tensors"].values()) / 1e9
    published = {"E2B": 4.629, "E4B": 7.463, "12B": 11.907, "26B-A4B": 25.233, "31B": 30.697}
    assert round(billions, 3) == published[variant]


def test_the_type_is_decided_per_tensor(build_dir, tmp_path):
    weights = random_weights(WIDE)
    tensors = gguf_tensors(WIDE, weights)
    names = [
        name for name, values in weights.items() if values.ndim > 1 and values.shape[-1] == 256
    ]
    kinds = dict(zip(names, SUPPORTED.split()[::-1] * 2, strict=False))
    for name, kind in kinds.items():
        blocks = random_blocks(Type[kind], weights[name].shape)
        tensors[gguf_name(name)] = (blocks, Type[kind])
        weights[name] = gguf.dequantize(blocks, Type[kind])
    report = load(build_dir, write_gguf(tmp_path / "model.gguf", gguf_keys(WIDE), tensors))
    assert_holds(report, weights)
    assert {tensor["format"] for tensor in report["tensors"].values()} == set(SUPPORTED.split())


@pytest.mark.parametrize("name", [t.name for t in Type if t.name not in SUPPORTED.split()])
def test_any_other_type_is_refused_by_name(build_dir, tmp_path, name):
    tensors = gguf_tensors(WIDE, random_weights(WIDE))
    tensors["blk.1.ffn_up.weight"] = (random_blocks(Type[name], (192, 256)), Type[name])
    path = write_gguf(tmp_path / "model.gguf", gguf_keys(WIDE), tensors)
    assert_refused(build_dir, path, path, "blk.1.ffn_up.weight", f"type {name};")


def test_split_experts_and_no_layer_scalars_load(build_dir, tmp_path):
    weights = split_experts(random_weights(WIDE))
    weights = {name: values for name, values in weights.items() if "layer_scalar" not in name}
    weights["lm_head"] = -weights["embed_tokens"]
    path = write_model_gguf(tmp_path / "model.gguf", WIDE, weights, alignment=256)
    assert_holds(load(build_dir, path), weights)


def test_ollamas_other_names_give_the_same_model(build_dir, tmp_path):
    """They are the `alt` names of Ollama's model/models/gemma4/model_text.go."""
    others = {
        "ffn_down_exps.scale": "ffn_gate_inp.per_expert_scale",
        "layer_output_scale.weight": "layer_scalar",
        "post_attention_norm.weight": "attn_post_norm.weight",
        "ffn_norm.weight": "ffn_pre_norm.weight",
        "post_ffw_norm.weight": "ffn_post_norm.weight",
        "pre_ffw_norm_2.weight": "ffn_pre_norm_2.weight",
        "post_ffw_norm_1.weight": "ffn_post_norm_1.weight",
        "post_ffw_norm_2.weight": "ffn_post_norm_2.weight",
    }
    weights = random_weights(WIDE)
    tensors = gguf_tensors(WIDE, weights)
    for layer in range(WIDE["num_hidden_layers"]):
        for usual, other in others.items():
            tensors[f"blk.{layer}.{other}"] = tensors.pop(f"blk.{layer}.{usual}")
    report = load(build_dir, write_gguf(tmp_path / "model.gguf", gguf_keys(WIDE), tensors))
    assert_holds(report, weights)
    assert report["warnings"] == []


def test_a_folder_with_only_an_adapter_says_so(build_dir, tmp_path):
    (tmp_path / "adapter_model.safetensors").write_text("{}")
    assert_refused(build_dir, tmp_path, "LoRA adapter")


@pytest.mark.parametrize(("shape", "dead"), [("dense", False), ("shared", False), ("shared", True)])
def test_fused_attention_is_taken_apart(build_dir, tmp_path, shape, dead):
    config = SHAPES[shape]
    weights = random_weights(config, dead)
    fused = dict(weights)
    for index in range(4):
        names = [f"layers.{index}.self_attn.{x}_proj" for x in "qkv"]
        parts = [fused.pop(name) for name in names if name in fused]
        fused[f"layers.{index}.self_attn.qkv_proj"] = np.concatenate(parts)
    report = load(build_dir, write_model_gguf(tmp_path / "model.gguf", config, fused))
    assert_holds(report, {name: weights[name] for name in tensor_shapes(config)})


def test_encoders_in_the_same_file_do_not_concern_the_text(build_dir, tmp_path):
    weights = random_weights(DENSE)
    tensors = gguf_tensors(DENSE, weights) | {
        "v.blk.0.attn_q.bias": np.ones(8, np.float32),
        "a.conv.weight": (random_blocks(Type.IQ2_XS, (2, 256)), Type.IQ2_XS),
    }
    keys = gguf_keys(DENSE) | {"gemma4.vision.block_count": 1, "nested": [[1, 2], [3]]}
    report = load(build_dir, write_gguf(tmp_path / "model.gguf", keys, tensors))
    assert_holds(report, weights)
    assert report["warnings"] == []


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_file_opens_from_any_part(build_dir, tmp_path, small_first_shard):
    options = {"split_max_tensors": 20, "small_first_shard": small_first_shard}
    write_model_gguf(tmp_path / "model.gguf", DENSE, **options)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) >= 3
    for path in (parts[0], parts[-1], tmp_path):
        assert_holds(load(build_dir, path), random_weights(DENSE))
    renamed = parts[1].rename(tmp_path / "renamed.gguf")
    assert_refused(build_dir, parts[0], f"{parts[1]} is missing")
    assert_refused(build_dir, renamed, renamed, "keep their names")
    parts[1].write_bytes(parts[2].read_bytes())
    assert_refused(build_dir, parts[0], parts[1], "split.no")


def test_a_folder_opens_its_one_model_whatever_lies_beside_it(build_dir, tmp_path):
    projector = write_gguf(tmp_path / "gemma-MMPROJ.gguf", {}, {}, "clip")
    assert_refused(build_dir, tmp_path, projector, "projector")
    write_gguf(tmp_path / "mtp-gemma.gguf", {}, {}, "gemma4-assistant")
    for name in ("dflash-q4", "gemma-eagle3", "gemma-assistant-q4", "gemma-lora", "imatrix"):
        write_gguf(tmp_path / f"{name}.gguf", {}, {}, "other")
    for name in ("config.json", "adapter_model.safetensors"):
        (tmp_path / name).write_text("{}")
    write_model_gguf(tmp_path / "q4.gguf", DENSE)
    assert_holds(load(build_dir, tmp_path), random_weights(DENSE))
    write_model_gguf(tmp_path / "q8.gguf", DENSE)
    assert_refused(build_dir, tmp_path, "several models", "q4.gguf, q8.gguf")


@pytest.mark.parametrize(
    ("architecture", "word"),
    [
        ("qwen3", '"qwen3" is not supported'),
        ("gemma3n", '"gemma3n" is not supported'),
        ("clip", "projector"),
        ("gemma4-assistant", "drafter"),
        ("gemma4_mtp", "drafter"),
        ("dflash", "drafter"),
        ("eagle3", "drafter"),
    ],
)
def test_a_file_that_is_no_gemma_is_explained(build_dir, tmp_path, architecture, word):
    path = write_gguf(tmp_path / "blob", {}, {"x": np.ones(4, np.float32)}, architecture)
    assert_refused(build_dir, path, path, word)


@pytest.mark.parametrize(
    ("key", "value", "word"),
    [
        ("block_count", None, "gemma4.block_count is missing"),
        ("embedding_length", "wide", "gemma4.embedding_length"),
        ("embedding_length", 64, "token_embd.weight has the shape [288, 128]"),
        ("feed_forward_length", [192, 192], "each of 4 layers"),
        ("final_logit_softcapping", None, "final_logit_softcapping"),
        ("final_logit_softcapping", float("nan"), "final_logit_softcapping"),
        ("attention.head_count", [4, 4, 4, 8], "same in all layers"),
        ("attention.head_count_kv", -1, "head_count_kv is -1"),
        ("attention.value_length", 16, "value_length is 16"),
        ("attention.shared_kv_layers", 3, "no global layer"),
        ("attention.sliding_window", None, "sliding_window is missing"),
        ("rope.dimension_count", 8, "dimension_count is 8"),
        ("rope.scaling.type", "yarn", "yarn"),
    ],
)
def test_keys_that_cannot_run_are_refused_by_name(build_dir, tmp_path, key, value, word):
    path = write_model_gguf(tmp_path / "model.gguf", DENSE, keys={f"gemma4.{key}": value})
    assert_refused(build_dir, path, path, word)


@pytest.mark.parametrize(
    ("name", "values", "word"),
    [
        ("blk.0.attn_v.weight", None, "is missing"),
        ("blk.1.attn_v.weight", None, "is missing"),  # Not K=V: the other global layer has one.
        ("rope_freqs.weight", None, "is missing"),
        ("rope_freqs.weight", np.ones(8, np.float32), "[16]"),
        ("rope_freqs.weight", np.linspace(1, 8, 16, dtype=np.float32), "ones and then"),
        ("blk.0.attn_q.bias", np.ones(64, np.float32), "biases are not supported"),
    ],
)
def test_a_missing_or_wrong_tensor_is_named(build_dir, tmp_path, name, values, word):
    config = DENSE | {"attention_k_eq_v": False}
    tensors = gguf_tensors(config, random_weights(config)) | {name: values}
    tensors = {n: v for n, v in tensors.items() if v is not None}
    path = write_gguf(tmp_path / "model.gguf", gguf_keys(config), tensors)
    assert_refused(build_dir, path, path, name, word)


PIECES = [
    ("<pad>", 3, "control"),
    ("<eos>", 1, "control"),
    ("<|tool_call>", 4, "control"),
    ("<custom>", 3, "control"),
    ("<0x0A>", 6, "byte"),
    ("<table>", 4, "literal"),
    ("  ", 4, "literal"),
    ("[PAD7]", 5, "unused"),
    ("\n", 1, "normal"),
    ("\n\n", 1, "normal"),
]
TOKENIZER = {
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": [piece for piece, _, _ in PIECES],
    "tokenizer.ggml.token_type": [kind for _, kind, _ in PIECES],
    "tokenizer.ggml.scores": [-1000.0] * len(PIECES),
    "tokenizer.ggml.merges": ["\n \n"],
}


def test_vocabulary_sampling_and_template_come_from_the_keys(build_dir, tmp_path):
    keys = TOKENIZER | {
        "tokenizer.ggml.eos_token_id": 1,
        "tokenizer.ggml.suppress_tokens": [3, 2],
        "tokenizer.chat_template": "{{ bos_token }}",
        "general.sampling.temp": 0.5,
        "general.sampling.top_k": 7,
        "general.sampling.top_p": 0.75,
    }
    report = load(build_dir, write_model_gguf(tmp_path / "model.gguf", DENSE, keys=keys))
    assert report["vocabulary"] == {
        "size": len(PIECES),
        "pieces": [piece.replace(" ", "\u2581") for piece, _, _ in PIECES],
        "kinds": [kind for _, _, kind in PIECES],
        "merges": ["\n \n"],
        "scores": [],
    }
    assert (report["sampling"], report["chat_template"]) == ([0.5, 7, 0.75], "{{ bos_token }}")
    assert (report["stop_ids"], report["suppress_ids"]) == ([1], [3, 2])


@pytest.mark.parametrize(
    ("name", "value", "word"),
    [("token_type", [1], "1 entries"), ("merges", None, "no "), ("tokens", [1], "strings")],
)
def test_a_broken_vocabulary_is_refused(build_dir, tmp_path, name, value, word):
    keys = TOKENIZER | {f"tokenizer.ggml.{name}": value}
    path = write_model_gguf(tmp_path / "model.gguf", DENSE, keys=keys)
    assert_refused(build_dir, path, path, f"tokenizer.ggml.{name}", word)


def test_a_control_token_beyond_the_embedding_is_dropped(build_dir, tmp_path):
    tokens = [f"t{id}" for id in range(288)] + ["<image_soft_token>"]
    keys = {"tokenizer.ggml.tokens": tokens, "tokenizer.ggml.merges": ["t 1"]}
    report = load(build_dir, write_model_gguf(tmp_path / "model.gguf", DENSE, keys=keys))
    assert report["vocabulary"]["pieces"] == tokens[:-1]


@pytest.mark.parametrize(
    ("layers", "extra", "divisor", "scalar"),
    [
        (7, {}, 1, 16),
        (7, {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0}, 8, 16),
        (62, {"vision.block_count": 27}, 8, 32),
    ],
)
def test_gemma3_needs_few_keys(build_dir, tmp_path, layers, extra, divisor, scalar):
    config = DENSE | {"num_hidden_layers": layers, "layer_types": ["sliding_attention"] * layers}
    weights = {n: v for n, v in random_weights(config).items() if "layer_scalar" not in n}
    keys = {
        "block_count": layers,
        "context_length": 512,
        "embedding_length": 128,
        "feed_forward_length": 192,
        "attention.head_count": 4,
        "attention.head_count_kv": 2,
        "attention.key_length": 16,
        "attention.sliding_window": 8,
    }
    keys = {f"gemma3.{key}": value for key, value in (keys | extra).items()} | TOKENIZER
    tensors = {gguf_name(name): values for name, values in weights.items()}
    report = load(build_dir, write_gguf(tmp_path / "model.gguf", keys, tensors, "gemma3"))
    assert_holds(report, weights)
    assert report["first_gain"] == weights["norm"][0]
    assert report["config"]["score_scale"] == pytest.approx(scalar**-0.5)
    ropes = [layer["rope"] for layer in report["config"]["layers"][:7]]
    assert ropes == [[1e4, 8, 1]] * 5 + [[1e6, 8, divisor], [1e4, 8, 1]]
    assert (len(report["vocabulary"]["scores"]), report["vocabulary"]["merges"]) == (10, [])


def test_the_real_gemma3_opens(build_dir, real_model):
    report = load(build_dir, real_model, "open")
    config = report["config"]
    assert (config["hidden"], config["window"], config["embedding_scale"]) == (640, 512, 25.25)
    assert [layer["sliding"] for layer in config["layers"]] == ([True] * 5 + [False]) * 3
    assert (len(report["tensors"]), report["vocabulary"]["size"]) == (236, 262144)
    assert report["warnings"] == []
