"""Recordings as mono at 16 kHz, their pieces, and mel features."""

import wave

import numpy as np
import pytest
from PIL import Image

from tests.media.media_files import cut_short, ffmpeg, talk
from tools.fixtures.media_inputs import RATE, write_wav
from tools.reference.preprocessing_record import sounds

SECONDS, PITCH, LEVEL = 2, 440, 0.25
STEREO = "-af pan=stereo|c0=c0|c1=c0"
RECORDINGS = {
    "phone.wav": "-ar 8000 -c:a pcm_mulaw",
    "8-bit.wav": "-ar 11025 -c:a pcm_u8",
    "cd.wav": f"-ar 44100 {STEREO}",
    "studio.wav": "-ar 96000 -c:a pcm_s24le",
    "float.wav": "-c:a pcm_f32le",
    "double.wav": "-c:a pcm_f64le",
    "surround.wav": "-af pan=5.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0",
    "rf64.wav": "-rf64 always",
    "cd.mp3": f"-ar 44100 {STEREO} -q:a 2",
    "low.mp3": "-ar 8000 -b:a 32k",
    "cd.flac": f"-ar 44100 {STEREO}",
    "vorbis.ogg": "-ar 22050 -c:a libvorbis",
    "opus.ogg": f"{STEREO} -c:a libopus",
    "browser.webm": "-c:a libopus -live 1",
    "aac.m4a": f"-ar 44100 {STEREO} -c:a aac",
    "alac.m4a": "-c:a alac",
    "mac.aiff": "",
    "mac.caf": "",
    "sony.w64": "",
    "sun.au": "",
    "wavpack.wv": "",
    "true.tta": "",
}
# Their encoders shift the sound, or state no length.
OTHER_RECORDINGS = {
    "windows.wma": "",
    "dolby.ac3": "",
    "dolby.eac3": "",
    "cinema.dts": "-strict -2",
    "bluray.thd": "-strict -2",
    "radio.mp2": "",
    "broadcast.latm": "-c:a aac",
    "phone.3gp": "-c:a aac",
    "disc.mpg": "",
    "real.rm": "",
    "blaster.voc": "-c:a pcm_s16le",
    "any.sox": "",
    "any.nut": "",
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Each is the same tone. Some also have a cover, or a tone above what 16 kHz can hold."""
    folder = tmp_path_factory.mktemp("recordings")
    Image.new("RGB", (16, 16)).save(folder / "cover.jpg")
    time = np.arange(48000 * SECONDS) / 48000
    tone = (LEVEL * np.sin(2 * np.pi * PITCH * time)).astype("<f4")
    outputs = {
        name: f"-map 0 {options}" for name, options in (RECORDINGS | OTHER_RECORDINGS).items()
    }
    outputs |= {
        "covered.mp3": "-map 0 -map 1 -c:v copy -write_id3v1 1 -metadata title=a",
        "whistle.wav": "-map 2",
        "raw.aac": "-map 0",
        "two-tracks.m4a": "-map 0 -map 2 -disposition:0 0 -disposition:1 default",
    }
    inputs = f"-f f32le -ar 48000 -i - -i cover.jpg -f lavfi -i sine=10000:r=48000:d={SECONDS}"
    return ffmpeg(folder, inputs, outputs, tone.tobytes())


def write_frames(path, data, channels=1, rate=RATE):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(data)
    return path


@pytest.mark.parametrize("name", [*RECORDINGS, "covered.mp3"])
def test_every_format_rate_and_channel_count_gives_the_same_sound(media, recordings, name):
    answer = media.ask("sound", recordings / name)
    assert abs(len(answer.values) - SECONDS * RATE) <= 0.03 * RATE  # AAC fills its last frame.
    steps = np.arange(2000, SECONDS * RATE - 2000)
    error = answer.values[steps] - LEVEL * np.sin(2 * np.pi * PITCH * steps / RATE)
    assert np.sqrt(np.mean(error**2)) < 0.06 * LEVEL
    assert not answer.notices


@pytest.mark.parametrize("name", ["raw.aac", *OTHER_RECORDINGS])
def test_the_others_are_heard_after_their_encoders_delay(media, recordings, name):
    answer = media.ask("sound", recordings / name)
    values = answer.values
    assert len(values) / RATE == pytest.approx(SECONDS, abs=0.1)
    assert not answer.notices
    assert np.abs(np.fft.rfft(values[RATE // 2 :][:RATE])).argmax() == PITCH


def test_a_voice_message_in_amr_is_read(media, tmp_path):
    """Few builds of FFmpeg encode it. A frame is 20 ms, and any bits are some sound."""
    frames = [b"\x3c" + np.random.default_rng(seed).bytes(31) for seed in range(50)]
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + b"".join(frames))
    assert media.ask("sound", tmp_path / "a.amr").pieces == [RATE]


def test_what_16_khz_cannot_hold_is_filtered_and_not_folded(media, recordings):
    assert np.abs(media.ask("sound", recordings / "whistle.wav").values[500:-500]).max() < 1e-3


def test_at_16_khz_samples_are_exact_and_channels_are_averaged(media, tmp_path):
    samples = talk(0.75).reshape(-1, 3)
    values = media.ask("sound", write_frames(tmp_path / "three.mp3", samples.tobytes(), 3)).values
    np.testing.assert_array_equal(values, (samples.sum(axis=1) / (3 * 32768)).astype(np.float32))


def mixed(media, folder, *channels):
    samples = np.stack(channels, axis=1).astype(np.int16)
    return (
        32768
        * media.ask(
            "sound", write_frames(folder / "a.wav", samples.tobytes(), len(channels))
        ).values
    )


@pytest.mark.parametrize(
    "gains", [(1, -1), (1, -0.5), (0.5, -1), (1, -1, 1, -1), (1, 0, -1), (1, -0.5, -0.5)], ids=str
)
def test_channels_that_cancel_are_heard(media, tmp_path, gains):
    voice = talk(1.1) // 2 * 2
    heard = mixed(media, tmp_path, *(gain * voice for gain in gains))
    np.testing.assert_allclose(heard, np.abs(gains).mean() * voice, atol=0.01)


def test_an_offset_does_not_hide_that_they_cancel(media, tmp_path):
    voice = talk(1) // 10
    np.testing.assert_array_equal(mixed(media, tmp_path, 5000 + voice, 5000 - voice), voice)


def test_they_may_cancel_in_one_part_alone(media, tmp_path):
    voice = talk(6)
    signs = np.repeat([1, -1, 1], 2 * RATE)
    wrong = np.flatnonzero(mixed(media, tmp_path, voice, signs * voice) != voice) / RATE
    assert all(min(abs(wrong_at - 2), abs(wrong_at - 4)) < 0.3 for wrong_at in wrong)


def test_wide_stereo_keeps_the_plain_mean(media, tmp_path):
    middle, side = talk(2) // 3, talk(2)[::-1] // 2
    np.testing.assert_array_equal(mixed(media, tmp_path, middle + side, middle - side), middle)


def test_a_wav_from_a_pipe_states_no_length(media, tmp_path):
    data = bytearray(write_wav(tmp_path / "a.wav", talk(1)).read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert media.ask("sound", tmp_path / "a.wav").pieces == [RATE]


def test_a_wav_that_holds_more_than_it_says_is_refused(media, tmp_path):
    path = write_wav(tmp_path / "a.wav", talk(1))
    whole = path.read_bytes()
    for trailer in (b"LIST" + (9000).to_bytes(4, "little") + bytes(9000), bytes(9000)):
        path.write_bytes(whole + trailer)
        assert media.ask("sound", path).pieces == [RATE]
    path.write_bytes(whole + whole[44:])
    assert "gives 32000 bytes of sound" in media.refusal("sound", path)


def test_an_ogg_whose_download_left_zeros_is_refused(media, recordings, tmp_path):
    path = cut_short(recordings / "opus.ogg", tmp_path)
    start = path.read_bytes()
    for zeros in (30_000, 100_000):
        path.write_bytes(start + bytes(zeros))
        assert "filled with zeros" in media.refusal("sound", path)


def test_of_two_sound_tracks_the_default_is_heard_with_a_notice(media, recordings):
    notices = media.ask("sound", recordings / "two-tracks.m4a").notices
    assert "of its 2 sound tracks only number 2 is used" in notices


def test_joined_mp3_files_may_change_their_rate(media, recordings, tmp_path):
    joined = tmp_path / "joined.mp3"
    joined.write_bytes((recordings / "cd.mp3").read_bytes() + (recordings / "low.mp3").read_bytes())
    assert len(media.ask("sound", joined).values) / RATE == pytest.approx(2 * SECONDS, abs=0.4)


@pytest.mark.parametrize("name", sounds())
def test_mel_features_are_those_of_transformers(media, reference, tmp_path, name):
    features = media.ask("mel", write_wav(tmp_path / "a.wav", sounds()[name])).values
    np.testing.assert_allclose(
        features.reshape(-1, 128), reference[f"mel/{name}"], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("seconds", "pauses", "cuts"),
    [
        (29, [20], []),
        (30, [20], []),
        (31, [20], [20]),
        (31, [5, 18, 27], [27]),  # The latest of those that are equally quiet.
        pytest.param(720, range(23, 720, 23), range(23, 691, 23), marks=pytest.mark.heavy),
    ],
    ids=["29 s", "30 s", "31 s", "three pauses", "12 min"],
)
def test_long_sound_is_cut_at_pauses_and_nothing_is_lost(media, tmp_path, seconds, pauses, cuts):
    samples = talk(seconds, pauses)
    answer = media.ask("sound", write_wav(tmp_path / "a.wav", samples))
    assert np.cumsum(answer.pieces)[:-1] / RATE == pytest.approx(list(cuts), abs=0.06)
    assert np.array_equal(answer.values * 32768, samples)


@pytest.mark.parametrize("samples", [30 * RATE + 1, 60 * RATE + 100])
@pytest.mark.parametrize("level", [0, 1])
def test_sound_without_a_pause_leaves_no_sliver(media, tmp_path, samples, level):
    pieces = media.ask("sound", write_wav(tmp_path / "a.wav", level * talk(61)[:samples])).pieces
    assert sum(pieces) == samples
    assert all(RATE <= piece <= 30 * RATE for piece in pieces)


@pytest.mark.parametrize("name", [*sorted(set(RECORDINGS) - {"browser.webm"}), "windows.wma"])
def test_a_truncated_recording_is_refused(media, recordings, tmp_path, name):
    assert "truncated" in media.refusal("sound", cut_short(recordings / name, tmp_path))


def test_sound_that_cannot_be_heard_is_refused(media, recordings, tmp_path):
    path = tmp_path / "a.wav"
    assert "no sound" in media.refusal("sound", write_frames(path, b""))
    assert "more than 10 ms" in media.refusal("sound", write_frames(path, bytes(2 * 160)))
    for rate in (999, 768001):
        assert f"found {rate}" in media.refusal("sound", write_frames(path, bytes(9000), rate=rate))
    path.write_bytes((recordings / "float.wav").read_bytes()[:-4] + np.float32("nan").tobytes())
    assert "a sample is nan" in media.refusal("sound", path)


def test_a_damaged_stretch_is_passed_over_with_a_warning(media, recordings, tmp_path):
    data = bytearray((recordings / "aac.m4a").read_bytes())
    data[5000:7000] = b"\xaa" * 2000
    (tmp_path / "a.m4a").write_bytes(data)
    answer = media.ask("sound", tmp_path / "a.m4a")
    assert len(answer.values) > 0.8 * SECONDS * RATE
    assert "damaged packets of its sound were passed over" in answer.notices


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cd.wav", "cd.mp3", "cd.flac", "opus.ogg", "aac.m4a", "mac.caf"])
def test_damage_anywhere_gives_sound_or_an_error(media, recordings, name):
    media.survives("sound", recordings / name, 40)


def test_cover_art_is_no_video(media, recordings):
    assert "has no video" in media.refusal("video", recordings / "covered.mp3")
