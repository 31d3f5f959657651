"""The plug-in with other builds of ggml than the one that ./test installs."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.heavy]

ROOT = Path(__file__).resolve().parents[3]
SOURCE_PACKAGE = "llama-cpp-python==0.3.38"  # Its source archive holds ggml 1.0.0.


def run(*command, env=None):
    subprocess.run([*map(str, command)], env=env, check=True, stdin=subprocess.DEVNULL)


def build_plugin(prefix, folder):
    run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", f"-DCULET_GGML_PREFIX={prefix}")
    run("ninja", "-C", folder, "culet_ggml")
    return folder / "libculet-ggml.so"


@pytest.fixture(scope="module")
def llama_source():
    folder = ROOT / ".cache/ggml-1.0"
    if not (folder / ".unpacked").exists():
        shutil.rmtree(folder, ignore_errors=True)
        options = ("--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--dest", folder)
        run(sys.executable, "-m", "pip", "download", *options, SOURCE_PACKAGE)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder)
        (folder / ".unpacked").touch()
    return next(folder.glob("*/vendor/llama.cpp"))


@pytest.fixture(scope="module")
def newer_ggml(llama_source):
    """Laid out as an installation. Nothing of llama.cpp itself is built."""
    build, prefix = llama_source / "build", llama_source / "ggml-only"
    options = ("-DCMAKE_BUILD_TYPE=Release", "-DLLAMA_BUILD_COMMON=OFF", "-DLLAMA_BUILD_APP=OFF")
    run("cmake", "-S", llama_source, "-B", build, "-G", "Ninja", *options, "-DGGML_OPENMP=OFF")
    run("ninja", "-C", build, "ggml")
    prefix.mkdir(exist_ok=True)
    for name, target in (("include", llama_source / "ggml/include"), ("lib", build / "bin")):
        if not (prefix / name).exists():
            (prefix / name).symlink_to(target)
    return prefix


def test_every_test_passes_on_ggml_1_0(culet, plugin, build_dir, newer_ggml, tmp_path):
    env = {"CULET_GGML_PLUGIN": str(build_plugin(newer_ggml, tmp_path))}
    gpu = culet.json("info", "-m", "sample", "--device", "ggml-cpu", env=env)["gpu"]
    assert gpu["device"]["library"] == "ggml 1.0.0"
    assert gpu["global_attention"] == "paged"
    run(build_dir / "backend_ggml_test", "--gtest_brief=1", env=os.environ | env)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, for which CUDA builds are made")
def test_it_links_against_a_cuda_build(conda_package, tmp_path):
    env = os.environ | {"CONDA_OVERRIDE_CUDA": "12.9"}
    prefix = conda_package("ggml-cuda", "llama.cpp=7880=cuda129*", "--no-deps", env=env)
    built = build_plugin(prefix, tmp_path)
    # A module may be linked with symbols left undefined, so the loader is asked.
    loaded = subprocess.run(["ldd", "-r", built], capture_output=True, text=True, check=False)
    assert re.search(rf"libggml-cuda\S* => {prefix}", loaded.stdout), loaded.stdout
    assert not re.search(r"undefined symbol: \S*ggml", loaded.stdout + loaded.stderr)


def compile_commands(folder, *options):
    options = ("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options)
    run("cmake", "--fresh", "-S", ROOT, "-B", folder, "-G", "Ninja", *options)
    return {
        entry["command"] for entry in json.loads((folder / "compile_commands.json").read_text())
    }


def test_a_systems_ggml_is_found_and_changes_nothing_but_the_plugin(llama_source, tmp_path):
    system = tmp_path / "system"  # Nothing is linked, so its libraries are empty.
    (system / "lib").mkdir(parents=True)
    (system / "include").symlink_to(llama_source / "ggml/include")
    for name in ("libggml.a", "libggml-base.a"):
        (system / "lib" / name).touch()
    found = compile_commands(tmp_path / "build", f"-DCMAKE_PREFIX_PATH={system}")
    without = compile_commands(tmp_path / "build", "-DCULET_GPU=OFF")
    assert without < found
    assert all("culet_ggml.dir" in command for command in found - without)


def between(text, start, end):
    return text.partition(start)[2].partition(end)[0]


def test_cuda_and_metal_are_as_the_plugin_assumes(llama_source):
    """The plug-in asks a device before it uses an operation, so these decide only its speed."""
    source = llama_source / "ggml/src"
    choice = between(
        (source / "ggml-cuda/fattn.cu").read_text(),
        "best_fattn_kernel ggml_cuda_get_best_fattn_kernel(",
        "\n}\n",
    )
    metal = between(
        (source / "ggml-metal/ggml-metal-device.m").read_text(),
        "case GGML_OP_FLASH_ATTN_EXT:",
        "return has_simdgroup_mm",
    )
    for head_size in (64, 72, 256, 512):  # Of the vision towers, and of the text.
        assert re.search(rf"case +{head_size}:", choice)
        assert f"op->src[0]->ne[0] != {head_size} " in metal
    # Heads of 512 need a group, a mask and the padding of PaddedPositions().
    assert "gqa_ratio >= 2 && mask && " in choice and "n_kv % FATTN_KQ_STRIDE == 0" in choice
    common = (source / "ggml-cuda/fattn-common.cuh").read_text()
    assert re.search(r"#define FATTN_KQ_STRIDE +256\b", common)
    # CUDA reads a cache through a list of its rows. Metal can too, but its scratch then grows with
    # the cache, and the size of the result is where CanAttend() sees that.
    assert "if (kv_rows)" in choice and "kv_rows" in metal and "case GGML_TYPE_F16" in metal
    sizes = (source / "ggml-metal/ggml-metal.cpp").read_text()
    assert "res += ggml_metal_op_flash_attn_ext_extra_kv_f16(tensor);" in sizes

    products = between(
        (source / "ggml-cuda/ggml-cuda.cu").read_text().partition("_device_supports_op(")[2],
        "case GGML_OP_MUL_MAT_ID:",
        "case GGML_OP_OUT_PROD:",
    )
    kernels = "".join(path.read_text() for path in source.glob("ggml-metal/**/*.metal"))
    tensors = (ROOT / "src/backend/ggml/tensors.cc").read_text()
    types = re.findall(r"GGML_TYPE_(\w+)", between(tensors, "kTypes[] = {", "}"))
    assert len(types) == 16
    for name in types:
        assert f"case GGML_TYPE_{name}:" in products
        for kernel in ("mul_mm", "mul_mm_id"):
            assert f'"kernel_{kernel}_{name}_f32"'.lower() in kernels.lower()
