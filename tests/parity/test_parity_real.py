"""Trained weights, Gemma 3 270M as Q4_K_M, on prose that passes three windows."""

import hashlib
import re
import subprocess
from pathlib import Path

import pytest

from tests.parity.bounds import TRAINED_EXACT_BOUND, TRAINED_KL_BOUND
from tests.parity.harness import assert_within, expected

pytestmark = pytest.mark.heavy

NAME = "gemma3-270m"
PROSE = Path(__file__).resolve().parents[2] / "tools/reference/prose.txt"
LISTED = 256  # Enough to hold every id that was recorded.


@pytest.fixture(scope="module")
def model(real_model):
    with real_model.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    assert digest == expected(NAME).fingerprint, f"{real_model} is not the file that was recorded"
    return real_model


def test_ids_equal_the_reference_tokenizers(culet, model):
    reference = expected(NAME)
    assert len(reference.ids) >= max(1700, 3 * reference.window)
    assert culet.json("tokenize", "-m", model, "--raw", "-f", PROSE)["ids"] == reference.ids


def test_exact_matches_transformers(runner, model, record_property):
    scores = runner.score(model, expected(NAME).ids, LISTED, "--precision", "exact")
    largest = assert_within(scores, expected(NAME).top, TRAINED_EXACT_BOUND)
    record_property("largest_difference", largest)


@pytest.mark.parametrize("kv_bits", ["16", pytest.param("8", marks=pytest.mark.slow)])
def test_fast_stays_near_exact_on_all_ids(build_dir, model, kv_bits, record_property):
    command = [build_dir / "divergence_driver", model, kv_bits, *map(str, expected(NAME).ids)]
    divergence = float(subprocess.check_output(command))
    record_property("mean_kl", divergence)
    assert 0 < divergence <= TRAINED_KL_BOUND


def test_verify_passes_at_both_precisions(runner, model):
    runner.verify(model, expected(NAME).to_record(NAME), "--precision", "fast")


def test_raw_continues_the_prose_in_english(culet, model, record_property):
    sampling = ("-n", 48, "--temperature", 0, "--ignore-eos")
    text = culet.json("generate", "-m", model, "--raw", "-f", PROSE, *sampling)["text"]
    record_property("text", text)
    known = set(re.findall(r"[a-z]+", PROSE.read_text().lower()))
    words = re.findall(r"\w+", text.lower())
    assert len(words) >= 30 and len(set(words)) >= 12, text
    assert sum(word in known for word in words) >= 0.7 * len(words), text


def test_resident_memory_stays_within_the_estimate(culet, model):
    """Beside the budget are the program itself and the tokenizer."""
    sizes = ("-m", model, "--chunk", 1024, "--context", 1100)
    peak = culet.json("bench", *sizes, "--prompt", 1024, "--decode", 4, "--repeat", 1)
    assert peak["peak_rss_mib"] <= culet.json("info", *sizes)["memory"]["total_bytes"] / 2**20 + 64


def test_runs_under_a_limit_on_address_space(culet, model):
    command = 'ulimit -v 3000000; exec "$0" generate -m "$1" --raw -p Hello -n 2 -t 2'
    subprocess.run(["sh", "-c", command, culet.binary, model], check=True, capture_output=True)
