"""Walks the request types of the anthropic and openai SDKs, so that a new one fails until it has
a meaning. Every string of every piece must change the prompt, or be named in a notice, unless
docs/agents.md says that it is dropped."""

import base64
import functools
import io
import wave

import pytest
from PIL import Image

from tests.media.media_files import require, write_pdf
from tests.server.sdk_examples import Word, examples, with_each_word_longer
from tests.server.serving import HELLO

pytestmark = pytest.mark.heavy  # The tests of histories take the sanitizers through the readers.

DROPPED = {"id", "call_id", "tool_use_id", "approval_request_id", "caller", "signature"}
DROPPED |= {"fingerprint", "logprobs", "encrypted_index", "container_id"}
CALL_ID = "word"  # As every id in the examples is.


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    require("pdftoppm")
    picture, sound = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (48, 48), "red").save(picture, "PNG")
    with wave.open(sound, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(range(200)) * 32)
    pdf = write_pdf(tmp_path_factory.mktemp("types") / "note.pdf", [("lantern", "")]).read_bytes()
    png, pdf, wav = encoded(picture.getvalue()), encoded(pdf), encoded(sound.getvalue())
    url = "data:;base64,{}".format
    values = {
        "Base64ImageSource.data": [png],
        "URLImageSource.url": [url(png)],
        "Base64PDFSource.data": [pdf],
        "URLPDFSource.url": [url(pdf)],
        "ImageGenerationCall.result": [png],
        "OutputImage.url": [url(png), Word("word")],
        "image_url": [url(png), None],
        "file_data": [url(pdf), None],
        "file_url": [None, url(pdf)],
        "audio_url": [url(wav)],
        "sample_rate": [16000],
        "detail": ["low"],
        "cache_control": [{"type": "ephemeral"}],
        "model": ["any"],
        "ResponseFunctionToolCall.arguments": ['{"key": 1}'],
        "ResponseFormatTextJSONSchemaConfig.schema": [{"type": "object"}],
        "ResponseFormatTextJSONSchemaConfig.name": ["reply"],
        # The tests of tools are below.
        "ToolChangeToolDefinition.definition": [{"name": "g", "description": Word("word")}],
        "ToolDefinitionEntry.definition": [{"type": "function", "name": Word("g")}],
        "AdditionalTools.tools": [[{"type": "function", "name": Word("g")}]],
        "ResponseToolSearchOutputItem.tools": [[{"type": "function", "name": Word("g")}]],
        "Frame.image_url": [url(png)],
        "ResultImage.image_url": [Word("word")],
    }

    def values_of(owner, field):
        name = owner.__name__.removeprefix("Beta").replace("Param", "")
        return values.get(f"{name}.{field}") or values.get(field)

    return values_of


def messages_reading(server, role, block):
    call = {"type": "tool_use", "id": CALL_ID, "name": "f", "input": {}}
    turns = [{"role": "assistant", "content": [call]}, {"role": role, "content": [block]}]
    body = {"messages": HELLO + turns, "image_tokens": 70}
    if role == "assistant":
        body["messages"].append({"role": "system", "content": "go on"})
    reply = server.post("/v1/messages/count_tokens", body)
    return reply["input_tokens"], reply.get("notices", [])


def responses_reading(server, item):
    call = {"type": "function_call", "call_id": CALL_ID, "name": "f", "arguments": "{}"}
    body = {"input": [*HELLO, call, item], "max_output_tokens": 1, "image_tokens": 70}
    reply = server.post("/v1/responses", body)
    return reply["usage"]["input_tokens"], reply.get("notices", [])


