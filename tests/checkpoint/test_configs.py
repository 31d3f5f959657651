"""config.json and generation_config.json, without weights."""

import json
import lzma
import shutil

import pytest
from tiny_checkpoints import CONFIGS, DENSE, GLOBAL, SLIDING, assert_refused, load, write_json

# layers, period, hidden, FFN, heads, KV heads, first shared layer, its sources, embedding scale
PUBLISHED = {
    "E2B": (35, 5, 1536, 6144, 8, (1, 1), 15, (13, 14), 39.25),
    "E4B": (42, 6, 2560, 10240, 8, (2, 2), 24, (22, 23), 50.5),
    "12B": (48, 6, 3840, 15360, 16, (8, 1), 48, None, 62.0),
    "26B-A4B": (30, 6, 2816, 2112, 16, (8, 2), 30, None, 53.0),
    "31B": (60, 6, 5376, 21504, 32, (16, 4), 60, None, 73.5),
}


@pytest.fixture
def parse(build_dir, tmp_path):
    def parse(config):
        write_json(tmp_path / "config.json", config)
        return load(build_dir, tmp_path, "describe")["config"]

    return parse


@pytest.mark.parametrize("folder", [*PUBLISHED, "12B-base", "26B-A4B-mlx-qat-4bit"])
def test_real_configs_give_the_published_geometry(build_dir, folder):
    name = next(name for name in PUBLISHED if folder.startswith(name))
    count, period, hidden, ffn, heads, kv_heads, first_shared, sources, scale = PUBLISHED[name]
    small = name.startswith("E")
    layers = []
    for index in range(count):
        is_global, shared = index % period == period - 1, index >= first_shared
        layers.append(
            {
                "sliding": not is_global,
                "head_dim": 512 if is_global else 256,
                "kv_heads": kv_heads[is_global],
                "ffn_width": 12288 if name == "E2B" and shared else ffn,
                "kv_source": sources[is_global] if shared else index,
                "k_equals_v": is_global and not small,
                "rope": [1e6, 64, 1] if is_global else [1e4, 128, 1],
            }
        )
    config = load(build_dir, CONFIGS / folder, "describe")["config"]
    assert config == {
        "family": 4,
        "model_type": "gemma4_unified" if name == "12B" else "gemma4",
        "vocab_size": 262144,
        "hidden": hidden,
        "heads": heads,
        "window": 512 if small else 1024,
        "max_positions": 131072 if small else 262144,
        "norm_epsilon": pytest.approx(1e-6),
        "score_scale": 1,
        "logit_softcap": 30,
        "embedding_scale": scale,
        "bidirectional_images": not small,
        "first_shared_layer": first_shared,
        "per_layer": [256, 262144] if small else [0, 0],
        "experts": [128, 8, 704] if name == "26B-A4B" else [0, 0, 0],
        "layers": layers,
    }
    assert load(build_dir, name.lower(), "variant")["config"] == config


def test_an_unknown_variant_is_refused(build_dir):
    assert_refused(build_dir, "9B", "9B", "26B-A4B", mode="variant")


def test_googles_side_files_are_read(build_dir, tmp_path):
    folder = shutil.copytree(CONFIGS / "12B", tmp_path / "12B")
    tokenizer = lzma.decompress((CONFIGS.parent / "tokenizer.json.xz").read_bytes())
    (folder / "tokenizer.json").write_bytes(tokenizer)
    report = load(build_dir, folder, "describe")
    assert report["sampling"] == [1, 64, pytest.approx(0.95)]
    assert report["stop_ids"] == [1, 106, 50]
    assert report["suppress_ids"] == [258883, 258882]
    assert report["chat_template"] == (folder / "chat_template.jinja").read_text()
    assert report["vocabulary"] == {"size": 262144}
    write_json(folder / "config.json", DENSE)
    assert_refused(build_dir, folder, "tokenizer.json", "262144 tokens", "288", mode="describe")


