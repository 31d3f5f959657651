"""HDR and wide gamuts. zimg and Little CMS convert ordinary colours, which must come back."""

import io
import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from tests.media.media_files import VP9, film, require_zscale

COLOURS = [(220, 40, 40), (40, 180, 60), (50, 80, 220), (225, 170, 140), (30, 30, 30)]
COLOURS += [(128, 128, 128), (255, 255, 255)]
BAR = 32
BARS = np.array(COLOURS, np.uint8).repeat(BAR, axis=0)[None].repeat(64, axis=0)
# A wide gamut's rounding grows several times in the weakest channel of a strong colour.
SLACK = 6
PQ, HLG = "smpte2084", "arib-std-b67"
HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:qp=4"


@pytest.fixture(autouse=True, scope="module")
def has_zimg():
    require_zscale()


def middles(pixels):
    return pixels[len(pixels) // 2, BAR // 2 :: BAR].astype(int)


def converted(transfer, white=203, primaries="bt2020", source="bt709", layout="yuv420p10le"):
    """`white` is in cd/m². Without `agamma=0`, zimg applies HLG's gamma to each channel apart."""
    matrix = "gbr" if layout.startswith("gbr") else "bt2020nc:r=tv"
    return (
        f"-vf format=gbrp,zscale=tin={source}:pin=bt709:min=gbr:rin=pc:agamma=0:npl={white}"
        f":t={transfer}:p={primaries}:m={matrix},format={layout}"
    )


def test_films_in_hdr_or_a_wide_gamut_have_their_true_colours(media, tmp_path):
    outputs = {
        f"{transfer}-{white}.mov": f"{converted(transfer, white)} {HEVC}"
        for transfer in (PQ, HLG)
        for white in (100, 150, 203)
    }
    outputs |= {
        "hlg.webm": f"{converted(HLG)} {VP9} -pix_fmt yuv420p10le -lossless 1",
        "wide.mp4": f"{converted('bt709')} {HEVC}",
        "p3.mp4": f"{converted('bt709', primaries='smpte432')} {HEVC}",
    }
    film(tmp_path, np.stack([BARS, BARS]), 10, outputs)
    for name in outputs:
        seen = middles(media.ask("video", tmp_path / name).pictures[0])
        assert np.abs(seen - COLOURS).max() <= SLACK, (name, seen)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_highlights_stay_apart_and_keep_their_hue(media, tmp_path, transfer):
    nits = np.array([20, 50, 100, 203, 400, 700, 1000])
    greys = np.rint(255 * (nits / 1000) ** (1 / 2.4))[:, None].repeat(3, axis=1)
    bars = np.array([*greys, (255, 128, 0)], np.uint8).repeat(BAR, axis=0)[None].repeat(64, axis=0)
    film(tmp_path, bars[None], 10, {"a.mp4": f"{converted(transfer, 1000)} {HEVC}"})
    *seen, orange = middles(media.ask("video", tmp_path / "a.mp4").pictures[0])
    levels = np.array(seen)[:, 1]
    assert levels[:3] == pytest.approx(255 * (nits[:3] / 203) ** (1 / 2.4), abs=2)
    assert np.diff(levels).min() >= 2
    assert levels[3] >= 220
    assert levels[-1] >= 250
    assert orange[:2] == pytest.approx([255, 128], abs=3)


@pytest.mark.parametrize(
    ("transfer", "primaries", "codes"),
    [(PQ, "bt2020", (16, 9)), (HLG, "bt2020", (18, 9)), ("iec61966-2-1", "smpte432", (13, 12))],
)
def test_so_have_stills(media, tmp_path, transfer, primaries, codes):
    filters = converted(transfer, 203, primaries, "iec61966-2-1", "gbrp16le")
    film(tmp_path, BARS[None], 1, {"deep": f"{filters} -pix_fmt rgb48le -f rawvideo"})
    still = pillow_heif.from_bytes("RGB;16", BARS.shape[1::-1], (tmp_path / "deep").read_bytes())
    tags = {"transfer_characteristics": codes[0], "color_primaries": codes[1]}
    for tile in (0, 64):
        still.save(tmp_path / "a.heic", quality=-1, matrix_coefficients=9, tile_size=tile, **tags)
        seen = middles(media.ask("picture", tmp_path / "a.heic").pictures[0])
        assert np.abs(seen - COLOURS).max() <= SLACK, seen


def test_so_has_an_avif_in_pq(media, tmp_path):
    filters = converted(PQ, source="iec61966-2-1")
    tags = f"-color_trc {PQ} -color_primaries bt2020 -colorspace bt2020nc"
    film(tmp_path, BARS[None], 1, {"a.avif": f"{filters} {tags} -crf 0"})
    seen = middles(media.ask("picture", tmp_path / "a.avif").pictures[0])
    assert np.abs(seen - COLOURS).max() <= SLACK, seen


def display_p3():
    """sRGB's profile with other colorants, as an iPhone's is."""
    data = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    colorants = {
        b"rXYZ": (0.51512, 0.24120, -0.00105),
        b"gXYZ": (0.29198, 0.69225, 0.04189),
        b"bXYZ": (0.15710, 0.06657, 0.78407),
    }
    for tag, values in colorants.items():
        (at,) = struct.unpack_from(">I", data, data.index(tag) + 4)
        struct.pack_into(">3i", data, at + 8, *(round(65536 * value) for value in values))
    return bytes(data)


def test_an_icc_profile_is_applied_unless_it_is_damaged(media, tmp_path):
    profile = display_p3()
    srgb = ImageCms.createProfile("sRGB")
    wide = ImageCms.profileToProfile(Image.fromarray(BARS), srgb, io.BytesIO(profile))
    stored = middles(np.asarray(wide))
    assert np.abs(stored - COLOURS).max() > 30
    for content, wanted in ((profile, COLOURS), (profile[:140], stored)):
        wide.info["icc_profile"] = content
        wide.save(tmp_path / "a.avif", quality=100)
        pillow_heif.from_pillow(wide).save(tmp_path / "a.heic", quality=-1, tile_size=64)
        for name in ("a.avif", "a.heic"):
            seen = middles(media.ask("picture", tmp_path / name).pictures[0])
            assert np.abs(seen - wanted).max() <= SLACK, (name, seen)
