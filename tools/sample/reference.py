"""Puts a case to the saved model in stock transformers: float32, with explicit masks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.utils import logging
from transformers.video_utils import VideoMetadata

from tools.sample import world
from tools.sample.media import RATE, Frames
from tools.sample.model import EMBEDDING_SCALE, WINDOW


@dataclass(frozen=True)
class Case:
    prompt: str  # in the chat format, with a placeholder for the frames or the image
    reply: str  # with its stop token
    frames: Frames | None = None
    image: Image.Image | None = None
    budget: int = 280  # of the image


def asked(user: str, answer: str) -> Case:
    return Case(world.chat(user), answer + "<turn|>")


@dataclass(frozen=True)
class Verdict:
    prompt_tokens: int
    # The true token's smallest lead over the best other, in nats, along the true reply.
    # Greedy decoding gives exactly that reply if, and only if, this is positive.
    margin: float


class Reference:
    def __init__(self, folder: Path, global_window: int | None = None) -> None:
        """`global_window` plants a fault: it limits what the global layers see."""
        logging.disable_progress_bar()
        self.processor = AutoProcessor.from_pretrained(folder)
        self.model, report = AutoModelForImageTextToText.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="sdpa", output_loading_info=True
        )
        if any(report.values()):
            raise ValueError(f"{folder} did not load cleanly: {report}")
        self.model.requires_grad_(False)
        self.model.get_input_embeddings().embed_scale.fill_(EMBEDDING_SCALE)
        self.global_window = global_window or self.model.config.text_config.max_position_embeddings

    def masks(self, ids: Tensor) -> dict[str, Tensor]:
        """Left to itself, transformers makes frames bidirectional on the global layers too."""
        config = self.model.config
        slot = (ids == config.image_token_id) | (ids == config.video_token_id)
        frame = torch.where(slot, (~slot).cumsum(0), -1)
        same_frame = slot & (frame[:, None] == frame)
        back = torch.arange(len(ids))[:, None] - torch.arange(len(ids))
        return {
            "sliding_attention": (((back >= 0) | same_frame) & (back < WINDOW))[None, None],
            "full_attention": ((back >= 0) & (back < self.global_window))[None, None],
        }

    def inputs(self, case: Case) -> dict[str, Tensor]:
        given: dict[str, Any] = {}
        if case.image:
            given = {"images": [[case.image]], "images_kwargs": {"max_soft_tokens": case.budget}}
        if case.frames:
            indices = case.frames.indices
            metadata = VideoMetadata(indices[-1] + 1, fps=RATE, frames_indices=indices)
            options = {"do_sample_frames": False, "video_metadata": [metadata]}
            given = {"videos": [case.frames.pixels], "videos_kwargs": options}
        inputs = self.processor(text=case.prompt, return_tensors="pt", **given)
        return {key: inputs[key] for key in inputs if key.endswith("_ids") or "pixel" in key}

    def logits(self, inputs: dict[str, Tensor], reply: Tensor) -> Tensor:
        """One row for each token of the reply."""
        ids = torch.cat([inputs["input_ids"][0], reply[:-1]])
        return self.model(
            **inputs | {"input_ids": ids[None], "attention_mask": self.masks(ids)},
            use_cache=False,
            logits_to_keep=len(reply),
        ).logits[0]

    def judge(self, case: Case) -> Verdict:
        inputs, reply = self.inputs(case), torch.tensor(self.processor.tokenizer.encode(case.reply))
        logits = self.logits(inputs, reply)
        true = logits.gather(1, reply[:, None])[:, 0]
        rival = logits.scatter(1, reply[:, None], -torch.inf).amax(1)
        return Verdict(inputs["input_ids"].shape[1], (true - rival).min().item())
