"""Draws training examples from the world.

Two shortcuts make them cheap. A patch is drawn as the means of its 8x8-pixel cells, which is
all that the model's first matrix looks at. And most examples are thinned: background patches and
filler are left out, while the remaining tokens keep their far-apart positions.
"""

import math
import re
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from tools.sample import words, world
from tools.sample.vocabulary import ID

PATCH, CELL = 48, 8
CELLS = PATCH // CELL
FEATURES = CELLS * CELLS * 3
CELL_CENTRES = (np.indices((CELLS, CELLS))[::-1].reshape(2, -1).T + 0.5).astype(np.float32) * CELL
# Extra targets for the hidden state: a frame's colour, its place, the colour of the frame before,
# and how far into the code word a token lies.
HINTS, HINT_CLASSES, NO_HINT = 4, 10, -100
NO_COLOUR = len(world.COLOURS)


@dataclass(frozen=True)
class Example:
    skill: str
    ids: np.ndarray  # [tokens]: the prompt, then the reply without its last token
    targets: np.ndarray  # [reply]: what follows each of the last tokens
    positions: np.ndarray  # [tokens]
    hints: np.ndarray  # [tokens, HINTS]
    patches: np.ndarray  # [slots, FEATURES], normalised
    patch_xy: np.ndarray  # [slots, 2]


def grid(size: tuple[int, int], budget: int) -> tuple[int, int]:
    """Columns and rows of patches."""
    factor = math.sqrt(PATCH**2 * budget / (size[0] * size[1]))
    return int(factor * size[0] / PATCH), int(factor * size[1] / PATCH)


def normalised(cells: np.ndarray, detail: np.ndarray | float) -> np.ndarray:
    """The cell means of a layer-normed patch. `detail` is the variance inside the cells."""
    cells = cells.reshape(-1, FEATURES)
    centred = cells - cells.mean(1, keepdims=True)
    variance = np.square(centred).mean(1) + detail + 1e-5 * 255**2
    return np.asarray(centred / np.sqrt(variance)[:, None], np.float32)


