"""Pictures as people have them, against Pillow, which the reference opens them with."""

import base64
import os
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.media.media_files import ask_within_estimate, cut_short, ffmpeg
from tools.fixtures.media_inputs import picture, write_png
from tools.reference.media_record import pixel_digest
from tools.reference.preprocessing_record import RESIZES, noise

SOURCE = Image.fromarray(picture("formats", 131, 77))
ALPHA = Image.fromarray(noise(131, 77)[..., 0])
SUFFIXES = ["jpg", "png", "webp", "gif", "bmp", "tiff"]
ORIENTATION = 274


def in_mode(mode):
    image = SOURCE.convert(mode)
    if mode.endswith("A"):
        image.putalpha(255)
    return image


def save(image, path, **options):
    image.save(path, **options)
    return path


def as_the_reference_sees(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def decode(media, path):
    return media.ask("picture", path).pictures[0]


@pytest.mark.parametrize(("index", "case"), list(enumerate(RESIZES)), ids=str)
def test_the_resize_has_the_bits_of_transformers(media, reference, tmp_path, index, case):
    width, height, budget = case
    path = save(Image.fromarray(noise(width, height)), tmp_path / "noise.bmp")
    resized = media.ask("picture", path, budget=budget).pictures[0]
    assert pixel_digest(resized) == reference["pixels"][index]


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        ("jpg", "RGB", {}),
        ("jpg", "RGB", {"subsampling": 0, "quality": 95}),
        ("jpg", "RGB", {"subsampling": 1, "restart_marker_rows": 1}),
        ("jpg", "RGB", {"progressive": True}),
        ("jpg", "RGB", {"keep_rgb": True}),
        ("jpg", "RGB", {"icc_profile": bytes(100_000), "comment": b"\xff\xda"}),
        ("jpg", "L", {}),
        ("jpg", "CMYK", {}),
        ("mpo", "RGB", {"save_all": True, "append_images": [ALPHA]}),
        *[("png", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        ("webp", "RGB", {}),
        ("webp", "RGBA", {}),
        ("webp", "RGB", {"lossless": True}),
        ("webp", "RGBA", {"lossless": True, "exact": True}),
        ("gif", "P", {}),
        ("gif", "L", {"interlace": False}),
        *[("bmp", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
        *[("tiff", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[
            ("tiff", "RGB", {"compression": name})
            for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits")
        ],
        ("tiff", "RGB", {"compression": "jpeg"}),
        ("tiff", "RGB", {"big_tiff": True}),
        ("tiff", "1", {"compression": "group4"}),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else value,
)
def test_pixels_are_pillows(media, tmp_path, suffix, mode, options):
    path = save(in_mode(mode), tmp_path / f"picture.{suffix}", **options)
    np.testing.assert_array_equal(decode(media, path), as_the_reference_sees(path))


@pytest.mark.parametrize("suffix", ["jpg", "tiff"])
def test_black_ink_darkens_the_other_three(media, tmp_path, suffix):
    inks = Image.merge("CMYK", [*SOURCE.split(), ALPHA])
    path = save(inks, tmp_path / f"print.{suffix}")
    difference = decode(media, path).astype(int) - as_the_reference_sees(path)
    assert np.abs(difference).max() <= (0 if suffix == "jpg" else 1)


def test_sixteen_bits_become_eight(media, tmp_path):
    """Pillow clips 16-bit grey to white, so the values themselves are the oracle."""
    colour = np.asarray(SOURCE).astype("<u2") << 8 | noise(*SOURCE.size)
    outputs = {"deep.png": "", "interlaced.png": "-flags +ildct", "deep.tiff": ""}
    ffmpeg(tmp_path, "-f rawvideo -pix_fmt rgb48le -s 131x77 -i -", outputs, colour.tobytes())
    for name in ("deep.png", "interlaced.png"):
        np.testing.assert_array_equal(decode(media, tmp_path / name), SOURCE)
    np.testing.assert_array_equal(decode(media, tmp_path / "deep.tiff"), np.rint(colour / 257))
    for name in ("grey.png", "grey.tiff"):
        path = save(Image.fromarray(colour[..., 0].copy()), tmp_path / name)
        np.testing.assert_array_equal(decode(media, path), SOURCE.getchannel(0).convert("RGB"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_all_eight_exif_orientations_are_applied(media, tmp_path, suffix):
    seen = set()
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ORIENTATION] = orientation
        path = save(SOURCE, tmp_path / f"turned.{suffix}", exif=exif, lossless=True)
        pixels = decode(media, path)
        np.testing.assert_array_equal(pixels, as_the_reference_sees(path))
        seen.add(pixel_digest(pixels))
    assert len(seen) == 8


@pytest.mark.parametrize("entry", [b"\0\3\0\0\0\1\0\6\0\0", b"\0\4\0\0\0\1\0\0\0\6"])
@pytest.mark.parametrize("count", [b"\0\1", b"\0\x09"])
def test_an_orientation_may_be_long_or_in_a_directory_that_is_cut(media, tmp_path, entry, count):
    exif = b"Exif\0\0MM\0*\0\0\0\x08" + count + b"\x01\x12" + entry
    path = save(SOURCE, tmp_path / "odd.png", exif=exif)
    np.testing.assert_array_equal(decode(media, path), np.rot90(SOURCE, -1))


def test_damaged_exif_leaves_the_picture_as_stored(media, tmp_path):
    path = save(SOURCE, tmp_path / "odd.jpg", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    plain = save(SOURCE, tmp_path / "plain.jpg")
    np.testing.assert_array_equal(decode(media, path), decode(media, plain))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_extension_and_bytes_after_the_end_do_not_matter(media, tmp_path, suffix):
    path = save(SOURCE, tmp_path / f"true.{suffix}")
    other = tmp_path / ("fälsch %d.png" if suffix == "jpg" else "fälsch %d.jpg")
    other.write_bytes(path.read_bytes() + b"\0\0\0\x18ftypmp42, as in a motion photo")
    np.testing.assert_array_equal(decode(media, other), decode(media, path))


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tiff"])
def test_of_several_frames_or_pages_the_first_is_taken(media, tmp_path, suffix):
    more = {"save_all": True, "append_images": [ImageOps.mirror(SOURCE)]}
    path = save(SOURCE, tmp_path / f"many.{suffix}", lossless=True, **more)
    answer = media.ask("picture", path)
    np.testing.assert_array_equal(answer.pictures[0], as_the_reference_sees(path))
    assert answer.has_more
    assert not media.ask("picture", save(SOURCE, tmp_path / f"one.{suffix}")).has_more


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_a_data_url_is_its_file(media, tmp_path, encode):
    text = encode(save(SOURCE, tmp_path / "a.png").read_bytes()).decode()
    for data in (text, text.rstrip("=\n")):
        np.testing.assert_array_equal(decode(media, f"data:image/jpeg;base64,{data}"), SOURCE)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("data:image/png,abc", "base64,DATA"),
        ("data:;base64,ab*d", "character 3"),
        ("data:;base64,ab==cd", "character 3"),
        ("data:;base64,ab\ncé", "character 5"),
        pytest.param("data:;base64," + "abcd\n" * 2000 + "a\0", "character 10002", id="long"),
        ("data:;base64,", "empty"),
    ],
)
def test_a_bad_data_url_is_refused(media, url, cause):
    assert cause in media.refusal("picture", url)


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        *[(suffix, {}) for suffix in SUFFIXES],
        ("jpg", {"progressive": True}),
        ("webp", {"lossless": True}),
        ("tiff", {"compression": "tiff_lzw"}),
    ],
)
def test_a_truncated_picture_is_refused(media, tmp_path, suffix, options):
    path = save(SOURCE, tmp_path / f"whole.{suffix}", **options)
    for share in (0.01, 0.1, 0.5, 0.97):
        assert "truncated" in media.refusal("picture", cut_short(path, tmp_path, share))


@pytest.mark.parametrize("action", ["picture", "video", "sound", "pdf"])
def test_what_is_empty_missing_a_folder_or_text_is_refused(media, tmp_path, action):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("Dear reader,\n" * 100)
    assert "the file is empty" in media.refusal(action, tmp_path / "empty")
    assert "No such file" in media.refusal(action, tmp_path / "absent")
    assert "found a folder" in media.refusal(action, tmp_path)
    assert "expected a" in media.refusal(action, tmp_path / "text")


@pytest.mark.parametrize(
    ("start", "advice"),
    [
        (b"%PDF-1.7\n", "--pdf"),
        (b"\0\0\0\x18ftypisom", "--video"),
        (b"<svg>", "SVG"),
    ],
)
def test_another_kind_of_file_is_named(media, tmp_path, start, advice):
    (tmp_path / "a.jpg").write_bytes(start + bytes(100))
    assert advice in media.refusal("picture", tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("suffix", "mark", "offset", "layout"),
    [
        ("png", b"IHDR", 4, ">II"),
        ("jpg", b"\xff\xc0", 5, ">HH"),
        ("gif", b"GIF", 6, "<HH"),
        ("bmp", b"BM", 18, "<ii"),
    ],
)
def test_too_many_pixels_are_refused_by_the_header(media, tmp_path, suffix, mark, offset, layout):
    path = save(SOURCE, tmp_path / f"huge.{suffix}")
    data = bytearray(path.read_bytes())
    for side, cause in (
        (14492, "14492x14492 pixels, over the limit of 210 million"),
        (0, "no size"),
    ):
        struct.pack_into(layout, data, data.index(mark) + offset, side, side)
        path.write_bytes(data)
        assert cause in media.refusal("picture", path)


@pytest.mark.parametrize("size", [(1, 1_000_001), (1_000_001, 1)])
def test_a_thin_picture_whose_resize_would_fill_memory_is_refused(media, tmp_path, size):
    path = save(Image.new("1", size), tmp_path / "thread.tiff")
    assert "1000000 a side" in media.refusal("picture", path)


def test_a_raw_files_thumbnail_is_not_taken_for_the_picture(media, tmp_path):
    is_reduced, children = 254, 330
    path = save(
        SOURCE, tmp_path / "camera.dng", format="tiff", tiffinfo={is_reduced: 1, children: 8}
    )
    assert "raw file" in media.refusal("picture", path)


def test_a_jpeg_of_108_million_pixels_is_decoded_scaled_down(fresh_media, tmp_path):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    huge = SOURCE.convert("L").resize((12001, 9001), Image.Resampling.NEAREST)
    answer = ask_within_estimate(fresh_media, save(huge, tmp_path / "a.jpg", exif=exif))
    assert answer.decoder_bytes < 50 << 20
    height, width, _ = answer.pictures[0].shape
    wanted = np.rot90(huge.resize((height, width), Image.Resampling.BICUBIC), -1)
    assert np.abs(answer.pictures[0][..., 0].astype(int) - wanted).mean() < 1


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        ("jpg", "RGB", {}),
        ("jpg", "RGB", {"progressive": True, "subsampling": 0}),
        ("png", "RGBA", {"compress_level": 1}),
        ("tiff", "RGBA", {}),
    ],
    ids=str,
)
def test_a_decoder_takes_no_more_than_its_estimate(fresh_media, tmp_path, suffix, mode, options):
    fresh_media.ask("picture", save(SOURCE, tmp_path / f"small.{suffix}"))  # Loads the library.
    large = in_mode(mode).resize((3000, 2000), Image.Resampling.NEAREST)
    ask_within_estimate(fresh_media, save(large, tmp_path / f"large.{suffix}", **options))


def test_too_many_bytes_are_refused_unread(media, tmp_path):
    path = write_png(tmp_path / "heavy.png", noise(8, 8))
    os.truncate(path, (512 << 20) + 1)
    assert "over the limit of 512" in media.refusal("picture", path)


def test_a_tiff_of_floats_is_refused_with_a_remedy(media, tmp_path):
    path = save(SOURCE.convert("F"), tmp_path / "depth.tiff")
    assert "PNG or JPEG" in media.refusal("picture", path)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damage_anywhere_gives_a_picture_or_an_error(media, tmp_path, suffix):
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    media.survives("picture", save(SOURCE, tmp_path / f"a.{suffix}", exif=exif), 200)
