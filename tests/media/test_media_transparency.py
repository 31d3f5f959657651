"""What is drawn on a transparent ground stays visible."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests.media.media_files import ffmpeg
from tools.fixtures.media_inputs import picture
from tools.reference.preprocessing_record import noise

SIDE = 64
BLACK, WHITE, YELLOW, NAVY = (0, 0, 0), (255, 255, 255), (255, 255, 0), (0, 0, 128)


def strokes(*colours):
    """A bar of each. The ground hides the first one's colour, so alpha alone draws that."""
    pixels = np.full((SIDE, SIDE, 4), (*colours[0], 0), np.uint8)
    for index, colour in enumerate(colours):
        pixels[8:-8, 16 * index + 8 : 16 * index + 16] = (*colour, 255)
    return Image.fromarray(pixels)


def over(ground, image):
    under = Image.new("RGBA", image.size, (ground, ground, ground, 255))
    return np.asarray(Image.alpha_composite(under, image.convert("RGBA")).convert("RGB"), int)


def seen(media, path):
    answer = media.ask("picture", path)
    assert not answer.notices
    return answer.pictures[0]


def with_palette(image):
    indices = Image.fromarray(np.asarray(image)[..., 3] // 255)
    indices.putpalette(2 * image.getpixel((0, 0))[:3])
    return indices


WRITERS = {
    "rgba.png": lambda image, path: image.save(path),
    "grey.png": lambda image, path: image.convert("LA").save(path),
    "palette.png": lambda image, path: with_palette(image).save(path, transparency=0),
    "keyed.png": lambda image, path: Image.fromarray(over(7, image).astype(np.uint8)).save(
        path, transparency=(7, 7, 7)
    ),
    "palette.gif": lambda image, path: with_palette(image).save(
        path, transparency=0, optimize=False
    ),
    "lossless.webp": lambda image, path: image.save(path, lossless=True),
    "rgba.tiff": lambda image, path: image.save(path),
    "grey.tiff": lambda image, path: image.convert("LA").save(path),
    "palette.tiff": lambda image, path: image.convert("PA").save(path, compression="tiff_lzw"),
    "a.avif": lambda image, path: image.save(path, quality=100),
    "a.heic": lambda image, path: pillow_heif.from_pillow(image).save(path, quality=-1),
}
EACH_INK = pytest.mark.parametrize(("ink", "ground"), [(BLACK, 255), (WHITE, 0)])


@EACH_INK
@pytest.mark.parametrize("name", WRITERS)
def test_black_strokes_show_and_so_do_white_ones(media, tmp_path, name, ink, ground):
    WRITERS[name](strokes(ink), tmp_path / name)
    assert np.abs(seen(media, tmp_path / name) - over(ground, strokes(ink))).max() <= 1


@EACH_INK
def test_so_they_do_in_films_and_at_16_bits(media, tmp_path, ink, ground):
    pictures = {
        "deep.png": "-pix_fmt rgba64be",
        "deep-grey.png": "-pix_fmt ya16be",
        "deep.tiff": "-pix_fmt rgba64le",
        "deep-grey.tiff": "-pix_fmt ya16le",
        "a.bmp": "-pix_fmt bgra",
    }
    films = {
        "a.apng": "",
        "a.gif": "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse",
        "prores.mov": "-c:v prores_ks -pix_fmt yuva444p10le",
        "sticker.webm": "-c:v libvpx-vp9 -pix_fmt yuva420p -lossless 1",
    }
    outputs = {name: f"{options} -frames:v 1" for name, options in pictures.items()} | films
    source = f"-f rawvideo -pix_fmt rgba -s {SIDE}x{SIDE} -i -"
    ffmpeg(tmp_path, source, outputs, 2 * strokes(ink).tobytes())
    for name in outputs:
        answer = media.ask("video" if name in films else "picture", tmp_path / name)
        assert np.abs(answer.pictures[0] - over(ground, strokes(ink))).max() <= 3, name


@pytest.mark.parametrize(
    ("colours", "ground"),
    [([NAVY], 255), ([YELLOW], 0), ([BLACK, WHITE], 128), ([WHITE, BLACK, (128, 128, 128)], 192)],
)
def test_the_ground_is_one_on_which_every_stroke_shows(media, tmp_path, colours, ground):
    strokes(*colours).save(tmp_path / "a.png")
    np.testing.assert_array_equal(seen(media, tmp_path / "a.png"), over(ground, strokes(*colours)))


def test_what_lies_within_an_outline_has_no_say(media, tmp_path):
    sticker = strokes(BLACK)
    sticker.paste(WHITE, (9, 9, 15, SIDE - 9))
    sticker.save(tmp_path / "a.png")
    np.testing.assert_array_equal(seen(media, tmp_path / "a.png"), over(255, sticker))


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_partial_alpha_is_blended_as_pillow_blends_it(media, tmp_path, suffix):
    image = Image.fromarray(picture("veil", 131, 77) // 2)
    image.putalpha(Image.fromarray(noise(131, 77)[..., 0]))
    image.save(tmp_path / f"a.{suffix}", lossless=True)
    assert np.abs(seen(media, tmp_path / f"a.{suffix}") - over(255, image)).max() <= 1


def test_colours_that_were_multiplied_by_alpha_are_not_darkened(media, tmp_path):
    veil = Image.new("RGBA", (SIDE, SIDE), (200, 40, 90, 128))
    veil.save(tmp_path / "a.avif", quality=100, alpha_premultiplied=True)
    Image.frombytes("RGBA", veil.size, veil.convert("RGBa").tobytes()).save(tmp_path / "a.tiff")
    extra_samples = bytes.fromhex("5201 0300 01000000")
    data = (tmp_path / "a.tiff").read_bytes()
    (tmp_path / "a.tiff").write_bytes(data.replace(extra_samples + b"\2", extra_samples + b"\1"))
    for name in ("a.avif", "a.tiff"):
        assert np.abs(seen(media, tmp_path / name) - over(255, veil)).max() <= 2


def test_an_alpha_of_zero_throughout_is_taken_for_none(media, tmp_path):
    colours = picture("screen", SIDE, SIDE)
    Image.fromarray(np.dstack([colours, np.zeros((SIDE, SIDE), np.uint8)])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(seen(media, tmp_path / "a.png"), colours)


def test_a_film_keeps_its_ground_while_that_serves(media, tmp_path):
    frames = [strokes(WHITE), strokes((128, 128, 128)), strokes(BLACK)]
    frames[0].save(tmp_path / "a.webp", append_images=frames[1:], duration=500, lossless=True)
    wanted = list(map(over, [0, 0, 255], frames))
    np.testing.assert_array_equal(media.ask("video", tmp_path / "a.webp").pictures, wanted)
