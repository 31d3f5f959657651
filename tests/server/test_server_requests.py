"""What is refused, and the documents that describe the server."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.server.serving import CHAT, COMPLETIONS, HELLO, ROOT

DOCUMENT = ROOT / "docs/openapi.json"
BODIES = {
    CHAT: {"messages": HELLO, "max_tokens": 1},
    COMPLETIONS: {"prompt": "a", "max_tokens": 1},
    "/v1/messages": {"messages": HELLO, "max_tokens": 1},
    "/v1/responses": {"input": "a", "max_output_tokens": 1},
}


def test_the_committed_openapi_document_is_current(noise):
    served = noise.request("GET", "/openapi.json").body.decode()
    assert served == DOCUMENT.read_text(), "run scripts/write_generated.py"


@pytest.mark.parametrize("path", BODIES)
def test_the_documented_bounds_are_those_enforced(noise, path):
    operation = noise.request("GET", "/openapi.json").json()["paths"][path]["post"]
    properties = operation["requestBody"]["content"]["application/json"]["schema"]["properties"]
    bounded = {name: schema for name, schema in properties.items() if "maximum" in schema}
    assert {"temperature", "draft_width"} <= bounded.keys()
    for name, schema in bounded.items():
        for value in (schema["minimum"] - 1e4, 2 * schema["maximum"] + 1, "1"):
            assert noise.refusal(path, BODIES[path] | {name: value})["param"] == name
    noise.post(path, BODIES[path] | {"draft_width": bounded["draft_width"]["maximum"]})
    noise.post(path, dict.fromkeys(properties) | BODIES[path])


@pytest.mark.parametrize(
    ("path", "change", "param"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        (CHAT, {"messages": [{"content": "x"}]}, "messages[0].role"),
        (CHAT, {"stream_options": {"include_usage": 1}}, "stream_options.include_usage"),
        (CHAT, {"modalities": ["text", "audio"]}, "modalities"),
        (CHAT, {"best_of": 2}, "best_of"),
        (CHAT, {"stop": ["a" * 4096] * 17}, "stop"),
        (CHAT, {"logit_bias": {"0" * zeros: 1 for zeros in range(1, 400)}}, "logit_bias"),
        (CHAT, {"image_tokens": 71}, "image_tokens"),
        (COMPLETIONS, {"suffix": "end"}, "suffix"),
        (COMPLETIONS, {"prompt": [1, 384]}, "prompt[1]"),
        (COMPLETIONS, {"prompt": [[1], []]}, "prompt[1]"),
        (COMPLETIONS, {"prompt": ["a", "b"], "n": 65}, "prompt"),
        ("/tokenize", {}, "prompt"),
        ("/detokenize", {"tokens": [-1]}, "tokens[0]"),
    ],
)
def test_an_error_names_its_field(noise, path, change, param):
    error = noise.refusal(path, BODIES.get(path, {}) | change)
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert param in error["message"]


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b'{"messages": [', b'{"a": "\xff"}', b'{"a": 1e999}', b"[" * 100_000],
    ids=["empty", "list", "cut", "not-utf-8", "huge-number", "deep"],
)
def test_a_body_that_is_no_json_object_is_refused(noise, body):
    assert noise.refusal(CHAT, body)["message"]


def test_too_many_values_are_refused_before_they_are_parsed(noise):
    assert "JSON values" in noise.refusal(CHAT, b"[" + b"0," * (2**21 + 1), 413)["message"]


def test_what_can_never_fit_is_refused_with_both_counts(serve):
    server = serve("--context", 100)
    server.complete([5] * 60, 40)
    for stream in (False, True):
        error = server.refusal(
            COMPLETIONS, {"prompt": [5] * 60, "max_tokens": 41, "stream": stream}
        )
        assert (error["code"], error["param"]) == ("context_length_exceeded", "prompt")
        assert "101" in error["message"] and "100" in error["message"]
    assert server.chat(ignore_eos=True)["usage"]["total_tokens"] == 100
    # In the server's own words, which come before the prompt is copied for each choice.
    error = server.refusal(COMPLETIONS, {"prompt": [5] * 101, "n": 128})
    assert (error["code"], error["param"]) == ("context_length_exceeded", "prompt")
    assert "101 tokens, but at most 100 fit" in error["message"]


def test_a_small_request_cannot_repeat_its_way_to_a_huge_prompt(serve):
    server = serve("--request-memory", "1G")  # With less, that limit would come first.
    long = "a" * 100_000
    calls = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": long}}]}
    results = [{"role": "tool", "tool_call_id": "1", "content": ""}] * 200
    error = server.refusal("/tokenize", {"messages": [*HELLO, calls, *results]})
    assert (error["param"], "repeats more" in error["message"]) == ("messages", True)

    schema = {"$defs": {"a": {"title": long[:10_000]}}, "not": [{"$ref": "#/$defs/a"}] * 100}
    tools = [{"function": {"name": f"f{i}", "parameters": schema}} for i in range(20)]
    error = server.refusal("/tokenize", {"messages": HELLO, "tools": tools})
    assert (error["param"], "repeats more" in error["message"]) == ("tools", True)

    members = [{"type": "function", "name": f"f{i}"} for i in range(200)]
    namespace = {"type": "namespace", "name": "n", "description": long, "tools": members}
    error = server.refusal("/v1/responses", {"input": "a", "tools": [namespace]})
    assert (error["param"], "descriptions come to more" in error["message"]) == ("tools", True)


def test_the_work_of_compiling_tools_is_limited_for_all_together(noise):
    schema = {"allOf": [{"anyOf": [{}, {}]}] * 20}  # A million alternatives.
    tools = [{"function": {"name": f"f{i}", "parameters": schema}} for i in range(11)]
    reply = noise.chat(tools=tools[:1], max_tokens=1)
    assert "only the syntax" in reply["notices"][0]
    error = noise.refusal(CHAT, {"messages": HELLO, "tools": tools})
    assert (error["param"], "together" in error["message"]) == ("tools", True)


def test_tokenize_agrees_with_the_command_line_and_keeps_text_as_text(sample, culet):
    words = "a <|turn> b"
    ids = sample.post("/tokenize", {"messages": [{"role": "user", "content": words}]})["tokens"]
    assert ids == culet.json("tokenize", "-m", "sample", "-p", words)["ids"]
    raw = sample.post("/tokenize", {"prompt": words, "add_special_tokens": False})["tokens"]
    assert sample.post("/detokenize", {"tokens": raw})["prompt"] == words
    [marker] = sample.post("/tokenize", {"prompt": "<|turn>"})["tokens"][1:]
    assert (raw.count(marker), ids.count(marker)) == (1, 2)  # The user's turn and the model's.


def test_a_gguf_that_asks_for_no_bos_still_gets_exactly_one(serve, tiny, tmp_path):
    flag = b"tokenizer.ggml.add_bos_token\x07\0\0\0"  # The key, and the type of a boolean.
    data = tiny("e-tiny-gguf").read_bytes()
    assert data.count(flag + b"\x01") == 1
    (tmp_path / "model.gguf").write_bytes(data.replace(flag + b"\x01", flag + b"\0"))
    server = serve(model=tmp_path / "model.gguf")
    for body in ({"prompt": "a"}, {"prompt": "<bos>a"}, {"messages": HELLO}):
        ids = server.post("/tokenize", body)["tokens"]
        assert server.post("/detokenize", {"tokens": ids})["prompt"].rfind("<bos>") == 0


def test_promtool_accepts_the_metrics_that_routers_read(noise):
    promtool = shutil.which("promtool", path=f"{ROOT}/.cache/bin:{os.environ['PATH']}")
    if not promtool:
        pytest.skip("needs promtool")
    before = noise.metrics()
    for _ in range(2):
        noise.complete([77] * 50, 3, cache_salt="metrics")
    after = noise.metrics()

    def growth(name):
        return after[name] - before.get(name, 0)

    assert growth("vllm:gpu_prefix_cache_queries_total") == 100
    assert growth("vllm:gpu_prefix_cache_hits_total") == 49
    assert growth("culet_generated_tokens_total") == 6
    assert growth("culet_time_to_first_token_seconds_count") == 2
    assert growth('culet_http_responses_total{route="/v1/completions",status="200"}') == 2
    for gauge in ("num_requests_waiting", "num_requests_running", "kv_cache_usage_perc"):
        assert after[f"vllm:{gauge}"] == 0
    assert any(name.startswith("vllm:cache_config_info{block_size=") for name in after)

    page = noise.request("GET", "/metrics").body
    done = subprocess.run([promtool, "check", "metrics"], input=page, capture_output=True)
    # Its style check objects to the colon in the names that routers need, and to nothing else.
    colons = {name.partition("{")[0] for name in after if ":" in name}
    expected = [f"{name} metric names should not contain ':'" for name in sorted(colons)]
    assert (done.stdout + done.stderr).decode().splitlines() == expected


@pytest.mark.parametrize(
    ("routes", "extent"),
    [
        pytest.param("chat/completions", "fuzzing -n 5 --mode positive", marks=pytest.mark.heavy),
        pytest.param("/", "coverage,fuzzing -n 40", marks=pytest.mark.slow),
    ],
    ids=["short", "long"],
)
def test_schemathesis_finds_no_failure(serve, tiny, tmp_path, routes, extent):
    server = serve("--context", 96, model=tiny("e-media-f32"))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", server.url + "/openapi.json"]
    command += ["--checks", checks + ",response_schema_conformance", "--phases", *extent.split()]
    command += ["--include-path-regex", routes, "--seed", "1", "--request-timeout", "300"]
    command += ["--suppress-health-check", "all"]
    environment = os.environ | {"NO_PROXY": "*", "no_proxy": "*"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    answered = "".join(server.metrics())
    for path in json.loads(DOCUMENT.read_text())["paths"]:
        assert routes not in path or f'route="{path}"' in answered
