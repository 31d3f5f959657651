"""Vulkan, on Mesa's software device. Its time goes on compiling shaders, 5 to 25 s for each product
or attention, so the default run keeps to the few that one row at a time needs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.parity.harness import Runner, mean_kl
from tools.fixtures import FIXTURES, write_fixture
from tools.fixtures.geometry import VOCABULARY_SIZE

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for lavapipe"),
]

ROOT = Path(__file__).resolve().parents[3]
ON_VULKAN = ("--device", "vulkan", "-t", 1)


@pytest.fixture(scope="module")
def lavapipe(culet, plugin, conda_package):
    """The environment in which it is ggml's one Vulkan device."""
    prefix = conda_package("lavapipe", "mesa-lavapipe=26.2.3")
    env = {
        "VK_DRIVER_FILES": str(next(prefix.glob("share/vulkan/icd.d/lvp_icd.*.json"))),
        "GGML_VK_VISIBLE_DEVICES": "0",
        "MESA_SHADER_CACHE_DIR": str(prefix / "shaders"),
        # FFmpeg would bring in the system's, which may be too old for this Mesa.
        "LD_PRELOAD": str(prefix / "lib/libxcb-dri3.so.0"),
    }
    if "vulkan:0" not in [device["name"] for device in culet.json("info", env=env)["devices"]]:
        pytest.skip("needs a ggml with its Vulkan back end")
    return env


@pytest.mark.parametrize("name", ["e-tiny-f32"])
def test_a_tiny_model_agrees_past_its_window(culet, lavapipe, tmp_path, name, record_property):
    runner, model = Runner(culet, tmp_path), write_fixture(name, tmp_path)
    ids = [7 * i * i % VOCABULARY_SIZE for i in range(FIXTURES[name].geometry.window + 4)]
    exact = runner.score(model, ids, VOCABULARY_SIZE, "--precision", "exact", "--device", "cpu")
    ours = runner.score(model, ids, VOCABULARY_SIZE, *ON_VULKAN, "--chunk", 1, env=lavapipe)
    record_property("mean_kl", mean_kl(exact, ours))
    assert 0 < mean_kl(exact, ours) <= 0.015


def run_program(build_dir, lavapipe, selection):
    command = [build_dir / "backend_ggml_test", f"--gtest_filter={selection}", "--gtest_brief=1"]
    subprocess.run(command, env=os.environ | lavapipe | {"CULET_TEST_DEVICE": "vulkan"}, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("selection", ["*OnTheHost*", "*WhenSplit*", "Requests*"])
def test_every_shape_with_pictures_batches_drafts_and_splits(build_dir, lavapipe, selection):
    run_program(build_dir, lavapipe, selection)


@pytest.mark.slow
def test_the_sample_describes_its_clip(culet, lavapipe):
    case = json.loads((ROOT / "sample/expected.json").read_text())["video"]
    clip = ("--video", ROOT / "sample" / case["video"], "-p", case["prompt"], "--draft", "off")
    reply = culet.json("generate", "-m", "sample", *clip, *ON_VULKAN, env=lavapipe)
    assert reply["text"] == case["answer"]
    assert reply["counters"]["split_attention_dispatches"] > 0
    assert reply["counters"]["split_attention_fallbacks"] == 0


@pytest.mark.slow
def test_real_weights_give_the_opening_text_of_the_cpu(culet, lavapipe, real_model):
    prompt = ("--raw", "-p", "The capital of France is", "-n", 4, "--temperature", 0)
    arguments = ("generate", "-m", real_model, *prompt, "--draft", "off", "--chunk", 1)
    expected = culet.json(*arguments, "--device", "cpu", "--precision", "exact")["text"]
    assert culet.json(*arguments, *ON_VULKAN, env=lavapipe)["text"] == expected
