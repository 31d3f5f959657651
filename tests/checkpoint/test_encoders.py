"""Image and audio encoders: their configs, their tensors in each container, and projectors."""

import functools
import json
import re
import shutil
import subprocess

import gguf
import numpy as np
import pytest
import safetensors.numpy

from tests.checkpoint.tiny_checkpoints import CONFIGS, load, write_gguf
from tools.fixtures import MEDIA_FIXTURES, write_fixture
from tools.fixtures.encoders import encoder_tensors
from tools.fixtures.projector import projector_name, projector_values

GOOGLE_IDS = [255999, 258880, 258882, 258884, 256000, 258881, 258883]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixtures")
    return functools.cache(lambda name: write_fixture(name, folder))


@pytest.fixture(scope="module")
def encoders(build_dir):
    def run(*arguments, mode="read", status=0):
        command = [build_dir / "open_encoders", mode, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done.stderr if status else json.loads(done.stdout) | {"warnings": done.stderr}

    return run


def projector_of(path):
    return path.with_name("mmproj-" + path.name)


def edit_config(folder, section, **values):
    config = json.loads((folder / "config.json").read_text())
    (config[section] if section else config).update(values)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("variant", ["E2B", "E4B", "12B", "26B-A4B", "31B"])
def test_googles_configs_alone_give_the_geometry_of_the_synthetic_variants(encoders, variant):
    ours = encoders(CONFIGS / variant, mode="describe")
    synthetic = encoders(variant, mode="variant")
    assert ours["config"] == synthetic["config"] == {"ids": GOOGLE_IDS, "budgets": [280, 70, 32]}
    assert ours["vision"] == synthetic["vision"]
    if variant in ("26B-A4B", "31B"):
        assert "E2B, E4B and 12B hear" in ours["audio"]["error"]
    else:
        assert ours["audio"] == synthetic["audio"]


@pytest.mark.parametrize(
    ("model_keys", "processor", "budgets", "slot"),
    [
        ({"video_token_id": None}, {}, [280, 70, 32], 258884),
        ({"vision_soft_tokens_per_video_frame": 2, "video_token_id": 7}, {}, [280, 2, 32], 7),
        (
            {"vision_soft_tokens_per_video_frame": 2, "video_token_id": None},
            {"video_soft_tokens_per_frame": 3, "video_max_frames": 9, "video_token_id": 8},
            [280, 3, 9],
            8,
        ),
        (
            {},
            {
                "video_soft_tokens_per_frame": 3,
                "video_max_frames": 9,
                "video_processor": {"max_soft_tokens": 4, "num_frames": 5},
                "image_processor": {"max_soft_tokens": 140},
            },
            [140, 4, 5],
            258884,
        ),
    ],
)
def test_the_first_key_that_is_found_wins(encoders, tmp_path, model_keys, processor, budgets, slot):
    shutil.copy(CONFIGS / "12B/config.json", tmp_path)
    edit_config(tmp_path, None, **model_keys)
    (tmp_path / "processor_config.json").write_text(json.dumps(processor))
    config = encoders(tmp_path, mode="describe")["config"]
    assert (config["budgets"], config["ids"][3]) == (budgets, slot)


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("vision_config", "patch_size", 14),
        ("vision_config", "num_key_value_heads", 4),
        ("vision_config", "hidden_activation", "relu"),
        ("vision_config", "hidden_size", -1),
        ("audio_config", "attention_context_right", 2),
        ("audio_config", "subsampling_conv_channels", [128]),
    ],
)
def test_an_encoder_that_cannot_run_is_refused_by_its_key(encoders, tmp_path, section, key, value):
    shutil.copy(CONFIGS / "E2B/config.json", tmp_path)
    edit_config(tmp_path, section, **{key: value})
    ours = encoders(tmp_path, mode="describe")
    assert f"{section}.{key}" in ours[section.removesuffix("_config")]["error"]


def in_our_layout(name, values):
    """From Google's names and layouts, by the table in checkpoint/encoders/media.h."""
    if name.endswith(("position_embedding_table", "pos_embedding")):
        x, y = values if name.endswith("table") else values.transpose(1, 0, 2)
        return {"position_x": x, "position_y": y}
    if name.endswith(".conv.weight"):
        values = values.transpose(0, 2, 3, 1)
    if name.endswith("per_dim_scale"):
        name, values = name.replace("per_dim", "softplus"), np.log1p(np.exp(values))
    name = re.sub(r"^\w+\.(encoder\.|patch_embedder\.)?|(\.linear)?\.weight$", "", name)
    name = name.replace("subsample_conv_projection.layer", "subsample.")
    return {name.replace("subsample_conv_projection.input_proj_linear", "input_proj"): values}


