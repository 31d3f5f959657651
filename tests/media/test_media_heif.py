"""HEIC and AVIF, against the pictures that were encoded and against Pillow's libavif."""

import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from tests.media.media_files import ask_within_estimate, cut_short, frame_number, numbered_frames

CORNERS = np.array([[(220, 40, 40), (40, 200, 60)], [(50, 60, 210), (230, 220, 90)]], np.uint8)
SOURCE = Image.fromarray(CORNERS).resize((131, 77), Image.Resampling.BILINEAR)
ORIENTATION = 274
SUFFIXES = ["heic", "avif"]


def save(image, path, **options):
    if path.suffix == ".avif":
        image.save(path, **{"quality": 95, "speed": 10, **options})
    else:
        fast = {"preset": "ultrafast"}
        pillow_heif.from_pillow(image).save(path, **{"quality": 90, "enc_params": fast, **options})
    return path


def check(media, path, wanted):
    answer = media.ask("picture", path)
    assert answer.pictures[0].shape == np.shape(wanted)
    assert np.abs(answer.pictures[0].astype(int) - wanted).mean() < 1.5
    assert not answer.notices
    assert not answer.has_more


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        *[(suffix, mode, {}) for suffix in SUFFIXES for mode in ("RGB", "L")],
        ("heic", "RGB", {"chroma": 444}),
        ("heic", "RGB", {"chroma": 444, "matrix_coefficients": 0}),
        ("heic", "RGB", {"matrix_coefficients": 1, "full_range_flag": 0}),
        ("heic", "RGB", {"tile_size": 64}),
        ("heic", "RGB", {"thumbnails": [32]}),
        ("avif", "RGB", {"subsampling": "4:2:2"}),
        ("avif", "RGB", {"subsampling": "4:4:4"}),
        ("avif", "RGB", {"range": "limited"}),
    ],
    ids=str,
)
def test_the_pixels_are_those_that_were_encoded(media, tmp_path, suffix, mode, options):
    image = SOURCE.convert(mode)
    check(media, save(image, tmp_path / f"a.{suffix}", **options), image.convert("RGB"))


@pytest.mark.parametrize("options", [{}, {"tile_size": 64}], ids=str)
def test_ten_bits_become_eight(media, tmp_path, options):
    deep = np.asarray(SOURCE).astype("<u2") * 257
    pillow_heif.from_bytes("RGB;16", SOURCE.size, deep.tobytes()).save(
        tmp_path / "a.heic", quality=90, **options
    )
    assert pillow_heif.open_heif(tmp_path / "a.heic").info["bit_depth"] == 10
    check(media, tmp_path / "a.heic", SOURCE)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(
    ("suffix", "options"), [("avif", {}), ("heic", {}), ("heic", {"tile_size": 64})], ids=str
)
def test_it_is_turned_upright_once(media, tmp_path, suffix, options, orientation):
    """Both writers turn the EXIF tag into the format's own boxes."""
    tagged = SOURCE.copy()
    tagged.getexif()[ORIENTATION] = orientation
    path = save(SOURCE, tmp_path / f"a.{suffix}", exif=tagged.getexif().tobytes(), **options)
    assert b"irot" in path.read_bytes() or b"imir" in path.read_bytes()
    check(media, path, ImageOps.exif_transpose(tagged))


def test_a_crop_may_lie_anywhere(media, tmp_path):
    path = save(SOURCE, tmp_path / "a.heic")  # Of 132 x 78, with a crop to its odd sides.
    data = bytearray(path.read_bytes())
    struct.pack_into(">8i", data, data.index(b"clap") + 4, 100, 1, 60, 1, 14, 1, -10, 2)
    path.write_bytes(data)
    check(media, path, SOURCE.crop((30, 4, 130, 64)))


def test_of_several_pictures_the_main_one_is_taken(media, tmp_path):
    burst = pillow_heif.from_pillow(ImageOps.mirror(SOURCE))
    burst.add_from_pillow(SOURCE)
    burst.save(tmp_path / "a.heic", primary_index=1, quality=90)
    answer = media.ask("picture", tmp_path / "a.heic")
    assert np.abs(answer.pictures[0].astype(int) - SOURCE).mean() < 1.5
    assert "main one of its 2 pictures" in answer.notices


