"""scripts/check_gpu and its archive, on the emulator and with programs that misbehave."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from tools.fixtures.embedders import write_embedder

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="needs hardware: the emulator is Linux's"),
]

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = "libculet-cuda-emulator.so"
SMALL = ("--small", "--measure", "sample")
ONE_TEST = {"GTEST_FILTER": "*IsExactWhenAskedToBe/dense"}
SHELL_TOOLS = "bash awk basename cat date dirname grep ls mkdir mktemp mv rm sed sleep tail tee"


class Run:
    def __init__(self, script, arguments, results, env):
        command = [script, *map(str, arguments), "--results", results]
        start = time.monotonic()
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
        self.seconds = time.monotonic() - start
        self.status, self.output, self.results = done.returncode, done.stdout + done.stderr, results
        self.summary = done.stdout.partition("== Summary")[2]
        self.outcomes = {}
        for line in done.stdout.splitlines():
            if line.startswith("== "):
                name = line[3:]
            elif line.startswith("-- "):
                self.outcomes[name] = line[3:].partition(",")[0]

    def named(self, outcome):
        return {name for name, found in self.outcomes.items() if found == outcome}


@pytest.fixture
def check(build_dir, tmp_path):
    def run(*arguments, **variables):
        env = {"CULET_BUILD_DIR": str(build_dir), "CULET_CUDA_DRIVER": str(build_dir / EMULATOR)}
        env = os.environ | env | ONE_TEST | variables
        return Run(ROOT / "scripts/check_gpu", arguments, tmp_path / "results", env)

    return run


@pytest.fixture
def programs(build_dir, tmp_path):
    """Gives a build folder whose culet first runs those cases of its arguments."""

    def make(cases):
        folder = tmp_path / "programs"
        folder.mkdir()
        (folder / "backend_cuda_test").symlink_to(build_dir / "backend_cuda_test")
        script = f'#!/bin/sh\ncase "$*" in {cases} esac\nexec "{build_dir}/culet" "$@"\n'
        (folder / "culet").write_text(script)
        (folder / "culet").chmod(0o755)
        return str(folder)

    return make


@pytest.mark.slow
def test_a_sound_device_passes_and_an_emulator_is_not_judged(check):
    run = check("cuda", *SMALL, ROOT / "sample/model")
    assert run.status == 0, run.output
    assert set(run.outcomes.values()) == {"passed"}
    assert {"references", "tests: Device/EveryShape", "sample: clients"} <= run.named("passed")
    assert f"{ROOT}/sample/model: verify, exact" in run.outcomes
    table = (run.results / "logs/table.log").read_text()
    assert "THIS IS NO GPU" in table and "The sizes are not" in table
    alone = [line for line in table.splitlines() if "step" in line or "overlap" in line]
    assert len(alone) == 4 and not any("not measured" in line for line in alone)
    for row in ("one picture, ms", "2 frames, ms", "decode with an adapter", "decode at depth 70"):
        assert row in table


def test_a_wrong_device_fails_and_later_checks_still_run(check, tmp_path):
    only = "question|verify$|tests|speed"
    run = check("cuda", *SMALL, "--only", only, CULET_EMULATOR_WRONG="1", TMPDIR=str(tmp_path))
    assert run.status == 1, run.output
    assert {"sample: question", "sample: verify"} <= run.named("failed")
    assert "sample: verify: status 1" in run.summary
    assert run.outcomes["sample: speed"] == "passed"
    assert "Checks of this device's answers failed" in run.output
    assert not list(tmp_path.glob("check_gpu.*"))  # It may hold a model of many gigabytes.


def test_a_hang_a_crash_and_silence_fail_only_their_own_checks(check, programs, tmp_path):
    folder = programs(
        f"*--image*) sleep 600 & echo $! >{tmp_path}/child; wait ;; "
        "*--video*) kill -SEGV $$ ;; *long-prompt*) exit 0 ;;"
    )
    only = "picture|clip|long prompt$|bandwidth"
    arguments = ("--measure", "31B", "--small", "--seconds", 60, "--only", only)
    run = check("cuda", *arguments, CULET_BUILD_DIR=folder)
    assert run.status == 1, run.output
    assert run.named("failed") == {"sample: picture", "sample: clip", "sample: long prompt"}
    assert "sample: picture: no end within 5 s" in run.summary
    assert run.outcomes["bandwidth"] == "passed"
    state = Path(f"/proc/{(tmp_path / 'child').read_text().strip()}/stat")
    assert not state.exists() or ") Z " in state.read_text()


def test_the_run_ends_in_time_and_lists_what_it_left_out(check, programs):
    folder = programs("generate*|verify*|bench*) exec sleep 600 ;;")
    run = check("cuda", *SMALL, "--seconds", 10, "--only", "sample:", CULET_BUILD_DIR=folder)
    assert run.status == 1, run.output
    assert run.seconds < 15  # It would take 600 otherwise, and the machine may be busy.
    left_out = run.summary.partition("lack of time")[2].partition("FAILED")[0]
    assert "sample: long prompt" in left_out and "sample: no overlap" in left_out


def test_a_variant_that_does_not_fit_is_skipped(check):
    run = check("cuda", "--measure", "31B", "--only", "31B")
    assert run.status == 0, run.output
    assert "31B: all: needs 20 GiB" in run.summary


def test_a_small_card_gets_the_experts_model_split(check, programs, tmp_path):
    free = r's/"free_bytes":[0-9]*/"free_bytes":7900000000/g'
    host = r's/"budget_bytes":[0-9]*,"devices"/"budget_bytes":64000000000,"devices"/'
    split = "the model is split: cuda:0 runs 30 layers, and the CPU the experts of 21"
    report = '{"prompt":16,"prefill_tps":400.0,"decode_tps":30.0}'
    folder = programs(
        f'info*--json) "$REAL" "$@" | sed \'{free}; {host}\'; exit ;; '
        f"bench*26B-A4B*'--gpu-memory 7G'*) echo '{split}' >&2; echo '{report}'; exit ;;"
    )
    real = str(Path(folder, "backend_cuda_test").readlink().with_name("culet"))
    arguments = ("--small", "--measure", "26B-A4B", "--only", "26B")
    run = check("cuda", *arguments, CULET_BUILD_DIR=folder, REAL=real)
    assert run.status == 0, run.output
    assert run.outcomes["26B-A4B: all"] == "skipped"
    assert "| decode within 8 GB, tokens/s | 30.0 |" in run.output


def test_an_embedding_model_gets_a_row(check, tmp_path):
    model = write_embedder("embed2-gguf", tmp_path)
    run = check("cuda", *SMALL, "--embedding-model", model, "--only", "embeddings")
    assert run.status == 0, run.output
    assert "| 8 passages, tokens/s; Culet on the CPU |" in run.output


def test_a_finding_of_the_sanitizer_fails(check, tmp_path):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text(
        '#!/bin/sh\ntool=$2 status=$4\nshift 8\n"$@"\n[ "$tool" = memcheck ] || exit "$status"\n'
    )
    sanitizer.chmod(0o755)
    run = check("cuda", "--sanitizer", sanitizer, "--only", "check|speed")
    assert run.status == 1, run.output
    assert run.named("failed") == {"racecheck: Device/EveryShape"}
    assert run.named("passed") == {"device", "list of tests", "memcheck: Device/EveryShape"}


def test_the_figures_of_two_runs_never_mix(check):
    assert check("cuda", *SMALL, "--only", "nothing").status == 0
    again = check("cuda", *SMALL)
    assert again.status == 1 and "is not empty" in again.output


@pytest.mark.parametrize(
    "arguments",
    ["cpu", "cuda --seconds 0", "cuda --measure E3B", "cuda --llama-bench /", "--pack a.zip"],
)
def test_a_wrong_call_is_refused(check, arguments):
    assert check(*arguments.split()).status == 2


@pytest.mark.parametrize("fault", ["", "wrong"])
def test_a_gpu_of_ggmls_gets_ggmls_tests(check, build_dir, plugin, fault):
    run = check(
        *("cuda", *SMALL, "--only", "tests|speed"),
        CULET_CUDA_DRIVER="absent",
        CULET_GGML_PLUGIN=str(build_dir / "libpretend_gpu.so"),
        PRETEND_GPU_PLUGIN=str(plugin),
        PRETEND_GPU_FAULT=fault,
        OMP_WAIT_POLICY="passive",  # Or ggml's threads spin while other tests have the cores.
    )
    assert run.status == (1 if fault else 0), run.output
    assert run.outcomes["tests: Device/EveryShape"] == ("failed" if fault else "passed")
    assert run.outcomes["sample: speed"] == "passed"


@pytest.fixture(scope="module")
def unpacked(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with a space")
    archive = folder / "check.tar.gz"
    env = os.environ | {"CULET_BUILD_DIR": str(build_dir)}
    subprocess.run([ROOT / "scripts/check_gpu", "--pack", archive], env=env, check=True)
    assert archive.stat().st_size < 30e6
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder / "culet-check"


def run_bare(unpacked, folder, *arguments):
    """With no Python, and with a log of the libraries that its programs load."""
    (folder / "bin").mkdir()
    for tool in SHELL_TOOLS.split():
        (folder / "bin" / tool).symlink_to(shutil.which(tool))
    env = ONE_TEST | {
        "PATH": str(folder / "bin"),
        "CULET_CUDA_DRIVER": str(unpacked / "lib" / EMULATOR),
        "LD_DEBUG": "libs",
        "LD_DEBUG_OUTPUT": str(folder / "loaded"),
    }
    return Run(unpacked / "scripts/check_gpu", ("cuda", *arguments), folder / "results", env)


def test_the_archive_needs_no_python_and_no_library_of_the_machine(unpacked, tmp_path):
    run = run_bare(unpacked, tmp_path, *SMALL)
    assert run.status == 0, run.output
    assert run.named("skipped") == {"bandwidth", "sample: clients", "table"}
    assert {"sample: picture", "sample: clip", "references", "sample: speed"} <= run.named("passed")
    # A log begins with the shell that then becomes the program.
    logs = [path.read_text().partition("libfmt")[2] for path in tmp_path.glob("loaded.*")]
    loaded = [line for log in logs for line in log.splitlines() if "calling init:" in line]
    assert loaded and all(str(unpacked) in line for line in loaded)


def test_a_small_difference_from_transformers_fails(unpacked, tmp_path):
    copy = shutil.copytree(unpacked, tmp_path / "copy")
    path = copy / "packed/references/moe-tiny-gguf.json"
    record = json.loads(path.read_text())
    record["cases"][-1]["top"][50][0][1] += 0.01
    path.write_text(json.dumps(record))
    assert run_bare(copy, tmp_path, *SMALL, "--only", "references").named("failed") == {
        "references"
    }


def test_the_archive_writes_a_gguf_file_with_numpy_alone(unpacked, tmp_path):
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / folder.name).symlink_to(folder)
    code = (
        "from pathlib import Path;"
        "from bench.synthetic import gguf_file, mlx_folder, variants as v;"
        "gguf_file.start_gguf(v.load_variant('E2B'), 'Q4_0', v.read_tokenizer(), Path('header'))"
    )
    env = {"PYTHONPATH": f"{unpacked}:{unpacked}/packed/python:{tmp_path}"}
    subprocess.run([sys.executable, "-S", "-c", code], env=env, cwd=tmp_path, check=True)
    assert (tmp_path / "header").read_bytes().startswith(b"GGUF")
