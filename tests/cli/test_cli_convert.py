"""`convert` and `--quantize`, against the gguf package and llama.cpp."""

import json
import os
import subprocess
from dataclasses import replace

import gguf
import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest

from tools.fixtures.folders import Safetensors
from tools.fixtures.geometry import Geometry, Matrix
from tools.fixtures.gguf_file import Gguf

_BASE = Geometry("gemma4", "SGSG", hidden=256, head_dim=32, global_head_dim=64)
SHAPES = {
    "e": replace(_BASE, per_layer_width=64, shared_layers=2, double_wide=True),
    "moe": replace(_BASE, global_kv_heads=1, experts=4, active_experts=2, expert_width=32),
    "gemma3": replace(_BASE, model_type="gemma3", pattern="SSSSSG", position_divisor=8.0),
}
SENSITIVE = ("per_layer_model_proj", "inp_gate", "proj", "ffn_gate_inp")
TABLES = ("token_embd", "per_layer_token_embd")
TYPES = {"bfloat16": ml_dtypes.bfloat16, "float16": np.float16, "float32": np.float32}
UP = "layers.3.mlp.up_proj.weight"


def kind_of(name):
    return name.split(".")[-2]


def rounded(values, dtype):
    return values.astype(TYPES[dtype]).astype(np.float32)


class Source:
    """A model's folder, whose weights a test may change."""

    def __init__(self, folder, shape, dtype="bfloat16"):
        self.geometry, self.dtype = SHAPES[shape], dtype
        self.folder = folder / "source"
        self.folder.mkdir()
        Safetensors(dtype, text_only=True).write(shape, self.geometry, self.folder)
        arrays = mx.load(str(self.folder / "model.safetensors"))
        self.weights = {
            name.removeprefix("model."): np.array(array.astype(mx.float32))
            for name, array in arrays.items()
        }

    def save(self):
        dtype = getattr(mx, self.dtype)
        arrays = {f"model.{name}": mx.array(v).astype(dtype) for name, v in self.weights.items()}
        mx.save_safetensors(str(self.folder / "model.safetensors"), arrays)

    def by_gguf_name(self, weights):
        """As the gguf package names them, with gate and up rows apart."""
        named = {}
        for name, tensor, _ in Gguf("F32", "F32").plan(self.geometry):
            values = weights[tensor.name]
            if "gate_up" in name:
                halves = zip(("gate", "up"), np.split(values, 2, axis=1), strict=True)
                named |= {name.replace("gate_up", part): half for part, half in halves}
            else:
                is_less_one = self.geometry.is_gemma3 and not isinstance(tensor, Matrix)
                named[name] = values + np.float32(is_less_one)
        return named

    def put_on_grid(self, scale_type):
        """Blocks peak at every level from 0 to 8. Returns the weights before they are rounded."""
        random, products = np.random.default_rng(1), dict(self.weights)
        for name, values in self.weights.items():
            if values.ndim == 1:
                continue
            count = values.size // 32
            peaks = random.integers(0, 9, (count, 1))
            levels = random.integers(-peaks, np.minimum(peaks, 7) + 1, (count, 32))
            np.put_along_axis(levels, random.integers(0, 32, (count, 1)), -peaks, axis=1)
            scales = random.uniform(0.002, 0.03, (count, 1)) * random.choice([-1, 1], (count, 1))
            blocks = rounded(scales, scale_type) * levels.astype(np.float32)
            products[name] = blocks.reshape(values.shape)
        self.weights = {name: rounded(values, self.dtype) for name, values in products.items()}
        self.save()
        return products


def convert(culet, model, *options):
    """Returns the report of each tensor, and its values as the gguf package reads them."""
    report = culet.json("convert", "-m", model, "-o", "out.gguf", *options)
    assert report["bytes"] == os.path.getsize("out.gguf")
    entries, values = {entry["name"]: entry for entry in report["tensors"]}, {}
    for tensor in gguf.GGUFReader("out.gguf").tensors:
        entry = entries[tensor.name]
        assert (entry["format"], entry["bytes"]) == (tensor.tensor_type.name, tensor.n_bytes)
        values[tensor.name] = np.array(gguf.dequantize(tensor.data, tensor.tensor_type))
    assert list(values) == list(entries)
    return entries, values


def relative_error(values, weights):
    return np.linalg.norm(values.astype(np.float64) - weights) / np.linalg.norm(weights)


