"""Pieces of chat bodies."""

import json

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
