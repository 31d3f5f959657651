"""What the table measures. In each section the engines take turns, on the same file."""

import argparse
import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from bench import embeddings, media, report, rows, serving
from bench.compare import Schedule, run_jobs
from bench.culet import Culet
from bench.peers import LlamaCpp, Peer
from bench.process import run
from bench.results import CULET, MACHINE, Key, Results
from bench.suite.lines import Line, NotMeasuredError
from bench.suite.models import ModelFolder

_DECODE_TOKENS = 16
_REPLAY_CORES = 16
_PASSAGES = 200
_BASIC_ROWS = "prefill:512 decode"


@dataclass(frozen=True)
class Bench:
    """What a section works with."""

    options: argparse.Namespace
    peers: list[Peer]
    models: ModelFolder
    failures: list[str] = field(default_factory=list)  # Each cost only its own figures.

    def culet(self, model: Path) -> Culet:
        culet = Culet(model, self.options)
        culet.environment["CULET_CACHE"] = str(self.models.cache)
        return culet

    @property
    def llama_cpp(self) -> Peer:
        for peer in self.peers:
            if isinstance(peer, LlamaCpp):
                return peer
        raise NotMeasuredError("it needs llama.cpp")

    def named(self, samples: dict[str, list[float]]) -> dict[str, list[float]]:
        """Those of Culet and of one of llama.cpp's other programs, under the table's names."""
        return {CULET if key == CULET else self.llama_cpp.name: samples[key] for key in samples}


def compared_lines(results: Results) -> Iterator[Line]:
    for row in report.compared_rows(results):
        samples = report.by_engine(results, row)
        yield Line(
            report.label(row),
            samples,
            report.is_cost(row),
            limit=report.share_of_limit(results, row),
        )
        cut = {
            name: found for name, found in report.by_engine(results, row, cut=True).items() if found
        }
        if cut.keys() - {CULET}:
            # A peer that has no need of the cut still competes, with the whole file.
            yield Line("the same, on the cut file", samples | cut)


def limit_lines(results: Results) -> Iterator[Line]:
    if products := results.samples.get(Key(CULET, "product rate", 512)):
        rate = results.median(Key(MACHINE, "multiply rate"))
        share = f"{statistics.median(products) / rate:.0%} of {rate:,.0f} GMAC/s" if rate else ""
        yield Line("the products of prefill 512, GMAC/s", {CULET: products}, limit=share)
    replays = {
        f"prefill's efficiency on {_REPLAY_CORES} simulated cores": Key(
            CULET, "replay efficiency", _REPLAY_CORES
        ),
        "decode's serial share": Key(CULET, "replay serial", _REPLAY_CORES),
    }
    for label, key in replays.items():
        if shares := results.samples.get(key):
            yield Line(label, {CULET: [100 * share for share in shares]}, unit="%")


def _compare(
    bench: Bench, culet: Culet, chosen: str, rounds: int, cut: Path | None = None
) -> Iterator[Line]:
    plan = rows.make_plan(map(rows.parse_row, chosen.split()))
    schedule = Schedule(culet, bench.peers, plan, culet.model, cut, _DECODE_TOKENS, repeat=1)
    results = Results()
    run_jobs(schedule.jobs(rounds, depth_rounds=1), results, None)
    bench.failures.extend(results.failures)
    yield from compared_lines(results)
    yield from limit_lines(results)


def _open(bench: Bench, variant: str, recipe: str) -> tuple[Culet, Path | None]:
    """Culet on a new model, and that model's cut file if a peer needs one."""
    culet = bench.culet(bench.models.gguf(variant, recipe))
    shares = any(layer["kv_source"] != index for index, layer in enumerate(culet.info["layers"]))
    needs_cut = shares and not all(peer.skips_shared_layers for peer in bench.peers)
    return culet, bench.models.gguf(variant, recipe, cut=True) if needs_cut else None


def speeds(bench: Bench, variant: str, recipe: str, chosen: str) -> Iterator[Line]:
    culet, cut = _open(bench, variant, recipe)
    yield from _compare(bench, culet, chosen, bench.options.rounds, cut)


def long_contexts(bench: Bench) -> Iterator[Line]:
    """One round, since a sample takes minutes."""
    culet, cut = _open(bench, "E2B", "Q4_0")
    yield from _compare(bench, culet, "memory", 1, cut)
    depths = " ".join(f"depth:{depth}" for depth in bench.options.depths)
    yield from _compare(bench, culet, depths, 0)


