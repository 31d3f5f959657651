"""Pictures, frames and sound against float32 transformers, from pixels to log-probabilities."""

import json

import numpy as np
import pytest

from tests.parity.bounds import EXACT_SOFT_BOUND, MEDIA_EXACT_BOUND, fast_soft_bound, kl_bound
from tests.parity.harness import (
    ISAS,
    PRECISIONS,
    assert_within,
    differences,
    mean_kl,
)
from tests.parity.media_harness import cases, distances, record, recorded_top
from tools.fixtures import MEDIA_FIXTURES, media_inputs, write_fixture
from tools.fixtures.fingerprint import fingerprint
from tools.fixtures.folders import Mlx
from tools.reference.media_record import SOFT_STRIDE, Case, pixel_digest

HOT = "large-media-hot"
ORDINARY = [name for name in MEDIA_FIXTURES if name != HOT]
ONE_OF_EACH_SHAPE = ["e-media-mlx8", "large-media-gguf", "unified-media-mlx4"]


def forcing(isa):
    return {"CULET_ISA": isa}


def soft_distances(media, model, name, case, precision, env=None):
    ours = media.stages(model, cases(name)[case], width_of(name), precision, env=env)
    assert list(map(pixel_digest, ours.pictures))[: len(cases(name)[case].images)] == list(
        record(name)[f"{case}/pixels"]
    )
    return distances(ours.soft[::SOFT_STRIDE], record(name)[f"{case}/soft"])


def width_of(name):
    return MEDIA_FIXTURES[name].geometry.hidden


def score(media, model, name, case, precision, *options, env=None):
    vocabulary = MEDIA_FIXTURES[name].geometry.vocab
    arguments = (model, cases(name)[case], vocabulary, "--precision", precision, *options)
    ids, top = media.score(*arguments, env=env)
    assert ids == record(name)[f"{case}/ids"].tolist()
    return top


def edit_config(folder, section, **values):
    config = json.loads((folder / "config.json").read_text())
    config[section].update(values)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("name", MEDIA_FIXTURES)
def test_the_seed_gives_the_encoders_that_were_recorded(checkpoint, name):
    assert fingerprint(checkpoint(name)) == record(name)["fingerprint"], (
        f"the fixture has changed; run python -m tools.reference.record_media {name}"
    )


@pytest.mark.parametrize("name", ORDINARY)
def test_pixels_and_soft_tokens_match_transformers(media, checkpoint, name, record_property):
    exact, fast = (soft_distances(media, checkpoint(name), name, "mixed", p) for p in PRECISIONS)
    record_property("exact_distance", exact.max())
    record_property("fast_distance", fast.max())
    assert exact.max() <= EXACT_SOFT_BOUND
    assert fast.max() <= fast_soft_bound(name)


@pytest.mark.slow
@pytest.mark.parametrize("isa", ISAS, indirect=True)
@pytest.mark.parametrize("name", ONE_OF_EACH_SHAPE)
def test_every_instruction_set_gives_those_soft_tokens(media, checkpoint, name, isa):
    for precision, bound in zip(PRECISIONS, (EXACT_SOFT_BOUND, fast_soft_bound(name)), strict=True):
        apart = soft_distances(media, checkpoint(name), name, "mixed", precision, forcing(isa))
        assert apart.max() <= bound


@pytest.mark.heavy
@pytest.mark.parametrize("name", ORDINARY)
def test_ids_and_log_probabilities_match_transformers(
    media, checkpoint, name, usual_isa, record_property
):
    exact, fast = (score(media, checkpoint(name), name, "mixed", p) for p in PRECISIONS)
    reference = recorded_top(name, "mixed")
    record_property("largest_difference", assert_within(exact, reference, MEDIA_EXACT_BOUND))
    record_property("mean_kl", divergence := mean_kl(exact, fast))
    assert 0 < divergence <= kl_bound(name, usual_isa)


