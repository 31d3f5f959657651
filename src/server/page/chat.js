// The conversation, and the controls that act on it.

const FOLLOW_PIXELS = 48; // This near the end, the view follows a growing reply.

const message = byId("message");
const scroller = byId("scroller");

let turns = [];
let attached = [];
let session = newSession();
let running = null; // The AbortController of the reply under way.
let following = true;

// crypto.randomUUID() is missing on plain HTTP beyond localhost.
function newSession() {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((word) => word.toString(16)).join("-");
}

function showProblem(text = "") {
  byId("problem").textContent = text;
}

function report(error) {
  if (error.status !== 401) return showProblem(error.message);
  showProblem(apiKey() ? "The server refused this API key." : "This server needs an API key.");
  byId("key-form").hidden = false;
  byId("key").select();
  byId("key").focus();
}

async function showModel() {
  try {
    const model = await fetchModel(apiKey());
    byId("model").textContent = model.id;
    byId("model").title = `Holds up to ${model.max_model_len} tokens`;
    byId("key-form").hidden = true;
    showProblem();
    message.focus();
  } catch (error) {
    report(error);
  }
}

// The message being written

function fitMessage() {
  message.style.height = "auto";
  message.style.height = `${message.scrollHeight}px`;
}

function detach(attachment) {
  attached = attached.filter((other) => other !== attachment);
  attachment.discard();
  message.focus();
}

function attach(files) {
  const problems = [];
  for (const file of files) {
    try {
      const attachment = new Attachment(file, detach);
      attached.push(attachment);
      byId("attached").append(attachment.node);
      attachment.url.catch(report);
    } catch (error) {
      problems.push(error.message);
    }
  }
  showProblem(problems.join("\n"));
  message.focus();
}

// Moves the last message back into the box, ahead of whatever has been written there since.
function takeBack() {
  const turn = turns.pop();
  turn.node.remove();
  message.value = [turn.text, message.value].filter(Boolean).join("\n\n");
  attached.unshift(...turn.attachments);
  byId("attached").prepend(...turn.attachments.map((attachment) => attachment.node));
  fitMessage();
  message.focus();
}

// Replies

function setRunning(controller) {
  running = controller;
  const hadFocus = [byId("send"), byId("stop")].includes(document.activeElement);
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
  if (hadFocus) byId(running ? "stop" : "send").focus();
}

// Answers the last turn. A refusal loses nothing: the old reply, or the message, comes back.
async function answer() {
  const [turn, earlier] = [turns.at(-1), turns.slice(0, -1)];
  const [previous, reply, controller] = [turn.reply, new Reply(), new AbortController()];
  let body;
  let chunks;
  let refusal;
  setRunning(controller);
  showProblem();
  following = true;
  turn.reply = reply;
  turn.draw();
  try {
    const history = earlier.flatMap((each) => [each.question(), each.answer()]);
    body = chatBody(await Promise.all([...history, turn.question()]));
    chunks = await startChat(body, { key: apiKey(), session, signal: controller.signal });
    for await (const chunk of chunks) {
      reply.add(chunk);
      turn.drawSoon();
    }
  } catch (error) {
    reply.failed = !controller.signal.aborted;
    reply.notes.push(reply.failed ? error.message : "Stopped.");
    if (reply.failed && !chunks) refusal = new Refusal(nameFiles(error.message, body), error.status);
  }
  reply.notes = reply.notes.map((note) => nameFiles(note, body));
  if (running !== controller) return; // A new chat has begun.
  setRunning(null);
  reply.running = false;
  if (refusal && previous) turn.reply = previous;
  turn.draw();
  if (refusal && !previous) takeBack();
  if (refusal) report(refusal);
  else byId("announcer").textContent = [turn.find(".answer").innerText, ...reply.notes].join("\n");
}

// Browsers offer the clipboard's own interface only on HTTPS and localhost.
async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    const field = document.body.appendChild(element("textarea", [], { value: text }));
    field.select();
    const copied = document.execCommand("copy");
    field.remove();
    button.focus();
    if (!copied) return showProblem("The browser does not let this page copy.");
  }
  byId("announcer").textContent = "Copied.";
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1000);
}

function send() {
  if (running || (isBlank(message.value) && attached.length === 0)) return;
  const turn = new Turn(message.value.trimEnd(), attached);
  turn.find(".copy").onclick = (event) => copy(turn.reply.text, event.currentTarget);
  turn.find(".edit").onclick = takeBack;
  turn.find(".regenerate").onclick = () => {
    answer();
    byId("stop").focus();
  };
  turns.push(turn);
  byId("turns").append(turn.node);
  attached = [];
  message.value = "";
  fitMessage();
  answer();
}

function newChat() {
  running?.abort();
  setRunning(null);
  for (const turn of turns) turn.attachments.forEach((attachment) => attachment.discard());
  turns = [];
  session = newSession();
  byId("turns").replaceChildren();
  byId("announcer").textContent = "";
  showProblem();
  message.focus();
}

// Events

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  saveApiKey();
  showModel();
};
byId("stop").onclick = () => running?.abort();
byId("new-chat").onclick = newChat;
byId("attach").onclick = () => byId("picker").click();
byId("picker").onchange = ({ target }) => {
  attach(target.files);
  target.value = ""; // Or the same file could not be picked again.
};
byId("turns").onclick = ({ target }) => {
  if (target.matches(".code button")) copy(target.closest(".code").querySelector("code").textContent, target);
};

message.oninput = fitMessage;
message.onkeydown = (event) => {
  const composing = event.isComposing || event.keyCode === 229; // Safari reports only the code.
  const onPhone = matchMedia("(pointer: coarse)").matches; // Its keyboard has no Shift+Enter.
  if (event.key !== "Enter" || event.shiftKey || composing || (onPhone && !event.ctrlKey)) return;
  event.preventDefault();
  send();
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && !event.isComposing && !byId("settings").open) running?.abort();
};

// Office programs copy a picture of the selection beside its text, and the text is what was meant.
document.onpaste = (event) => {
  const { files, types } = event.clipboardData;
  if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  attach(files);
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  document.body.classList.remove("dropping");
  if (event.dataTransfer.files.length === 0) return;
  event.preventDefault();
  attach(event.dataTransfer.files);
};

// Only a move upwards lets go of the end, since a growing reply also leaves the view short of it.
let lastScrollTop = 0;
scroller.onscroll = () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  if (scrollHeight - scrollTop - clientHeight < FOLLOW_PIXELS) following = true;
  else if (scrollTop < lastScrollTop) following = false;
  lastScrollTop = scrollTop;
};
const follower = new ResizeObserver(() => {
  if (following) scroller.scrollTop = scroller.scrollHeight;
});
follower.observe(byId("turns"));
follower.observe(scroller);
// Whoever unfolds reasoning wants to read it from its start.
byId("turns").addEventListener("click", ({ target }) => {
  if (target.matches("details:not([open]) summary") && !running) following = false;
});

// The conversation is stored nowhere, so the browser asks before it goes.
window.onbeforeunload = (event) => {
  if (turns.length > 0) event.preventDefault();
};

setUpSettings();
showModel();
