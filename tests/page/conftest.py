import shutil

import pytest

from tests.page.chat_page import ChatPage
from tests.server.conftest import noise, sample, saying, scripted, serve, tiny  # noqa: F401
from tests.server.serving import PATIENCE

OFFLINE = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip(
        "playwright.sync_api", reason="needs Playwright, which ./test --full installs"
    )
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if not path:
        pytest.skip("needs Chromium, which ./test --full installs on Debian")
    playwright.expect.set_options(timeout=PATIENCE * 1000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a server's page. No test may end with a script error or a request to elsewhere."""
    chats = []

    def open_page(server, **options):
        chats.append(ChatPage(browser, server, **options))
        return chats[-1]

    yield open_page
    for chat in chats:
        chat.page.context.close()
    assert [fault for chat in chats for fault in chat.faults] == []
