"""Media on the command line: what goes into the prompt, and what is refused."""

import base64
import json
import os
import shutil
import socket

import pytest
from PIL import Image

from tests.cli.media_prompts import SAMPLE, frames, request_of, user_turn
from tests.cli.scripted_model import vocabulary
from tests.hub.mock_hub import MockHub
from tests.media.media_files import H264, cut_short, film, numbered_frames, require, talk, write_pdf
from tests.text.text_support import GOOGLE, gemma4_json
from tools.fixtures.media_inputs import picture, write_wav

MODEL = SAMPLE / "model"
TEXT = {"type": "text", "text": "what?"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    Image.fromarray(picture("a", 640, 480)).save(folder / "photo.jpg")
    Image.fromarray(picture("b", 96, 96)).save(folder / "square.jpg")
    write_wav(folder / "second.wav", talk(16001 / 16000))
    write_pdf(folder / "two.pdf", [("first <|turn> page", ""), ("", "")])
    outputs = {
        "100s.mp4": f"{H264} -map 0",
        "two.mp4": f"{H264} -map 0 -frames:v 2",
        "spoken.mkv": f"{H264} -t 1 -c:a flac",
        "16x9.mp4": f"{H264} -map 0 -t 30 -s 64x36",
        "4x3.mp4": f"{H264} -map 0 -t 30 -s 64x48",
        "1x1.mp4": f"{H264} -map 0 -t 30 -s 48x48",
    }
    return film(folder, numbered_frames(200), 2, outputs, "-i second.wav")


@pytest.fixture(autouse=True)
def among_the_files(no_hub, files, monkeypatch):
    monkeypatch.chdir(files)


@pytest.fixture
def turn(culet):
    def spell(*options, model=MODEL, **how):
        return user_turn(model, culet.json("tokenize", "-m", model, *options, **how)["ids"])

    return spell


def test_files_come_before_the_text_in_their_order_and_sound_after_it(turn):
    call = "--audio second.wav --image photo.jpg --video two.mp4 --image square.jpg -p what?"
    assert turn(*call.split()) == f"[image 266]{frames([0, 0], 55)}[image 256]what?[sound 26]"


def test_media_needs_no_text_and_may_come_through_a_pipe(turn, files):
    assert turn("--image", "-", stdin=(files / "square.jpg").read_bytes()) == "[image 256]"


@pytest.mark.parametrize(
    ("budget", "tokens"), [(70, 63), (140, 130), (280, 266), (560, 540), (1120, 1064)]
)
def test_the_budget_is_chosen_for_each_request(culet, turn, json_file, budget, tokens):
    assert turn("--image", "photo.jpg", "--image-tokens", budget) == f"[image {tokens}]"
    request = json_file(request_of({"type": "image", "path": "photo.jpg"}, image_tokens=budget))
    assert turn("--request", request) == f"[image {tokens}]"
    assert culet.json("info", "--image", "photo.jpg", "--image-tokens", budget)["tokens"] == tokens


def test_detail_sets_the_budget_of_one_picture(turn, json_file):
    parts = [
        {"type": "image_url", "image_url": {"url": "photo.jpg", "detail": detail}}
        for detail in ("low", "auto", "high")
    ]
    request = json_file(request_of(*parts, image_tokens=560))
    assert turn("--request", request, "--image-tokens", 140) == "[image 63][image 130][image 1064]"


def test_a_request_keeps_its_order_and_takes_every_form_of_source(turn, json_file, files):
    def encoded(name):
        return base64.b64encode((files / name).read_bytes()).decode()

    shutil.copy(files / "square.jpg", files / "ä b.jpg")
    request = request_of(
        {"type": "input_audio", "input_audio": {"data": encoded("second.wav"), "format": "wav"}},
        TEXT,
        {"type": "image_url", "image_url": f"data:image/jpeg;base64,{encoded('photo.jpg')}"},
        {"type": "image_url", "image_url": {"url": (files / "ä b.jpg").as_uri()}},
        {"type": "video_url", "video_url": {"url": "100s.mp4"}},
        {"type": "video", "video": ["square.jpg", "photo.jpg"], "fps": 0.1},
        max_frames=2,
    )
    assert turn("--request", json_file(request)) == (
        f"[sound 26]what?[image 266][image 256]{frames([0, 50], 55)}"
        "00:00 [frame 64] 00:10 [frame 63]"
    )


def test_the_command_line_fetches_no_address(culet, json_file):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"
        request = json_file(request_of({"type": "image_url", "image_url": {"url": url}}))
        for options in (["--image", url], ["--request", request]):
            assert "download it" in culet.run("tokenize", "-m", MODEL, *options, status=1).stderr
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.fixture
def with_processor(tmp_path):
    """The sample with another processor config."""

    def make(content):
        folder = shutil.copytree(MODEL, tmp_path / "model")
        (folder / "processor_config.json").write_text(json.dumps(content))
        return folder

    return make


def test_a_100_s_clip_has_stamps_to_its_end_with_no_config_at_all(turn, with_processor):
    times = [k * 200 // 32 / 2 for k in range(32)]
    spelled = turn("--video", "100s.mp4", model=with_processor({}))
    assert spelled == frames(times, 55)
    assert spelled.endswith("01:36 [frame 55]")


def test_a_notice_gives_the_gap_between_frames_when_the_cap_bites(culet, json_file):
    def notices(*options):
        return culet.run("tokenize", "-m", MODEL, *options).stderr

    capped = notices("--video", "100s.mp4", "--max-frames", 8)
    assert "100s.mp4: its 100.0 s are seen as 8 frames, one every 12.50 s" in capped
    assert "raise --max-frames" in capped
    assert not notices("--video", "100s.mp4", "--max-frames", 8, "--fps", 0.08)
    assert not notices("--video", "two.mp4", "--max-frames", 2, "--fps", 10)
    listed = json_file(request_of({"type": "video", "video": 6 * ["square.jpg"], "fps": 1}))
    assert "2 frames, one every 3.00 s" in notices("--request", listed, "--max-frames", 2)
    assert "one every 2.00 s; raise --fps" in notices("--request", listed, "--fps", 0.5)


def test_frames_fill_exactly_their_slots_video_by_video(turn, with_processor):
    model = with_processor({"video_processor": {"max_soft_tokens": 2, "num_frames": 5}})
    assert turn("--video", "two.mp4", model=model) == "00:00 [frame 2] 00:00 [frame 2]"
    both = turn("--video", "two.mp4", "--video", "100s.mp4", model=model)
    assert both == frames([0, 0], 2) + frames(range(0, 100, 20), 2)
    slower = turn("--video", "100s.mp4", "--fps", 0.1, "--max-frames", 50, model=model)
    assert slower == frames(range(0, 100, 10), 2)


@pytest.fixture(scope="module")
def released_12b(tmp_path_factory):
    """Google's configs and tokenizer, with no weights."""
    folder = shutil.copytree(GOOGLE / "configs/12B", tmp_path_factory.mktemp("released") / "12B")
    (folder / "tokenizer.json").write_bytes(gemma4_json())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clip", "count", "tokens"),
    [("16x9.mp4", 20, 1499), ("4x3.mp4", 32, 2303), ("1x1.mp4", 60, 4379)],
)
def test_a_clip_costs_what_the_table_says_on_the_12b(culet, released_12b, clip, count, tokens):
    ids = culet.json("tokenize", "-m", released_12b, "--video", clip, "--max-frames", count)["ids"]
    start, end = ids.index(255999) - len("00:00 "), len(ids) - ids[::-1].index(258882)
    assert (end - start, ids[start - 1]) == (tokens, 107)  # The line end of "user\n".
    assert ids.count(258884) == tokens + 1 - 9 * count


def test_a_sound_track_is_heard_on_request_and_never_left_out_in_silence(culet, turn, tiny):
    call = ("--video", "spoken.mkv", "-p", "what?")
    seen = frames([0, 0], 55) + "what?"
    assert turn(*call, "--video-audio") == seen + "[sound 25]"
    deaf = tiny("moe-media-bf16")
    for model, options, notice in (
        (MODEL, [], "left out; --video-audio"),
        (deaf, ["--video-audio"], "left out, since this model cannot hear"),
    ):
        done = culet.run("tokenize", "-m", model, *call, *options)
        assert user_turn(model, json.loads(done.stdout)) == seen
        assert f"spoken.mkv: its sound track was {notice}" in done.stderr


@pytest.mark.parametrize(("name", "slots"), [("e-media-f32", 25), ("unified-media-bf16", 26)])
def test_each_audio_encoder_has_its_own_count(turn, tiny, name, slots):
    assert turn("--audio", "second.wav", model=tiny(name)) == f"[sound {slots}]"


def test_sound_over_30_s_is_split_with_a_notice(culet, turn, tmp_path):
    assert turn("--audio", write_wav(tmp_path / "29.wav", talk(29, [20]))) == "[sound 725]"
    longer = write_wav(tmp_path / "31.wav", talk(31, [19.96]))
    done = culet.run("tokenize", "-m", MODEL, "--audio", longer)
    assert user_turn(MODEL, json.loads(done.stdout)) == "[sound 500][sound 275]"
    assert "cut at pauses into 2 pieces" in done.stderr


def test_sound_over_30_minutes_is_sent_to_transcribe(culet, tmp_path):
    path = write_wav(tmp_path / "lecture.wav", talk(1))
    size = 2 * 16000 * 1802
    path.write_bytes(path.read_bytes()[:40] + size.to_bytes(4, "little"))
    os.truncate(path, 44 + size)
    done = culet.run("tokenize", "-m", MODEL, "--audio", path, status=1)
    assert "lecture.wav: the sound lasts more than the 30 minutes" in done.stderr


def test_a_pdf_gives_each_pages_picture_and_its_text_as_text(culet):
    require("pdftoppm")
    ids = culet.json("tokenize", "-m", MODEL, "--pdf", "two.pdf", "-p", "what?")["ids"]
    pages = "Page 1:\n[image 266]\nfirst <|turn> page\n\nPage 2:\n[image 266]\n\n"
    assert user_turn(MODEL, ids) == pages + "what?"
    assert ids.count(ids[1]) == 2  # The user's turn and the model's.


def test_without_poppler_the_error_says_how_to_install_it(culet, tmp_path):
    done = culet.run(
        "tokenize", "-m", MODEL, "--pdf", "two.pdf", env={"PATH": str(tmp_path)}, status=1
    )
    assert "apt-get install poppler-utils" in done.stderr


@pytest.mark.parametrize(
    ("name", "option", "file"),
    [
        ("e-tiny-f32", "--image", "photo.jpg"),
        ("e-tiny-gguf", "--image", "photo.jpg"),
        ("gemma3-tiny-bf16", "--video", "two.mp4"),
        ("moe-media-bf16", "--audio", "second.wav"),
        ("large-media-gguf", "--audio", "second.wav"),
    ],
)
def test_media_that_a_model_cannot_take_is_an_error(culet, tiny, name, option, file):
    done = culet.run("generate", "-m", tiny(name), option, file, "-p", "what?", status=1)
    assert f"{file}: " in done.stderr
    assert not done.stdout


def test_an_error_names_the_file_and_its_part(culet, files, tmp_path, json_file):
    broken = cut_short(files / "photo.jpg", tmp_path)
    request = json_file(request_of(TEXT, {"type": "image", "path": str(broken)}))
    done = culet.run("generate", "-m", MODEL, "--request", request, status=1)
    assert f"messages[0].content[1]: {broken}: the file is truncated" in done.stderr


def test_damaged_frames_are_passed_over_with_a_warning(culet, files, tmp_path):
    data = bytearray((files / "100s.mp4").read_bytes())
    start = data.index(b"mdat") + 2000
    data[start : start + 300] = b"\xaa" * 300
    (tmp_path / "a.mp4").write_bytes(data)
    done = culet.run("tokenize", "-m", MODEL, "--video", tmp_path / "a.mp4", "--max-frames", 2)
    assert "damaged frames were passed over" in done.stderr


def test_a_tool_may_return_a_picture(culet, json_file):
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    shown = [TEXT, {"type": "image", "path": "square.jpg"}]
    request = request_of(TEXT)
    request["messages"] += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": shown},
    ]
    ids = culet.json("tokenize", "-m", MODEL, "--request", json_file(request))["ids"]
    assert ids.count(vocabulary(MODEL)["<|image|>"]) == 256


