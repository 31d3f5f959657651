"""Parsing, statistics and tables. Nothing here is timed."""

import argparse
import sys
from dataclasses import replace

import pytest

from bench import requests
from bench.compare import run_jobs
from bench.culet import prefill_samples
from bench.markdown import figure
from bench.peers import open_peers, parse_batched_bench, parse_bench, parse_sweep_bench
from bench.process import BenchError, run
from bench.report import report
from bench.results import (
    BUSY,
    CULET,
    CUT_FILE,
    CUT_UNPACKED,
    MACHINE,
    UNPACKED,
    Key,
    Results,
    load_results,
)
from bench.rows import make_plan, parse_row


def cells(text, label):
    (line,) = (line for line in text.splitlines() if line.startswith(f"| {label} |"))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_a_figure_is_the_median_and_half_the_range():
    assert figure([900, 1300, 1000]) == "1,000 ±20%"
    assert [figure([value]) for value in (31.26, 6.514, 99.97)] == ["31.3", "6.51", "100"]
    assert figure([]) == ""


def test_rows_bring_in_their_baselines():
    plan = make_plan(map(parse_row, ["depth:8192", "memory", "depth:2048", "batch:4"]))
    assert (plan.prompts, plan.decode, plan.depths) == ([512, 2048], True, [2048, 8192])
    assert not make_plan([parse_row("prefill:64")]).decode


@pytest.mark.parametrize("row", ["prefill", "prefill:0", "decode:4", "depth:1000", "speed"])
def test_a_wrong_row_is_refused(row):
    with pytest.raises(argparse.ArgumentTypeError):
        parse_row(row)


def test_llama_bench_is_read_with_and_without_depths_and_between_notices():
    text = """[ {"n_prompt": 512,\n "n_gen": 0,\n "n_depth": 2048,\n "avg_ts": 2.0,
        "samples_ns": [ 7, 8 ], "samples_ts": [ 201.5, 1e+03 ] },
        ==== a notice
        {"n_prompt": 0,\n "n_gen": 32,\n "samples_ns": [ 9 ], "samples_ts": [ 22 ] } ]"""
    assert parse_bench(text, "a") == {
        Key("a", "prefill", 512, 2048): [201.5, 1000],
        Key("a", "decode", 1): [22],
    }


def test_batched_bench_gives_the_total_decode_speed():
    text = """
|    PP |     TG |    B |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |      T s |    S t/s |
|     1 |     32 |    4 |    132 |    0.100 |    40.00 |    3.122 |    41.00 |    3.222 |    40.97 |
|     1 |     32 |    8 |    264 |    0.200 |    40.00 |    5.689 |    45.00 |    5.889 |    44.83 |
"""
    assert parse_batched_bench(text, "a") == {
        Key("a", "decode", 4): [41],
        Key("a", "decode", 8): [45],
    }


def test_sweep_bench_gives_both_speeds_at_a_depth():
    text = 'log\n{"n_kv_max": 2560, "pp": 512, "n_kv": 2048, "speed_pp": 150.5, "speed_tg": 26 }\n'
    assert parse_sweep_bench(text, "a") == {
        Key("a", "prefill", 512, 2048): [150.5],
        Key("a", "decode", 1, 2048): [26],
    }


@pytest.mark.parametrize("parse", [parse_bench, parse_batched_bench, parse_sweep_bench])
def test_output_without_results_is_an_error(parse):
    with pytest.raises(BenchError, match="no result.*out of memory"):
        parse("out of memory", "a")


