"""One binary must run on any x86-64 CPU."""

import platform
import subprocess

import pytest


@pytest.mark.heavy
@pytest.mark.parametrize("isa", ["avx2", "avxvnni", "avx512bw", "avx512"])
def test_an_instruction_sets_code_cannot_be_linked_into_another(build_dir, isa):
    """A weak symbol is an inline function, of which the linker may keep this file's copy."""
    if platform.machine() != "x86_64":
        pytest.skip("needs hardware: an x86-64 CPU")
    (kernels,) = build_dir.glob(f"src/backend/**/{isa}/kernels.cc.o")
    symbols = subprocess.check_output(["nm", "-gC", "--defined-only", kernels], text=True)
    functions = [line for line in symbols.splitlines() if line.split()[1] in "TW"]
    assert len(functions) == 1
    assert f" culet::cpu::{isa}kernels(" in functions[0].lower()
