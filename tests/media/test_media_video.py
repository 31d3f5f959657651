"""Which frames are taken from a film, and when they are said to be."""

import os
import re
import socket
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.media.media_files import (
    H264,
    HEIGHT,
    VP9,
    WIDTH,
    cut_short,
    ffmpeg,
    film,
    frame_number,
    numbered_frames,
    turned,
)
from tools.reference.preprocessing_record import CLIP_FRAMES

# Each holds the first 100 frames, at 10 a second.
FORMATS = {
    "h264.mp4": f"{H264} -g 30",
    "streamable.mp4": f"{H264} -movflags +faststart",
    "h264.mov": f"{H264} -g 12 -x264-params open-gop=1",
    "vp9.webm": f"{VP9} -g 30",
    "no-duration.webm": "-c:v libvpx -deadline realtime -pix_fmt yuv420p -g 30 -live 1",
    "late-start.mkv": f"{H264} -g 30 -output_ts_offset 1000",
    "animated.gif": "",
    "mpeg4.avi": "-c:v mpeg4 -q:v 3 -pix_fmt yuv420p",
    "broadcast.ts": f"{H264} -g 30",
    "windows.wmv": "-c:v wmv2 -q:v 3",
    "theora.ogv": "-c:v libtheora -q:v 8 -pix_fmt yuv420p",
    "phone.3gp": H264,
    "h264.avi": f"{H264} -g 30",
    "camera.h264": f"{H264} -g 30",
    "disc.vob": "-c:v mpeg2video -q:v 3 -bf 2 -pix_fmt yuv420p",
    "h264.mpg": f"{H264} -g 30 -b:v 400k -maxrate 400k -bufsize 400k -nal-hrd cbr",
    "bare.m2v": "-q:v 3 -bf 2 -pix_fmt yuv420p",
    "vp9.ivf": VP9,
    "any.nut": H264,
    "real.rm": "-q:v 3 -g 1",
    "plain.y4m": "-pix_fmt yuv420p",
    "animated.webp": "-c:v libwebp_anim -lossless 1",
}
RARER_FORMATS = {
    "fragments.mp4": f"{H264} -g 30 -movflags frag_keyframe+empty_moov",
    "hevc.mov": "-c:v libx265 -pix_fmt yuv420p10le -g 30 -x265-params log-level=none",
    "prores.mov": "-c:v prores -pix_fmt yuv422p10le",
    "animated.apng": "",
    "h264.flv": f"{H264} -g 30",
}
# Frames 0 to 19 in the first two seconds, and then one a second up to frame 90.
SLOWING = "-vf select=lt(n\\,20)+not(mod(n\\,10)) -fps_mode vfr -t 10"
HOURS = ["hour.mp4", "hour.mkv", "hour.ts"]
OTHERS = {
    "100s.mp4": f"{H264} -g 50",
    "slowing.mp4": f"{H264} {SLOWING}",
    "slowing.webm": f"{VP9} {SLOWING}",
    "wide-pixels.mp4": f"{H264} -frames:v 3 -vf setsar=2",
    "first-fragment.mp4": f"{H264} -g 10 -movflags frag_keyframe -t 10",
    "two-tracks.mkv": f"-map 0 -map 0 {H264} -filter:v:0 trim=end=1 -t 4",
    "one-frame.mp4": f"{H264} -frames:v 1",
    **{f"{total}.mp4": f"{H264} -frames:v {total}" for total in CLIP_FRAMES[:-1]},
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    outputs = {name: f"{options} -t 10" for name, options in FORMATS.items()} | OTHERS
    return film(tmp_path_factory.mktemp("clips"), numbered_frames(1000), 10, outputs)


def numbers(answer):
    return [frame_number(pixels) for pixels in answer.pictures]


def check_format(media, path):
    for options, wanted in (({}, range(0, 100, 5)), ({"max_frames": 3}, [0, 33, 66])):
        answer = media.ask("video", path, **options)
        assert numbers(answer) == list(wanted)
        assert answer.times == pytest.approx([number / 10 for number in wanted])
    assert (answer.size, answer.seconds) == ([WIDTH, HEIGHT], pytest.approx(10))
    assert not answer.has_sound
    assert not answer.notices


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_frames_at_the_same_times(media, clips, name):
    check_format(media, clips / name)


@pytest.mark.slow
@pytest.mark.parametrize("name", RARER_FORMATS)
def test_so_do_the_rarer_ones(media, tmp_path, name):
    check_format(
        media, film(tmp_path, numbered_frames(100), 10, {name: RARER_FORMATS[name]}) / name
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("studio.mxf", "-q:v 3 -bf 2"),
        ("old.mpg", "-q:v 3 -bf 2"),
        ("tape.dv", "-s 720x576 -sws_flags neighbor"),
        ("camera.hevc", "-preset ultrafast -x265-params log-level=none"),
    ],
)
def test_so_do_those_of_television(media, tmp_path, name, options):
    film(tmp_path, numbered_frames(50), 25, {name: f"{options} -pix_fmt yuv420p"})
    answer = media.ask("video", tmp_path / name)
    assert (numbers(answer), answer.notices) == ([0, 12, 25, 37], "")
    assert answer.times == pytest.approx([0, 0.48, 1, 1.48])
    if name == "studio.mxf":
        assert "truncated" in media.refusal("video", cut_short(tmp_path / name, tmp_path))
        (tmp_path / name).write_bytes(2 * (tmp_path / name).read_bytes())
        assert "joined byte by byte" in media.refusal("video", tmp_path / name)


