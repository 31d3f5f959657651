"""The bundled sample, whose answers mean something."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.media.media_files import H264, VP9, ffmpeg, turned

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "sample"
EACH_PRECISION = pytest.mark.parametrize("precision", ["fast", "exact"])


@pytest.fixture
def expected():
    if not (SAMPLE / "model").exists():
        pytest.skip("needs the trained sample")
    return json.loads((SAMPLE / "expected.json").read_text())


@pytest.fixture
def installed(culet, build_dir, tmp_path):
    """Installed, and then moved."""
    install = ["cmake", "--install", build_dir, "--prefix", tmp_path / "staged"]
    subprocess.run(install, check=True, capture_output=True)
    return type(culet)((tmp_path / "staged").rename(tmp_path / "my prefix") / "bin/culet")


def check_reply(culet, case, *options):
    reply = culet.json("generate", "-m", "sample", "-n", 100, *options)
    assert reply["prompt_tokens"] == case["prompt_tokens"]
    assert reply["text"] == case["answer"]
    assert reply["tool_calls"] == case.get("tool_calls", [])
    assert reply["finish_reason"] == ("tool_calls" if "tool_calls" in case else "stop")


@EACH_PRECISION
def test_the_code_word_is_recalled_from_beyond_the_window(culet, expected, precision):
    case = expected["recall"]
    assert case["prompt_tokens"] > 10 * culet.json("info", "-m", "sample")["sliding_window"]
    check_reply(culet, case, "-f", SAMPLE / case["prompt_file"], "--precision", precision)


@EACH_PRECISION
@pytest.mark.parametrize("stage", ["tool_call", "tool_report"])
def test_a_tool_is_called_and_its_result_reported(culet, expected, json_file, stage, precision):
    request = json_file(expected[stage]["request"])
    check_reply(culet, expected[stage], "--request", request, "--precision", precision)


@pytest.mark.heavy
@EACH_PRECISION
@pytest.mark.parametrize("kind", ["video", "image"])
def test_the_clip_and_the_picture_are_described(culet, expected, kind, precision):
    case = expected[kind]
    given = (f"--{kind}", SAMPLE / case[kind], "-p", case["prompt"])
    check_reply(culet, case, *given, "--precision", precision)


@pytest.fixture(scope="module")
def saved_again(tmp_path_factory):
    outputs = {
        "clip.webm": f"-r 10 {VP9}",
        "clip.mov": "-c copy",
        "unmarked.mp4": f"-r 10 -vf transpose=cclock {H264} -preset ultrafast",
    }
    folder = tmp_path_factory.mktemp("clips")
    shutil.copy(SAMPLE / "clip.mp4", folder)
    ffmpeg(folder, "-i clip.mp4", outputs)
    turned(folder / "unmarked.mp4", (0, 1, -1, 0), folder / "sideways.mp4")
    return folder


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["clip.webm", "clip.mov", "sideways.mp4"])
def test_the_clip_is_the_same_however_it_is_stored(culet, expected, saved_again, name):
    case = expected["video"]
    check_reply(culet, case, "--video", saved_again / name, "-p", case["prompt"])


def test_the_name_works_at_the_root_of_the_checkout(culet, expected, monkeypatch):
    monkeypatch.chdir(ROOT)
    check_reply(culet, expected["off_topic"], "-p", expected["off_topic"]["prompt"])


@pytest.mark.heavy
def test_the_demo_shows_commands_that_give_its_answers(installed, expected):
    lines = installed.run("demo").stdout.splitlines()
    assert "tiny sample" in lines[0]
    *shown, last = [i for i, line in enumerate(lines) if line.startswith("$ ")]
    for i, case in zip(shown, ("video", "recall", "off_topic"), strict=True):
        again = subprocess.run(
            shlex.split(lines[i])[1:], capture_output=True, text=True, check=True
        )
        assert lines[i + 1] == again.stdout.strip() == expected[case]["answer"]
    assert last == len(lines) - 1
    assert shlex.split(lines[last])[2:4] == ["generate", "-p"]


def test_an_installed_copy_uses_its_own_sample(installed, model, tmp_path):
    own = tmp_path / "my prefix/share/culet/sample/model"
    shutil.rmtree(own, ignore_errors=True)
    assert str(own.resolve()) in installed.run("demo", status=1).stderr
    shutil.copytree(model, own)
    (tmp_path / "link").symlink_to(installed.binary)
    linked = type(installed)(tmp_path / "link")
    assert linked.json("info", "-m", "sample")["path"] == str(own.resolve())
