"""A synthetic GGUF file, with the mixture of types that published ones have."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import gguf
import numpy as np

from bench.synthetic.body import SEED, Body, Piece, exact, gain_values, matrix_piece
from bench.synthetic.variants import Variant
from tools.fixtures.blocks import block_elements
from tools.fixtures.draws import Shape
from tools.fixtures.encoders import encoder_tensors
from tools.fixtures.geometry import Gain, Geometry, Matrix
from tools.fixtures.gguf_file import Gguf
from tools.fixtures.projector import projector_name, projector_writer, to_gguf_layout

_STOPPED_PAIR = 1e30
# For rows that hold no whole blocks of 256, as 26B-A4B's of 2,112 and 704.
_SMALL_BLOCKS = {"Q4_K": "Q5_0", "Q6_K": "Q8_0"}

_Stored = tuple[str, Shape, str, Piece]  # The name, the shape and the type, as in the header.


@dataclass(frozen=True)
class Recipe:
    matrices: str
    tables: str  # The embedding, which is also the head, and the per-layer table.
    sensitive: str  # Some of the V and down projections.


RECIPES = {
    "Q4_0": Recipe("Q4_0", "Q6_K", "Q4_0"),
    "Q4_K_M": Recipe("Q4_K", "Q6_K", "Q6_K"),
    "Q8_0": Recipe("Q8_0", "Q8_0", "Q8_0"),
    "BF16": Recipe("BF16", "BF16", "BF16"),
}


def start_gguf(variant: Variant, recipe: str, tokenizer: bytes | None, path: Path) -> Body:
    """Writes the header."""
    writer = gguf.GGUFWriter(path, "gemma4")
    writer.add_name(f"Gemma 4 {variant.name}, random weights")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{recipe}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(variant.context)
    _add_geometry(writer, variant.geometry)
    if tokenizer:
        _add_tokenizer(writer, tokenizer)
        writer.add_chat_template(variant.chat_template)
    return _write_header(writer, path, _tensors(variant.geometry, RECIPES[recipe]))


def start_projector(variant: Variant, path: Path) -> Body:
    """Likewise. Its linears are F16, which llama.cpp multiplies faster than BF16 on most CPUs."""
    writer = projector_writer(path, variant.geometry)
    return _write_header(writer, path, _encoder_tensors(variant.geometry))


def _first_linear(match: re.Match[str]) -> str:
    return "gate_proj" if match[1] == "up" else "q_proj"


def _encoder_tensors(g: Geometry) -> Iterator[_Stored]:
    for tensor in encoder_tensors(g):
        name = projector_name(tensor.name)
        if isinstance(tensor, Matrix) and "patch_embedder" not in tensor.name:
            yield name, tensor.shape, "F16", matrix_piece(tensor, "F16")
            continue
        # The linears of one input clip it alike, as in EmbeddingGemma 2's published audio tower.
        drawn = replace(
            tensor, name=re.sub(r"\b([kv]|up)_proj(?=\.input_m)", _first_linear, tensor.name)
        )
        values = gain_values(drawn) if isinstance(drawn, Gain) else drawn.draw(SEED)
        values = to_gguf_layout(tensor.name, values)
        if name == "v.patch_embd.weight":
            yield name, values.shape, "F16", exact(values.astype(np.float16).tobytes())
        else:
            yield name, values.shape, "F32", exact(values.tobytes())


def _write_header(writer: gguf.GGUFWriter, path: Path, tensors: Iterator[_Stored]) -> Body:
    pieces = []
    for name, shape, type_name, piece in tensors:
        kind = gguf.GGMLQuantizationType[type_name]
        writer.add_tensor_info(name, shape, np.dtype(np.float32), piece.size, kind)
        pieces += [piece, exact(bytes(-piece.size % writer.data_alignment))]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    return Body(path, [exact(bytes(-path.stat().st_size % writer.data_alignment)), *pieces])


def _tensors(g: Geometry, recipe: Recipe) -> Iterator[_Stored]:
    # Global layers rotate a quarter of the pairs.
    divisors = np.full(g.global_head_dim // 2, _STOPPED_PAIR, np.float32)
    divisors[: len(divisors) // 4] = 1
    yield "rope_freqs.weight", divisors.shape, "F32", exact(divisors.tobytes())
    # Every row holds whole blocks of Q4_0, which here marks what the recipe chooses for.
    for name, tensor, type_name in Gguf("Q4_0", recipe.tables, recipe.tables).plan(g):
        if isinstance(tensor, Gain):
            yield name, (tensor.size,), "F32", exact(gain_values(tensor).tobytes())
            continue
        if type_name == "Q4_0":
            type_name = recipe.sensitive if _is_sensitive(name, g) else recipe.matrices
        if tensor.shape[-1] % block_elements(type_name):
            type_name = _SMALL_BLOCKS[type_name]
        yield name, tensor.shape, type_name, matrix_piece(tensor, type_name)


def _is_sensitive(name: str, g: Geometry) -> bool:
    """V and down projections of the outer eighths of the layers, and of every third between."""
    found = re.match(r"blk\.(\d+)\.(attn_v|ffn_down)", name)
    if not found:
        return False
    layer, layers = int(found[1]), len(g.layers)
    return not layers // 8 <= layer < 7 * layers // 8 or (layer - layers // 8) % 3 == 2


def _one_or_each(values: list[int]) -> int | list[int]:
    return values[0] if len(set(values)) == 1 else values


def _add_geometry(writer: gguf.GGUFWriter, g: Geometry) -> None:
    writer.add_block_count(len(g.layers))
    writer.add_embedding_length(g.hidden)
    writer.add_embedding_length_per_layer_input(g.per_layer_width)
    writer.add_feed_forward_length(_one_or_each([g.ffn_at(layer) for layer in g.layers]))
    writer.add_head_count(g.heads)
    writer.add_head_count_kv(_one_or_each([g.kv_heads_at(layer) for layer in g.layers]))
    writer.add_key_length(g.global_head_dim)
    writer.add_value_length(g.global_head_dim)
    writer.add_key_length_swa(g.head_dim)
    writer.add_value_length_swa(g.head_dim)
    writer.add_sliding_window(g.window)
    writer.add_sliding_window_pattern([g.is_sliding(layer) for layer in g.layers])
    writer.add_shared_kv_layers(g.shared_layers)
    writer.add_rope_dimension_count(g.global_head_dim)
    writer.add_rope_dimension_count_swa(g.head_dim)
    writer.add_rope_freq_base(1e6)
    writer.add_rope_freq_base_swa(1e4)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_final_logit_softcapping(30.0)
    if g.experts:
        writer.add_expert_count(g.experts)
        writer.add_expert_used_count(g.active_experts)
        writer.add_expert_feed_forward_length(g.expert_width)


def _add_tokenizer(writer: gguf.GGUFWriter, tokenizer: bytes) -> None:
    content = json.loads(tokenizer)
    ids: dict[str, int] = content["model"]["vocab"]
    kinds = [gguf.TokenType.NORMAL] * len(ids)
    for byte in range(256):
        kinds[ids[f"<0x{byte:02X}>"]] = gguf.TokenType.BYTE
    for token in content["added_tokens"]:
        kinds[token["id"]] = gguf.TokenType["CONTROL" if token["special"] else "USER_DEFINED"]
    writer.add_tokenizer_model("gemma4")
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_scores([-1000.0] * len(ids))
    writer.add_token_types([int(kind) for kind in kinds])
    writer.add_token_merges([" ".join(pair) for pair in content["model"]["merges"]])
    writer.add_bos_token_id(ids["<bos>"])
    writer.add_eos_token_id(ids["<eos>"])
    writer.add_unk_token_id(ids["<unk>"])
    writer.add_pad_token_id(ids["<pad>"])
    writer.add_add_bos_token(True)
    writer.add_add_space_prefix(False)
