"""What can be checked of the chat page without a browser."""

import base64
import hashlib
import re

from tests.server.serving import ROOT, Served


def test_the_page_needs_no_key_and_its_policy_allows_only_its_own_code(culet):
    server = Served(culet.binary, "sample", "--api-key", "secret")
    try:
        page = server.request("GET", "/?from=bookmark")
        assert server.request("GET", "/v1/models").status == 401
    finally:
        server.stop()
    assert page.status == 200
    assert page.headers["Content-Type"] == "text/html; charset=utf-8"
    assert page.headers["X-Content-Type-Options"] == "nosniff"

    html = page.body.decode()
    policy = dict(
        rule.split(" ", 1) for rule in page.headers["Content-Security-Policy"].split("; ")
    )
    for tag, pattern in [("script", "*.js"), ("style", "*.css")]:
        (text,) = re.findall(rf"<{tag}[^>]*>(.*?)</{tag}>", html, re.DOTALL)
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        assert policy.pop(f"{tag}-src") == f"'sha256-{digest}'"
        for source in (ROOT / "src/server/page").glob(pattern):
            assert source.read_text(encoding="utf-8") in text, source
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    sources = {source for rule in policy.values() for source in rule.split()}
    assert sources == {"'none'", "'self'", "'script'", "blob:", "data:"}
    assert "secret" not in html
