"""Runs the binary on fixtures, and compares what it prints with recorded values."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest

from tools.fixtures import FIXTURES
from tools.reference.record import Expected, Top

ISAS = ("portable", "avx2", "avx512bw", "avx512")
PRECISIONS = ("exact", "fast")


def fixtures(keep=lambda name, fixture: True):
    """Fixtures' names as test parameters, the wide ones marked."""
    return [
        pytest.param(name, marks=[pytest.mark.heavy] if fixture.is_wide else [])
        for name, fixture in FIXTURES.items()
        if keep(name, fixture)
    ]


@functools.cache
def expected(name):
    return Expected.load(Path(__file__).with_name("expected") / f"{name}.npz")


class Runner:
    """The commands that these tests use. Prompts are ids, and records are dictionaries."""

    def __init__(self, culet, folder):
        self._culet = culet
        self._file = folder / "input.json"

    def score_text(self, model, ids, top, *options, env=None):
        """The JSON as printed. It has every digit, so equal text means equal bits."""
        arguments = ("-m", model, "--ids", self._write(ids), "--top", top, "--json", *options)
        return self._culet.run("score", *arguments, env=env).stdout

    def score(self, model, ids, top, *options, env=None):
        printed = json.loads(self.score_text(model, ids, top, *options, env=env))
        assert printed["ids"] == ids
        pairs = np.array(printed["top"])
        assert pairs.shape == (len(ids), top, 2)
        return Top(pairs[..., 0].astype(np.int64), pairs[..., 1])

    def greedy(self, model, ids, count, *options, env=None):
        sampling = ("-n", count, "--temperature", 0, "--ignore-eos", "--logprobs")
        arguments = ("-m", model, "--ids", self._write(ids), *sampling, *options)
        return self._culet.json("generate", *arguments, env=env)

    def verify(self, model, record, *options, status=0):
        arguments = ("-m", model, "--reference", self._write(record), *options)
        return self._culet.run("verify", *arguments, status=status)

    def _write(self, content):
        self._file.write_text(json.dumps(content))
        return self._file


def logprobs_at(top, ids):
    """Looks up `ids`, [positions, count], in `top`. One that is not there gives -inf."""
    found = np.full(ids.shape, -np.inf)
    for row, wanted in enumerate(ids):
        _, there, here = np.intersect1d(top.ids[row], wanted, True, return_indices=True)
        found[row, here] = top.logprobs[row, there]
    return found


def differences(ours, reference):
    """For each position, the largest difference over the reference's ids."""
    return np.abs(logprobs_at(ours, reference.ids) - reference.logprobs).max(axis=1)


def assert_within(ours, reference, bound):
    apart = differences(ours, reference)
    over = np.flatnonzero(~(apart <= bound))
    assert not over.size, (
        f"{over.size} of {apart.size} positions differ by more than {bound}: "
        f"first at {over[0]}, most at {apart.argmax()} ({apart.max():.3g})"
    )
    return apart.max()


def mean_kl(exact, fast):
    """KL(exact || fast) over the ids that both list, with all others as one more outcome.

    Given the whole vocabulary, that is the divergence itself; given less, a lower bound.
    """
    log_q = logprobs_at(fast, exact.ids)
    listed = np.isfinite(log_q)
    p, q = np.exp(exact.logprobs) * listed, np.exp(log_q)
    head = (p * (exact.logprobs - np.where(listed, log_q, 0))).sum(axis=1)
    p_rest, q_rest = (np.maximum(1 - mass.sum(axis=1), 1e-12) for mass in (p, q))
    return (head + p_rest * np.log(p_rest / q_rest)).mean()
