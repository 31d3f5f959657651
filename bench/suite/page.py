"""The two tables of docs/performance.md, and putting them there."""

import re
from pathlib import Path

from bench.gpu.table import open_results, rows
from bench.markdown import figure, table, times
from bench.process import BenchError
from bench.results import CULET
from bench.suite.lines import Line, Measurements


def _cells(line: Line, engines: list[str]) -> list[str]:
    figures = [figure(line.samples.get(engine, []), line.unit) for engine in engines]
    return [line.label, *figures, times(line.lead), line.limit]


def cpu_table(measurements: Measurements) -> str:
    sections = measurements.sections.values()
    named = (engine for section in sections for line in section.lines for engine in line.samples)
    engines = list(dict.fromkeys([CULET, *named]))
    header = ["", *engines, "Lead", "Culet, of the limit"]
    cells = []
    for section in sections:
        if section.lines:
            cells.append([f"**{section.title}**", *[""] * (len(header) - 1)])
            cells += [_cells(line, engines) for line in section.lines]
    gaps = [f"- {section.title}: {section.gap}." for section in sections if section.gap]
    dates = " and ".join(sorted({section.date for section in sections if section.lines}))
    parts = [f"{measurements.setup} Measured on {dates}.", table(header, cells)]
    return "\n\n".join([*parts, *(["Not measured:", "\n".join(gaps)] if gaps else [])])


def gpu_table(folder: Path) -> str:
    """From the results of scripts/check_gpu. Figures that it would not judge are refused."""
    results = open_results(folder)
    if results.doubts:
        raise BenchError(f"the figures in {folder} cannot be published: {' '.join(results.doubts)}")
    cells = []
    for model in results.models:
        title = model.name if model.contest("embeddings") else f"{model.name} at Q4_0"
        cells.append([f"**{title}**", "", "", ""])
        measured = [row for row in rows(model, results.copy_rate) if row.is_measured]
        cells += [row.cells(judges=False)[:4] for row in measured]
    return f"{results.heading}.\n\n" + table(["", CULET, "llama.cpp", "Result"], cells)


def find_block(page: Path, name: str) -> re.Match[str]:
    """What stands between `<!-- NAME -->` and `<!-- end -->`."""
    marker = f"<!-- {name} -->"
    pattern = f"(?<={re.escape(marker)}).*?(?=<!-- end -->)"
    found = re.search(pattern, page.read_text(encoding="utf-8"), re.DOTALL)
    if not found:
        raise BenchError(f"{page} has no block that starts with {marker}")
    return found


def replace_block(page: Path, name: str, content: str) -> None:
    block = find_block(page, name)
    text = f"{block.string[: block.start()]}\n\n{content}\n\n{block.string[block.end() :]}"
    page.write_text(text, encoding="utf-8")
