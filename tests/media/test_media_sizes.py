"""Token counts, which must follow from sizes alone."""

import pytest

from tools.reference.preprocessing_record import BUDGETS, QWEN_SIDE, SAMPLE_COUNTS

# The table of docs/media.md, and shapes at the edges of the rule.
PICTURE_TOKENS = {
    (1, 1): [64, 121, 256, 529, 1089],
    (224, 224): [64, 121, 256, 529, 1089],
    (640, 480): [63, 130, 266, 540, 1064],
    (1280, 720): [66, 120, 264, 527, 1100],
    (1920, 1080): [66, 120, 264, 527, 1100],
    (1500, 1000): [60, 126, 260, 532, 1080],
    (2480, 3508): [63, 126, 266, 532, 1092],
    (1000, 700): [70, 126, 280, 532, 1120],
    (3000, 100): [45, 128, 273, 516, 1098],
    (5000, 10): [70, 140, 280, 529, 748],
}


@pytest.mark.parametrize("size", PICTURE_TOKENS)
def test_pictures_have_the_tokens_of_the_table(media, size):
    fits = media.ask("sizes", [[*size, budget] for budget in BUDGETS]).fits
    assert [tokens for _, _, tokens in fits] == PICTURE_TOKENS[size]


def test_the_references_rounding_is_kept_where_it_loses_tokens(media):
    fits = media.ask("sizes", [[1000, 700, 280], [1300, 910, 280]]).fits
    assert fits == [[960, 672, 280], [912, 624, 247]]


def test_gemmas_sizes_are_those_of_transformers(media, reference):
    rows = reference["gemma sizes"].tolist()
    fits = media.ask("sizes", [row[:3] for row in rows]).fits
    assert fits == [[w, h, w * h // 48**2] for *_, w, h in rows]


def test_qwens_sizes_are_those_of_transformers(media, reference):
    rows = reference["qwen sizes"].tolist()
    fits = media.ask("sizes", [[*row[:2], QWEN_SIDE, *row[2:4]] for row in rows]).fits
    assert fits == [[w, h, w * h // QWEN_SIDE**2] for *_, w, h in rows]


@pytest.mark.parametrize(
    ("samples", "counts"),
    [
        (160, [0, 0, 1]),
        (161, [1, 1, 1]),
        (801, [5, 2, 2]),
        (16000, [99, 25, 25]),
        (16160, [100, 25, 26]),
        (16161, [101, 26, 26]),
        (160000, [999, 250, 250]),
        (480000, [2999, 750, 750]),
    ],
)
def test_mel_frames_and_the_tokens_of_both_audio_encoders(media, samples, counts):
    assert media.ask("audio_tokens", samples).counts == counts


def test_sound_has_as_many_frames_as_in_transformers(media, reference):
    frames, _, raw = zip(*(media.ask("audio_tokens", n).counts for n in SAMPLE_COUNTS), strict=True)
    assert list(frames) == reference["mel frames"].tolist()
    assert list(raw) == reference["raw tokens"].tolist()