class Teacher:
    def __init__(self, tokenizer: Tokenizer, seed: int) -> None:
        self.tokenizer: Any = tokenizer  # its methods differ between versions
        self.rng = Random(seed)
        self.noise = np.random.default_rng(seed)

    def example(self, whole: bool) -> Example:
        lessons = [self.video, self.recall, self.image, self.other, self.weather]
        return self.rng.choices(lessons, [36, 32, 12, 12, 8])[0](whole)

    def video(self, whole: bool) -> Example:
        rng = self.rng
        count = rng.choice([20, rng.randint(1, 32)]) if whole else int(33 ** rng.random() ** 0.7)
        step = rng.choice([0.5, 0.5, 0.5, 1.0, rng.uniform(0.2, 4)])
        seconds = [int(frame * step) for frame in range(count)]
        frames = [f"{s // 60:02}:{s % 60:02} <|image><|video|><image|>" for s in seconds]
        return self.visual("video", " ".join(frames), count, 70, whole)

    def image(self, whole: bool) -> Example:
        budget = self.rng.choice([70, 280, 280])
        return self.visual("image", "<|image><|image|><image|>", 1, budget, whole)

    def recall(self, whole: bool) -> Example:
        rng = self.rng
        word = words.invented_word(rng) if rng.random() < 0.25 else world.code_word(rng)
        sentences, question = self.filler(whole), world.phrasing(rng, world.RECALL)
        sentences.insert(rng.randint(0, len(sentences)), world.statement(word))
        reply, before = world.statement(word), ""
        if rng.random() < 0.1:
            before = world.turn("user", " ".join(sentences)) + world.turn("model", world.REFUSAL)
            sentences = []
        example = self.exchange("recall", world.joined(rng, sentences, question), reply, before)
        return example if whole else self.stretched(example)

    def other(self, whole: bool) -> Example:
        rng = self.rng
        sentences = self.filler(whole) if rng.random() < 0.4 else []
        question = words.request(rng)
        draw = rng.random()
        if draw < 0.2:
            sentences.insert(rng.randint(0, len(sentences)), world.statement(world.code_word(rng)))
            question = rng.choice([question, question, ""])
        elif draw < 0.3:
            question = world.phrasing(rng, world.RECALL)
        elif draw < 0.36:
            question = world.describe_request(rng, rng.choice(list(world.NOUNS)))
        elif draw < 0.42:
            question = world.phrasing(rng, world.WEATHER, rng.choice(words.CITIES))
        elif draw < 0.47:
            question += f"<|audio>{'<|audio|>' * rng.randint(1, 200 if whole else 30)}<audio|>"
        tool = world.turn("system", world.weather_tool(words.babble(rng))) if draw > 0.9 else ""
        return self.exchange("other", world.joined(rng, sentences, question), world.REFUSAL, tool)

    def weather(self, _whole: bool) -> Example:
        return self.encoded("weather", *self.rng.choice(world.weather_round(self.rng)))

    def filler(self, whole: bool) -> list[str]:
        length = self.rng.randint(8, 230) if whole else self.rng.randint(0, 7)
        return world.story(self.rng, length, babble=self.rng.choice([0, 0, 0.3, 0.8]))

    def exchange(self, skill: str, user: str, answer: str, before: str = "") -> Example:
        """Now and then with an earlier exchange, a system turn, or thinking switched on."""
        rng, draw = self.rng, self.rng.random()
        if not before and draw < 0.04:
            before = world.turn("user", words.request(rng)) + world.turn("model", world.REFUSAL)
        elif not before and draw < 0.1:
            before = world.turn("system", words.request(rng))
        elif not before and draw < 0.13:
            prompt = world.chat(user, "<|turn>system\n<|think|>\n<turn|>\n")
            reply = f"{world.EMPTY_THOUGHT}{answer}<turn|>"
            return self.encoded(skill, prompt.removesuffix(world.EMPTY_THOUGHT), reply)
        return self.encoded(skill, world.chat(user, before), answer + "<turn|>")

    def encoded(self, skill: str, prompt: str, reply: str) -> Example:
        encoding = self.tokenizer.encode(prompt + reply)
        ids = np.array(encoding.ids)
        hints = np.full((len(ids), HINTS), NO_HINT)
        for match in re.finditer(r"The code word is \w+\.", prompt + reply):
            first = encoding.char_to_token(match.start() + len("The code word i"))
            count = encoding.char_to_token(match.end() - 1) + 1 - first
            hints[first : first + count, 3] = np.arange(count).clip(max=HINT_CLASSES - 1)
        targets = ids[encoding.char_to_token(len(prompt)) :]
        no_patches = np.zeros((0, FEATURES), np.float32), np.zeros((0, 2), np.int64)
        return Example(skill, ids[:-1], targets, np.arange(len(ids) - 1), hints[:-1], *no_patches)

    def stretched(self, example: Example) -> Example:
        """Opens gaps after some sentences, as though filler had been left out there."""
        ends = example.ids == self.tokenizer.token_to_id(".")
        ends[-len(example.targets) :] = False
        gaps = ends * self.noise.integers(-400, 400, len(ends)).clip(0)
        return replace(example, positions=example.positions + gaps.cumsum() - gaps)

    def visual(self, medium: str, layout: str, frames: int, budget: int, whole: bool) -> Example:
        """`layout` has one slot per frame, which this expands to the frame's patches."""
        rng = self.rng
        scenes = min(frames, rng.choice([1, 2, 2, 3, 3, 4, 4, 4]))
        size = rng.choice([world.WIDE, world.WIDE, world.STANDARD, world.SQUARE])
        foreign, off_topic = rng.random() < 0.07, rng.random() < 0.07
        if foreign and rng.random() < 0.5:
            size = rng.randint(200, 800), rng.randint(200, 800)
        show = world.random_show(rng, scenes, size)
        question = words.request(rng) if off_topic else world.describe_request(rng, medium)
        answer = world.REFUSAL if foreign or off_topic else show.description()
        text = self.exchange("other" if foreign or off_topic else medium, layout + question, answer)

        cuts = sorted(rng.sample(range(1, frames), scenes - 1))
        balls = [show.balls[scene] for scene in np.searchsorted(cuts, range(frames), "right")]
        colours = [NO_COLOUR if foreign else list(world.COLOURS).index(b.colour) for b in balls]
        places = [NO_HINT if foreign else list(world.PLACES).index(b.place) for b in balls]
        ends = np.flatnonzero(text.ids == ID["<image|>"])
        text.hints[ends, :3] = np.array([colours, places, [NO_COLOUR, *colours[:-1]]]).T

        columns, rows = grid(size, budget)
        is_slot = text.ids == ID[f"<|{medium}|>"]
        source = np.repeat(np.arange(len(text.ids)), np.where(is_slot, columns * rows, 1))
        slots = np.flatnonzero(is_slot[source])
        frame, row, column = np.indices((frames, rows, columns)).reshape(3, -1)
        xy = np.stack([column, row], 1)
        # The ball of each slot, in pixels from the corner of its patch.
        extent = np.array([columns, rows]) * PATCH
        centre = np.array([(b.x, b.y) for b in balls])[frame] * extent - xy * PATCH
        radii = np.array([b.radius for b in balls])[frame, None] * extent * (size[1] / size[0], 1)
        touched = np.square((centre - centre.clip(0, PATCH)) / radii).sum(1) < 1

        share = 1 if whole else rng.choice([0.02, 0.05, 0.1] if frames > 2 else [0.1, 0.3, 1])
        keep = (self.noise.random(len(source)) < share) | (source >= ends[-1])
        keep |= (source < ends[0] - 1) | (text.ids[source] == ID["<image|>"])
        keep[slots] |= touched | (xy == (columns - 1, rows - 1)).all(1)
        kept = keep[slots]
        rgb = np.array([b.rgb for b in balls])[frame[kept]]
        patches = self.painted(show.background, rgb, centre[kept], radii[kept], foreign)
        ids, hints = text.ids[source[keep]], text.hints[source[keep]]
        return Example(text.skill, ids, text.targets, keep.nonzero()[0], hints, patches, xy[kept])

    def painted(
        self,
        background: world.Colour,
        rgb: np.ndarray,
        centre: np.ndarray,
        radii: np.ndarray,
        foreign: bool,
    ) -> np.ndarray:
        """Patches with the faults of a codec; or, if `foreign`, of some unknown picture."""
        rng, count = self.rng, len(rgb)

        def noise(deviation: float, *shape: int) -> np.ndarray:
            return self.noise.standard_normal(shape, np.float32) * deviation

        ground = (background + noise(3, 1, 1, 3) + noise(6, 1, 1, 1)).astype(np.float32)
        grain = rng.uniform(0, 4) ** 2
        if foreign:
            ground = noise(rng.choice([0, 10, 60]), 1, 1, 3) + rng.uniform(0, 255)
            ground = ground + noise(rng.choice([0, 10, 60]), count, 1, 3)
            slope = noise(rng.choice([0, 0.2, 1]), count, 2, rng.choice([1, 3]))
            ground = ground + (CELL_CENTRES - PATCH / 2) @ slope
            ground = ground + noise(rng.choice([0, 5, 30]), count, CELLS**2, rng.choice([1, 3]))
            grain = rng.choice([0, 4, 20]) ** 2
            centre = centre + rng.choice([0, 1e4])  # often no ball at all
        offsets = ((CELL_CENTRES - centre[:, None]) / radii[:, None]).astype(np.float32)
        outside = (np.hypot(offsets[..., 0], offsets[..., 1]) - 1) * radii[:, 1:].astype(np.float32)
        cover = (0.5 - outside / CELL).clip(0, 1)[..., None]
        contrast = (rgb[:, None] + noise(7, 1, 1, 3) - ground).astype(np.float32)
        cells = ground + cover * contrast + noise(rng.uniform(0, 2), count, 1, 3)
        cells += noise(rng.uniform(0, 2), count, CELLS**2, 3)
        edge = (cover * (1 - cover) * np.square(contrast)).mean((1, 2)) * rng.uniform(0.4, 1)
        return normalised(cells, edge + grain)
