"""Transfers that go wrong, and where the token goes."""

import socket
import ssl
import subprocess
import threading
import time

import pytest

from tests.hub.mock_hub import MockHub, Response
from tests.hub.repositories import FOLDER, GGUF, METADATA, SHARDS, WEIGHTS, contents


def on_weights(hub, *faults):
    """Applies each fault to one download of a large file, in turn."""
    waiting = list(faults)
    hub.fault = lambda request, response: (
        waiting.pop(0)(response) if request.route == "large" and waiting else None
    )


def cut(count, hold=None):
    def fault(response):
        response.cut_after, response.hold = count, hold

    return fault


def ranges(hub):
    return [request.headers.get("range") for request in hub.downloads()]


def assert_ways_forward(message):
    assert message.count("cannot get org/m") == 1, message
    assert all(way in message for way in ("HF_TOKEN", "local GGUF", "--model sample")), message


def test_progress_rises_to_the_total_once(hub, fetch):
    hub.publish("org/m", GGUF)
    fetch("org/m")
    done = [entry[0] for entry in fetch.progress]
    assert len(done) > 2
    assert done == sorted(set(done))
    assert fetch.progress[-1] == (len(WEIGHTS), len(WEIGHTS), "m-Q4_0.gguf")


def test_a_connection_that_keeps_dropping_is_resumed_while_it_gains(hub, fetch):
    hub.publish("org/m", GGUF)
    on_weights(hub, *[cut(1000)] * 7)
    assert fetch("org/m").read_bytes() == WEIGHTS
    assert ranges(hub) == [None, *(f"bytes={n}000-" for n in range(1, 8))]


def test_a_stalled_transfer_is_resumed(hub, fetch):
    hub.publish("org/m", GGUF)
    on_weights(hub, cut(5000, threading.Event()))
    assert fetch("org/m", HF_HUB_DOWNLOAD_TIMEOUT=1).read_bytes() == WEIGHTS
    assert ranges(hub) == [None, "bytes=5000-"]


def test_a_download_cancelled_while_stalled_is_resumed_by_the_next_run(hub, fetch):
    hub.publish("org/m", GGUF)
    on_weights(hub, cut(5000, threading.Event()))
    assert "cancelled" in fetch.error("org/m", "--cancel-after", 5000)
    assert fetch("org/m").read_bytes() == WEIGHTS
    assert ranges(hub) == [None, "bytes=5000-"]
    assert list(fetch.cache.rglob("*.incomplete")) == []


@pytest.mark.parametrize(
    "answer",
    [
        Response(200, body=WEIGHTS),
        Response(416),
        Response(206, {"Content-Range": "bytes 7-9/3000000"}, WEIGHTS[7:10]),
    ],
)
def test_a_server_that_cannot_resume_starts_again(hub, fetch, answer):
    hub.publish("org/m", GGUF)
    on_weights(hub, cut(1000), lambda _: answer)
    assert fetch("org/m").read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("left", "expected"),
    [(b"junk", ["bytes=4-", None]), (WEIGHTS, []), (WEIGHTS + b"x", [None])],
    ids=["damaged", "whole", "too long"],
)
def test_what_an_earlier_run_left_is_checked(hub, fetch, left, expected):
    etag = hub.publish("org/m", GGUF).files["m-Q4_0.gguf"].etag
    partial = fetch.cache / "models--org--m/blobs" / f"{etag}.incomplete"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(left)
    assert fetch("org/m").read_bytes() == WEIGHTS
    assert ranges(hub) == expected


@pytest.mark.parametrize("name", ["config.json", "model-00001-of-00002.safetensors"])
@pytest.mark.parametrize(
    ("damage", "phrase"), [(bytes.upper, "arrived damaged"), (lambda b: b + b"x", "is longer")]
)
def test_wrong_content_never_enters_the_cache(hub, fetch, name, damage, phrase):
    file = hub.publish("org/m", FOLDER).files[name]
    file.content = damage(file.content)
    assert f"{name} {phrase}" in fetch.error("org/m")
    assert list(fetch.cache.glob(f"*/blobs/{file.etag}*")) == []
    assert list(fetch.cache.glob(f"*/snapshots/*/{name}")) == []


def test_a_mirror_that_lists_names_alone_is_asked_for_the_hashes(hub, fetch):
    repository = hub.publish("org/m", FOLDER)
    hub.lists_hashes = False
    folder = fetch("org/m")
    assert contents(folder) == METADATA | SHARDS
    assert all(path.resolve().name == repository.files[path.name].etag for path in folder.iterdir())


