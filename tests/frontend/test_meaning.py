"""The model reads what the user sent."""

import base64
import copy
import io
import json
import random

import pytest
from PIL import Image

from tests.frontend import routes
from tests.frontend.conversations import PICTURE, TOOLS, TWO_CALLS, call, result, says
from tests.server.serving import CHAT, HELLO

BASE64 = PICTURE["image_url"]["url"].partition(",")[2]


def prompt(server, *messages, **fields):
    answer = server.post("/tokenize", {"messages": messages} | fields)
    return server.post("/detokenize", {"tokens": answer["tokens"]})["prompt"]


def picture(rng):
    file = io.BytesIO()
    Image.new("RGB", (48, 48), tuple(rng.randbytes(3))).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def text(rng):
    """Its ends are no white space, which the chat format drops at the ends of a message."""
    middle = ["x", " ", "\n", "    ", "<|channel>", "<channel|>", "<turn|>", "é", '"', "\\"]
    return f"{rng.randrange(10**6)}{''.join(rng.choices(middle, k=rng.randint(1, 4)))}z"


def random_conversation(rng):
    def parts(media=False):
        made = [text(rng) for _ in range(rng.randint(1, 3))]
        if media and rng.random() < 0.3:
            made.insert(rng.randint(0, len(made)), picture(rng))
        return made

    messages = [says("user", *parts(media=True))]
    for _ in range(rng.randint(0, 2)):
        ids = [f"id{rng.randrange(10**6)}" for _ in range(rng.randint(0, 3))]
        calls = [call(name, text(rng)) for name in ids]
        messages.append(says("assistant", *parts(), tool_calls=calls))
        messages += [result(name, *parts(media=True)) for name in rng.sample(ids, len(ids))]
        if rng.random() < 0.5:
            messages.append(says("assistant", *parts()))
        messages.append(says("user", *parts()))
    return messages


def changes(messages, rng):
    """Every conversation that differs in one text, picture, name or pairing of ids."""

    def changed(edit):
        other = copy.deepcopy(messages)
        edit(other)
        return other

    def swap(one, other):
        one["tool_call_id"], other["tool_call_id"] = other["tool_call_id"], one["tool_call_id"]

    for i, message in enumerate(messages):
        for j, part in enumerate(message["content"]):
            if part["type"] != "text":
                yield changed(lambda m, i=i, j=j: m[i]["content"][j].update(picture(rng)))
                continue
            at = rng.randrange(1, len(part["text"]))
            new = part["text"][:at] + rng.choice(" \nq") + part["text"][at:]
            yield changed(lambda m, i=i, j=j, new=new: m[i]["content"][j].update(text=new))
        for j in range(len(message.get("tool_calls", []))):
            new = call("", text(rng))["function"]
            yield changed(lambda m, i=i, j=j, new=new: m[i]["tool_calls"][j].update(function=new))
        if message["role"] == "user":
            yield changed(lambda m, i=i: m[i].update(name="alice"))
        if message["role"] == messages[i - 1]["role"] == "tool":
            yield changed(lambda m, i=i: swap(m[i], m[i - 1]))


@pytest.mark.parametrize("seed", range(12))
def test_any_change_to_a_conversation_changes_what_the_model_reads(server, seed):
    rng = random.Random(seed)
    messages = random_conversation(rng)
    body = {"messages": messages, "image_tokens": 70}

    def scores(given):
        return server.chat(given, image_tokens=70, **routes.SCORED)["choices"][0]["logprobs"]

    def pictures(given):
        return [part for message in given for part in message["content"] if "text" not in part]

    written = prompt(server, *messages, image_tokens=70)
    for other in changes(messages, rng):
        if pictures(other) == pictures(messages):
            assert prompt(server, *other, image_tokens=70) != written, other
        else:  # Pictures all have the same ids.
            assert scores(other) != scores(messages)
    for path, translate in routes.PROTOCOLS.values():
        assert routes.OverHttp(server, path, translate).reads_as(body, body), path


ANSWER = [*HELLO, {"role": "assistant", "content": "no"}, *HELLO]
LEGACY_CALL = {"role": "assistant", "function_call": call("", "Oslo")["function"]}
CUSTOM_CALL = {"id": "a", "type": "custom", "custom": {"name": "w", "input": "Oslo"}}


def calling(arguments):
    made = {"id": "a", "function": {"name": "w", "arguments": arguments}}
    return [*HELLO, says("assistant", tool_calls=[made]), result("a", "2 C")]


