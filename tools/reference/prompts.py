"""Turns text into ids with the reference tokenizer."""

import lzma
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from tools.reference.source import CheckpointError

PROSE = Path(__file__).with_name("prose.txt")
GEMMA4_TOKENIZER = Path(__file__).resolve().parents[2] / "tests/data/google/tokenizer.json.xz"


def encode(text_file: Path, tokenizer_file: Path) -> list[int]:
    """BOS, then the text."""
    content = tokenizer_file.read_bytes()
    if tokenizer_file.suffix == ".xz":
        content = lzma.decompress(content)
    # This runs the version that transformers installs, whose interface is not that of 1.0.
    tokenizer: Any = Tokenizer.from_str(content.decode())
    bos = tokenizer.token_to_id("<bos>")
    if bos is None:
        raise CheckpointError(f"{tokenizer_file} has no <bos> token")
    text = text_file.read_text(encoding="utf-8-sig")
    return [bos, *tokenizer.encode(text, add_special_tokens=False).ids]
