"""The table of scripts/check_gpu, from made-up files whose ratios are plain to see."""

import json

import pytest

from bench.gpu.table import report
from bench.process import BenchError
from bench.suite.page import gpu_table


def entry(operation, calls, seconds, weight_bytes=0):
    sizes = {"multiply_adds": 0, "weight_bytes": weight_bytes}
    return {"operation": f"{operation} on cuda:0", "calls": calls, "seconds": seconds, **sizes}


def peer_test(prompt, batch, speed, gpu="A card"):
    return {"n_prompt": prompt, "n_ubatch": batch, "samples_ts": [speed], "gpu_info": gpu}


def device(description="A card"):
    fields = {"name": "cuda:0", "description": description, "library": "", "software": False}
    return {"gpu": {"device": fields}}


FILES = {
    "device": device(),
    "bandwidth": {"copy_gb_per_s": 1000},
    "speed/12B/speed": {"prompt": 512, "prefill_tps": 3000, "decode_tps": 100},
    "speed/12B/long-prompt": {"prompt": 8192, "prefill_tps": 2000},
    "speed/12B/llama-bench-speed": [
        peer_test(0, 512, 80),
        peer_test(512, 512, 1500),
        peer_test(8192, 512, 1000),
        peer_test(8192, 2048, 1600),
    ],
    "speed/12B/kernels": {
        "decode": 2,
        "repeat": 1,
        "profile": {"decode": [entry("layer", 20, 0.02, 15e9), entry("head", 2, 0.0025, 2e9)]},
    },
    "speed/12B/one-row": {"decode_tps": 100},
    "speed/12B/eight-sequences": {"decode_tps": 500},
    "speed/12B/no-overlap": {"decode_tps": 80},
    "speed/12B/steps": {
        "decode": 10,
        "decode_tps_runs": [100, 100],
        "profile": {"decode": [entry("text", 20, 0.19)]},
    },
    "speed/12B/four-rows": {
        "drafted_tokens": 30,
        "profile": {"decode": [entry("text", 10, 0.1045), entry("drafter", 30, 1)]},
    },
    "speed/12B/clients-512": {"64 clients": {"Culet": [900], "llama-server": [300]}},
    "speed/12B/clients-2048": {"64 clients": {"Culet": [1100], "llama-server": [400]}},
}


FURTHER = {
    "speed/12B/media": {"images": {"ttft_ms": 120}, "video": {"count": 20, "ttft_ms": 450}},
    "speed/12B/no-adapter": {"prefill_tps": 3300, "decode_tps": 105},
    "speed/12B/adapter": {"prefill_tps": 3000, "decode_tps": 100},
    "speed/12B/depth": {"depth": 32768, "prompt": 512, "prefill_tps": 900, "decode_tps": 60},
    "speed/12B/llama-bench-depth": [peer_test(0, 512, 40), peer_test(512, 512, 1000)],
    "speed/12B/small-gpu": {"prompt": 512, "prefill_tps": 400, "decode_tps": 30},
}


def table(folder, changes=None):
    (folder / "speed/12B").mkdir(parents=True)
    (folder / "models.txt").write_text("12B\n")
    for name, content in (FILES | (changes or {})).items():
        if content is not None:
            (folder / f"{name}.json").write_text(json.dumps(content))
    return "\n".join(report(folder))


def test_every_row_is_held_against_its_target(tmp_path):
    assert table(tmp_path).splitlines()[-10:] == [
        "| decode, tokens/s | 100 | 80.0 | 1.25x | at least 1.50x | met otherwise |",
        "| decode, GB/s, and of the card's | 850 |  | 85.0% | at least 80.0% | met |",
        "| the head's product, likewise | 800 |  | 80.0% |  |  |",
        "| prefill of 512, tokens/s | 3,000 | 1,500 (-ub 512) | 2.00x | at least 1.50x | met |",
        "| prefill of 8,192, tokens/s | 2,000 | 1,600 (-ub 2048) | 1.25x | at least 1.50x | MISSED |",  # noqa: E501
        "| a step of 4 rows, against one |  |  | 1.10x | at most 1.15x | met |",
        "| a step of 8 sequences |  |  | 1.60x | at most 1.40x | MISSED |",
        "| 64 clients | 1,000 | 400 | 2.50x | at least 2.00x | met |",
        "| the host's share of a step |  |  | 5.0% |  |  |",
        "| decode, overlap on against off |  |  | 1.25x |  |  |",
    ]


