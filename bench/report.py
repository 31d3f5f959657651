"""Prints the tables of results that bench.compare saved, also of a run that was cut short."""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import replace

from bench.markdown import figure, number, table, times
from bench.process import existing_path, run_main
from bench.results import (
    BUSY,
    CULET,
    CUT_FILE,
    CUT_UNPACKED,
    MACHINE,
    NO_SPLIT,
    UNPACKED,
    Key,
    Results,
    lead,
    load_results,
)
from bench.rows import MEMORY_PROMPT

_COMPARED = ("prefill", "decode", "memory", "start")
_COSTS = ("memory", "start")  # Less is better.
_CHANGES = {
    BUSY: "one core taken",
    NO_SPLIT: "split attention off",
    UNPACKED: "no packed copy",
}
_LEGEND = (
    "Speeds are tokens/s. Figures are medians, ± half the range; one without ± is a single sample. "
    "A lead is over the best peer of its row, and above 1 where Culet is better."
)


def report(results: Results) -> str:
    parts = [
        "\n".join(f"- {name}: {value}" for name, value in results.setup.items()),
        _LEGEND,
        _against_peers(results),
        _against_itself(results),
        table(["Limits and scaling", "Measured", "Of the limit"], list(_limit_rows(results))),
        *(f"Failed: {failure}" for failure in results.failures),
    ]
    return "\n\n".join(part for part in parts if part)


def label(row: Key) -> str:
    names = {
        "prefill": f"prefill {row.size:,}",
        "decode": "decode" if row.size == 1 else f"decode, {row.size} sequences",
        "memory": f"peak memory at {MEMORY_PROMPT:,} tokens, MiB",
        "start": "start to first token, ms",
    }
    return names[row.measure] + (f" at depth {row.depth:,}" if row.depth else "")


def compared_rows(results: Results) -> list[Key]:
    """As Culet's keys."""
    rows = {
        replace(key, engine=CULET, condition="")
        for key in results.samples
        if key.measure in _COMPARED
    }
    return sorted(rows, key=lambda row: (_COMPARED.index(row.measure), row.depth, row.size))


def is_cost(row: Key) -> bool:
    return row.measure in _COSTS


def by_engine(results: Results, row: Key, cut: bool = False) -> dict[str, list[float]]:
    """A peer counts with or without repacking, whichever is better."""

    def of(engine: str, condition: str = "") -> list[float]:
        return results.samples.get(replace(row, engine=engine, condition=condition), [])

    conditions = (CUT_FILE, CUT_UNPACKED) if cut else ("", UNPACKED)
    peers = {peer: _best(row, [of(peer, c) for c in conditions]) for peer in results.peers}
    return {CULET: of(CULET)} | peers


def _best(row: Key, candidates: list[list[float]]) -> list[float]:
    choose = min if is_cost(row) else max
    return choose(filter(None, candidates), key=statistics.median, default=[])


def _ratio(numerators: list[float], denominators: list[float], form: str) -> str:
    if not numerators or not denominators:
        return ""
    return form.format(statistics.median(numerators) / statistics.median(denominators))


def _against_peers(results: Results) -> str:
    lines = []
    for row in compared_rows(results):
        ours, *whole = by_engine(results, row).values()
        _, *cut = by_engine(results, row, cut=True).values()
        lines.append(
            [
                *[label(row), figure(ours)],
                *[*map(figure, whole), times(lead(ours, whole, is_cost(row)))],
                *[*map(figure, cut), times(lead(ours, cut, is_cost(row)))],
                share_of_limit(results, row),
            ]
        )
    cut_names = [f"{peer}, cut file" for peer in results.peers]
    header = [
        "",
        CULET,
        *results.peers,
        "Lead",
        *cut_names,
        "Lead, cut file",
        "Culet, of the limit",
    ]
    return table(header, lines)


def share_of_limit(results: Results, row: Key) -> str:
    """Only at depth 0: the counts leave out attention."""
    if row.measure == "prefill":
        cost, limit = Key(CULET, "prefill work", row.size), Key(MACHINE, "multiply rate")
        unit = "GMAC/s"
    elif row.measure == "decode" and row.size == 1:
        cost, limit = Key(CULET, "decode traffic"), Key(MACHINE, "bandwidth")
        unit = "GB/s"
    else:
        return ""
    speed, each, most = map(results.median, (row, cost, limit))
    if row.depth or not (speed and each and most):
        return ""
    return f"{speed * each / most:.0%} of {number(most)} {unit}"


def _against_itself(results: Results) -> str:
    lines = []
    for row in compared_rows(results):
        pairs = [
            (f"{label(row)}, {change}", row, replace(row, condition=condition))
            for condition, change in _CHANGES.items()
        ]
        if row.depth:
            pairs.insert(0, (f"{label(row)}, against depth 0", replace(row, depth=0), row))
        for name, *keys in pairs:
            before, after = (results.samples.get(key, []) for key in keys)
            if before and after:
                ratio = _ratio(after, before, "{:.0%}")
                lines.append([name, figure(before), figure(after), ratio])
    return table(["Culet against itself", "Baseline", "Changed", "Of the baseline"], lines)


def _limit_rows(results: Results) -> Iterator[list[str]]:
    multiply_rate = results.samples.get(Key(MACHINE, "multiply rate"), [])
    for key, values in results.samples.items():
        middle = statistics.median(values)
        match key.measure:
            case "bandwidth":
                yield ["read bandwidth, GB/s", figure(values), ""]
            case "multiply rate":
                yield ["int8 multiply rate, GMAC/s", figure(values), ""]
            case "decode traffic":
                yield ["weights read for a decoded token, MB", number(1e3 * middle), ""]
            case "product rate":
                share = _ratio(values, multiply_rate, "{:.0%}")
                yield [f"matrix products in prefill {key.size:,}, GMAC/s", figure(values), share]
            case "replay efficiency":
                yield [f"prefill's efficiency on {key.size} simulated cores", f"{middle:.1%}", ""]
            case "replay serial":
                yield [f"decode's serial share on {key.size} simulated cores", f"{middle:.2%}", ""]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("results", type=existing_path, nargs="+")
    print("\n\n".join(report(load_results(path)) for path in parser.parse_args().results))
    return 0


if __name__ == "__main__":
    run_main(main)