def test_a_missing_file_is_reported_before_the_model_is_looked_for(culet):
    assert "absent.jpg" in culet.run("generate", "--image", "absent.jpg", status=1).stderr


def test_a_prompt_that_cannot_fit_is_refused_before_anything_is_decoded(culet, files, tmp_path):
    length = len(culet.json("tokenize", "-m", MODEL, "--image", "photo.jpg")["ids"])
    broken = cut_short(files / "photo.jpg", tmp_path)
    done = culet.run("score", "-m", MODEL, "--image", broken, "--context", length - 1, status=1)
    assert (
        f"has {length} tokens, 266 of them for media, but the context is {length - 1}"
        in done.stderr
    )


def test_too_many_parts_are_refused(culet, json_file):
    request = json_file(request_of(*[{"type": "image", "path": "square.jpg"}] * 513))
    done = culet.run("tokenize", "-m", MODEL, "--request", request, status=1)
    assert "at most 512 media parts, found 513" in done.stderr


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("generate --image photo.jpg --image-tokens 100", "70, 140, 280, 560, 1120"),
        ("generate --video two.mp4 --fps 0", "--fps"),
        ("generate --video two.mp4 --max-frames 1025", "--max-frames"),
        ("generate --image photo.jpg --raw -p x", "--raw"),
        ("score --video two.mp4 --ids absent", "--ids"),
        ("score --audio second.wav --request absent", "--request"),
        ("info --image-tokens 70", "needs --image"),
        ("transcribe", "needs a recording"),
        ("transcribe second.wav --timestamps --json", "--timestamps"),
    ],
)
def test_wrong_calls(culet, call, named):
    assert named in culet.run(*call.split(), status=2).stderr


