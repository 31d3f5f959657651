"""Trains a drafter for the sample model, with transformers' own class, and writes its folder."""

import argparse
import json
import time
from pathlib import Path
from typing import Any, TypeAlias

import torch
from safetensors.torch import load_file
from safetensors.torch import save as serialised
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformers import Gemma4UnifiedAssistantConfig, Gemma4UnifiedAssistantForCausalLM

from tools.sample import model as sample
from tools.sample.forward import TILE, Batch, pack
from tools.sample.lessons import CELL, CELLS, Example, Teacher
from tools.sample.train import learning_rate
from tools.sample.vocabulary import ID

Drafter: TypeAlias = Gemma4UnifiedAssistantForCausalLM

STEPS = 300
TOKENS_PER_STEP = 512
PEAK_RATE = 0.006
PASSES = 2  # Guesses in a row that the loss covers; each takes the hidden row of the one before.


def config() -> dict[str, Any]:
    text = sample.config()["text_config"] | {
        "hidden_size": 64,
        "intermediate_size": 128,
        "layer_types": ["sliding_attention"] * 3 + ["full_attention"],
        "num_kv_shared_layers": 4,
        "vocab_size_per_layer_input": 0,
        "final_logit_softcapping": None,
        "use_bidirectional_attention": None,
    }
    return {
        "architectures": [Drafter.__name__],
        "model_type": "gemma4_unified_assistant",
        "dtype": "bfloat16",
        "backbone_hidden_size": sample.WIDTH,
        "text_config": text,
        "tie_word_embeddings": True,
        "use_ordered_embeddings": False,
    }


def new_drafter() -> Drafter:
    drafter = Drafter(Gemma4UnifiedAssistantConfig(**config()))
    sample.initialise(drafter)
    return drafter


def load_target(folder: Path) -> sample.Model:
    """Undoes `model.save`, so that the image embedder takes the lessons' cell means again."""
    tensors = {}
    for published, tensor in load_file(folder / "model.safetensors").items():
        name = published.replace("embed_vision.", "vision_embedder.multimodal_embedder.")
        if "patch_ln1" not in name:
            tensors[name.replace("vision_embedder.", "embed_vision.")] = tensor.float()
    name = "model.embed_vision.patch_dense.weight"
    tensors[name] = tensors[name].view(-1, CELLS, CELL, CELLS, CELL, 3).sum((2, 4)).flatten(1)
    tensors["lm_head.weight"] = tensors["model.language_model.embed_tokens.weight"]
    target = sample.new_model()
    target.load_state_dict(tensors)
    return target.eval().requires_grad_(False)


def draw(teacher: Teacher) -> Batch:
    """Only thinned examples, whose tokens keep their far-apart positions."""
    examples: list[Example] = []
    room, misses = TOKENS_PER_STEP, 0
    while misses < 3 or not examples:
        example = teacher.example(whole=False)
        if len(example.ids) > room:
            misses += 1
        else:
            examples.append(example)
            room -= len(example.ids)
    return pack(examples, TOKENS_PER_STEP - room // TILE * TILE)


def masks(batch: Batch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """What each token of the target sees, and what the drafter sees after each wanted one."""
    padding = len(batch.ids) - sum(batch.lengths)
    example = torch.repeat_interleave(torch.tensor([*batch.lengths, padding]))
    past = (example[:, None] == example).tril()
    back = batch.positions[:, None] - batch.positions
    slot = (batch.ids == ID["<|image|>"]) | (batch.ids == ID["<|video|>"])
    frame = torch.where(slot, (~slot).cumsum(0), -1)
    same_frame = slot & (frame[:, None] == frame)
    target = {
        "full_attention": past,
        "sliding_attention": (past | same_frame) & (back < sample.WINDOW),
    }
    cached = past[batch.wanted]
    near = back[batch.wanted] + 1 < sample.WINDOW
    drafter = {"full_attention": cached, "sliding_attention": cached & near}
    return (
        {kind: mask[None, None] for kind, mask in target.items()},
        {kind: mask[None, None] for kind, mask in drafter.items()},
    )


def losses(target: sample.Model, drafter: Drafter, batch: Batch) -> tuple[Tensor, Tensor]:
    """The loss, and the share of right guesses in each pass."""
    text = target.model.language_model
    target_masks, drafter_masks = masks(batch)
    x = text.embed_tokens(batch.ids)
    soft = target.model.embed_vision(batch.patches, batch.patch_xy, return_dict=True)
    x[batch.slots] = soft.pooler_output
    run = text(
        inputs_embeds=x[None],
        attention_mask=target_masks,
        position_ids=batch.positions[None],
        use_cache=False,
        return_shared_kv_states=True,
    )

    # The class masks for one query. Here every reply token of the batch starts a round at once.
    drafter.create_attention_masks = lambda *_: drafter_masks
    following = torch.cat([torch.arange(n).flip(0) for n in batch.replies])
    hidden, total, right = run.last_hidden_state[:, batch.wanted], x.new_zeros(()), []
    for ahead in range(PASSES):
        embedded = text.embed_tokens(batch.targets.roll(-ahead))[None]
        guess = drafter(
            inputs_embeds=torch.cat([embedded, hidden], -1),
            position_ids=batch.positions[None, batch.wanted] + 1,
            shared_kv_states=run.shared_kv_states,
        )
        counts = following > ahead
        truth = batch.targets.roll(-ahead - 1).where(counts, -100)
        total = total + cross_entropy(guess.logits[0], truth) / PASSES
        right.append((guess.logits[0].argmax(1) == truth).sum() / counts.sum())
        hidden = guess.last_hidden_state
    return total, torch.stack(right)


def train(folder: Path, steps: int, seed: int) -> Drafter:
    torch.manual_seed(seed)
    teacher = Teacher(Tokenizer.from_file(str(folder / "tokenizer.json")), seed)
    target, drafter = load_target(folder), new_drafter()
    optimiser = torch.optim.AdamW(
        drafter.parameters(), PEAK_RATE, betas=(0.9, 0.98), weight_decay=0, fused=True
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: learning_rate(step, steps))
    recent = []
    for step in range(1, steps + 1):
        loss, right = losses(target, drafter, draw(teacher))
        loss.backward()
        nn.utils.clip_grad_norm_(drafter.parameters(), 0.5)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent.append(right)
        if step % 50 == 0 or step == steps:
            shares = ", ".join(f"{share:.1%}" for share in torch.stack(recent).mean(0).tolist())
            print(f"step {step}, {time.process_time():.0f} s of CPU: right {shares}", flush=True)
            recent.clear()
    return drafter


def save(drafter: Drafter, folder: Path) -> None:
    tensors = {name: tensor.bfloat16() for name, tensor in drafter.state_dict().items()}
    del tensors["lm_head.weight"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.safetensors").write_bytes(serialised(tensors, {"format": "pt"}))
    (folder / "config.json").write_text(json.dumps(config(), indent=2, sort_keys=True) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", type=Path, default=sample.SAMPLE / "model")
    parser.add_argument("--out", type=Path, default=sample.SAMPLE / "drafter")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    save(train(given.target, given.steps, given.seed), given.out)


if __name__ == "__main__":
    main()
