"""--draft and --draft-width."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from tools.fixtures.drafters import ORDERING, write_drafter

ROOT = Path(__file__).resolve().parents[2]
FIXED = {"CULET_DRAFT_ADAPT": "0"}  # So that no count depends on a clock.
SKY = ["generate", "-m", "sample", "-t", 1, "-p", "Why is the sky blue?"]
SHORT = ["-t", 1, "-p", "the user thought", "-n", 12, "--ignore-eos", "--seed", 1, "--logprobs"]


def counts(reply):
    return reply["counters"]["drafted_tokens"], reply["counters"]["accepted_tokens"]


def test_the_sample_uses_its_drafter_unless_told_not_to(culet):
    plain, usual = culet.json(*SKY, "--draft", "off"), culet.json(*SKY)
    assert usual["tokens"] == plain["tokens"]
    assert counts(plain) == (0, 0) and counts(usual)[1] > 0
    assert counts(culet.json(*SKY, "--draft-width", 0)) == (0, 0)
    drafted, accepted = counts(culet.json(*SKY, "--draft-width", 1, env=FIXED))
    assert len(plain["tokens"]) / 3 < accepted <= drafted <= len(plain["tokens"]) / 2 + 2
    done = culet.run(*SKY, "--draft-width", 1, env=FIXED)
    assert f"{accepted} of {drafted} drafts accepted" in done.stderr


def test_a_requests_width_counts_unless_the_command_line_gives_one(culet, json_file):
    message = {"role": "user", "content": SKY[-1]}
    command = [*SKY[:-2], "--request", json_file({"messages": [message], "draft_width": 0})]
    assert counts(culet.json(*command, env=FIXED)) == (0, 0)
    assert counts(culet.json(*command, "--draft-width", 2, env=FIXED))[0] > 0
    too_wide = json_file({"messages": [message], "draft_width": 17})
    assert "draft_width" in culet.run(*SKY[:-2], "--request", too_wide, status=1).stderr


def test_a_model_without_a_drafter_drafts_by_lookup(culet, scripted):
    command = ["generate", "-m", scripted("a", "b", "c"), "-p", "x", "-n", 40, "--temperature", 0]
    usual = culet.json(*command, "--ignore-eos", env=FIXED)
    assert counts(usual)[1] > 25
    assert usual["text"] == culet.json(*command, "--ignore-eos", "--draft", "off")["text"]


def test_a_matching_drafter_works_and_another_is_refused_by_name(culet, tiny, tmp_path):
    drafter = write_drafter("unified-dense-bf16", tmp_path)[0]
    command = ["generate", "-m", tiny("unified-tiny-mlx4"), *SHORT]
    plain, drafting = (culet.json(*command, "--draft", name) for name in ("off", drafter))
    assert counts(drafting)[0] > 0
    assert (drafting["tokens"], drafting["logprobs"]) == (plain["tokens"], plain["logprobs"])

    refusal = culet.run(*SKY, "--draft", drafter, status=1).stderr
    assert f"the drafter {drafter} does not fit" in refusal and "sample/model" in refusal
    gemma3 = ["generate", "-m", tiny("gemma3-tiny-f32"), "-p", "x", "--draft", drafter]
    assert "does not fit" in culet.run(*gemma3, status=1).stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--draft-width", 17], 2, "--draft-width"),
        (["--draft", "off", "--draft-width", 2], 2, "--draft off"),
        (["--draft", ""], 2, "--draft needs"),
        (["--draft", "none"], 1, "lookup or off"),
        (["--draft", ROOT / "sample/model"], 1, "not a drafter"),
    ],
)
def test_a_wrong_choice_is_refused(culet, options, status, message):
    assert message in culet.run(*SKY, *options, status=status).stderr


def test_a_damaged_ordering_is_refused(culet, model, tmp_path):
    drafter = write_drafter("e-centroid-bf16", tmp_path)[0]
    path = drafter / "model.safetensors"
    content = bytearray(path.read_bytes())
    (length,) = struct.unpack_from("<Q", content)
    start = 8 + length + json.loads(content[8 : 8 + length])[ORDERING]["data_offsets"][0]
    for wrong in (content[start + 8 : start + 16], np.int64(-1).tobytes()):
        content[start : start + 8] = wrong
        path.write_bytes(content)
        done = culet.run("generate", "-m", model, "--draft", drafter, "-p", "x", status=1)
        assert ORDERING in done.stderr


def test_a_drafter_that_nobody_named_gives_way_to_the_cache(culet):
    info = ["info", "-m", "sample", "-t", 1, "--context", 512]
    needs = culet.json(*info, "--draft", "lookup")["memory"]["total_bytes"]
    assert culet.json(*info)["memory"]["total_bytes"] > needs
    tight = [*SKY, "--context", 512, "--memory", needs]
    assert "no room for it" in culet.run(*tight).stderr
    assert "memory budget" in culet.run(*tight, "--draft", "sample", status=1).stderr


def test_bench_speculates_only_when_asked(culet):
    command = ["bench", "-m", "sample", "-t", 1, "--prompt", 0, "--decode", 8, "--repeat", 1]
    assert culet.json(*command)["drafted_tokens"] == 0
    assert culet.json(*command, "--draft", "sample")["drafted_tokens"] > 0


@pytest.mark.heavy
def test_lookup_copies_a_passage_on_real_weights(culet, real_model):
    passage = (ROOT / "tools/reference/prose.txt").read_text()[:400].rpartition(" ")[0]
    prompt = passage + "\n\n" + passage[:100].rpartition(" ")[0]
    command = ["generate", "-m", real_model, "--raw", "-p", prompt, "-n", 32, "--logprobs"]
    plain, lookup = (
        culet.json(*command, "--temperature", 0, "--draft", name, env=FIXED)
        for name in ("off", "lookup")
    )
    assert (lookup["tokens"], lookup["logprobs"]) == (plain["tokens"], plain["logprobs"])
    assert lookup["text"] in passage and counts(lookup)[1] > 24