@pytest.mark.parametrize("shape", SHAPES)
def test_keys_and_tensors_are_those_that_the_gguf_package_writes(culet, tmp_path, shape):
    source = Source(tmp_path, shape)
    _, values = convert(culet, source.folder)
    theirs = gguf.GGUFReader(Gguf("F32", "F32").write(shape, source.geometry, source.folder))
    expected = source.by_gguf_name(source.weights)
    expected |= {t.name: t.data for t in theirs.tensors if t.name == "rope_freqs.weight"}
    assert sorted(values) == sorted(expected)
    for name, weights in expected.items():
        np.testing.assert_array_equal(values[name], weights, name, strict=True)

    ours = gguf.GGUFReader("out.gguf").fields
    for key, field in theirs.fields.items():
        assert ours[key].types == field.types, key
        if not key.endswith(("tensor_count", "kv_count", "token_type", "scores")):
            assert ours[key].contents() == field.contents(), key
    pieces, *types = (
        fields[f"tokenizer.ggml.{key}"].contents()
        for fields, key in [(ours, "tokens"), (ours, "token_type"), (theirs.fields, "token_type")]
    )
    for piece, our_type, their_type in zip(pieces, *types, strict=True):
        is_shown = any(word in piece for word in ("channel", "tool_", '|"|'))
        assert our_type == (gguf.TokenType.USER_DEFINED if is_shown else their_type), piece


@pytest.mark.parametrize("recipe", ["q4", "q8"])
@pytest.mark.parametrize("shape", ["e", "moe"])
def test_ordinary_weights_lose_what_is_reported_and_sensitive_ones_nothing(
    culet, tmp_path, shape, recipe
):
    source = Source(tmp_path, shape)
    entries, values = convert(culet, source.folder, "--quantize", recipe)
    for name, weights in source.by_gguf_name(source.weights).items():
        entry, error = entries[name], relative_error(values[name], weights)
        assert entry["error"] == pytest.approx(error, rel=1e-3)
        assert entry["exact"] == (error == 0)
        if weights.ndim == 1 or kind_of(name) in SENSITIVE:
            assert (entry["format"], error) == ("F32" if weights.ndim == 1 else "BF16", 0), name
        elif recipe == "q4" and kind_of(name) in TABLES:
            assert entry["format"] == "Q6_K"
            assert error < 0.02  # Steps of a 32nd of a peak near 2 deviations give 0.018.
        else:
            assert entry["format"] == recipe.upper() + "_0"
            kind = gguf.GGMLQuantizationType[entry["format"]]
            usual = relative_error(gguf.dequantize(gguf.quantize(weights, kind), kind), weights)
            assert error < usual * (1 if recipe == "q4" else 1.01), name


@pytest.mark.parametrize(
    ("shape", "recipe", "dtype", "scale_type"),
    [
        ("e", "q4", "bfloat16", "bfloat16"),
        ("moe", "q4", "bfloat16", "float16"),
        ("moe", "q8", "bfloat16", "bfloat16"),
        ("e", "q4", "float32", "float16"),
        ("gemma3", "q4", "float16", "float16"),
    ],
)
def test_a_4_bit_grid_is_recovered_exactly(culet, tmp_path, shape, recipe, dtype, scale_type):
    source = Source(tmp_path, shape, dtype)
    products = source.by_gguf_name(source.put_on_grid(scale_type))
    entries, values = convert(culet, source.folder, "--quantize", recipe)
    assert all(entry["exact"] for entry in entries.values())
    for name, weights in source.by_gguf_name(source.weights).items():
        if weights.ndim == 1 or kind_of(name) in SENSITIVE:
            assert entries[name]["format"] in ("F32", "F16", "BF16")
            continue
        assert entries[name]["format"] == recipe.upper() + "_0"
        np.testing.assert_array_equal(rounded(values[name], dtype), weights, name)
        if dtype == scale_type or dtype == "float32":  # The very scales can be told.
            np.testing.assert_array_equal(values[name], products[name], name)


def test_a_grid_whose_scales_float16_cannot_hold_is_kept_and_its_error_reported(culet, tmp_path):
    source = Source(tmp_path, "e")
    source.put_on_grid("float32")
    entries, values = convert(culet, source.folder, "--quantize", "q4")
    weights, head = source.weights["embed_tokens.weight"], entries["token_embd.weight"]
    assert (head["format"], head["exact"]) == ("Q4_0", False)
    assert head["error"] == pytest.approx(
        relative_error(values["token_embd.weight"], weights), 1e-3
    )
    np.testing.assert_allclose(values["token_embd.weight"], weights, rtol=2**-7)


