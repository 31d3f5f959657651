"""The library as it is built, installed and packaged."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXPECTED = json.loads((ROOT / "sample/expected.json").read_text())
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs hardware: a Linux machine")


def run(*command, timeout=600, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@on_linux
def test_the_library_exports_its_header_and_nothing_else(build_dir):
    header = (ROOT / "include/culet/culet.h").read_text()
    declared = set(re.findall(r"^CULET_API [^(]*\b(culet_\w+)\(", header, re.M))
    exported = run("nm", "--dynamic", "--defined-only", build_dir / "libculet.so").split()[2::3]
    assert len(declared) > 10 and set(exported) == declared


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """Installed, and then moved."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build_dir, "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "prefix")


@pytest.mark.heavy
def test_the_installed_plugin_finds_its_ggml(prefix, plugin):
    (installed,) = prefix.rglob(plugin.name)
    devices = json.loads(run(prefix / "bin/culet", "info", "--json"))["devices"]
    assert installed.parent.name == "culet" and "ggml-cpu" in [each["name"] for each in devices]


def assert_answers(program, case, *arguments, **options):
    printed = run(program, "sample", *arguments, cwd=program.parent, **options)
    assert set(printed.splitlines()) == {EXPECTED[case]["answer"]}


def assert_demo_runs(prefix, folder):
    printed = run(prefix / "bin/culet", "demo", cwd=folder)
    assert EXPECTED["video"]["answer"] in printed and str(ROOT) not in printed


def assert_runs_on_cuda(folder, kernels, emulator):
    """Of the command and the library under `folder`."""
    (program,), (library, *_) = folder.rglob("bin/culet"), folder.rglob("libculet.so*")
    entries = set(re.findall(rb"\.entry \w+", "".join(kernels.values()).encode()))
    for file in (program, library):
        assert set(re.findall(rb"\.entry \w+", file.read_bytes())) == entries
    assert not list(folder.rglob(emulator.name))
    case, env = EXPECTED["off_topic"], os.environ | {"CULET_CUDA_DRIVER": str(emulator)}
    command = ("generate", "-m", "sample", "-p", case["prompt"], "--device", "cuda")
    assert run(program, *command, cwd=folder, env=env).strip() == case["answer"]


@pytest.mark.heavy
def test_an_installed_copy_carries_the_cuda_kernels(prefix, kernels, emulator):
    assert_runs_on_cuda(prefix, kernels, emulator)


@pytest.mark.slow
@pytest.mark.heavy
def test_the_examples_build_with_the_cmake_package_and_the_demo_runs(prefix, tmp_path):
    source = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    flags = [f"-DCMAKE_{language}_FLAGS={' '.join(STRICT)}" for language in ("C", "CXX")]
    run("cmake", "-S", source, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", *flags)
    run("cmake", "--build", tmp_path)
    assert_answers(tmp_path / "ask", "off_topic", EXPECTED["off_topic"]["prompt"])
    picture = prefix / "share/culet/sample/picture.png"
    assert_answers(tmp_path / "describe", "image", picture, picture)
    assert_demo_runs(prefix, tmp_path)


@pytest.mark.slow
@pytest.mark.heavy
def test_the_c_example_builds_as_c99_with_pkg_config(prefix, tmp_path):
    (description,) = prefix.rglob("culet.pc")
    env = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "culet", env=env))
    search = f"-Wl,-rpath,{description.parents[1]}"
    run("cc", "-std=c99", *STRICT, ROOT / "examples/ask.c", *flags, search, "-o", tmp_path / "ask")
    assert_answers(tmp_path / "ask", "off_topic", EXPECTED["off_topic"]["prompt"])


@pytest.fixture(scope="module")
def package(build_dir, tmp_path_factory):
    if not (shutil.which("dpkg-shlibdeps") and shutil.which("file")):
        pytest.skip("needs Debian's dpkg-dev and file")
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", folder, cwd=folder)
    (path,) = folder.glob("culet_*.deb")
    return path


@pytest.mark.slow
@pytest.mark.heavy
def test_the_debian_package_carries_the_cuda_kernels(package, kernels, emulator, tmp_path):
    assert not re.search("cuda|nvidia|clang", run("dpkg-deb", "--field", package, "Depends"))
    run("dpkg-deb", "--extract", package, tmp_path)
    assert_runs_on_cuda(tmp_path, kernels, emulator)


@pytest.mark.slow
@pytest.mark.heavy
def test_the_debian_package_names_what_it_needs_and_runs(package, tmp_path):
    needs = re.findall(r"(?:^|, )([\w.+-]+)", run("dpkg-deb", "--field", package, "Depends"))
    for library in ("libavformat", "libcurl", "libhwloc"):
        assert any(name.startswith(library) for name in needs)
    run("dpkg-query", "--show", *needs)  # Each is a package's real name.
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert list((tmp_path / "root/usr").rglob("libculet.so.0"))
    assert_demo_runs(tmp_path / "root/usr", tmp_path)
    for library in (tmp_path / "root").rglob("*.so"):
        assert str(ROOT) not in run("readelf", "--dynamic", library)
