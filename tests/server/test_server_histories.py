"""What the less usual pieces of a history mean, on Messages and Responses."""

import base64
import io
import itertools
import json
import wave

import pytest

from tests.server.clients import CALL, CALL_SCHEMA
from tests.server.serving import HELLO, SAMPLE, data_url
from tests.server.test_server_agents import (
    MESSAGES,
    RESPONSES,
    SMALL_SCHEMA,
    assert_the_chat_prompt_was_the_same,
    both_ways,
    message,
    respond,
)

SALTS = itertools.count()
MORE = {"role": "user", "content": "more"}
FUNCTION = {"type": "function", "name": "f", "parameters": SMALL_SCHEMA, "strict": True}
QUOTE = '<|"|>'


def assert_read_as(server, path, pieces, chat, **fields):
    """The prompt is, token for token, that of a chat. Returns the notices."""
    salt = f"history {next(SALTS)}"
    names = ("messages", "max_tokens") if path == MESSAGES else ("input", "max_output_tokens")
    body = dict(zip(names, (pieces, 1), strict=True)) | {"cache_salt": salt} | fields
    reply = server.post(path, body)
    chat = {"messages": chat}
    assert_the_chat_prompt_was_the_same(server, salt, chat, key="")
    usage = reply["usage"]
    assert usage["input_tokens"] == server.post("/tokenize", chat)["count"]
    return reply.get("notices", [])


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


def said(role, content):
    return {"role": role, "content": content}


def text(words):
    return {"type": "text", "text": words}


def use(number, name="f", kind="tool_use", **arguments):
    return {"type": kind, "id": number, "name": name, "input": arguments}


def result(number, content, kind="tool_result", **fields):
    return {"type": kind, "tool_use_id": number, "content": content} | fields


def rounds(*calls):
    """A chat's calls and results, from the name, arguments and result of each."""
    made = [{"id": name, "function": {"name": name, "arguments": how}} for name, how, _ in calls]
    results = [said("tool", content) | {"tool_call_id": name} for name, _, content in calls]
    return [{"role": "assistant", "tool_calls": made}, *results]


def test_a_tool_reference_and_a_search_result_are_read(noise):
    found = {"type": "search_result", "title": "Oslo", "source": "a.txt", "content": [text("2 C")]}
    content = [{"type": "tool_reference", "tool_name": "get_weather"}, found]
    pieces = [*HELLO, turn("assistant", use("1")), turn("user", result("1", content))]
    tools = [{"name": "get_weather", "input_schema": CALL_SCHEMA, "defer_loading": True}]
    tools.append({"name": "f"})
    chat = HELLO + rounds(("f", {}, "Found the tool get_weather.\n\nOslo\nSource: a.txt\n\n2 C"))
    declared = [{"name": "f"}, {"name": "get_weather", "parameters": CALL_SCHEMA}]
    salt = {"cache_salt": "reference"}
    noise.post(MESSAGES, {"messages": pieces, "tools": tools, "max_tokens": 1} | salt)
    chat = {"messages": chat, "tools": [{"function": tool} for tool in declared]}
    assert_the_chat_prompt_was_the_same(noise, "reference", chat, key="")


def test_hosted_calls_amid_the_clients_keep_every_result_with_its_call(noise):
    page = {"type": "web_search_result", "title": "T", "url": "U", "encrypted_content": "x"}
    blocks = [use("1"), use("2", "web_search", "server_tool_use", query="q")]
    blocks.append(result("2", [page], "web_search_tool_result"))
    blocks.append(use("3", "g", "mcp_tool_use") | {"server_name": "box"})
    blocks += [result("3", "broke", "mcp_tool_result", is_error=True), use("4", "h")]
    pieces = [*HELLO, turn("assistant", *blocks), turn("user", result("4", "b"), result("1", "a"))]
    chat = HELLO + rounds(
        ("f", {}, "a"),
        ("web_search", {"query": "q"}, "type: web_search_result\ntitle: T\nurl: U"),
        ("box.g", {}, "Error: broke"),
        ("h", {}, "b"),
    )
    [notice] = assert_read_as(noise, MESSAGES, pieces, chat)
    assert notice.startswith("messages[1].content[2].content: the field 'encrypted_content'")


