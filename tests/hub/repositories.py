"""Contents for the mock's repositories. Downloading never looks inside a file."""

import random

WEIGHTS = random.Random(1).randbytes(3_000_000)
GGUF = {"m-Q4_0.gguf": WEIGHTS, "README.md": b"# m"}


def named(*names):
    return {name: f"content of {name}".encode() for name in names}


METADATA = named(
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "model.safetensors.index.json",
)
SHARDS = named("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
EXTRAS = named("README.md", "pytorch_model.bin", "adapter.safetensors", "old/model.safetensors")
FOLDER = METADATA | SHARDS | EXTRAS


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
