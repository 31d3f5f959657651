"""The commands on `--device cuda`, with the sample, whose answers mean something."""

import json

import pytest

from tests.server.serving import EXPECTED, SAMPLE

pytestmark = pytest.mark.usefixtures("on_emulator")

ON_GPU = ("-m", "sample", "--device", "cuda", "-t", 1)
WHOLE_AND_SPLIT = pytest.mark.parametrize("layers", [4, 1])


@pytest.mark.parametrize("file", ["culet", "libculet.so"])
def test_the_program_and_the_library_carry_every_kernel(build_dir, kernels, file):
    """The emulator has the kernels too, so an answer from it would not show that."""
    content = (build_dir / file).read_bytes()
    assert [name for name, ptx in kernels.items() if ptx.encode() + b"\0" not in content] == []


def assert_answers_with_drafts(culet, case, layers, *prompt):
    done = culet.run("generate", *ON_GPU, "--gpu-layers", layers, *prompt, "-n", 100, "--json")
    reply = json.loads(done.stdout)
    assert reply["text"] == EXPECTED[case]["answer"]
    assert reply["counters"]["accepted_tokens"] > 0
    assert ("the model is split" in done.stderr) == (layers < 4)


@WHOLE_AND_SPLIT
def test_a_question_is_answered(culet, layers):
    assert_answers_with_drafts(culet, "off_topic", layers, "-p", EXPECTED["off_topic"]["prompt"])


@WHOLE_AND_SPLIT
@pytest.mark.parametrize("kind", ["image", pytest.param("video", marks=pytest.mark.slow)])
def test_the_picture_and_the_clip_are_described(culet, kind, layers):
    case = EXPECTED[kind]
    prompt = (f"--{kind}", SAMPLE / case[kind], "-p", case["prompt"])
    assert_answers_with_drafts(culet, kind, layers, *prompt)


@pytest.mark.slow
@WHOLE_AND_SPLIT
def test_the_code_word_is_recalled_from_beyond_the_window(culet, layers):
    prompt = ("-f", SAMPLE / EXPECTED["recall"]["prompt_file"])
    assert_answers_with_drafts(culet, "recall", layers, *prompt)


def test_info_lists_the_card_and_places_the_model(culet):
    whole = culet.json("info", *ON_GPU)
    assert whole["gpu"]["device"] == whole["devices"][0]
    assert whole["devices"][0]["name"] == "cuda:0"
    assert (whole["gpu"]["layers"], whole["gpu"]["holds_tables"]) == (4, True)
    split = culet.json("info", *ON_GPU, "--gpu-layers", 3)["gpu"]
    assert (split["layers"], split["host_layers"]) == (3, 1)
    assert split["weight_bytes"] < whole["gpu"]["weight_bytes"]
    printed = culet.run("info", *ON_GPU, "--gpu-layers", 3).stdout
    for words in ("Memory on cuda:0", "3 of 4 layers", "CUDA emulator", "on CUDA 13.0"):
        assert words in printed


def test_experts_leave_a_small_card_before_layers_do(culet, checkpoint, runner):
    model, options = checkpoint("moe-tiny-f32"), ("--device", "cuda", "--context", 128, "-t", 1)

    def placed(budget):
        return culet.json("info", "-m", model, *options, "--gpu-memory", budget)["gpu"]

    budget = 4 << 20
    while (gpu := placed(budget))["host_expert_layers"] == 0:
        budget = budget * 31 // 32
    assert gpu["host_layers"] == 0
    assert gpu["weight_bytes"] + gpu["scratch_bytes"] + gpu["kv_bytes"] <= budget
    prompt = (model, list(range(30, 70)), 8, "--precision", "fast", *options)
    split = runner.greedy(
        *prompt, "--gpu-memory", budget, env={"CULET_EMULATOR_MEMORY": str(budget)}
    )
    assert split["tokens"] == runner.greedy(*prompt)["tokens"]


def test_verify_prints_what_a_bug_report_needs_and_fails_a_wrong_card(culet):
    command = ("verify", *ON_GPU, "--context", 64)
    report = culet.run(*command).stdout
    for words in ("cuda:0: ", "Culet's kernels", "CUDA 13.0", "4 of 4 layers", "paged", "batch"):
        assert words in report
    assert "FAIL" not in report
    assert "FAIL" in culet.run(*command, env={"CULET_EMULATOR_WRONG": "1"}, status=1).stdout


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (("--gpu-layers", 5), 2, "must be 0 to 4"),
        (("--kv-bits", 8), 2, "is for the CPU"),
        (("--gpu-memory", "100K"), 1, "raise --gpu-memory"),
        (("--gpu-memory", "9G"), 1, "but cuda:0 has 8.00 GiB"),
    ],
)
def test_what_the_card_cannot_do_is_refused(culet, options, status, words):
    assert words in culet.run("generate", *ON_GPU, "-p", "a", *options, status=status).stderr
