import functools
import itertools
import json
import shutil

import pexpect
import pytest

from tests.cli.scripted_model import write_scripted_model
from tools.fixtures import write_fixture


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path):
    """No test reaches the network, or the user's cache and token."""
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf-home"))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives a random model's path by its name, writing it the first time."""
    folder = tmp_path_factory.mktemp("tiny")
    return functools.cache(lambda name: write_fixture(name, folder))


@pytest.fixture(scope="session")
def model(tiny):
    return tiny("e-tiny-f32")


@pytest.fixture
def own_model(model, tmp_path):
    """A copy that the test may change."""
    return shutil.copytree(model, tmp_path / "own-model")


@pytest.fixture
def scripted(model, tmp_path):
    """Makes a model that answers every prompt with the given pieces."""
    folders = (tmp_path / f"scripted-{number}" for number in itertools.count())
    return lambda *pieces: write_scripted_model(model, pieces, next(folders))


@pytest.fixture
def json_file(tmp_path):
    paths = (tmp_path / f"input-{number}.json" for number in itertools.count())

    def write(content):
        path = next(paths)
        path.write_text(json.dumps(content))
        return path

    return write


@pytest.fixture
def on_terminal(culet):
    """Starts the binary with a terminal for all three streams."""
    children = []

    def start(*arguments):
        words = [str(argument) for argument in arguments]
        child = pexpect.spawn(str(culet.binary), words, encoding="utf-8", timeout=120)
        child.delaybeforesend = None
        children.append(child)
        return child

    yield start
    for child in children:
        child.close(force=True)
