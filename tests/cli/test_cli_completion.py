"""The completions, run by the shells themselves."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pexpect
import pytest

CASES = [
    ("gene", "generate"),
    ("generate --json-s", "--json-schema"),
    ("generate --precision e", "exact"),
    ("chat -m sam", "sample"),
    ("generate --image pho", "photo.png"),
    ("transcribe pho", "photo.png"),
    ("completion z", "zsh"),
]


@pytest.fixture
def script(culet):
    def write(shell):
        if not shutil.which(shell):
            pytest.skip(f"needs {shell}")
        Path("photo.png").touch()
        Path("script").write_text(culet.run("completion", shell).stdout)

    return write


def bash_offers(line):
    words = ["culet", *line.split(" ")]
    program = f"""source ./script; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        _culet; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", program], text=True).split()


def test_bash(script):
    script("bash")
    for line, word in [*CASES, ("generate --precision = e", "exact")]:
        assert bash_offers(line) == [word]
    assert bash_offers("generate --seed ") == []


def test_every_command_offers_the_options_of_its_help_and_has_an_example(culet, script):
    script("bash")
    commands = re.findall(r"^  (\w+)  ", culet.run("--help").stdout, re.M)
    assert bash_offers("") == [*commands, "--help", "--version"]
    for command in commands:
        text = culet.run(command, "--help").stdout
        options = re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.M)
        assert set(bash_offers(f"{command} --")) == set(options)
        examples = re.findall(rf"^  (?:.*\| )?(?:\S+=\S+ )?culet {command}\b(.*)", text, re.M)
        assert examples, command
        assert set(re.findall(r"(?<!\S)--[\w-]+", " ".join(examples))) <= set(options)


@pytest.mark.slow
def test_fish(script):
    script("fish")
    for line, word in CASES:
        program = f"function culet; end; source ./script; complete -C 'culet {line}'"
        offers = subprocess.check_output(["fish", "--no-config", "-c", program], text=True)
        assert [offer.split("\t")[0] for offer in offers.splitlines()] == [word]


@pytest.mark.slow
def test_zsh(script):
    script("zsh")
    shell = pexpect.spawn("zsh", ["-f"], encoding="utf-8", timeout=60)
    shell.sendline('autoload compinit; compinit -uD; source ./script; culet() { echo "<$@[-1]>" }')
    for line, word in CASES:
        shell.sendline(f"culet {line}\t")
        shell.expect(r"<([\w.-]+)>")
        assert shell.match[1] == word
    shell.close(force=True)
