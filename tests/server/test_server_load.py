"""Many requests at once, the prefix cache, and a server's life from start to end."""

import http.client
import itertools
import json
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.server.serving import (
    COMPLETIONS,
    ENDLESS,
    PATIENCE,
    cached,
    random_ids,
    wait_until,
)
from tools.fixtures.catalog import FIXTURES
from tools.fixtures.geometry import Geometry

WINDOW = 24
RUNNING, WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"
CANCELLED = 'culet_replies_total{finish_reason="cancelled"}'


def scores(reply):
    found = reply["choices"][0]["logprobs"]
    return found["token_ids"], found["token_logprobs"]


def pages_in_use(server):
    return sum(value for name, value in server.metrics().items() if 'state="in_use"' in name)


def test_sixteen_at_once_equal_their_solo_runs_cold_or_cached(noise):
    shared = random_ids("shared", 40)
    requests = [
        {
            "prompt": shared[: 40 * (i % 2)] + random_ids(i, 1 + 11 * i),
            "max_tokens": 30 + i,
            **({"temperature": 1, "seed": i, "top_k": 0} if i % 3 else {}),
        }
        for i in range(16)
    ]
    solo = [noise.complete(**request, cache_salt=f"solo {i}") for i, request in enumerate(requests)]
    assert [cached(reply) for reply in solo] == [0] * 16
    with ThreadPoolExecutor(16) as pool, noise.stream(COMPLETIONS, ENDLESS):
        cold, warm = (list(pool.map(lambda r: noise.complete(**r), requests)) for _ in range(2))
    assert list(map(scores, cold)) == list(map(scores, warm)) == list(map(scores, solo))
    assert all(cached(reply) >= reply["usage"]["prompt_tokens"] - 16 for reply in warm)
    noise.wait_for_metric(RUNNING, 0)


def test_streams_at_once_keep_the_order_of_each_choice(noise):
    def visit(seed):
        body = {"prompt": random_ids(seed, 5), "max_tokens": 60, "ignore_eos": True, "logprobs": 2}
        body |= {"n": 3, "temperature": 1, "seed": seed, "cache_salt": "streams"}
        streamed, ended = [[], [], []], set()
        for (choice,) in (event["choices"] for event in noise.events(COMPLETIONS, body)):
            assert choice["index"] not in ended
            streamed[choice["index"]] += (choice["logprobs"] or {}).get("token_ids", [])
            if choice["finish_reason"]:
                ended.add(choice["index"])
        assert len(ended) == 3
        whole = noise.post(COMPLETIONS, body)["choices"]
        assert streamed == [choice["logprobs"]["token_ids"] for choice in whole]

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(visit, range(6)))


def test_every_chunk_size_gives_the_command_lines_scores(serve, culet, tiny, tmp_path):
    prompts = [random_ids(n, n) for n in (WINDOW - 1, WINDOW, WINDOW + 1, 3 * WINDOW + 7)]
    found = []
    for chunk in (1, WINDOW, 2 * WINDOW, 64):
        server = serve("--chunk", chunk)
        found.append([scores(server.complete(prompt)) for prompt in prompts])
    assert all(each == found[0] for each in found)
    (tmp_path / "ids.json").write_text(str(prompts[-1]))
    options = ["-n", 4, "--temperature", 0, "--ignore-eos", "--logprobs", "-t", 1]
    alone = culet.json("generate", "-m", tiny(), "--ids", tmp_path / "ids.json", *options)
    assert alone["tokens"] == found[0][-1][0]
    assert np.array_equal(np.float32(alone["logprobs"]), np.float32(found[0][-1][1]))


