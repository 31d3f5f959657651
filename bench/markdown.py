"""Figures and tables as Markdown."""

import statistics
from collections.abc import Sequence

from bench.results import spread


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    return f"{value:,.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def figure(values: Sequence[float], unit: str = "") -> str:
    """The median and the spread. One sample has no spread, and none makes an empty cell."""
    if not values:
        return ""
    middle = number(statistics.median(values)) + unit
    return f"{middle} ±{spread(values):.0%}" if len(values) > 1 else middle


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Leaves out the columns that are empty. All but the first are aligned to the right."""
    kept = [column for column in range(len(header)) if any(row[column] for row in rows)]
    if not kept:
        return ""
    lines = ["| " + " | ".join(row[column] for column in kept) + " |" for row in [header, *rows]]
    lines.insert(1, "|---|" + "---:|" * (len(kept) - 1))
    return "\n".join(lines)
