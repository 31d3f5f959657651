"""Whole models in MLX's float modes and in w4a16, against the same weights saved as float32.

The root of their hidden size, 8, is the embedding scale whatever the embedding's type.
"""

import json
import shutil
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest

from tests.parity.bounds import FACTOR, rounds_to_bf16
from tests.parity.harness import mean_kl
from tools.fixtures import FIXTURES
from tools.fixtures.folders import Mlx, Safetensors

IDS = [(7 * position**2 + 3) % 384 for position in range(40)]
FOUR_BIT_KL = 5.9e-4  # Of `fast` from `exact`: the worst of these models, on the CPU and on CUDA.
W4A16_RECORD = Path(__file__).with_name("expected") / "w4a16.npz"


def read(folder):
    arrays = mx.load(str(folder / "model.safetensors"))
    mx.eval(arrays)  # Before the file is written again.
    return arrays, json.loads((folder / "config.json").read_text())


def write(folder, arrays, config):
    mx.save_safetensors(str(folder / "model.safetensors"), arrays)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def assert_same_model(runner, isas, model, arrays, config, held_as_bf16=False):
    twin = shutil.copytree(model, model.with_name("twin"))
    plain = {key: value for key, value in config.items() if not key.startswith("quantization")}
    write(twin, {name: array.astype(mx.float32) for name, array in arrays.items()}, plain)
    for isa in isas:
        exact = (IDS, 384, "--precision", "exact")
        env = {"CULET_ISA": isa}
        ours, theirs = (runner.score(path, *exact, env=env) for path in (model, twin))
        np.testing.assert_array_equal(ours.ids, theirs.ids)
        np.testing.assert_array_equal(ours.logprobs, theirs.logprobs)
        measured = FOUR_BIT_KL
        if held_as_bf16:
            measured = 2.9e-5 if rounds_to_bf16(isa) else 8.4e-8
        assert 0 < mean_kl(theirs, runner.score(model, IDS, 384, env=env)) <= FACTOR * measured


@pytest.mark.parametrize(
    ("shape", "container", "formats"),
    [
        ("e-tiny-mlx3", Mlx(4, 32, mode="mxfp4"), {"MLX mxfp4"}),
        ("e-tiny-mlx3", Mlx(4, 16, mode="nvfp4"), {"MLX nvfp4"}),
        ("e-tiny-mlx3", Mlx(8, 32, mode="mxfp8"), {"MLX mxfp8"}),
        (
            "moe-tiny-bf16",
            Mlx(
                4,
                32,
                {
                    "router.proj": (8, 64),
                    "up_proj": (4, 16, "nvfp4"),
                    "down_proj": (8, 32, "mxfp8"),
                },
                mode="mxfp4",
            ),
            {"MLX mxfp4", "MLX 8-bit g64", "MLX nvfp4", "MLX mxfp8"},
        ),
    ],
    ids=["mxfp4", "nvfp4", "mxfp8", "mixed"],
)
def test_mlx_modes_lose_nothing(culet, runner, runnable_isas, tmp_path, shape, container, formats):
    model = tmp_path / "model"
    model.mkdir()
    container.write("modes", FIXTURES[shape].geometry, model)
    assert set(culet.json("info", "-m", model)["formats"]) == formats | {"BF16"}

    arrays, config = read(model)
    for module in [name.removesuffix(".scales") for name in arrays if name.endswith(".scales")]:
        own = config["quantization"].get(module, config["quantization"])
        parts = [arrays.pop(module + ".scales"), arrays.pop(module + ".biases", None)]
        if parts[1] is not None:
            parts = [part.astype(mx.float32) for part in parts]
        arrays[module + ".weight"] = mx.dequantize(
            arrays[module + ".weight"],
            *parts,
            own["group_size"],
            own["bits"],
            own.get("mode", "affine"),
        )
    assert_same_model(runner, runnable_isas, model, arrays, config, container.mode == "mxfp8")


@pytest.fixture
def w4a16(tmp_path):
    """A model whose down projections are the matrix that compressed-tensors packed."""
    model, record = tmp_path / "model", np.load(W4A16_RECORD)
    model.mkdir()
    Safetensors("bfloat16").write("w4a16", FIXTURES["unified-tiny-bf16"].geometry, model)
    plain, config = read(model)
    config["quantization_config"] = json.loads(str(record["quantization_config"]))
    parts = {name: mx.array(record[name]) for name in record.files if name.startswith("weight")}
    parts["weight_scale"] = parts["weight_scale"].astype(mx.bfloat16)
    packed = dict(plain)
    for name in [name for name in plain if name.endswith("down_proj.weight")]:
        del packed[name]
        packed |= {name.removesuffix("weight") + part: array for part, array in parts.items()}
        plain[name] = mx.array(record["values"])
    return write(model, packed, config), plain, config


def test_w4a16_loses_nothing(culet, runner, runnable_isas, w4a16):
    model, plain, config = w4a16
    done = culet.run("info", "-m", model, "--json")
    assert (set(json.loads(done.stdout)["formats"]), done.stderr) == ({"W4A16 g32", "BF16"}, "")
    assert_same_model(runner, runnable_isas, model, plain, config)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("format", "nvfp4-pack-quantized"),
        ("transform_config", {"config_groups": {"rotation": {}}}),
        ("config_groups.group_0.input_activations", {"num_bits": 8}),
        ("config_groups.group_0.weights.num_bits", 8),
        ("config_groups.group_0.weights.symmetric", False),
    ],
)
def test_other_compressed_tensors_schemes_are_refused_by_their_key(culet, w4a16, path, value):
    model, _, config = w4a16
    section, (*outer, key) = config["quantization_config"], path.split(".")
    for name in outer:
        section = section[name]
    section[key] = value
    (model / "config.json").write_text(json.dumps(config))
    assert path in culet.run("info", "-m", model, status=1).stderr


@pytest.mark.parametrize(
    ("part", "array", "named"),
    [
        ("weight_g_idx", np.arange(96, dtype=np.int32), "weight_g_idx"),
        ("weight_scale", np.ones((64, 1), np.float32), "[64, 1]"),
        ("weight_packed", np.ones((32, 12), np.int32), "[32, 12]"),
    ],
)
def test_w4a16_tensors_that_do_not_fit_are_named(culet, w4a16, part, array, named):
    model = w4a16[0]
    arrays, config = read(model)
    arrays[f"model.language_model.layers.1.mlp.down_proj.{part}"] = mx.array(array)
    message = culet.run("info", "-m", write(model, arrays, config), status=1).stderr
    assert "layers.1.mlp.down_proj" in message and named in message
