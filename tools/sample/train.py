"""Trains the sample model from scratch and writes its folder. Run again, it resumes."""

import argparse
import os
import resource
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, rms_norm

from tools.sample.forward import Batch, Forward, pack
from tools.sample.lessons import HINT_CLASSES, HINTS, NO_HINT, Example, Teacher
from tools.sample.model import ROOT, SAMPLE, WIDTH, Model, new_model, save
from tools.sample.vocabulary import train_tokenizer

STEPS = 5000
TOKENS_PER_STEP = 6144
REPORT_EVERY = 100
MEMORY_LIMIT_GB = 8.0
OVER_MEMORY_STATUS = 3


def share_whole(progress: float) -> float:
    """The share of examples that are not thinned. They are long, and soon fill most of a step."""
    return min(max(progress - 0.3, 0), 0.4)


def learning_rate(step: int, steps: int) -> float:
    """As a share of the peak."""
    return min((step + 1) / 50, 1, (1 - step / steps) / 0.8)


def draw(teacher: Teacher, progress: float) -> list[Example]:
    """Fills a step: with the curriculum's mix while that fits, and then with short examples."""
    examples, room = [], TOKENS_PER_STEP
    for share in (share_whole(progress), 0, 0):
        while len((example := teacher.example(teacher.rng.random() < share)).ids) <= room:
            examples.append(example)
            room -= len(example.ids)
    return examples


def optimisers(model: Model, probe: nn.Module) -> list[torch.optim.Optimizer]:
    matrices: list[Tensor] = []
    rest = list(probe.parameters())
    for name, weight in model.named_parameters():
        (matrices if weight.ndim == 2 and ".layers." in name else rest).append(weight)
    return [
        torch.optim.Muon(matrices, lr=0.012, weight_decay=0.03),
        torch.optim.AdamW(rest, lr=0.004, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def hint_loss(probe: nn.Module, hidden: Tensor, batch: Batch) -> Tensor:
    rows = (batch.hints != NO_HINT).any(1)
    guesses = probe(rms_norm(hidden[rows], [WIDTH])).view(-1, HINT_CLASSES)
    total = cross_entropy(guesses, batch.hints[rows].flatten(), reduction="sum")
    return total / max(int(rows.sum()), 1)


def peak_resident_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


class Run:
    """All that changes in training, so that a resumed run goes on as if it had never stopped."""

    def __init__(self, tokenizer: Tokenizer, steps: int, seed: int, compiled: bool) -> None:
        torch.manual_seed(seed)
        self.step, self.steps, self.seed = 0, steps, seed
        self.teacher, self.model = Teacher(tokenizer, seed), new_model()
        self.probe = nn.Linear(WIDTH, HINTS * HINT_CLASSES)  # reads the hints; not published
        self.forward = Forward(self.model, compiled)
        self.optimisers = optimisers(self.model, self.probe)
        self.schedules = [
            torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: learning_rate(step, steps))
            for optimiser in self.optimisers
        ]
        self.exact: dict[str, list[bool]] = defaultdict(list)  # by skill, since the last report
        self.losses = ""

    def parts(self) -> list[Any]:
        return [self.model, self.probe, *self.optimisers, *self.schedules]

    def store(self, path: Path) -> None:
        state = {
            "step": self.step,
            "steps": self.steps,
            "seed": self.seed,
            "tokenizer": self.teacher.tokenizer.to_str(),
            "parts": [part.state_dict() for part in self.parts()],
            "python_random": self.teacher.rng.getstate(),
            "numpy_random": self.teacher.noise.bit_generator.state,
            "torch_random": torch.get_rng_state(),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)

    def restore(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        for part, stored in zip(self.parts(), state["parts"], strict=True):
            part.load_state_dict(stored)
        self.teacher.rng.setstate(state["python_random"])
        self.teacher.noise.bit_generator.state = state["numpy_random"]
        torch.set_rng_state(state["torch_random"])

    def advance(self) -> None:
        self.step += 1
        examples = draw(self.teacher, self.step / self.steps)
        batch = pack(examples, TOKENS_PER_STEP)
        with torch.autocast("cpu", torch.bfloat16):
            logits, hidden = self.forward(batch)
        loss, hints = cross_entropy(logits, batch.targets), hint_loss(self.probe, hidden, batch)
        (loss + 0.1 * hints).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        for optimiser, schedule in zip(self.optimisers, self.schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()

        self.losses = f"loss {loss.item():.4f}, hints {hints.item():.4f}"
        hits = (logits.argmax(1) == batch.targets).split(batch.replies)
        for example, hit in zip(examples, hits, strict=True):
            self.exact[example.skill + " (long)" * (len(example.ids) > 800)].append(bool(hit.all()))

    def report(self, seconds: float) -> None:
        scores = ", ".join(f"{k} {sum(v) / len(v):.1%}" for k, v in sorted(self.exact.items()))
        spent = f"{seconds:.0f} s, at most {peak_resident_gb():.2f} GB resident"
        print(f"step {self.step}, {spent}: {self.losses}; {scores}", flush=True)
        self.exact.clear()


def start(path: Path, steps: int, seed: int, compiled: bool) -> Run:
    """Resumes the run stored at `path`, or begins one."""
    if not path.exists():
        return Run(train_tokenizer(seed), steps, seed, compiled)
    state = torch.load(path)
    if (state["steps"], state["seed"]) != (steps, seed):
        sys.exit(
            f"{path} is of a run with --steps {state['steps']} --seed {state['seed']}, "
            f"not --steps {steps} --seed {seed}; give those, or delete it to start again"
        )
    run = Run(Tokenizer.from_str(state["tokenizer"]), steps, seed, compiled)
    run.restore(state)
    print(f"resuming after step {run.step} of {steps}", flush=True)
    return run


def train(run: Run, folder: Path, state: Path, memory_limit_gb: float) -> None:
    started = time.monotonic()
    while run.step < run.steps:
        run.advance()
        over = peak_resident_gb() > memory_limit_gb
        if over or run.step % REPORT_EVERY == 0 or run.step in (1, run.steps):
            run.report(time.monotonic() - started)
            run.store(state)
        if over and run.step < run.steps:
            print(f"stopped above {memory_limit_gb} GB; run again to resume", file=sys.stderr)
            sys.exit(OVER_MEMORY_STATUS)
    save(run.model, run.teacher.tokenizer, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=SAMPLE / "model", help="written at the end")
    parser.add_argument("--state", type=Path, default=ROOT / ".cache" / "sample" / "state.pt")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-compile", action="store_true", help="slower, and needs no compiler")
    parser.add_argument(
        "--memory-limit",
        type=float,
        default=MEMORY_LIMIT_GB,
        help=f"GB resident, above which it stores its state and exits with {OVER_MEMORY_STATUS}",
    )
    given = parser.parse_args()
    run = start(given.state, given.steps, given.seed, compiled=not given.no_compile)
    train(run, given.out, given.state, given.memory_limit)


if __name__ == "__main__":
    main()
