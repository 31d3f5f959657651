"""Folders of safetensors files, in Google's layout and MLX's."""

import json

import ml_dtypes
import numpy as np
import pytest
from tiny_checkpoints import (
    DENSE,
    GOOGLE,
    MLX,
    SHAPES,
    TEXT_ONLY,
    assert_holds,
    assert_refused,
    load,
    random_weights,
    split_experts,
    stored_name,
    tensor_shapes,
    write_folder,
    write_json,
    write_model_gguf,
)

DTYPES = {"BF16": ml_dtypes.bfloat16, "F16": np.float16, "F32": np.float32}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("prefix", "dtype", "shards"), [(GOOGLE, "BF16", 3), (MLX, "F16", 1), (TEXT_ONLY, "F32", 1)]
)
def test_every_tensor_is_found(build_dir, tmp_path, shape, prefix, dtype, shards):
    config = SHAPES[shape]
    weights = {n: v.astype(DTYPES[dtype]) for n, v in random_weights(config, True).items()}
    report = load(build_dir, write_folder(tmp_path, config, weights, prefix, shards))
    assert_holds(report, {name: weights[name] for name in tensor_shapes(config)})
    assert (report["container"], report["warnings"]) == ("safetensors", [])
    assert report["tensors"]["embed_tokens"]["format"] == dtype
    assert report["config"]["embedding_scale"] == (
        np.float32(128**0.5) if dtype == "F32" else 11.3125
    )
    assert report["first_gain"] == weights["norm"][0]
    assert report["vocabulary"] is None


def test_gemma3_gains_are_stored_less_one(build_dir, tmp_path):
    config = DENSE | {
        "model_type": "gemma3_text",
        "global_head_dim": 16,
        "num_global_key_value_heads": None,
        "attention_k_eq_v": False,
        "use_bidirectional_attention": False,
    }
    weights = {n: v for n, v in random_weights(config).items() if not n.endswith("layer_scalar")}
    report = load(build_dir, write_folder(tmp_path, config, weights, MLX))
    assert_holds(report, weights)
    assert report["first_gain"] == weights["norm"][0] + 1


@pytest.mark.parametrize("name", ["lm_head", "language_model.lm_head"])
def test_an_untied_head_is_needed_and_kept(build_dir, tmp_path, name):
    config, weights = DENSE | {"tie_word_embeddings": False}, random_weights(DENSE)
    assert_refused(build_dir, write_folder(tmp_path, config, weights), "lm_head.weight is missing")
    head = -weights["embed_tokens"]
    report = load(build_dir, write_folder(tmp_path, config, weights | {name: head}))
    assert_holds(report, weights | {"lm_head": head})


def write_mlx(folder, config, bits_of, mode="affine", group=64):
    """Returns the weights as MLX dequantises them."""
    mx = pytest.importorskip("mlx.core", reason="needs the mlx package")
    weights, stored = split_experts(random_weights(config)), {}
    quantization = {"bits": 4, "group_size": group, "mode": mode}
    for name, values in weights.items():
        key = stored_name(MLX, name.replace("experts.", "experts.switch_glu."))
        module, array = key.removesuffix(".weight"), mx.array(values).astype(mx.bfloat16)
        bits = bits_of(name) if values.ndim > 1 else None
        if bits is None:
            stored[key], weights[name] = array, np.array(array.astype(mx.float32))
            continue
        size = group if bits == 4 else 32
        if bits != 4:
            quantization[module] = {"bits": bits, "group_size": size}
        codes, *rest = mx.quantize(array, size, bits, mode=mode)
        stored |= dict(
            zip([key, f"{module}.scales", f"{module}.biases"], [codes, *rest], strict=False)
        )
        wide = [part.astype(mx.float32) for part in rest] if mode == "affine" else [*rest, None]
        weights[name] = np.array(mx.dequantize(codes, *wide, size, bits, mode).astype(mx.float32))
    root = {"model_type": "gemma4", "text_config": config, "quantization": quantization}
    write_json(folder / "config.json", root | {"quantization_config": quantization})
    mx.save_safetensors(str(folder / "model.safetensors"), stored, {"format": "mlx"})
    return weights


@pytest.mark.parametrize("shape", ["shared", "experts"])
def test_mlx_modules_each_have_their_own_bits(build_dir, tmp_path, shape):
    choices = {"q_proj": 2, "k_proj": 3, "o_proj": 5, "up_proj": 6, "proj": 8, "v_proj": None}
    weights = write_mlx(tmp_path, SHAPES[shape], lambda name: choices.get(name.split(".")[-1], 4))
    report = load(build_dir, tmp_path)
    assert_holds(report, weights)
    assert (report["container"], report["warnings"]) == ("MLX", [])
    formats = [report["tensors"][f"layers.0.self_attn.{x}_proj"]["format"] for x in "qkv"]
    assert formats == ["MLX 2-bit g32", "MLX 3-bit g32", "BF16"]
    assert report["tensors"]["embed_tokens"]["format"] == "MLX 4-bit g64"


