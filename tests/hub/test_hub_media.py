"""From a name on the mock hub to a reply about a video, at default settings."""

import json
import math
import mmap
import subprocess
import sys
from pathlib import Path

import pytest

from tools.fixtures import write_fixture

ROOT = Path(__file__).resolve().parents[2]
NAME = "mlx-community/gemma-4-12b-it-4bit"
PROMPT = ["--video", ROOT / "sample/clip.mp4", "-p", "Describe this video."]
# Random weights need never stop of themselves.
REPLY = ["-n", 8, "--ignore-eos", "--seed", 1, "--logprobs"]
WINDOW = 1024
WITH_TOWERS = ["e-media-mlx8", "moe-media-bf16", "large-media-mlx5"]


def mapped(path):
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))


def describe_video(culet, hub, local, home):
    hub.publish(NAME, {path.name: mapped(path) for path in local.iterdir()})
    env = hub.environment(home) | {"CULET_CACHE": str(home / "culet")}
    reply = culet.json("generate", "-m", NAME, *PROMPT, *REPLY, env=env)
    assert reply["prompt_tokens"] > 1499 > WINDOW  # That many are the 20 frames and their stamps.
    assert len(reply["tokens"]) == 8 and all(map(math.isfinite, reply["logprobs"]))
    return reply


@pytest.mark.parametrize(
    "name",
    [
        "unified-media-mlx4",
        *(pytest.param(name, marks=pytest.mark.slow) for name in WITH_TOWERS),
    ],
)
def test_a_small_model_describes_a_clip_that_passes_its_window(culet, hub, tmp_path, name):
    local = write_fixture(name, tmp_path)
    config = json.loads((local / "config.json").read_text())
    config["text_config"]["sliding_window"] = WINDOW
    (local / "config.json").write_text(json.dumps(config))
    reply = describe_video(culet, hub, local, tmp_path / "home")
    direct = culet.json("generate", "-m", local, *PROMPT, *REPLY, "--chunk", 100, "--draft", "off")
    assert (reply["tokens"], reply["logprobs"]) == (direct["tokens"], direct["logprobs"])


@pytest.mark.slow
@pytest.mark.heavy
def test_so_does_a_12b_of_full_size(culet, hub, tmp_path, record_property):
    """It takes 21 GiB of disk: the model, its download and its packed copy."""
    local = tmp_path / "12B"
    try:
        write = [sys.executable, "-m", "bench.synthetic", "12B", "MLX4", local]
        subprocess.run(write, cwd=ROOT, check=True, timeout=900)
        reply = describe_video(culet, hub, local, tmp_path / "home")
    finally:
        for path in tmp_path.rglob("*"):  # pytest keeps its folders.
            if path.is_file():
                path.unlink()
    record_property("prompt_seconds", reply["prompt_seconds"])
    assert reply["prompt_tokens"] == 1516
    assert len(set(reply["tokens"]) - {0}) > 1  # 0 is <pad>, which a NaN becomes elsewhere.


def test_a_projector_is_downloaded_unnamed_and_only_for_media(culet, hub, tmp_path):
    local = write_fixture("unified-media-gguf", tmp_path)
    projector = local.with_name("mmproj-" + local.name)
    files = {"m-Q4_0.gguf": local.read_bytes(), "mmproj-m-F16.gguf": projector.read_bytes()}
    hub.publish("org/m", files)
    env = hub.environment(tmp_path / "home")
    culet.json("generate", "-m", "org/m", "-p", "hello", *REPLY, env=env)
    assert [request.file for request in hub.downloads()] == list(files)[:1]

    command = ["generate", "--image", ROOT / "sample/picture.png", "--image-tokens", 70, *REPLY]
    reply = culet.json(*command, "-m", "org/m", env=env)
    assert [request.file for request in hub.downloads()] == list(files)
    assert reply["logprobs"] == culet.json(*command, "-m", local)["logprobs"]
