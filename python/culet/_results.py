"""What a request gives back."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from culet._native import RawDelta, RawReply, RawToken


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    logprob: float | None  # With logprobs=True.
    top: list[tuple[int, float]]  # With top_logprobs: ids and log-probabilities, best first.


@dataclass(frozen=True, slots=True)
class ToolCall:
    """In a delta, a piece of call `index`: only its first piece has the name."""

    index: int
    name: str
    arguments: str  # A JSON object, once it is complete.
    complete: bool


@dataclass(frozen=True, slots=True)
class Delta:
    """What one token added. Any part may be empty."""

    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    token: Token | None


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    tokens: list[Token]
    finish_reason: str  # "stop", "length", "tool_calls", "cancelled", "loop" or "malformed".
    problem: str  # What went wrong, with the last two.
    prompt_tokens: int
    cached_tokens: int
    prompt_seconds: float
    decode_seconds: float

    @property
    def message(self) -> dict[str, Any]:
        """The reply as the next request's history takes it. A call's id is its index."""
        calls = [
            {
                "id": str(call.index),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in self.tool_calls
            if call.complete
        ]
        optional = {"reasoning": self.reasoning, "tool_calls": calls}
        present = {name: value for name, value in optional.items() if value}
        return {"role": "assistant", "content": self.text, **present}


def _token(raw: RawToken) -> Token:
    id_, logprob, top = raw
    return Token(id_, None if math.isnan(logprob) else logprob, top)


def make_delta(raw: RawDelta) -> Delta:
    text, reasoning, calls, tokens = raw
    token = _token(tokens[0]) if tokens else None
    return Delta(text, reasoning, [ToolCall(*call) for call in calls], token)


def make_reply(raw: RawReply) -> Reply:
    calls = [ToolCall(*call) for call in raw[2]]
    return Reply(raw[0], raw[1], calls, [_token(token) for token in raw[3]], *raw[4:])