@pytest.mark.parametrize(("mode", "group"), [("mxfp4", 32), ("nvfp4", 16)])
def test_mlx_tensors_must_be_in_the_mode_that_the_config_names(build_dir, tmp_path, mode, group):
    weights = write_mlx(tmp_path, SHAPES["experts"], lambda name: 4, mode, group)
    assert_holds(load(build_dir, tmp_path), weights)
    root = json.loads((tmp_path / "config.json").read_text())
    for other, word in [("mxfp8", "mxfp8"), ("fp3", "fp3"), ("affine", "biases is missing")]:
        write_json(tmp_path / "config.json", root | {"quantization": {"mode": other}})
        assert_refused(build_dir, tmp_path, "model.safetensors", "embed_tokens", word)


def test_mlx_shapes_that_fit_no_packing_are_refused(build_dir, tmp_path):
    write_mlx(tmp_path, DENSE, lambda name: 4)
    root = json.loads((tmp_path / "config.json").read_text())
    write_json(tmp_path / "config.json", root | {"text_config": DENSE | {"hidden_size": 160}})
    assert_refused(build_dir, tmp_path, "embed_tokens.weight", "[288, 16]", "[288, 160]")


def test_other_quantisation_methods_are_refused_by_name(build_dir, tmp_path):
    config = DENSE | {"quantization_config": {"quant_method": "bitsandbytes"}}
    write_folder(tmp_path, config, random_weights(DENSE), TEXT_ONLY)
    assert_refused(build_dir, tmp_path, "config.json", "bitsandbytes")


@pytest.mark.parametrize(
    ("name", "values", "words"),
    [
        ("layers.2.mlp.up_proj", None, ["layers.2.mlp.up_proj.weight is missing"]),
        ("embed_tokens", None, ["embed_tokens.weight is missing"]),
        ("layers.0.mlp.up_proj", np.zeros((128, 192), np.float32), ["[128, 192]", "[192, 128]"]),
        ("norm", np.zeros(128, np.int8), ["norm.weight", "I8"]),
        ("layers.0.mlp.up_proj", np.zeros((192, 16), np.uint32), ["up_proj.scales is missing"]),
    ],
)
def test_a_missing_or_misshapen_tensor_is_named(build_dir, tmp_path, name, values, words):
    weights = {n: v for n, v in (random_weights(DENSE) | {name: values}).items() if v is not None}
    assert_refused(build_dir, write_folder(tmp_path, DENSE, weights), tmp_path, *words)


def test_layers_that_the_config_leaves_out_are_pointed_out(build_dir, tmp_path):
    config = DENSE | {"num_hidden_layers": 2, "layer_types": DENSE["layer_types"][:2]}
    (warning,) = load(build_dir, write_folder(tmp_path, config, random_weights(DENSE)))["warnings"]
    assert "layers.2." in warning


def test_a_missing_shard_is_named_with_or_without_an_index(build_dir, tmp_path):
    write_folder(tmp_path, DENSE, random_weights(DENSE), shards=3)
    (tmp_path / "model-00002-of-00003.safetensors").unlink()
    assert_refused(build_dir, tmp_path, "model-00002-of-00003.safetensors is missing")
    (tmp_path / "model.safetensors.index.json").unlink()
    assert_refused(build_dir, tmp_path, "model-00002-of-00003.safetensors is missing")


def test_an_index_cannot_lead_out_of_its_folder(build_dir, tmp_path):
    write_folder(tmp_path / "other", DENSE, random_weights(DENSE))
    write_json(tmp_path / "model/config.json", DENSE)
    index = {"weight_map": {"x": "../other/model.safetensors"}}
    write_json(tmp_path / "model/model.safetensors.index.json", index)
    assert_refused(build_dir, tmp_path / "model", "index.json", "same folder")


def test_a_stale_index_beside_one_file_is_ignored(build_dir, tmp_path):
    write_folder(tmp_path, DENSE, random_weights(DENSE))
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": {"x": "gone.safetensors"}})
    assert_holds(load(build_dir, tmp_path), random_weights(DENSE))


@pytest.mark.parametrize("name", ["config.json", "model-00002-of-00002.safetensors", "."])
def test_a_file_inside_the_folder_stands_for_it(build_dir, tmp_path, monkeypatch, name):
    monkeypatch.chdir(write_folder(tmp_path, DENSE, random_weights(DENSE), shards=2))
    (tmp_path / "._model-00001-of-00002.safetensors").write_bytes(b"\0\5\x16\7")
    assert_holds(load(build_dir, name), random_weights(DENSE))


@pytest.mark.parametrize("container", ["safetensors", "gguf"])
def test_a_cache_of_links_to_blobs_opens(build_dir, tmp_path, container):
    snapshot, weights = tmp_path / "snapshots/main", random_weights(DENSE)
    if container == "gguf":
        write_model_gguf(snapshot / "model.gguf", DENSE, split_max_tensors=30)
    else:
        write_folder(snapshot, DENSE, weights, shards=2)
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(tmp_path / f"blobs/{number}")
        file.symlink_to(f"../../blobs/{number}")
    first = min(snapshot.glob(f"*.{container}"))
    for path in (snapshot, first):
        assert_holds(load(build_dir, path), weights)
    first.resolve().unlink()
    assert_refused(build_dir, snapshot, first, "No such file")


def test_a_folder_that_is_no_model_says_what_it_lacks(build_dir, tmp_path):
    assert_refused(build_dir, tmp_path / "nothing", tmp_path / "nothing", "no such file")
    assert_refused(build_dir, tmp_path, "no config.json", ".gguf")
    write_json(tmp_path / "config.json", DENSE)
    assert_refused(build_dir, tmp_path, "no weights")
