"""Records the drafter fixtures' logits: python -m tools.reference.record_drafters"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tools.fixtures import write_fixture
from tools.fixtures.drafters import DRAFTERS, PASSES, cache_lengths, write_drafter
from tools.reference.drafter import Context, guess
from tools.reference.model import Reference, open_source
from tools.reference.record import Expected
from tools.reference.record_expected import EXPECTED


def build(name: str, folder: Path) -> Any:
    _, weights = write_drafter(name, folder)
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    config = AutoConfig.for_model(**DRAFTERS[name].config())
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.load_state_dict({key: torch.tensor(values) for key, values in weights.items()})
    return model.eval()


def record(name: str, folder: Path) -> np.ndarray:
    """[lengths, passes, vocabulary]. A pass takes the prompt's next token, not the last guess."""
    fixture = DRAFTERS[name]
    target = Reference(open_source(write_fixture(fixture.target, folder)))
    ids = Expected.load(EXPECTED / f"{fixture.target}.npz").ids
    context, drafter = Context.of(target.model.model, ids, target.window), build(name, folder)
    rows = []
    for length in cache_lengths(len(ids)):
        hidden = context.hidden[length - 1]
        for token in ids[length : length + PASSES]:
            logits, hidden = guess(drafter, context, length, token, hidden)
            if fixture.centroid_head:  # Tokens outside the best clusters share the lowest value.
                logits[logits == logits.min()] = -torch.inf
            rows.append(logits)
    return np.asarray(torch.stack(rows).unflatten(0, (-1, PASSES)).numpy())


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as folder:
        logits: dict[str, Any] = {name: record(name, Path(folder)) for name in DRAFTERS}
    np.savez_compressed(EXPECTED / "drafters.npz", **logits)


if __name__ == "__main__":
    main()
