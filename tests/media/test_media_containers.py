"""Files that were joined byte by byte, or damaged: FFmpeg alone would lose a part in silence."""

import os
import re

import numpy as np
import pytest

from tests.media.media_files import H264, cut_short, film, frame_number, numbered_frames
from tools.fixtures.media_inputs import RATE

SECONDS = 10
FILMS = {
    "plain.mp4": f"{H264} -g 10",
    "fragments.mp4": f"{H264} -g 10 -movflags frag_keyframe+empty_moov",
    "plain.mkv": f"{H264} -g 10 -cluster_time_limit 900",
    "live.mkv": f"{H264} -g 10 -cluster_time_limit 900 -live 1",
    "film.flv": f"{H264} -g 10",
    "film.ts": f"{H264} -g 10",
    "camera.m2ts": f"{H264} -g 10",
    "film.avi": "-c:v mpeg4 -q:v 3 -pix_fmt yuv420p",
    "film.gif": "-pix_fmt gray",
    "film.apng": "",
}
# These can be played one after another, and are.
CHAINED = {
    "sound.ogg": "-c:a libvorbis",
    "sound.flac": "",
    "sound.aac": "-aac_coder fast",
    "sound.mp3": "-write_xing 0 -b:a 64k",
    "sound.ts": "",
}
RECORDINGS = CHAINED | {
    "sound.m4a": "-c:a alac",
    "fragments.m4a": "-c:a alac -frag_duration 1000000 -movflags empty_moov",
    "sound.mka": "-c:a flac",
    "sound.flv": "-c:a pcm_s16le -ar 11025",
    "sound.avi": "-c:a pcm_s16le",
    "sound.wav": "",
    "rf64.wav": "-rf64 always",
    "sound.w64": "",
    "sound.aiff": "",
    "sound.caf": "",
}
# Any bytes are sound in the others; and an MP4's index, or a bare stream's decoder, shows damage.
WITH_RECORDS = [
    *(name for name in FILMS if name not in ("plain.mp4", "film.apng")),
    *("sound.ogg", "sound.ts", "fragments.m4a", "sound.mka", "sound.flv", "sound.avi"),
]
CLUSTER = bytes.fromhex("1F43B675")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    frames = numbered_frames(10 * SECONDS)
    frames[:, -8:] = np.random.default_rng(0).integers(0, 256, frames[:, -8:].shape)
    outputs = {name: f"-map 0 {options}" for name, options in FILMS.items()}
    outputs |= {name: f"-map 1 {options}" for name, options in RECORDINGS.items()}
    noise = f"-f lavfi -i anoisesrc=r={RATE}:d={SECONDS}:seed=1"
    folder = film(tmp_path_factory.mktemp("containers"), frames, 10, outputs, noise)
    return {name: (folder / name).read_bytes() for name in outputs}


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return save


def action(name):
    return "video" if name in FILMS else "sound"


def check_whole(media, name, path):
    answer = media.ask(action(name), path)
    assert not answer.notices
    if name in FILMS:
        assert list(map(frame_number, answer.pictures)) == list(range(0, 10 * SECONDS, 5))
    else:
        assert len(answer.values) / RATE == pytest.approx(SECONDS, abs=0.15)


def without_segment_size(data):
    """As a Matroska file is written to a pipe."""
    at = data.index(bytes.fromhex("18538067")) + 4
    return data[:at] + b"\x01" + b"\xff" * 7 + data[at + 8 :]


def enlarged(data, path):
    """Writes a Matroska file with 300 MiB of filler, which takes no disk, at its segment's end."""
    filler = 300 << 20
    at = data.index(bytes.fromhex("18538067")) + 5
    size = int.from_bytes(data[at : at + 7]) + 9 + filler
    path.write_bytes(
        data[:at] + size.to_bytes(7) + data[at + 7 :] + b"\xec\x01" + filler.to_bytes(7)
    )
    os.truncate(path, path.stat().st_size + filler - 1)
    with path.open("ab") as file:
        file.write(b"\x01")  # An end of zeros has the whole file followed.
    return path


@pytest.mark.parametrize("name", [name for name in FILMS | RECORDINGS if name != "sound.caf"])
def test_a_short_tag_at_the_end_harms_nothing(media, files, saved, name):
    check_whole(media, name, saved(files[name] + b"TAG" + b"a title".ljust(125)))


@pytest.mark.parametrize("name", [name for name in FILMS | RECORDINGS if name not in CHAINED])
def test_joined_files_are_refused(media, files, saved, name):
    assert "joined byte by byte" in media.refusal(action(name), saved(2 * files[name]))


@pytest.mark.parametrize("name", CHAINED)
def test_unless_all_of_them_can_be_heard(media, files, saved, name):
    heard = media.ask("sound", saved(2 * files[name])).values
    assert len(heard) / RATE == pytest.approx(2 * SECONDS, abs=0.3)


@pytest.mark.parametrize("first", ["plain.mp4", "live.mkv", "film.ts", "sound.wav", "sound.ogg"])
@pytest.mark.parametrize("second", ["film.flv", "sound.flac", "sound.mp3"])
def test_the_second_file_may_be_of_another_format(media, files, saved, first, second):
    error = media.refusal(action(first), saved(files[first] + files[second]))
    assert f"another file starts at its byte {len(files[first])}," in error


@pytest.mark.parametrize("first", ["sound.flac", "sound.mp3"])
def test_so_it_may_after_a_stream_that_has_no_container(media, files, saved, first):
    error = media.refusal("sound", saved(files[first] + files["sound.ogg"]))
    assert f"another file starts at its byte {len(files[first])}," in error


