"""The same bits by every route on a GPU, and the CPU's meaning for every field of a request."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.parity.media_harness import cases
from tests.server.serving import EXPECTED, Served, cached, random_ids
from tools.fixtures import FIXTURES
from tools.fixtures.drafters import write_drafter
from tools.fixtures.geometry import Geometry

pytestmark = pytest.mark.usefixtures("on_emulator")

CUDA = ("--device", "cuda")
NO_SPLIT = {"CULET_SPLIT_ATTENTION": "0"}
NO_OVERLAP = {"CULET_GPU_OVERLAP": "0"}
AMPERE = {"CULET_EMULATOR_ARCH": "80"}
slow = pytest.mark.slow


def scores(reply):
    found = reply["choices"][0]["logprobs"]
    return found["token_ids"], found["token_logprobs"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "precision", "length"),
    [
        ("e-tiny-gguf", "fast", 150),
        ("moe-tiny-gguf", "fast", 150),
        ("unified-tiny-bf16", "exact", 150),
        pytest.param("e-tiny-gguf", "fast", 1100, marks=slow),
        pytest.param("unified-tiny-mlx4", "fast", 600, marks=slow),
        pytest.param("gemma3-tiny-gguf", "exact", 600, marks=slow),
        pytest.param("dense-tiny-f16", "fast", 300, marks=slow),
        pytest.param("moe-tiny-f32", "exact", 300, marks=slow),
    ],
)
def test_a_prompt_scores_the_same_by_every_route(runner, checkpoint, name, precision, length):
    # The chunks meet each of the three kernels of a product.
    routes = [(256, {}), (3, {}), (24, NO_SPLIT), (64, NO_OVERLAP), (100, AMPERE)]
    prompt = (checkpoint(name), random_ids(name, length), 8, *CUDA, "--precision", precision)
    texts = [runner.score_text(*prompt, "--chunk", chunk, env=env) for chunk, env in routes]
    assert [route for route, text in zip(routes, texts, strict=True) if text != texts[0]] == []


@pytest.mark.parametrize(
    ("name", "drafter", "placement"),
    [
        ("e-tiny-gguf", "e-centroid-ik", ()),
        ("unified-tiny-mlx4", "unified-dense-bf16", ()),
        ("moe-tiny-bf16", "moe-dense-mlx", ("--gpu-layers", 2)),
    ],
)
def test_a_reply_is_the_same_by_every_route(runner, checkpoint, tmp_path, name, drafter, placement):
    def reply(*options, env=None):
        prompt = (checkpoint(name), random_ids(name, 58), 12, *CUDA, *placement, "-t", 1)
        printed = runner.greedy(*prompt, *options, env=env)
        return printed["tokens"], printed["logprobs"], printed["counters"]["drafted_tokens"] > 0

    *plain, drafted = reply("--draft", "off")
    assert not drafted
    assert reply("--draft", "off", "--chunk", 7, env=NO_SPLIT | NO_OVERLAP) == (*plain, False)
    drafts = ("--draft", write_drafter(drafter, tmp_path)[0], "--draft-width", 3)
    assert reply(*drafts) == reply(*drafts, env=AMPERE) == (*plain, True)


@pytest.mark.heavy
def test_a_picture_scores_the_same_in_a_step_and_on_the_twin(culet, checkpoint, media):
    name = "unified-media-mlx4"
    command = ("score", "-m", checkpoint(name), "--request", media.request(cases(name)["mixed"]))
    whole, cut = (culet.json(*command, *CUDA, "--top", 4, "--chunk", n) for n in (512, 32))
    assert whole["top"] == cut["top"]


def test_attention_is_counted_as_on_the_cpu(runner, checkpoint):
    def counters(device, env):
        prompt = (checkpoint("e-tiny-gguf"), random_ids(0, 70), 4, "--draft", "off")
        return runner.greedy(*prompt, "--device", device, "-t", 2, env=env)["counters"]

    for env in ({}, NO_SPLIT):
        on_gpu = counters("cuda", env)
        assert on_gpu == counters("cpu", env)
        assert (on_gpu["split_attention_dispatches"] > 0) == (not env)


def at_once(server, requests):
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(lambda request: server.complete(**request), requests))


def test_requests_in_company_equal_their_solo_runs_cold_or_cached(serve, checkpoint):
    server = serve(checkpoint("e-tiny-gguf"), *CUDA)
    shared = random_ids("shared", 70)
    requests = [
        {"prompt": shared[: 70 * (i % 2)] + random_ids(i, 1 + 9 * i), "max_tokens": 8 + i}
        | ({"temperature": 1, "seed": i, "top_k": 0} if i % 3 else {})
        for i in range(6)
    ]
    solo = [server.complete(**r, cache_salt=f"solo {i}") for i, r in enumerate(requests)]
    steps = server.metrics()["culet_steps_total"]
    cold = at_once(server, requests)
    assert server.metrics()["culet_steps_total"] - steps < sum(r["max_tokens"] for r in requests)
    warm = at_once(server, requests)
    assert list(map(scores, cold)) == list(map(scores, warm)) == list(map(scores, solo))
    assert all(cached(reply) >= reply["usage"]["prompt_tokens"] - 16 for reply in warm)

    edited = shared[:67] + [7] * 20  # It copies part of a page.
    reply = server.complete(edited)
    assert cached(reply) > 50
    assert scores(reply) == scores(server.complete(edited, cache_salt="cold"))


@pytest.mark.heavy
def test_a_request_that_a_small_card_pre_empts_ends_as_it_would_alone(serve, tmp_path):
    large_pages = Geometry(
        "gemma4", "SG", hidden=32, global_kv_heads=2, global_head_dim=256, kv_heads=2
    )
    model = FIXTURES["e-tiny-gguf"].container.write("roomy", large_pages, tmp_path)
    options = (*CUDA, "--context", 192, "--chunk", 32, "--draft", "off")
    # There are four global pages. Each prompt starts with two, and ends with three.
    small, roomy = serve(model, *options, "--gpu-memory", "1500K"), serve(model, *options)
    prompts = [random_ids(i, 70) for i in range(2)]
    assert small.complete(prompts, 70)["choices"] == roomy.complete(prompts, 70)["choices"]
    assert "split" not in small.log()
    assert small.metrics()["culet_preemptions_total"] > roomy.metrics()["culet_preemptions_total"]


@pytest.mark.parametrize("placement", [(), ("--gpu-layers", 2)], ids=["whole", "split"])
def test_the_disk_cache_outlives_a_restart_and_the_cpus_is_a_miss(
    serve, checkpoint, tmp_path, placement
):
    prompt = random_ids("kept", 90)

    def visit(ids, *options):
        server = serve(checkpoint("unified-tiny-mlx4"), "--cache-dir", tmp_path / "kv", *options)
        reply = server.complete(ids)
        server.stop()
        return reply

    visit(prompt, "--device", "cpu")
    assert cached(visit(prompt, "--device", "cpu")) > 0
    cold, restored = (visit(prompt, *CUDA, *placement) for _ in range(2))
    assert cached(cold) == 0 and cached(restored) >= len(prompt) - 16
    assert scores(restored) == scores(cold)


@pytest.fixture(scope="module")
def on_both(culet, emulator, checkpoint):
    """Gives a server of that model on the GPU and one on the CPU, both exact."""
    servers = {}

    def pair(name):
        model = name if name == "sample" else checkpoint(name)
        env = {"CULET_CUDA_DRIVER": str(emulator)}
        for device in ("cuda", "cpu"):
            if (name, device) not in servers:
                options = ("--device", device, "--precision", "exact")
                servers[name, device] = Served(culet.binary, model, *options, env=env)
            yield servers[name, device]

    yield pair
    for server in servers.values():
        server.stop()


def assert_same_but_for_rounding(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same_but_for_rounding(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same_but_for_rounding(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=2e-4) if isinstance(theirs, float) else theirs)


DRAWN = {"temperature": 1.5, "seed": 5}
SAMPLING = {
    "bias": {"logit_bias": {"40": 3, "41": -100, "383": 4}},
    "long bias": DRAWN | {"logit_bias": {str(id): id % 7 - 3 for id in range(30, 384)}},
    "repetition": {"repetition_penalty": 0.3},
    "frequency and presence": {"frequency_penalty": -2, "presence_penalty": -2},
    "top-k 3": DRAWN | {"top_k": 3},
    "top-k 300": {"temperature": 50, "seed": 5, "top_k": 300, "top_p": 1},
    "no top-k": {"temperature": 50, "seed": 6, "top_k": 0, "top_p": 1},
    "top-p": DRAWN | {"top_k": 0, "top_p": 0.9},
    "min-p": DRAWN | {"top_k": 0, "min_p": 0.05},
    "alternatives": DRAWN | {"logprobs": 20, "n": 2},
    "the prompt's scores": {"echo": True, "logprobs": 3},
}


@pytest.mark.parametrize("fields", SAMPLING.values(), ids=SAMPLING)
def test_a_sampling_field_means_what_it_does_on_the_cpu(on_both, fields):
    gpu, cpu = on_both("e-tiny-f32")
    prompt = random_ids("sampled", 20)
    ours, theirs = (server.complete(prompt, 10, **fields)["choices"] for server in (gpu, cpu))
    assert_same_but_for_rounding(ours, theirs)
    assert theirs != cpu.complete(prompt, 10)["choices"]


def test_a_schema_binds_a_random_model_as_on_the_cpu(on_both):
    properties = {"a": {"enum": ["cat", "dog"]}, "b": {"type": "boolean"}}
    schema = {"type": "object", "properties": properties, "required": ["a", "b"]}
    schema["additionalProperties"] = False
    fields = {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}
    fields |= DRAWN | {"logprobs": True, "top_logprobs": 2, "max_tokens": 80}
    ours, theirs = (server.chat(**fields)["choices"] for server in on_both("e-tiny-f32"))
    assert_same_but_for_rounding(ours, theirs)
    assert set(json.loads(ours[0]["message"]["content"])) == {"a", "b"}


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_tool_is_called_with_drafts_as_on_the_cpu(on_both, choice):
    body = EXPECTED["tool_call"]["request"] | {"tool_choice": choice, "logprobs": True}
    ours, theirs = (server.chat(**body)["choices"][0] for server in on_both("sample"))
    assert_same_but_for_rounding(ours["logprobs"], theirs["logprobs"])
    (call,) = ours["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"city": "Oslo"}
