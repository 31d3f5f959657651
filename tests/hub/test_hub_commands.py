"""The commands, from a name on the mock hub to generated tokens."""

import shutil
from pathlib import Path

from tests.hub.mock_hub import Response
from tests.server.serving import under_ulimit
from tools.fixtures import write_fixture
from tools.fixtures.drafters import write_drafter

DEFAULT_MODEL = "google/gemma-4-E2B-it-qat-q4_0-gguf"
GREEDY = ["-n", 8, "--temperature", 0, "--ignore-eos"]


def test_the_default_model_is_pulled_and_then_runs_with_no_network(culet, hub, tmp_path):
    local = write_fixture("e-tiny-gguf", tmp_path)
    files = {"gemma-4-E2B_q4_0-it.gguf": local.read_bytes(), "gemma-4-E2B-it-mmproj.gguf": b"-"}
    hub.publish(DEFAULT_MODEL, files)
    env = hub.environment(tmp_path / "home")
    command = ["generate", "-p", "Why is the sky blue?", *GREEDY]
    expected = culet.json(*command, "-m", local)["tokens"]

    pulled = Path(culet.run("pull", env=env).stdout.strip())
    assert pulled.read_bytes() == local.read_bytes()
    assert [request.file for request in hub.downloads()] == list(files)
    hub.requests.clear()
    assert culet.json(*command, env=env)["tokens"] == expected
    assert hub.requests == []

    shutil.rmtree(tmp_path / "home")
    assert culet.json(*command, env=env)["tokens"] == expected
    assert len(hub.downloads()) == 1


def test_a_file_size_limit_is_an_error_and_the_download_goes_on_later(culet, hub, tmp_path):
    weights = bytes(range(256)) * 1000
    hub.publish("a/b", {"model-Q4_0.gguf": weights})
    env = hub.environment(tmp_path / "home")
    limited = type(culet)(under_ulimit(culet.binary, "-f 100", tmp_path))
    assert "ulimit -f" in limited.run("pull", "-m", "a/b", env=env, status=1).stderr
    assert Path(culet.run("pull", "-m", "a/b", env=env).stdout.strip()).read_bytes() == weights


def test_an_mlx_model_named_in_the_wrong_case_reads_a_long_file(culet, hub, tmp_path):
    local = write_fixture("unified-tiny-mlx4", tmp_path)
    hub.publish("mlx-community/gemma-4-12B-it-4bit", local)
    env = hub.environment(tmp_path / "home")
    document = tmp_path / "long.txt"
    document.write_text("".join(f"Line {number} of a long document.\n" for number in range(80)))
    prompt = ["-m", "mlx-community/gemma-4-12b-it-4bit", "-f", document]

    ids = culet.json("tokenize", *prompt, env=env)["ids"]
    assert not any(request.route == "large" for request in hub.requests)
    reply = culet.json("generate", *prompt, *GREEDY, env=env)
    assert reply["prompt_tokens"] == len(ids) > 1000
    assert reply["tokens"] == culet.json("generate", "-m", local, "-f", document, *GREEDY)["tokens"]


def test_a_refusing_hub_gives_the_ways_forward_and_no_reply(culet, hub, tmp_path):
    hub.fault = lambda *_: Response(403)
    done = culet.run("generate", "-p", "Hello", env=hub.environment(tmp_path), status=1)
    assert done.stdout == ""
    assert all(text in done.stderr for text in (DEFAULT_MODEL, "HF_TOKEN", "--model sample"))


def test_a_pulled_model_speculates_with_the_drafter_that_came_with_it(culet, hub, tmp_path):
    hub.publish(DEFAULT_MODEL, {"m.gguf": write_fixture("e-tiny-gguf", tmp_path).read_bytes()})
    drafter = "google/gemma-4-E2B-it-qat-q4_0-unquantized-assistant"
    hub.publish(drafter, write_drafter("e-centroid-bf16", tmp_path)[0])
    env = hub.environment(tmp_path / "home") | {"CULET_DRAFT_ADAPT": "0"}
    assert "assistant" in culet.json("pull", env=env)["drafter"]
    hub.requests.clear()
    command = ["generate", "-t", 1, "--raw", "-p", "a", "-n", 3, "--ignore-eos", "--temperature", 0]
    assert culet.json(*command, env=env)["counters"]["drafted_tokens"] == 1  # Too short for lookup.
    assert hub.requests == []

    hub.publish(drafter, Path(__file__).parents[2] / "sample/drafter")
    culet.run("pull", env=env)
    assert "going on without the model's drafter" in culet.run(*command, env=env).stderr
