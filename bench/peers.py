"""Measuring llama.cpp and ik_llama.cpp with their own tools. Each measurement is one process."""

import json
import math
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.process import BenchError, Finished, run
from bench.results import CUT_UNPACKED, UNPACKED, Key, Samples
from bench.rows import DEPTH_PROMPT, START_PROMPT

Flags = dict[str, str]  # As llama-bench takes them: each has a value.

_WARM_UP_STEPS = 4
_CONTEXT_PADDING = 256


class Peer(ABC):
    family: str
    best_flags: Flags
    skips_shared_layers: bool
    always_gains_by_repacking: bool
    _repack_flag: str
    _no_warm_up: list[str]
    _cold_samples: int  # The first samples of a prompt, which stand in for a warm-up.

    def __init__(self, binary: Path, threads: int, overrides: Flags) -> None:
        self.binary = binary
        self.threads = threads
        self.flags = self.best_flags | overrides
        self.name = " ".join([self.family, *_words(overrides)])

    def describe(self) -> str:
        return shlex.join(_words(self.flags))

    def tool(self, name: str) -> Path:
        tool = self.binary.with_name(name)
        if not tool.is_file():
            raise BenchError(f"{tool} does not exist; build that target of {self.family}")
        return tool

    def speeds(
        self,
        model: Path,
        prompts: Sequence[int],
        decode: int,
        repeat: int,
        memory: bool = False,
        condition: str = "",
    ) -> Samples:
        options = ["-p", _commas(prompts), "-n", decode, "-r", repeat + self._cold_samples]
        unpacked = {self._repack_flag: "0"} if condition in (UNPACKED, CUT_UNPACKED) else {}
        finished = self._bench(model, options, unpacked)
        found = parse_bench(finished.output, self.name, condition)
        samples = {key: values[self._cold_samples :] for key, values in found.items()}
        if memory:
            samples[Key(self.name, "memory", condition=condition)] = [finished.peak_mib]
        return samples

    def batches(self, model: Path, batches: Sequence[int], decode: int, repeat: int) -> Samples:
        context = max(batches) * _CONTEXT_PADDING * (decode // _CONTEXT_PADDING + 1)
        lengths = [min(_WARM_UP_STEPS, decode), *[decode] * repeat]
        options = ["-c", context, "-npp", 1, "-ntg", _commas(lengths), "-npl", _commas(batches)]
        found = parse_batched_bench(self._tool("llama-batched-bench", model, options), self.name)
        return {key: values[1:] for key, values in found.items()}

    def start(self, model: Path, condition: str) -> Samples:
        repack = {self._repack_flag: "0" if condition == UNPACKED else "1"}
        options = ["-p", START_PROMPT, "-n", 0, "-r", 1, *self._no_warm_up]
        finished = self._bench(model, options, repack)
        parse_bench(finished.output, self.name)
        return {Key(self.name, "start", condition=condition): [1e3 * finished.result_seconds]}

    def depth_groups(self, depths: Sequence[int]) -> list[list[int]]:
        """The depths that share a process."""
        return [[depth] for depth in depths]

    @abstractmethod
    def at_depths(self, model: Path, depths: Sequence[int], decode: int, repeat: int) -> Samples:
        """Prefill and decode, after filling the cache once."""

    @abstractmethod
    def _tool_words(self, flag: str, value: str) -> list[str]:
        """One of llama-bench's flags as the peer's other tools spell it."""

    def _bench(
        self, model: Path, options: Sequence[object], flags: Flags | None = None
    ) -> Finished:
        words = _words(self.flags | (flags or {}))
        return run([self.binary, "-m", model, "-t", self.threads, "-o", "json", *words, *options])

    def _tool(self, name: str, model: Path, options: Sequence[object]) -> str:
        """Returns all that the tool printed: peers differ in where their results go."""
        words = [word for flag in self.flags.items() for word in self._tool_words(*flag)]
        threads = ["-t", self.threads, "-tb", self.threads]
        finished = run([self.tool(name), "-m", model, *threads, *words, *options])
        return finished.output + "\n" + finished.errors


class LlamaCpp(Peer):
    family = "llama.cpp"
    best_flags = {"-fa": "1"}
    skips_shared_layers = True
    always_gains_by_repacking = True
    _repack_flag = "--repack"
    _no_warm_up = ["--no-warmup"]
    _cold_samples = 0

    def at_depths(self, model: Path, depths: Sequence[int], decode: int, repeat: int) -> Samples:
        options = ["-d", _commas(depths), "-p", DEPTH_PROMPT, "-n", decode, "-r", repeat]
        return parse_bench(self._bench(model, options).output, self.name)

    def _tool_words(self, flag: str, value: str) -> list[str]:
        if flag == "--repack":
            return ["--no-repack"] if value == "0" else []
        return [flag, value]


class IkLlamaCpp(Peer):
    family = "ik_llama.cpp"
    best_flags = {"-rtr": "1", "-fa": "1", "-ub": "512"}
    skips_shared_layers = False
    always_gains_by_repacking = False  # K-quants may prefill much faster without.
    _repack_flag = "-rtr"
    _no_warm_up = ["-w", "0"]
    _cold_samples = 1  # Its own warm-up is one token, which leaves a prompt's buffers untouched.

    def depth_groups(self, depths: Sequence[int]) -> list[list[int]]:
        return [list(depths)] if depths else []

    def at_depths(self, model: Path, depths: Sequence[int], decode: int, repeat: int) -> Samples:
        """One sweep passes every depth, and takes one sample there. Its llama-bench has no -d."""
        stride = math.gcd(*depths) // DEPTH_PROMPT
        context = max(depths) + max(DEPTH_PROMPT, decode)
        options = ["-c", context, "-ub", DEPTH_PROMPT, "-n", decode, "--sweep-stride", stride]
        text = self._tool("llama-sweep-bench", model, [*options, "--output-format", "jsonl"])
        found = parse_sweep_bench(text, self.name)
        return {key: values for key, values in found.items() if key.depth in depths}

    def _tool_words(self, flag: str, value: str) -> list[str]:
        if flag in ("-rtr", "-thp", "-mqkv", "-muge"):
            return [] if value == "0" else [flag]
        return [flag, value]


def open_peers(commands: Sequence[str], threads: int) -> list[Peer]:
    """A command is the path of a llama-bench, then any flags that replace or add to its best."""
    peers: list[Peer] = []
    for command in commands:
        binary, overrides = _parse_command(command)
        peer = _recognise(binary)(binary, threads, overrides)
        if any(other.name == peer.name for other in peers):
            peer.name += f" #{len(peers) + 1}"
        peers.append(peer)
    return peers


def _parse_command(command: str) -> tuple[Path, Flags]:
    path, separator, rest = command.partition(" -")
    words = shlex.split(separator + rest)
    if len(words) % 2:
        raise BenchError(f"--peer {command!r}: each flag takes a value, as in '-rtr 0'")
    binary = Path(path).expanduser().absolute()
    if not binary.is_file():
        raise BenchError(f"--peer takes the path of a llama-bench, but {binary} is no file")
    return binary, dict(zip(words[::2], words[1::2], strict=True))


def _recognise(binary: Path) -> type[Peer]:
    usage = run([binary, "--help"]).output
    if "--run-time-repack" in usage:
        return IkLlamaCpp
    if "--n-depth" in usage:
        return LlamaCpp
    raise BenchError(f"{binary} is not the llama-bench of a current llama.cpp or of ik_llama.cpp")


def _words(flags: Mapping[str, str]) -> list[str]:
    return [word for flag in flags.items() for word in flag]


def _commas(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers)) or "0"