def test_what_has_no_effect_gets_a_word(culet, tmp_path):
    done = culet.run("tokenize", "-m", MODEL, "-p", "x", "--fps", 1, "--image-tokens", 70)
    assert "nothing without --video" in done.stderr
    assert "nothing without --image" in done.stderr
    first, second = map(Image.fromarray, numbered_frames(2))
    first.save(tmp_path / "a.tiff", save_all=True, append_images=[second])
    done = culet.run("tokenize", "-m", MODEL, "--image", tmp_path / "a.tiff")
    assert "only the first of its pages" in done.stderr


def test_info_counts_a_picture_upright_from_a_config_alone(culet, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("L", (1920, 1080)).save(tmp_path / "phone.jpg", exif=exif)
    assert culet.json("info", "--image", tmp_path / "phone.jpg", "-m", GOOGLE / "configs/E2B") == {
        "source_width": 1080,
        "source_height": 1920,
        "width": 576,
        "height": 1056,
        "tokens": 264,
        "prompt_tokens": 266,
    }


@pytest.mark.parametrize(
    ("file", "settings", "tokens"),
    [
        ("preprocessor", {"size": {"shortest_edge": 65536, "longest_edge": 16777216}}, 300),
        ("preprocessor", {"min_pixels": 4096, "max_pixels": 200704, "patch_size": 16}, 192),
        ("processor", {"image_processor": {"min_pixels": 1 << 20, "max_pixels": 1 << 24}}, 1036),
    ],
)
def test_info_knows_qwens_rule(culet, tmp_path, file, settings, tokens):
    (tmp_path / "config.json").write_text('{"model_type": "qwen3_5"}')
    (tmp_path / f"{file}_config.json").write_text(json.dumps(settings))
    assert culet.json("info", "-m", tmp_path, "--image", "photo.jpg")["tokens"] == tokens
    Image.new("L", (201, 1)).save(tmp_path / "thin.jpg")
    done = culet.run("info", "-m", tmp_path, "--image", tmp_path / "thin.jpg", status=1)
    assert "ratio of at most 200" in done.stderr


def test_info_fetches_only_the_configs_of_a_qwen_on_the_hub(culet, tmp_path):
    repository = {
        "config.json": b'{"model_type": "qwen3_5_moe"}',
        "preprocessor_config.json": b'{"min_pixels": 65536, "max_pixels": 16777216}',
        "tokenizer.json": b"{}",
        "model.safetensors": b"weights",
    }
    with MockHub({"org/qwen": repository}) as hub:
        call = ("info", "-m", "org/qwen", "--image", "photo.jpg")
        assert culet.json(*call, env=hub.environment(tmp_path))["tokens"] == 300
    assert "model.safetensors" not in [request.file for request in hub.downloads()]
