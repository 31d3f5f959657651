"""One conversation gives one prompt, or one refusal, by every route."""

import json

import pytest

from tests.frontend.routes import Refused
from tests.server.serving import HELLO, SAMPLE, data_url

PICTURE = {"type": "image_url", "image_url": {"url": data_url(SAMPLE / "picture.png")}}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "w", "description": "Sky.", "parameters": CITY}}]


def says(role, *parts, **more):
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": role, "content": content} | more


def call(call_id, city):
    return {"id": call_id, "function": {"name": "w", "arguments": json.dumps({"city": city})}}


def result(call_id, *parts):
    return says("tool", *parts, tool_call_id=call_id)


TWO_CALLS = [*HELLO, says("assistant", tool_calls=[call("a", "Oslo"), call("b", "Rome")])]

# A body, and what its prompt holds, in order.
CONVERSATIONS = {
    "a question": ({"messages": HELLO}, ["user\nhello<turn|>"]),
    "markers in text": ({"messages": [says("user", "a <|turn> b")]}, ["a <|turn> b"]),
    "several turns": (
        {"messages": [*HELLO, says("assistant", "hi"), says("user", "más 日本")]},
        ["hello", "model\nhi<turn|>", "más 日本"],
    ),
    "thinking": ({"messages": HELLO, "reasoning_effort": "high"}, ["<|think|>", "hello"]),
    "tools": ({"messages": HELLO, "tools": TOOLS}, ["declaration:w", "Sky.", "hello"]),
    "results": (
        {"messages": [*TWO_CALLS, result("a", "2 C"), result("b", "35 C")], "tools": TOOLS},
        ["Oslo", "Rome", "2 C", "35 C"],
    ),
    "a thought before a call": (
        {
            "messages": [
                *HELLO,
                says("assistant", reasoning="Look.", tool_calls=[call("a", "Oslo")]),
                result("a", "2 C"),
            ]
        },
        ["Look.", "Oslo", "2 C"],
    ),
    "a picture": (
        {"messages": [says("user", "a", PICTURE, "b")], "image_tokens": 70},
        ["a<|image>", "<image|>b"],
    ),
    "a picture in a result": (
        {"messages": [*TWO_CALLS, result("a", "x", PICTURE), result("b", "y")], "image_tokens": 70},
        ["x", "<|image>", "y"],
    ),
}


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "r", "strict": True, "schema": schema}}


def picture_at(url):
    return {"messages": [says("user", {"type": "image_url", "image_url": {"url": url}})]}


# What is added to a question, and what the refusal says.
REFUSALS = {
    "no message": ({"messages": []}, "at least one message"),
    "a bound": ({"temperature": -1}, "temperature must be a number from 0 to 100, not -1"),
    "a type": ({"top_k": "many"}, 'top_k must be a whole number from -1 to 2147483647, not "many"'),
    "a penalty": ({"presence_penalty": 3}, "presence_penalty must be a number from -2 to 2"),
    "a choice": ({"image_tokens": 71}, "image_tokens must be one of 70, 140, 280, 560, 1120"),
    "a token": ({"logit_bias": {"99999": 1}}, "logit_bias must be for token ids from 0 to"),
    "a schema": ({"response_format": schema_format({"not": {}})}, "not"),
    "a tool": (
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "x"}}},
        'must be the name of one of the request\'s tools, not "x"',
    ),
    "no picture": (picture_at("data:;base64,AAAAAAAA"), "found something else"),
    "too long": ({"messages": [says("user", "q" * 2000)]}, "2009 tokens"),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_every_route_gives_the_same_prompt(route, server, name):
    body, pieces = CONVERSATIONS[name]
    ids = server.post("/tokenize", body)["tokens"]
    rest = server.post("/detokenize", {"tokens": ids})["prompt"]
    for piece in pieces:
        assert piece in rest
        rest = rest.partition(piece)[2]
    assert route.reads_as(body, body)


def test_another_prompt_of_the_same_length_would_be_noticed(route):
    assert not route.reads_as({"messages": [says("user", "1")]}, {"messages": [says("user", "2")]})


@pytest.mark.parametrize("name", REFUSALS)
def test_every_route_refuses_the_same(route, name):
    change, words = REFUSALS[name]
    with pytest.raises(Refused) as refusal:
        route.reads_as({"messages": HELLO} | change, {})
    assert words in str(refusal.value)


def test_advice_is_in_the_words_of_the_route(route, request):
    with pytest.raises(Refused) as refusal:
        route.reads_as({"messages": [says("user", PICTURE)] * 9}, {})
    library = "lower `image_tokens` or `max_frames`, or raise `context`"
    advice = {
        "command line": "lower --image-tokens or --max-frames, or raise --context",
        "c": library,
        "python": library,
    }.get(request.node.callspec.params["route"], "`max_frames`, or raise the server's --context")
    assert advice in str(refusal.value)