def test_so_it_may_after_a_last_chunk(media, files, saved):
    wav = files["sound.wav"] + b"note\2\0\0\0ab"
    wav = b"RIFF" + (len(wav) - 8).to_bytes(4, "little") + wav[8:]
    for first in (wav, files["sound.aiff"]):
        error = media.refusal("sound", saved(first + files["sound.mp3"]))
        assert f"another file starts at its byte {len(first)}," in error


def test_a_page_of_ogg_that_lost_its_mark_is_refused(media, files, saved):
    ogg = bytearray(files["sound.ogg"])
    page = ogg.rindex(b"OggS", 0, len(ogg) // 2)
    ogg[page] = 0
    assert f"damaged near its byte {page} " in media.refusal("sound", saved(ogg))


def test_a_cover_between_joined_songs_is_no_second_file(media, files, saved):
    cover = files["film.apng"][:5000]
    tag = b"ID3\x03\0\0\0\0" + bytes(divmod(len(cover), 128)) + cover
    heard = media.ask("sound", saved(files["sound.mp3"] + tag + files["sound.mp3"])).values
    assert len(heard) / RATE == pytest.approx(2 * SECONDS, abs=0.3)


def test_a_long_end_that_cannot_be_heard_gets_a_warning_unless_it_is_a_tag(media, files, saved):
    answer = media.ask("sound", saved(files["sound.flac"] + files["sound.mp3"]))
    assert "at its end hold no sound" in answer.notices
    check_whole(
        media, "sound.mp3", saved(files["sound.mp3"] + b"cover" * 9000 + b"APETAGEX".ljust(32))
    )


@pytest.mark.parametrize("name", WITH_RECORDS)
def test_damage_in_the_middle_is_refused(media, files, saved, name):
    data = files[name]
    start, end = len(data) * 2 // 5, len(data) * 3 // 5
    for middle in (bytes(end - start), np.random.default_rng(0).bytes(end - start)):
        error = media.refusal(action(name), saved(data[:start] + middle + data[end:]))
        assert "the file is damaged near its byte" in error


@pytest.mark.parametrize("name", [*WITH_RECORDS, "sound.aac", "sound.mp3"])
def test_so_is_a_download_that_left_zeros(media, files, saved, name):
    data = files[name]
    path = saved(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "filled with zeros" in media.refusal(action(name), path)


def test_one_wrong_byte_would_lose_a_page_of_ogg_or_the_rest_of_a_cluster(media, files, saved):
    ogg, mkv = bytearray(files["sound.ogg"]), bytearray(files["plain.mkv"])
    ogg[ogg.rindex(b"OggS", 0, len(ogg) // 2) + 500] ^= 1
    assert "is damaged" in media.refusal("sound", saved(ogg))
    block = mkv.index(b"\xa3", mkv.index(b"\xe7\x82", mkv.index(CLUSTER, len(mkv) // 2)) + 4)
    mkv[block] = 0x93
    assert f"damaged near its byte {block} " in media.refusal("video", saved(mkv))


def test_a_browsers_clusters_state_no_size(media, files, saved):
    first, *clusters = files["live.mkv"].split(CLUSTER)
    widths = (9 - cluster[0].bit_length() for cluster in clusters)
    opened = [b"\xff" + cluster[width:] for cluster, width in zip(clusters, widths, strict=True)]
    check_whole(media, "live.mkv", saved(CLUSTER.join([first, *opened])))
    opened[5] = opened[5][:500] + bytes(2000) + opened[5][2500:]
    assert "is damaged" in media.refusal("video", saved(CLUSTER.join([first, *opened])))


@pytest.mark.parametrize("name", ["live.mkv", "film.flv", "film.ts"])
def test_a_stream_that_broke_off_gives_what_it_holds(media, files, saved, tmp_path, name):
    answer = media.ask("video", cut_short(saved(files[name]), tmp_path), fps=1)
    assert 4 <= len(answer.pictures) <= 6


def test_a_film_that_states_only_its_duration_is_held_to_that(media, files, saved, tmp_path):
    path = cut_short(saved(without_segment_size(files["plain.mkv"])), tmp_path)
    assert "should last 10.0 s" in media.ask("video", path).notices


def test_a_broadcast_may_start_within_a_packet(media, files, saved):
    check_whole(media, "film.ts", saved(b"\xff" * 100 + files["film.ts"]))


def test_a_cameras_clock_is_not_taken_for_the_start_of_packets(media, files, saved):
    idle = (b"G\0\0\0" + b"G\x1f\xff\x10").ljust(192, b"\xff") * 20
    idle += (b"H" + idle[1:192]) * 20
    check_whole(media, "camera.m2ts", saved(idle + files["camera.m2ts"]))


def test_a_broadcast_that_lost_whole_packets_gets_a_warning(media, files, saved):
    data = files["sound.ts"]
    fifth = len(data) // 188 // 5 * 188
    answer = media.ask("sound", saved(data[: 2 * fifth] + data[3 * fifth :]))
    missing = float(re.search(r"gaps of (\S+) s", answer.notices)[1])
    assert missing == pytest.approx(SECONDS - len(answer.values) / RATE, abs=0.15)


def test_a_film_too_large_to_follow_is_still_not_joined_or_damaged_in_silence(
    media, files, tmp_path
):
    data, path = files["plain.mkv"], tmp_path / "large.mkv"
    check_whole(media, "plain.mkv", enlarged(data, path))
    with path.open("ab") as file:
        file.write(data)
    assert "joined byte by byte" in media.refusal("video", path)

    start, end = len(data) * 3 // 10, len(data) * 7 // 10
    enlarged(data[:start] + bytes(end - start) + data[end:], path)
    assert "is damaged" in media.ask("video", path).notices