@pytest.mark.parametrize("key", ["{}", "{:02}"])
def test_per_layer_config_equals_the_older_keys(parse, key):
    config = json.loads((CONFIGS / "31B/config.json").read_text())
    expected = parse(config)
    text = config["text_config"]
    del text["global_head_dim"], text["num_global_key_value_heads"]
    sizes = {"head_dim": 512, "num_key_value_heads": 4}
    text["per_layer_config"] = {key.format(index): sizes for index in range(5, 60, 6)}
    assert parse(config) == expected


def test_global_kv_heads_count_only_with_k_equals_v(parse):
    assert [layer["kv_heads"] for layer in parse(DENSE)["layers"]] == [2, 1, 2, 1]
    layers = parse(DENSE | {"attention_k_eq_v": False})["layers"]
    assert [layer["kv_heads"] for layer in layers] == [2] * 4


def test_the_last_gemma4_layer_is_global(parse):
    layers = parse(DENSE | {"layer_types": [GLOBAL, SLIDING] * 2})["layers"]
    assert [layer["sliding"] for layer in layers] == [False, True, False, False]


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_scaling": {"factor": 8.0, "rope_type": "linear"}},
        {"rope_parameters": {GLOBAL: {"factor": 8.0, "rope_type": "linear"}, SLIDING: {}}},
    ],
)
def test_a_multimodal_gemma3_takes_what_it_omits_from_the_defaults(parse, rope):
    text = {"hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}
    config = parse({"model_type": "gemma3", "text_config": text | rope | {"sliding_window": 1024}})
    assert (config["family"], config["vocab_size"], config["heads"]) == (3, 262208, 8)
    assert (config["score_scale"], config["logit_softcap"]) == (1 / 16, 0)
    assert (config["per_layer"], config["max_positions"]) == ([0, 0], 131072)
    for index, layer in enumerate(config["layers"]):
        assert (layer["head_dim"], layer["kv_heads"], layer["kv_source"]) == (256, 4, index)
        assert layer["rope"] == ([1e6, 128, 8] if index % 6 == 5 else [1e4, 128, 1])


def test_gemma3s_older_keys_are_read(parse):
    keys = {"sliding_window_pattern": 2, "rope_local_base_freq": 50, "rope_theta": 700}
    config = parse({"model_type": "gemma3_text", "query_pre_attn_scalar": 168} | keys)
    assert [layer["rope"][0] for layer in config["layers"]] == [50, 700] * 13
    assert config["score_scale"] == pytest.approx(168**-0.5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "llama"}, ["llama", "not supported"]),
        ({"model_type": "gemma3n"}, ["gemma3n"]),
        ({"model_type": None}, ["model_type is missing"]),
        ({"model_type": "gemma4_assistant"}, ["drafter"]),
        ({"final_logit_softcapping": 0}, ["final_logit_softcapping"]),
        ({"final_logit_softcapping": -30}, ["final_logit_softcapping", "-30"]),
        ({"final_logit_softcapping": None}, ["final_logit_softcapping"]),
        ({"final_logit_softcapping": 1e300}, ["final_logit_softcapping"]),
        ({"rms_norm_eps": 0}, ["epsilon"]),
        ({"num_key_value_heads": 3}, ["3 KV heads", "4 query heads"]),
        ({"num_key_value_heads": 0}, ["num_key_value_heads is 0"]),
        ({"head_dim": 15}, ["15", "even"]),
        ({"global_head_dim": 514}, ["global_head_dim is 514", "512"]),
        ({"num_kv_shared_layers": 3}, ["layer 1", "no global layer"]),
        ({"num_kv_shared_layers": 4}, ["none to share"]),
        ({"num_kv_shared_layers": 2, "per_layer_config": {"2": {"head_dim": 8}}}, ["layer 0"]),
        ({"hidden_activation": "silu"}, ["hidden_activation", "silu"]),
        ({"attention_bias": True}, ["attention_bias"]),
        ({"attn_logit_softcapping": 50}, ["attn_logit_softcapping"]),
        ({"use_bidirectional_attention": "all"}, ["use_bidirectional_attention"]),
        (
            {"rope_parameters": {GLOBAL: {"rope_type": "yarn"}}},
            ["full_attention.rope_type", "yarn"],
        ),
        ({"rope_parameters": {GLOBAL: {"partial_rotary_factor": 0.5}}}, ["partial_rotary_factor"]),
        ({"rope_parameters": {GLOBAL: {"rope_theta": 0}}}, ["rope base"]),
        ({"rope_parameters": {"rope_theta": 5}}, ["rope_parameters"]),
        ({"hidden_size": 2**32 + 128}, ["hidden_size is 4294967424"]),
        ({"hidden_size": 1.5}, ["hidden_size"]),
        ({"hidden_size": "128"}, ["hidden_size"]),
        ({"num_hidden_layers": 10**9}, ["num_hidden_layers", "256"]),
        ({"sliding_window": 0}, ["sliding_window"]),
        ({"layer_types": [GLOBAL]}, ["layer_types has 1", "4"]),
        ({"layer_types": ["linear_attention"] * 4}, ["linear_attention"]),
        ({"per_layer_config": {"4": {}}}, ["per_layer_config", "0 to 3"]),
        ({"per_layer_config": {"1": {"sliding_window": 4}}}, ["per_layer_config.1.sliding_window"]),
        ({"enable_moe_block": True}, ["num_experts is missing"]),
        (
            {
                "enable_moe_block": True,
                "num_experts": 2,
                "top_k_experts": 3,
                "moe_intermediate_size": 8,
            },
            ["3 experts", "only 2"],
        ),
        ({"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 9}, ["9 rows", "288"]),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_config_that_cannot_run_is_refused_by_name(build_dir, tmp_path, change, words):
    write_json(tmp_path / "config.json", DENSE | change)
    assert_refused(build_dir, tmp_path, tmp_path / "config.json", *words, mode="describe")


@pytest.mark.parametrize(
    ("generation", "sampling", "stop_ids"),
    [
        ({}, [1, 64, 0.95], [1, 7]),
        ({"do_sample": False, "temperature": 0.7, "eos_token_id": 5}, [0, 64, 0.95], [5]),
        ({"temperature": 0.5, "top_k": -1, "top_p": 1, "eos_token_id": [999, 2]}, [0.5, 0, 1], [2]),
    ],
)
def test_generation_config_sets_the_defaults(build_dir, tmp_path, generation, sampling, stop_ids):
    write_json(tmp_path / "config.json", DENSE | {"eos_token_id": [1, 7]})
    write_json(tmp_path / "generation_config.json", generation)
    report = load(build_dir, tmp_path, "describe")
    assert (report["sampling"], report["stop_ids"]) == (pytest.approx(sampling), stop_ids)


@pytest.mark.parametrize("change", [{"temperature": -1}, {"top_p": 2}, {"suppress_tokens": "x"}])
def test_impossible_sampling_defaults_are_refused(build_dir, tmp_path, change):
    write_json(tmp_path / "config.json", DENSE)
    write_json(tmp_path / "generation_config.json", change)
    assert_refused(build_dir, tmp_path, "generation_config.json", *change, mode="describe")


def test_the_template_comes_from_the_first_file_that_has_one(build_dir, tmp_path):
    def template():
        return load(build_dir, tmp_path, "describe")["chat_template"]

    write_json(tmp_path / "config.json", DENSE)
    write_json(tmp_path / "tokenizer_config.json", {})
    assert template() == ""
    write_json(tmp_path / "chat_template.json", {"chat_template": "processor"})
    assert template() == "processor"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]
    write_json(tmp_path / "tokenizer_config.json", {"chat_template": named})
    assert template() == "listed"
    (tmp_path / "chat_template.jinja").write_text("own")
    assert template() == "own"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_by_an_editor_reads_the_same(build_dir, tmp_path, parse, encoding):
    expected = parse(DENSE)
    (tmp_path / "config.json").write_text(json.dumps(DENSE, indent=2), encoding, newline="\r\n")
    assert load(build_dir, tmp_path, "describe")["config"] == expected
