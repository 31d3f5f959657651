"""Who may call, what they may make the server open, and the limits on HTTP. All on loopback."""

import contextlib
import http.client
import http.server
import json
import select
import shutil
import threading

import pytest

from tests.media.media_files import talk
from tests.server.serving import (
    CHAT,
    COMPLETIONS,
    ENDLESS,
    HELLO,
    SAMPLE,
    Stream,
    data_url,
    wait_until,
)
from tools.fixtures.media_inputs import write_wav

PICTURE = SAMPLE / "picture.png"
REQUEST_MEMORY = "culet_request_memory_bytes"
TOKENIZE = b'{"prompt": "a"}'


def head(*headers, line="POST /tokenize HTTP/1.1"):
    return "\r\n".join([line, "Host: localhost", *headers, "", ""]).encode()


def read_answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def exchange(server, data):
    with server.socket() as connection:
        connection.sendall(data)
        return read_answer(connection)


def looking_at(source):
    part = {"type": "image_url", "image_url": {"url": str(source)}}
    return {"messages": [{"role": "user", "content": [part]}], "image_tokens": 70}


@pytest.mark.parametrize("by_environment", [False, True])
def test_the_key_guards_all_but_the_health_checks(serve, by_environment):
    key = "s3cret"
    server = serve(env={"CULET_API_KEY": key}) if by_environment else serve("--api-key", key)

    def status(path, **headers):
        return server.request("GET", path, headers=headers).status

    assert status("/health") == status("/live") == 200
    assert status("/v1/models") == status("/metrics") == status("/nowhere") == 401
    for wrong in ("s3cre", "s3crett", "S3cret", ""):
        assert status("/v1/models", Authorization=f"Bearer {wrong}") == 401
    assert status("/v1/models", Authorization=f"bearer {key}") == 200
    assert status("/v1/models", **{"X-Api-Key": key}) == 200
    assert status("/v1/models", Authorization="Bearer other", **{"X-Api-Key": key}) == 200
    assert status("/v1/models", Authorization="Bearer other", **{"X-Api-Key": "other"}) == 401
    assert server.refusal(CHAT, {"messages": HELLO}, 401)["code"] == "invalid_api_key"
    assert key not in server.log()


def test_web_pages_are_kept_out_by_default(noise):
    def answer(**headers):
        return noise.request("POST", "/tokenize", TOKENIZE, headers)

    for origin in ("https://pages.example", "null", "http://127.0.0.1:1"):
        refused = answer(Origin=origin)
        assert (refused.status, refused.headers["Access-Control-Allow-Origin"]) == (403, None)
    assert answer(Origin=noise.url).status == 200
    for host in ("pages.example", "localhost.example:80", "127.0.0.1.example"):
        assert (
            answer(Host=host, Origin=f"http://{host}").json()["error"]["code"] == "host_not_allowed"
        )
    for host in ("localhost:1", "LOCALHOST.", "[::1]:8080"):
        assert answer(Host=host).status == 200


def test_the_operator_may_let_a_page_and_a_name_in(serve):
    origin = "https://pages.example"
    server = serve("--allow-origin", origin, "--allow-host", "llm.example", "--api-key", "k")
    asked = {"Origin": origin, "Access-Control-Request-Headers": "authorization"}
    preflight = server.request("OPTIONS", CHAT, headers=asked)
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Origin"] == origin
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"
    assert server.request("GET", "/health", headers={"Host": "llm.example:443"}).status == 200
    assert server.request("GET", "/health", headers={"Origin": origin + ".org"}).status == 403


