"""deploy/replicas.py with real routers and two replicas, all on loopback."""

import http.client
import itertools
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time

import pytest

from deploy.replicas import is_open_to_others, share_cores
from tests.server.serving import CHAT, ENDLESS, PATIENCE, ROOT, Served, Stream, cached, wait_until
from tools.fixtures import write_fixture

SCRIPT = [sys.executable, ROOT / "deploy/replicas.py"]
PATH = os.pathsep.join([f"{ROOT}/.cache/bin", f"{ROOT}/.venv/bin", os.environ["PATH"], "/usr/sbin"])
KEY = "fleet-key"
HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
PROMPT_TOKENS = "vllm:gpu_prefix_cache_queries_total"
NAMES = ["r0", "r1"]

pytestmark = pytest.mark.heavy


class Address(Served):
    """The calls of Served, to a process that something else runs."""

    def __init__(self, port):
        self.port = port

    def begin(self, method, path, body=None, headers=None):
        return super().begin(method, path, body, HEADERS | (headers or {}))


class Fleet(Address):
    def __init__(self, binary, router, *arguments):
        if not shutil.which(router, path=PATH):
            pytest.skip(f"needs {router}, which ./test --full installs")
        self.router = router
        self._log = tempfile.TemporaryFile()
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        self.process = subprocess.Popen(
            [*SCRIPT, "--culet", binary, "--router", router, "--port", "0", *arguments],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=inherited | {"PATH": PATH, "CULET_CACHE": "off", "CULET_API_KEY": KEY},
        )
        url = self.process.stdout.readline().decode().strip()
        assert url.startswith("http://127.0.0.1:"), self.log()
        super().__init__(int(url.rpartition(":")[2]))

    def replica(self, name):
        """The process id and the address of its latest start."""
        pid, port = re.findall(rf"replica {name[1]} is process (\d+) at .*:(\d+)", self.log())[-1]
        return int(pid), Address(int(port))

    def end(self):
        """A second signal, since a failed test may have left an endless stream."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            self.process.send_signal(number)
        self.wait()


class Conversation:
    _seeds = itertools.count()

    def __init__(self, fleet):
        seed = next(self._seeds)
        self._fleet = fleet
        # vllm-router is to recognise it by its text alone.
        self._headers = {"X-Session-Id": f"chat-{seed}"} if fleet.router == "haproxy" else {}
        opening = "".join(random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz ", k=300))
        self._messages = [{"role": "user", "content": opening}]
        self.home = None

    def begin(self, **fields):
        return self._fleet.begin("POST", CHAT, {"messages": self._messages} | fields, self._headers)

    def say(self, **fields):
        with Stream(self.begin(max_tokens=2, **fields)) as answer:
            assert answer.response.status == 200, answer.response.read()
            reply = json.load(answer.response)
        self._messages += [{"role": role, "content": "and"} for role in ("assistant", "user")]
        self.home = reply["model"]
        return reply

    def stream(self, tokens, anywhere=False):
        """A reply that has begun, on this conversation's replica."""
        fields = {"stream": True, "stream_options": {"include_usage": True}, "logprobs": True}
        stream = Stream(self.begin(max_tokens=tokens, ignore_eos=True, **fields))
        assert next(stream.events())["model"] == self.home or anywhere
        return stream


