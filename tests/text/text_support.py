"""What the text module's Python tests share."""

import functools
import json
import lzma
import subprocess
from pathlib import Path

import tokenizers

GOOGLE = Path(__file__).resolve().parents[1] / "data" / "google"


class RefusedError(Exception):
    pass


class Driver:
    """A running text_driver."""

    def __init__(self, build_dir, vocabulary):
        self.process = subprocess.Popen(
            [build_dir / "text_driver", vocabulary],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def __call__(self, action, value):
        self.process.stdin.write(json.dumps({"action": action, "input": value}).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise RefusedError(answer["error"])
        return answer["result"]


@functools.cache
def gemma4_json():
    return lzma.decompress((GOOGLE / "tokenizer.json.xz").read_bytes())


@functools.cache
def gemma4_reference():
    return tokenizers.Tokenizer.from_str(gemma4_json().decode()).compile()


def gemma4_driver(build_dir, folder):
    path = folder / "tokenizer.json"
    path.write_bytes(gemma4_json())
    return Driver(build_dir, path)


@functools.cache
def special_tokens():
    """Text by id."""
    return {token["id"]: token["content"] for token in json.loads(gemma4_json())["added_tokens"]}


def reference_ids(text):
    return gemma4_reference().encode(text, add_special_tokens=False).ids


def reference_text_ids(text):
    """The ids when no special token is recognised."""
    return gemma4_reference().encode(text, add_special_tokens=False, encode_special_tokens=True).ids
