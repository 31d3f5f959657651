"""The kernels against float32 transformers: text, pictures and drafters, on the emulator."""

import functools
import json
import subprocess

import numpy as np
import pytest

from tests.parity import bounds
from tests.parity.harness import PRECISIONS, assert_within, expected, mean_kl
from tests.parity.media_harness import recorded_top
from tests.parity.test_parity_drafters import ROUNDS
from tests.parity.test_parity_formats import FOUR_BIT_KL, IDS, w4a16  # noqa: F401
from tests.parity.test_parity_media import HOT, ORDINARY, score
from tools.fixtures import FIXTURES
from tools.fixtures.drafters import DRAFTERS, write_drafter
from tools.fixtures.folders import Mlx

pytestmark = [pytest.mark.usefixtures("on_emulator"), pytest.mark.heavy]

CUDA = ("--device", "cuda")
LARGEST_KL_BOUND = 0.015


def slow_if(is_slow, names):
    return [pytest.param(name, marks=[pytest.mark.slow] if is_slow(name) else []) for name in names]


def bounds_of(name):
    return bounds.exact_bound(name), min(bounds.kl_bound(name, "cuda"), LARGEST_KL_BOUND)


def assert_near(exact, fast, reference, limits, record_property):
    exact_bound, kl_bound = limits
    record_property("largest_difference", assert_within(exact, reference, exact_bound))
    record_property("mean_kl", divergence := mean_kl(exact, fast))
    assert 0 < divergence <= kl_bound  # Zero would mean that the option was ignored.


def at_each_precision(runner, model, ids, vocabulary, *options):
    options = (*CUDA, "-t", 1, *options)
    return [runner.score(model, ids, vocabulary, "--precision", p, *options) for p in PRECISIONS]


@pytest.mark.parametrize("name", slow_if(lambda name: FIXTURES[name].is_wide, FIXTURES))
def test_exact_matches_transformers_and_fast_stays_near(runner, checkpoint, name, record_property):
    reference, vocabulary = expected(name), FIXTURES[name].geometry.vocab
    scores = at_each_precision(runner, checkpoint(name), reference.ids, vocabulary)
    assert_near(*scores, reference.top, bounds_of(name), record_property)


@pytest.mark.parametrize("name", ["e-tiny-gguf", "moe-tiny-mlx5", "unified-tiny-mlx4"])
def test_a_split_model_matches_too(runner, checkpoint, name, record_property):
    reference, geometry = expected(name), FIXTURES[name].geometry
    for layers in (1, len(geometry.pattern) - 1):
        arguments = (checkpoint(name), reference.ids, geometry.vocab, "--gpu-layers", layers)
        scores = at_each_precision(runner, *arguments)
        assert_near(*scores, reference.top, bounds_of(name), record_property)


def assert_matches_the_cpu(runner, model, record_property):
    """For formats of which transformers made no record."""
    on_cpu = runner.score(model, IDS, 384, "--precision", "exact", "--device", "cpu")
    limits = (bounds.TINY_EXACT_BOUND, bounds.FACTOR * FOUR_BIT_KL)
    assert_near(*at_each_precision(runner, model, IDS, 384), on_cpu, limits, record_property)


