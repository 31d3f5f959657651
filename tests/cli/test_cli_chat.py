import re
import subprocess

import pytest

STATISTICS = r"\[prompt: (\d+) tokens(?: \((\d+) cached\))?[^\]]*\]"
LONG = "the quick brown fox " * 8  # Several windows.


@pytest.fixture
def agreeable(scripted):
    return scripted("o", "k", "<turn|>")


@pytest.fixture
def length(culet, model, json_file):
    """The length of the prompt in which user and model take turns to say `texts`."""

    def count(*texts, options=()):
        messages = [
            {"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(texts)
        ]
        request = json_file({"messages": messages})
        return len(culet.json("tokenize", "-m", model, "--request", request, *options)["ids"])

    return count


def prompt_lengths(stderr):
    return [int(total) for total, _ in re.findall(STATISTICS, stderr)]


def say(child, keys):
    """Types at the next prompt, and returns the turn's counts of prompt and cached tokens."""
    child.expect_exact("> ")
    child.send(keys + "\r")
    child.expect(STATISTICS)
    return int(child.match[1]), int(child.match[2] or 0)


@pytest.mark.parametrize("name", ["e-tiny-gguf", "unified-tiny-bf16"])
def test_a_cached_turn_equals_a_cold_one(culet, tiny, json_file, name):
    options = ("-m", tiny(name), "-n", 40, "--ignore-eos", "--seed", 1)
    messages, expected = [], ""
    for text in (LONG.strip(), "and then", "why"):
        messages.append({"role": "user", "content": text})
        call = ("generate", *options, "--request", json_file({"messages": messages}))
        expected += culet.run(*call).stdout
        messages.append({"role": "assistant", "content": culet.json(*call)["text"]})
    done = culet.run("chat", *options, stdin=f"{LONG}\nand then\nwhy\n".encode())
    assert done.stdout == expected
    first, second, third = re.findall(STATISTICS, done.stderr)
    assert int(second[1]) >= int(first[0]) - 24
    assert int(third[1]) >= int(second[0]) - 24


def test_commands(culet, agreeable, length):
    lines = b"a\n\n/help\nb\n/clear\nc\n/clear\n/think\nd\n/think off\n/etc/hosts\n/exit\ne\n"
    done = culet.run("chat", "-m", agreeable, stdin=lines)
    assert done.stdout == "ok\n" * 5
    assert prompt_lengths(done.stderr) == [
        length("a"),
        length("a", "ok", "b"),
        length("c"),
        length("d", options=["--think"]),
        length("d", "ok", "/etc/hosts"),
    ]


@pytest.mark.parametrize("typed", ["a\\\n\\\nb\n", '"""a\n\nb"""\n', '"""\r\na\r\n\r\nb\r\n"""'])
def test_several_lines_make_one_message(culet, agreeable, length, typed):
    done = culet.run("chat", "-m", agreeable, stdin=typed.encode())
    assert prompt_lengths(done.stderr) == [length("a\n\nb")]


def test_a_failed_turn_loses_nothing(culet, agreeable, length):
    lines = f"a\n{LONG}\n/oops\nb\n".encode()
    done = culet.run("chat", "-m", agreeable, "--context", 60, stdin=lines, status=1)
    assert done.stderr.count("error") == 2
    assert prompt_lengths(done.stderr) == [length("a"), length("a", "ok", "b")]


def test_a_piped_turn_that_is_not_utf8_is_refused_by_its_line(culet, agreeable):
    error = culet.run("chat", "-m", agreeable, stdin=b"a\nb\ncaf\xe9\n", status=1).stderr
    assert "standard input: line 3 is not UTF-8" in error


def test_turns_may_come_from_a_utf16_file(culet, agreeable, length, tmp_path):
    (tmp_path / "turns.txt").write_bytes("é\r\nb\r\n".encode("utf-16"))
    with open("turns.txt", "rb") as turns:
        call = [culet.binary, "chat", "-m", agreeable]
        done = subprocess.run(call, stdin=turns, capture_output=True, text=True, check=True)
    assert prompt_lengths(done.stderr) == [length("é"), length("é", "ok", "b")]


def test_editing_history_and_pasting(on_terminal, agreeable, length, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    child = on_terminal("chat", "-m", agreeable)
    said = ["世 b"]
    assert say(child, "世 xyz\x7f\x7f\x7fb")[0] == length(*said)
    said += ["ok", "世 b"]
    assert say(child, "\x1b[A")[0] == length(*said)
    said += ["ok", "one\n\ttwo\nthree"]
    assert say(child, "\x1b[200~one\r\ttwo\r\x1b[201~three")[0] == length(*said)
    child.expect_exact("> ")
    child.sendeof()
    child.read()
    assert child.wait() == 0


def test_ctrl_c_at_the_prompt_drops_the_line(on_terminal, agreeable, length):
    child = on_terminal("chat", "-m", agreeable)
    child.expect_exact("> ")
    child.send("never mind")
    child.expect_exact("mind")
    child.sendintr()
    assert say(child, "a")[0] == length("a")


def test_resizing_the_terminal_keeps_the_line(on_terminal, agreeable, length):
    child = on_terminal("chat", "-m", agreeable)
    child.expect_exact("> ")
    child.send("before")
    child.expect_exact("before")
    child.setwinsize(30, 100)
    child.send(" after\r")
    child.expect(STATISTICS)
    assert int(child.match[1]) == length("before after")


def test_ctrl_c_stops_a_reply_and_keeps_the_cache(on_terminal, scripted, length):
    child = on_terminal("chat", "-m", scripted("q", "z"), "--ignore-eos")
    counts = []
    for text in (LONG, "go on"):
        child.expect_exact("> ")
        child.sendline(text)
        child.expect_exact("qzqz")
        child.sendintr()
        child.expect_exact("interrupted")
        child.expect(STATISTICS)
        counts.append((int(child.match[1]), int(child.match[2] or 0)))
    assert counts[0] == (length(LONG), 0)
    assert counts[1][0] >= length(LONG, "qzqz", "go on")
    assert counts[1][1] >= length(LONG)
