import functools

import pytest

from tests.parity.harness import Runner
from tests.parity.media_harness import MediaRunner
from tests.server.serving import Served
from tools.fixtures import write_fixture


@pytest.fixture
def on_emulator(emulator, monkeypatch, tmp_path):
    """Every program that the test starts finds one card, and a cache of its own."""
    monkeypatch.setenv("CULET_CUDA_DRIVER", str(emulator))
    monkeypatch.setenv("CULET_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CULET_DRAFT_ADAPT", "0")  # So that no count depends on a clock.


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives a fixture's path by its name, writing it the first time."""
    folder = tmp_path_factory.mktemp("fixtures")
    return functools.cache(lambda name: write_fixture(name, folder))


@pytest.fixture
def runner(culet, tmp_path):
    return Runner(culet, tmp_path)


@pytest.fixture
def media(culet, build_dir, tmp_path):
    return MediaRunner(culet, build_dir / "encode_prompt", tmp_path)


@pytest.fixture
def serve(culet):
    servers = []

    def start(model, *options, env=None):
        servers.append(Served(culet.binary, model, *options, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
