"""Faults to plant in a fixture's folder. Each makes Culet compute what a known bug would."""

import json

import mlx.core as mx


def widen_the_window(model):
    """Each row sees one key too many."""
    config = json.loads((model / "config.json").read_text())
    config["text_config"]["sliding_window"] += 1
    (model / "config.json").write_text(json.dumps(config))
    return model


def unround_the_scale(model):
    """The embedding keeps its values, but as float32 its scale is not rounded to bfloat16."""
    arrays = mx.load(str(model / "model.safetensors"))
    (name,) = (name for name in arrays if name.endswith("embed_tokens.weight"))
    arrays[name] = arrays[name].astype(mx.float32)
    mx.eval(arrays)  # Before the file is written again.
    mx.save_safetensors(str(model / "model.safetensors"), arrays)
    return model
