"""./run, copied into a toy project, with stand-ins for the package manager."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytestmark = [
    pytest.mark.heavy,  # Nothing here is compiled with the sanitizers.
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux: the stand-ins imitate apt"),
]

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(toy LANGUAGES NONE)
add_custom_command(OUTPUT ${PROJECT_BINARY_DIR}/done DEPENDS src/program
                   COMMAND sh -n ${PROJECT_SOURCE_DIR}/src/program
                   COMMAND install ${PROJECT_SOURCE_DIR}/src/program culet
                   COMMAND touch done
                   COMMAND echo built >> ${PROJECT_SOURCE_DIR}/log)
add_custom_target(culet DEPENDS ${PROJECT_BINARY_DIR}/done)
"""
PROGRAM = '#!/bin/sh\npwd\nprintf "%s\\n" "$@"\ncat\nexit 7\n'
STAND_INS = {
    # VERSIONS has words PACKAGE=VERSION. Any other package is new enough.
    "version-of": 'v=99; for w in $VERSIONS; do [ "${w%=*}" != "$1" ] || v=${w#*=}; done; echo $v',
    "dpkg-query": """
        case " $MISSING " in *" $4 "*) exit 1;; esac
        case $3 in *Version*) version-of "$4";; *) echo install ok installed;; esac""",
    "apt-cache": """
        if [ -n "$NO_LISTS" ] && ! grep -qs update "$LOG"; then exit; fi
        printf '%s:\\n  Installed: (none)\\n  Candidate: %s\\n' "$2" "$(version-of "$2")" """,
    "apt-get": 'echo chatter; cat >/dev/null; echo "apt-get $*" >>"$LOG"',
    "id": 'echo "${USER_ID-0}"',
    "sudo": '[ "$1" = -n ] && [ -n "${SUDO_WORKS-}" ] && shift && exec "$@"',
}
UBUNTU_22_04 = (
    "g++=4:11.2.0-1ubuntu1 cmake=3.22.1-1ubuntu1.22.04.2 nlohmann-json3-dev=3.10.5-2 "
    "libavformat-dev=7:4.4.2-0ubuntu0.22.04.1 libtiff-dev=4.3.0-6ubuntu0.10"
)
DEBIAN_12 = (
    "g++=4:12.2.0-3 cmake=3.25.1-1 nlohmann-json3-dev=3.11.2-2 "
    "libavformat-dev=7:5.1.6-0+deb12u1 libtiff-dev=4.5.0-6+deb12u2"
)
TOOLS = "g++ cmake nlohmann-json3-dev libavformat-dev libtiff-dev"

needs_dpkg = pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg to compare versions")


