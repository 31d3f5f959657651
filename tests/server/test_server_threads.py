"""Every kind of request at once, on few threads and on many: work for ThreadSanitizer."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.serving import CHAT, COMPLETIONS, ENDLESS, SAMPLE, data_url, random_ids


def requests():
    picture = {"url": data_url(SAMPLE / "picture.png"), "detail": "low"}
    look = [{"role": "user", "content": [{"type": "image_url", "image_url": picture}]}]
    for i in range(2):
        common = {"temperature": 1, "seed": i}
        chat = common | {"messages": [{"role": "user", "content": f"cat {i}"}], "max_tokens": 8}
        yield CHAT, chat | {"logprobs": True, "n": 2}
        yield CHAT, chat | {"logprobs": True, "response_format": {"type": "json_object"}}
        yield CHAT, chat | {"logprobs": True, "messages": look}
        yield COMPLETIONS, common | {"prompt": random_ids(i, 20) * 4, "logprobs": 1}
        yield "/v1/messages", chat
        yield "/v1/responses", common | {"input": f"dog {i}", "max_output_tokens": 8}


def answer(server, path, body):
    """Without the ids and counts, which differ from one time to the next."""
    reply = server.post(path, body)
    if path == "/v1/responses":
        return [item["content"] for item in reply["output"]]
    return reply["content" if path == "/v1/messages" else "choices"]


@pytest.mark.slow
@pytest.mark.parametrize("threads", [3, 64])
def test_a_crowd_gets_the_answers_of_one_thread(noise, serve, tiny, tmp_path, threads):
    expected = [(path, body, answer(noise, path, body)) for path, body in requests()] * 2
    random.Random(threads).shuffle(expected)
    server = serve("-t", threads, "--cache-dir", tmp_path, model=tiny("e-media-f32"))

    def visit(case):
        path, body, wanted = case
        with server.stream(COMPLETIONS, ENDLESS):  # It leaves in mid-reply.
            assert answer(server, path, body) == wanted
            assert server.metrics()["culet_steps_total"] > 0

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(visit, expected))
    server.wait_for_metric("vllm:num_requests_running", 0)
