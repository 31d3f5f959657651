"""`score`, `info`, `bench` and `verify`."""

import json
import re
import statistics

import numpy as np
import pytest
import safetensors.numpy

from tools.fixtures import write_fixture

IDS = [(7 * i + 3) % 384 for i in range(60)]
SMALL_BENCH = ("--prompt", 40, "--decode", 6, "--repeat", 3)


def test_score_lists_a_whole_distribution_for_each_id(culet, model, json_file):
    scored = culet.json("score", "-m", model, "--ids", json_file(IDS), "--top", 384)
    top = np.array(scored["top"])
    assert scored["ids"] == IDS
    assert (np.sort(top[..., 0]) == np.arange(384)).all()
    assert (np.diff(top[..., 1]) <= 0).all()
    # Each term of the normaliser is a float32.
    np.testing.assert_allclose(np.exp(top[..., 1]).sum(axis=1), np.ones(60), rtol=2**-23)
    following = [dict(row)[token] for row, token in zip(scored["top"], IDS[1:], strict=False)]
    np.testing.assert_allclose(scored["logprobs"], following, rtol=1e-12)


def test_score_prints_the_same_digits_as_text(culet, model):
    call = ("score", "-m", model, "--raw", "-p", "the cat", "--top", 2)
    scored, done = culet.json(*call), culet.run(*call)
    rows = [line.split("\t")[2:] for line in done.stdout.splitlines()]
    printed = [[float(cell.split(" ")[-1]) for cell in row] for row in rows]
    assert printed == [[logprob for _, logprob in row] for row in scored["top"]]
    assert f"perplexity {np.exp(-np.mean(scored['logprobs'])):.4f}" in done.stderr


def test_score_refuses_more_than_the_vocabulary(culet, model):
    error = culet.run("score", "-m", model, "-p", "a", "--top", 385, status=1).stderr
    assert {"385", "384"} <= set(re.findall(r"\d+", error))


def test_info_without_a_model_describes_the_machine(culet, tmp_path):
    machine = culet.json("info")
    assert machine["isa"] in machine["isas"]
    assert machine["isa"] in culet.run("info").stdout
    assert "embedding_scale" not in machine
    assert not (tmp_path / "hf-home").exists()


def test_info_obeys_culet_isa(culet):
    assert culet.json("info", env={"CULET_ISA": "portable"})["isa"] == "portable"
    assert "abacus" in culet.run("info", env={"CULET_ISA": "abacus"}, status=2).stderr


def test_info_counts_what_the_file_holds(culet, model):
    tensors = safetensors.numpy.load_file(model / "model.safetensors").values()
    info = culet.json("info", "-m", model)
    assert info["formats"] == {"F32": sum(tensor.nbytes for tensor in tensors)}
    assert info["parameters"] == sum(tensor.size for tensor in tensors)
    assert (info["embedding_scale"], info["sliding_window"], len(info["layers"])) == (8, 24, 6)


@pytest.mark.parametrize(
    ("name", "shown"), [("e-tiny-gguf", "Q4_0"), ("unified-tiny-mlx4", "4-bit")]
)
def test_info_names_the_formats(culet, tiny, name, shown):
    assert shown in culet.run("info", "-m", tiny(name)).stdout


def test_only_global_layers_grow_with_the_context(culet, model):
    short, long = (culet.json("info", "-m", model, "--context", n)["memory"] for n in (4096, 8192))
    assert long["global_kv_bytes"] == 2 * short["global_kv_bytes"]
    assert long["sliding_kv_bytes"] == short["sliding_kv_bytes"]


@pytest.mark.parametrize("options", [(), ("--depth", 100), ("--depth", 100, "--batch", 3)])
def test_bench_reports_medians_of_whole_prompts(culet, model, options):
    result = culet.json("bench", "-m", model, *SMALL_BENCH, *options)
    for part in ("prefill_tps", "decode_tps"):
        assert len(result[part + "_runs"]) == 3
        assert result[part] == statistics.median(result[part + "_runs"]) > 0
    assert result["prefill_tps"] * result["ttft_ms"] / 1000 == pytest.approx(40)
    assert result["load_ms"] > 0
    assert 1 < result["peak_rss_mib"] < 4096
    assert result["isa"] == culet.json("info")["isa"]


def test_bench_times_the_same_products_at_any_depth_and_sums_the_batch(culet, model):
    def products(part, *options):
        profile = culet.json("bench", "-m", model, *SMALL_BENCH, "--profile", *options)["profile"]
        return sum(entry["multiply_adds"] for entry in profile[part] if entry["weight_bytes"])

    assert products("prefill", "--depth", 100) == products("prefill") > 0
    assert products("decode", "--depth", 100, "--batch", 3) == 3 * products("decode") > 0


@pytest.mark.parametrize(("option", "skipped"), [("--prompt", "prefill"), ("--decode", "decode")])
def test_bench_skips_a_part_and_needs_no_tokenizer(culet, own_model, option, skipped):
    (own_model / "tokenizer.json").unlink()
    report = culet.run("bench", "-m", own_model, option, 0, "--repeat", 1, "--profile").stdout
    assert report.count("tokens/s") == 1
    assert not re.search(f"^{skipped}", report, re.M)


