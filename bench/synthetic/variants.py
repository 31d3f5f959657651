"""The published variants, read from Google's files."""

import json
import lzma
from dataclasses import dataclass
from typing import Any

from bench.process import BenchError
from tools.fixtures.geometry import Audio, Geometry, Vision
from tools.fixtures.tokenizer import GOOGLE_CONFIGS

VARIANTS = ["E2B", "E4B", "12B", "26B-A4B", "31B"]


@dataclass(frozen=True)
class Variant:
    name: str
    config: dict[str, Any]  # config.json

    @property
    def context(self) -> int:
        return int(self.config["text_config"]["max_position_embeddings"])

    @property
    def chat_template(self) -> str:
        return (GOOGLE_CONFIGS / self.name / "chat_template.jinja").read_text(encoding="utf-8")

    @property
    def geometry(self) -> Geometry:
        text = self.config["text_config"]
        return Geometry(
            self.config["model_type"],
            "".join("S" if kind == "sliding_attention" else "G" for kind in text["layer_types"]),
            hidden=text["hidden_size"],
            ffn=text["intermediate_size"],
            heads=text["num_attention_heads"],
            kv_heads=text["num_key_value_heads"],
            global_kv_heads=text["num_global_key_value_heads"]
            if text["attention_k_eq_v"]
            else None,
            head_dim=text["head_dim"],
            global_head_dim=text["global_head_dim"],
            window=text["sliding_window"],
            vocab=text["vocab_size"],
            per_layer_width=text.get("hidden_size_per_layer_input") or 0,
            shared_layers=text.get("num_kv_shared_layers") or 0,
            double_wide=bool(text.get("use_double_wide_mlp")),
            experts=text.get("num_experts") or 0,
            active_experts=text.get("top_k_experts") or 0,
            expert_width=text.get("moe_intermediate_size") or 0,
            vision=_vision(self.config["vision_config"]),
            audio=_audio(self.config["audio_config"]),
        )


def _vision(config: dict[str, Any] | None) -> Vision | None:
    if config is None:
        return None
    if "mm_embed_dim" in config:
        return Vision(config["mm_embed_dim"], config["mm_posemb_size"])
    return Vision(
        width=config["hidden_size"],
        positions=config["position_embedding_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        ffn=config["intermediate_size"],
        clipped=config["use_clipped_linears"],
        standardise=config["standardize"],
    )


def _audio(config: dict[str, Any] | None) -> Audio | None:
    if config is None:
        return None
    if "audio_embed_dim" in config:
        return Audio()
    return Audio(
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        output=config["output_proj_dims"],
        channels=tuple(config["subsampling_conv_channels"]),
    )


def load_variant(name: str, drop_shared_tail: bool = False, media: bool = False) -> Variant:
    config = json.loads((GOOGLE_CONFIGS / name / "config.json").read_bytes())
    if not media:
        config |= {"vision_config": None, "audio_config": None}
    if drop_shared_tail:
        text = config["text_config"]
        if not text.get("num_kv_shared_layers"):
            raise BenchError(f"{name} has no KV-shared layers to drop; only E2B and E4B do")
        text["num_hidden_layers"] -= text["num_kv_shared_layers"]
        text["layer_types"] = text["layer_types"][: text["num_hidden_layers"]]
        text["num_kv_shared_layers"] = 0
    return Variant(name, config)


def read_tokenizer() -> bytes:
    """The real tokenizer.json: building a tokenizer is part of the time to start."""
    return lzma.decompress((GOOGLE_CONFIGS.parent / "tokenizer.json.xz").read_bytes())
