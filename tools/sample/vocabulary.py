"""Trains the tokenizer. It has the form of Gemma 4's, with other pieces and other ids."""

import json
import string
from collections.abc import Iterator
from random import Random
from typing import Any

# Written for the tokenizers that transformers 5.17 installs; version 1 has no trainers.
from tokenizers import (  # type: ignore[attr-defined, unused-ignore]
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from tools.sample import world

SIZE = 1024
SPACE = "\u2581"
# Each special token under its key in tokenizer_config.json, in the order of the ids.
SPECIAL = {
    "pad_token": "<pad>",
    "unk_token": "<unk>",
    "mask_token": "<mask>",
    "bos_token": "<bos>",
    "eos_token": "<eos>",
    "sot_token": "<|turn>",
    "eot_token": "<turn|>",
    "think_token": "<|think|>",
    "soc_token": "<|channel>",
    "eoc_token": "<channel|>",
    "std_token": "<|tool>",
    "etd_token": "<tool|>",
    "stc_token": "<|tool_call>",
    "etc_token": "<tool_call|>",
    "str_token": "<|tool_response>",
    "etr_token": "<tool_response|>",
    "escape_token": world.QUOTE,
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "image_token": "<|image|>",
    "video_token": "<|video|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
    "audio_token": "<|audio|>",
}
ID = {text: index for index, text in enumerate(SPECIAL.values())}


def corpus(rng: Random) -> Iterator[str]:
    for _ in range(2000):
        show = world.random_show(rng, 3, world.WIDE)
        yield from (show.description(), world.REFUSAL, "user\nmodel\nsystem\nthought")
        yield world.describe_request(rng, rng.choice(list(world.NOUNS)))
        yield world.statement(world.code_word(rng)) + " " + rng.choice(world.RECALL)
        yield " ".join(world.story(rng, 8, babble=0.1))
        prompt, reply = world.weather_round(rng)[1]
        for special in ID:
            prompt, reply = prompt.replace(special, "\n"), reply.replace(special, "\n")
        yield prompt + reply


def train_tokenizer(seed: int) -> Tokenizer:
    reserved = [*ID, *(f"<0x{byte:02X}>" for byte in range(256))]
    alphabet = [*string.printable[:94], "\n", SPACE]
    learner: Any = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", SPACE)
    # Only letters merge, with the space before them. Digits and signs stay single.
    learner.pre_tokenizer = pre_tokenizers.Split(Regex(f"{SPACE}?[A-Za-z]+|[^A-Za-z]"), "isolated")
    trainer = trainers.BpeTrainer(
        vocab_size=SIZE,
        special_tokens=reserved,
        initial_alphabet=alphabet,
        limit_alphabet=len(alphabet),
        show_progress=False,
    )
    learner.train_from_iterator(corpus(Random(seed)), trainer)
    learned = json.loads(learner.to_str())["model"]

    merges = [tuple(pair) for pair in learned["merges"]]
    tokenizer = Tokenizer(
        models.BPE(learned["vocab"], merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.normalizer = normalizers.Replace(" ", SPACE)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    templates: dict[str, Any] = {"single": "$A", "pair": "$A $B:1"}
    tokenizer.post_processor = processors.TemplateProcessing(**templates)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    tokenizer.add_special_tokens([AddedToken(text, normalized=False) for text in ID])
    return tokenizer
