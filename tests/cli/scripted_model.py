"""A real checkpoint whose weights are set so that it says what a test needs."""

import itertools
import json
import shutil

import numpy as np
import safetensors.numpy

PREFIX = "model.language_model."
SILENCED = ("o_proj.weight", "down_proj.weight", "per_layer_projection.weight")


def vocabulary(folder):
    return json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | changes))


def write_scripted_model(source, pieces, folder):
    """Each piece is followed by the next, and any other token by the first.

    No layer adds anything, so only the last token counts, and a script without a stop token runs in
    a circle. A piece may appear twice, if a grammar then forbids what followed it the first time.
    """
    assert all(pieces.count(piece) <= 2 for piece in pieces)
    shutil.copytree(source, folder)
    ids = [vocabulary(folder)[piece] for piece in pieces]
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    for name, tensor in tensors.items():
        if name.endswith(SILENCED):
            tensors[name] = np.zeros_like(tensor)
    embedding = np.zeros_like(tensors[PREFIX + "embed_tokens.weight"])
    head, channels = np.zeros_like(embedding), np.eye(embedding.shape[1], dtype=np.float32)
    embedding[:] = channels[0]
    head[ids[0]] = 10 * channels[0]
    for at, (token, following) in enumerate(itertools.pairwise(ids)):
        first = ids.index(token)
        embedding[token] = channels[first + 1]
        head[following] += (10 if at == first else 2.5) * embedding[token]
    tensors[PREFIX + "embed_tokens.weight"], tensors["lm_head.weight"] = embedding, head
    tensors[PREFIX + "norm.weight"] = np.ones(embedding.shape[1], np.float32)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    text_config = json.loads((folder / "config.json").read_text())["text_config"]
    untied = {"tie_word_embeddings": False}
    edit_json(folder / "config.json", text_config=text_config | untied, **untied)
    return folder
