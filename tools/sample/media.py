"""Turns a show into real pictures and H.264 clips, and reads clips back."""

import io
from dataclasses import dataclass
from random import Random

import av
import numpy as np
from PIL import Image, ImageDraw

from tools.sample.world import Ball, Show

RATE = 30
SAMPLED_RATE, MAX_FRAMES = 2, 32


@dataclass(frozen=True)
class Frames:
    pixels: np.ndarray  # [frames, height, width, 3]
    indices: list[int]  # in the clip


def picture(show: Show, ball: Ball) -> Image.Image:
    width, height = (2 * side for side in show.size)  # drawn large for a smooth edge
    image = Image.new("RGB", (width, height), show.background)
    ImageDraw.Draw(image).circle((ball.x * width, ball.y * height), ball.radius * height, ball.rgb)
    return image.reduce(2)


def scene_lengths(rng: Random, scenes: int, seconds: int) -> list[int]:
    """In frames. Each scene lasts a second or more, and a cut may fall on any frame."""
    spare = (seconds - scenes) * RATE
    cuts = sorted(rng.randint(0, spare) for _ in range(scenes - 1))
    return [int(length) + RATE for length in np.diff([0, *cuts, spare])]


def encode_clip(show: Show, lengths: list[int], crf: int = 23) -> bytes:
    data = io.BytesIO()
    with av.open(data, "w", format="mp4") as container:
        options = {"crf": str(crf), "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", RATE, options)
        stream.width, stream.height = show.size
        stream.pix_fmt = "yuv420p"
        stills = [
            av.VideoFrame.from_image(picture(show, ball)).reformat(format="yuv420p")
            for ball in show.balls
        ]
        for index, scene in enumerate(np.repeat(range(len(lengths)), lengths)):
            stills[scene].pts = index
            container.mux(stream.encode(stills[scene]))
        container.mux(stream.encode())
    return data.getvalue()


def sample_frames(clip: bytes, rng: Random | None = None, matrix: str = "ITU601") -> Frames:
    """Cuts the clip into equal spans; takes the first frame of each, or any if given `rng`."""
    with av.open(io.BytesIO(clip)) as container:
        total = container.streams.video[0].frames
        count = min(total * SAMPLED_RATE // RATE, MAX_FRAMES)
        spans = [range(k * total // count, (k + 1) * total // count) for k in range(count)]
        indices = [rng.choice(span) if rng else span[0] for span in spans]
        pixels = [
            frame.to_ndarray(format="rgb24", src_colorspace=matrix)
            for index, frame in enumerate(container.decode(video=0))
            if index in indices
        ]
    return Frames(np.stack(pixels), indices)
