"""Random checkpoints against float32 transformers, at every position."""

import pytest

from tests.parity.bounds import exact_bound, kl_bound
from tests.parity.harness import (
    ISAS,
    PRECISIONS,
    assert_within,
    expected,
    fixtures,
    mean_kl,
)
from tools.fixtures import FIXTURES


def on_every_isa():
    """A published window takes over ten seconds on the portable kernels. avx512bw is spared
    it too, since it does avx2's arithmetic on avx512's vectors."""
    for entry in fixtures():
        (name,) = entry.values
        for isa in ISAS:
            is_slow = isa in ("portable", "avx512bw") and FIXTURES[name].geometry.window >= 512
            slow = [pytest.mark.slow] if is_slow else []
            heavy = [pytest.mark.heavy] if isa != "avx2" else []
            yield pytest.param(name, isa, marks=[*entry.marks, *slow, *heavy])


@pytest.mark.parametrize(("name", "isa"), list(on_every_isa()), indirect=["isa"])
def test_exact_matches_transformers_and_fast_stays_near(
    runner, checkpoint, name, isa, record_property
):
    reference, geometry = expected(name), FIXTURES[name].geometry
    exact, fast = (
        runner.score(
            checkpoint(name),
            reference.ids,
            geometry.vocab,
            *("--precision", precision),
            env={"CULET_ISA": isa},
        )
        for precision in PRECISIONS
    )
    record_property("largest_difference", assert_within(exact, reference.top, exact_bound(name)))
    divergence = mean_kl(exact, fast)
    record_property("mean_kl", divergence)
    assert 0 < divergence <= kl_bound(name, isa)  # Zero would mean that the option was ignored.


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", fixtures(lambda name, fixture: fixture.is_wide))
def test_published_head_sizes_decode_with_no_fallback(runner, checkpoint, name, precision):
    ids = expected(name).ids[:200]
    reply = runner.greedy(checkpoint(name), ids, 4, "--precision", precision, "-t", 2)
    assert reply["counters"]["split_attention_fallbacks"] == 0
    assert reply["counters"]["split_attention_dispatches"] > 0


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("unified-3840-bf16", 62.0),
        ("unified-3840-mlx4", 62.0),
        ("unified-3840-gguf", 62.0),
        ("unified-3840-f32", 3840**0.5),
    ],
)
def test_the_embedding_scale_at_hidden_3840(culet, checkpoint, name, scale):
    assert culet.json("info", "-m", checkpoint(name))["embedding_scale"] == pytest.approx(scale)
    assert expected(name).embedding_scale == pytest.approx(scale)
