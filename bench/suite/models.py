"""Files of random weights, which last for one section: all of them would fill most disks."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.process import finish_writing
from bench.suite.lines import NotMeasuredError
from bench.synthetic.body import Body
from bench.synthetic.gguf_file import start_gguf, start_projector
from bench.synthetic.variants import load_variant, read_tokenizer

# The other engines hold a repacked copy of the weights, and their buffers.
_MEMORY_PER_FILE_BYTE = 1.4


class ModelFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def cache(self) -> Path:
        """For Culet's packed copies, which have no place among the user's."""
        return self.path / "cache"

    def gguf(self, variant: str, recipe: str, cut: bool = False) -> Path:
        path = self.path / f"{variant}-{recipe}{'-cut' if cut else ''}.gguf"
        config = load_variant(variant, drop_shared_tail=cut, media=True)
        return _write(start_gguf(config, recipe, read_tokenizer(), path))

    def add_projector(self, variant: str, model: Path) -> None:
        path = model.with_name("mmproj-" + model.name)
        _write(start_projector(load_variant(variant, media=True), path))


def _write(body: Body) -> Path:
    needed = _MEMORY_PER_FILE_BYTE * body.size
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory:
        raise NotMeasuredError(
            f"it needs {needed / 2**30:.1f} GiB of memory, of {memory / 2**30:.1f}"
        )
    body.write()
    finish_writing()
    return body.path


@contextmanager
def model_folder(parent: Path) -> Iterator[ModelFolder]:
    with tempfile.TemporaryDirectory(dir=parent, prefix="models-") as path:
        yield ModelFolder(Path(path))
