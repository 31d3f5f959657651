import functools
import os

import pytest

from tests.parity.harness import Runner
from tests.parity.media_harness import MediaRunner
from tools.fixtures import write_fixture


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives a fixture's path by its name, writing it the first time."""
    folder = tmp_path_factory.mktemp("fixtures")
    return functools.cache(lambda name: write_fixture(name, folder))


@pytest.fixture(scope="session")
def runner(culet, tmp_path_factory):
    return Runner(culet, tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def media(culet, build_dir, tmp_path_factory):
    return MediaRunner(culet, build_dir / "encode_prompt", tmp_path_factory.mktemp("media"))


@pytest.fixture(scope="session")
def runnable_isas(culet, checkpoint):
    return culet.json("info", "-m", checkpoint("e-tiny-f32"))["isas"]


@pytest.fixture(scope="session")
def usual_isa(runnable_isas):
    """The one that runs when a test names none."""
    return os.environ.get("CULET_ISA") or runnable_isas[-1]


@pytest.fixture
def isa(request, runnable_isas):
    if request.param not in runnable_isas:
        pytest.skip(f"needs hardware: this CPU cannot run {request.param}")
    return request.param


@pytest.fixture(scope="session")
def reference_python():
    python = os.environ.get("CULET_REFERENCE_PYTHON")
    if not python:
        pytest.skip("needs torch and transformers: set CULET_REFERENCE_PYTHON to their Python")
    return python
