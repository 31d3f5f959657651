import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from tools.reference.preprocessing_record import load_preprocessing


class Driver:
    """Asks tests/media/drivers/media_driver.cc."""

    def __init__(self, build_dir):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([build_dir / "media_driver"], **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def _exchange(self, action, source, options):
        request = json.dumps({"action": action, "input": source, **options}, default=str)
        self.process.stdin.write(request.encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        return answer, self.process.stdout.read(answer["bytes"])

    def ask(self, action, source, **options):
        """The answer's fields; `pictures` are arrays, and `values` the samples or features."""
        answer, data = self._exchange(action, source, options)
        assert "error" not in answer, answer["error"]
        if "pictures" not in answer:
            return SimpleNamespace(**answer, values=np.frombuffer(data, np.float32))
        shapes = [(size["height"], size["width"], 3) for size in answer.pop("pictures")]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        parts = np.split(np.frombuffer(data, np.uint8), ends[:-1])
        return SimpleNamespace(**answer, pictures=list(map(np.reshape, parts, shapes)))

    def survives(self, action, path, damages):
        """Overwrites a few bytes of the file, again and again. Any answer will do, but a crash."""
        whole, random = path.read_bytes(), np.random.default_rng(0)
        damaged = path.with_name(f"damaged-{path.name}")
        for attempt in range(damages):
            data = np.frombuffer(whole, np.uint8).copy()
            reach = len(data) if attempt % 2 else min(len(data), 200)  # Headers matter most.
            data[random.integers(reach, size=3)] = random.integers(256, size=3)
            damaged.write_bytes(data.tobytes())
            answer, _ = self._exchange(action, damaged, {"max_frames": 3})
            assert answer.get("error", str(damaged)).startswith(str(damaged))

    def refusal(self, action, source):
        """The error, which must name the file."""
        answer, _ = self._exchange(action, source, {})
        assert "error" in answer, f"{source} was taken"
        assert answer["error"].startswith("data: " if isinstance(source, str) else f"{source}: ")
        return answer["error"]


@pytest.fixture(scope="session")
def media(build_dir):
    with Driver(build_dir) as driver:
        yield driver


@pytest.fixture
def fresh_media(build_dir):
    """A process that has done nothing yet."""
    with Driver(build_dir) as driver:
        yield driver


@pytest.fixture(scope="session")
def reference():
    return load_preprocessing()
