"""A media fixture in transformers, whole: its processor, encoders and text tower, in float32."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from transformers.video_utils import VideoMetadata

from tools.fixtures import Fixture
from tools.fixtures.configs import model_config, write_json, write_text_files
from tools.fixtures.gguf_file import Gguf
from tools.fixtures.media_inputs import FRAME_SECONDS, RATE, Pixels, Samples
from tools.fixtures.projector import projector_values
from tools.reference.folder_source import encoder_weights
from tools.reference.model import Reference, open_source
from tools.reference.source import CheckpointError

Inputs = dict[str, Any]


def _write_dequantised(name: str, fixture: Fixture, path: Path, folder: Path) -> float:
    """Writes the fixture's values as a float32 model of Google's; returns its embedding scale."""
    text = Reference(open_source(path))
    weights = {f"language_model.{n}": v for n, v in text.model.model.state_dict().items()}
    if isinstance(fixture.container, Gguf):
        values = projector_values(name, fixture.geometry)
        weights |= {n: torch.from_numpy(np.array(v)) for n, v in values}
    else:
        weights |= encoder_weights(path)
    stored = {f"model.{n}": values.float().contiguous() for n, values in weights.items()}
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    config = model_config(fixture.geometry, "float32", False, "published")
    write_json(folder / "config.json", config)
    write_text_files(fixture.geometry, folder)
    return text.embedding_scale


def reference_masks(ids: torch.Tensor, config: Any) -> dict[str, torch.Tensor]:
    """Left to itself, the 12B's class lets images attend both ways on its global layers too."""
    is_slot = (ids == config.image_token_id) | (ids == config.video_token_id)
    block = torch.where(is_slot, (~is_slot).cumsum(0), -1)
    same_block = is_slot & (block[:, None] == block)
    back = torch.arange(len(ids))[:, None] - torch.arange(len(ids))
    sliding = ((back >= 0) | same_block) & (back < config.text_config.sliding_window)
    return {"sliding_attention": sliding[None, None], "full_attention": (back >= 0)[None, None]}


class MediaReference:
    def __init__(self, name: str, fixture: Fixture, path: Path) -> None:
        self.description = f"transformers {transformers.__version__}, float32, sdpa"
        self.geometry = fixture.geometry
        with tempfile.TemporaryDirectory() as scratch:
            scale = _write_dequantised(name, fixture, path, Path(scratch))
            self.processor = transformers.AutoProcessor.from_pretrained(scratch)
            # With eager attention, the audio tower reads its mask inverted.
            self.model, report = transformers.AutoModelForImageTextToText.from_pretrained(
                scratch, dtype=torch.float32, attn_implementation="sdpa", output_loading_info=True
            )
        if any(report.values()):
            raise CheckpointError(
                f"{name} did not load cleanly: {json.dumps(report, default=list)}"
            )
        self.model.requires_grad_(False)
        self.model.get_input_embeddings().embed_scale.fill_(scale)

    def inputs(
        self,
        text: str,
        images: list[Pixels],
        budget: int,
        frames: list[Pixels],
        sound: Samples | None,
    ) -> Inputs:
        """One user's turn, in the order that the command line gives: sound after the text."""
        parts: list[dict[str, str]] = [{"type": "image"} for _ in images]
        given: Inputs = {}
        if images:
            given["images"] = [[Image.fromarray(pixels) for pixels in images]]
            given["images_kwargs"] = {"max_soft_tokens": budget}
        if frames:
            parts.append({"type": "video"})
            indices = [FRAME_SECONDS * index for index in range(len(frames))]
            metadata = VideoMetadata(indices[-1] + 1, fps=1, frames_indices=indices)
            given["videos"] = [np.stack(frames)]
            given["videos_kwargs"] = {"do_sample_frames": False, "video_metadata": [metadata]}
        parts.append({"type": "text", "text": text})
        if sound is not None:
            parts.append({"type": "audio"})
            given["audio"] = [sound.astype(np.float32) / 32768]
            given["audio_kwargs"] = {"sampling_rate": RATE}
        prompt = self.processor.apply_chat_template(
            [{"role": "user", "content": parts}], add_generation_prompt=True, tokenize=False
        )
        return dict(self.processor(text=prompt, return_tensors="pt", **given))

    def run(self, inputs: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the soft tokens, in the prompt's order, and every position's logits."""
        config, ids = self.model.config, inputs["input_ids"][0]
        if self.geometry.is_unified:
            inputs = inputs | {"attention_mask": reference_masks(ids, config)}
        embedded = []
        hook = self.model.model.language_model.register_forward_pre_hook(
            lambda _module, _arguments, named: embedded.append(named["inputs_embeds"][0]),
            with_kwargs=True,
        )
        logits = self.model(**inputs, use_cache=False).logits[0]
        hook.remove()
        slots = torch.tensor([config.image_token_id, config.video_token_id, config.audio_token_id])
        return embedded[0][torch.isin(ids, slots)], logits
