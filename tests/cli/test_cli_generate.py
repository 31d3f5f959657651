import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cli.scripted_model import edit_json

HELLO = ("-p", "hello")
ENDLESS = (*HELLO, "--ignore-eos", "--top-k", 0, "--seed", 1)
THOUGHT = ("<|channel>", "thought", "<0x0A>", "h", "m", "<channel|>")
CALL = ("<|tool_call>", "c", "a", "ll", ":", "f", "<0x7B>", "x", "<0x3A>", "<0x31>", "<0x7D>")
REQUEST = {"messages": [{"role": "user", "content": "hello"}]}


@pytest.fixture
def tokens(culet, model):
    return lambda *options: culet.json("generate", "-m", model, *options)["tokens"]


def start(culet, *arguments):
    words = [culet.binary, *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)


@pytest.mark.parametrize(
    "name", ["e-tiny-f32", "unified-tiny-bf16", "unified-tiny-mlx4", "e-tiny-gguf"]
)
def test_the_streamed_reply_equals_the_json(culet, tiny, name):
    call = ("generate", "-m", tiny(name), *ENDLESS, "--raw", "-n", 40)
    reply, done = culet.json(*call, "--logprobs"), culet.run(*call)
    assert done.stdout.removesuffix("\n") == reply["text"].removesuffix("\n") != ""
    assert len(reply["tokens"]) == len(reply["logprobs"]) == 40
    assert reply["finish_reason"] == "length"
    assert reply["prompt_tokens"] == 4
    assert set(reply["counters"]) == {
        "split_attention_dispatches",
        "split_attention_fallbacks",
        "split_attention_fallback_reason",
        "drafted_tokens",
        "accepted_tokens",
    }
    assert "--max-tokens" in done.stderr
    assert "reply: 40 tokens" in done.stderr
    assert "\x1b" not in done.stderr


def test_reasoning_goes_to_standard_error(culet, scripted):
    call = ("generate", "-m", scripted(*THOUGHT, "o", "k", "<turn|>"), *HELLO, "--think")
    done, reply = culet.run(*call), culet.json(*call)
    assert done.stdout == "ok\n"
    assert done.stderr.startswith("hm\n")
    assert (reply["reasoning"], reply["text"], reply["finish_reason"]) == ("hm", "ok", "stop")


def test_tool_calls_are_printed(culet, scripted):
    call = ("generate", "-m", scripted(*CALL, "<tool_call|>", "<|tool_response>"), *HELLO)
    reply = culet.json(*call)
    assert reply["tool_calls"] == [{"name": "f", "arguments": {"x": 1}}]
    assert reply["finish_reason"] == "tool_calls"
    assert culet.run(*call).stdout == 'f({"x":1})\n'


def test_a_call_that_is_cut_off_comes_back_as_text(culet, scripted):
    call = ("generate", "-m", scripted(*CALL, "<tool_call|>"), *HELLO, "-n", len(CALL) - 1)
    reply = culet.json(*call)
    assert (reply["tool_calls"], reply["finish_reason"]) == ([], "length")
    assert reply["text"].startswith("<|tool_call>")
    assert culet.run(*call).stdout == reply["text"] + "\n"


def test_control_characters_reach_a_pipe_but_not_a_terminal(culet, on_terminal, scripted):
    model = scripted("a", "<0x1B>", "c", "<0x07>", "<0xC2>", "<0x9B>", "z", "<turn|>")
    assert culet.run("generate", "-m", model, *HELLO).stdout == "a\x1bc\x07\x9bz\n"
    assert "a␛c␇\ufffdz\r\n" in on_terminal("generate", "-m", model, *HELLO).read()


def test_a_reply_without_text_gets_a_notice(culet, scripted):
    assert "any text" in culet.run("generate", "-m", scripted("<turn|>"), *HELLO).stderr


def test_the_loop_guard_gets_a_notice_and_ignore_eos_turns_it_off(culet, scripted):
    call = ("generate", "-m", scripted("a", "b", "c"), *HELLO)
    looped = culet.json(*call)
    assert looped["finish_reason"] == "loop"
    assert "repeating" in culet.run(*call).stderr
    longer = culet.json(*call, "--ignore-eos", "-n", len(looped["tokens"]) + 50)
    assert longer["finish_reason"] == "length"


def test_stop_strings(culet, scripted):
    call = ("generate", "-m", scripted("a", "<0x5B>", "b", "<0x5D>", "ing", "<turn|>"), *HELLO)
    assert culet.run(*call, "--stop", "zz", "--stop", "ng").stdout == "a[b]i\n"
    assert culet.json(*call, "--stop", "[b]")["text"] == "a"
    assert "--stop" in culet.run(*call, "--stop", "", status=2).stderr


def test_suppressed_tokens_are_never_chosen(culet, own_model):
    call = ("generate", "-m", own_model, *HELLO, "--temperature", 0, "--ignore-eos", "-n", 20)
    favourites = culet.json(*call)["tokens"]
    edit_json(own_model / "generation_config.json", suppress_tokens=sorted(set(favourites)))
    assert not set(culet.json(*call)["tokens"]) & set(favourites)