def two_tools(first_id, second_id, *results):
    calls = [
        {"id": first_id, "function": {"name": "f"}},
        {"id": second_id, "function": {"name": "g"}},
    ]
    return [*HELLO, says("assistant", tool_calls=calls), *({"role": "tool"} | r for r in results)]


PAIRED = two_tools("1", "2", result("1", "F"), result("2", "G"))

# Messages, and plainer ones that say the same.
SAME = {
    "images": (
        [{"role": "user", "content": "a", "images": [BASE64]}],
        [says("user", PICTURE, "a")],
    ),
    "parts": ([{"role": "user", "parts": [{"type": "text", "text": "hello"}]}], HELLO),
    "parts and content": ([HELLO[0] | {"parts": [{"type": "text", "text": "hello"}]}], HELLO),
    "names": (
        [says("user", "a", name="alice"), says("user", "b", name="bob")],
        [says("user", "alice: a"), says("user", "bob: b")],
    ),
    "a lone assistant's name": ([*HELLO, says("assistant", "no", name="bot"), *HELLO], ANSWER),
    "two assistants": (
        [*HELLO, says("assistant", "a", name="x"), says("assistant", "b", name="y"), *HELLO],
        [*HELLO, says("assistant", "x: a\n\ny: b"), *HELLO],
    ),
    "a refusal": ([*HELLO, {"role": "assistant", "refusal": "no"}, *HELLO], ANSWER),
    "a refusal part": (
        [*HELLO, says("assistant", {"type": "refusal", "refusal": "no"}), *HELLO],
        ANSWER,
    ),
    "a thought left in": (
        [*HELLO, says("assistant", "<|channel>thought\nhm<channel|>no"), *HELLO],
        ANSWER,
    ),
    "an unclosed thought": (
        [*HELLO, says("assistant", "<|channel>thought\nhm"), says("assistant", "no"), *HELLO],
        ANSWER,
    ),
    "a client's own view": (
        [HELLO[0] | {"text": "hello", "thinking": True, "parts": [{"type": "step-start"}]}],
        HELLO,
    ),
    "a picture in the system message": (
        [says("system", "s", PICTURE), *HELLO],
        [says("system", "s"), says("user", PICTURE, "hello")],
    ),
    "arguments that are no object": (calling("[1]"), calling("{}")),
    "arguments quoted twice": (calling(json.dumps('{"a": 1}')), calling('{"a": 1}')),
    "results by name": (
        two_tools("", "", {"name": "g", "content": "G"}, {"tool_name": "f", "content": "F"}),
        PAIRED,
    ),
    "results with ids of their own": (
        two_tools("1", "2", result("x", "F"), result("y", "G")),
        PAIRED,
    ),
    "results by order": (two_tools("1", "2", {"content": "F"}, {"content": "G"}), PAIRED),
    "bookkeeping": ([*HELLO, ANSWER[1] | {"annotations": [], "created": 5}, *HELLO], ANSWER),
    "a call that was cut off": (calling('{"city":'), calling("{}")),
    "a function call": (
        [*HELLO, LEGACY_CALL, {"role": "function", "name": "w", "content": "2 C"}],
        calling('{"city": "Oslo"}'),
    ),
    "a custom call": (
        [*HELLO, says("assistant", tool_calls=[CUSTOM_CALL]), result("a", "2 C")],
        calling('{"input": "Oslo"}'),
    ),
    "one id for all calls": (
        [*HELLO, says("assistant", tool_calls=[call("", "Oslo"), call("", "Rome")])]
        + [result("", "2 C"), result("", "35 C")],
        [*TWO_CALLS, result("a", "2 C"), result("b", "35 C")],
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_other_ways_to_say_it_give_the_same_prompt(server, name):
    given, plain = SAME[name]
    assert prompt(server, *given) == prompt(server, *plain)


def test_system_parts_keep_their_lines(server):
    assert "a:\n  b" in prompt(server, says("system", "a:\n", "  b"), *HELLO)


@pytest.mark.parametrize("field", ["audios", "attachments", "audio"])
def test_content_in_an_unknown_field_is_refused_by_name(server, field):
    error = server.refusal(CHAT, {"messages": [HELLO[0] | {field: ["AAAA"]}]})
    assert error["param"] == f"messages[0].{field}"


def test_any_other_field_of_messages_gets_one_notice(server):
    reply = server.chat([HELLO[0] | {"mood": "calm"}] * 3, max_tokens=1)
    assert reply["notices"] == ["messages[0]: the model does not see the field 'mood' of messages"]


def turn(number):
    return [says("user", f"{number} " + "q" * 90), says("assistant", "a" * 90)]


def round_of_calls(number):
    return [says("assistant", tool_calls=[call("a", str(number))]), result("a", "r" * 90)]


@pytest.mark.parametrize("part", [turn, round_of_calls])
def test_truncation_drops_the_oldest_turns_only_if_they_do_not_fit(server, part):
    start = [says("system", "s"), *(HELLO if part is round_of_calls else [])]
    end = HELLO if part is turn else []

    def respond(numbers):
        messages = [*start, *(message for number in numbers for message in part(number)), *end]
        body = routes.to_responses({"messages": messages, "max_tokens": 100, "tools": TOOLS})
        return server.post("/v1/responses", body | {"truncation": "auto", "cache_salt": "cut"})

    assert "notices" not in respond(range(2))
    cut = respond(range(40))
    dropped = int(cut["notices"][0].split()[2])
    assert routes.CONTEXT - 400 < cut["usage"]["input_tokens"] <= routes.CONTEXT - 100
    same = respond(range(dropped // 2, 40))
    assert "notices" not in same
    assert (
        same["usage"]["input_tokens_details"]["cached_tokens"] == cut["usage"]["input_tokens"] - 1
    )


def test_truncation_gets_past_more_pictures_than_a_prompt_may_have(server):
    shown = [says("user", picture(random.Random(1))), says("assistant", "a")] * 520
    body = routes.to_responses({"messages": [*shown, *HELLO], "max_tokens": 1, "image_tokens": 70})
    reply = server.post("/v1/responses", body | {"truncation": "auto"})
    assert reply["usage"]["input_tokens"] > routes.CONTEXT - 200


def test_truncation_keeps_the_system_prompts_picture(server):
    def length(*shown):
        messages = [says("system", "s", *shown), *(m for n in range(40) for m in turn(n)), *HELLO]
        body = routes.to_responses({"messages": messages, "max_tokens": 1, "image_tokens": 70})
        return server.post("/v1/responses", body | {"truncation": "auto"})["usage"]["input_tokens"]

    assert length(PICTURE) != length()


def test_a_file_of_plain_text_is_read(server):
    table = base64.b64encode("city,°C\r\nOslo,2".encode("utf-8-sig")).decode()
    file = {"type": "file", "file": {"file_data": "data:text/csv;base64," + table}}
    assert "Sum up.\n\ncity,°C\nOslo,2\n\n" in prompt(server, says("user", "Sum up.", file))


def test_a_turn_that_another_server_paused_goes_on(server):
    search = {"type": "server_tool_use", "id": "a", "name": "w", "input": {}}
    body = {"messages": [*HELLO, says("assistant", search)], "max_tokens": 1}
    same = [*calling("{}")[:-1], result("a", "(no result)")]
    assert routes.OverHttp(server, "/v1/messages", dict).reads_as(body, {"messages": same})


def test_truncation_never_cuts_the_question(server):
    error = server.refusal("/v1/responses", {"input": "q" * 2000, "truncation": "auto"})
    assert error["code"] == "context_length_exceeded"


def test_a_message_to_be_continued_keeps_its_end(server):
    def continued(*more, **fields):
        last = says("assistant", *more, **fields)
        return prompt(server, *HELLO, last, continue_final_message=True)

    assert continued("```json\n").endswith("hello<turn|>\n<|turn>model\n```json\n")
    assert continued(reasoning="First").endswith("model\n<|channel>thought\nFirst")
    assert continued("") == prompt(server, *HELLO)
    for messages in (HELLO, TWO_CALLS):
        body = {"messages": messages, "continue_final_message": True}
        assert server.refusal(CHAT, body)["param"] == "messages"
    body = {"messages": ANSWER[:2], "continue_final_message": True}
    error = server.refusal(CHAT, body | {"response_format": {"type": "json_object"}})
    assert "schema" in json.dumps(error)


def test_calls_that_wait_for_results_can_be_counted(server):
    counted = server.post("/v1/messages/count_tokens", routes.to_messages({"messages": TWO_CALLS}))
    assert counted["input_tokens"] == server.post("/tokenize", {"messages": TWO_CALLS})["count"]