def conversation_on(fleet, name):
    """vllm-router gives a new conversation to the least busy replica, so keep the other busy."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        first, second = Conversation(fleet), Conversation(fleet)
        if first.say()["model"] == name:
            return first
        with first.stream(ENDLESS["max_tokens"], anywhere=True):
            if second.say()["model"] == name:
                return second
    pytest.fail(f"no conversation went to {name}: {fleet.log()}")


def generated(replica):
    return replica.metrics()["culet_generated_tokens_total"]


def assert_goes_on(stream, replica):
    """The stream must be the only one left on the replica."""
    before = generated(replica)
    wait_until(lambda: generated(replica) > before)
    assert "error" not in next(stream.events())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_fixture("e-tiny-f32", tmp_path_factory.mktemp("fleet"))


@pytest.fixture(scope="module", params=["vllm-router", "haproxy"])
def fleet(request, culet, model):
    options = ["-m", model, "--memory", "1G", "-t", "1", "--name", "r{i}"]
    fleet = Fleet(culet.binary, request.param, "-n", "2", "--", *options)
    replicas = [fleet.replica(name)[1] for name in NAMES]
    yield fleet
    fleet.end()
    for address in [fleet, *replicas]:
        with pytest.raises(ConnectionRefusedError):
            address.socket()


@pytest.mark.slow
def test_conversations_stay_with_their_cache(fleet):
    conversations = [conversation_on(fleet, name) for name in NAMES * 3]
    lengths = {each: each.say()["usage"]["prompt_tokens"] for each in conversations}
    for turn in range(3):
        for each in random.Random(turn).sample(conversations, len(conversations)):
            home, reply = each.home, each.say()
            assert reply["model"] == home
            assert cached(reply) >= lengths[each] - 16  # What a resumed prompt may compute again.
            lengths[each] = reply["usage"]["prompt_tokens"]


@pytest.mark.slow
def test_a_killed_replica_costs_only_its_requests_in_flight(fleet):
    doomed = [conversation_on(fleet, "r0") for _ in range(3)]
    safe = conversation_on(fleet, "r1")
    pid, replica = fleet.replica("r0")
    with doomed[0].stream(ENDLESS["max_tokens"]) as cut, safe.stream(300) as spared:
        started = replica.metrics()[PROMPT_TOKENS]
        unanswered = doomed[1].begin(max_tokens=300, ignore_eos=True)
        wait_until(lambda: replica.metrics()[PROMPT_TOKENS] > started)
        os.kill(pid, signal.SIGKILL)
        for each in doomed:
            each.say()
        assert safe.say()["model"] == "r1"
        assert list(spared.events())[-1]["usage"]["completion_tokens"] == 300
        with Stream(unanswered) as repeated:
            assert json.load(repeated.response)["usage"]["completion_tokens"] == 300
        try:
            assert b"[DONE]" not in cut.response.read()
        except (http.client.IncompleteRead, ConnectionError):
            pass

    conversation_on(fleet, "r0")
    wait_until(lambda: fleet.replica("r0")[0] != pid)


@pytest.mark.slow
def test_a_drained_replica_costs_nothing(fleet):
    moving = [conversation_on(fleet, "r1") for _ in range(3)]
    pid, replica = fleet.replica("r1")
    # The endless stream keeps the replica draining for as long as the test needs.
    with moving[0].stream(ENDLESS["max_tokens"]) as endless, moving[1].stream(300) as finite:
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: replica.request("GET", "/health").status == 503)
        for each in moving:
            assert each.say(metadata={"ballast": "x" * 500_000})["model"] == "r0"
            assert cached(each.say()) > 0
        assert list(finite.events())[-1]["usage"]["completion_tokens"] == 300
        assert_goes_on(endless, replica)

    # Requests go on while it ends and is started again.
    conversation_on(fleet, "r1")
    assert "replica 1 ended with status 0" in fleet.log()


@pytest.mark.slow
def test_the_key_is_needed_behind_the_router(fleet):
    for path, body in [(CHAT, {"messages": []}), ("/tokenize", {"prompt": "a"})]:
        assert fleet.request("POST", path, body, {"Authorization": "Bearer no"}).status == 401


@pytest.mark.slow
def test_which_routes_pass(fleet):
    """The table of routers in docs/fleet.md. These replicas have a key."""
    chat = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 1}

    def status(path, body, **headers):
        return fleet.request("POST", path, body, headers).status

    assert fleet.complete("a")["usage"]["completion_tokens"] == 4
    assert fleet.refusal(CHAT, chat | {"draft_width": 99})["param"] == "draft_width"
    passes = fleet.router == "haproxy"
    assert (status("/v1/messages", chat) == 200) == passes
    assert (status("/v1/responses", {"input": "a", "max_output_tokens": 1}) == 200) == passes
    assert (status(CHAT, chat, Origin=f"http://127.0.0.1:{fleet.port}") == 200) == passes
    form = b'--a\r\nContent-Disposition: form-data; name="file"\r\n\r\nsound\r\n--a--\r\n'
    form_type = {"Content-Type": "multipart/form-data; boundary=a"}
    answer = fleet.request("POST", "/v1/audio/transcriptions", form, form_type)
    assert (b"invalid_request_error" in answer.body) == passes  # The replica's own refusal.
    assert ("notices" not in fleet.post(CHAT, chat)) == passes


@pytest.mark.slow
def test_haproxy_in_front_of_replicas_that_run_elsewhere(culet, model):
    replicas = {name: Served(culet.binary, model, "--name", name) for name in NAMES}
    try:
        remotes = [f"--remote={replica.url}" for replica in replicas.values()]
        fleet = Fleet(culet.binary, "haproxy", "-n", "0", *remotes)
        try:
            assert len({fleet.chat(max_tokens=1)["model"] for _ in range(4)}) == 1  # By address.

            # A body too large to be sent twice is spared by telling the router first.
            conversation = conversation_on(fleet, "r0")
            with socket.socket(socket.AF_UNIX) as admin:
                admin.connect(re.search(r"takes commands at (.*)", fleet.log())[1])
                admin.sendall(b"set server replicas/replica0 state drain\n")
                assert admin.recv(100).strip() == b""
            assert conversation.say(metadata={"ballast": "x" * 3_000_000})["model"] == "r1"

            with conversation.stream(300) as last:
                fleet.process.terminate()
                assert list(last.events())[-1]["usage"]["completion_tokens"] == 300
        finally:
            fleet.end()
    finally:
        for replica in replicas.values():
            replica.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-n", "0"], 2, "at least 1"),
        (["--", "-m", "sample"], 2, "add --memory"),
        (["--", "--memory=1G", "--cache-dir", "kv"], 2, "put {i} in its name"),
        (["--culet", "./absent", "--", "--memory", "1G", "--cache-dir={i}"], 2, "cannot find"),
        (["-n", "1", "--", "--port", "1"], 2, "put them before --"),
        (["--remote", "somewhere"], 2, "expected HOST:PORT"),
        (["-n", "1", "--culet", "./absent"], 2, "cannot find ./absent"),
        (["-n", "1", "--", "-m", "./absent.gguf"], 1, "replica 0 could not start"),
        (["-n", "1", "--port", "TAKEN", "--", "-m", "sample"], 1, "cannot listen on 127.0.0.1"),
    ],
)
def test_wrong_calls_are_explained(culet, arguments, status, message):
    if not shutil.which("haproxy", path=PATH):
        pytest.skip("needs haproxy, which ./test --full installs")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [each.replace("TAKEN", str(taken.getsockname()[1])) for each in arguments]
        done = subprocess.run(
            [*SCRIPT, "--culet", culet.binary, "--router", "haproxy", "--port", "0", *arguments],
            env=os.environ | {"PATH": PATH, "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_router_beyond_loopback_is_open_unless_there_is_a_key(monkeypatch):
    monkeypatch.setenv("CULET_API_KEY", "")
    assert is_open_to_others("0.0.0.0", ["-m", "sample"])
    assert not is_open_to_others("127.0.0.1", [])
    assert not is_open_to_others("0.0.0.0", ["--api-key=secret"])
    monkeypatch.setenv("CULET_API_KEY", "secret")
    assert not is_open_to_others("0.0.0.0", [])


def test_cores_are_shared_whole():
    cores = [[0, 5], [1, 6], [2, 7], [3, 8], [4, 9]]
    assert share_cores(cores, 2) == [[0, 5, 1, 6], [2, 7, 3, 8, 4, 9]]
    assert share_cores(cores[:2], 3) == [[0, 5], [1, 6], [0, 5]]
    assert share_cores([], 2) == [[], []]
