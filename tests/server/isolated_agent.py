"""Runs a coding agent against `culet serve`, inside a network namespace that has only loopback.

Reads its plan from standard input, and prints what happened, both as JSON.
"""

import fcntl
import http.server
import json
import socket
import struct
import subprocess
import sys
import threading

from tests.server.serving import PATIENCE, Served, Stream

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
DOCUMENTED_ADDRESS = ("127.0.0.1", 8080)  # It is free, since the namespace is new.


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a namespace of its own"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def start_relay(choose_server, exchanges):
    """A scripted model has one reply, so each request goes, unchanged, to the one that fits it."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server = choose_server(body.decode())
            headers = dict(self.headers) | {"Host": f"127.0.0.1:{server.port}"}
            with Stream(server.begin(self.command, self.path, body or None, headers)) as stream:
                answer, reply = stream.response, stream.response.read()
            exchanges.append(
                {
                    "method": self.command,
                    "path": self.path.partition("?")[0],
                    "request": body.decode(),
                    "status": answer.status,
                    "reply": reply.decode(),
                }
            )
            self.send_response(answer.status)
            self.send_header("Content-Type", answer.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_HEAD = do_POST = relay  # noqa: N815

    relay = http.server.ThreadingHTTPServer(DOCUMENTED_ADDRESS, Relay)
    threading.Thread(target=relay.serve_forever, daemon=True).start()


def main():
    raise_loopback()
    plan, exchanges = json.load(sys.stdin), []
    calling, answering = (Served(plan["culet"], m, "--name", "gemma") for m in plan["models"])
    try:
        start_relay(lambda body: answering if plan["result_mark"] in body else calling, exchanges)
        done = subprocess.run(
            plan["command"],
            env=plan["environment"],
            cwd=plan["folder"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
    finally:
        calling.stop()
        answering.stop()
    ending = {"status": done.returncode, "output": done.stdout, "errors": done.stderr}
    json.dump(ending | {"exchanges": exchanges}, sys.stdout)


if __name__ == "__main__":
    main()
