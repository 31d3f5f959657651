"""A damaged file gives an error that names it, never a crash."""

import json
import os
import random
import struct

import gguf
import pytest
from tiny_checkpoints import (
    SHAPES,
    assert_refused,
    open_all,
    random_weights,
    write_folder,
    write_json,
    write_model_gguf,
)

# Small, since hundreds of copies are written.
CONFIG = SHAPES["shared"] | {
    "vocab_size": 4,
    "vocab_size_per_layer_input": 4,
    "hidden_size": 8,
    "intermediate_size": 8,
    "hidden_size_per_layer_input": 2,
    "head_dim": 2,
    "global_head_dim": 8,
    "enable_moe_block": True,
    "num_experts": 2,
    "top_k_experts": 1,
    "moe_intermediate_size": 4,
}
TOKENIZER = {
    "tokenizer.ggml.tokens": ["<eos>", "a", "b", "ab"],
    "tokenizer.ggml.token_type": [3, 1, 1, 1],
    "tokenizer.ggml.merges": ["a b"],
}
EXTREMES = [0, 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**62, 2**63, 2**64 - 32, 2**64 - 1]


def write_model(folder, container):
    """Returns the file of weights and the length of its header."""
    if container == "gguf":
        path = write_model_gguf(folder / "model.gguf", CONFIG, keys=TOKENIZER)
        return path, gguf.GGUFReader(path).data_offset
    path = write_folder(folder, CONFIG, random_weights(CONFIG)) / "model.safetensors"
    return path, 8 + int.from_bytes(path.read_bytes()[:8], "little")


def open_versions(build_dir, original, versions, mode):
    paths = [original.with_stem(f"version{number}") for number in range(len(versions))]
    for path, data in zip(paths, versions, strict=True):
        path.write_bytes(data)
    reports = open_all(build_dir, paths, mode)
    for path in paths:
        path.unlink()
    return list(zip(paths, reports, strict=True))


@pytest.mark.parametrize("container", ["gguf", "safetensors"])
def test_a_file_cut_anywhere_is_called_truncated(build_dir, tmp_path, container):
    path, header = write_model(tmp_path, container)
    data, rng = path.read_bytes(), random.Random(1)
    end = len(data.rstrip(b"\0"))  # The padding after the last tensor is not needed.
    cuts = [*range(1, 40), header - 1, header, end - 1]
    cuts += rng.sample(range(1, header), 200) + rng.sample(range(header, end), 50)
    for cut, report in open_versions(build_dir, path, [data[:n] for n in cuts], "open"):
        assert str(cut) in report["error"] and "truncated" in report["error"]


@pytest.mark.parametrize("container", ["gguf", "safetensors"])
def test_a_corrupted_header_is_refused_or_readable(build_dir, tmp_path, container):
    path, header = write_model(tmp_path, container)
    original, rng, versions = path.read_bytes(), random.Random(2), []
    for _ in range(800):
        data = bytearray(original)
        at = rng.randrange(rng.choice([1400, header]))
        patch = rng.choice(
            [
                bytes([data[at] ^ 1 << rng.randrange(8)]),
                bytes([rng.choice(b"0123456789\x00\x08\x09\xff")]),
                struct.pack("<Q", rng.choice(EXTREMES))[: rng.choice([4, 8])],
            ]
        )
        data[at : at + len(patch)] = patch
        versions.append(data)
    reports = open_versions(build_dir, path, versions, "read")
    errors = [report["error"] for _, report in reports if "error" in report]
    assert len(errors) > 600
    assert all(str(tmp_path) in error and len(error) < 1000 for error in errors)


def test_a_safetensors_entry_with_impossible_fields_is_refused(build_dir, tmp_path):
    path, length = write_model(tmp_path, "safetensors")
    data, name = path.read_bytes(), "model.language_model.norm.weight"
    header = json.loads(data[8:length])
    entry = header[name]
    values = [None, "x", -1, 1.5, {}, [], [[8]], [-8], [8.5], [2**61, 8, 8], [0, 32], [32, 0]]
    values += [[n, n + 32] for n in EXTREMES[2:]]
    entries = [*values, *(entry | {field: value} for field in entry for value in values)]
    texts = [json.dumps(header | {name: changed}).encode() for changed in entries]
    versions = [struct.pack("<Q", len(text)) + text + data[length:] for text in texts]
    for changed, report in open_versions(build_dir, path, versions, "read"):
        assert str(changed) in report["error"]


def test_any_value_in_a_config_is_refused_or_readable(build_dir, tmp_path):
    weights, _ = write_model(tmp_path / "original", "safetensors")
    folders = []
    for key in [*CONFIG, "rope_parameters", "per_layer_config", "quantization", "text_config"]:
        for value in [None, True, -1, 0, 1, 3, 2**20, 2**31, 1e300, "x", [], [None], {"1": 1}]:
            folder = tmp_path / str(len(folders))
            write_json(folder / "config.json", CONFIG | {key: value})
            (folder / weights.name).symlink_to(weights)
            folders.append(folder)
    for folder, report in zip(folders, open_all(build_dir, folders, "read"), strict=True):
        assert "error" not in report or str(folder) in report["error"]


@pytest.mark.parametrize(
    "name", ["model.gguf", "model.safetensors", "config.json", "tokenizer.json"]
)
@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html><title>Sign in</title></html>", "web page"),
    ],
    ids=["empty", "pointer", "page"],
)
def test_a_failed_download_is_recognised(build_dir, tmp_path, name, content, word):
    path, _ = write_model(tmp_path, "gguf" if name == "model.gguf" else "safetensors")
    (tmp_path / name).write_bytes(content)
    assert_refused(build_dir, path, tmp_path / name, word)


@pytest.mark.parametrize("container", ["gguf", "safetensors"])
def test_a_servers_refusal_is_quoted(build_dir, tmp_path, container):
    path, _ = write_model(tmp_path, container)
    path.write_text("Entry not found")
    assert_refused(build_dir, path, path, "Entry not found")


@pytest.mark.parametrize(
    ("version", "word"), [(b"\1\0\0\0", "version 1"), (b"\0\0\0\3", "big-endian")]
)
def test_other_versions_of_gguf_are_named(build_dir, tmp_path, version, word):
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + version + bytes(16))
    assert_refused(build_dir, tmp_path, word)


def test_endlessly_nested_arrays_are_refused(build_dir, tmp_path):
    start = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k" + struct.pack("<I", 9)
    (tmp_path / "model.gguf").write_bytes(start + struct.pack("<IQ", 9, 1) * 500_000)
    assert_refused(build_dir, tmp_path, "nested")


def test_a_pipe_is_refused_without_waiting(build_dir, tmp_path):
    os.mkfifo(tmp_path / "model.gguf")
    assert_refused(build_dir, tmp_path / "model.gguf", "not a regular file")
