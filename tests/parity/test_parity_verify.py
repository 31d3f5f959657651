"""`culet verify` on records that transformers made."""

import json

import pytest

from tests.parity.faults import unround_the_scale, widen_the_window
from tests.parity.harness import expected, fixtures
from tools.fixtures import write_fixture

EXACT = ("--precision", "exact")
AS_BFLOAT16 = {"reference": "transformers 5.17.0, bfloat16, sdpa"}
TINY = "unified-tiny-bf16"


def with_wrong_best(name, positions):
    """The record, with the two best ids of the long case swapped at `positions`."""
    record = expected(name).to_record(name) | AS_BFLOAT16
    for position in positions:
        best, second = record["cases"][-1]["top"][position][:2]
        best[0], second[0] = second[0], best[0]
    return record


@pytest.mark.parametrize("name", fixtures())
def test_verify_passes_in_exact(runner, checkpoint, name):
    runner.verify(checkpoint(name), expected(name).to_record(name), *EXACT)


def test_verify_fails_on_the_unrounded_scale(runner, checkpoint):
    name = "unified-3840-bf16"
    record = expected(name).to_record(name) | {"embedding_scale": 61.967734}
    done = runner.verify(checkpoint(name), record, *EXACT, status=1)
    for part in ("scale", "61.96", "62"):
        assert part in done.stdout + done.stderr


@pytest.mark.parametrize("quarter", range(4))
def test_verify_fails_on_one_damaged_quarter(runner, checkpoint, quarter):
    """Half of one quarter is wrong. Overall agreement, 0.875, would pass."""
    name = "unified-tiny-bf16"
    size = len(expected(name).ids) // 4
    record = with_wrong_best(name, range(quarter * size, (quarter + 1) * size, 2))
    done = runner.verify(checkpoint(name), record, *EXACT, status=1)
    assert "quarter" in done.stdout + done.stderr


def test_verify_passes_with_the_same_damage_spread_evenly(runner, checkpoint):
    name = "unified-tiny-bf16"
    record = with_wrong_best(name, range(0, len(expected(name).ids), 8))
    runner.verify(checkpoint(name), record, *EXACT)


def cases_of(runner, model, record, *options, status):
    return json.loads(runner.verify(model, record, *options, "--json", status=status).stdout)[
        "cases"
    ]


def failed(cases):
    return [(case["precision"], case["tokens"]) for case in cases if not case["passed"]]


def wrong_window(name, folder):
    """A bug would not show in the config, so the record claims the same window."""
    record = expected(name).to_record(name)
    record["sliding_window"] += 1
    return widen_the_window(write_fixture(name, folder)), record


@pytest.mark.parametrize("name", [TINY, pytest.param("unified-wide-mlx", marks=pytest.mark.heavy)])
def test_verify_fails_on_one_more_key(runner, tmp_path, name):
    cases = cases_of(runner, *wrong_window(name, tmp_path), *EXACT, status=1)
    assert failed(cases) == [("exact", len(expected(name).ids))]
    assert "largest difference" in cases[-1]["failures"][-1]


def test_one_more_key_fails_each_gate_of_exact_and_the_agreement_of_fast(runner, tmp_path):
    cases = cases_of(runner, *wrong_window(TINY, tmp_path), status=1)
    assert failed(cases) == [("exact", 96), ("fast", 96)]
    exact, fast = (" ".join(cases[index]["failures"]) for index in (2, 5))
    assert "agreement is" in exact and "quarter" in exact and "largest difference" in exact
    assert "agreement is" in fast and "quarter" in fast


@pytest.mark.parametrize("options", [(), EXACT, ("--kv-bits", 8)], ids=["default", "exact", "kv8"])
def test_verify_fails_on_an_unrounded_scale_that_the_record_claims_too(runner, tmp_path, options):
    name = "unified-3840-bf16"
    record = expected(name).to_record(name) | {"embedding_scale": 3840**0.5}
    model = unround_the_scale(write_fixture(name, tmp_path))
    cases = cases_of(runner, model, record, *options, status=1)
    assert failed(cases)[:3] == [("exact", 1), ("exact", 9), ("exact", 96)]


def test_the_noise_floor_of_a_bfloat16_record_lets_one_more_key_fail(runner, checkpoint, tmp_path):
    """That is the floor which transformers gives for this model."""
    name = "gemma3-tiny-bf16"
    model, record = wrong_window(name, tmp_path)
    right = expected(name).to_record(name)
    for each in (record, right):
        each |= AS_BFLOAT16
        each["cases"][-1]["noise_floor"] = {"top1_agreement": 1, "largest_difference": 0.0608}
    assert len(cases_of(runner, checkpoint(name), right, status=0)) == 6
    exact = cases_of(runner, model, record, *EXACT, status=1)[-1]
    assert "largest difference" in exact["failures"][-1]


@pytest.mark.parametrize(
    ("described", "noise", "gates"),
    [
        ({}, None, [2.02e-4, 2.18e-4, 3.92e-4, 0.3, 0.9, 20]),
        ({}, 1e-4, [2.02e-4, 2.18e-4, 2e-3, 0.3, 0.9, 20]),
        (AS_BFLOAT16, None, [0.3, 0.9, 20]),
        (AS_BFLOAT16, 0.5, [0.3, 0.9, 2, 0.3, 0.9, 20]),
        (AS_BFLOAT16, 12.5, [0.3, 0.9, 20]),
    ],
)
def test_the_gates_follow_the_records_type_and_noise(runner, checkpoint, described, noise, gates):
    record = expected(TINY).to_record(TINY) | described
    assert record["version"] == 1
    if noise:
        record["cases"][-1]["noise_floor"] = {"top1_agreement": 1, "largest_difference": noise}
    cases = cases_of(runner, checkpoint(TINY), record, status=0)
    assert [case["gates"]["largest_difference"] for case in cases] == pytest.approx(gates)
