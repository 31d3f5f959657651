"""Single forward calls of transformers' drafter on a target's keys and values."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Context:
    """All that a drafter reads of its target, for every position of a sequence."""

    embedding: Any
    hidden: Tensor  # [positions, hidden], after the final norm
    kv: dict[str, tuple[Tensor, Tensor]]  # [1, heads, positions, size], by the kind of layer
    window: int

    @classmethod
    def of(cls, text_model: Any, ids: list[int], window: int) -> Self:
        run = text_model(torch.tensor([ids]), use_cache=False, return_shared_kv_states=True)
        return cls(text_model.embed_tokens, run.last_hidden_state[0], run.shared_kv_states, window)

    def cached(self, length: int) -> dict[str, tuple[Tensor, Tensor]]:
        """What transformers' cache holds after `length` tokens: of a window, all but one."""
        first = {"full_attention": 0, "sliding_attention": max(length - self.window + 1, 0)}
        return {
            kind: (k[:, :, first[kind] : length], v[:, :, first[kind] : length])
            for kind, (k, v) in self.kv.items()
        }


def guess(
    drafter: Any, context: Context, length: int, token: int, hidden: Tensor
) -> tuple[Tensor, Tensor]:
    """The logits of the token after `token`, and the hidden row for the next guess."""
    out = drafter(
        inputs_embeds=torch.cat([context.embedding(torch.tensor(token)), hidden])[None, None],
        position_ids=torch.tensor([[length]]),
        shared_kv_states=context.cached(length),
    )
    return out.logits[0, 0], out.last_hidden_state[0, 0]