@pytest.fixture
def site():
    """Serves the picture, and redirects /to/URL to URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            body = {"/picture": PICTURE.read_bytes(), "/large": bytes(200_000)}.get(self.path, b"")
            if self.path.startswith("/to/") or self.path == "/circle":
                self.send_response(302)
                self.send_header("Location", self.path.removeprefix("/to/"))
            else:
                self.send_response(200 if body else 404)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.paths, mock.url = [], f"http://127.0.0.1:{mock.server_port}"
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        yield mock
        mock.shutdown()


def test_by_default_nothing_is_fetched_or_opened(sample, site):
    error = sample.refusal(CHAT, looking_at(site.url + "/picture"))
    assert "--allow-media-host" in error["message"]
    assert site.paths == []
    for source in (PICTURE, PICTURE.as_uri(), "-"):
        assert "--allow-media-folder" in sample.refusal(CHAT, looking_at(source))["message"]


def test_only_a_listed_host_is_fetched_from(serve, site):
    server = serve("--allow-media-host", "127.0.0.1", "--max-body", "100K", model="sample")
    expected = server.post("/tokenize", looking_at(data_url(PICTURE)))
    for path in ("/picture", f"/to/{site.url}/picture"):
        assert server.post("/tokenize", looking_at(site.url + path)) == expected
    site.paths.clear()
    unlisted = f"localhost:{site.server_port}/picture"
    for url, reason in {
        f"http://{unlisted}": "localhost is not a host",
        f"http://127.0.0.1@{unlisted}": "localhost is not a host",
        f"{site.url}/to/http://{unlisted}": "localhost is not a host",
        f"{site.url}/to/{PICTURE.as_uri()}": "expected an http or https address",
        f"{site.url}/circle": "redirected more than 3 times",
        f"{site.url}/large": "larger than --max-body",
        f"{site.url}/missing": "HTTP 404",
    }.items():
        assert reason in server.refusal(CHAT, looking_at(url))["message"]
    assert "/picture" not in site.paths


def test_any_host_means_any_public_one(serve, site):
    server = serve("--allow-media-host", "*", model="sample")
    for host in ("127.0.0.1", "localhost", "2130706433"):  # Three spellings of the mock's address.
        error = server.refusal(CHAT, looking_at(f"http://{host}:{site.server_port}/picture"))
        assert "private address" in error["message"]
    assert site.paths == []


def test_files_are_read_only_within_the_allowed_folder(serve, tmp_path):
    folder, beside = tmp_path / "media", tmp_path / "media-private"
    for place in (folder, beside):
        place.mkdir()
        shutil.copy(PICTURE, place / "a b.png")
    (folder / "link.png").symlink_to(beside / "a b.png")
    server = serve("--allow-media-folder", folder, model="sample")
    for source in (folder / "a b.png", (folder / "a b.png").as_uri(), "a b.png"):
        server.post("/tokenize", looking_at(source))
    for source in (beside / "a b.png", "../media-private/a b.png", "link.png", "absent.png", "."):
        assert "is not a file in a folder" in server.refusal(CHAT, looking_at(source))["message"]


def test_prompts_are_not_logged(sample):
    messages = [{"role": "user", "content": "zanzibar"}]
    sample.chat(messages, max_tokens=2, zanzibar=1)
    sample.refusal(CHAT, {"messages": messages, "temperature": "zanzibar"})
    sample.refusal(CHAT, b'{"zanzibar')
    assert "zanzibar" not in sample.log()


def test_wrong_routes_and_methods_say_what_is_right(noise):
    assert "must end in /v1" in noise.refusal("/chat/completions", {}, 404)["message"]
    wrong = noise.request("GET", CHAT)
    assert (wrong.status, wrong.headers["Allow"]) == (405, "POST, OPTIONS")
    assert noise.request("HEAD", "/health?x=1").status == 200
    assert noise.request("POST", CHAT, b"x", {"Content-Encoding": "gzip"}).status == 415


def test_a_body_over_the_limit_is_refused_however_it_is_sent(serve):
    server = serve("--max-body", 1000)
    server.post("/tokenize", TOKENIZE.ljust(1000))
    assert "--max-body" in server.refusal("/tokenize", TOKENIZE.ljust(1001), 413)["message"]
    assert exchange(server, head(f"Content-Length: {2**60}"))[0] == 413
    chunks = (b"258\r\n" + b" " * 600 + b"\r\n") * 2
    assert exchange(server, head("Transfer-Encoding: chunked") + chunks)[0] == 413


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01\x02\x00\r\n\r\n", 400),
        (head("Content-Length: -1"), 400),
        (head("Content-Length: 2", "Content-Length: 3"), 400),
        (head("Content-Length: 2", "Transfer-Encoding: chunked"), 400),
        (head("Transfer-Encoding: gzip"), 400),
        (head("Transfer-Encoding: chunked") + b"zz\r\n", 400),
        (head("X-Long: " + "a" * 40_000), 431),
    ],
    ids=["tls", "negative", "two-lengths", "length-and-chunks", "gzip", "bad-chunk", "long-head"],
)
def test_malformed_http_is_refused(noise, data, status):
    assert exchange(noise, data)[0] == status


def test_one_connection_serves_chunks_expect_and_requests_sent_ahead(noise):
    length = f"Content-Length: {len(TOKENIZE)}"
    with noise.socket() as connection:
        chunked = head("Transfer-Encoding: chunked") + b"f\r\n" + TOKENIZE + b"\r\n0\r\n\r\n"
        for byte in chunked:
            connection.sendall(bytes([byte]))
        assert read_answer(connection)[0] == 200
        connection.sendall(head(length, "Expect: 100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        last = head("Connection: close", line="GET /live HTTP/1.1")
        connection.sendall(TOKENIZE + head(length) + TOKENIZE + last)
        rest = connection.makefile("rb").read()
    assert rest.count(b"HTTP/1.1 200 OK") == 3
    assert rest.endswith(b'{"status":"ok"}')


def test_an_http_1_0_stream_ends_with_its_connection(noise):
    body = json.dumps(ENDLESS | {"max_tokens": 2, "stream": True}).encode()
    with noise.socket() as connection:
        line = "POST /v1/completions HTTP/1.0"
        connection.sendall(head(f"Content-Length: {len(body)}", line=line) + body)
        answer = connection.makefile("rb").read()
    assert b"chunked" not in answer
    assert answer.endswith(b"data: [DONE]\n\n")


def test_slow_and_idle_clients_are_dropped(serve):
    server = serve("--client-timeout", 2)
    # The answer repeats the metadata, which is more than the sockets between them hold.
    body = {"input": "a", "max_output_tokens": 1, "metadata": {"a": "a" * 8_000_000}}
    deaf = server.begin("POST", "/v1/responses", body)
    with server.socket() as idle, server.socket() as in_head, server.socket() as in_body:
        in_head.sendall(b"POST /tokenize HT")
        in_body.sendall(head("Content-Length: 100") + b"{")
        assert read_answer(in_head)[0] == read_answer(in_body)[0] == 408
        assert idle.recv(1) == b""
    server.wait_for_metric("culet_http_connections", 1)
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        deaf.getresponse().read()
    deaf.close()


def test_all_bodies_together_are_limited_but_small_requests_pass(serve):
    server = serve("--request-memory", 400_000)
    large = TOKENIZE.ljust(100_000)
    error = server.refusal("/tokenize", large + b" ", 413)
    assert "--request-memory" in error["message"]
    with server.socket() as upload:
        upload.sendall(head("Content-Length: 100000") + large[:-1])
        server.wait_for_metric(REQUEST_MEMORY, 4 * 99_999)
        refused = server.request("POST", "/tokenize", large[:50_000])
        assert (refused.status, refused.json()["error"]["code"]) == (429, "memory_full")
        assert int(refused.headers["Retry-After"]) >= 1
        server.post("/tokenize", TOKENIZE)
    server.wait_for_metric(REQUEST_MEMORY, 0)
    server.post("/tokenize", large[:50_000])


def test_what_a_small_body_grows_into_is_counted_too(serve, site, tiny, tmp_path):
    options = ["--request-memory", "300K", "--allow-media-host", "127.0.0.1"]
    server = serve(*options, "--allow-media-folder", tmp_path, model=tiny("e-media-f32"))
    sound = write_wav(tmp_path / "talk.wav", talk(5))
    heard = {"type": "audio_url", "audio_url": {"url": sound.as_uri()}}
    document = {"type": "document", "source": {"type": "text", "data": "a" * 20_000}}
    for path, body in [
        (CHAT, looking_at(data_url(PICTURE))),
        (CHAT, looking_at(site.url + "/large")),
        (CHAT, {"messages": [{"role": "user", "content": [heard]}]}),
        (CHAT, {"messages": HELLO, "metadata": [0] * 8000}),
        (COMPLETIONS, {"prompt": "a" * 20_000}),
        (COMPLETIONS, {"prompt": [5] * 1000, "n": 128}),
        ("/v1/messages/count_tokens", {"messages": [{"role": "user", "content": [document]}]}),
    ]:
        assert "--request-memory" in server.refusal(path, body, 413)["message"]


def test_decoded_media_counts_until_its_reply_ends(serve, tiny):
    server = serve("--request-memory", "4M", "--chunk", 1, model=tiny("e-media-f32"))
    body = looking_at(data_url(PICTURE)) | {"max_tokens": 1, "stream": True}
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(server.stream(COMPLETIONS, ENDLESS))
        next(first.events())  # A step of one token holds one request, so the others wait.
        pixels = 64 * 48 * 48 * 3  # Of a square picture, at that budget.
        count = (4 << 20) // pixels + 1
        others = [server.begin("POST", CHAT, body) for _ in range(count)]
        for other in others:
            stack.callback(other.close)
        wait_until(lambda: server.metrics()[REQUEST_MEMORY] >= 2 * pixels)
        metrics = server.metrics()
        assert 2 * pixels <= metrics[REQUEST_MEMORY] <= 4 << 20
        assert len(select.select([other.sock for other in others], [], [], 0)[0]) < count
        first.close()
        for other in others:
            with Stream(other) as stream:
                assert list(stream.events())[-1]["choices"][0]["finish_reason"]
    server.wait_for_metric(REQUEST_MEMORY, 0)


def test_loopback_needs_no_key_and_gives_no_warning(noise):
    assert "--api-key" not in noise.log()


def test_connections_over_the_limit_are_told_so(serve):
    server = serve("--max-connections", 2)
    health = head(line="GET /health HTTP/1.1")
    with server.socket() as first, server.socket() as second:
        for connection in (first, second):
            connection.sendall(health)
            assert read_answer(connection)[0] == 200
        status, body = exchange(server, health)
        assert (status, "2 connections" in body["error"]["message"]) == (503, True)
    wait_until(lambda: exchange(server, health)[0] == 200)


def test_a_port_in_use_is_an_error(noise, culet):
    done = culet.run("serve", "-m", "sample", "--port", noise.port, status=1)
    assert f"cannot listen on 127.0.0.1 port {noise.port}" in done.stderr
