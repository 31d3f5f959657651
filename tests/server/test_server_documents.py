"""Documents and large pictures on the server: choosing pages, the cache, waiting and memory."""

import os
import resource
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.cli.media_prompts import SAMPLE
from tests.media.media_files import require, write_pdf
from tests.server.serving import CHAT, data_url, wait_until

CACHE = "culet_media_cache_bytes"
REQUESTS = "culet_request_memory_bytes"
COUNT = "/v1/messages/count_tokens"


@pytest.fixture(autouse=True)
def poppler():
    require("pdftoppm")


class Drawer:
    """Stands before pdftoppm on the PATH. It counts runs, and holds them while `gate` exists."""

    def __init__(self, folder):
        self.log, self.gate = folder / "runs", folder / "gate"
        self.log.touch()
        script = folder / "pdftoppm"
        script.write_text(
            f"#!/bin/sh\necho >> '{self.log}'\nwhile [ -e '{self.gate}' ]; do sleep 0.05; done\n"
            f'exec {shutil.which("pdftoppm")} "$@"\n'
        )
        script.chmod(0o755)
        self.env = {"PATH": f"{folder}:{os.environ['PATH']}"}

    def runs(self):
        return len(self.log.read_text())


@pytest.fixture
def drawer(tmp_path):
    drawer = Drawer(tmp_path)
    yield drawer
    drawer.gate.unlink(missing_ok=True)


def numbered(folder, count):
    return write_pdf(folder / f"{count}.pdf", [(f"leaf {i + 1}", "") for i in range(count)])


def document(path, **settings):
    return {"type": "file", "file": {"file_data": data_url(path), **settings}}


def picture(path):
    return {"type": "image_url", "image_url": {"url": data_url(path)}}


def showing(*parts, **fields):
    return {"messages": [{"role": "user", "content": list(parts)}], "image_tokens": 70} | fields


def answered(*parts, **fields):
    return showing(*parts, max_tokens=1, **fields)


def prompt(server, body):
    tokens = server.post("/tokenize", body)["tokens"]
    return server.post("/detokenize", {"tokens": tokens})["prompt"]


def test_pages_are_chosen_for_a_request_or_a_part_on_every_route(sample, tmp_path):
    path = numbered(tmp_path, 300)
    whole, own = {"pdf_pages": "299-,7", "pdf_text_only": True}, {"pages": "2", "text_only": True}
    text = prompt(sample, showing(document(path), document(path, **own), **whole))
    pages = "".join(f"Page {n}:\nleaf {n}\n\n" for n in (7, 299, 300, 2))
    assert f"user\n{pages}<turn|>" in text

    url = data_url(path)
    source = {"type": "base64", "media_type": "application/pdf", "data": url.partition(",")[2]}
    for fields, part in [(whole, {}), ({}, own)]:
        chat = sample.post(CHAT, answered(document(path, **part), **fields))
        block = {"type": "document", "source": source} | part
        file = {"type": "input_file", "file_data": url} | part
        body = {"input": [{"role": "user", "content": [file]}], "max_output_tokens": 1} | fields
        assert (
            chat["usage"]["prompt_tokens"]
            == sample.post(COUNT, showing(block, **fields))["input_tokens"]
            == sample.post("/v1/responses", body)["usage"]["input_tokens"]
        )
    assert sample.refusal(CHAT, answered(document(path), pdf_pages="3-1"))["param"] == "pdf_pages"
    error = sample.refusal(CHAT, answered(document(path, pages="x")))
    assert error["param"] == "messages[0].content[0].file.pages"


def test_a_document_is_drawn_once_for_each_content_setting_and_salt(serve, drawer, tmp_path):
    server = serve(model="sample", env=drawer.env)
    two, three = document(numbered(tmp_path, 2)), document(numbered(tmp_path, 3))

    def drawn(*parts, **fields):
        before = drawer.runs()
        server.post(CHAT, answered(*parts, **fields))
        return drawer.runs() - before

    assert [drawn(two), drawn(two), drawn(three, two)] == [2, 0, 3]
    assert [drawn(two, cache_salt="b"), drawn(two, cache_salt="b")] == [2, 0]
    assert [drawn(two, image_tokens=140), drawn(two, pdf_pages="2"), drawn(two, fps=1)] == [2, 1, 0]


def test_a_hit_repeats_the_notices_under_the_parts_new_name(sample, tmp_path):
    blank = document(write_pdf(tmp_path / "a.pdf", [("hit", ""), ("", "")]), text_only=True)
    first = sample.post("/tokenize", showing(blank))["notices"]
    assert len(first) == 1 and first[0].startswith("messages[0].content[0]: there is no text")
    again = sample.post("/tokenize", showing({"type": "text", "text": "a"}, blank))["notices"]
    assert again == [first[0].replace("content[0]", "content[1]")]


