// What the page remembers: settings in this browser, and the API key in this tab only.

const SETTINGS_NAME = "culet.settings.1"; // The number is the format's version.
const KEY_NAME = "culet.key";
const SETTING_FIELDS = ["system", "temperature", "max-tokens", "theme", "think"];

const byId = (id) => document.getElementById(id);
const valueProperty = (id) => (byId(id).type === "checkbox" ? "checked" : "value");

// Storage may be forbidden, full or damaged, and the page works without it.
function withStorage(action) {
  try {
    action();
  } catch (error) {
    console.warn("Settings are not remembered:", error);
  }
}

function applyTheme() {
  document.documentElement.dataset.theme = byId("theme").value;
}

function saveSettings() {
  const values = Object.fromEntries(SETTING_FIELDS.map((id) => [id, byId(id)[valueProperty(id)]]));
  withStorage(() => localStorage.setItem(SETTINGS_NAME, JSON.stringify(values)));
  applyTheme();
}

function setUpSettings() {
  withStorage(() => {
    byId("key").value = sessionStorage.getItem(KEY_NAME) ?? "";
    const values = JSON.parse(localStorage.getItem(SETTINGS_NAME)) ?? {};
    for (const id of SETTING_FIELDS) if (id in values) byId(id)[valueProperty(id)] = values[id];
  });
  applyTheme();
  for (const id of SETTING_FIELDS) byId(id).addEventListener("input", saveSettings);
  byId("open-settings").onclick = () => byId("settings").showModal();
}

const apiKey = () => byId("key").value.trim();
const saveApiKey = () => withStorage(() => sessionStorage.setItem(KEY_NAME, apiKey()));

// A field that is left empty is null, which leaves the choice to the server.
function chatBody(messages) {
  const number = (id) => (byId(id).value === "" ? null : byId(id).valueAsNumber);
  const system = byId("system").value.trim();
  return {
    messages: system ? [{ role: "system", content: system }, ...messages] : messages,
    temperature: number("temperature"),
    max_tokens: number("max-tokens"),
    chat_template_kwargs: { enable_thinking: byId("think").checked },
  };
}
