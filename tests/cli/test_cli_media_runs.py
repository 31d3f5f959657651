"""Media through the engine: overlays, chunks, projectors, chats and transcripts."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests.cli.media_prompts import SAMPLE
from tests.cli.scripted_model import vocabulary, write_scripted_model
from tests.media.media_files import (
    H264,
    cut_short,
    ffmpeg,
    film,
    numbered_frames,
    require_zscale,
    talk,
)
from tools.fixtures import MEDIA_FIXTURES
from tools.fixtures.media_inputs import picture, write_png, write_wav


def score(culet, model, *options):
    return culet.json("score", "-m", model, "-t", 1, "--top", 2, "-p", "what?", *options)


@pytest.mark.parametrize(
    ("pattern", "overlay", "moves"),
    [("GG", True, False), ("GSG", True, True), ("GSG", False, False)],
)
def test_the_last_soft_token_reaches_back_only_through_a_sliding_layer(
    culet, tmp_path, pattern, overlay, moves
):
    """The 12B embeds each square by itself, so one square is one soft token."""
    fixture = MEDIA_FIXTURES["unified-media-bf16"]
    (model := tmp_path / "model").mkdir()
    fixture.container.write("overlay", replace(fixture.geometry, pattern=pattern), model)
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["use_bidirectional_attention"] = "vision" if overlay else None
    (model / "config.json").write_text(json.dumps(config))

    pixels = picture("overlay", 480, 336)
    before = score(culet, model, "--image-tokens", 70, "--image", write_png(tmp_path / "a", pixels))
    pixels[-48:, -48:] ^= 0xFF
    after = score(culet, model, "--image-tokens", 70, "--image", write_png(tmp_path / "b", pixels))
    first = before["ids"].index(vocabulary(model)["<|image|>"])
    changed = [i for i, row in enumerate(before["top"]) if row != after["top"][i]]
    assert changed == list(range(first if moves else first + 69, len(before["ids"])))


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "budget", "slots"),
    [
        ("unified-media-bf16", 8, 8),
        pytest.param("unified-media-bf16", 32, 32, marks=pytest.mark.slow),
        pytest.param("e-media-f32", 32, 32, marks=pytest.mark.slow),
        pytest.param("sample", 70, 55, marks=pytest.mark.slow),
    ],
)
def test_a_20_frame_clip_past_the_window_gives_the_same_logits_at_every_chunk_size(
    culet, tiny, tmp_path, name, budget, slots
):
    model = shutil.copytree(SAMPLE / "model" if name == "sample" else tiny(name), tmp_path / "m")
    (model / "processor_config.json").write_text(f'{{"video_soft_tokens_per_frame": {budget}}}')
    film(tmp_path, numbered_frames(20), 2, {"clip.mp4": H264})
    runs = [score(culet, model, "--video", "clip.mp4", "--chunk", c) for c in (1, 20, 4096)]
    assert runs[0]["ids"].count(vocabulary(model)["<|video|>"]) == 20 * slots
    assert len(runs[0]["ids"]) > 2 * culet.json("info", "-m", model)["sliding_window"]
    assert np.isfinite(runs[0]["top"]).all()
    assert runs[1:] == runs[:1] * 2


@pytest.mark.parametrize(
    "name", ["unified-media-bf16", pytest.param("e-media-f32", marks=pytest.mark.slow)]
)
def test_what_is_only_spoken_in_a_clip_reaches_the_model_on_request(culet, tiny, tmp_path, name):
    write_wav(tmp_path / "speech.wav", talk(1))
    outputs = {"a.mkv": f"{H264} -c:a flac", "b.mkv": f"{H264} -c:a flac -af areverse"}
    film(tmp_path, numbered_frames(1), 1, outputs, "-i speech.wav")

    def last_row(clip, *options):
        return score(culet, tiny(name), "--video", clip, *options)["top"][-1]

    heard = last_row("a.mkv", "--video-audio")
    assert heard == last_row("a.mkv", "--audio", "speech.wav")
    assert heard != last_row("b.mkv", "--video-audio")


def check_described(culet, kind, path):
    case = json.loads((SAMPLE / "expected.json").read_text())[kind]
    done = culet.run("generate", "-m", SAMPLE / "model", f"--{kind}", path, "-p", case["prompt"])
    assert done.stdout.strip() == case["answer"]


@pytest.mark.heavy
def test_the_samples_picture_is_described_alike_as_heic_and_avif(culet, tmp_path):
    with Image.open(SAMPLE / "picture.png") as image:
        image.save(tmp_path / "a.avif")
        pillow_heif.from_pillow(image).save(tmp_path / "a.heic")
    check_described(culet, "image", tmp_path / "a.avif")
    check_described(culet, "image", tmp_path / "a.heic")


@pytest.mark.heavy
@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_its_clip_is_described_alike_in_hdr(culet, tmp_path, transfer):
    require_zscale()
    to_hdr = f"zscale=tin=bt709:pin=bt709:min=170m:t={transfer}:p=bt2020:m=bt2020nc"
    options = f"-vf fps=2:round=up,{to_hdr},format=yuv420p10le -c:v ffv1"
    ffmpeg(tmp_path, f"-i {SAMPLE / 'clip.mp4'}", {"a.mkv": options})
    check_described(culet, "video", tmp_path / "a.mkv")


def test_a_projector_is_found_beside_the_model_or_named(culet, tiny, tmp_path):
    model = tiny("unified-media-gguf")
    call = ("--image", write_png(tmp_path / "a.png", picture("a", 96, 96)), "--image-tokens", 70)
    alone = shutil.copy(model, tmp_path)
    assert "--mmproj" in culet.run("score", "-m", alone, *call, status=1).stderr
    named = score(culet, alone, *call, "--mmproj", next(model.parent.glob("mmproj*")))
    assert named == score(culet, model, *call)


@pytest.mark.heavy
def test_a_chat_takes_files_and_keeps_them_in_its_cache(culet, tmp_path):
    expected = json.loads((SAMPLE / "expected.json").read_text())["image"]
    with Image.open(SAMPLE / expected["image"]) as image:
        image.save(tmp_path / "my picture.tiff")
    lines = ["/image absent.png", r"/image my\ picture.tiff", expected["prompt"], "And now?"]
    call = ("chat", "-m", "sample", "-t", 1, "-n", 20)
    done = culet.run(*call, stdin="\n".join(lines).encode(), status=1)
    assert "absent.png: cannot open it" in done.stderr
    assert done.stdout.splitlines()[0] == expected["answer"]
    assert int(re.findall(r"\((\d+) cached\)", done.stderr)[-1]) > 264

    done = culet.run(*call, "--image", "my picture.tiff", stdin=expected["prompt"].encode())
    assert done.stdout.strip() == expected["answer"]


@pytest.fixture
def listener(tiny, tmp_path):
    """Writes "ok" for every piece of sound."""
    return write_scripted_model(tiny("e-media-f32"), ["o", "k", "<turn|>"], tmp_path / "listener")


@pytest.mark.heavy
def test_a_transcript_has_a_segment_for_each_piece(culet, listener, tmp_path):
    recording = write_wav(tmp_path / "a.wav", talk(31, [19.96]))
    assert culet.json("transcribe", "-m", listener, "-t", 1, recording) == {
        "text": "ok ok",
        "duration": 31,
        "segments": [{"start": 0, "end": 20, "text": "ok"}, {"start": 20, "end": 31, "text": "ok"}],
    }


@pytest.mark.slow
def test_12_minutes_are_transcribed_in_a_context_that_holds_one_piece(culet, listener, tmp_path):
    recording = write_wav(tmp_path / "a.wav", talk(720, range(24, 720, 24)))
    done = culet.run("transcribe", "-m", listener, recording, "--context", 2048, "--timestamps")
    assert len(done.stdout.splitlines()) == 30
    assert done.stdout.endswith("- 00:12:00.0] ok\n")


def test_transcribe_prints_lines_and_says_when_one_was_cut(culet, listener, tmp_path):
    call = ("transcribe", "-m", listener, "-t", 1)
    recording = write_wav(tmp_path / "a.wav", talk(1.5))
    assert culet.run(*call, "-", stdin=recording.read_bytes()).stdout == "ok\n"
    done = culet.run(*call, "--audio", recording, "--timestamps", "-n", 1, "--language", "de")
    assert done.stdout == "[00:00:00.0 - 00:00:01.5] o\n"
    assert "was cut short (length)" in done.stderr


def test_transcribe_fits_its_reply_to_a_small_context(culet, listener, tmp_path):
    recording = write_wav(tmp_path / "a.wav", talk(1))
    assert culet.run("transcribe", "-m", listener, recording, "--context", 160).stdout == "ok\n"


def test_a_truncated_recording_is_refused_before_any_of_it_is_transcribed(
    culet, listener, tmp_path
):
    ffmpeg(tmp_path, "-f lavfi -i sine=r=8000:d=70", {"a.flac": ""})
    done = culet.run(
        "transcribe", "-m", listener, cut_short(tmp_path / "a.flac", tmp_path), status=1
    )
    assert "truncated" in done.stderr
    assert not done.stdout


def test_a_model_that_cannot_hear_transcribes_nothing(culet, tiny, tmp_path):
    recording = write_wav(tmp_path / "a.wav", talk(1))
    done = culet.run("transcribe", "-m", tiny("moe-media-bf16"), recording, status=1)
    assert "a.wav: " in done.stderr
    assert not done.stdout
