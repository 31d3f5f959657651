"""Trained weights, Gemma 3 270M as Q4_K_M, on prose that passes three windows."""

import hashlib
import re
from pathlib import Path

import numpy as np
import pytest

from tests.parity.harness import PRECISIONS, assert_within, expected, mean_kl

pytestmark = pytest.mark.heavy

NAME = "gemma3-270m"
PROSE = Path(__file__).resolve().parents[2] / "tools/reference/prose.txt"
LISTED = 1024  # Of 262,144 ids. The rest count as one outcome in the divergence.


@pytest.fixture(scope="module")
def model(real_model):
    with real_model.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    assert digest == expected(NAME).fingerprint, f"{real_model} is not the file that was recorded"
    return real_model


@pytest.fixture(scope="module")
def scores(runner, model):
    ids = expected(NAME).ids
    return {p: runner.score(model, ids, LISTED, "--precision", p) for p in PRECISIONS}


def test_ids_equal_the_reference_tokenizers(culet, model):
    reference = expected(NAME)
    assert len(reference.ids) >= max(1700, 3 * reference.window)
    assert culet.json("tokenize", "-m", model, "--raw", "-f", PROSE)["ids"] == reference.ids


def test_exact_matches_transformers(scores, record_property):
    record_property("largest_difference", assert_within(scores["exact"], expected(NAME).top, 5e-3))


def test_fast_stays_near_exact(scores, record_property):
    listed_mass = np.exp(scores["exact"].logprobs).sum(axis=1).mean()
    divergence = mean_kl(scores["exact"], scores["fast"])
    record_property("listed_mass", listed_mass)
    record_property("mean_kl", divergence)
    assert listed_mass > 0.95
    assert 0 < divergence <= 0.005


def test_verify_passes_in_fast(runner, model):
    runner.verify(model, expected(NAME).to_record(NAME), "--precision", "fast")


def test_raw_continues_the_prose_in_english(culet, model, record_property):
    sampling = ("-n", 48, "--temperature", 0, "--ignore-eos")
    text = culet.json("generate", "-m", model, "--raw", "-f", PROSE, *sampling)["text"]
    record_property("text", text)
    known = set(re.findall(r"[a-z]+", PROSE.read_text().lower()))
    words = re.findall(r"\w+", text.lower())
    assert len(words) >= 30 and len(set(words)) >= 12, text
    assert sum(word in known for word in words) >= 0.7 * len(words), text
