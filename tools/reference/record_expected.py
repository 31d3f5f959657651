"""Records the values that tests/parity compares with: python -m tools.reference.record_expected"""

import argparse
import hashlib
import tempfile
from pathlib import Path

import torch

from tools.fixtures import FIXTURES, write_fixture
from tools.fixtures.draws import Draws
from tools.fixtures.fingerprint import fingerprint
from tools.fixtures.geometry import VOCABULARY_SIZE
from tools.fixtures.tokenizer import Tokenizer
from tools.reference.model import Reference, open_source
from tools.reference.prompts import GEMMA4_TOKENIZER, PROSE, encode
from tools.reference.record import Expected

EXPECTED = Path(__file__).resolve().parents[2] / "tests/parity/expected"
REAL_NAME = "gemma3-270m"

# Router logits of the last expert in and the first one out differ by at least this, so that
# float32 rounding cannot choose other experts.
ROUTING_MARGIN = 2e-3


def prompt_length(window: int, is_wide: bool) -> int:
    """Wide fixtures cost more to run and to store."""
    return window + 128 if is_wide else 4 * window


def routing_margins(reference: Reference, ids: list[int]) -> torch.Tensor:
    """The narrowest margin over the layers, for each position."""
    active = reference.model.config.top_k_experts
    margins = []

    def note(_module: object, _inputs: object, logits: torch.Tensor) -> None:
        best = logits.topk(active + 1).values
        margins.append(best[:, -2] - best[:, -1])

    hooks = [
        layer.router.proj.register_forward_hook(note) for layer in reference.model.model.layers
    ]
    reference.logits(ids)
    for hook in hooks:
        hook.remove()
    return torch.stack(margins).min(dim=0).values


def clear_routing(reference: Reference, ids: list[int], draws: Draws) -> None:
    """Redraws the first token with a narrow margin, until there is none."""
    while narrow := (routing_margins(reference, ids) < ROUTING_MARGIN).nonzero().flatten().tolist():
        ids[narrow[0]] = int(draws.below(VOCABULARY_SIZE, (1,))[0])


def save(name: str, reference: Reference, weights: str, ids: list[int]) -> None:
    scale, window = reference.embedding_scale, reference.window
    expected = Expected(reference.description, weights, scale, window, ids, reference.top(ids))
    expected.save(EXPECTED / f"{name}.npz")
    print(f"{name}: {len(ids)} positions, embedding scale {scale}", flush=True)


def record_fixture(name: str) -> None:
    fixture = FIXTURES[name]
    with tempfile.TemporaryDirectory() as folder:
        path = write_fixture(name, Path(folder))
        reference, weights = Reference(open_source(path)), fingerprint(path)
    draws = Draws(f"{name}/prompt")
    ids = draws.below(VOCABULARY_SIZE, (prompt_length(reference.window, fixture.is_wide),)).tolist()
    tokenizer = Tokenizer(fixture.geometry)
    # transformers starts the padding row of an embedding as zeros; a checkpoint's need not be.
    ids[0], ids[5] = tokenizer.id("<bos>"), tokenizer.id("<pad>")
    if fixture.geometry.experts:
        clear_routing(reference, ids, draws)
    save(name, reference, weights, ids)


def record_real(path: Path) -> None:
    weights = hashlib.sha256(path.read_bytes()).hexdigest()
    save(REAL_NAME, Reference(open_source(path)), weights, encode(PROSE, GEMMA4_TOKENIZER))


def main() -> None:
    parser = argparse.ArgumentParser(description="Record the parity tests' expected values.")
    parser.add_argument("names", nargs="*", metavar="FIXTURE", help="default: all of them")
    parser.add_argument("--real", type=Path, help="record this Gemma 3 270M Q4_K_M file instead")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    EXPECTED.mkdir(exist_ok=True)
    if arguments.real:
        record_real(arguments.real)
        return
    for name in arguments.names or FIXTURES:
        record_fixture(name)


if __name__ == "__main__":
    main()