# Not a JSON parser: ik_llama.cpp prints notices between the objects.
_BENCH_TEST = re.compile(
    r'"n_prompt": (\d+),\s*"n_gen": (\d+),(?:\s*"n_depth": (\d+),)?.*?"samples_ts": (\[.*?\])',
    re.DOTALL,
)
# PP, TG, B, N_KV, T_PP, S_PP, T_TG, S_TG, T, S.
_BATCHED_LINE = re.compile(r"\| *\d+ \| *\d+ \| *(\d+) \|(?:[^|\n]+\|){4} *([\d.]+) \|")
_SWEEP_LINE = re.compile(r'\{"n_kv_max".*\}')


def parse_bench(text: str, engine: str, condition: str = "") -> Samples:
    samples: Samples = {}
    for prompt, _, depth, speeds in _BENCH_TEST.findall(text):
        key = (
            Key(engine, "prefill", int(prompt), int(depth or 0), condition)
            if int(prompt)
            else Key(engine, "decode", 1, int(depth or 0), condition)
        )
        samples.setdefault(key, []).extend(json.loads(speeds))
    return _require(samples, f"{engine}'s llama-bench", text)


def parse_batched_bench(text: str, engine: str) -> Samples:
    samples: Samples = {}
    for sequences, speed in _BATCHED_LINE.findall(text):
        samples.setdefault(Key(engine, "decode", int(sequences)), []).append(float(speed))
    return _require(samples, f"{engine}'s llama-batched-bench", text)


def parse_sweep_bench(text: str, engine: str) -> Samples:
    samples: Samples = {}
    for line in map(json.loads, _SWEEP_LINE.findall(text)):
        samples[Key(engine, "prefill", line["pp"], line["n_kv"])] = [line["speed_pp"]]
        samples[Key(engine, "decode", 1, line["n_kv"])] = [line["speed_tg"]]
    return _require(samples, f"{engine}'s llama-sweep-bench", text)


def _require(samples: Samples, tool: str, text: str) -> Samples:
    if not samples:
        raise BenchError(f"found no result in the output of {tool}, which ends: {text[-300:]!r}")
    return samples
