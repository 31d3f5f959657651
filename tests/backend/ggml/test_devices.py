"""The command line on ggml's CPU device, and without a plug-in."""

import json
import shutil
from pathlib import Path

import pytest

from tools.fixtures import write_fixture

SAMPLE = Path(__file__).resolve().parents[3] / "sample"
ON_DEVICE = ("--device", "ggml-cpu", "-t", 1)
SKY = ("-m", "sample", "-p", "Why is the sky blue?", "-n", 100)


def answer(case):
    return json.loads((SAMPLE / "expected.json").read_text())[case]["answer"]


@pytest.fixture(scope="module")
def bare(culet, build_dir, tmp_path_factory):
    """The program, with no plug-in beside it."""
    folder = tmp_path_factory.mktemp("bare")
    (folder / "culet-sample").symlink_to(SAMPLE)
    return type(culet)(shutil.copy(build_dir / "culet", folder))


def test_without_the_plugin_the_cpu_runs_and_a_gpu_is_refused(bare):
    assert bare.json("generate", *SKY, env={"CULET_DEVICE": ""})["text"] == answer("off_topic")
    assert bare.json("info")["devices"] == []
    assert "docs/gpu.md" in bare.run("generate", *SKY, "--device", "cuda", status=1).stderr
    refused = bare.run("generate", *SKY, "--gpu-layers", 2, env={"CULET_DEVICE": ""}, status=1)
    assert "--gpu-layers needs a GPU" in refused.stderr


def test_a_damaged_plugin_is_named(bare, tmp_path):
    path = tmp_path / "plugin.so"
    path.write_text("not a library")
    env = {"CULET_GGML_PLUGIN": str(path)}
    assert str(path) in bare.run("generate", *SKY, "--device", "cuda", env=env, status=1).stderr


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (("--device", "cuda:x"), 2, "number after a colon"),
        (("--device", "vulkan:99"), 1, "this machine has: cpu"),
        (("--device", "cpu", "--gpu-layers", 1), 2, "cannot be used with --device cpu"),
        ((*ON_DEVICE, "--gpu-layers", 5), 2, "must be 0 to 4"),
        ((*ON_DEVICE, "--kv-bits", 8), 2, "is for the CPU"),
        ((*ON_DEVICE, "--gpu-memory", "100K"), 1, "raise --gpu-memory"),
        ((*ON_DEVICE, "--gpu-memory", "900000G"), 1, "but ggml-cpu has"),
    ],
)
def test_a_named_device_is_used_or_refused(culet, plugin, options, status, words):
    assert words in culet.run("generate", *SKY, *options, status=status).stderr


def test_info_lists_devices_and_places_the_model(culet, plugin):
    info = culet.json("info", "-m", "sample", *ON_DEVICE, "--gpu-layers", 3)
    assert "ggml-cpu" in [device["name"] for device in info["devices"]]
    assert (info["gpu"]["layers"], info["gpu"]["host_layers"]) == (3, 1)
    assert info["isa"] in info["isas"]
    assert (
        "3 of 4 layers" in culet.run("info", "-m", "sample", *ON_DEVICE, "--gpu-layers", 3).stdout
    )


@pytest.mark.parametrize("layers", [4, 1])
def test_the_sample_describes_its_picture_with_its_drafter(culet, plugin, layers):
    picture = ("--image", SAMPLE / "picture.png", "-p", "Describe this image.")
    options = (*ON_DEVICE, "--gpu-layers", layers, "--json")
    done = culet.run("generate", "-m", "sample", *picture, *options, env={"CULET_DRAFT_ADAPT": "0"})
    reply = json.loads(done.stdout)
    assert reply["text"] == answer("image")
    assert reply["counters"]["accepted_tokens"] > 0
    assert ("the model is split" in done.stderr) == (layers < 4)


def test_verify_prints_what_a_bug_report_needs(culet, plugin):
    report = culet.run("verify", "-m", "sample", *ON_DEVICE).stdout
    for words in ("Culet 0.", "ggml-cpu: ", "ggml 0.", "gemma4_unified", "4 of 4 layers", "batch"):
        assert words in report or words.replace("0.", "1.") in report
    assert "--device NAME" in culet.run("verify", "-m", "sample", status=2).stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name",
    [
        "e-tiny-gguf-split",
        "e-tiny-mlx8",
        "unified-tiny-mlx4",
        "gains-tiny-gguf",
        "gemma3-tiny-mlx6",
        *(
            pytest.param(wide, marks=pytest.mark.slow)
            for wide in ("e2b-wide-gguf", "e4b-wide-gguf")
        ),
    ],
)
def test_checkpoints_of_every_container_pass_verify(culet, plugin, tmp_path, name, record_property):
    report = culet.json("verify", "-m", write_fixture(name, tmp_path), *ON_DEVICE)
    record_property("mean_kl", max(stage["device"]["mean_kl"] for stage in report["stages"]))
    assert report["gpu"]["host_layers"] == 0
    assert report["counters"]["split_attention_dispatches"] > 0
    assert all(stage["rows"] >= 12 and stage["device"]["mean_kl"] > 0 for stage in report["stages"])
