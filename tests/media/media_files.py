"""Makes films and documents whose content a test can read back."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

WIDTH, HEIGHT, BITS = 96, 48, 12
H264 = "-c:v libx264 -preset veryfast -pix_fmt yuv420p -threads 1"
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -pix_fmt yuv420p -threads 1"


def require(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


def require_zscale():
    require("ffmpeg")
    if b"zscale" not in subprocess.check_output(["ffmpeg", "-v", "error", "-filters"]):
        pytest.skip("needs an FFmpeg with zscale")


def ffmpeg(folder, inputs, outputs, stdin=b""):
    """Writes all of {name: options} in one run, since it is slow to start. Returns the folder."""
    require("ffmpeg")
    words = ["ffmpeg", "-v", "error", "-y", *inputs.split()]
    for name, options in outputs.items():
        words += [*options.split(), name]
    subprocess.run(words, input=stdin, cwd=folder, check=True, timeout=300)
    return folder


def numbered_frames(count):
    """The upper half of each shows its number, as bars that outlast any codec."""
    bits = (np.arange(count)[:, None] >> np.arange(BITS)) & 1
    frames = np.full((count, HEIGHT, WIDTH), 128, np.uint8)
    frames[:, : HEIGHT // 2] = (255 * bits).repeat(WIDTH // BITS, axis=1)[:, None]
    return frames


def frame_number(pixels):
    bar = pixels.shape[1] // BITS
    bits = pixels[len(pixels) // 4, bar // 2 :: bar, 1] > 128
    return int(bits @ (1 << np.arange(BITS)))


def film(folder, frames, rate, outputs, more_inputs=""):
    """`frames` are grey, or RGB."""
    height, width = frames.shape[1:3]
    layout = "gray" if frames.ndim == 3 else "rgb24"
    source = f"-f rawvideo -pix_fmt {layout} -s {width}x{height} -r {rate} -i - {more_inputs}"
    return ffmpeg(folder, source, outputs, frames.tobytes())


def turned(path, matrix, target):
    """Copies an MP4 file with another display matrix (a, b, c, d), as phones write it."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"tkhd") + 44
    a, b, c, d = (value << 16 for value in matrix)
    data[at : at + 20] = np.array([a, b, 0, c, d], ">i4").tobytes()
    target.write_bytes(data)
    return target


def write_pdf(path, pages, trailer="", title=""):
    """Each page is (text, entries of its dictionary), and is red at its lower left."""
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", "", f"<< /Title ({title}) >>"]
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    for text, entries in pages:
        content = f"BT /F 12 Tf 20 200 Td ({text}) Tj ET 1 0 0 rg 0 0 100 100 re f"
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /Contents {len(objects)} 0 R {entries} "
            f"/Resources << /Font << /F {font} >> >> >>"
        )
    kids = " ".join(f"{5 + 2 * index} 0 R" for index in range(len(pages)))
    objects[1] = f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 595 842] >>"
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    end = f"trailer << /Size {size} /Root 1 0 R /Info 3 0 R {trailer} >>\nstartxref\n{len(body)}"
    path.write_bytes(f"{body}xref\n0 {size}\n{table}{end}\n%%EOF\n".encode("latin-1"))
    return path


def cut_short(path, folder, share=0.6):
    data = path.read_bytes()
    target = folder / f"cut-{path.name}"
    target.write_bytes(data[: int(share * len(data))])
    return target


def ask_within_estimate(media, path):
    """Decodes a picture at the default budget, and holds the process's growth to the estimate."""
    status = Path(f"/proc/{media.process.pid}/status")
    if not status.exists():
        pytest.skip("needs Linux's /proc")
    if "san." in status.with_name("maps").read_text() or b"__asan_init" in (
        status.with_name("exe").read_bytes()
    ):
        return media.ask("picture", path, budget=280)  # A sanitizer keeps what is freed.

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) << 10

    media.ask("audio_tokens", 16000)  # It has started.
    before = peak()
    answer = media.ask("picture", path, budget=280)
    results = 2 * answer.pictures[0].nbytes  # The driver copies it.
    assert peak() - before < answer.decoder_bytes + results + (2 << 20)
    return answer


def talk(seconds, pauses=()):
    """Loud noise at 16 kHz, silent for 0.3 s around each of `pauses`."""
    samples = np.resize(
        np.random.default_rng(1).integers(-9000, 9000, 16001, np.int16), int(16000 * seconds)
    )
    for pause in pauses:
        samples[int(16000 * (pause - 0.15)) : int(16000 * (pause + 0.15))] = 0
    return samples
