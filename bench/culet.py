"""Measuring Culet, and the machine's limits. Each measurement is one process."""

import argparse
import json
import random
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from bench.process import BenchError, Finished, one_core_taken, positive, run
from bench.results import BUSY, CULET, MACHINE, NO_SPLIT, UNPACKED, Key, Samples
from bench.rows import DEPTH_PROMPT, MEMORY_PROMPT, START_PROMPT

Json = dict[str, Any]

_DEFAULT_BINARY = Path(__file__).resolve().parents[1] / "build/culet"
_ENVIRONMENTS = {NO_SPLIT: {"CULET_SPLIT_ATTENTION": "0"}, UNPACKED: {"CULET_CACHE": "off"}}
_TRAFFIC_TOKENS = 4
_REPLAY_TOKENS = 16


def add_culet_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--culet", type=Path, default=_DEFAULT_BINARY, metavar="PATH", help="default: build/culet")
    add("--culet-flags", type=shlex.split, default=[], metavar="FLAGS", help="as '--kv-bits 8'")
    add("--threads", type=positive, metavar="N", help="default: Culet's choice")
    add("--isa", help="Culet's instruction set; default: the best")


class Culet:
    def __init__(self, model: Path, options: argparse.Namespace) -> None:
        """`options` are those of add_culet_options."""
        self.binary: Path = options.culet.absolute()
        if not self.binary.is_file():
            raise BenchError(f"{self.binary} does not exist; run ./run info, or give --culet")
        self.model = model
        self.flags: list[str] = options.culet_flags
        self.environment = {"CULET_ISA": options.isa} if options.isa else {}
        self.info: Json = json.loads(self._run(["info"]).output)
        self.threads: int = options.threads or self.info["threads"]

    def program(self, name: str) -> Path:
        """One of bench/CMakeLists.txt."""
        program = self.binary.with_name(name)
        if not program.is_file():
            remedy = f"cmake --build {program.parent} --target {name}"
            raise BenchError(f"{program} does not exist; make it with: {remedy}")
        return program

    def limits(self) -> Samples:
        limits = json.loads(run([self.program("limits"), self.threads], self.environment).output)
        samples = {Key(MACHINE, "bandwidth"): [limits["read_gb_per_s"]]}
        if limits["int8_gmac_per_s"] is not None:
            samples[Key(MACHINE, "multiply rate")] = [limits["int8_gmac_per_s"]]
        return samples

    def traffic(self) -> Samples:
        """Not timed. Profiling would slow a decode step a little, so the bytes are counted here."""
        report = self._bench(["--profile"], prompt=0, decode=_TRAFFIC_TOKENS, repeat=1)
        total = sum(entry["weight_bytes"] for entry in report["profile"]["decode"])
        return {Key(CULET, "decode traffic"): [total / _TRAFFIC_TOKENS / 1e9]}

    def prefill(self, prompt: int, repeat: int, memory: bool) -> Samples:
        report = self._bench(["--profile"], prompt=prompt, decode=0, repeat=repeat)
        samples = prefill_samples(report)
        if memory and prompt == MEMORY_PROMPT:
            samples[Key(CULET, "memory")] = [report["peak_rss_mib"]]
        return samples

    def vision_profile(self) -> list[Json]:
        """The vision encoder's operations for one picture."""
        report = self._bench(["--profile"], prompt=0, decode=0, images=1, repeat=1)
        return [e for e in report["profile"]["images"] if e["operation"].startswith("vision: ")]

    def speeds(self, condition: str = "", **options: int) -> Samples:
        """`options` are those of `culet bench`."""
        report = self._bench([], condition, **options)
        samples = {
            Key(CULET, "prefill", report["prompt"], report["depth"], condition): "prefill_tps_runs",
            Key(CULET, "decode", report["batch"], report["depth"], condition): "decode_tps_runs",
        }
        return {key: report[name] for key, name in samples.items() if report[name]}

    def start(self, condition: str) -> Samples:
        finished = self.generate(START_PROMPT, 1, condition)
        return {Key(CULET, "start", condition=condition): [1e3 * finished.result_seconds]}

    def replay(self, cores: int, repeat: int) -> Samples:
        """The tasks are timed on one thread."""
        options = ["--replay", cores, "--prompt", DEPTH_PROMPT, "--decode", _REPLAY_TOKENS]
        replay = json.loads(self._run(["bench", *options, "--repeat", repeat]).output)["replay"]
        return {
            Key(CULET, "replay efficiency", cores): [replay["prefill"]["efficiency"]],
            Key(CULET, "replay serial", cores): [replay["decode"]["serial_share"]],
        }

    def generate(self, prompt: int, output: int, condition: str = "") -> Finished:
        """A greedy reply to random ids, which are the same for the same length."""
        ids = random.Random(prompt).choices(range(self.info["vocab_size"]), k=prompt)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(ids, file)
            file.flush()
            options = ["--ids", file.name, "-n", output, "--ignore-eos", "--temperature", 0]
            options += ["--draft", "off"]
            return self._run(["generate", *options, "--threads", self.threads], condition)

    def _bench(self, switches: Sequence[str], condition: str = "", **options: int) -> Json:
        words = [word for name, value in options.items() for word in (f"--{name}", value)]
        command = ["bench", *switches, *words, "--threads", self.threads]
        report: Json = json.loads(self._run(command, condition).output)
        return report

    def _run(self, arguments: Sequence[object], condition: str = "") -> Finished:
        command = [self.binary, *arguments, "-m", self.model, "--json", *self.flags]
        with one_core_taken() if condition == BUSY else nullcontext():
            return run(command, self.environment | _ENVIRONMENTS.get(condition, {}))


def prefill_samples(report: Mapping[str, Any]) -> Samples:
    """Reads `culet bench --profile --json`, whose profile is summed over the runs."""
    prompt = report["prompt"]
    products = [entry for entry in report["profile"]["prefill"] if entry["multiply_adds"] > 0]
    work = sum(entry["multiply_adds"] for entry in products) / 1e9
    return {
        Key(CULET, "prefill", prompt): report["prefill_tps_runs"],
        Key(CULET, "prefill work", prompt): [work / (prompt * report["repeat"])],
        Key(CULET, "product rate", prompt): [work / sum(entry["seconds"] for entry in products)],
    }
