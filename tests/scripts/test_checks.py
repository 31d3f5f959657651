"""The include-layer check, and the rule that CI may not skip what it could install."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.check_layers import violations

ROOT = Path(__file__).resolve().parents[2]


def run_module(*arguments, **variables):
    environment = {**os.environ, "CULET_CI": "", "CULET_FULL": "", **variables}
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def write_includes(source, files):
    for name, header in files.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(f"#include <vector>\n#include {header}\n")


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("text/a.cc", '"tensor/tensor.h"'),
        ("base/a.h", "<hub/hub.h>"),
        ("backend/cpu/avx2/a.cc", '"model/tower.h"'),
        ("model/a.cc", '"backend/cpu/kernels.h"'),
        ("cache/a.cc", '"cache/../engine/engine.h"'),
        ("server/a.cc", '"text/merges.h"'),
        ("text/tokenizer/a.cc", '"text/chat/chat.h"'),
        ("engine/generate/a.cc", '"engine/engine.h"'),
        ("backend/cuda/kernels/a.cu", '"backend/cpu/plan.h"'),
        ("engine/misc/a.cc", '"base/error.h"'),
        ("misc/a.cc", '"base/error.h"'),
    ],
)
def test_an_include_across_the_layers_is_caught(tmp_path, name, header):
    write_includes(tmp_path, {name: header})
    done = run_module("scripts.check_layers", tmp_path)
    assert done.returncode == 1
    assert name in done.stdout


def test_includes_within_the_layers_pass(tmp_path):
    files = {
        "model/a.cc": '"backend/operations.h"',
        "engine/engine.h": '"text/chat/chat.h"',
        "text/chat/chat.h": '"base/error.h"',
        "server/a.cc": '"text/chat/chat.h"',
    }
    write_includes(tmp_path, files)
    assert list(violations(tmp_path)) == []


def test_a_shared_name_and_a_flag_below_the_front_ends_are_caught(tmp_path):
    for name in ("hub/a.h", "cli/terminal/a.h"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text('struct Job {};\nFail("raise --memory");\n')
    found = list(violations(tmp_path))
    assert len(found) == 2 and "Job" in found[0] and "hub/a.h: only a front end" in found[1]


SKIPPING_TESTS = """
import pytest

def test_installable(): pytest.skip("needs real weights")
def test_hardware(): pytest.skip("needs hardware: AVX-512")

@pytest.mark.slow
def test_slow(): pass
"""


@pytest.mark.parametrize(
    ("variables", "totals"),
    [
        ({}, "4 skipped"),
        ({"CULET_FULL": "1"}, "1 passed, 3 skipped"),
        ({"CULET_CI": "1"}, "1 failed, 2 skipped, 1 error"),
    ],
)
def test_pytest_skips_follow_the_policy(tmp_path, variables, totals):
    (tmp_path / "test_skipping.py").write_text(SKIPPING_TESTS)
    (tmp_path / "test_importing.py").write_text("import pytest\npytest.importorskip('absent')\n")
    options = ["-q", "-c", "pyproject.toml", "--rootdir", tmp_path]
    done = run_module("pytest", *options, "--continue-on-collection-errors", tmp_path, **variables)
    assert done.stdout.splitlines()[-1].startswith(f"{totals} in"), done.stdout


@pytest.mark.parametrize(
    ("reason", "ci", "status"),
    [("needs ggml", "", 0), ("needs ggml", "1", 1), ("needs hardware: AVX2", "1", 0)],
)
def test_googletest_skips_follow_the_policy(tmp_path, reason, ci, status):
    (tmp_path / "ctest.xml").write_text(
        '<testsuite><testcase name="a"/><testcase name="b">'
        '<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>'
        f"<system-out>b.cc:3: Skipped\n{reason}\n</system-out></testcase></testsuite>"
    )
    done = run_module("scripts.report_tests", tmp_path / "ctest.xml", CULET_CI=ci)
    assert done.returncode == status
    assert f"1 passed, {status} failed, {1 - status} skipped" in done.stdout
