"""Measures every row that this machine can run, and writes docs/performance.md's tables and plot.

It takes about two hours on two cores, which must have nothing else to do.
"""

import argparse
import shlex
import signal
import subprocess
import sys
import time
from http.client import HTTPException
from json import JSONDecodeError
from pathlib import Path

from bench.compare import processor
from bench.culet import Culet, add_culet_options
from bench.peers import Peer, open_peers
from bench.process import BenchError, existing_path, positive, run, run_main
from bench.results import CULET
from bench.suite import page, plot
from bench.suite.lines import Measurements, NotMeasuredError, Section, load_measurements
from bench.suite.models import model_folder
from bench.suite.sections import SECTIONS, Bench

_ROOT = Path(__file__).resolve().parents[2]
_FAILED = "a program failed"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.suite", description=__doc__)
    add = parser.add_argument
    add(
        "--peer",
        action="append",
        default=[],
        metavar="'PATH [FLAGS]'",
        help="a llama-bench, with its engine's other tools beside it; may be repeated",
    )
    add("--embedding-model", type=existing_path, metavar="GGUF", help="for the embeddings' row")
    add("--gpu", metavar="DEVICE", help="also runs scripts/check_gpu on it, for the GPU's table")
    add("--gpu-peer", type=existing_path, metavar="PATH", help="a llama-bench built for that GPU")
    add(
        "--only",
        nargs="*",
        choices=SECTIONS,
        metavar="SECTION",
        help=f"measures these again, and keeps the rest of the last run: {', '.join(SECTIONS)}",
    )
    add("--rounds", type=positive, default=3, metavar="N", help="turns of each engine; default: 3")
    add("--depths", type=positive, nargs="+", default=[8192], metavar="N", help="default: 8192")
    add(
        "--work",
        type=Path,
        default=_ROOT / ".cache/bench",
        metavar="FOLDER",
        help="for the samples, and up to 40 GB of models at a time; default: .cache/bench",
    )
    add(
        "--page",
        type=existing_path,
        default=_ROOT / "docs/performance.md",
        metavar="FILE",
        help="default: docs/performance.md; the plot goes beside it",
    )
    add_culet_options(parser)
    options = parser.parse_args()
    options.work = options.work.absolute()
    return options


def _measure_section(name: str, options: argparse.Namespace, peers: list[Peer]) -> Section:
    title, measure = SECTIONS[name]
    print(f"== {title}", file=sys.stderr)
    section = Section(title, time.strftime("%Y-%m-%d"))
    try:
        with model_folder(options.work) as models:
            bench = Bench(options, peers, models)
            for line in measure(bench):
                section.lines.append(line)
        section.gap = _FAILED if bench.failures else ""
    except NotMeasuredError as error:
        section.gap = str(error)
    except (BenchError, OSError, HTTPException, JSONDecodeError) as error:
        print(f"failed: {error}", file=sys.stderr)
        section.gap = _FAILED
    return section


def _describe(culet: Culet, peers: list[Peer]) -> str:
    flags = {CULET: shlex.join(culet.flags)} | {peer.name: peer.describe() for peer in peers}
    kernels = f"{culet.threads} threads and the `{culet.info['isa']}` kernels"
    engines = [f"{name} has `{words}`." for name, words in flags.items() if words]
    return " ".join([f"{processor()}, with {kernels}.", *engines])


def _measure_cpu(options: argparse.Namespace) -> Measurements:
    culet = Culet(Path("sample"), options)
    peers = open_peers(options.peer, culet.threads)
    setup = _describe(culet, peers)
    path = options.work / "measurements.json"
    waiting = {name: Section(title, gap="not run") for name, (title, _) in SECTIONS.items()}
    measurements = Measurements(setup, waiting)
    if options.only is not None and path.exists():
        kept = load_measurements(path)
        if kept.setup != setup:
            raise BenchError(f"{path} is from another machine or other flags: {kept.setup}")
        measurements.sections |= kept.sections
    for name in SECTIONS if options.only is None else options.only:
        measurements.sections[name] = _measure_section(name, options, peers)
        measurements.save(path)
    return measurements


def _measure_gpu(options: argparse.Namespace) -> Path:
    folder: Path = options.work / time.strftime("gpu-%Y%m%d-%H%M%S")
    command = [_ROOT / "scripts/check_gpu", options.gpu, "--results", folder, "--seconds", "3600"]
    if options.gpu_peer:
        command += ["--llama-bench", options.gpu_peer]
        command += ["--llama-server", options.gpu_peer.with_name("llama-server")]
    if options.embedding_model:
        command += ["--embedding-model", options.embedding_model]
    if subprocess.run(command, check=False).returncode != 0:
        raise BenchError(f"scripts/check_gpu failed; {folder} has its logs")
    return folder


def main() -> int:
    options = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the models are removed.
    options.work.mkdir(parents=True, exist_ok=True)
    for name in ("cpu table", "gpu table"):
        page.find_block(options.page, name)
    targets = ["culet", "limits", "speculation"]  # The last two are built only when asked for.
    run(["cmake", "--build", options.culet.absolute().parent, "--target", *targets])
    measurements = _measure_cpu(options)
    if any(section.lines for section in measurements.sections.values()):
        print(text := page.cpu_table(measurements))
        page.replace_block(options.page, "cpu table", text)
        options.page.with_suffix(".svg").write_text(plot.draw(measurements), encoding="utf-8")
    if options.gpu:
        page.replace_block(options.page, "gpu table", page.gpu_table(_measure_gpu(options)))
    return int(any(section.gap == _FAILED for section in measurements.sections.values()))


if __name__ == "__main__":
    run_main(main)
