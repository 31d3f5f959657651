"""Runs `culet serve` on loopback, and talks to it with no client library."""

import base64
import http.client
import json
import os
import random
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "sample"
EXPECTED = json.loads((SAMPLE / "expected.json").read_text())
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PATIENCE = 300  # Seconds, after which a test is taken to hang. Nothing is timed.

HELLO = [{"role": "user", "content": "hello"}]
# Runs until the client leaves.
ENDLESS = {"prompt": "a", "max_tokens": 30000, "ignore_eos": True, "logprobs": 0}


def data_url(path):
    return "data:application/octet-stream;base64," + base64.b64encode(path.read_bytes()).decode()


def random_ids(seed, count):
    """Ordinary tokens of every tiny model."""
    return random.Random(seed).choices(range(30, 350), k=count)


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def under_ulimit(binary, limit, folder):
    """A script that runs the binary under that limit of the shell's."""
    script = folder / "limited"
    script.write_text(f'#!/bin/sh\nulimit {limit} && exec "{binary}" "$@"\n')
    script.chmod(0o755)
    return script


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Stream:
    """A streamed answer whose headers have arrived."""

    def __init__(self, connection):
        self._connection = connection
        self.response = connection.getresponse()

    def lines(self):
        while line := self.response.readline():
            yield line.decode().rstrip("\n")

    def events(self):
        for line in self.lines():
            if line.startswith("data: ") and line != "data: [DONE]":
                yield json.loads(line.removeprefix("data: "))

    def close(self):
        self.response.close()
        self._connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Served:
    def __init__(self, binary, model, *options, env=None):
        self._log = tempfile.TemporaryFile()
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        own = {"CULET_CACHE": "off", "CULET_API_KEY": "", "HF_HUB_OFFLINE": "1"}
        threads = [] if "-t" in options else ["-t", "1"]
        self.process = subprocess.Popen(
            [binary, "serve", "-m", model, "--port", "0", *threads, *map(str, options)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=inherited | own | (env or {}),
        )
        self.url = self.process.stdout.readline().decode().strip()
        assert self.url.startswith("http://127.0.0.1:"), self.log()
        self.port = int(self.url.rpartition(":")[2])

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    def stop(self):
        """Under a sanitizer, the exit status also tells of leaks."""
        if not self.process.stdout.closed:
            self.process.terminate()
            self.wait()

    close = stop

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def wait(self):
        try:
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.kill()

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def begin(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, headers or {})
        return connection

    def request(self, method, path, body=None, headers=None):
        with Stream(self.begin(method, path, body, headers)) as stream:
            return Answer(stream.response.status, stream.response.headers, stream.response.read())

    def post(self, path, body, status=200):
        answer = self.request("POST", path, body)
        assert answer.status == status, answer.body
        return answer.json()

    def refusal(self, path, body, status=400):
        return self.post(path, body, status)["error"]

    def stream(self, path, body):
        stream = Stream(self.begin("POST", path, body | {"stream": True}))
        assert stream.response.status == 200, stream.response.read()
        return stream

    def events(self, path, body):
        with self.stream(path, body) as stream:
            return list(stream.events())

    def chat(self, messages=HELLO, **fields):
        return self.post(CHAT, {"messages": messages, "temperature": 0} | fields)

    def complete(self, prompt, max_tokens=4, **fields):
        body = {"prompt": prompt, "max_tokens": max_tokens, "ignore_eos": True, "logprobs": 0}
        return self.post(COMPLETIONS, body | {"temperature": 0} | fields)

    def metrics(self):
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        pairs = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name: float(value) for name, _, value in pairs}

    def wait_for_metric(self, name, value):
        wait_until(lambda: self.metrics().get(name) == value)