def with_second_targets(data):
    """As iOS 18 has alpha, thumbnails and metadata also refer to an item that is no picture."""

    def box_at(mark):
        start = data.index(mark) - 4
        return start, start + int.from_bytes(data[start : start + 4])

    (meta, meta_end), (start, end) = box_at(b"meta"), box_at(b"iref")
    references = list(struct.iter_unpack(">I4s3H", data[start + 12 : end]))
    assert {reference[1] for reference in references} == {b"auxl", b"thmb", b"cdsc"}
    exif = next(source for _, kind, source, _, _ in references if kind == b"cdsc")
    longer = data[start + 4 : start + 12] + b"".join(
        struct.pack(">I4s4H", 16, kind, source, 2, exif, target)
        for _, kind, source, _, target in references
    )
    content = data[meta + 4 : start] + (4 + len(longer)).to_bytes(4) + longer + data[end:meta_end]
    # Offsets count from the start of the file, so the pixels stay where they are.
    return data[: meta + 4] + b"free" + data[meta + 8 :] + (4 + len(content)).to_bytes(4) + content


def test_the_references_of_ios_18_do_not_stop_an_older_libheif(media, tmp_path):
    veiled = SOURCE.copy()
    veiled.putalpha(128)
    veiled.getexif()[ORIENTATION] = 1
    path = save(veiled, tmp_path / "a.heic", thumbnails=[32], exif=veiled.getexif().tobytes())
    wanted = media.ask("picture", path).pictures[0]
    assert np.abs(wanted.astype(int) - SOURCE).mean() > 20
    path.write_bytes(with_second_targets(path.read_bytes()))
    check(media, path, wanted)


def test_an_animation_is_a_picture_and_a_video_but_a_still_is_no_video(media, tmp_path):
    first, *rest = map(Image.fromarray, numbered_frames(5)[1:])
    path = save(first, tmp_path / "a.avif", append_images=rest, duration=500)
    answer = media.ask("picture", path)
    assert (frame_number(answer.pictures[0]), answer.has_more) == (1, True)
    assert list(map(frame_number, media.ask("video", path).pictures)) == [1, 2, 3, 4]
    assert "found a picture" in media.refusal("video", save(SOURCE, tmp_path / "still.heic"))


@pytest.mark.parametrize("options", [{}, {"tile_size": 512}], ids=str)
def test_a_large_one_is_scaled_down_within_its_estimate(fresh_media, tmp_path, options):
    fresh_media.ask("picture", save(SOURCE, tmp_path / "small.heic", tile_size=64))
    large = SOURCE.resize((4201, 2469), Image.Resampling.BILINEAR)
    answer = ask_within_estimate(fresh_media, save(large, tmp_path / "a.heic", **options))
    assert answer.decoder_bytes < (5 if options else 10) * large.width * large.height
    wanted = SOURCE.resize(answer.pictures[0].shape[1::-1], Image.Resampling.BILINEAR)
    assert np.abs(answer.pictures[0].astype(int) - wanted).mean() < 1.5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_bytes_after_the_end_do_not_matter_but_a_missing_end_does(media, tmp_path, suffix):
    path = save(SOURCE, tmp_path / f"a.{suffix}")
    for share in (0.05, 0.2, 0.5, 0.97):
        assert "truncated" in media.refusal("picture", cut_short(path, tmp_path, share))
    path.write_bytes(path.read_bytes() + b"a phone's own notes, SEFT")
    check(media, path, SOURCE)


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        ((14492, 14492), "14492x14492 pixels, over the limit of 210 million"),
        ((1_000_001, 1), "1000000 a side"),
        ((0, 0), "no size"),
        ((200, 77), "damaged"),
    ],
)
def test_the_limits_on_size_hold(media, tmp_path, size, cause):
    path = save(SOURCE, tmp_path / "a.avif")
    data = bytearray(path.read_bytes())
    struct.pack_into(">II", data, data.index(b"ispe") + 8, *size)
    path.write_bytes(data)
    assert cause in media.refusal("picture", path)


def test_they_hold_for_a_tile_too(media, tmp_path):
    path = save(SOURCE, tmp_path / "a.heic", tile_size=64)
    tile, huge = (b"ispe" + struct.pack(">3I", 0, side, side) for side in (64, 20000))
    path.write_bytes(path.read_bytes().replace(tile, huge))
    assert "a part of the picture has 400000000 pixels" in media.refusal("picture", path)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_anywhere_gives_a_picture_or_an_error(media, tmp_path, suffix):
    media.survives("picture", save(SOURCE, tmp_path / f"a.{suffix}"), 200)
