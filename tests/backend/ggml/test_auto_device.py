"""`--device auto` and `verify`, with ggml's CPU device passed off as a GPU."""

import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.serving import COMPLETIONS, Served

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).resolve().parents[3]
EXPECTED = ROOT / "sample/expected.json"
SKY = ("generate", "-m", "sample", "-p", "Why is the sky blue?", "-n", 100, "-t", 1)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Shared, so that the quick check runs once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def gpu(build_dir, plugin, cache):
    """Gives the environment in which cuda:0 has that fault."""
    return lambda fault="": {
        "CULET_DEVICE": "",
        "CULET_CACHE": str(cache),
        "CULET_GGML_PLUGIN": str(build_dir / "libpretend_gpu.so"),
        "PRETEND_GPU_PLUGIN": str(plugin),
        "PRETEND_GPU_FAULT": fault,
    }


@pytest.fixture
def trusted(culet, gpu):
    info = culet.json("info", "-m", "sample", "-t", 1, env=gpu())
    assert info["gpu"]["device"]["name"] == "cuda:0"


def notices_of_a_right_answer(culet, env):
    done = culet.run(*SKY, "--json", env=env)
    assert (
        json.loads(done.stdout)["text"] == json.loads(EXPECTED.read_text())["off_topic"]["answer"]
    )
    return done.stderr


def test_a_sound_gpu_is_checked_and_used(culet, gpu, trusted, cache):
    assert len(list(cache.glob("devices/*"))) == 1
    assert "running on the CPU" not in notices_of_a_right_answer(culet, gpu())


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("busy", "close what else uses it"), ("full", "has no room"), ("no-drafter", "lacks an")],
)
def test_auto_takes_the_cpu_where_a_named_gpu_fails(culet, gpu, trusted, fault, cause):
    notices = notices_of_a_right_answer(culet, gpu(fault))
    assert notices.count("running on the CPU: cuda:0") == 1
    assert cause in notices
    for option in (("--device", "cuda"), ("--gpu-layers", 4)):
        refusal = culet.run(*SKY, *option, env=gpu(fault), status=1).stderr
        assert cause in refusal
        assert "running on the CPU" not in refusal


@pytest.fixture
def serve(culet, trusted):
    servers = []

    def start(env, *options):
        servers.append(Served(culet.binary, "sample", *options, env=env))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def assert_a_right_answer_is_served(server):
    reply = server.chat([{"role": "user", "content": "Why is the sky blue?"}])
    expected = json.loads(EXPECTED.read_text())["off_topic"]["answer"]
    assert reply["choices"][0]["message"]["content"] == expected


def longest_request(server):
    return server.request("GET", "/v1/models").json()["data"][0]["max_model_len"]


@pytest.mark.parametrize(
    ("fault", "cause"), [("full", "has no room"), ("no-steps", "cannot start a step")]
)
def test_the_server_takes_the_cpu_where_a_named_gpu_fails(culet, gpu, serve, fault, cause):
    server = serve(gpu(fault))
    assert_a_right_answer_is_served(server)
    assert server.log().count(f"running on the CPU: cuda:0 {cause}") == 1
    for option in (("--device", "cuda"), ("--gpu-layers", 4)):
        command = ("serve", "-m", "sample", "--port", 0, "-t", 1, *option)
        refusal = culet.run(*command, env=gpu(fault), status=1).stderr
        assert cause in refusal
        assert "running on the CPU" not in refusal


def test_a_cache_folder_that_cannot_be_used_is_not_blamed_on_the_gpu(culet, gpu, trusted, tmp_path):
    (tmp_path / "file").touch()
    command = ("serve", "-m", "sample", "--port", 0, "-t", 1, "--cache-dir", tmp_path / "file")
    assert "running on the CPU" not in culet.run(*command, env=gpu(), status=1).stderr


# The budget holds the whole context beside a GPU, and only part of it without one.
@pytest.mark.parametrize("first_request", ["fits", "too long"])
def test_the_cpu_takes_over_at_a_reload_with_its_own_limits(gpu, serve, tmp_path, first_request):
    tight = ("--memory", "22M", "--request-memory", "1M", "--chunk", 32, "--draft", "off")
    on_cpu = longest_request(serve({"CULET_DEVICE": "cpu"}, *tight))
    env = gpu("full") | {"PRETEND_GPU_SOUND_UNTIL": str(tmp_path / "broken")}
    server = serve(env, *tight, "--idle-unload", 0.05)
    assert longest_request(server) > on_cpu
    server.wait_for_metric("culet_model_loaded", 0)
    assert "running on the CPU" not in server.log()
    (tmp_path / "broken").touch()

    too_long = {"prompt": [5] * on_cpu, "max_tokens": 1}
    if first_request == "too long":
        message = server.refusal(COMPLETIONS, too_long, status=500)["message"]
        assert "the GPU failed to load" in message
        assert f"the memory budget holds {on_cpu} tokens" in message
    assert_a_right_answer_is_served(server)
    assert server.log().count("running on the CPU: cuda:0 has no room") == 1
    assert longest_request(server) == on_cpu
    assert server.refusal(COMPLETIONS, too_long)["code"] == "context_length_exceeded"
    server.wait_for_metric("culet_model_loaded", 0)
    assert_a_right_answer_is_served(server)


def test_a_reload_that_the_cpu_has_no_room_for_leaves_the_gpu_its_next_try(gpu, serve, tmp_path):
    env = gpu("full") | {"PRETEND_GPU_SOUND_UNTIL": str(tmp_path / "broken")}
    tight = ("--memory", "18M", "--request-memory", "1M", "--chunk", 32, "--draft", "off")
    server = serve(env, *tight, "--idle-unload", 0.05)
    server.wait_for_metric("culet_model_loaded", 0)
    (tmp_path / "broken").touch()
    assert "raise --memory" in server.refusal(COMPLETIONS, {"prompt": "a"}, status=500)["message"]
    (tmp_path / "broken").unlink()
    assert_a_right_answer_is_served(server)


OPEN_THE_SAMPLE = """
import ctypes, sys
library, engine = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
status = library.culet_engine_open(b"sample", b'{"threads": 1}', None, None, ctypes.byref(engine))
library.culet_engine_close(engine)
sys.exit(status)
"""


def test_the_library_takes_the_cpu_too(build_dir, gpu, trusted):
    command = [sys.executable, "-c", OPEN_THE_SAMPLE, build_dir / "libculet.so"]
    env = os.environ | gpu("full")
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "running on the CPU: cuda:0 has no room" in done.stderr


def test_a_gpu_that_is_wrong_is_passed_over_and_fails_verify(culet, gpu, tmp_path):
    env = gpu("wrong") | {"CULET_CACHE": str(tmp_path)}
    assert "cuda:0 disagrees with the CPU" in notices_of_a_right_answer(culet, env)
    assert not list(tmp_path.glob("devices/*"))
    options = ("--device", "cuda", "--context", 64, "-t", 1)
    assert "FAIL" in culet.run("verify", "-m", "sample", *options, env=env, status=1).stdout


def test_an_abort_of_ggml_names_its_cause_and_the_remedy(culet, gpu):
    limits = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, limits[1]))
    try:
        done = culet.run(*SKY, "--device", "cuda", env=gpu("abort"), status=-signal.SIGABRT)
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, limits)
    assert "ggml-cuda.cu:1: CUDA error" in done.stderr
    assert "--device cpu" in done.stderr


# In place of the program: the benchmarks get the sample, since E2B would take an hour.
