"""The same bits by every route: chunk size, thread count, split attention, scoring or decoding."""

import itertools

import numpy as np
import pytest

from tests.parity.harness import ISAS, PRECISIONS, fixtures
from tools.fixtures import FIXTURES
from tools.fixtures.draws import Draws
from tools.fixtures.geometry import VOCABULARY_SIZE
from tools.fixtures.tokenizer import Tokenizer

LONG = 1700
TINY = (
    "e-tiny-f32",
    "e-tiny-gguf",
    "unified-tiny-mlx4",
    "moe-tiny-gguf",
    "dense-tiny-f16",
    "gemma3-tiny-gguf",
)
NO_SPLIT = {"CULET_SPLIT_ATTENTION": "0"}


def named(*names):
    return fixtures(lambda name, fixture: name in names)


def prompt(length):
    return Draws("routes").below(VOCABULARY_SIZE, (length,)).tolist()


def lengths(window):
    return (window - 1, window, window + 1, 3 * window + 7, LONG)


def routes(window):
    """(options, environment). Three threads share work unevenly."""
    return [
        (("--chunk", 1, "-t", 1), NO_SPLIT),
        (("--chunk", 1, "-t", 2), {}),
        (("--chunk", 64, "-t", 3), {}),
        (("--chunk", window, "-t", 1), {}),
        (("--chunk", 2 * window, "-t", 2), NO_SPLIT),
    ]


def greedy_by_scoring(runner, model, geometry, ids, precision):
    """For each position, the token and the float32 log-probability that `generate` should give."""
    tokenizer = Tokenizer(geometry)
    markers = [tokenizer.id(piece) for piece in tokenizer.media_markers]
    top = runner.score(model, ids, len(markers) + 1, "--precision", precision)
    best = (np.arange(len(ids)), np.isin(top.ids, markers).argmin(axis=1))
    return list(zip(top.ids[best].tolist(), top.logprobs[best].astype("f4").tolist(), strict=True))


def chosen(reply):
    return list(zip(reply["tokens"], np.float32(reply["logprobs"]).tolist(), strict=True))


def assert_same_scores(runner, model, ids, precision, routes, env=None):
    """Each log-probability depends on all the logits of its row, through their sum."""
    texts = [
        runner.score_text(
            model, ids, 16, "--precision", precision, *options, env=route_env | (env or {})
        )
        for options, route_env in routes
    ]
    differing = [route for route, text in zip(routes, texts, strict=True) if text != texts[0]]
    assert not differing, f"these differ from {routes[0]} at {len(ids)} tokens"


@pytest.mark.heavy
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", named(*TINY))
def test_prompts_of_every_length_score_the_same(runner, checkpoint, name, precision):
    window = FIXTURES[name].geometry.window
    for length in lengths(window):
        assert_same_scores(runner, checkpoint(name), prompt(length), precision, routes(window))


@pytest.mark.parametrize("precision", ["fast", pytest.param("exact", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", named("e2b-wide-gguf"))
def test_a_long_prompt_scores_the_same_at_a_published_window(runner, checkpoint, name, precision):
    window = FIXTURES[name].geometry.window
    assert_same_scores(runner, checkpoint(name), prompt(LONG), precision, routes(window)[1:])


@pytest.mark.heavy
@pytest.mark.parametrize("isa", ISAS, indirect=True)
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "name", fixtures(lambda name, fixture: fixture.is_wide or name in (*TINY, "unified-3840-gguf"))
)
def test_every_instruction_set_scores_the_same_by_every_route(
    runner, checkpoint, name, precision, isa
):
    # Past several pages and tiles of keys, and ending in a ragged chunk.
    ids = prompt(67 if FIXTURES[name].geometry.hidden > 128 else 300)
    assert_same_scores(runner, checkpoint(name), ids, precision, routes(24), {"CULET_ISA": isa})


@pytest.mark.heavy
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", named(*TINY, "e2b-wide-gguf"))
def test_generating_gives_the_bits_of_scoring(runner, checkpoint, name, precision):
    """Prompt rows that are not scored stop before the KV-shared layers; scored ones do not."""
    model, fixture, window = checkpoint(name), FIXTURES[name], FIXTURES[name].geometry.window
    ids = prompt(LONG)
    scored = greedy_by_scoring(runner, model, fixture.geometry, ids, precision)
    cases = itertools.product(lengths(window), routes(window))
    if fixture.is_wide:
        # Every chunk size at the window's edge, and the longer prompts by one route each.
        cases = [*itertools.product(lengths(window)[:3], routes(window)[1:])]
        cases += zip(lengths(window)[3:], routes(window)[3:], strict=True)
    for length, (options, env) in cases:
        reply = runner.greedy(model, ids[:length], 1, "--precision", precision, *options, env=env)
        assert chosen(reply) == [scored[length - 1]], (length, options, env)


@pytest.mark.heavy
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", named(*TINY, "e4b-wide-gguf", "unified-wide-mlx"))
def test_decoding_across_the_window_gives_the_bits_of_scoring(runner, checkpoint, name, precision):
    model, geometry = checkpoint(name), FIXTURES[name].geometry
    ids = prompt(geometry.window - 8)
    reply = runner.greedy(model, ids, 48, "--precision", precision, "-t", 2)
    scored = greedy_by_scoring(runner, model, geometry, ids + reply["tokens"][:-1], precision)
    assert chosen(reply) == scored[-48:]


def test_the_kill_switch_turns_split_attention_off(runner, checkpoint):
    def dispatches(env):
        reply = runner.greedy(checkpoint("e-tiny-gguf"), prompt(300), 4, "-t", 2, env=env)
        return reply["counters"]["split_attention_dispatches"]

    assert dispatches({}) > 0
    assert dispatches(NO_SPLIT) == 0