def test_peers_are_recognised_and_their_flags_replaced(tmp_path):
    for name, usage in {"new": "--n-depth", "i k": "--run-time-repack", "other": "--fast"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho ' {usage}'\n")
        (tmp_path / name).chmod(0o755)
    commands = [f"{tmp_path}/new", f"{tmp_path}/i k -rtr 0 -ctk q8_0", f"{tmp_path}/new"]
    assert [(peer.name, peer.describe()) for peer in open_peers(commands, 2)] == [
        ("llama.cpp", "-fa 1"),
        ("ik_llama.cpp -rtr 0 -ctk q8_0", "-rtr 0 -fa 1 -ub 512 -ctk q8_0"),
        ("llama.cpp #3", "-fa 1"),
    ]
    with pytest.raises(BenchError, match="is not the llama-bench"):
        open_peers([f"{tmp_path}/other"], 2)


def test_a_failed_process_is_reported_with_its_last_words():
    with pytest.raises(BenchError, match="status 1:\nno model"):
        run([sys.executable, "-c", "raise SystemExit('no model')"])


def test_the_product_rate_leaves_out_the_other_operations():
    profile = [{"multiply_adds": 800e9, "seconds": 1.25}, {"multiply_adds": 0, "seconds": 9}]
    samples = prefill_samples(
        {"prompt": 500, "repeat": 2, "prefill_tps_runs": [7, 8], "profile": {"prefill": profile}}
    )
    assert samples[Key(CULET, "product rate", 500)] == [640]
    assert samples[Key(CULET, "prefill work", 500)] == [0.8]


@pytest.fixture
def results():
    samples = {
        Key(MACHINE, "bandwidth"): [50],
        Key(MACHINE, "multiply rate"): [1000],
        Key(CULET, "decode traffic"): [1.5],
        Key(CULET, "prefill work", 512): [0.6],
        Key(CULET, "product rate", 512): [720],
        Key(CULET, "prefill", 512): [900, 1000, 1100],
        Key("a", "prefill", 512): [250],
        Key("b", "prefill", 512): [125],
        Key("b", "prefill", 512, condition=CUT_FILE): [300],
        Key("b", "prefill", 512, condition=CUT_UNPACKED): [500],
        Key(CULET, "prefill", 512, 2048): [800],
        Key(CULET, "decode", 1): [30],
        Key("a", "decode", 1): [20],
        Key("b", "decode", 1): [25],
        Key(CULET, "decode", 1, 2048): [27],
        Key(CULET, "decode", 1, condition=BUSY): [15],
        Key(CULET, "start"): [200],
        Key("a", "start"): [900],
        Key("b", "start"): [2200],
        Key("b", "start", condition=UNPACKED): [700],
    }
    return Results({"Model": "m.gguf"}, samples)


def test_the_lead_is_over_the_best_peer_of_each_row(results):
    text = report(results)
    prefill = ["1,000 ±10%", "250", "125", "4.00×", "500", "2.00×", "60% of 1,000 GMAC/s"]
    assert cells(text, "prefill 512") == prefill
    assert cells(text, "decode") == ["30.0", "20.0", "25.0", "1.20×", "", "", "90% of 50.0 GB/s"]
    assert cells(text, "start to first token, ms")[:4] == ["200", "900", "700", "3.50×"]
    assert cells(text, "decode at depth 2,048") == ["27.0", "", "", "", "", "", ""]


def test_culet_is_compared_with_itself_and_with_the_limits(results):
    text = report(results)
    assert cells(text, "decode, one core taken") == ["30.0", "15.0", "50%"]
    assert cells(text, "decode at depth 2,048, against depth 0") == ["30.0", "27.0", "90%"]
    assert cells(text, "matrix products in prefill 512, GMAC/s") == ["720", "72%"]


def test_a_run_outlives_a_failure_and_is_saved_until_it_is_cut(tmp_path):
    def failing(error):
        def job():
            raise error

        return job

    key = Key(CULET, "decode", 1)
    jobs = [
        lambda: {key: [30]},
        failing(BenchError("no memory")),
        lambda: {key: [31]},
        failing(KeyboardInterrupt()),
    ]
    with pytest.raises(KeyboardInterrupt):
        run_jobs(iter(jobs), Results(), tmp_path / "r.json")
    assert load_results(tmp_path / "r.json") == Results({}, {key: [30, 31]}, ["no memory"])


GOOD = requests.Run([5, 6, 7], 0.5, 0.1, 0.9, dispatches=84, fallbacks=0)
UNSPLIT = replace(GOOD, dispatches=0)


@pytest.mark.parametrize(
    ("second", "unsplit", "faults"),
    [
        (GOOD, UNSPLIT, []),
        (replace(GOOD, tokens=[5, 6, 8]), UNSPLIT, ["the tokens differ between processes"]),
        (GOOD, replace(UNSPLIT, tokens=[5]), ["the tokens differ with split attention off"]),
        (GOOD, GOOD, ["84 dispatches with split attention off"]),
        (replace(GOOD, dispatches=83), UNSPLIT, ["83 dispatches, not 84 (42 layers by 2 steps)"]),
        (replace(GOOD, fallbacks=2), UNSPLIT, ["2 fallbacks"]),
    ],
)
def test_whole_requests_are_checked(second, unsplit, faults):
    assert list(requests.find_faults(requests.Shape(100, 3), 42, [GOOD, second], unsplit)) == faults


def test_decode_speed_leaves_out_the_first_token():
    row = requests.table_row(requests.parse_shape("1,000+3"), [GOOD])
    assert row == ["1,000 + 3", "500", "2,000", "20.0", "0.60", "0.90", "84", "0"]
