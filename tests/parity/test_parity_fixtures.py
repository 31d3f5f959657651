"""The fixtures and the measures themselves. Nothing here runs the binary."""

import re

import gguf
import numpy as np
import pytest

from tests.parity.harness import assert_within, expected, fixtures, mean_kl
from tools.fixtures import FIXTURES
from tools.fixtures.blocks import draw_blocks
from tools.fixtures.fingerprint import fingerprint
from tools.fixtures.folders import Mlx
from tools.fixtures.geometry import Matrix
from tools.fixtures.gguf_file import Gguf
from tools.reference.record import Top

GGUF_TYPES = (
    "F32 F16 BF16 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()
)


def gguf_types_of(pattern):
    return {
        type_name
        for fixture in FIXTURES.values()
        if isinstance(fixture.container, Gguf)
        for name, tensor, type_name in fixture.container.plan(fixture.geometry)
        if isinstance(tensor, Matrix) and re.search(pattern, name)
    }


@pytest.mark.parametrize("name", fixtures())
def test_the_seed_gives_the_weights_that_were_recorded(checkpoint, name):
    assert fingerprint(checkpoint(name)) == expected(name).fingerprint, (
        "the fixture, or the way that mlx or gguf quantises it, has changed; "
        f"run python -m tools.reference.record_expected {name}"
    )


def test_every_gguf_type_is_multiplied_and_the_common_ones_are_looked_up():
    # Not K and V, which may be dead.
    assert gguf_types_of("ffn_|attn_q|attn_output") == set(GGUF_TYPES)
    assert gguf_types_of("token_embd") >= set("F32 F16 BF16 Q4_0 Q8_0 Q4_K Q5_K Q6_K".split())


def test_every_mlx_width_and_group_is_used():
    recipes = [f.container for f in FIXTURES.values() if isinstance(f.container, Mlx)]
    assert {recipe.bits for recipe in recipes} == {2, 3, 4, 5, 6, 8}
    assert {recipe.group for recipe in recipes} == {32, 64, 128}


@pytest.mark.parametrize("type_name", GGUF_TYPES)
def test_blocks_have_the_spread_of_a_float_matrix(type_name):
    matrix = Matrix("matrix", (256, 1024))
    blocks = draw_blocks(matrix, "seed", type_name)
    values = gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType[type_name]) / matrix.sigma
    assert abs(values.mean()) < 0.05
    assert 0.9 < values.std() < 1.1


def one_row(ids, probabilities):
    return Top(np.array([ids]), np.log([probabilities]))


def test_the_divergence_matches_ids_and_pools_the_tail():
    by_hand = 0.5 * np.log(0.5 / 0.2) + 0.3 * np.log(0.3 / 0.7) + 0.2 * np.log(0.2 / 0.1)
    whole = mean_kl(one_row([4, 7, 1], [0.5, 0.3, 0.2]), one_row([7, 4, 1], [0.7, 0.2, 0.1]))
    pooled = mean_kl(one_row([4, 7], [0.5, 0.3]), one_row([7, 4], [0.7, 0.2]))
    assert (whole, pooled) == pytest.approx((by_hand, by_hand))


def test_an_id_that_we_do_not_list_is_out_of_bounds():
    with pytest.raises(AssertionError, match="first at 0"):
        assert_within(one_row([4, 7], [0.5, 0.3]), one_row([4, 8], [0.5, 0.3]), 1.0)