def test_an_edit_costs_what_follows_it_and_usage_says_so(noise):
    prompt = random_ids("edited", 10 * WINDOW)
    assert cached(noise.complete(prompt)) == 0
    for kept in (len(prompt) - 10, len(prompt) // 2):
        edited = prompt[:kept] + [7] * (len(prompt) - kept)
        reply = noise.complete(edited)
        assert kept - 16 <= cached(reply) <= kept
        assert scores(reply) == scores(noise.complete(edited, cache_salt=f"cold {kept}"))


def test_conversations_in_rotation_pay_only_for_their_last_turn(noise):
    histories = [[{"role": "system", "content": f"you are number {i}"}] for i in range(8)]
    lengths = [0] * len(histories)
    for turn in range(3):
        for i, history in enumerate(histories):
            history.append({"role": "user", "content": f"tell me of the {turn} cats " * 4})
            reply = noise.chat(history, max_tokens=2 * WINDOW, reasoning_effort="low")
            assert cached(reply) >= lengths[i] - 16
            lengths[i] = reply["usage"]["prompt_tokens"]
            history.append({"role": "assistant", "content": "something else " * 5})


def test_a_salt_keeps_tenants_apart(noise):
    prompt = random_ids("salted", 64)
    hits = [cached(noise.complete(prompt, cache_salt=salt)) > 0 for salt in ("a", "b", "", "a")]
    assert hits == [False, False, False, True]


def test_a_slow_prefill_pings_and_survives_a_disconnect(serve):
    server = serve("--chunk", 1, "--ping-interval", 0.01)
    prompt = random_ids("slow", 2000)
    with server.stream(COMPLETIONS, ENDLESS | {"prompt": prompt}) as stream:
        assert next(stream.lines()) == ": ping"
        wait_until(lambda: server.metrics()["culet_steps_total"] > 100)
    server.wait_for_metric(CANCELLED, 1)
    assert pages_in_use(server) == 0
    assert cached(server.complete(prompt)) >= 100 - 16


def test_a_client_that_leaves_without_a_stream_is_cancelled_too(serve):
    server = serve()
    connection = server.begin("POST", COMPLETIONS, ENDLESS | {"n": 2})
    server.wait_for_metric(RUNNING, 2)
    connection.close()
    server.wait_for_metric(CANCELLED, 2)


def test_a_full_queue_says_when_to_come_back(serve):
    server = serve("--max-queue", 1, "--chunk", 1)  # A step of one token holds one request.
    with server.stream(COMPLETIONS, ENDLESS) as first:
        next(first.events())
        second = server.stream(COMPLETIONS, ENDLESS | {"max_tokens": 2})
        refused = server.request("POST", COMPLETIONS, ENDLESS)
        assert (refused.status, refused.json()["error"]["code"]) == (429, "queue_full")
        assert int(refused.headers["Retry-After"]) >= 1
        assert server.metrics()[WAITING] == 1
    with second:
        assert list(second.events())[-1]["choices"][0]["finish_reason"] == "length"


def status_bytes(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", status)[1])


def resident_bytes(server):
    """Less the pages of libraries and files, which the kernel may drop."""
    return status_bytes(server, "RssAnon")


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    """A model with little to compute for each byte of KV cache."""
    geometry = Geometry("gemma4", "SG", hidden=32, kv_heads=4, head_dim=256, global_head_dim=256)
    return FIXTURES["e-tiny-f32"].container.write("roomy", geometry, tmp_path_factory.mktemp("kv"))


@needs_proc
@pytest.mark.heavy
def test_three_times_the_capacity_with_disconnects_stays_under_the_budget(serve, roomy):
    budget = 48 << 20
    server = serve("--memory", budget, "--chunk", 64, "--precision", "exact", model=roomy)
    bytes_per_token, length = 2 * 2 * 4 * 256 * 4, 100
    peaks = []

    def visit(i):
        body = ENDLESS | {"prompt": random_ids(i, length), "max_tokens": 8, "temperature": 0}
        leaves_after = random.Random(i).choice([0, 2, None, None])
        with server.stream(COMPLETIONS, body) as stream:
            events = list(itertools.islice(stream.events(), leaves_after))
        if leaves_after is None:
            assert events[-1]["choices"][0]["finish_reason"] == "length"
        peaks.append(resident_bytes(server))

    with ThreadPoolExecutor(48) as pool:
        list(pool.map(visit, range(3 * budget // (bytes_per_token * length))))
    wait_until(lambda: (metrics := server.metrics())[RUNNING] + metrics[WAITING] == 0)
    assert pages_in_use(server) == 0
    assert budget / 2 < server.metrics()["culet_memory_bytes"] <= budget
    assert budget / 2 < max(peaks) <= budget


@needs_proc
@pytest.mark.heavy
def test_many_large_uploads_at_once_stay_under_the_budget(serve):
    budget = 64 << 20
    server = serve("--memory", budget, "--request-memory", "40M", "--chunk", 8)
    metrics = server.metrics()
    assert (
        metrics["culet_memory_budget_bytes"] + metrics["culet_request_memory_limit_bytes"] < budget
    )
    before = status_bytes(server, "VmHWM")
    body = json.dumps({"prompt": "a", "unused": {"data": "a" * (4 << 20)}}).encode()
    with ThreadPoolExecutor(24) as pool:
        answers = pool.map(lambda _: server.request("POST", "/tokenize", body), range(48))
        assert {answer.status for answer in answers} in ({200}, {200, 429})
    assert status_bytes(server, "VmHWM") - before <= 40 << 20


def test_a_nan_fails_only_its_own_request(poisoned):
    server = poisoned
    harmful = {"prompt": [7] * 40}
    with server.stream(COMPLETIONS, ENDLESS | {"logit_bias": {"7": -100}}) as bystander:
        assert server.refusal(COMPLETIONS, harmful, 500)["code"] == "generation_failed"
        assert server.events(COMPLETIONS, harmful)[-1]["error"]["code"] == "generation_failed"
        metrics = server.metrics()
        assert "choices" in next(bystander.events())
    assert (metrics[RUNNING], metrics['culet_replies_total{finish_reason="error"}']) == (1, 2)
    assert metrics["vllm:gpu_prefix_cache_hits_total"] == 0


def test_sigterm_lets_accepted_requests_finish(serve):
    server = serve("--chunk", 1)  # So that the second request waits for the first.
    with server.stream(COMPLETIONS, ENDLESS) as first:
        next(first.events())
        second = server.stream(COMPLETIONS, ENDLESS | {"max_tokens": 20})
        server.process.terminate()
        wait_until(lambda: server.request("GET", "/health").status == 503)
        assert server.request("GET", "/live").status == 200
        assert server.refusal(COMPLETIONS, {"prompt": "a"}, 503)["code"] == "shutting_down"
    with second:
        lines = [line for line in second.lines() if line.startswith("data")]
    assert '"finish_reason":"length"' in lines[-2] and lines[-1] == "data: [DONE]"
    server.wait()


def test_sigterm_waits_for_an_upload_in_progress(serve):
    server = serve()
    body = b'{"prompt": "a", "max_tokens": 3, "ignore_eos": true}'
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
    connection.request("POST", COMPLETIONS, body[:10], {"Content-Length": str(len(body))})
    wait_until(lambda: server.metrics()["culet_request_memory_bytes"] > 0)
    server.process.terminate()
    wait_until(lambda: "a second signal" in server.log())
    assert server.request("GET", "/health").status == 503
    connection.send(body[10:])
    assert json.load(connection.getresponse())["usage"]["completion_tokens"] == 3
    connection.close()
    server.wait()


def test_a_second_signal_drops_what_is_left(serve):
    server = serve()
    with server.stream(COMPLETIONS, ENDLESS):
        server.process.terminate()
        wait_until(lambda: "a second signal" in server.log())
        server.process.terminate()
        server.wait()


def test_a_conversation_outlives_a_restart_and_damage_is_only_a_miss(serve, tiny, tmp_path):
    options = ("--cache-dir", tmp_path / "kv")
    prompt = random_ids("kept", 3 * WINDOW)
    first = serve(*options)
    prompt += scores(first.complete(prompt, 8))[0]
    longer = prompt + random_ids("next turn", 10)
    expected = scores(first.complete(longer, cache_salt="cold"))
    first.stop()

    def resume(*more, model=None):
        server = serve(*options, *more, model=model)
        reply = server.complete(longer)
        server.kill()  # So that it adds nothing to the folder.
        return reply

    restored = resume()
    assert len(prompt) - 16 <= cached(restored) <= len(prompt)
    assert scores(restored) == expected
    assert cached(resume("--precision", "exact")) == 0
    assert cached(resume(model=tiny("e-tiny-bf16"))) == 0
    for path in filter(Path.is_file, (tmp_path / "kv").rglob("*")):
        if data := bytearray(path.read_bytes()):
            data[len(data) // 2] ^= 1
            path.write_bytes(data)
    damaged = resume()
    assert (cached(damaged), scores(damaged)) == (0, expected)


def test_an_idle_model_is_unloaded_and_comes_back(serve):
    server = serve("--idle-unload", 0.05)
    expected = scores(server.complete("the cat"))
    server.wait_for_metric("culet_model_loaded", 0)
    metrics = server.metrics()
    assert metrics["culet_memory_bytes"] == 0
    assert server.request("GET", "/health").status == 200
    assert scores(server.complete("the cat")) == expected
    assert server.metrics()["culet_model_loads_total"] == metrics["culet_model_loads_total"] + 1


@needs_proc
@pytest.mark.heavy
def test_an_idle_unload_gives_the_memory_back_to_the_system(serve, roomy):
    server = serve("--idle-unload", 0.05, "--precision", "exact", model=roomy)
    server.complete(random_ids("unloaded", 640), 1)
    server.wait_for_metric("culet_model_loaded", 0)
    kv_bytes = 640 * 2 * 2 * 4 * 256 * 4
    assert status_bytes(server, "VmHWM") - status_bytes(server, "VmRSS") >= kv_bytes


def test_a_disk_cache_goes_with_the_models_own_drafter(serve, tmp_path):
    server = serve("--cache-dir", tmp_path, model="sample", env={"CULET_DRAFT_ADAPT": "0"})
    server.complete("The", 8)
    assert server.metrics()["culet_drafted_tokens_total"] > 0


@pytest.mark.parametrize("option", [("--kv-bits", 8), ("--precision", "exact")])
def test_each_kind_of_cache_serves(serve, option):
    assert serve(*option, model="sample").complete("The")["usage"]["completion_tokens"] == 4


@pytest.mark.parametrize("budget", ["1M", "13M"])
def test_a_budget_that_is_too_small_stops_the_start(culet, budget):
    done = culet.run("serve", "-m", "sample", "--port", 0, "--memory", budget, status=1)
    assert (done.stdout, "raise --memory" in done.stderr) == ("", True)
