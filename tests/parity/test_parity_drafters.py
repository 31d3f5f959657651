"""Drafters against transformers: the logits of random ones, and the rounds of the sample's."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.parity.bounds import FACTOR
from tests.parity.harness import expected
from tools.fixtures import FIXTURES
from tools.fixtures.drafters import DRAFTERS, PASSES, cache_lengths, write_drafter

RECORDS = Path(__file__).with_name("expected")
NAMES = [
    pytest.param(name, marks=[pytest.mark.heavy] if FIXTURES[drafter.target].is_wide else [])
    for name, drafter in DRAFTERS.items()
]
ROUNDS = json.loads((RECORDS / "sample-drafts.json").read_text())


@pytest.fixture
def logits(build_dir, checkpoint, tmp_path):
    """Ours and transformers', as [lengths, passes, vocabulary], with -inf where there is none."""

    def run(name, precision):
        target = DRAFTERS[name].target
        ids, drafter = expected(target).ids, write_drafter(name, tmp_path)[0]
        words = [checkpoint(target), drafter, precision, PASSES, *cache_lengths(len(ids))]
        printed = subprocess.check_output(
            [build_dir / "draft_logits", *map(str, words)], input=" ".join(map(str, ids)), text=True
        )
        theirs = np.load(RECORDS / "drafters.npz")[name]
        ours = np.full_like(theirs, -np.inf)
        for index, line in enumerate(printed.splitlines()):
            pairs = np.array(line.split(), float).reshape(-1, 2)
            ours[index % len(ours), index // len(ours), pairs[:, 0].astype(int)] = pairs[:, 1]
        return ours, theirs

    return run


@pytest.mark.parametrize("name", NAMES)
def test_exact_logits_and_clusters_are_transformers(logits, name):
    ours, theirs = logits(name, "exact")
    is_wide = FIXTURES[DRAFTERS[name].target].is_wide
    bound = 2e-3 if is_wide else FACTOR * 4.1e-5  # The wide one measures 1.6e-3.
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound)


@pytest.mark.parametrize("name", ["e-centroid-bf16", "e-centroid-ik", "unified-dense-bf16"])
def test_a_quantised_drafter_stays_close(logits, name):
    """Q4_0 alone moves a dense head's logits by 9% of their spread; unrelated ones are 141% off."""
    ours, theirs = logits(name, "fast")
    both = np.isfinite(ours) & np.isfinite(theirs)
    assert both.sum() > 0.8 * np.isfinite(theirs).sum()
    assert np.std(ours[both] - theirs[both]) < 0.2 * np.std(theirs[both])


@pytest.mark.parametrize("case", ROUNDS, ids=lambda case: case["name"])
def test_the_samples_drafts_are_accepted_as_in_transformers(culet, case, tmp_path):
    assert len(case["prompt"]) > 4 * 128 and case["accepted"] > 0
    assert case["least_margin_nats"] > 0.02  # So no count hangs on rounding.
    ids = tmp_path / "ids.json"
    ids.write_text(json.dumps(case["prompt"]))
    reply = culet.json(
        *("generate", "-m", "sample", "--ids", ids, "--precision", "exact", "-t", 1),
        *("-n", case["max_tokens"], "--draft-width", case["width"]),
        *["--ignore-eos"] * case["ignore_eos"],
        env={"CULET_DRAFT_ADAPT": "0"},
    )
    assert reply["tokens"] == case["tokens"]
    counters = reply["counters"]
    assert counters["drafted_tokens"] == case["drafted"]
    assert counters["accepted_tokens"] == case["accepted"]