def test_the_summary_names_the_one_tensor_with_a_weight_off_its_grid(culet, tmp_path):
    source = Source(tmp_path, "e")
    source.put_on_grid("bfloat16")
    run = ("-m", source.folder, "--quantize", "q4")
    assert "26 of 26 matrices are exact\n" in culet.run("info", *run).stderr
    source.weights[UP][5, :32] = np.linspace(-0.1, 0.1, 32)
    source.save()
    lines = culet.run("convert", *run, "-o", "out.gguf").stdout.splitlines()[1:]
    verdicts = {line.split()[1]: line.partition("iB  ")[2] for line in lines}
    assert verdicts.pop("ffn_up").startswith("3 exact; largest error 0.")
    assert "blk.3.ffn_up.weight" in "".join(lines)
    assert (verdicts["token_embd"], verdicts["inp_gate"]) == ("exact", "unchanged")
    assert set(verdicts.values()) == {"exact", "unchanged"}


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("e-tiny-bf16", None),
        ("e-tiny-bf16", "q4"),
        ("moe-tiny-f32", "q4"),
        ("unified-tiny-f16", "q8"),
        ("unified-3840-f32", "q4"),  # Q6_K, and an embedding scale that bfloat16 would round.
        ("gemma3-tiny-f32", "q8"),
        ("gemma3-tiny-bf16", "q4"),  # More rows than pieces, and an unusual score scale.
    ],
)
def test_the_file_gives_the_bits_that_its_source_gives_at_load(culet, tiny, name, recipe):
    source = ("-m", tiny(name), *(("--quantize", recipe) if recipe else ()))
    culet.run("convert", *source, "-o", "out.gguf")
    prompt = ("-p", "the user thought of a café, and then the model was in the wrong\n\nroom")
    at_load = culet.run("score", *source, *prompt, "--json").stdout
    assert culet.run("score", "-m", "out.gguf", *prompt, "--json").stdout == at_load
    assert (culet.run("score", "-m", tiny(name), *prompt, "--json").stdout == at_load) == (
        recipe is None
    )
    scales = {culet.json("info", "-m", m)["embedding_scale"] for m in (tiny(name), "out.gguf")}
    assert len(scales) == 1


def test_sampling_defaults_and_an_untied_head_carry_over(culet, tmp_path):
    source = Source(tmp_path, "moe")
    file = source.folder / "model.safetensors"
    arrays = {f"model.{name}": mx.array(values) for name, values in source.weights.items()}
    mx.save_safetensors(
        str(file), arrays | {"lm_head.weight": -arrays["model.embed_tokens.weight"]}
    )
    sampling = {"temperature": 0.5, "top_k": 7, "top_p": 0.75, "suppress_tokens": [300, 301]}
    generation = json.dumps(sampling | {"eos_token_id": [290, 291]})
    (source.folder / "generation_config.json").write_text(generation)
    _, values = convert(culet, source.folder)
    np.testing.assert_array_equal(values["output.weight"], -source.weights["embed_tokens.weight"])
    fields = gguf.GGUFReader("out.gguf").fields
    general, tokenizer = gguf.Keys.General, "tokenizer.ggml."
    keys = (general.SAMPLING_TEMP, general.SAMPLING_TOP_K, general.SAMPLING_TOP_P)
    keys += (tokenizer + "suppress_tokens", tokenizer + "eos_token_ids")
    assert [fields[key].contents() for key in keys] == [*sampling.values(), [290, 291]]
    reply = ("-p", "hello", "-n", 40, "--seed", 3)
    ours, theirs = (culet.json("generate", "-m", m, *reply) for m in ("out.gguf", source.folder))
    assert ours["tokens"] == theirs["tokens"]


def test_every_command_that_loads_weights_can_quantise(culet, model):
    quantised = ("-m", model, "--quantize", "q8")
    assert list(culet.json("info", *quantised)["formats"])[0] == "Q8_0"
    for command, *options in [
        ("generate", "-p", "hi", "-n", 2),
        ("chat", "-n", 2),
        ("bench", "--prompt", 4, "--decode", 2, "--repeat", 1),
    ]:
        done = culet.run(command, *quantised, *options, stdin=b"hi\n")
        assert "quantising to q8" in done.stderr
        assert "largest error" in done.stderr


def test_the_file_does_not_depend_on_threads_or_the_sources_container(culet, tiny, tmp_path):
    source = tiny("unified-3840-bf16")
    culet.run("convert", "-m", source, "-o", "wide.gguf")
    culet.run("convert", "-m", source, "-o", "one.gguf", "--quantize", "q4", "-t", 1)
    culet.run("convert", "-m", "wide.gguf", "-o", "five.gguf", "--quantize", "q4", "-t", 5)
    one, five = (gguf.GGUFReader(name).tensors for name in ("one.gguf", "five.gguf"))
    for first, second in zip(one, five, strict=True):
        assert first.data.tobytes() == second.data.tobytes(), first.name