def types_left_out(pieces, read, dropped):
    """Those of which no word reaches the prompt. Fails if a word vanishes in silence."""
    seen, silent, with_words, reaching = set(), [], set(), set()
    for piece in pieces:
        length, notices = read(piece)
        for path, changed in with_each_word_longer(piece):
            keys = path[1::2]
            is_settled = path[-4:] in seen and piece["type"] in reaching
            if is_settled or dropped.intersection(keys):
                continue
            seen.add(path[-4:])
            with_words.add(piece["type"])
            if read(changed)[0] > length:
                reaching.add(piece["type"])
                continue
            about_all = ("left out", "cannot be read", "not offered", "no tool")
            hints = [*about_all, *(f"'{key}'" for key in keys)]
            if not any(hint in notice for hint in hints for notice in notices):
                silent.append(path)
    assert not silent, silent
    return with_words - reaching


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_every_block_of_messages_has_a_meaning(noise, given, role):
    from anthropic.types import ContentBlockParam
    from anthropic.types.beta import BetaContentBlockParam

    blocks = examples(BetaContentBlockParam, given) + examples(ContentBlockParam, given)
    assert {"text", "search_result", "compaction"} < {block["type"] for block in blocks}
    read = functools.partial(messages_reading, noise, role)
    left_out = types_left_out(blocks, read, DROPPED | {"toolset_name"})
    assert left_out == {"redacted_thinking", "fallback", "tool_removal"}


def test_every_item_of_responses_has_a_meaning(noise, given):
    from openai.types.beta.beta_response_input_item_param import BetaResponseInputItemParam
    from openai.types.responses import ResponseInputItemParam

    items = examples(ResponseInputItemParam, given)
    stable = {item["type"] for item in items}
    items += [i for i in examples(BetaResponseInputItemParam, given) if i["type"] not in stable]
    assert {"message", "shell_call", "agent_message"} < {item["type"] for item in items}
    read = functools.partial(responses_reading, noise)
    # A result has the name of its call, and a thought's summary stands in only for its content.
    dropped = DROPPED | {"filename", "summary"}
    for item in items:
        if item["type"] == "function_call_output":
            item |= {"name": "f", "namespace": None}
    assert types_left_out(items, read, dropped) == {"compaction"}


def first_of_each_type(annotation):
    def shallow(_, field):
        return [None] if field in ("filters", "configs", "environment", "allowed_callers") else None

    return {tool["type"]: tool for tool in reversed(examples(annotation, shallow))}


def offered_types(tools, read):
    """Each of the others must be named in a notice."""
    bare, offered = read([])["count"], set()
    for kind, tool in tools.items():
        reply = read([tool | {"strict": False} if "strict" in tool else tool])
        if reply["count"] > bare:
            offered.add(kind)
        else:
            assert f"'{kind}' is not offered" in reply["notices"][0]
    return offered


def test_every_tool_of_messages_is_offered_or_named_in_a_notice(noise):
    from anthropic.types.beta import BetaToolUnionParam

    def read(tools):
        reply = noise.post("/v1/messages/count_tokens", {"messages": HELLO, "tools": tools})
        return reply | {"count": reply["input_tokens"]}

    tools = first_of_each_type(BetaToolUnionParam)
    offered = offered_types(tools, read)
    editors = {f"text_editor_{date}" for date in (20241022, 20250124, 20250429, 20250728)}
    others = {"custom", "bash_20241022", "bash_20250124", "memory_20250818", "wait_20261101"}
    assert offered == editors | others
    families = {kind.rstrip("_0123456789") for kind in tools.keys() - offered}
    assert families == {
        *("advisor", "code_execution", "mcp_toolset", "web_fetch", "web_search"),
        *("tool_search_tool_bm", "tool_search_tool_regex"),
        *("browser_toolset", "computer", "computer_toolset"),
    }


def test_every_tool_of_responses_is_offered_or_named_in_a_notice(noise):
    from openai.types.responses import ToolParam

    def read(tools):
        reply = noise.post("/v1/responses", {"input": "a", "tools": tools, "max_output_tokens": 1})
        return reply | {"count": reply["usage"]["input_tokens"]}

    tools = first_of_each_type(ToolParam)
    tools["tool_search"] = tools["tool_search"] | {"execution": "client"}
    offered = offered_types(tools, read)
    assert offered == {
        *("function", "custom", "namespace", "shell", "local_shell", "apply_patch", "tool_search")
    }
    assert {kind.rstrip("_0123456789") for kind in tools.keys() - offered} == {
        *("clock", "code_interpreter", "file_search", "image_generation", "mcp"),
        *("programmatic_tool_calling", "web_search", "web_search_preview"),
        *("computer", "computer_use_preview", "video_read"),
    }