def test_a_result_that_answers_no_open_call_is_told_by_the_user(noise):
    pieces = [turn("user", result("gone", "lost"), text("hello"))]
    chat = [said("user", "Result of an earlier tool call:\nlost"), *HELLO]
    assert_read_as(noise, MESSAGES, pieces, chat)

    pieces = [*HELLO, turn("assistant", use("1")), turn("user", result("1", "a", status="running"))]
    pieces += [said("assistant", "I wait."), turn("user", result("1", "b", status="failed"))]
    chat = [*HELLO, *rounds(("f", {}, "Still running: a")), said("assistant", "I wait.")]
    assert_read_as(
        noise, MESSAGES, pieces, [*chat, said("user", "Result of a call to f:\nError: b")]
    )

    output = {"type": "function_call_output", "call_id": "1", "name": "f", "output": "a"}
    pieces = [*HELLO, {"type": "item_reference", "id": "fc_1"}, {"id": "fc_2"}, output]
    chat = [*HELLO, said("user", "Result of a call to f:\na")]
    [notice] = assert_read_as(noise, RESPONSES, pieces, chat)
    assert notice.startswith("input[1]: this server stores nothing")


def test_media_may_be_in_any_role_and_a_stored_file_leaves_a_note(noise):
    url = data_url(SAMPLE / "picture.png")
    image = {"type": "input_image", "image_url": url, "detail": "low"}
    seen = {"type": "image_url", "image_url": {"url": url, "detail": "low"}}
    pieces = [turn("system", text("a"), image), said("developer", "b"), *HELLO]
    pieces += [turn("assistant", image), turn("user", {"type": "input_file", "file_id": "file-1"})]
    chat = [said("system", "a\n\nb"), turn("user", seen, text("hello")), turn("assistant", seen)]
    chat.append(said("user", "[The file file-1 is stored elsewhere, and cannot be read.]"))
    [notice] = assert_read_as(noise, RESPONSES, pieces, chat)
    assert notice.startswith("input[4].content[0].file_id: this server stores no files")


@pytest.mark.parametrize("length", [6000, 6002, 6004])  # Each remainder of base64.
def test_raw_samples_are_heard_as_a_wav_of_them_is(noise, length):
    samples, file = (bytes(range(251)) * 24)[:length], io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 24000, 0, "NONE", ""))
        sound.writeframes(samples)
    raw, wav = ("data:;base64," + base64.b64encode(b).decode() for b in (samples, file.getvalue()))
    form = {"type": "audio/pcm", "sample_rate": 24000}
    pieces = [turn("user", {"type": "input_audio", "audio_url": raw, "format": form})]
    assert_read_as(noise, RESPONSES, pieces, [turn("user", {"type": "audio", "audio": wav})])


def test_a_compaction_block_stands_for_all_before_it(noise):
    def history(summary):
        compaction = {"type": "compaction", "content": summary}
        return [*HELLO, turn("assistant", compaction, text("ok")), MORE]

    system, later = said("system", "be brief"), [said("assistant", "ok"), MORE]
    summary = said("user", "A summary of the conversation so far:\n\nWe met.")
    assert_read_as(
        noise, MESSAGES, history("We met."), [system, summary, *later], system="be brief"
    )
    assert_read_as(noise, MESSAGES, history(None), HELLO + later)


@both_ways
def test_a_compaction_trigger_gets_an_item_that_can_come_back(saying, stream):
    server = saying("We met.", "<turn|>")
    [item] = respond(server, stream, input=[*HELLO, {"type": "compaction_trigger"}]).output
    assert item.type == "compaction"
    chat = [said("user", "A summary of the conversation so far:\n\nWe met."), MORE]
    assert assert_read_as(server, RESPONSES, [item.to_dict(), MORE], chat) == []


