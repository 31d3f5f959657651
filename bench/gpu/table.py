"""Prints the figures in a folder of scripts/check_gpu against their targets."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench.culet import Json
from bench.gpu.figures import Contest, Figures, ratio, read
from bench.markdown import number, table
from bench.process import BenchError, existing_path, run_main

_DECODE_TARGETS = {"E2B": 2.0, "E4B": 2.0, "12B": 1.5, "31B": 1.5, "26B-A4B": 1.7}
_BOUND_BY_BANDWIDTH = ("12B", "31B")
_SIZES = {"speed": 512, "long-prompt": 8192}  # The prompts that the targets are for.
_SHOWN_KERNELS = 12


@dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool = False

    def is_met(self, value: float) -> bool:
        return value <= self.bound if self.is_ceiling else value >= self.bound


@dataclass(frozen=True)
class Row:
    label: str
    value: float | None  # What the target is for.
    target: Target | None = None
    ours: float | None = None
    theirs: str = ""
    is_share: bool = False
    met_otherwise: bool = False

    @property
    def is_measured(self) -> bool:
        return self.value is not None or self.ours is not None

    def cells(self, judges: bool) -> list[str]:
        def show(value: float) -> str:
            return f"{value:.1%}" if self.is_share else f"{value:.2f}x"

        goal = verdict = ""
        if self.target:
            goal = (
                f"{'at most' if self.target.is_ceiling else 'at least'} {show(self.target.bound)}"
            )
            if judges and self.value is not None and self.target.is_met(self.value):
                verdict = "met"
            elif judges and self.met_otherwise:
                verdict = "met otherwise"
            elif judges and self.value is not None:
                verdict = "MISSED"
        ours = "" if self.ours is None else number(self.ours)
        lacking = "" if self.is_measured and not self.target else "not measured"
        result = lacking if self.value is None else show(self.value)
        return [self.label, ours, self.theirs, result, goal, verdict]


def _against_peer(
    model: Figures, prompt: int, ours: float | None, run: str = "speed"
) -> tuple[float | None, str]:
    peer = model.peer(prompt, run)
    if peer is None:
        return None, ""
    flag = f" (-ub {peer.batch})" if prompt else ""
    return ratio(ours, peer.tokens_per_second), number(peer.tokens_per_second) + flag


def _decode_rows(model: Figures, copy_rate: float | None) -> Iterator[Row]:
    lead, theirs = _against_peer(model, 0, model.decode())
    bound = _DECODE_TARGETS.get(model.name)
    target = Target(bound) if bound else None
    # Culet's own product may be slow, so it can raise the measure of the card but not be it.
    share = ratio(model.weight_rate(), copy_rate and max(copy_rate, model.head_rate() or 0))
    share_target = Target(0.8) if model.name in _BOUND_BY_BANDWIDTH else None
    # Either target will do.
    leads = bool(target and lead and target.is_met(lead))
    saturates = bool(share_target and share and share_target.is_met(share))
    yield Row("decode, tokens/s", lead, target, model.decode(), theirs, met_otherwise=saturates)
    label = "decode, GB/s, and of the card's"
    yield Row(label, share, share_target, model.weight_rate(), is_share=True, met_otherwise=leads)
    head = model.head_rate()
    yield Row("the head's product, likewise", ratio(head, copy_rate), ours=head, is_share=True)


def _contest_row(contest: Contest, target: Target | None = None) -> Row:
    theirs = number(contest.theirs) if contest.theirs else ""
    return Row(contest.label, ratio(contest.ours, contest.theirs), target, contest.ours, theirs)


def _rows_under(model: Figures, name: str, condition: str) -> Iterator[Row]:
    run = model.run(name)
    for part, prompt in (("prefill", run["prompt"]), ("decode", 0)):
        ours = run[f"{part}_tps"]
        lead, theirs = _against_peer(model, prompt, ours, name)
        yield Row(f"{part} {condition}, tokens/s", lead, None, ours, theirs)


def _further_rows(model: Figures) -> Iterator[Row]:
    """Those that have no target, and that only some models get."""
    if media := model.run("media"):
        yield Row("first token, one picture, ms", None, ours=media["images"]["ttft_ms"])
        video = media["video"]
        yield Row(f"first token, {video['count']} frames, ms", None, ours=video["ttft_ms"])
    for part in ("prefill", "decode"):
        if cost := model.adapter_cost(part):
            yield Row(f"the time of {part} with an adapter, against none", cost)
    if deep := model.run("depth"):
        yield from _rows_under(model, "depth", f"at depth {deep['depth']:,}")
    if model.run("small-gpu"):
        yield from _rows_under(model, "small-gpu", "within 8 GB")


def rows(model: Figures, copy_rate: float | None) -> Iterator[Row]:
    if embeddings := model.contest("embeddings"):
        yield _contest_row(replace(embeddings, label=f"{embeddings.label}; Culet on the CPU"))
        return
    yield from _decode_rows(model, copy_rate)
    for name, size in _SIZES.items():
        run = model.run(name)
        prompt, ours = run.get("prompt", size), run.get("prefill_tps")
        lead, theirs = _against_peer(model, prompt, ours)
        yield Row(f"prefill of {prompt:,}, tokens/s", lead, Target(1.5), ours, theirs)
    yield Row("a step of 4 rows, against one", model.four_rows(), Target(1.15, is_ceiling=True))
    yield Row("a step of 8 sequences", model.eight_sequences(), Target(1.4, is_ceiling=True))
    if clients := model.contest("clients"):
        yield _contest_row(clients, Target(2))
    host_target = Target(0.1, is_ceiling=True) if model.name == "E2B" else None
    yield Row("the host's share of a step", model.host_share(), host_target, is_share=True)
    yield Row("decode, overlap on against off", model.overlap_gain())
    yield from _further_rows(model)


def kernel_table(title: str, entries: list[Json]) -> str:
    total = sum(entry["seconds"] for entry in entries)

    def rate(entry: Json, amount: str) -> str:
        value = ratio(entry[amount] / 1e9, entry["seconds"])
        return number(value) if value else ""

    lines = [
        [
            entry["operation"].partition(" on ")[0],
            f"{entry['calls']:,}",
            number(1e6 * entry["seconds"] / entry["calls"]),
            f"{entry['seconds'] / total:.1%}",
            rate(entry, "multiply_adds"),
            rate(entry, "weight_bytes"),
        ]
        for entry in entries[:_SHOWN_KERNELS]
    ]
    return table([title, "Calls", "us each", "Share", "GMAC/s", "GB/s"], lines)


def doubts(folder: Path, device: Json, models: list[Figures]) -> Iterator[str]:
    """Reasons not to hold the figures against the targets."""
    if device["software"] or "emulator" in device["description"]:
        yield "THIS IS NO GPU: the figures are those of a CPU that stands in for one."
    if (folder / "wrong.txt").exists():
        yield "Checks of this device's answers failed."
    if (folder / "small").exists():
        yield "The sizes are not those of the targets."
    if any(not test["gpu_info"] for model in models for test in model.peer_tests()):
        yield "llama-bench found no GPU."


@dataclass(frozen=True)
class GpuResults:
    heading: str
    models: list[Figures]
    copy_rate: float | None
    doubts: list[str]


def open_results(folder: Path) -> GpuResults:
    description = read(folder / "device.json")
    if description is None:
        raise BenchError(f"{folder} does not say which device was measured")
    device = description["gpu"]["device"]
    listing = folder / "models.txt"
    names = listing.read_text().splitlines() if listing.exists() else []
    models = [Figures(folder / "speed" / name) for name in names]
    models = [model for model in models if any(model.folder.glob("*.json"))]
    copy_rate = (read(folder / "bandwidth.json") or {}).get("copy_gb_per_s")

    copies = f"; copies move {number(copy_rate)} GB/s" if copy_rate else ""
    heading = f"{device['name']}: {device['description']}; {device['library']}{copies}"
    return GpuResults(heading, models, copy_rate, list(doubts(folder, device, models)))


def report(folder: Path) -> Iterator[str]:
    """Paragraphs of Markdown."""
    results = open_results(folder)
    models, reasons = results.models, results.doubts
    yield results.heading
    if reasons:
        yield " ".join([*reasons, "No target is judged."])
    for model in models:
        for part in ("decode", "prefill"):
            yield kernel_table(f"{model.name}, {part}", model.profile("kernels", part))
    for model in models:
        judges = not reasons and model.name in _DECODE_TARGETS
        lines = [row.cells(judges) for row in rows(model, results.copy_rate)]
        yield table([model.name, "Culet", "llama.cpp", "Result", "Target", "Verdict"], lines)
    if reasons and models:  # Again, for those who read only the end.
        yield " ".join(reasons)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu.table", description=__doc__)
    parser.add_argument("folder", type=existing_path)
    print("\n\n".join(filter(None, report(parser.parse_args().folder))))
    return 0


if __name__ == "__main__":
    run_main(main)
