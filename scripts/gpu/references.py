"""Writes tiny models, each beside transformers' record of it, for `culet verify --reference`."""

import argparse
import json
import tempfile
from pathlib import Path
from shutil import copyfile

from tools.fixtures import write_fixture
from tools.reference.record import Expected

# Every text tower, and between them every GGUF format of small blocks.
_FIXTURES = ("e-tiny-gguf", "unified-tiny-gguf", "moe-tiny-gguf", "dense-tiny-gguf")
_RECORDS = Path(__file__).resolve().parents[2] / "tests/parity/expected"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets NAME.gguf and NAME.json")
    folder: Path = parser.parse_args().folder
    folder.mkdir()
    for name in _FIXTURES:
        with tempfile.TemporaryDirectory() as scratch:
            copyfile(write_fixture(name, Path(scratch)), folder / f"{name}.gguf")
        record = Expected.load(_RECORDS / f"{name}.npz").to_record(name)
        (folder / f"{name}.json").write_text(json.dumps(record))


if __name__ == "__main__":
    main()