def test_further_rows_are_set_beside_the_peers_run_of_their_own_kind(tmp_path):
    assert table(tmp_path, FURTHER).splitlines()[-8:] == [
        "| first token, one picture, ms | 120 |  |  |  |  |",
        "| first token, 20 frames, ms | 450 |  |  |  |  |",
        "| the time of prefill with an adapter, against none |  |  | 1.10x |  |  |",
        "| the time of decode with an adapter, against none |  |  | 1.05x |  |  |",
        "| prefill at depth 32,768, tokens/s | 900 | 1,000 (-ub 512) | 0.90x |  |  |",
        "| decode at depth 32,768, tokens/s | 60.0 | 40.0 | 1.50x |  |  |",
        "| prefill within 8 GB, tokens/s | 400 |  |  |  |  |",
        "| decode within 8 GB, tokens/s | 30.0 |  |  |  |  |",
    ]
    assert gpu_table(tmp_path).splitlines()[-1] == "| decode within 8 GB, tokens/s | 30.0 |  |  |"


def test_an_embedding_model_has_one_row_against_the_peers_best(tmp_path):
    table(tmp_path)
    (tmp_path / "models.txt").write_text("small.gguf\n")
    (folder := tmp_path / "speed/small.gguf").mkdir()
    for batch, theirs in {512: [100, 200, 900], 2048: [300]}.items():
        speeds = {"8 passages, tokens/s": {"Culet": [600], "llama.cpp": theirs}}
        (folder / f"embeddings-{batch}.json").write_text(json.dumps(speeds))
    assert gpu_table(tmp_path).splitlines()[4:] == [
        "| **small.gguf** |  |  |  |",
        "| 8 passages, tokens/s; Culet on the CPU | 600 | 300 | 2.00x |",
    ]


def test_a_slow_kernel_does_not_stand_in_for_the_cards_bandwidth(tmp_path):
    assert "| 1.25x | at least 1.50x | MISSED |\n| decode, GB/s" in table(
        tmp_path, {"bandwidth": None}
    )


def test_steps_without_their_drafts_are_not_steps_of_four_rows(tmp_path):
    changes = {"speed/12B/four-rows": FILES["speed/12B/four-rows"] | {"drafted_tokens": 10}}
    assert "against one |  |  | not measured" in table(tmp_path, changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"device": device("Culet's CUDA emulator")},
        {"speed/12B/llama-bench-speed": [peer_test(0, 512, 1, gpu="")]},
    ],
)
def test_figures_that_are_not_comparable_get_no_verdict(tmp_path, changes):
    text = table(tmp_path, changes)
    assert "No target is judged" in text and "Verdict" not in text
    with pytest.raises(BenchError, match="cannot be published"):
        gpu_table(tmp_path)


def test_the_published_table_has_what_was_measured_and_no_targets(tmp_path):
    table(tmp_path, {"speed/12B/no-overlap": None})
    lines = gpu_table(tmp_path).splitlines()
    assert lines[4:6] == [
        "| **12B at Q4_0** |  |  |  |",
        "| decode, tokens/s | 100 | 80.0 | 1.25x |",
    ]
    assert lines[-1] == "| the host's share of a step |  |  | 5.0% |"


@pytest.mark.parametrize("mark", ["small", "wrong.txt"])
def test_a_small_or_wrong_run_gets_no_verdict(tmp_path, mark):
    (tmp_path / mark).touch()
    assert "Verdict" not in table(tmp_path)


@pytest.mark.parametrize("missing", [name for name in FILES | FURTHER if name != "device"])
def test_any_measurement_may_be_missing(tmp_path, missing):
    assert "Verdict" in table(tmp_path, FURTHER | {missing: None})
