#!/usr/bin/env python3
"""Records transformers' top-64 log-probabilities for a checkpoint, for `culet verify`."""

import argparse
import json
import sys
from pathlib import Path

import torch

if not __package__:
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tools.reference.model import Reference, open_source
from tools.reference.prompts import GEMMA4_TOKENIZER, PROSE, encode
from tools.reference.record import SHORT_CASES, Json, case_json, record_json
from tools.reference.source import CheckpointError

PAST_THE_WINDOW = 64


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a safetensors or MLX folder, or a .gguf file")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the record to write")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--attention", choices=("sdpa", "eager"), default="sdpa")
    parser.add_argument(
        "--noise-floor", action="store_true", help="also record how far eager lies from sdpa"
    )
    prompt = parser.add_mutually_exclusive_group()
    prompt.add_argument("--text", type=Path, help="a UTF-8 file, put after BOS (default: prose)")
    prompt.add_argument("--ids", type=Path, help="a JSON array of ids, used as it is")
    parser.add_argument(
        "--tokenizer", type=Path, help="tokenizer.json (default: the folder's, else Gemma 4's)"
    )
    parser.add_argument(
        "--length",
        type=int,
        help=f"tokens in the long case (default: all given, else window + {PAST_THE_WINDOW})",
    )
    parser.add_argument("-t", "--threads", type=int, help="default: torch's choice")
    return parser.parse_args()


def read_ids(arguments: argparse.Namespace) -> list[int]:
    if not arguments.ids:
        own = arguments.model / "tokenizer.json"
        tokenizer = arguments.tokenizer or (own if own.exists() else GEMMA4_TOKENIZER)
        return encode(arguments.text or PROSE, tokenizer)
    ids = json.loads(arguments.ids.read_text(encoding="utf-8-sig"))
    if not isinstance(ids, list) or not all(isinstance(token, int) for token in ids):
        raise CheckpointError(f"{arguments.ids} must hold one JSON array of integers")
    return ids


def long_case(ids: list[int], arguments: argparse.Namespace, reference: Reference) -> list[int]:
    is_given = arguments.ids or arguments.text
    length = arguments.length or (len(ids) if is_given else reference.window + PAST_THE_WINDOW)
    if length > len(ids):
        raise CheckpointError(f"the prompt has {len(ids)} tokens, not {length}; give a longer one")
    if length <= reference.window:
        raise CheckpointError(
            f"the long case has {length} tokens; it must pass the window of {reference.window}"
        )
    for token in ids[:length]:
        if not 0 <= token < reference.vocabulary_size:
            raise CheckpointError(
                f"id {token} is outside the vocabulary of {reference.vocabulary_size}; "
                "give this model's --tokenizer or --ids"
            )
    return ids[:length]


def record(arguments: argparse.Namespace) -> Json:
    ids = read_ids(arguments)
    reference = Reference(open_source(arguments.model), arguments.dtype, arguments.attention)
    ids = long_case(ids, arguments, reference)
    cases = []
    for length in (*SHORT_CASES, len(ids)):
        print(f"recording a case of length {length}", file=sys.stderr)
        top = reference.top(ids[:length])
        cases.append(case_json(ids[:length], top))
        if arguments.noise_floor:
            cases[-1]["noise_floor"] = reference.noise_floor(ids[:length], top)
    name = arguments.model.absolute().name
    scale = reference.embedding_scale
    return record_json(name, reference.description, scale, reference.window, cases)


def main() -> None:
    arguments = parse_arguments()
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    try:
        content = json.dumps(record(arguments), separators=(",", ":"))
        arguments.output.write_text(content + "\n", encoding="utf-8")
    except (CheckpointError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