def test_bench_encodes_every_picture_of_every_run(culet, tmp_path):
    model = write_fixture("unified-media-mlx4", tmp_path)
    only_media = ("--prompt", 0, "--decode", 0, "--images", 1, "--frames", 2, "--profile", "-t", 1)
    once, twice = (culet.json("bench", "-m", model, *only_media, "--repeat", n) for n in (1, 2))
    assert (once["images"]["soft_tokens"], once["video"]["soft_tokens"]) == (264, 2 * 66)
    assert twice["video"]["ttft_ms"] == statistics.median(twice["video"]["ttft_ms_runs"])

    def work(report, part):
        entries = report["profile"][part]
        return sum(e["multiply_adds"] for e in entries if e["operation"].startswith("vision: "))

    assert work(twice, "images") == 2 * work(once, "images") == 2 * work(twice, "video") > 0


def test_bench_refuses_what_the_context_cannot_hold(culet, model):
    done = culet.run("bench", "-m", model, *SMALL_BENCH, "--depth", 70, "--context", 99, status=1)
    assert {"111", "99"} <= set(re.findall(r"\d+", done.stderr))


def test_a_random_adapter_is_only_for_random_weights(culet, model):
    done = culet.run("bench", "-m", model, "--synthetic-lora", 16, status=2)
    assert "needs --synthetic" in done.stderr


def test_bench_names_the_synthetic_variants(culet):
    assert "26B-A4B" in culet.run("bench", "--synthetic", "7B", status=2).stderr


@pytest.mark.slow
@pytest.mark.heavy
def test_bench_says_that_synthetic_weights_are_random(culet):
    done = culet.run("bench", "--synthetic", "E2B", "--prompt", 8, "--decode", 2, "--json")
    assert json.loads(done.stdout)["synthetic"]
    assert "random" in done.stderr


@pytest.mark.slow
@pytest.mark.heavy
def test_a_random_adapter_is_loaded(culet):
    call = ("bench", "--synthetic", "E2B", "--prompt", 8, "--decode", 2, "--repeat", 1)
    plain, adapted = culet.json(*call), culet.json(*call, "--synthetic-lora", 128)
    assert adapted["peak_rss_mib"] > plain["peak_rss_mib"] + 300  # Its factors as BF16 are 370.


@pytest.fixture
def record(culet, model, json_file):
    """Made by ourselves, which is enough to test the command; tests/parity has transformers'."""
    top = culet.json("score", "-m", model, "--ids", json_file(IDS), "--top", 64)["top"]
    cases = [{"name": f"first {n}", "ids": IDS[:n], "top": top[:n]} for n in (1, 9, 60)]
    cases[2]["noise_floor"] = {"top1_agreement": 0.783, "largest_difference": 12.5}
    about = {"format": "culet-reference", "version": 1, "model": "tiny", "reference": "culet"}
    return json.loads(
        json.dumps(about | {"embedding_scale": 8, "sliding_window": 24, "cases": cases})
    )


def test_verify_shows_the_noise_floor_beside_ours(culet, model, record, json_file):
    call = ("verify", "-m", model, "--reference", json_file(record))
    assert re.search(r"first 60 +60 +1.000 +0.783 .* 12.5 .* pass", culet.run(*call).stdout)
    assert culet.json(*call)["passed"]


@pytest.mark.parametrize(("case", "gate"), [(0, 0.3), (1, 0.9), (2, 20)])
def test_verify_picks_the_gate_by_length(culet, model, record, json_file, case, gate):
    last = record["cases"][case]["top"][-1][-1]
    last[1] -= 0.99 * gate
    culet.run("verify", "-m", model, "--reference", json_file(record))
    last[1] -= 0.02 * gate
    result = culet.json("verify", "-m", model, "--reference", json_file(record), status=1)
    assert [entry["passed"] for entry in result["cases"]] == [i != case for i in range(3)]


def test_verify_fails_on_nan(culet, own_model, record, json_file):
    tensors = safetensors.numpy.load_file(own_model / "model.safetensors")
    tensors["model.language_model.norm.weight"] = np.full(64, np.nan, np.float32)
    safetensors.numpy.save_file(tensors, own_model / "model.safetensors")
    done = culet.run("verify", "-m", own_model, "--reference", json_file(record), status=1)
    assert done.stdout.count("FAIL") == 3
    assert not culet.run("score", "-m", own_model, "-p", "a", "--json", status=1).stdout


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"format": "other"}, "format"),
        ({"version": 2}, "version"),
        ({"cases": []}, "cases"),
        ({"embedding_scale": 8.01}, "scale"),
        ({"sliding_window": 512}, "window"),
        ({"cases": [{"name": "a", "ids": [1, 2], "top": [[[1, -1]]]}]}, "rows"),
        ({"cases": [{"name": "a", "ids": [1], "top": [[[999, -1]]]}]}, "999"),
        ({"cases": [{"name": "a", "ids": [1], "top": [[[1, None]]]}]}, "log-probability"),
    ],
)
def test_verify_refuses_a_record_that_does_not_fit(culet, model, record, json_file, change, named):
    done = culet.run("verify", "-m", model, "--reference", json_file(record | change), status=1)
    assert named in done.stderr


def test_a_replay_is_of_one_thread_of_the_cpu(culet, model):
    call = ("bench", "-m", model, "--prompt", 32, "--decode", 4, "--repeat", 1, "--replay", 4)
    report = culet.json(*call)
    assert (report["threads"], report["replay"]["cores"]) == (1, 4)
    assert "profile" not in report
    for part in ("prefill", "decode"):
        assert 0 < report["replay"][part]["efficiency"] <= 1
        assert 0 < report["replay"][part]["serial_share"] < 1
    assert "prefill on 4 simulated cores" in culet.run(*call).stdout
    assert "takes no --threads 2" in culet.run(*call, "-t", 2, status=2).stderr
    assert "for --device cpu" in culet.run(*call, "--gpu-layers", 1, status=2).stderr
