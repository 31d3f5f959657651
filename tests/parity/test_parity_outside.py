"""Checks that run torch: the recording script, and files from llama.cpp's own converter."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.parity.bounds import EXACT_SOFT_BOUND, exact_bound
from tests.parity.harness import assert_within, expected
from tests.parity.media_harness import cases, distances
from tools.fixtures import FIXTURES, MEDIA_FIXTURES

pytestmark = pytest.mark.slow

RECORD_REFERENCE = Path(__file__).resolve().parents[2] / "tools/record_reference.py"
SAMPLE = Path(__file__).resolve().parents[2] / "sample"


def run(*command, status=0):
    env = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=600)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def converter():
    source = os.environ.get("CULET_LLAMA_CPP")
    if not source:
        pytest.skip("needs llama.cpp's converter: set CULET_LLAMA_CPP to its source folder")
    return Path(source) / "convert_hf_to_gguf.py"


@pytest.mark.parametrize(
    ("name", "stored_as"),
    [("e-tiny-bf16", "bf16"), ("unified-tiny-bf16", "bf16"), ("moe-tiny-f32", "f32")],
)
def test_a_file_from_llama_cpps_converter_matches_its_source(
    culet, runner, checkpoint, reference_python, converter, tmp_path, name, stored_as
):
    source, model, reference = checkpoint(name), tmp_path / "converted.gguf", expected(name)
    run(reference_python, converter, source, "--outtype", stored_as, "--outfile", model)
    ours = runner.score(model, reference.ids, FIXTURES[name].geometry.vocab, "--precision", "exact")
    assert_within(ours, reference.top, exact_bound(name))
    text = ("-p", "the user thought of a café")
    converted, original = (culet.json("tokenize", "-m", m, *text) for m in (model, source))
    assert converted["ids"] == original["ids"]


def test_a_drafter_from_llama_cpps_converter_guesses_as_its_source(
    culet, reference_python, converter, tmp_path
):
    source, converted = shutil.copytree(SAMPLE / "drafter", tmp_path / "d"), tmp_path / "d.gguf"
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(SAMPLE / "model" / name, source)
    run(reference_python, converter, source, "--outtype", "bf16", "--outfile", converted)
    command = ["generate", "-m", "sample", "-p", "Why is the sky blue?", "--precision", "exact"]
    ours, theirs = (
        culet.json(*command, "--draft", path, env={"CULET_DRAFT_ADAPT": "0"})["counters"]
        for path in (source, converted)
    )
    assert theirs == ours and ours["accepted_tokens"] > 20


@pytest.mark.parametrize("name", ["e-media-f32", "moe-media-bf16", "unified-media-bf16"])
def test_a_projector_from_llama_cpps_converter_gives_its_sources_soft_tokens(
    media, checkpoint, reference_python, converter, tmp_path, name
):
    source, projector = checkpoint(name), tmp_path / "mmproj.gguf"
    run(reference_python, converter, source, "--mmproj", "--outtype", "f32", "--outfile", projector)
    arguments = (source, cases(name)["mixed"], MEDIA_FIXTURES[name].geometry.hidden)
    converted, original = (media.stages(*arguments, projector=p).soft for p in (projector, None))
    assert distances(converted, original).max() <= EXACT_SOFT_BOUND


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_verify_accepts_what_the_script_records(
    runner, checkpoint, reference_python, tmp_path, dtype
):
    model, output = checkpoint("gemma3-tiny-bf16"), tmp_path / "record.json"
    run(reference_python, RECORD_REFERENCE, model, "-o", output, "--dtype", dtype, "--noise-floor")
    record = json.loads(output.read_text())
    assert record["embedding_scale"] == 9.8125
    assert [len(case["ids"]) for case in record["cases"]] == [1, 9, 24 + 64]
    noise = record["cases"][-1]["noise_floor"]["largest_difference"]
    assert 0 < noise < 1e-4 if dtype == "float32" else noise > 1e-3
    assert "noise" in runner.verify(model, record, "--precision", "exact").stdout.lower()


def test_the_script_refuses_a_type_that_would_round_the_scale(
    checkpoint, reference_python, tmp_path
):
    arguments = (checkpoint("gemma3-tiny-f32"), "-o", tmp_path / "record.json")
    done = run(reference_python, RECORD_REFERENCE, *arguments, "--dtype", "bfloat16", status=1)
    assert "--dtype float32" in done.stderr
