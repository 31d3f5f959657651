"""Servers that run on loopback for the length of a measurement."""

import http.client
import json
import os
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from bench.process import BenchError

_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 3600
_SHOWN_BYTES = 600


class Server:
    def __init__(self, port: int) -> None:
        self.port = port

    def chat(self, body: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
        """Returns the answer, and the seconds from sending the request to having read it."""
        content = json.dumps(body)
        start = time.perf_counter()
        status, answer = self._send("POST", "/v1/chat/completions", content)
        seconds = time.perf_counter() - start
        if status != 200:
            raise BenchError(f"a server answered {status}: {answer[:_SHOWN_BYTES]!r}")
        return json.loads(answer), seconds

    def is_ready(self) -> bool:
        try:
            return self._send("GET", "/health")[0] == 200
        except ConnectionError:
            return False

    def _send(self, method: str, path: str, body: str | None = None) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(_HOST, self.port, _PATIENCE_SECONDS)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()


@contextmanager
def serving(
    command: Sequence[object], environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """The command must take --host and --port, and answer /health with 200 once it is ready."""
    with socket.create_server((_HOST, 0)) as probe:
        server = Server(probe.getsockname()[1])
    words = [str(word) for word in (*command, "--host", _HOST, "--port", server.port)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, **(environment or {})},
        ) as child,
    ):
        try:
            while child.poll() is None and not server.is_ready():
                time.sleep(0.2)
            if child.returncode is not None:
                log.seek(0)
                tail = log.read()[-_SHOWN_BYTES:].decode(errors="replace")
                raise BenchError(f"{shlex.join(words)} ended with {child.returncode}:\n{tail}")
            yield server
        finally:
            child.kill()