def assert_holds(report, tensors, tolerance):
    """`tolerance` is a share of each tensor's length as a vector."""
    unseen = {
        medium: set(report[f"{medium}_weights"].get("sums", [])) for medium in ("vision", "audio")
    }
    for name, values in tensors:
        medium = "audio" if "audio" in name else "vision"
        weights = report[f"{medium}_weights"]
        for ours, part in in_our_layout(name, values).items():
            if bound := re.fullmatch(r"(.*)\.(input|output)_(min|max)", ours):
                index = 2 * (bound[2] == "output") + (bound[3] == "max")
                assert weights["clips"][bound[1]][index] == pytest.approx(part, rel=tolerance), ours
                continue
            flat = part.ravel().astype(np.float64)
            difference = weights["sums"][ours] - flat @ np.cos(np.arange(flat.size))
            assert abs(difference) <= tolerance * np.linalg.norm(flat), ours
            unseen[medium].remove(ours)
    assert not any(unseen.values()) and not report["warnings"]


def drawn(name):
    return [(t.name, t.draw(name)) for t in encoder_tensors(MEDIA_FIXTURES[name].geometry)]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("e-media-f32", 1e-6), ("e-media-mlx8", 0.02), ("unified-media-bf16", 0.01)],
)
def test_a_folders_tensors_come_in_one_layout(encoders, model, name, tolerance):
    assert_holds(encoders(model(name)), drawn(name), tolerance)


@pytest.mark.parametrize("shape", ["e", "large", "unified"])
def test_a_projectors_tensors_come_in_that_layout_too(encoders, model, shape):
    name = f"{shape}-media-gguf"
    ours = encoders(model(name))
    assert_holds(ours, projector_values(name, MEDIA_FIXTURES[name].geometry), 1e-6)
    folder = {"e": "e-media-f32", "large": "large-media-mlx5", "unified": "unified-media-bf16"}
    described = encoders(model(folder[shape]), mode="describe")
    for part in ("config", "vision") if shape == "large" else ("config", "vision", "audio"):
        assert ours[part] == described[part]


def test_the_names_of_the_12b_in_memory_are_accepted(encoders, tmp_path):
    name, renamed = "unified-media-bf16", {}
    folder = write_fixture(name, tmp_path)
    before = encoders(folder)["vision_weights"]["sums"]
    stored = (folder / "model.safetensors").read_bytes()
    size = int.from_bytes(stored[:8], "little")
    for key, value in json.loads(stored[8 : 8 + size]).items():
        key = key.replace("embed_vision.", "embed_vision.multimodal_embedder.")
        renamed[key.replace("vision_embedder.", "embed_vision.")] = value
    header = json.dumps(renamed).encode()
    (folder / "model.safetensors").write_bytes(
        len(header).to_bytes(8, "little") + header + stored[8 + size :]
    )
    assert encoders(folder)["vision_weights"]["sums"] == before


@pytest.mark.parametrize(
    ("end", "value", "words"),
    [
        ("encoder.layers.1.mlp.up_proj.output_max", None, "output_max is missing"),
        ("encoder.layers.1.mlp.up_proj.input_min", np.array(np.nan, np.float32), "damaged"),
        ("patch_embedder.input_proj.weight", np.ones((96, 767), np.float32), "[96, 768]"),
        ("embed_vision.embedding_projection.weight", None, "the weights leave it out"),
    ],
)
def test_a_faulty_vision_tower_harms_neither_text_nor_audio(encoders, tmp_path, end, value, words):
    folder = write_fixture("e-media-f32", tmp_path)
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    (name,) = (name for name in tensors if name.endswith(end))
    del tensors[name]
    tensors |= {} if value is None else {name: value}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    ours = encoders(folder)
    assert words in ours["vision_weights"]["error"]
    assert "error" not in ours["audio_weights"]


@pytest.fixture
def alone(model, tmp_path):
    """A GGUF model in a folder of its own, and the projector that belongs to it."""
    source = model("e-media-gguf")
    shutil.copy(source, tmp_path / "gemma-4-E2B-it-Q4_0.gguf")
    return tmp_path / "gemma-4-E2B-it-Q4_0.gguf", projector_of(source)