def test_media_towers_and_a_missing_tokenizer_are_pointed_out(culet, tmp_path, json_file):
    source = Source(tmp_path, "e")
    assert culet.run("convert", "-m", source.folder, "-o", "out.gguf").stderr == ""
    source.weights["vision_tower.patch_embedder.weight"] = np.ones((2, 2), np.float32)
    source.save()
    (source.folder / "tokenizer.json").unlink()
    notices = culet.run("convert", "-m", source.folder, "-o", "out.gguf").stderr
    assert "towers" in notices and "left out" in notices and "no tokenizer" in notices
    assert len(culet.json("score", "-m", "out.gguf", "--ids", json_file([1, 2]))["top"]) == 2


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e7])
def test_a_failure_half_way_leaves_the_old_file_and_nothing_else(culet, tmp_path, value):
    source = Source(tmp_path, "e")
    source.weights[UP][7, 40] = value
    source.save()
    (tmp_path / "out.gguf").write_text("the old file")
    quantised = ("-m", source.folder, "--quantize", "q4")
    done = culet.run("convert", *quantised, "-o", "out.gguf", status=1)
    assert "blk.3.ffn_up.weight" in done.stderr
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["the old file"]
    culet.run("generate", *quantised, "-p", "hi", "-n", 1, status=1)


def test_the_input_is_never_the_output(culet, model, tmp_path):
    culet.run("convert", "-m", model, "-o", "wide.gguf")
    before = (tmp_path / "wide.gguf").read_bytes()
    (tmp_path / "link.gguf").symlink_to("wide.gguf")
    for source, output in [("wide.gguf", "./wide.gguf"), ("link.gguf", "wide.gguf")]:
        done = culet.run("convert", "-m", source, "-o", output, "--quantize", "q4", status=2)
        assert "being converted" in done.stderr
    assert (tmp_path / "wide.gguf").read_bytes() == before


@pytest.mark.parametrize("name", ["e-tiny-gguf", "e-tiny-mlx8"])
def test_quantised_weights_are_not_quantised_again(culet, tiny, name):
    for call in [("info", "--quantize", "q4"), ("convert", "-o", "out.gguf")]:
        assert "already quantised" in culet.run(*call, "-m", tiny(name), status=1).stderr


def test_wrong_calls_name_what_is_wrong(culet, model, tmp_path):
    (tmp_path / "folder.gguf").mkdir()
    for call, status, named in [
        (("convert", "-m", model), 2, "--output"),
        (("convert", "-o", "out.gguf"), 2, "--model"),
        (("convert", "-m", model, "-o", model / "model.safetensors"), 2, ".gguf"),
        (("convert", "-m", model, "-o", "nowhere/out.gguf"), 1, "no folder nowhere"),
        (("convert", "-m", model, "-o", "folder.gguf"), 1, "other than a file"),
        (("info", "-m", model, "--quantize", "q5"), 2, "q4 or q8"),
        (("info", "--quantize", "q4"), 2, "-m"),
        (("bench", "--synthetic", "E2B", "--quantize", "q4"), 2, "--synthetic"),
    ]:
        assert named in culet.run(*call, status=status).stderr


def test_layers_that_gguf_cannot_describe_are_refused(culet, own_model):
    config = json.loads((own_model / "config.json").read_text())
    config["text_config"]["rope_parameters"]["sliding_attention"] |= {
        "rope_type": "linear",
        "factor": 2,
    }
    (own_model / "config.json").write_text(json.dumps(config))
    assert "layer 0" in culet.run("convert", "-m", own_model, "-o", "out.gguf", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("options", [(), ("--quantize", "q4"), ("--quantize", "q8")])
@pytest.mark.parametrize("shape", SHAPES)
def test_llama_cpp_runs_the_file(culet, tmp_path, shape, options):
    bench = os.environ.get("CULET_LLAMA_BENCH")
    if not bench:
        pytest.skip("needs llama.cpp: set CULET_LLAMA_BENCH to its llama-bench")
    culet.run("convert", "-m", Source(tmp_path, shape).folder, "-o", "out.gguf", *options)
    command = [bench, *"-m out.gguf -p 8 -n 2 -r 1 -t 1 -o json -v".split()]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stderr[-2000:]
    assert [run["avg_ts"] > 0 for run in json.loads(done.stdout)] == [True, True]