def with_lesser_kernels(bench: Bench, isa: str, better: tuple[str, ...]) -> Iterator[Line]:
    """Culet alone: the peers were built for this processor's best."""
    culet = bench.culet(bench.models.gguf("E2B", "Q4_0"))
    if culet.info["isa"] not in better:
        return
    culet.environment["CULET_ISA"] = isa
    alone = replace(bench, peers=[])
    yield from _compare(alone, culet, f"{_BASIC_ROWS} batch:8", bench.options.rounds)
    yield from _drafts(bench, culet, "E2B", 96)


def _drafts(bench: Bench, culet: Culet, variant: str, tokens: int) -> Iterator[Line]:
    command = [culet.program("speculation"), "--json", "--threads", culet.threads]
    command += ["--tokens", tokens, "--cache", bench.models.cache]
    found: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(bench.options.rounds):
        output = run(
            [*command, f"rows:{variant}", f"simulated:{variant}"], culet.environment
        ).output
        for figure in map(json.loads, output.splitlines()):
            found[figure["label"], figure["unit"]].append(figure["value"])
    for (label, unit), values in found.items():
        if unit != "ms":
            yield Line(label, {CULET: values}, unit=unit.replace("x", "×"))


def drafts(bench: Bench, variant: str, tokens: int) -> Iterator[Line]:
    yield from _drafts(bench, bench.culet(Path("sample")), variant, tokens)


def pictures(bench: Bench) -> Iterator[Line]:
    server = bench.llama_cpp.tool("llama-server")
    model = bench.models.gguf("E2B", "Q4_0")
    bench.models.add_projector("E2B", model)
    prompts = [media.Prompt("one picture", 1, 280), media.Prompt("20 frames", 20, 70)]
    times = media.measure(bench.culet(model), server, prompts, bench.options.rounds)
    for prompt, samples in times.items():
        label = f"first token, {prompt.name} of {prompt.soft_tokens:,} tokens, s"
        yield Line(label, bench.named(samples), is_cost=True)


def server(bench: Bench) -> Iterator[Line]:
    peer = bench.llama_cpp.tool("llama-server")
    model = bench.models.gguf("E2B", "Q4_0")
    options = serving.parse_arguments([str(model), "--output", "64", "--history", "4000"])
    options.peer, options.rounds = [str(peer)], bench.options.rounds
    samples: serving.Samples = {}
    serving.measure(bench.culet(model), options, samples)
    for label, found in samples.items():
        if "%" not in label:
            yield Line(label, bench.named(found), is_cost=label.endswith(", s"))


def embedding(bench: Bench) -> Iterator[Line]:
    if bench.options.embedding_model is None:
        raise NotMeasuredError("it needs `--embedding-model`")
    culet = bench.culet(bench.options.embedding_model)
    peer = bench.llama_cpp.tool("llama-embedding")
    found = embeddings.measure(culet, peer, _PASSAGES, bench.options.rounds)
    yield Line(f"{_PASSAGES} passages, {culet.model.stem}", bench.named(found.speeds()))


Measure = Callable[[Bench], Iterator[Line]]


def _model(variant: str, recipe: str, chosen: str = _BASIC_ROWS) -> tuple[str, Measure]:
    return f"{variant} at {recipe}", partial(speeds, variant=variant, recipe=recipe, chosen=chosen)


SECTIONS: dict[str, tuple[str, Measure]] = {
    "e2b": _model("E2B", "Q4_0", f"{_BASIC_ROWS} batch:4 batch:8 start replay:{_REPLAY_CORES}"),
    "long": ("E2B at Q4_0, with long contexts", long_contexts),
    "q4_k_m": _model("E2B", "Q4_K_M"),
    "q8_0": _model("E2B", "Q8_0"),
    "bf16": _model("E2B", "BF16"),
    "e4b": _model("E4B", "Q4_0"),
    "12b": _model("12B", "Q4_0"),
    "26b": _model("26B-A4B", "Q4_0"),
    "31b": _model("31B", "Q4_0"),
    "pictures": ("Pictures, E2B at Q4_0", pictures),
    "server": ("The server, E2B at Q4_0", server),
    "embeddings": ("Embeddings", embedding),
    "drafts": ("Drafts, E2B at Q4_0", partial(drafts, variant="E2B", tokens=128)),
    "12b-drafts": ("Drafts, 12B at Q4_0", partial(drafts, variant="12B", tokens=48)),
    "avx512bw": (
        "E2B at Q4_0, with AVX-512 but no VNNI",
        partial(with_lesser_kernels, isa="avx512bw", better=("avx512",)),
    ),
    "avx2": (
        "E2B at Q4_0, with AVX2 alone",
        partial(with_lesser_kernels, isa="avx2", better=("avx512", "avx512bw", "avxvnni")),
    ),
}