class Checkout:
    def __init__(self, folder):
        self.root = folder / "a checkout"
        self.elsewhere = folder
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        shutil.copy(ROOT / "run", self.root)
        for name in ("src", "cmake", "bin"):
            (self.root / name).mkdir()
        (self.root / "CMakeLists.txt").write_text(PROJECT)
        (self.root / "src/program").write_text(PROGRAM)
        for name, text in STAND_INS.items():
            self.stand_in(name, text)

    def stand_in(self, name, text):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.root / "bin" / name).chmod(0o755)

    def start(self, *arguments, script=None, **variables):
        path = f"{self.root}/bin:{os.environ['PATH']}"
        own = {"PATH": path, "CXX": "c++", "LOG": str(self.root / "log")}
        return subprocess.Popen(
            [script or self.root / "run", *arguments],
            cwd=self.elsewhere,
            env={**os.environ, **own, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate("input", timeout=120)
        return process.returncode, stdout, stderr

    def log(self):
        return (self.root / "log").read_text().splitlines()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.mark.parametrize("user", [{}, {"USER_ID": "1000", "SUDO_WORKS": "1"}])
def test_set_up_leaves_folder_arguments_input_output_and_status_alone(checkout, user):
    status, stdout, stderr = checkout.run("two words", "", MISSING="libfmt-dev", **user)
    assert (status, stdout) == (7, f"{checkout.elsewhere}\ntwo words\n\ninput"), stderr
    assert checkout.log()[1].endswith("install -y --no-install-recommends libfmt-dev")


def test_without_root_the_command_is_printed(checkout):
    status, stdout, stderr = checkout.run(MISSING="libfmt-dev", USER_ID="1000")
    assert (status, stdout) == (1, "")
    assert "sudo apt-get install -y --no-install-recommends libfmt-dev" in stderr
    assert not (checkout.root / "log").exists()


@needs_dpkg
@pytest.mark.parametrize(
    "state",
    [
        {"MISSING": TOOLS},
        {"MISSING": TOOLS, "NO_LISTS": "1"},
        {"MISSING": TOOLS, "USER_ID": "1000"},
        {"MISSING": "libfmt-dev"},
        {},
    ],
)
def test_an_old_system_is_refused_before_anything_is_installed(checkout, state):
    (checkout.root / "log").touch()
    status, stdout, stderr = checkout.run(VERSIONS=UBUNTU_22_04, **state)
    assert (status, stdout) == (1, "")
    assert "cmake is 3.22.1, and must be 3.25 or later" in stderr
    assert "libavformat-dev is 4.4.2, and must be 5.1 or later" in stderr
    assert "Debian 12 or later, Ubuntu 24.04 or later" in stderr
    assert "apt-get install" not in stderr
    assert all(line.endswith(" update") for line in checkout.log())


@needs_dpkg
def test_the_oldest_supported_system_is_set_up_from_nothing(checkout):
    assert checkout.run(VERSIONS=DEBIAN_12, MISSING=TOOLS, NO_LISTS="1")[0] == 7
    update, install, built = checkout.log()
    assert (update.split()[-1], built) == ("update", "built")
    assert set(TOOLS.split()) < set(install.split())


def test_windows_is_sent_to_wsl(checkout):
    checkout.stand_in("uname", "echo MINGW64_NT-10.0")
    status, _, stderr = checkout.run(MISSING="libfmt-dev")
    assert status == 1
    assert "Windows needs WSL2" in stderr
    assert not (checkout.root / "log").exists()


def test_poppler_is_installed(checkout):
    assert checkout.run(MISSING="poppler-utils")[0] == 7
    assert checkout.log()[1].endswith("install -y --no-install-recommends poppler-utils")


def test_poppler_does_not_stop_a_user_who_cannot_install_it(checkout):
    status, _, stderr = checkout.run(MISSING="poppler-utils", USER_ID="1000")
    assert status == 7
    assert "sudo apt-get install -y --no-install-recommends poppler-utils" in stderr


def test_nothing_is_done_again_until_a_source_changes(checkout):
    checkout.run()
    link = checkout.elsewhere / "link"
    link.symlink_to("a checkout/run")
    assert checkout.run(script=link)[::2] == (7, "")
    (checkout.root / "src/program").write_text("#!/bin/sh\necho changed\n")
    assert checkout.run()[:2] == (0, "changed\n")
    assert checkout.log() == ["built", "built"]


def test_a_failed_build_never_runs_the_old_binary(checkout):
    checkout.run()
    (checkout.root / "src/program").write_text("#!/bin/sh\nif\n")
    for _ in range(2):
        assert checkout.run()[:2] == (1, "")


def test_two_at_once_build_once(checkout):
    processes = [checkout.start() for _ in range(2)]
    messages = "".join(process.communicate("", timeout=120)[1] for process in processes)
    assert [process.returncode for process in processes] == [7, 7], messages
    assert messages.count("building") == 1


def test_a_moved_checkout_builds_again(checkout):
    checkout.run()
    checkout.root = checkout.root.rename(checkout.elsewhere / "moved")
    (checkout.root / "src/program").write_text("#!/bin/sh\necho moved\n")
    assert checkout.run()[:2] == (0, "moved\n")


def test_a_homebrew_upgrade_configures_afresh(checkout):
    link = checkout.elsewhere / "opt/ffmpeg"
    link.parent.mkdir()
    link.symlink_to("../Cellar/ffmpeg/8.0")
    checkout.stand_in("uname", "echo Darwin")
    checkout.stand_in("brew", f'[ "$1" != --prefix ] || echo "{checkout.elsewhere}"')
    assert checkout.run()[0] == 7
    assert checkout.run()[::2] == (7, "")
    cache = checkout.root / "build/CMakeCache.txt"
    cache.write_text(cache.read_text() + "ffmpeg_LIBDIR:INTERNAL=Cellar/ffmpeg/8.0/lib\n")
    link.unlink()
    link.symlink_to("../Cellar/ffmpeg/9.0")
    assert checkout.run()[0] == 7
    assert "ffmpeg/8.0" not in cache.read_text()
