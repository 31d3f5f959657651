"""A hub that asks to be left alone for a while."""

import contextlib
import email.utils
import os
import re
import signal
import subprocess
import time

import pytest
from huggingface_hub.utils import parse_ratelimit_headers

from tests.hub.mock_hub import Response
from tests.hub.repositories import GGUF, WEIGHTS


@contextlib.contextmanager
def waiting_pull(culet, hub, home, response):
    """Gives a `pull` that has met `response`, and the seconds that it says it will wait."""
    hub.fault = lambda *_: response
    command, env = [culet.binary, "pull", "org/m"], os.environ | hub.environment(home)
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            notice = process.stderr.readline()
            assert (said := re.search(r"trying again in (\d+) s", notice)), notice
            yield process, int(said[1])
        finally:
            process.kill()


@pytest.mark.parametrize("route", ["listing", "resolve"])
def test_a_spent_quota_is_waited_for(hub, fetch, route):
    hub.publish("org/m", GGUF)
    times = []

    def limit(request, _):
        if request.route == route:
            times.append(time.monotonic())
            return Response(429, {"RateLimit": '"api";r=0;t=1'}) if len(times) == 1 else None
        return None

    hub.fault = limit
    assert fetch("org/m").read_bytes() == WEIGHTS
    assert len(times) == 2 and times[1] - times[0] >= 2
    assert "too many requests" in fetch.stderr and "trying again in 2 s" in fetch.stderr


@pytest.mark.parametrize("header", ['"api";r=0;t=20', '"resolvers" ; r = 0 ; t = 300'])
def test_the_wait_is_huggingface_hubs_and_ctrl_c_ends_it(culet, hub, tmp_path, header):
    headers = {"RateLimit": header, "RateLimit-Policy": '"fixed window";"api";q=500;w=300'}
    with waiting_pull(culet, hub, tmp_path, Response(429, headers)) as (process, seconds):
        assert seconds == parse_ratelimit_headers(headers).reset_in_seconds + 1
        process.send_signal(signal.SIGINT)
        assert process.wait(10) != 0
        assert "cancelled" in process.stderr.read()
    assert len(hub.requests) == 1


@pytest.mark.parametrize(
    ("status", "headers", "expected"),
    [
        (429, {"RateLimit": '"api";r=0;t=20', "Retry-After": 5}, 21),
        (429, {"RateLimit": '"day";r=9;t=800, "api";t=30;r=0, "pages";r=0;t=7'}, 31),
        (429, {"RateLimit": '"api";r=3;t=20', "Retry-After": 120}, 120),
        (429, {"RateLimit": '"api";r=0;t=-4', "Retry-After": 5}, 5),
        (503, {"RateLimit": '"api";r=0;t=20', "Retry-After": 5}, 5),
    ],
)
def test_only_a_spent_quota_overrules_retry_after(culet, hub, tmp_path, status, headers, expected):
    with waiting_pull(culet, hub, tmp_path, Response(status, headers)) as (_, seconds):
        assert seconds == expected


def test_retry_after_may_be_a_date(culet, hub, tmp_path):
    response = Response(
        503, {"Retry-After": email.utils.formatdate(time.time() + 200, usegmt=True)}
    )
    with waiting_pull(culet, hub, tmp_path, response) as (_, seconds):
        assert 150 < seconds <= 200


@pytest.mark.parametrize("resets", [[900], [10**30], [0, 899]], ids=["long", "endless", "in sum"])
def test_a_wait_beyond_the_limit_fails_at_once(hub, fetch, resets):
    answers = (Response(429, {"RateLimit": f'"api";r=0;t={reset}'}) for reset in resets)
    hub.fault = lambda *_: next(answers)
    assert "at most 15 minutes" in fetch.error("org/m")
    assert len(hub.requests) == len(resets)