def write_foreign(path, projector_type, width):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(projector_type)
    writer.add_tensor("mm.input_projection.weight", np.ones((width, 8), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_without_a_projector_only_media_fails_and_says_what_to_do(encoders, alone):
    ours = encoders(alone[0])
    assert ours["config"]["budgets"] == [280, 70, 32]
    assert "--mmproj" in ours["vision"]["error"] and "--mmproj" in ours["audio"]["error"]
    assert encoders(*alone)["audio_weights"]["path"] == str(alone[1])


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_truncated_projector_is_named_only_when_media_needs_it(encoders, alone, kept):
    projector_of(alone[0]).write_bytes(alone[1].read_bytes()[:kept])
    assert projector_of(alone[0]).name in encoders(alone[0])["vision"]["error"]


@pytest.mark.parametrize(
    ("projector_type", "width", "words"),
    [("gemma3", 64, '"gemma3"'), ("gemma4v", 2560, "2560 wide, but this one is 64")],
)
def test_another_models_projector_is_refused_by_name(encoders, alone, projector_type, width, words):
    path, own = alone
    foreign = write_foreign(path.with_name("mmproj-BF16.gguf"), projector_type, width)
    for message in (encoders(path, foreign, status=1), encoders(path)["vision"]["error"]):
        assert foreign.name in message and words in message
    shutil.copy(own, path.with_name("mmproj-F32.gguf"))
    assert encoders(path)["vision_weights"]["path"].endswith("mmproj-F32.gguf")


def ollama_name(name):
    """From Google's, as in Ollama's convert/convert_gemma4.go."""
    ends = {
        "norm_pre_attn": "ln1",
        "norm_post_attn": "ln2",
        "norm_out": "layer_pre_norm",
        "self_attn.relative_k_proj": "linear_pos",
        "audio_tower.subsample_conv_projection.input_proj_linear": "a.pre_encode.out",
        "audio_tower.output_proj": "mm.a.fc",
    }
    for google, ollama in ends.items():
        name = name.replace(google, ollama)
    return projector_name(name)


@pytest.mark.parametrize("name", ["e-media-gguf", "large-media-gguf"])
def test_ollamas_file_is_its_own_projector(encoders, model, tmp_path, name):
    geometry = MEDIA_FIXTURES[name].geometry
    text, projector = (gguf.GGUFReader(path) for path in (model(name), projector_of(model(name))))
    keys = {
        key.replace("clip.", "gemma4."): field.contents()
        for key, field in (text.fields | projector.fields).items()
        if key.startswith(("gemma4.", "tokenizer.", "clip.vision.", "clip.audio."))
        and not key.endswith("projector_type")
    }
    renamed = {projector_name(t.name): ollama_name(t.name) for t in encoder_tensors(geometry)}
    tensors = {
        renamed.get(tensor.name, tensor.name): (tensor.data, tensor.tensor_type)
        for tensor in text.tensors + projector.tensors
    }
    ours = encoders(write_gguf(tmp_path / "sha256-0123", keys, tensors))
    assert_holds(ours, projector_values(name, geometry), 1e-6)
    beside = encoders(model(name))
    for part in ("config", "vision", "audio") if geometry.audio else ("config", "vision"):
        assert ours[part] == beside[part]


def test_a_model_is_no_projector(encoders, alone):
    assert "it is no projector" in encoders(alone[0], alone[0], status=1)


def test_the_projector_with_the_likeliest_name_is_taken(encoders, alone):
    path, own = alone
    for name in [
        "mmproj-gemma-4-E2B-it-tuned-BF16.gguf",
        "mmproj-Q8_0.gguf",
        "mmproj-F32.gguf",
        "mmproj-BF16.gguf",
        "gemma-4-E2B-it-MMPROJ.gguf",
    ]:
        path.with_name(name).symlink_to(own)
        assert encoders(path)["vision_weights"]["path"] == str(path.with_name(name))


def test_gemma_3_takes_no_media(encoders, model):
    assert "only the text of Gemma 3" in encoders(model("gemma3-tiny-bf16"))["config"]["error"]


@pytest.mark.parametrize("name", ["e-media-f32", "moe-media-bf16", "unified-media-bf16"])
def test_convert_writes_a_projector_of_the_same_values_even_when_it_quantises(
    culet, encoders, model, tmp_path, name
):
    output = tmp_path / "out.gguf"
    report = culet.json("convert", "-m", model(name), "-o", output, "--quantize", "q4")
    assert report["projector"]["path"] == str(projector_of(output))
    assert {tensor["format"] for tensor in report["projector"]["tensors"]} <= {"F32", "BF16"}
    source, converted = encoders(model(name)), encoders(output)
    assert (source["config"], source["vision"]) == (converted["config"], converted["vision"])
    for weights in ("vision_weights", "audio_weights"):
        for part in ("sums", "clips"):
            assert source[weights].get(part) == converted[weights].get(part)


def test_convert_keeps_unusual_budgets_and_the_overlay(culet, encoders, build_dir, tmp_path):
    folder, output = write_fixture("e-media-f32", tmp_path), tmp_path / "out.gguf"
    edit_config(folder, "text_config", use_bidirectional_attention="vision")
    (folder / "processor_config.json").write_text('{"video_soft_tokens_per_frame": 2}')
    culet.run("convert", "-m", folder, "-o", output)
    assert encoders(output)["config"]["budgets"] == [280, 2, 32]
    assert load(build_dir, output, "open")["config"]["bidirectional_images"]
