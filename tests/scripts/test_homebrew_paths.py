"""No folder that `brew upgrade` deletes is compiled into the program."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.heavy  # Nothing here is compiled with the sanitizers.


def test_ffmpeg_is_looked_for_in_a_folder_that_outlives_its_version(tmp_path):
    (tmp_path / "libavutil.pc").write_text(
        f"libdir={tmp_path}/Cellar/ffmpeg@8/8.0.1_2/lib\n"
        "Name: libavutil\nDescription: as Homebrew has it\nVersion: 999\n"
    )
    folder = tmp_path / "build"
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "-DCULET_CUDA=OFF", "-DCULET_GPU=OFF"],
        env={**os.environ, "PKG_CONFIG_PATH": str(tmp_path)},
        check=True,
    )
    entries = json.loads((folder / "compile_commands.json").read_text())
    (command,) = (e["command"] for e in entries if e["file"].endswith("media/ffmpeg.cc"))
    assert re.search(
        rf"CULET_FFMPEG_FOLDER=\W*{re.escape(str(tmp_path))}/opt/ffmpeg@8/lib\b", command
    )
