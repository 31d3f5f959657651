"""Holds our declarations of NVIDIA's driver, and the emulator's error codes, to the toolkit's."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy  # Sanitizers do not reach it.

SOURCES = Path(__file__).resolve().parents[3] / "src"
DECLARATIONS = "backend/cuda/driver_api.h"

CHECKS = """
// It then declares each function under its exported name, and not only the newest version.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <cstddef>
#include <type_traits>

#include "backend/cuda/driver_api.h"
#include "backend/cuda/emulator/refusal.h"

using namespace culet::cuda::api;

template <class T> struct OursFor { using Type = T; };
template <class T> using Ours = typename OursFor<T>::Type;
template <class T> struct OursFor<T*> { using Type = Ours<T>*; };
template <class T> struct OursFor<const T*> { using Type = const Ours<T>*; };
template <class T> requires(std::is_enum_v<T> && sizeof(T) == sizeof(int))
struct OursFor<T> { using Type = int; };
template <class R, class... P> struct OursFor<R(P...)> { using Type = Ours<R>(Ours<P>...); };

#define STANDS_FOR(ours, theirs) template <> struct OursFor<theirs> { using Type = ours; };
STANDS_FOR(CuContext, CUcontext)
STANDS_FOR(CuModule, CUmodule)
STANDS_FOR(CuFunction, CUfunction)
STANDS_FOR(CuStream, CUstream)
STANDS_FOR(CuEvent, CUevent)
STANDS_FOR(CuGraph, CUgraph)
STANDS_FOR(CuGraphExec, CUgraphExec)
STANDS_FOR(LaunchAttribute, CUlaunchAttribute)
STANDS_FOR(LaunchConfig, CUlaunchConfig)

#define SAME_VALUE(name, theirs, value) static_assert(theirs == value, "wrong: " #name);
CULET_CUDA_CONSTANTS(SAME_VALUE)
CULET_EMULATOR_ERRORS(SAME_VALUE)

#define SAME_SIGNATURE(name, parameters) \\
  static_assert(std::is_same_v<Ours<decltype(name)>, Result parameters>, "wrong: " #name);
CULET_CUDA_FUNCTIONS(SAME_SIGNATURE)

#define SAME_SIZE(T) \\
  static_assert(sizeof(T) == sizeof(Ours<T>) && alignof(T) == alignof(Ours<T>), "wrong: " #T);
SAME_SIZE(CUlaunchAttribute)
SAME_SIZE(CUlaunchConfig)

#define SAME_FIELD(T, theirs, ours) \\
  static_assert(offsetof(T, theirs) == offsetof(Ours<T>, ours) && \\
                std::is_same_v<Ours<std::decay_t<decltype(T{}.theirs)>>, \\
                               std::decay_t<decltype(Ours<T>{}.ours)>>, "wrong: " #ours);
SAME_FIELD(CUlaunchAttribute, id, id)
SAME_FIELD(CUlaunchAttribute, value.programmaticStreamSerializationAllowed, value[0])
SAME_FIELD(CUlaunchConfig, gridDimX, grid[0])
SAME_FIELD(CUlaunchConfig, gridDimY, grid[1])
SAME_FIELD(CUlaunchConfig, gridDimZ, grid[2])
SAME_FIELD(CUlaunchConfig, blockDimX, block[0])
SAME_FIELD(CUlaunchConfig, blockDimY, block[1])
SAME_FIELD(CUlaunchConfig, blockDimZ, block[2])
SAME_FIELD(CUlaunchConfig, sharedMemBytes, shared_bytes)
SAME_FIELD(CUlaunchConfig, hStream, stream)
SAME_FIELD(CUlaunchConfig, attrs, attributes)
SAME_FIELD(CUlaunchConfig, numAttrs, attribute_count)
"""


@pytest.fixture(scope="module")
def toolkit() -> Path:
    nvcc = shutil.which("nvcc")
    if not nvcc:
        pytest.skip("needs the CUDA toolkit: nvcc is not on PATH")
    return Path(nvcc).resolve().parents[1]


def check(toolkit: Path, *first_includes: Path) -> subprocess.CompletedProcess[str]:
    compiler = shutil.which("clang++-19") or "c++"
    includes = [f"-I{folder}" for folder in (*first_includes, SOURCES, toolkit / "include")]
    command = [compiler, "-std=c++20", "-fsyntax-only", *includes, "-x", "c++", "-"]
    return subprocess.run(command, input=CHECKS, capture_output=True, text=True, check=False)


def test_every_declaration_agrees_with_cuda_h(toolkit):
    result = check(toolkit)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong", "culprit"),
    [
        ("MULTIPROCESSOR_COUNT, 16", "MULTIPROCESSOR_COUNT, 17", "kProcessorCount"),
        ("cuMemAlloc_v2, (Address*, size_t)", "cuMemAlloc_v2, (Address*, int)", "cuMemAlloc_v2"),
        (
            "cuEventRecord, (CuEvent, CuStream)",
            "cuEventRecord, (CuStream, CuEvent)",
            "cuEventRecord",
        ),
        ("cuMemFree_v2,", "cuMemFree,", "cuMemFree"),
        ("alignas(8) int value", "int value", "value[0]"),
        ("unsigned shared_bytes", "size_t shared_bytes", "shared_bytes"),
    ],
)
def test_a_wrong_declaration_fails(toolkit, tmp_path, right, wrong, culprit):
    planted = tmp_path / DECLARATIONS
    planted.parent.mkdir(parents=True)
    planted.write_text((SOURCES / DECLARATIONS).read_text().replace(right, wrong))
    result = check(toolkit, tmp_path)
    assert result.returncode != 0
    assert f"wrong: {culprit}" in result.stderr


def test_the_driver_exports_every_function(toolkit):
    stubs = sorted(toolkit.glob("lib*/**/stubs/libcuda.so"))
    if not stubs:
        pytest.skip("needs the CUDA toolkit: this one has no stub of libcuda")
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", stubs[0]], text=True)
    ours = set(re.findall(r"X\((cu\w+),", (SOURCES / DECLARATIONS).read_text()))
    assert "cuInit" in ours
    assert ours - set(symbols.split()) == set()
