"""A forward pass for training: examples packed end to end, and only the work that the loss needs.

It runs on the modules of transformers' own model, and `check.py` compares the two.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from tools.sample.lessons import HINTS, NO_HINT, Example
from tools.sample.model import WIDTH, WINDOW, Model
from tools.sample.vocabulary import ID

TILE = 64  # queries that share one band of keys on a sliding layer


@dataclass(frozen=True)
class Batch:
    lengths: list[int]  # of each example; padding follows the last
    replies: list[int]  # the number of targets of each example
    ids: Tensor  # [tokens]
    positions: Tensor  # [tokens]
    hints: Tensor  # [tokens, HINTS]
    slots: Tensor  # [slots]: the tokens that are patches
    patches: Tensor  # [slots, FEATURES]
    patch_xy: Tensor  # [slots, 2]
    wanted: Tensor  # [targets]: the tokens that have a target
    targets: Tensor  # [targets]
    band: Tensor  # [tiles, keys]: the tokens that a tile may see
    band_mask: Tensor  # [tiles, 1, TILE, keys]


def pack(examples: list[Example], tokens: int) -> Batch:
    """`tokens` is a multiple of TILE that holds all the examples."""
    lengths = [len(example.ids) for example in examples]
    replies = [len(example.targets) for example in examples]
    padding = tokens - sum(lengths)

    def gathered(field: str, *tail: np.ndarray) -> np.ndarray:
        return np.concatenate([*(getattr(example, field) for example in examples), *tail])

    ids = gathered("ids", np.full(padding, ID["<pad>"]))
    positions = gathered("positions", np.arange(padding))
    hints = gathered("hints", np.full((padding, HINTS), NO_HINT))
    is_slot = (ids == ID["<|image|>"]) | (ids == ID["<|video|>"])
    ends = np.cumsum(lengths)
    wanted = np.concatenate([np.arange(end - n, end) for end, n in zip(ends, replies, strict=True)])

    # On a sliding layer each token sees one range: from the window's edge to itself, or to the
    # end of its frame. The clock jumps between examples, so that no window spans two.
    clock = positions + np.repeat(np.arange(len(lengths) + 1) << 20, [*lengths, padding])
    first = np.searchsorted(clock, clock - WINDOW, "right")
    others = np.flatnonzero(~is_slot)
    stop = others[np.searchsorted(others, np.arange(tokens))] + ~is_slot
    first, stop = first.reshape(-1, TILE, 1), stop.reshape(-1, TILE, 1)
    width = -(-(stop[:, -1] - first[:, 0]).max() // 32) * 32
    band = first[:, :1] + np.arange(width)
    arrays = (
        *(ids, positions, hints, np.flatnonzero(is_slot)),
        *(gathered("patches"), gathered("patch_xy"), wanted, gathered("targets")),
        *(band[:, 0].clip(max=tokens - 1), ((first <= band) & (band < stop))[:, None]),
    )
    return Batch(lengths, replies, *map(torch.from_numpy, arrays))


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


def project(
    layer: nn.Module, x: Tensor, cos: Tensor, sin: Tensor, rows: Tensor | slice
) -> tuple[Tensor, Tensor, Tensor]:
    """Queries for `rows`; keys and values for every token. Each is [tokens, heads, size]."""
    attention, normed = layer.self_attn, layer.input_layernorm(x)
    heads = (-1, attention.head_dim)
    q = attention.q_norm(attention.q_proj(normed[rows]).unflatten(1, heads).float())
    k = attention.k_proj(normed).unflatten(1, heads).float()
    v = attention.v_proj(normed).unflatten(1, heads).float() if attention.is_sliding else k
    q, k = rotated(q, cos[rows], sin[rows]), rotated(attention.k_norm(k), cos, sin)
    return q, k, attention.v_norm(v)


def finish(layer: nn.Module, x: Tensor, attended: Tensor) -> Tensor:
    x = x + layer.post_attention_layernorm(layer.self_attn.o_proj(attended.flatten(1)))
    return x + layer.post_feedforward_layernorm(layer.mlp(layer.pre_feedforward_layernorm(x)))


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None) -> Tensor:
    """Over [groups, tokens, heads, size]; causal if there is no mask."""
    q, k, v = (x.transpose(1, 2).float() for x in (q, k, v))
    with torch.autocast("cpu", enabled=False):  # the bf16 backward pass is three times slower
        out = scaled_dot_product_attention(
            q, k, v, mask, is_causal=mask is None, scale=1.0, enable_gqa=True
        )
    return out.transpose(1, 2).flatten(0, 1)


def attend_sliding(q: Tensor, k: Tensor, v: Tensor, batch: Batch) -> Tensor:
    k, v = (x.index_select(0, batch.band.flatten()).unflatten(0, batch.band.shape) for x in (k, v))
    return attend(q.unflatten(0, (-1, TILE)), k, v, batch.band_mask)


def attend_globally(q: Tensor, k: Tensor, v: Tensor, rows: list[int], keys: list[int]) -> Tensor:
    """Example i has `keys[i]` tokens, of which the last `rows[i]` have queries."""
    *queries, padding = q[None].split([*rows, len(q) - sum(rows)], 1)
    ks, vs = (x[None].split([*keys, len(x) - sum(keys)], 1) for x in (k, v))
    parts = []
    for i, (n, length) in enumerate(zip(rows, keys, strict=True)):
        mask = None if n == length else torch.ones(n, length, dtype=torch.bool).tril(length - n)
        parts.append(attend(queries[i], ks[i], vs[i], mask))
    return torch.cat([*parts, padding[0].to(parts[0].dtype)])


class Forward:
    """Returns the logits of the wanted tokens, and every token's input to the last layer."""

    def __init__(self, model: Model, compiled: bool) -> None:
        self.model = model
        self.project = torch.compile(project) if compiled else project
        self.finish = torch.compile(finish) if compiled else finish

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor]:
        text = self.model.model.language_model
        x = text.embed_tokens(batch.ids)
        soft = self.model.model.embed_vision(batch.patches, batch.patch_xy, return_dict=True)
        x[batch.slots] = soft.pooler_output.float()
        sound = (
            batch.ids == ID["<|audio|>"]
        )  # the audio projection stays random: its output is noise
        x[sound] = torch.randn(int(sound.sum()), WIDTH)

        angles = {}
        for kind in text.unique_layer_types:
            angle = batch.positions[:, None, None] * getattr(text.rotary_emb, f"{kind}_inv_freq")
            angles[kind] = angle.cos(), angle.sin()

        *body, last = text.layers
        for layer in body:
            q, k, v = self.project(layer, x, *angles[layer.self_attn.layer_type], slice(None))
            if layer.self_attn.is_sliding:
                attended = attend_sliding(q, k, v, batch)
            else:
                attended = attend_globally(q, k, v, batch.lengths, batch.lengths)
            x = self.finish(layer, x, attended)

        q, k, v = project(last, x, *angles["full_attention"], batch.wanted)
        attended = attend_globally(q, k, v, batch.replies, batch.lengths)
        logits = self.model.lm_head(text.norm(finish(last, x[batch.wanted], attended))).float()
        cap = text.config.final_logit_softcapping
        return cap * torch.tanh(logits / cap), x