@pytest.mark.parametrize("name", [name for name in ORDINARY if "flat" in cases(name)])
def test_a_flat_colour_gets_a_normal_answer(media, checkpoint, name, usual_isa):
    exact, fast = (score(media, checkpoint(name), name, "flat", p) for p in PRECISIONS)
    assert_within(exact, recorded_top(name, "flat"), MEDIA_EXACT_BOUND)
    assert mean_kl(exact, fast) <= kl_bound(name, usual_isa)


@pytest.mark.parametrize(
    "name", ["unified-media-bf16", pytest.param("large-media-gguf", marks=pytest.mark.heavy)]
)
def test_a_block_longer_than_the_chunk_and_the_window_matches_the_reference_mask(
    media, checkpoint, name
):
    ours = score(media, checkpoint(name), name, "1120", "exact", "--chunk", 512)
    assert len(ours.ids) > 1024
    assert_within(ours, recorded_top(name, "1120"), MEDIA_EXACT_BOUND)


def test_a_missing_overlay_is_noticed_at_the_first_slot(media, tmp_path):
    name = "unified-media-bf16"
    model = write_fixture(name, tmp_path)
    edit_config(model, "text_config", use_bidirectional_attention=None)
    apart = differences(score(media, model, name, "flat", "exact"), recorded_top(name, "flat"))
    slot = json.loads((model / "config.json").read_text())["image_token_id"]
    assert (apart > MEDIA_EXACT_BOUND).argmax() == (record(name)["flat/ids"] == slot).argmax()


@pytest.mark.heavy
def test_a_pooler_input_near_2300_and_a_bias_near_54000_stay_in_float32(
    media, checkpoint, record_property
):
    exact, fast = (soft_distances(media, checkpoint(HOT), HOT, "image", p) for p in PRECISIONS)
    record_property("exact_distance", exact.max())
    record_property("fast_distance", fast.max())
    assert exact.max() <= EXACT_SOFT_BOUND
    assert fast.max() <= fast_soft_bound(HOT)


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_a_chirp_matches_after_mel_subsampling_and_each_layer(media, tmp_path, layers):
    name = "e-media-f32"
    model = write_fixture(name, tmp_path)
    edit_config(model, "audio_config", num_hidden_layers=layers)
    ours = media.stages(model, Case(sound=media_inputs.chirp()), width_of(name))
    np.testing.assert_allclose(ours.mels[0], record(name)["chirp/mel"], rtol=0, atol=2e-6)
    apart = distances(ours.soft, record(name)[f"chirp/soft after {layers} layers"])
    assert apart.max() <= EXACT_SOFT_BOUND


@pytest.mark.parametrize("name", ["e-media-f32", "moe-media-bf16", "unified-media-bf16"])
def test_safetensors_mlx_and_gguf_give_the_same_soft_tokens(
    culet, media, checkpoint, tmp_path, name
):
    fixture, source, converted = MEDIA_FIXTURES[name], checkpoint(name), tmp_path / "model.gguf"
    culet.run("convert", "-m", source, "-o", converted, "-t", 1)
    unquantised = Mlx(8, overrides={"": None}, dtype=fixture.container.dtype)
    (tmp_path / "mlx").mkdir()
    mlx = unquantised.write(name, fixture.geometry, tmp_path / "mlx")
    case = Case([media_inputs.images()[0]], sound=cases(name)["mixed"].sound)
    original, *others = (
        media.stages(model, case, width_of(name)).soft for model in (source, mlx, converted)
    )
    for soft in others:
        np.testing.assert_array_equal(soft, original)


@pytest.mark.parametrize(
    ("precision", "key", "value"), [("exact", "rms_norm_eps", 1e-4), ("fast", "rope_theta", 1e4)]
)
def test_a_planted_fault_in_a_tower_fails_its_bound(media, tmp_path, precision, key, value):
    name = "e-media-f32"
    model = write_fixture(name, tmp_path)
    change = {key: value}
    if key == "rope_theta":
        change = {"rope_parameters": {"rope_type": "default", **change}}
    edit_config(model, "vision_config", **change)
    bound = EXACT_SOFT_BOUND if precision == "exact" else fast_soft_bound(name)
    assert soft_distances(media, model, name, "flat", precision).max() > bound