def test_a_busy_hub_is_given_the_time_it_asks_for(hub, fetch):
    hub.publish("org/m", GGUF)
    on_weights(
        hub, lambda _: Response(503, body=b"busy"), lambda _: Response(429, {"Retry-After": 2})
    )
    started = time.monotonic()
    assert fetch("org/m").read_bytes() == WEIGHTS
    assert time.monotonic() - started > 2


def test_a_hub_that_stays_down_is_given_up_on(hub, fetch):
    hub.fault = lambda *_: Response(500)
    assert_ways_forward(fetch.error("org/m"))
    assert len(hub.requests) == 6


@pytest.mark.parametrize(
    ("answer", "phrase"),
    [
        (Response(401), "needs a token, or does not exist"),
        (Response(403, {"X-Error-Message": "Not in your region"}), "Not in your region"),
        (Response(404), "check the spelling"),
        (Response(200, body=b"<html>Log in to the hotel's network"), "<html>Log in"),
        (Response(200, body=b"[" * 200_000), "expected a commit"),
        (Response(302, {"Location": "file:///nowhere"}), "not safe"),
    ],
)
def test_a_refusal_is_explained_once_and_not_retried(hub, fetch, answer, phrase):
    hub.fault = lambda *_: answer
    message = fetch.error("org/m")
    assert phrase in message
    assert_ways_forward(message)
    assert len(hub.requests) == 1


def test_a_redirect_loop_ends(hub, fetch):
    hub.fault = lambda *_: Response(307, {"Location": "/api/models/org/m"})
    assert "redirected more than" in fetch.error("org/m")


def test_an_unreachable_hub_is_explained(fetch):
    with socket.socket() as deaf:  # Holds a port and never listens on it.
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        message = fetch.error("org/m", HF_ENDPOINT=address, HF_HUB_DOWNLOAD_TIMEOUT=2)
    assert "connection to 127.0.0.1 failed" in message
    assert_ways_forward(message)


def test_offline_makes_no_request(hub, fetch):
    hub.publish("org/m", GGUF)
    message = fetch.error("org/m", HF_HUB_OFFLINE=1)
    assert "HF_HUB_OFFLINE" in message
    assert_ways_forward(message)
    assert hub.requests == []


def test_a_gated_model_needs_the_token_from_the_environment_or_the_file(hub, fetch):
    hub.publish("org/m", GGUF).token = "right"
    assert "gated" in fetch.error("org/m")
    fetch.cache.parent.mkdir(exist_ok=True)
    (fetch.cache.parent / "token").write_text("right\r\n")
    message = fetch.error("org/m", HF_TOKEN="mistaken")
    assert "gated" in message
    assert "mistaken" not in message
    assert fetch("org/m", HF_TOKEN_PATH="").read_bytes() == WEIGHTS


def test_a_token_cannot_add_a_header(hub, fetch):
    assert "not one word" in fetch.error("org/m", HF_TOKEN="a\r\nX-Other: b")
    assert hub.requests == []


@pytest.mark.parametrize("elsewhere", ["port", "host"])
def test_the_token_goes_to_the_hub_alone(hub, fetch, elsewhere):
    hub.publish("org/m", FOLDER)
    if elsewhere == "host":
        hub.storage_url = hub.url.replace("127.0.0.1", "localhost")
    fetch("org/m", HF_TOKEN="secret")
    sent = {(request.route, request.headers.get("authorization")) for request in hub.requests}
    assert sent == {("large", None)} | {
        (route, "Bearer secret") for route in ("listing", "resolve", "small")
    }


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    key = path.with_suffix(".key")
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *options.split(), "-keyout", key, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.fixture
def secure_hub(certificate, fetch):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with MockHub({"org/m": GGUF}, tls=context) as mock:
        fetch.environment["HF_ENDPOINT"] = mock.url + "/"
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
            fetch.environment.pop(name, None)
        yield mock


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_private_authority_is_trusted_only_when_named(secure_hub, fetch, certificate, variable):
    assert "certificate of 127.0.0.1 was not accepted" in fetch.error("org/m")
    assert secure_hub.requests == []
    assert fetch("org/m", **{variable: certificate}).read_bytes() == WEIGHTS


def test_https_is_never_left_for_http(secure_hub, hub, fetch, certificate):
    secure_hub.storage_url = hub.url
    message = fetch.error("org/m", SSL_CERT_FILE=certificate, HF_TOKEN="secret")
    assert "from https to http" in message
    assert hub.requests == []
