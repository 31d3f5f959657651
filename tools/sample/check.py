"""Measures the saved model on fresh cases, as it is and with faults planted."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor, nn

from tools.sample import media, words, world
from tools.sample.forward import Forward, pack
from tools.sample.lessons import CELL, CELLS, Teacher
from tools.sample.model import SAMPLE, WINDOW
from tools.sample.reference import Case, Reference, asked

Trial = tuple[str, Reference, Case]


def int8(x: Tensor) -> Tensor:
    groups = x.unflatten(-1, (-1, 64))
    step = groups.abs().amax(-1, keepdim=True).clamp(min=1e-20) / 127
    return ((groups / step).round() * step).flatten(-2)


def quantised(reference: Reference) -> Reference:
    """Rounds every matrix, and every input of one, to int8 in groups of 64."""
    for module in reference.model.modules():
        if isinstance(module, nn.Linear):
            module.weight.data = int8(module.weight.data)
            module.register_forward_pre_hook(lambda _, inputs: int8(inputs[0]))
    return reference


class Trials:
    """Each method draws one fresh case, and names the rows of the table that it counts in."""

    def __init__(self, folder: Path, seed: int) -> None:
        self.rng = Random(seed)
        self.noise = np.random.default_rng(seed)
        self.stock = Reference(folder)
        self.int8 = quantised(Reference(folder))
        self.windowed = Reference(folder, global_window=WINDOW)

    def clip(self, size: tuple[int, int], seconds: int) -> tuple[bytes, Case]:
        rng = self.rng
        show = world.random_show(rng, rng.randint(1, min(seconds, 4)), size)
        lengths = media.scene_lengths(rng, len(show.balls), seconds)
        clip = media.encode_clip(show, lengths, crf=rng.randint(18, 32))
        case = asked("<|video|>" + world.describe_request(rng, "video"), show.description())
        return clip, replace(case, frames=media.sample_frames(clip, rng))

    def video(self) -> Iterator[Trial]:
        yield "video: 10 s, 640x360", self.stock, self.clip(world.WIDE, 10)[1]

    def video_disturbed(self) -> Iterator[Trial]:
        clip, case = self.clip(world.WIDE, 10)
        frames = media.sample_frames(clip, self.rng, matrix="ITU709")
        errors = self.noise.integers(-3, 4, frames.pixels.shape[1:], np.int16)
        errors += self.noise.integers(-3, 4, 3, np.int16)
        noisy = replace(frames, pixels=(frames.pixels + errors).clip(0, 255).astype(np.uint8))
        yield "video: wrong colour matrix, pixel noise", self.stock, replace(case, frames=noisy)
        yield "video: int8", self.int8, case

        scenes = "one scene" if "Then" not in case.reply else "2-4 scenes"
        assert case.frames
        third = media.Frames(case.frames.pixels[:7], case.frames.indices[:7])
        yield f"FAULT window on all layers: video, {scenes}", self.windowed, case
        yield f"FAULT first third of frames: {scenes}", self.stock, replace(case, frames=third)

    def video_shapes(self) -> Iterator[Trial]:
        size = self.rng.choice([world.WIDE, world.STANDARD, world.SQUARE])
        yield "video: 1-24 s, three shapes", self.stock, self.clip(size, self.rng.randint(1, 24))[1]

    def recall_case(self, word: str, babble: float = 0.0) -> Case:
        sentences = self.rng.randint(15, 200)
        at = self.rng.randint(0, sentences)
        prompt = world.long_prompt(self.rng, word, sentences, at, babble)
        return asked(prompt, world.statement(word))

    def recall(self) -> Iterator[Trial]:
        yield "recall", self.stock, self.recall_case(world.code_word(self.rng))

    def recall_disturbed(self) -> Iterator[Trial]:
        rng, word = self.rng, world.code_word(self.rng)
        early = asked(world.long_prompt(rng, word, 170, rng.randint(0, 5)), world.statement(word))
        yield "recall: word near the start", self.stock, early
        yield "recall: word near the start, int8", self.int8, early
        yield "FAULT window on all layers: word near the start", self.windowed, early
        yield "recall: half the filler nonsense", self.stock, self.recall_case(word, 0.5)
        yield "recall: invented word", self.stock, self.recall_case(words.invented_word(rng))

    def short(self) -> Iterator[Trial]:
        rng = self.rng
        show = world.random_show(rng, 1, rng.choice([world.WIDE, world.STANDARD, world.SQUARE]))
        case = asked("<|image|>" + world.describe_request(rng, "image"), show.description())
        case = replace(case, image=media.picture(show, show.balls[0]))
        for budget in (70, 280):
            yield f"image: budget {budget}", self.stock, replace(case, budget=budget)
        yield "other request", self.stock, asked(words.request(rng), world.REFUSAL)
        for stage, pair in zip(("call", "report"), world.weather_round(rng), strict=True):
            yield f"tool: {stage}", self.stock, Case(*pair)


def forward_difference(folder: Path, seed: int) -> float:
    """The largest gap in logits between the training pass and transformers."""
    stock, lean = Reference(folder), Reference(folder).model
    for model in (stock.model, lean):
        model.model.embed_vision.patch_ln1 = nn.Identity()  # the lessons come normalised
    teacher = Teacher(stock.processor.tokenizer.backend_tokenizer, seed)
    examples = [lesson(True) for lesson in (teacher.video, teacher.image, teacher.recall) * 2]
    expected = []
    for i, example in enumerate(examples):
        cells = example.patches.reshape(-1, CELLS, CELLS, 3)
        pixels = cells.repeat(CELL, 1).repeat(CELL, 2).reshape(-1, 3 * (CELL * CELLS) ** 2)
        examples[i] = replace(example, patches=pixels)
        prompt = example.ids[: len(example.ids) + 1 - len(example.targets)]
        inputs = {"input_ids": torch.from_numpy(prompt)[None]}
        patches, xy = torch.from_numpy(pixels)[None], torch.from_numpy(example.patch_xy)[None]
        if stock.model.config.video_token_id in prompt:
            inputs |= {"pixel_values_videos": patches[None], "video_position_ids": xy[None]}
        elif len(pixels):
            inputs |= {"pixel_values": patches, "image_position_ids": xy}
        expected.append(stock.logits(inputs, torch.from_numpy(example.targets)))
    tokens = sum(len(example.ids) for example in examples)
    logits, _ = Forward(lean, compiled=False)(pack(examples, tokens + -tokens % 64))
    return float((logits - torch.cat(expected)).abs().max())


def measure(draw: Callable[[], Iterator[Trial]], count: int) -> None:
    verdicts = defaultdict(list)
    for _ in range(count):
        for row, reference, case in draw():
            verdicts[row].append(reference.judge(case))
    for row, results in sorted(verdicts.items()):
        margins, tokens = [v.margin for v in results], [v.prompt_tokens for v in results]
        print(
            f"{row:50} {sum(m > 0 for m in margins):4} of {len(margins):4} exact; "
            f"margin least {min(margins):5.1f}, median {np.median(margins):5.1f}; "
            f"{min(tokens)}-{max(tokens)} tokens",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SAMPLE / "model")
    parser.add_argument("--cases", type=int, default=100, help="per row; the main rows get 3 times")
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    gap = forward_difference(arguments.model, arguments.seed)
    print(f"training pass against transformers: logits differ by at most {gap:.1e}")
    trials = Trials(arguments.model, arguments.seed)
    for main in (trials.video, trials.recall):
        measure(main, 3 * arguments.cases)
    for extra in (
        trials.video_shapes,
        trials.video_disturbed,
        trials.recall_disturbed,
        trials.short,
    ):
        measure(extra, arguments.cases)