def test_the_cache_gives_way_to_a_request(serve, tmp_path):
    limit = 24 << 20
    server = serve("--request-memory", limit, model="sample")
    server.post("/tokenize", showing(document(numbered(tmp_path, 6))))
    kept = server.metrics()[CACHE]
    assert kept > 6 * 432 * 336 * 3
    server.post("/tokenize", b'{"prompt": "a"}'.ljust((limit - (1 << 20)) // 4))
    assert server.metrics()[CACHE] <= 1 << 20


def test_documents_do_not_hold_up_a_picture(serve, drawer, tmp_path):
    server = serve(model="sample", env=drawer.env)
    drawer.gate.touch()
    bodies = [showing(document(numbered(tmp_path, count))) for count in (1, 2, 3)]
    with ThreadPoolExecutor(3) as pool:
        slow = [pool.submit(server.post, "/tokenize", body) for body in bodies]
        try:
            wait_until(lambda: drawer.runs() == 3)
            server.post(CHAT, answered(picture(SAMPLE / "picture.png")))
            assert not any(one.done() for one in slow)
        finally:
            drawer.gate.unlink()
        assert all(one.result()["tokens"] for one in slow)


def test_a_request_waits_for_memory_and_its_client_may_leave(serve, drawer, tmp_path):
    server = serve("--request-memory", "24M", model="sample", env=drawer.env)
    drawer.gate.touch()
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(server.post, "/tokenize", showing(document(numbered(tmp_path, 1))))
        try:
            wait_until(lambda: drawer.runs() == 1)
            held = server.metrics()[REQUESTS]
            body = showing(document(numbered(tmp_path, 2)))
            leaver = server.begin("POST", "/tokenize", body)
            wait_until(lambda: server.metrics()[REQUESTS] > held)
            leaver.close()
            server.wait_for_metric(REQUESTS, held)
            second = pool.submit(server.post, "/tokenize", body)
            wait_until(lambda: server.metrics()[REQUESTS] > held)
            assert drawer.runs() == 1
        finally:
            drawer.gate.unlink()
        assert len(first.result()["tokens"]) < len(second.result()["tokens"])


def test_of_two_that_wait_for_each_other_the_younger_is_refused(serve, drawer, tmp_path):
    server = serve("--request-memory", "30M", model="sample", env=drawer.env)
    page = document(numbered(tmp_path, 1))
    # Each holds 4 MiB for its text, and then needs 24 to draw the page.
    body = showing({"type": "text", "text": " " * 60_000}, page, image_tokens=140)
    drawer.gate.touch()
    with ThreadPoolExecutor(3) as pool:
        answers = [pool.submit(server.request, "POST", "/tokenize", showing(page))]
        try:
            wait_until(lambda: drawer.runs() == 1)
            held = server.metrics()[REQUESTS]
            for least in (held + 3_500_000, held + 7_000_000):
                answers.append(pool.submit(server.request, "POST", "/tokenize", body))
                wait_until(lambda least=least: server.metrics()[REQUESTS] > least)
        finally:
            drawer.gate.unlink()
        assert [answer.result().status for answer in answers] == [200, 200, 429]


@pytest.mark.parametrize("memory", ["32M", "20M"])  # Of the second, a decoder takes over half.
def test_large_pictures_queue_and_one_that_can_never_fit_is_refused(serve, tmp_path, memory):
    server = serve("--request-memory", memory, model="sample")
    bodies = []
    for number in range(12):  # The bodies alone count for more than there is.
        Image.effect_noise((1000, 900), 60).save(tmp_path / "a.png", compress_level=0)
        bodies.append(showing(picture(tmp_path / "a.png"), image_tokens=70 << number % 2))
    with ThreadPoolExecutor(len(bodies)) as pool:
        answers = pool.map(lambda body: server.request("POST", "/tokenize", body), bodies)
        assert [answer.body for answer in answers if answer.status != 200] == []
    Image.new("RGB", (4000, 4000)).save(tmp_path / "a.png")
    server.refusal("/tokenize", showing(picture(tmp_path / "a.png")), 413)
    server.wait_for_metric(REQUESTS, 0)


def test_what_poppler_takes_is_counted(serve, tmp_path):
    server = serve("--request-memory", "40M", model="sample")
    # A progressive JPEG is decoded whole, which nothing about its page foretells.
    Image.new("L", (7000, 7000)).save(tmp_path / "a.pdf", progressive=True)
    error = server.refusal("/tokenize", showing(document(tmp_path / "a.pdf")), 413)
    assert "--request-memory" in error["message"]
    Image.new("L", (700, 700)).save(tmp_path / "a.pdf", progressive=True)
    server.post("/tokenize", showing(document(tmp_path / "a.pdf")))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sets another process's limits")
def test_a_limit_on_the_size_of_files_fails_only_that_request(serve, tmp_path):
    server = serve(model="sample")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    small, large = numbered(tmp_path, 1), numbered(tmp_path, 300)
    for part, cause in [(document(small), "pdftoppm needs"), (document(large), "temporary copy")]:
        message = server.refusal(CHAT, answered(part))["message"]
        assert cause in message and "ulimit -f" in message
    assert "leaf 1" in prompt(server, showing(document(small, text_only=True)))