def test_a_passing_system_message_is_cleared_by_the_next_user_message(noise):
    note = said("system", "note")
    pieces = [*HELLO, note | {"clear_at": "next_user_message"}]
    assert_read_as(noise, MESSAGES, pieces, [*HELLO, note])
    assert_read_as(noise, MESSAGES, [*pieces, MORE], [*HELLO, MORE])


def test_a_field_that_is_not_read_is_named_once(noise):
    pieces = [turn("user", text("hello") | {"mood": "glad", "cache_control": {"type": "x"}})] * 3
    assert assert_read_as(noise, MESSAGES, pieces, HELLO * 3) == [
        "messages[0].content[0]: the field 'mood' does not reach the model"
    ]


def test_shell_and_patch_items_become_calls_and_results(noise):
    ran = {"stdout": "a\nb\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 1}}
    operation = {"type": "delete_file", "path": "a"}
    pieces = [
        *HELLO,
        {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"], "timeout_ms": None}},
        {"type": "apply_patch_call", "call_id": "2", "operation": operation},
        {"type": "apply_patch_call_output", "call_id": "2", "status": "failed", "output": "gone"},
        {"type": "shell_call_output", "call_id": "1", "output": [ran]},
    ]
    chat = HELLO + rounds(
        ("shell", {"commands": ["ls"]}, "stdout: a\nb\noutcome:\ntype: exit\nexit_code: 1"),
        ("apply_patch", operation, "Error: gone"),
    )
    assert assert_read_as(noise, RESPONSES, pieces, chat) == []


def calling(saying, opening, word, closing):
    """A model that makes one call, with one string among its arguments."""
    ending = (closing, "<tool_call|>", "<|tool_response>")
    return saying("<|tool_call>", f"call:{opening}", QUOTE, word, QUOTE, *ending)


@both_ways
@pytest.mark.parametrize(
    ("tool", "script", "expected"),
    [
        (
            {"type": "shell"},
            ("shell{commands:[", "ls -l", "]}"),
            {"action": {"commands": ["ls -l"]}},
        ),
        (
            {"type": "local_shell"},
            ("local_shell{command:[", "pwd", "]}"),
            {"action": {"command": ["pwd"], "type": "exec", "env": {}}},
        ),
        (
            {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
            ("tool_search{query:", "rain", "}"),
            {"arguments": {"query": "rain"}, "execution": "client"},
        ),
    ],
)
def test_a_tool_that_is_defined_by_type_is_called_in_its_own_form(
    saying, stream, tool, script, expected
):
    server = calling(saying, *script)
    first = respond(server, stream, tools=[tool])
    [call] = first.output
    assert call.type == f"{tool['type']}_call"
    assert {name: call.to_dict()[name] for name in expected} == expected
    # The call is written into the next prompt as the model wrote it.
    output = {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}
    function = {"type": "function_call", "call_id": call.call_id, "name": tool["type"]}
    key, word = script[0].partition("{")[2].rstrip(":["), script[1]
    function["arguments"] = json.dumps({key: [word] if "[" in script[0] else word})
    lengths = {
        respond(server, input=[*HELLO, item, output], max_output_tokens=1).usage.input_tokens
        for item in (call, function)
    }
    assert len(lengths) == 1


def test_a_typed_call_that_is_cut_off_is_not_one_to_run(saying):
    server = calling(saying, "shell{commands:[", "rm a", "]}")
    body = {"input": "a", "tools": [{"type": "shell"}], "max_output_tokens": 4}
    item = server.events(RESPONSES, body)[-1]["response"]["output"][0]
    assert (item["type"], item["status"]) == ("function_call", "incomplete")


@both_ways
def test_a_patch_is_an_operation_that_the_sdk_accepts(saying, stream):
    server = saying(QUOTE, "delete_file")  # The grammar supplies the rest of the call.
    tool = {"type": "apply_patch"}
    [call] = respond(server, stream, tools=[tool], tool_choice=tool, temperature=0).output
    assert call.operation.to_dict() == {"type": "delete_file", "path": "delete_file"}


def test_anthropics_own_tools_are_callable(saying):
    server = calling(saying, "bash{command:", "ls -l", "}")
    [call] = message(server, tools=[{"type": "bash_20250124", "name": "bash"}]).content
    assert (call.name, call.input) == ("bash", {"command": "ls -l"})
    server = calling(saying, "memory{command:", "view", "}")
    tools = [{"type": "memory_20250818", "name": "memory", "strict": True}]
    assert message(server, tools=tools).content[0].input == {"command": "view"}


@pytest.mark.parametrize(
    "item",
    [
        {"type": "additional_tools", "role": "developer", "tools": [FUNCTION]},
        {"type": "tool_search_output", "call_id": "1", "tools": [FUNCTION, FUNCTION]},
        {"type": "configuration_update", "tools": {"add": [{"definition": FUNCTION}]}},
    ],
)
def test_a_tool_that_an_item_declares_is_callable_until_it_is_removed(noise, item):
    choice = {"type": "function", "name": "f"}
    [call] = respond(noise, input=[*HELLO, item], tool_choice=choice).output
    assert (call.name, call.arguments) == ("f", '{"pet":"cat"}')
    for change in ({"remove": [choice]}, {"replace": []}):
        pieces = [*HELLO, item, {"type": "configuration_update", "tools": change}]
        error = noise.refusal(RESPONSES, {"input": pieces, "tool_choice": choice})
        assert error["param"] == "tool_choice.name"


def test_a_tool_that_a_block_adds_is_callable_until_it_is_removed(noise):
    choice = {"type": "tool", "name": "f"}
    definition = {"name": "f", "input_schema": SMALL_SCHEMA, "strict": True}
    tool = {"type": "tool_definition", "definition": definition}
    pieces = [*HELLO, turn("system", {"type": "tool_addition", "tool": tool})]
    assert message(noise, messages=pieces, tool_choice=choice).content[0].input == {"pet": "cat"}
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}}
    body = {"messages": [*pieces, turn("system", removal)], "max_tokens": 1, "tool_choice": choice}
    assert noise.refusal(MESSAGES, body)["param"] == "tool_choice.name"


def test_allowed_tools_narrow_the_choice_and_leave_the_prompt(saying):
    server = saying(*CALL, "<|tool_response>")  # It would call f.
    empty = {"type": "object", "properties": {}, "additionalProperties": False}
    other = {"type": "function", "name": "g", "parameters": empty, "strict": True}
    box = {"type": "namespace", "name": "box", "description": "", "tools": [other]}
    tools = [{"type": "function", "name": "f", "parameters": CALL_SCHEMA}, box]
    free = respond(server, tools=tools)
    for allowed in (other | {"namespace": "box"}, {"type": "namespace", "name": "box"}):
        choice = {"type": "allowed_tools", "mode": "required"}
        choice["tools"] = [allowed, {"type": "web_search"}]
        narrow = respond(server, tools=tools, tool_choice=choice, parallel_tool_calls=False)
        assert (free.output[0].name, narrow.output[0].name) == ("f", "g")
        assert narrow.usage.input_tokens == free.usage.input_tokens


def test_a_configuration_update_holds_from_then_on(noise):
    schema = {"type": "json_schema", "name": "r", "schema": {"enum": ["cat"]}, "strict": True}
    update = {"type": "configuration_update", "text": {"format": schema}}
    update["reasoning"] = {"effort": "none"}
    response = respond(noise, input=[*HELLO, update], reasoning={"effort": "high"})
    assert [item.type for item in response.output] == ["message"]
    assert json.loads(response.output_text) == "cat"
