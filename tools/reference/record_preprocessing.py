"""Records what tests/media expects: python -m tools.reference.record_preprocessing"""

from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from transformers.models.gemma4.image_processing_gemma4 import get_aspect_ratio_preserving_size
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize
from transformers.video_utils import VideoMetadata

from tools.fixtures.media_inputs import RATE, Samples
from tools.reference import preprocessing_record as cases
from tools.reference.media_record import pixel_digest
from tools.reference.record_media import resized_images


def gemma_sizes() -> list[list[int]]:
    """Rows of the source's width and height, the budget, and the new width and height."""
    return [
        [w, h, budget, *get_aspect_ratio_preserving_size(h, w, 16, 9 * budget, 3)[::-1]]
        for w, h in cases.source_sizes()
        for budget in cases.BUDGETS
    ]


def qwen_sizes() -> list[list[int]]:
    """Likewise, with the least and most area in the budget's place."""
    return [
        [w, h, *areas, *smart_resize(h, w, cases.QWEN_SIDE, *areas)[::-1]]
        for w, h in cases.source_sizes()
        for areas in cases.QWEN_AREAS
    ]


def resized_digest(width: int, height: int, budget: int) -> str:
    image = Image.fromarray(cases.noise(width, height))
    inputs = transformers.Gemma4ImageProcessor()(image, max_soft_tokens=budget, return_tensors="pt")
    return pixel_digest(resized_images(inputs)[0])


def features(extractor: Any, samples: Samples) -> Any:
    made = extractor([samples.astype(np.float32) / 32768], sampling_rate=RATE, return_tensors="pt")
    return made["input_features"][0][made["input_features_mask"][0].bool()].numpy()


def sampled_frames(total: int) -> list[int]:
    indices = transformers.Gemma4VideoProcessor().sample_frames(VideoMetadata(total, fps=30))
    return [int(index) for index in indices]


def main() -> None:
    torch.set_num_threads(1)
    mel = transformers.Gemma4AudioFeatureExtractor()
    raw = transformers.Gemma4UnifiedAudioFeatureExtractor()
    silences = [np.zeros(count, np.int16) for count in cases.SAMPLE_COUNTS]
    record: dict[str, Any] = {
        "reference": f"transformers {transformers.__version__}",
        "gemma sizes": gemma_sizes(),
        "qwen sizes": qwen_sizes(),
        "pixels": [resized_digest(*case) for case in cases.RESIZES],
        "mel frames": [len(features(mel, samples)) for samples in silences],
        "raw tokens": [len(features(raw, samples)) for samples in silences],
        "frames": [sampled_frames(total) for total in cases.CLIP_FRAMES],
    }
    record |= {f"mel/{name}": features(mel, samples) for name, samples in cases.sounds().items()}
    np.savez_compressed(cases.PATH, **record)


if __name__ == "__main__":
    main()
