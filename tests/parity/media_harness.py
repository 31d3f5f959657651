"""Puts the media fixtures' cases to the binary, and to the driver that shows their soft tokens."""

import functools
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tools.fixtures import MEDIA_FIXTURES, media_inputs
from tools.reference import media_record
from tools.reference.record import Top

MEL_BINS = 128

record = functools.cache(media_record.load_record)


@functools.cache
def cases(name):
    return media_record.cases(name, MEDIA_FIXTURES[name].geometry)


def recorded_top(name, case):
    return Top(*(record(name)[f"{case}/top_{part}"] for part in ("ids", "logprobs")))


def distances(ours, reference):
    """Of each soft token from the reference's, as a share of that one's length."""
    assert ours.shape == reference.shape
    return np.linalg.norm(ours - reference, axis=1) / np.linalg.norm(reference, axis=1)


@dataclass
class Stages:
    pictures: list
    mels: list
    soft: np.ndarray


class MediaRunner:
    def __init__(self, culet, driver, folder):
        self._culet = culet
        self._driver = driver
        self._folder = folder

    def request(self, case):
        """Writes a chat body and its files, in the order in which the reference was given them."""
        folder = Path(tempfile.mkdtemp(dir=self._folder))

        def files(kind, pictures):
            paths = (folder / f"{kind}{index}.png" for index in range(len(pictures)))
            return list(map(str, map(media_inputs.write_png, paths, pictures)))

        parts = [{"type": "image", "image": path} for path in files("image", case.images)]
        if case.frames:
            rate = 1 / media_inputs.FRAME_SECONDS
            parts.append({"type": "video", "video": files("frame", case.frames), "fps": rate})
        parts.append({"type": "text", "text": media_inputs.TEXT})
        if case.sound is not None:
            sound = media_inputs.write_wav(folder / "sound.wav", case.sound)
            parts.append({"type": "audio", "audio": str(sound)})
        body = {"messages": [{"role": "user", "content": parts}], "image_tokens": case.budget}
        (folder / "request.json").write_text(json.dumps(body))
        return folder / "request.json"

    def stages(self, model, case, width, precision="exact", projector=None, env=None):
        request = self.request(case)
        folder = request.parent
        command = [self._driver, model, precision, request, folder, *filter(None, [projector])]
        done = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=600
        )
        assert done.returncode == 0, done.stderr
        return Stages(
            [np.asarray(Image.open(path)) for path in sorted(folder.glob("*.ppm"))],
            [np.fromfile(path, np.float32).reshape(-1, MEL_BINS) for path in folder.glob("*.mel")],
            np.fromfile(folder / "soft", np.float32).reshape(-1, width),
        )

    def score(self, model, case, top, *options, env=None):
        """Returns the prompt's ids, and the best tokens after each."""
        arguments = ("-m", model, "--request", self.request(case), "--top", top, "-t", 1, *options)
        printed = self._culet.json("score", *arguments, env=env)
        pairs = np.array(printed["top"])
        return printed["ids"], Top(pairs[..., 0].astype(np.int64), pairs[..., 1])
