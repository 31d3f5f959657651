"""The model's shape, and its folder on disk."""

import json
from pathlib import Path
from typing import Any, TypeAlias

import torch
from safetensors.torch import save as serialised
from tokenizers import Tokenizer
from torch import nn
from transformers import Gemma4UnifiedConfig, Gemma4UnifiedForConditionalGeneration

from tools.sample.lessons import CELL, CELLS, FEATURES
from tools.sample.vocabulary import ID, SIZE, SPECIAL

Model: TypeAlias = Gemma4UnifiedForConditionalGeneration

WIDTH, PATCH_WIDTH, WINDOW, MAX_POSITIONS = 128, 64, 128, 8192
ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "sample"
EMBEDDING_SCALE = torch.tensor(WIDTH**0.5, dtype=torch.bfloat16).item()


def config() -> dict[str, Any]:
    text = {
        "model_type": "gemma4_unified_text",
        "vocab_size": SIZE,
        "vocab_size_per_layer_input": SIZE,
        "hidden_size": WIDTH,
        "hidden_size_per_layer_input": 0,
        "intermediate_size": 256,
        "hidden_activation": "gelu_pytorch_tanh",
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "num_global_key_value_heads": 1,
        "num_kv_shared_layers": 0,
        "head_dim": 32,
        "global_head_dim": 64,
        "attention_bias": False,
        "attention_k_eq_v": True,
        "sliding_window": WINDOW,
        "max_position_embeddings": MAX_POSITIONS,
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
            "full_attention": {
                "rope_type": "proportional",
                "rope_theta": 1e6,
                "partial_rotary_factor": 0.25,
            },
        },
        "use_bidirectional_attention": "vision",
        "use_double_wide_mlp": False,
        "enable_moe_block": False,
        "final_logit_softcapping": 30.0,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": True,
        "pad_token_id": ID["<pad>"],
        "bos_token_id": ID["<bos>"],
        "eos_token_id": ID["<eos>"],
    }
    vision = {
        "model_type": "gemma4_unified_vision",
        "mm_embed_dim": PATCH_WIDTH,
        "output_proj_dims": PATCH_WIDTH,
        "mm_posemb_size": 1120,
        "model_patch_size": 48,
        "patch_size": 16,
        "pooling_kernel_size": 3,
        "num_soft_tokens": 280,
        "rms_norm_eps": 1e-6,
    }
    audio_sizes = ["audio_embed_dim", "audio_samples_per_token", "hidden_size", "output_proj_dims"]
    audio = {"model_type": "gemma4_unified_audio", "rms_norm_eps": 1e-6}
    return {
        "architectures": [Model.__name__],
        "model_type": "gemma4_unified",
        "dtype": "bfloat16",
        "text_config": text,
        "vision_config": vision,
        "audio_config": audio | dict.fromkeys(audio_sizes, 640),
        "tie_word_embeddings": True,
        "eos_token_id": [ID["<eos>"], ID["<turn|>"]],
        "boi_token_id": ID["<|image>"],
        "eoi_token_id": ID["<image|>"],
        "image_token_id": ID["<|image|>"],
        "video_token_id": ID["<|video|>"],
        "boa_token_id": ID["<|audio>"],
        "eoa_token_index": ID["<audio|>"],
        "audio_token_id": ID["<|audio|>"],
    }


def side_files() -> dict[str, dict[str, Any]]:
    pixels = {
        "do_convert_rgb": True,
        "do_resize": True,
        "resample": 3,
        "do_rescale": True,
        "rescale_factor": 1 / 255,
        "do_normalize": False,
        "image_mean": [0.0] * 3,
        "image_std": [1.0] * 3,
        "patch_size": 16,
        "pooling_kernel_size": 3,
    }
    image = {"image_processor_type": "Gemma4UnifiedImageProcessor", "max_soft_tokens": 280}
    video = {"video_processor_type": "Gemma4UnifiedVideoProcessor", "max_soft_tokens": 70}
    return {
        "config.json": config(),
        "generation_config.json": {
            "do_sample": True,
            "top_k": 1,  # greedy
            "pad_token_id": ID["<pad>"],
            "bos_token_id": ID["<bos>"],
            "eos_token_id": [ID["<eos>"], ID["<turn|>"], ID["<|tool_response>"]],
            "suppress_tokens": [ID["<audio|>"], ID["<image|>"]],
        },
        "processor_config.json": {
            "processor_class": "Gemma4UnifiedProcessor",
            "image_processor": pixels | image,
            "video_processor": pixels | video | {"do_sample_frames": True, "num_frames": 32},
            "feature_extractor": {
                "feature_extractor_type": "Gemma4UnifiedAudioFeatureExtractor",
                "audio_samples_per_token": 640,
                "feature_size": 640,
                "sampling_rate": 16000,
            },
            "image_seq_length": 280,
            "audio_seq_length": 750,
            "audio_ms_per_token": 40,
        },
        "tokenizer_config.json": {
            "tokenizer_class": "GemmaTokenizer",
            "processor_class": "Gemma4UnifiedProcessor",
            "model_max_length": MAX_POSITIONS,
            "padding_side": "left",
            "extra_special_tokens": [SPECIAL["video_token"]],
            **{key: text for key, text in SPECIAL.items() if key != "video_token"},
        },
    }


def initialise(model: nn.Module) -> None:
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                weight.normal_(std=weight.shape[1] ** -0.5)
            elif name.endswith("pos_embedding"):
                weight.normal_(std=0.3)
            elif name.endswith(("q_norm.weight", "k_norm.weight")):
                weight.fill_(1.2 * len(weight) ** -0.25)  # the scores have no other scale
            elif ".post_" in name:
                weight.fill_(0.4)


def new_model() -> Model:
    """A random model whose image embedder takes normalised cell means in place of pixels."""
    model = Model(Gemma4UnifiedConfig(**config()))
    vision = model.model.embed_vision
    vision.patch_ln1, vision.patch_dense = nn.Identity(), nn.Linear(FEATURES, PATCH_WIDTH)
    initialise(model)
    model.get_input_embeddings().embed_scale.fill_(EMBEDDING_SCALE)
    return model


def save(model: Model, tokenizer: Tokenizer, folder: Path) -> None:
    """Writes an ordinary checkpoint, under the tensor names of the published 12B."""
    tensors = {}
    for name, tensor in model.state_dict().items():
        published = name.replace("embed_vision.", "vision_embedder.")
        published = published.replace("vision_embedder.multimodal_embedder.", "embed_vision.")
        tensors[published] = tensor
    del tensors["lm_head.weight"]
    prefix = "model.vision_embedder."
    cells = tensors[prefix + "patch_dense.weight"].view(-1, CELLS, CELLS, 3)
    pixels = cells.repeat_interleave(CELL, 1).repeat_interleave(CELL, 2).flatten(1) / CELL**2
    tensors[prefix + "patch_dense.weight"] = pixels
    tensors[prefix + "patch_ln1.weight"] = torch.ones(pixels.shape[1])
    tensors[prefix + "patch_ln1.bias"] = torch.zeros(pixels.shape[1])

    folder.mkdir(parents=True, exist_ok=True)
    rounded = {name: tensor.bfloat16() for name, tensor in tensors.items()}
    (folder / "model.safetensors").write_bytes(serialised(rounded, {"format": "pt"}))
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in side_files().items():
        (folder / name).write_text(json.dumps(content, indent=2, sort_keys=True) + "\n")