def test_a_100_s_clip_is_sampled_to_its_end(media, clips):
    answer = media.ask("video", clips / "100s.mp4")
    assert numbers(answer) == [k * 1000 // 32 for k in range(32)]
    assert answer.times == pytest.approx([number / 10 for number in numbers(answer)])
    assert answer.times[-1] == pytest.approx(96.8)


def test_32_frames_are_those_that_transformers_takes(media, clips, reference):
    names = [f"{total}.mp4" for total in CLIP_FRAMES[:-1]] + ["100s.mp4"]
    taken = [numbers(media.ask("video", clips / name, fps=10)) for name in names]
    assert taken == reference["frames"].tolist()


@pytest.mark.parametrize(
    ("fps", "max_frames", "count"),
    [(0.001, 32, 1), (0.7, 32, 7), (0.75, 32, 7), (5, 1024, 50), (240, 1024, 100), (2, 1, 1)],
)
def test_the_count_is_duration_times_rate_within_its_bounds(media, clips, fps, max_frames, count):
    answer = media.ask("video", clips / "h264.mp4", fps=fps, max_frames=max_frames)
    assert numbers(answer) == [k * 100 // count for k in range(count)]


def test_a_film_of_one_frame_gives_it(media, clips):
    answer = media.ask("video", clips / "one-frame.mp4")
    assert (numbers(answer), answer.times) == ([0], [0])


@pytest.mark.parametrize("name", ["slowing.mp4", "slowing.webm"])
def test_a_variable_rate_is_sampled_by_time_and_not_by_count(media, clips, name):
    answer = media.ask("video", clips / name, fps=1)
    assert numbers(answer) == list(range(0, 90, 10))
    assert answer.times == pytest.approx(list(range(9)))


def test_a_gifs_long_last_frame_counts(media, tmp_path):
    first, *rest = map(Image.fromarray, numbered_frames(4))
    first.save(
        tmp_path / "a.gif", save_all=True, append_images=rest, duration=[100, 100, 1800, 2000]
    )
    answer = media.ask("video", tmp_path / "a.gif", fps=0.5)
    assert (numbers(answer), answer.times, answer.seconds) == ([0, 3], [0, 2], 4)
    answer = media.ask("video", tmp_path / "a.gif")
    assert (numbers(answer), answer.times) == ([0, 1, 2, 3], pytest.approx([0, 0.1, 0.2, 2]))


def test_frames_that_were_trimmed_off_stay_hidden(media, clips, tmp_path):
    ffmpeg(tmp_path, f"-ss 2 -i {clips}/h264.mp4", {"trimmed.mp4": "-c copy"})
    answer = media.ask("video", tmp_path / "trimmed.mp4", fps=1)
    assert (numbers(answer), answer.times) == (list(range(20, 100, 10)), list(range(8)))


def test_rotation_metadata_turns_frames_as_ffmpeg_shows_them(media, clips, tmp_path):
    matrices = [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1), (1, 0, 0, -1)]
    paths = [turned(clips / "h264.mp4", m, tmp_path / f"{i}.mp4") for i, m in enumerate(matrices)]
    outputs = {f"{i}.png": f"-map {i}:v -ss 5 -frames:v 1" for i in range(len(paths))}
    ffmpeg(tmp_path, " ".join(f"-i {path.name}" for path in paths), outputs)
    for path in paths:
        answer = media.ask("video", path, max_frames=2)
        with Image.open(path.with_suffix(".png")) as shown:
            assert answer.size == list(shown.size)
            assert np.abs(answer.pictures[1].astype(int) - np.asarray(shown)).max() < 8


def test_wide_pixels_widen_the_size(media, clips):
    assert media.ask("video", clips / "wide-pixels.mp4").size == [2 * WIDTH, HEIGHT]


def test_colours_follow_the_films_matrix_and_range(media, tmp_path):
    colour = (200, 40, 90)
    outputs = {
        "untagged.mp4": H264,
        "hd.mp4": f"{H264} -vf scale=out_color_matrix=bt709 -colorspace bt709",
        "full.mp4": f"{H264} -pix_fmt yuvj420p",
        "full.webm": f"{VP9} -vf scale=out_range=pc -color_range pc",
        "odd-sides.webm": f"{VP9} -s 95x47",
    }
    film(tmp_path, np.full((2, HEIGHT, WIDTH, 3), colour, np.uint8), 10, outputs)
    for name in outputs:
        pixels = media.ask("video", tmp_path / name).pictures[0]
        assert np.abs(pixels.astype(int) - colour).max() <= 3, name


@pytest.fixture(scope="module")
def long_films(tmp_path_factory):
    """100 s repeated to an hour, with enough noise that only the end is read for the duration."""
    folder = tmp_path_factory.mktemp("films")
    frames = numbered_frames(1000)
    frames[:, -8:] = np.random.default_rng(0).integers(0, 256, frames[:, -8:].shape)
    film(folder, frames, 10, {"100s.mp4": f"{H264} -g 50 -qp 12"})
    outputs = dict.fromkeys(HOURS, "-c copy")
    ffmpeg(folder, "-stream_loop 35 -i 100s.mp4", outputs)
    assert all((folder / name).stat().st_size > 16 << 20 for name in outputs)
    return folder


@pytest.mark.heavy
@pytest.mark.parametrize("name", HOURS)
def test_a_long_film_is_sought_through_and_not_decoded(media, long_films, name):
    answer = media.ask("video", long_films / name, max_frames=31)
    wanted = [k * 36000 // 31 for k in range(31)]
    assert numbers(answer) == [number % 1000 for number in wanted]
    assert answer.times == pytest.approx([number / 10 for number in wanted])
    assert answer.decoded < 31 * 60  # A key frame comes every 50.


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux's /proc")
def test_memory_does_not_follow_a_films_length(fresh_media, long_films):
    def peak_kib(name):
        fresh_media.ask("video", long_films / name)
        status = Path(f"/proc/{fresh_media.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    short = peak_kib("100s.mp4")
    assert max(peak_kib("hour.mkv"), peak_kib("hour.mp4")) - short < 8 << 10


@pytest.mark.parametrize(
    "name",
    [
        "h264.mp4",
        "streamable.mp4",
        "h264.mov",
        "vp9.webm",
        "late-start.mkv",
        "animated.gif",
        "mpeg4.avi",
        "windows.wmv",
        "animated.webp",
    ],
)
def test_a_truncated_film_is_refused(media, clips, tmp_path, name):
    assert "truncated" in media.refusal("video", cut_short(clips / name, tmp_path))


def padded(path, target, filler):
    """Copies a film, made so large that only its end is read."""
    target.write_bytes(path.read_bytes() + filler)
    assert target.stat().st_size > 16 << 20
    return target


def test_long_transport_streams_that_were_joined_are_refused(media, clips, tmp_path):
    ffmpeg(tmp_path, f"-i {clips}/100s.mp4", {"a.ts": "-c copy -muxrate 1400k"})
    for second in (tmp_path / "a.ts", clips / "broadcast.ts"):
        joined = padded(tmp_path / "a.ts", tmp_path / "b.ts", second.read_bytes())
        assert "clock starts again" in media.refusal("video", joined)


@pytest.mark.parametrize("name", ["windows.wmv", "disc.vob"])
def test_so_are_other_films(media, clips, tmp_path, name):
    (tmp_path / name).write_bytes(2 * (clips / name).read_bytes())
    assert "joined byte by byte" in media.refusal("video", tmp_path / name)


def test_a_large_fragmented_film_has_more_frames_than_its_header_counts(media, clips, tmp_path):
    free = (17 << 20).to_bytes(4) + b"free" + bytes((17 << 20) - 8)
    check_format(media, padded(clips / "first-fragment.mp4", tmp_path / "a.mp4", free))


def test_a_large_avi_does_not_say_when_reordered_frames_show(media, clips, tmp_path):
    junk = b"JUNK" + (17 << 20).to_bytes(4, "little") + bytes(17 << 20)
    check_format(media, padded(clips / "h264.avi", tmp_path / "a.avi", junk))


def test_a_second_track_is_told_of(media, clips):
    notices = media.ask("video", clips / "two-tracks.mkv").notices
    assert notices.endswith("of its 2 video tracks only number 1 is used")


def test_a_live_recording_that_broke_off_gives_what_it_has(media, clips, tmp_path):
    answer = media.ask(
        "video", cut_short(clips / "no-duration.webm", tmp_path), fps=10, max_frames=100
    )
    assert numbers(answer) == list(range(len(answer.pictures)))
    assert 20 < len(answer.pictures) < 80


@pytest.mark.slow
@pytest.mark.parametrize("name", ["streamable.mp4", "vp9.webm", "animated.gif", "broadcast.ts"])
def test_damage_anywhere_gives_frames_or_an_error(media, clips, name):
    media.survives("video", clips / name, 60)


def test_limits_on_duration_and_pixels(media, tmp_path):
    film(tmp_path, numbered_frames(26), "1/3600", {"days.mkv": "-c:v ffv1"})
    assert "over the limit of 24" in media.refusal("video", tmp_path / "days.mkv")
    Image.new("L", (8, 8)).save(tmp_path / "huge.gif")
    with open(tmp_path / "huge.gif", "r+b") as file:
        os.pwrite(file.fileno(), np.array([8193, 8192], "<u2").tobytes(), 6)
    assert "at most 67 million pixels" in media.refusal("video", tmp_path / "huge.gif")


def test_a_picture_is_no_video_and_a_silent_film_no_recording(media, clips, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "still.jpg")
    assert "--image" in media.refusal("video", tmp_path / "still.jpg")
    assert "has no sound" in media.refusal("sound", clips / "h264.mp4")


PLAYLISTS = {
    "concat": "ffconcat version 1.0\nfile '{}'\n",
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXT-X-MEDIA-SEQUENCE:0\n"
    "#EXTINF:10,\n{}\n#EXT-X-ENDLIST\n",
    "dash": '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
    '<AdaptationSet mimeType="video/mp4"><Representation id="1"><BaseURL>{}</BaseURL>'
    "</Representation></AdaptationSet></Period></MPD>",
}


@pytest.mark.parametrize("kind", PLAYLISTS)
def test_a_playlist_opens_no_other_file_and_no_address(media, clips, kind):
    playlist = clips / f"{kind}.mp4"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/broadcast.ts"
        for target in ("broadcast.ts", clips / "broadcast.ts", address):
            playlist.write_text(PLAYLISTS[kind].format(target))
            assert "expected a video" in media.refusal("video", playlist)
            assert "expected a recording" in media.refusal("sound", playlist)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_format_that_ffmpeg_knows_is_refused_unless_it_is_listed(media, tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"WEBVTT\n\n00:00.000 --> 00:01.000\nHello\n")
    assert "found the format webvtt" in media.refusal("video", tmp_path / "a.mp4")
