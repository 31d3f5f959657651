import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import nanobind
import pytest

from tests.frontend import routes
from tests.server.serving import ROOT, Served
from tools.fixtures import write_fixture


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    return write_fixture("e-media-f32", tmp_path_factory.mktemp("routes"))


@pytest.fixture(scope="package")
def server(culet, model):
    served = Served(culet.binary, model, "--context", routes.CONTEXT)
    yield served
    served.stop()


@pytest.fixture(scope="package")
def package(build_dir, tmp_path_factory):
    """A folder for PYTHONPATH, with the Python package over the library that was built."""
    folder = tmp_path_factory.mktemp("package")
    shutil.copytree(ROOT / "python/culet", folder / "culet")
    binding = Path(nanobind.include_dir()).parent
    includes = [ROOT / "include", binding / "include", binding / "ext/robin_map/include"]
    command = ["c++", "-std=c++20", "-shared", "-fPIC", "-w", f"-I{sysconfig.get_path('include')}"]
    command += [f"-I{include}" for include in includes]
    command += [ROOT / "python/native.cc", binding / "src/nb_combined.cpp"]
    command += [f"-L{build_dir}", f"-Wl,-rpath,{build_dir}", "-lculet"]
    if sys.platform == "darwin":
        command += ["-undefined", "dynamic_lookup"]
    subprocess.run([*command, "-o", folder / "culet/_native.so"], check=True)
    return folder


# The package takes a while to compile, and Python cannot load a library that has sanitizers.
PYTHON = pytest.param("python", marks=[pytest.mark.slow, pytest.mark.heavy])


@pytest.fixture(scope="package", params=["command line", *routes.PROTOCOLS, "c", PYTHON])
def route(request, server, model, build_dir):
    match request.param:
        case "command line":
            return routes.command_line(server, build_dir / "culet", model)
        case "c":
            return routes.c_library(server, build_dir / "answer_body", model)
        case "python":
            return routes.python_package(server, request.getfixturevalue("package"), model)
    return routes.OverHttp(server, *routes.PROTOCOLS[request.param])
