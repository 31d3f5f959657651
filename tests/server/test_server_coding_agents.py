"""The real Claude Code and Codex, with the settings of docs/agents.md, on a scripted model."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.cli.scripted_model import edit_json
from tests.server.serving import ROOT

pytestmark = pytest.mark.slow

PROGRAMS = ROOT / ".cache/agents"
# With its own process ids, nothing that an agent starts outlives the test.
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
CONTEXT = 131072  # As in the docs.
NOTE, ANSWER = "The lantern is green.", "I have read the note."


def documented(title):
    """The block of code under a bold title."""
    page = (ROOT / "docs/agents.md").read_text()
    return re.search(rf"\*\*{title}\*\*.*?```\w+\n(.*?)```", page, re.DOTALL)[1]


def program(path):
    if not (PROGRAMS / path).exists():
        pytest.skip("needs Claude Code and Codex, which ./test --full installs on Linux")
    return str(PROGRAMS / path)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def round_trip(culet, scripted, home, tmp_path):
    """Runs an agent whose model makes one call, and answers once a request holds `mark`."""
    if not shutil.which("unshare"):
        pytest.skip("needs hardware: a Linux machine with unshare")
    trial = subprocess.run([*ISOLATE, "true"], capture_output=True, text=True, check=False)
    if trial.returncode != 0:
        pytest.skip(f"needs hardware: a kernel that grants namespaces ({trial.stderr.strip()})")

    def model(*texts):
        folder = scripted(*texts)
        text_config = json.loads((folder / "config.json").read_text())["text_config"]
        longer = text_config | {"max_position_embeddings": CONTEXT}
        edit_json(folder / "config.json", text_config=longer)
        return str(folder)

    def run(command, environment, opening, argument, mark, thinks):
        folder = tmp_path / "project"
        folder.mkdir()
        (folder / "note.txt").write_text(NOTE)
        call = ["<|tool_call>", f"call:{opening}", '<|"|>', argument, '<|"|>', "}"]
        call += ["<tool_call|>", "<|tool_response>"]
        thought = ["Let me see.", "<channel|>"] if thinks else []  # The prompt has opened it.
        own = {"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(home), "SHELL": "/bin/bash"}
        plan = {
            "culet": str(culet.binary),
            "models": [model(*call), model(*thought, ANSWER, "<turn|>")],
            "result_mark": mark,
            "command": command,
            "environment": own | environment,
            "folder": str(folder),
        }
        done = subprocess.run(
            [*ISOLATE, sys.executable, "-m", "tests.server.isolated_agent"],
            input=json.dumps(plan),
            cwd=ROOT,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        ending = json.loads(done.stdout)
        posts = [one for one in ending["exchanges"] if one["method"] == "POST"]
        assert [one["reply"] for one in posts if one["status"] != 200] == []
        assert ending["status"] == 0, ending["output"] + ending["errors"]
        assert [mark in one["request"] for one in posts] == [False, True]
        return ending["output"]

    return run


@pytest.mark.parametrize(
    "call",
    [
        ("Bash{command:", "cat note.txt", NOTE),
        ("ToolSearch{max_results:1,query:", "select:NotebookEdit", '"type":"tool_reference"'),
    ],
    ids=["shell", "deferred tool"],
)
def test_claude_code_runs_a_tool_and_knows_the_context(round_trip, call):
    *settings, name = shlex.split(documented("Claude Code").replace("\\\n", ""))
    assert name == "claude"
    quiet = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER"]
    environment = dict(one.split("=", 1) for one in settings) | dict.fromkeys(quiet, "1")
    command = [program("claude_agent_sdk/_bundled/claude"), "--print", "Read the note."]
    command += ["--output-format", "json", "--allowedTools", "Bash(cat note.txt)"]
    report = json.loads(round_trip(command, environment, *call, thinks=True))
    assert report["result"] == ANSWER
    assert report["modelUsage"]["gemma"]["contextWindow"] == CONTEXT


def test_codex_runs_a_tool_and_knows_the_context(round_trip, home):
    settings = documented("Codex")
    assert tomllib.loads(settings)["model_context_window"] == CONTEXT
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(settings)
    command = [program("codex_cli_bin/bin/codex"), "exec", "--skip-git-repo-check"]
    for quiet in ["analytics.enabled", "feedback.enabled", "check_for_update_on_startup"]:
        command += ["--config", f"{quiet}=false"]
    call = ("exec_command{cmd:", "cat note.txt", NOTE)
    assert round_trip([*command, "Read the note."], {}, *call, thinks=False).strip() == ANSWER
    [session] = (home / ".codex/sessions").rglob("*.jsonl")
    [window] = set(re.findall(r'"model_context_window":(\d+)', session.read_text()))
    assert 0.9 * CONTEXT < int(window) <= CONTEXT  # It keeps a margin.
