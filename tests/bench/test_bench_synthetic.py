"""Synthetic checkpoints: real geometry as sparse files, and tiny ones in full."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import mlx.core as mx
import numpy as np
import pytest

from bench.synthetic.gguf_file import RECIPES, start_gguf, start_projector
from bench.synthetic.mlx_folder import start_mlx
from bench.synthetic.variants import VARIANTS, load_variant

ROOT = Path(__file__).resolve().parents[2]


def start(variant, kind, folder):
    """Returns the path for -m, and what is left to write."""
    if kind == "MLX4":
        return folder / "mlx", start_mlx(variant, None, folder / "mlx")
    return folder / "m.gguf", start_gguf(variant, kind, None, folder / "m.gguf")


def write_sparse(variant, kind, folder):
    path, body = start(variant, kind, folder)
    finish_sparse(body)
    return path


def finish_sparse(body):
    """Leaves holes for the matrices."""
    with body.path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        for piece in body.pieces:
            if isinstance(piece.chunks, list):
                file.writelines(piece.chunks)
            else:
                file.seek(piece.size, os.SEEK_CUR)
        file.truncate()


def tiny(name):
    variant = load_variant(name)
    text = variant.config["text_config"]
    text |= {"hidden_size": 256, "intermediate_size": 320, "vocab_size": 512, "head_dim": 32}
    text |= {"global_head_dim": 64, "vocab_size_per_layer_input": 512}
    if text["enable_moe_block"]:
        text |= {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 64}
    return variant


@pytest.mark.parametrize("kind", ["Q4_K_M", "MLX4"])
@pytest.mark.parametrize("name", VARIANTS)
def test_headers_have_googles_geometry(culet, tmp_path, name, kind):
    ours = culet.json("info", "-m", write_sparse(load_variant(name), kind, tmp_path))
    text = load_variant(name).config["text_config"]
    assert ours["hidden_size"] == text["hidden_size"]
    assert ours["max_positions"] == text["max_position_embeddings"]
    assert ours["experts"] == (text.get("num_experts") or 0)
    kinds = [kind == "sliding_attention" for kind in text["layer_types"]]
    assert [layer["sliding"] for layer in ours["layers"]] == kinds
    billions = {"E2B": 4.6, "E4B": 7.5, "12B": 11.9, "26B-A4B": 25.2, "31B": 30.7}
    assert ours["parameters"] / 1e9 == pytest.approx(billions[name], abs=0.05)


def test_the_mlx_12b_has_the_size_of_the_published_one(tmp_path):
    body = start_mlx(load_variant("12B", media=True), None, tmp_path / "mlx")
    assert sum(piece.size for piece in body.pieces) == 6_740_867_168


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), [("E2B", "Q4_0"), ("12B", "MLX4")])
def test_the_encoders_have_every_tensor_in_its_published_shape(build_dir, tmp_path, name, kind):
    variant = load_variant(name, media=True)
    path = write_sparse(variant, kind, tmp_path)
    if kind != "MLX4":
        finish_sparse(start_projector(variant, tmp_path / "mmproj-m.gguf"))
    report = json.loads(subprocess.check_output([build_dir / "open_encoders", "bind", path]))
    assert min(report["tensors"]) > 0


def test_the_cut_file_ends_where_the_shared_layers_begin(culet, tmp_path):
    path = write_sparse(load_variant("E2B", drop_shared_tail=True), "Q4_0", tmp_path)
    layers = culet.json("info", "-m", path)["layers"]
    assert [layer["kv_source"] for layer in layers] == list(range(15))
    assert {layer["ffn_width"] for layer in layers} == {6144}


@pytest.mark.parametrize("kind", RECIPES)
def test_gguf_matrices_are_centred_and_keep_a_signals_size(tmp_path, kind):
    path, body = start(tiny("26B-A4B"), kind, tmp_path)
    body.write()
    reader = gguf.GGUFReader(path)
    matrices = [t for t in reader.tensors if t.name.startswith("blk.29.") and t.n_elements > 9999]
    assert len(matrices) == 8
    for tensor in matrices:
        values = gguf.quants.dequantize(tensor.data, tensor.tensor_type) * tensor.shape[0] ** 0.5
        assert abs(values.mean()) < 0.15 and 0.8 < values.std() < 1.25, tensor.name


def test_mlx_reads_the_folder(tmp_path):
    _, body = start(tiny("26B-A4B"), "MLX4", tmp_path)
    body.write()
    module = "language_model.model.layers.29.experts.switch_glu.up_proj."
    with mx.stream(mx.cpu):
        arrays = mx.load(str(body.path))
        parts = (arrays[module + part] for part in ("weight", "scales", "biases"))
        values = np.array(mx.dequantize(*parts, group_size=64, bits=4).astype(mx.float32)) * 16
    assert values.shape == (4, 64, 256)
    assert abs(values.mean()) < 0.05 and 0.9 < values.std() < 1.15


@pytest.mark.parametrize(("name", "kind"), [("26B-A4B", "Q4_K_M"), ("E2B", "MLX4")])
def test_whole_requests_pass_their_checks(build_dir, tmp_path, name, kind):
    path, body = start(tiny(name), kind, tmp_path)
    body.write()
    options = ["--culet", build_dir / "culet", "--shapes", "20+5", "--processes", "2"]
    done = subprocess.run(
        [sys.executable, "-m", "bench.requests", path, *options],
        capture_output=True,
        text=True,
        cwd=ROOT,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"| {4 * len(load_variant(name).geometry.layers)} | 0 |" in done.stdout
