"""What clients of other servers send means what it means there."""

import io
import wave

import pytest

from tests.server.clients import anthropic_client, openai_client
from tests.server.serving import CHAT, COMPLETIONS, EXPECTED, HELLO


def test_an_output_limit_beyond_the_context_is_lowered_in_a_chat_alone(serve):
    server = serve("--context", 64)
    answer = server.request(
        "POST", CHAT, {"messages": HELLO, "max_tokens": 32000, "ignore_eos": True}
    )
    usage = answer.json()["usage"]
    assert (int(answer.headers["Culet-Max-Tokens"]), usage["total_tokens"]) == (
        usage["completion_tokens"],
        64,
    )
    error = server.refusal(COMPLETIONS, {"prompt": "a", "max_tokens": 32000})
    assert error["code"] == "context_length_exceeded"
    assert "--max-tokens" not in error["message"] and "max_tokens" in error["message"]


def test_overflow_is_told_in_the_words_that_clients_look_for(serve):
    long = [{"role": "user", "content": "q" * 100}]
    error = serve("--context", 64).refusal(CHAT, {"messages": long})
    assert error["message"].startswith("prompt is too long: ")
    assert "This model's maximum context length is 64 tokens" in error["message"]
    assert error["code"] == "context_length_exceeded"


@pytest.mark.parametrize("limit", [{"max_tokens": -1}, {"n_predict": -1}, {"n_predict": -2}])
def test_a_negative_limit_is_none(serve, limit):
    server = serve("--context", 64)
    assert server.chat(ignore_eos=True, **limit)["usage"]["total_tokens"] == 64
    reply = server.post(COMPLETIONS, {"prompt": "a", "ignore_eos": True} | limit)
    assert reply["usage"]["total_tokens"] == 64


def test_a_stated_limit_holds_beside_one_that_says_none(noise):
    assert (
        noise.chat(ignore_eos=True, max_tokens=2, n_predict=-1)["usage"]["completion_tokens"] == 2
    )


@pytest.mark.parametrize(("seed", "replies"), [(-1, 6), (2**32 - 1, 6), (-2, 1), (0, 1)])
def test_the_seed_that_stands_for_none_is_fresh_each_time(noise, seed, replies):
    def draw():
        reply = noise.complete("a", 16, seed=seed, temperature=5)
        return tuple(reply["choices"][0]["logprobs"]["token_ids"])

    assert len({draw() for _ in range(6)}) == replies


def test_biases_may_be_pairs_and_false_bans_a_token(noise):
    def first(**fields):
        return noise.complete("a", 1, **fields)["choices"][0]["logprobs"]["token_ids"][0]

    usual = first()
    assert first(logit_bias=[[77, 100]]) == 77 != usual
    assert [first(logit_bias=[["q", 100]])] == noise.post("/tokenize", {"prompt": "q"})["tokens"][
        1:
    ]
    assert usual != first(logit_bias=[[usual, False]]) == first(logit_bias={usual: False})


@pytest.mark.parametrize(
    "idle",
    [
        {"stop": "", "logit_bias": [], "grammar": "", "guided_choice": [], "json_schema": {}},
        {"stop": [""], "response_format": {}, "thinking_budget": -1, "function_call": "none"},
        {"prediction": {"type": "content", "content": "a"}, "prompt_cache_options": {"ttl": "30m"}},
    ],
)
def test_values_that_ask_for_nothing_change_nothing(noise, idle):
    reply = noise.chat(max_tokens=8, **idle)
    assert reply["choices"] == noise.chat(max_tokens=8)["choices"] and "notices" not in reply


def test_a_last_assistant_message_is_continued_where_the_protocol_says_so(sample):
    case, start = EXPECTED["off_topic"], "I am a tiny"
    messages = [
        {"role": "user", "content": case["prompt"]},
        {"role": "assistant", "content": start},
    ]
    reply = sample.chat(messages, continue_final_message=True)
    assert start + reply["choices"][0]["message"]["content"] == case["answer"]
    reply = anthropic_client(sample).messages.create(model="a", max_tokens=99, messages=messages)
    assert start + reply.content[0].text == case["answer"]


def test_a_custom_tool_is_called_with_free_text(saying):
    server = saying('<|"|>', 'a "b"\n{')  # The grammar supplies the rest of the call.
    tool = {"type": "custom", "custom": {"name": "patch"}}
    fields = {"messages": HELLO, "tools": [tool], "tool_choice": tool, "max_tokens": 40}
    reply = openai_client(server).chat.completions.create(model="any", **fields)
    [call] = reply.choices[0].message.tool_calls
    assert (call.type, call.custom.name, call.custom.input) == ("custom", "patch", 'a "b"\n{')
    deltas = [event["choices"][0]["delta"] for event in server.events(CHAT, fields)]
    [streamed] = [call for delta in deltas for call in delta.get("tool_calls", [])]
    assert streamed["custom"] == {"name": "patch", "input": 'a "b"\n{'}


def test_transcription_takes_whispers_and_openais_ways_to_name_a_language(noise):
    def prompt_tokens(**fields):
        with io.BytesIO() as file, wave.open(file, "wb") as sound:
            sound.setparams((1, 2, 16000, 0, "NONE", ""))
            sound.writeframes(bytes(range(256)) * 16)
            upload = ("a.wav", file.getvalue())
        transcriptions = openai_client(noise).audio.transcriptions
        return transcriptions.create(model="any", file=upload, **fields).usage.input_tokens

    assert (
        prompt_tokens(language="auto", prompt="") == prompt_tokens() != prompt_tokens(language="de")
    )
    assert prompt_tokens(languages=["de"]) == prompt_tokens(language="de")
    assert prompt_tokens(keywords=["Oslo", "Rome"]) == prompt_tokens(prompt="Oslo, Rome")
