"""Draws prefill and decode speed against context depth, from what bench.compare saved."""

import argparse
import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

from bench.process import BenchError, existing_path, run_main
from bench.results import CULET, Measure, Results, load_results
from bench.rows import DEPTH_PROMPT

Curve = list[tuple[int, float]]  # Depth and tokens/s.

_PANELS: list[tuple[str, Measure, int]] = [
    (f"Prefill of {DEPTH_PROMPT} tokens, tokens/s", "prefill", DEPTH_PROMPT),
    ("Decode, tokens/s", "decode", 1),
]
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]  # Okabe and Ito's.
_PANEL_WIDTH, _HEIGHT = 380, 310
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 350, 40, 230  # Of the axes in a panel.
_MOST_STEPS = 5


@dataclass(frozen=True)
class _Axes:
    deepest: int
    fastest: float

    def x(self, depth: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * depth / self.deepest, 1)

    def y(self, speed: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * speed / self.fastest, 1)


def ticks(highest: float) -> list[float]:
    """Round numbers from 0 to at least `highest`."""
    unit = 10.0 ** math.floor(math.log10(highest / _MOST_STEPS))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor * _MOST_STEPS >= highest)
    return [step * index for index in range(math.ceil(highest / step) + 1)]


def curve(results: Results, engine: str, measure: Measure, size: int) -> Curve:
    return sorted(
        (key.depth, statistics.median(values))
        for key, values in results.samples.items()
        if (key.engine, key.measure, key.size, key.condition) == (engine, measure, size, "")
    )


def _text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'


def _panel(title: str, curves: list[Curve]) -> Iterator[str]:
    points = [point for line in curves for point in line]
    if not any(depth for depth, _ in points):
        raise BenchError("these results have no depths; run bench.compare with --rows depth:D")
    speeds = ticks(max(speed for _, speed in points))
    axes = _Axes(max(depth for depth, _ in points), speeds[-1])
    yield f'<g font-weight="bold">{_text(_LEFT, _TOP - 16, title)}</g>'
    for speed in speeds:
        yield f'<path d="M{_LEFT} {axes.y(speed)}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 8, round(axes.y(speed) + 4, 1), f"{speed:,g}", "end")
    for depth in (axes.deepest * quarter // 4 for quarter in range(5)):
        yield _text(axes.x(depth), _BOTTOM + 18, f"{depth:,}", "middle")
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 38, "Tokens already in the cache", "middle")
    for index, line in enumerate(curves):
        colour = _COLOURS[index % len(_COLOURS)]
        places = [(axes.x(depth), axes.y(speed)) for depth, speed in line]
        path = " ".join(f"{x},{y}" for x, y in places)
        yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield from (f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in places)


def _legend(engines: list[str]) -> Iterator[str]:
    x, y = _LEFT, _HEIGHT - 14
    for index, engine in enumerate(engines):
        colour = _COLOURS[index % len(_COLOURS)]
        yield f'<path d="M{x} {y - 4}h18" stroke="{colour}" stroke-width="3"/>'
        yield _text(x + 24, y, engine)
        x += 48 + 7 * len(engine)


def draw(results: Results) -> str:
    engines = [CULET, *results.peers]
    width = _PANEL_WIDTH * len(_PANELS)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {_HEIGHT}" width="{width}" '
        f'height="{_HEIGHT}" font-family="sans-serif" font-size="12" fill="#333">',
        "<title>Speed against context depth</title>",
        f'<rect width="{width}" height="{_HEIGHT}" fill="#fff"/>',
    ]
    for index, (title, measure, size) in enumerate(_PANELS):
        panel = _panel(title, [curve(results, engine, measure, size) for engine in engines])
        lines += [f'<g transform="translate({index * _PANEL_WIDTH})">', *panel, "</g>"]
    return "\n".join([*lines, *_legend(engines), "</svg>\n"])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.plot", description=__doc__)
    parser.add_argument("results", type=existing_path, nargs="+", help="pooled: give one model's")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="SVG")
    options = parser.parse_args()
    results = Results()
    for path in options.results:
        results.add(load_results(path).samples)
    options.output.write_text(draw(results), encoding="utf-8")
    return 0


if __name__ == "__main__":
    run_main(main)
