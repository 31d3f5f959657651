"""The published tables and plot, from made-up samples. Nothing here is timed."""

import json
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from bench.process import BenchError
from bench.results import CULET, CUT_FILE, UNPACKED, Key, Results
from bench.suite import page, plot
from bench.suite.lines import Line, Measurements, Section, load_measurements
from bench.suite.sections import SECTIONS, compared_lines

ROOT = Path(__file__).resolve().parents[2]
PAGE = "Before.\n<!-- cpu table -->\nold\n<!-- end -->\n<!-- gpu table -->\nkept\n<!-- end -->\n"


@pytest.fixture
def measurements():
    lines = [
        Line("prefill", {CULET: [380, 400, 420], "a": [100], "b": [50]}, limit="60% of it"),
        Line("memory", {CULET: [20], "a": [40], "b": [10]}, is_cost=True),
        Line("drafts", {CULET: [2.25]}, unit="×"),
    ]
    sections = {
        "small": Section("Small", "2026-01-02", lines),
        "large": Section("Large", "2026-01-03", gap="it needs more memory"),
    }
    return Measurements("A machine.", sections)


def test_the_table_shows_leads_lags_and_gaps(measurements):
    assert page.cpu_table(measurements).splitlines() == [
        "A machine. Measured on 2026-01-02.",
        "",
        "|  | Culet | a | b | Lead | Culet, of the limit |",
        "|---|---:|---:|---:|---:|---:|",
        "| **Small** |  |  |  |  |  |",
        "| prefill | 400 ±5% | 100 | 50.0 | 4.00× | 60% of it |",
        "| memory | 20.0 | 40.0 | 10.0 | 0.50× |  |",
        "| drafts | 2.25× |  |  |  |  |",
        "",
        "Not measured:",
        "",
        "- Large: it needs more memory.",
    ]


def test_a_peer_counts_at_its_best_and_one_that_needs_no_cut_still_competes():
    samples = {
        Key(CULET, "prefill", 512): [600],
        Key("skips", "prefill", 512): [300],
        Key("other", "prefill", 512): [50],
        Key("other", "prefill", 512, condition=UNPACKED): [80],
        Key("other", "prefill", 512, condition=CUT_FILE): [200],
    }
    whole, cut = compared_lines(Results(samples=samples))
    assert whole.samples == {CULET: [600], "skips": [300], "other": [80]}
    assert (cut.samples["other"], cut.lead) == ([200], 2)


def test_a_bar_has_one_length_for_each_doubling_and_a_lag_points_left(measurements):
    bars = ElementTree.fromstring(plot.draw(measurements)).findall("{*}rect")
    (ahead, long), (behind, short) = ((float(b.get("x")), float(b.get("width"))) for b in bars)
    assert long == pytest.approx(2 * short) and behind + short == pytest.approx(ahead)
    assert bars[0].get("fill") != bars[1].get("fill")


def test_samples_are_kept_whole_and_another_format_is_refused(measurements, tmp_path):
    path = tmp_path / "m.json"
    measurements.save(path)
    assert load_measurements(path) == measurements
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(BenchError, match="format 2, not 1"):
        load_measurements(path)


def test_only_the_named_block_of_the_page_is_replaced(tmp_path):
    path = tmp_path / "page.md"
    path.write_text(PAGE)
    page.replace_block(path, "cpu table", r"new \1")
    assert path.read_text() == PAGE.replace("\nold\n", "\n\nnew \\1\n\n")
    with pytest.raises(BenchError, match="no block"):
        page.replace_block(path, "tpu table", "")


def test_the_published_table_accounts_for_every_section():
    block = page.find_block(ROOT / "docs/performance.md", "cpu table")[0]
    missing = [
        t for t, _ in SECTIONS.values() if f"**{t}**" not in block and f"- {t}:" not in block
    ]
    assert not missing


@pytest.mark.slow
def test_the_command_measures_a_section_and_reports_one_that_it_cannot(build_dir, tmp_path):
    path = tmp_path / "page.md"
    path.write_text(PAGE)
    command = [sys.executable, "-m", "bench.suite", "--culet", build_dir / "culet", "--page", path]
    command += ["--work", tmp_path, "--rounds", "1", "--only", "q4_k_m", "pictures"]
    subprocess.run(command, cwd=ROOT, check=True)
    text = path.read_text()
    assert "| prefill 512 |" in text and "| decode |" in text and "\nkept\n" in text
    assert "- Pictures, E2B at Q4_0: it needs llama.cpp." in text
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "measurements.json",
        "page.md",
        "page.svg",
    ]
