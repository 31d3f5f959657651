"""`culet verify` on records that transformers made."""

import pytest

from tests.parity.harness import expected, fixtures

EXACT = ("--precision", "exact")


def with_wrong_best(name, positions):
    """The record, with the two best ids of the long case swapped at `positions`."""
    record = expected(name).to_record(name)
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
