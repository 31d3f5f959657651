"""Records the media fixtures for tests/parity: python -m tools.reference.record_media"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from tools.fixtures import MEDIA_FIXTURES, media_inputs, write_fixture
from tools.fixtures.fingerprint import fingerprint
from tools.fixtures.media_inputs import Pixels
from tools.reference.media_model import Inputs, MediaReference
from tools.reference.media_record import (
    EXPECTED,
    SOFT_STRIDE,
    TOP,
    Case,
    Record,
    cases,
    pixel_digest,
)
from tools.reference.source import CheckpointError

# A soft token cannot be drawn again as a text token can, so this is narrower than for text. It is
# still well above what float32 rounding moves the router's logits by.
ROUTING_MARGIN = 2e-4


def resized_images(inputs: Inputs) -> list[Pixels]:
    """Puts the processor's patches back together."""
    pictures = []
    for patches, places in zip(inputs["pixel_values"], inputs["image_position_ids"], strict=True):
        columns, rows = (places.max(dim=0).values + 1).tolist()
        side = round((patches.shape[1] / 3) ** 0.5)
        tiles = (patches[: rows * columns] * 255).round().byte().view(rows, columns, side, side, 3)
        pictures.append(tiles.transpose(1, 2).reshape(rows * side, columns * side, 3).numpy())
    return pictures


def guard_routing(reference: MediaReference) -> None:
    active = reference.geometry.active_experts

    def check(_module: object, _inputs: object, logits: torch.Tensor) -> None:
        best = logits.topk(active + 1).values
        if (margin := float((best[:, -2] - best[:, -1]).min())) < ROUTING_MARGIN:
            raise CheckpointError(f"two experts tie within {margin}; give the fixture another name")

    for layer in reference.model.model.language_model.layers:
        layer.router.proj.register_forward_hook(check)


def record_case(reference: MediaReference, case: Case) -> Record:
    inputs = reference.inputs(media_inputs.TEXT, case.images, case.budget, case.frames, case.sound)
    soft, logits = reference.run(inputs)
    best = logits.double().log_softmax(dim=1).topk(TOP)
    return {
        "ids": inputs["input_ids"][0].short().numpy(),
        "pixels": np.array([pixel_digest(pixels) for pixels in resized_images(inputs)]),
        "soft": soft[::SOFT_STRIDE].numpy(),
        "top_ids": best.indices.short().numpy(),
        "top_logprobs": best.values.float().numpy(),
    }


def record_chirp(reference: MediaReference) -> Record:
    """With no layers, the soft tokens show the subsampling alone."""
    inputs = reference.inputs(media_inputs.TEXT, [], 0, [], media_inputs.chirp())
    record = {"mel": inputs["input_features"][0][inputs["input_features_mask"][0]].numpy()}
    tower = reference.model.model.audio_tower
    for layers in range(len(tower.layers) + 1):
        tower.config.num_hidden_layers = layers
        record[f"soft after {layers} layers"] = reference.run(inputs)[0].numpy()
    return record


def record_fixture(name: str) -> None:
    fixture = MEDIA_FIXTURES[name]
    with tempfile.TemporaryDirectory() as folder:
        path = write_fixture(name, Path(folder))
        reference = MediaReference(name, fixture, path)
        record: dict[str, Any] = {"fingerprint": fingerprint(path)}
    record["reference"] = reference.description
    if fixture.geometry.experts:
        guard_routing(reference)
    parts = {
        key: record_case(reference, case) for key, case in cases(name, fixture.geometry).items()
    }
    if name == "e-media-f32":
        parts["chirp"] = record_chirp(reference)
    record |= {f"{key}/{field}": part[field] for key, part in parts.items() for field in part}
    np.savez_compressed(EXPECTED / f"{name}.npz", **record)
    print(f"{name}: {', '.join(parts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Record the media parity tests' expected values.")
    parser.add_argument("names", nargs="*", metavar="FIXTURE", help="default: all of them")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    transformers.utils.logging.disable_progress_bar()
    for name in arguments.names or MEDIA_FIXTURES:
        record_fixture(name)


if __name__ == "__main__":
    main()
