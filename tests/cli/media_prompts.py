"""Reads a prompt's media back from its ids."""

import itertools
import re
from pathlib import Path

from tests.cli.scripted_model import vocabulary

SAMPLE = Path(__file__).resolve().parents[2] / "sample"
SLOTS = {"<|image|>": "image", "<|video|>": "frame", "<|audio|>": "sound"}


def user_turn(model, ids):
    """The first user's turn, with each block of slots and its markers as, say, [image 64]."""
    pieces = {index: piece for piece, index in vocabulary(model).items()}
    text = ""
    for piece, run in itertools.groupby(pieces[index] for index in ids):
        count = len(list(run))
        if byte := re.fullmatch(r"<0x(..)>", piece):
            piece = chr(int(byte[1], 16))
        text += f"{SLOTS[piece]} {count}" if piece in SLOTS else piece.replace("▁", " ") * count
    text = re.sub(r"<\|image>((?:image|frame) \d+)<image\|>", r"[\1]", text)
    text = re.sub(r"<\|audio>(sound \d+)<audio\|>", r"[\1]", text)
    return re.search(r"<\|turn>user\n(.*?)<turn\|>", text, re.S)[1]


def frames(seconds, tokens):
    return " ".join(f"{int(s) // 60:02}:{int(s) % 60:02} [frame {tokens}]" for s in seconds)


def request_of(*parts, **fields):
    return {"messages": [{"role": "user", "content": list(parts)}], **fields}
