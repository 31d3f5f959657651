"""The kernels' PTX, which the emulator never runs, as NVIDIA's assembler sees it."""

import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.heavy  # Sanitizers do not reach it.

# These take any coding, which costs registers. No usual model has them.
MAY_SPILL = ("Codes32", "Codes16")
# Sizes in a kernel's entry in the assembler's report.
USE_OF_MEMORY = re.compile(
    r"Function properties for (\w+)\n\s*"
    r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads"
)


def bodies(ptx):
    """By kernel."""
    _, *parts = re.split(r"\.entry (\w+)", ptx)
    assert parts
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.fixture(scope="module")
def instructions(kernels):
    """Each that any kernel has, as the set of its name and its modifiers."""
    words = re.findall(r"(?<![\w.%$])[a-z]\w*(?:\.[\w:]+)+", "\n".join(kernels.values()))
    return [set(word.split(".")) for word in set(words)]


def is_on_floats(instruction):
    return any(re.fullmatch(r"b?f\d+(x2)?", part) for part in instruction)


def test_no_atomic_is_on_floats(instructions):
    atomics = [each for each in instructions if each & {"atom", "red"}]
    assert atomics and not list(filter(is_on_floats, atomics))


def test_no_load_assumes_that_the_kernel_before_has_ended(instructions):
    """The assembler may move a load of memory that is said not to change above the wait."""
    loads = [each for each in instructions if each & {"ld", "ldu"}]
    assert loads and not [each for each in loads if each & {"nc", "ldu"}]


def test_the_driver_may_not_fuse_a_product_and_a_sum(instructions):
    """It may unless they name their rounding, and would in one kernel but not in its twin."""
    sums = [each for each in instructions if each & {"add", "sub", "mul"} and is_on_floats(each)]
    assert sums and not [each for each in sums if "rn" not in each]


def test_every_kernel_waits_for_the_one_before(kernels):
    for ptx in kernels.values():
        for name, body in bodies(ptx).items():
            assert "//sm_90 griddepcontrol.wait;" in body, name


def test_the_oldest_driver_reads_it_and_no_argument_is_copied(kernels):
    for module, ptx in kernels.items():
        assert "\n.version 7.8\n.target sm_80\n" in ptx, module
        assert ".local" not in ptx and ".func" not in ptx, module


def as_the_driver_gets_it(ptx, architecture):
    """As ModuleCode() does."""
    if architecture < 90:
        return ptx
    return ptx.replace(".target sm_80", ".target sm_90").replace("//sm_90 ", "")


@pytest.mark.parametrize(
    "architecture", [86, 90, *(pytest.param(a, marks=pytest.mark.slow) for a in (80, 89, 120))]
)
def test_every_kernel_assembles_into_registers(kernels, tmp_path, architecture):
    ptxas = shutil.which("ptxas") or shutil.which("/usr/local/cuda/bin/ptxas")
    if not ptxas:
        pytest.skip("needs the CUDA toolkit")
    if f"sm_{architecture}" not in subprocess.check_output([ptxas, "--help"], text=True):
        pytest.skip(f"needs the CUDA toolkit in a version that knows sm_{architecture}")
    in_memory = {}
    for module, ptx in kernels.items():
        (source := tmp_path / f"{module}.ptx").write_text(as_the_driver_gets_it(ptx, architecture))
        command = [ptxas, "-v", f"-arch=sm_{architecture}", source, "-o", tmp_path / "cubin"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
        report = {name: sizes for name, *sizes in USE_OF_MEMORY.findall(done.stderr)}
        assert set(report) >= set(bodies(ptx))
        if module not in MAY_SPILL:
            in_memory |= {name: sizes for name, sizes in report.items() if set(sizes) != {"0"}}
    assert not in_memory, "bytes of stack, of spill stores and of spill loads"