@pytest.mark.parametrize("shape", ["e-tiny-mlx3", "moe-tiny-bf16"])
@pytest.mark.parametrize(
    ("mode", "bits", "group"), [("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)]
)
def test_mlx_modes_match_the_cpu(runner, tmp_path, shape, mode, bits, group, record_property):
    (model := tmp_path / "model").mkdir()
    Mlx(bits, group, mode=mode).write("modes", FIXTURES[shape].geometry, model)
    assert_matches_the_cpu(runner, model, record_property)


def test_w4a16_matches_the_cpu(runner, w4a16, record_property):  # noqa: F811
    assert_matches_the_cpu(runner, w4a16[0], record_property)


def test_verify_holds_the_gpu_to_a_record(runner, checkpoint, monkeypatch):
    name = "e-tiny-gguf"
    arguments = (checkpoint(name), expected(name).to_record(name), *CUDA)
    runner.verify(*arguments, "--precision", "exact")
    runner.verify(*arguments)
    monkeypatch.setenv("CULET_EMULATOR_WRONG", "1")
    assert "FAIL" in runner.verify(*arguments, status=1).stdout


def media_scores(media, model, name, case, *options):
    return [score(media, model, name, case, p, *CUDA, *options) for p in PRECISIONS]


# A clipped tower with a conformer on the CPU, a standardised tower, and the embedder.
USUAL_MEDIA = ("e-media-gguf", "large-media-mlx5", "unified-media-mlx4")


@pytest.mark.parametrize("name", slow_if(lambda name: name not in USUAL_MEDIA, ORDINARY))
def test_pictures_frames_and_sound_match_transformers(media, checkpoint, name, record_property):
    scores = media_scores(media, checkpoint(name), name, "mixed")
    assert_near(*scores, recorded_top(name, "mixed"), bounds_of(name), record_property)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "case"),
    [("unified-media-bf16", "1120"), ("unified-media-bf16", "flat"), (HOT, "image")],
    ids=["longer than the chunk", "flat colour", "large values"],
)
def test_hard_pictures_match_transformers(media, checkpoint, name, case, record_property):
    scores = media_scores(media, checkpoint(name), name, case, "--chunk", 512)
    limits = (bounds.MEDIA_EXACT_BOUND, LARGEST_KL_BOUND) if name == HOT else bounds_of(name)
    assert_near(*scores, recorded_top(name, case), limits, record_property)


@pytest.mark.parametrize(
    "name", slow_if(lambda name: FIXTURES[DRAFTERS[name].target].is_wide, DRAFTERS)
)
def test_guesses_chained_on_the_gpu_are_the_cpus(
    build_dir, checkpoint, tmp_path, name, record_property
):
    target = DRAFTERS[name].target
    ids, drafter = expected(target).ids[:96], write_drafter(name, tmp_path)[0]

    @functools.cache
    def guesses(device, precision, first=1):
        lengths = range(first, 96, 6)
        words = ["--guess", device, checkpoint(target), drafter, precision, 4, *lengths]
        printed = subprocess.check_output(
            [build_dir / "draft_logits", *map(str, words)], input=" ".join(map(str, ids)), text=True
        )
        return np.array([line.split() for line in printed.splitlines()], int)

    exact = guesses("cpu", "exact")
    assert len(np.unique(exact)) > 10
    np.testing.assert_array_equal(guesses("cuda", "exact"), exact)

    # A random drafter's best logits are close, so on any device rounding turns many of its
    # chains. Over these 95, two shares differ by about 0.04 from chance alone.
    def share_right(device):
        same = [guesses(device, "fast", at) == guesses("cpu", "exact", at) for at in range(1, 7)]
        return np.concatenate(same).mean()

    on_gpu, on_cpu = share_right("cuda"), share_right("cpu")
    record_property("share_right", f"{on_gpu:.2f}, and on the CPU {on_cpu:.2f}")
    assert on_gpu > on_cpu - min(0.15, on_cpu / 3)


@pytest.mark.parametrize(
    "case",
    [ROUNDS[0], *(pytest.param(case, marks=pytest.mark.slow) for case in ROUNDS[1:])],
    ids=lambda case: case["name"],
)
def test_the_samples_drafts_are_accepted_as_in_transformers(culet, case, tmp_path):
    (ids := tmp_path / "ids.json").write_text(json.dumps(case["prompt"]))
    reply = culet.json(
        *("generate", "-m", "sample", "--ids", ids, "--precision", "exact", *CUDA, "-t", 1),
        *("-n", case["max_tokens"], "--draft-width", case["width"]),
        *["--ignore-eos"] * case["ignore_eos"],
    )
    assert reply["tokens"] == case["tokens"]
    counters = reply["counters"]
    assert counters["drafted_tokens"] == case["drafted"]
    assert counters["accepted_tokens"] == case["accepted"]


@pytest.mark.slow
def test_trained_weights_match_transformers(runner, real_model, record_property):
    reference, count = expected("gemma3-270m"), 64
    exact, fast = at_each_precision(runner, real_model, reference.ids[:count], 4096)
    top = type(exact)(reference.top.ids[:count], reference.top.logprobs[:count])
    limits = (bounds.TINY_EXACT_BOUND, bounds.TRAINED_KL_BOUND)
    assert_near(exact, fast, top, limits, record_property)
