"""The chat page in a browser, worked as a person works it."""

import base64
import json

from tests.server.serving import CHAT, PATIENCE

HAND_OVER = """([how, name, type, data]) => {
  const files = new DataTransfer();
  files.items.add(new File([Uint8Array.from(atob(data), (c) => c.charCodeAt(0))], name, { type }));
  const common = { bubbles: true, cancelable: true };
  document.getElementById("message").dispatchEvent(how === "drop"
    ? new DragEvent(how, { ...common, dataTransfer: files })
    : new ClipboardEvent(how, { ...common, clipboardData: files }));
}"""


def events(*deltas):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)


class ChatPage:
    def __init__(self, browser, server, **options):
        self.faults, self.requests = [], []
        self._url = server.url
        options.setdefault("viewport", {"width": 860, "height": 620})
        permissions = ["clipboard-read", "clipboard-write"]
        context = browser.new_context(permissions=permissions, reduced_motion="reduce", **options)
        context.set_default_timeout(PATIENCE * 1000)
        self.page = page = context.new_page()
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", self._note_message)
        page.on("request", self._note_request)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(server.url)
        self.message = page.get_by_label("Message", exact=True)
        self.turns = page.locator(".turn")
        self.wait_for("#model:not(:empty), #problem:not(:empty)")

    def _note_message(self, message):
        """Breaches of the policy are errors too. A refusal by the server is the page's to show."""
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.faults.append(message.text)

    def _note_request(self, request):
        if not request.url.removeprefix("blob:").startswith((self._url + "/", "data:")):
            self.faults.append(request.url)
        if request.url.endswith(CHAT):
            self.requests.append(request)

    def wait_for(self, selector):
        self.page.locator(selector).first.wait_for()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def text(self, selector):
        return self.page.locator(selector).last.text_content()

    def focus(self):
        return self.page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.id")

    def clipboard(self):
        self.wait_for("button.copied")
        return self.page.evaluate("navigator.clipboard.readText()")

    def body(self):
        return self.requests[-1].post_data_json

    def begin(self, text):
        self.message.fill(text)
        self.button("Send").click()

    def finish(self):
        self.wait_for("#send")
        return self.text(".answer") if self.turns.count() else None

    def ask(self, text):
        self.begin(text)
        return self.finish()

    def set(self, **values):
        self.button("Settings").click()
        for name, value in values.items():
            self.page.locator("#" + name.replace("_", "-")).fill(str(value))
        self.button("Done").click()

    def hand_over(self, how, path, media_type):
        """`how` is drop or paste."""
        data = base64.b64encode(path.read_bytes()).decode()
        self.page.evaluate(HAND_OVER, [how, path.name, media_type, data])

    def answer_next_with(self, body, status=200):
        """In place of the server, for what no model here can be made to say."""
        self.page.route("**" + CHAT, lambda route: route.fulfill(status=status, body=body), times=1)

    def show(self, markdown):
        self.answer_next_with(events({"content": markdown}) + "data: [DONE]\n\n")
        self.ask("Show it.")
        return self.page.locator(".answer").last