def test_a_seed_repeats_a_reply_and_none_does_not(tokens):
    call = (*HELLO, "--ignore-eos", "-n", 30)
    assert tokens(*call, "--seed", 7) == tokens(*call, "--seed", 7, "-t", 1, "--chunk", 3)
    assert tokens(*call, "--seed", 7) != tokens(*call, "--seed", 8)
    assert tokens(*call) != tokens(*call)


@pytest.mark.parametrize("option", [("--top-k", 1), ("--top-p", 1e-6), ("--min-p", 1)])
def test_each_filter_at_its_tightest_is_greedy(tokens, option):
    call = (*HELLO, "--ignore-eos", "-n", 30)
    assert tokens(*call, *option) == tokens(*call, "--temperature", 0)


def test_the_command_line_wins_over_the_request(tokens, json_file):
    fields = {"seed": 3.0, "temperature": 1.5, "top_k": 9, "top_p": 0.8, "max_tokens": 12}
    request = ("--request", json_file(REQUEST | fields | {"ignore_eos": True}))
    same = (*HELLO, "--ignore-eos", "--temperature", 1.5, "--top-k", 9, "--top-p", 0.8)
    assert tokens(*request) == tokens(*same, "--seed", 3, "-n", 12)
    assert tokens(*request, "--seed", 4, "-n", 20) == tokens(*same, "--seed", 4, "-n", 20)


def test_a_request_may_give_one_stop_string(culet, scripted, json_file):
    request = json_file(REQUEST | {"stop": "b"})
    reply = culet.json("generate", "-m", scripted("a", "b", "<turn|>"), "--request", request)
    assert reply["text"] == "a"


@pytest.mark.parametrize(
    "field",
    [
        {"n": 2},
        {"frequency_penalty": 2.5},
        {"min_tokens": 5},
        {"draft_width": 17},
        {"tool_choice": "required"},
        {"temperature": "hot"},
        {"max_tokens": -3},
        {"stop": [1]},
    ],
)
def test_a_request_field_that_cannot_be_honoured_is_an_error(culet, model, json_file, field):
    path = json_file(REQUEST | field)
    error = culet.run("generate", "-m", model, "--request", path, status=1).stderr
    assert f"{path}: {next(iter(field))} " in error


def test_neutral_request_fields_pass_and_unknown_ones_get_a_warning(culet, model, json_file):
    fields = {"n": 1, "presence_penalty": 0.0, "stop": None, "stream": True, "temprature": 0}
    done = culet.run("generate", "-m", model, "--request", json_file(REQUEST | fields), "-n", 1)
    assert done.stderr.count("warning") == 1
    assert "temprature" in done.stderr


def test_a_prompt_past_the_context_gives_both_counts(culet, model, json_file):
    for command in ("generate", "score"):
        call = (command, "-m", model, "--ids", json_file([5] * 123), "--context", 77, "--json")
        done = culet.run(*call, status=1)
        assert {"123", "77"} <= set(re.findall(r"\d+", done.stderr))
        assert not done.stdout


def test_a_reply_ends_exactly_at_the_context(culet, model, json_file):
    call = ("generate", "-m", model, "--ids", json_file([5] * 30), "--context", 47, "--ignore-eos")
    assert len(culet.json(*call)["tokens"]) == 17
    assert "17 tokens and the prompt's 30 fill the context of 47" in culet.run(*call).stderr


def test_an_absent_device_is_not_replaced(culet, model):
    assert "tpu" in culet.run("generate", "-m", model, *HELLO, "--device", "tpu", status=2).stderr


def test_a_model_without_a_tokenizer_takes_and_gives_ids(culet, own_model, json_file):
    (own_model / "tokenizer.json").unlink()
    assert "tokenizer.json" in culet.run("generate", "-m", own_model, *HELLO, status=1).stderr
    done = culet.run("generate", "-m", own_model, "--ids", json_file([5]), "-n", 3, "--ignore-eos")
    assert len(json.loads(done.stdout)) == 3


def test_ctrl_c_ends_the_reply_cleanly(culet, scripted):
    child = start(culet, "generate", "-m", scripted("a", "b"), *HELLO, "--ignore-eos")
    assert child.stdout.read(1) == b"a"
    child.send_signal(signal.SIGINT)
    rest, errors = child.stdout.read(), child.stderr.read()
    assert child.wait() == 130
    assert rest.endswith(b"\n")
    assert b"interrupted" in errors
    assert b"cut" not in errors


@pytest.mark.parametrize("command", [("generate", "--ignore-eos"), ("score", "--top", 384)])
def test_a_closed_pipe_ends_quietly(culet, scripted, json_file, command):
    child = start(culet, *command, "-m", scripted("a", "b"), "--ids", json_file([5] * 200))
    child.stdout.read(1)
    child.stdout.close()
    assert child.stderr.read() == b""
    assert child.wait() == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_failure(culet, scripted):
    with open("/dev/full", "w") as full:
        call = [culet.binary, "generate", "-m", scripted("a", "<turn|>"), *HELLO]
        done = subprocess.run(call, stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1
    assert b"standard output" in done.stderr


def test_a_long_prompt_draws_a_bar_on_a_terminal(on_terminal, model, json_file):
    child = on_terminal(
        "generate", "-m", model, "--ids", json_file([5] * 99), "--chunk", 8, "-n", 1
    )
    assert "reading the prompt" in child.read()
