"""Running the programs that are measured."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

_ERROR_LINES = 8
_MAXRSS_PER_MIB = 1 << 20 if sys.platform == "darwin" else 1 << 10


class BenchError(Exception):
    """A failure whose message is for the user."""


def finish_writing() -> None:
    """Waits until new models and packed copies are on disk, so that writing is not timed."""
    os.sync()


@dataclass(frozen=True)
class Finished:
    output: str
    errors: str
    peak_mib: float  # The kernel's figure for the resident memory.
    result_seconds: float  # From the start to the last JSON object's end; leaves out the exit.


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Finished:
    """Runs in an empty folder, since some peers leave a log there: paths must be absolute."""
    words = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        with subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env={**os.environ, **(environment or {})},
        ) as child:
            assert child.stdout is not None
            try:
                output, result_time = _read_all(child.stdout.fileno())
                _, status, usage = os.wait4(child.pid, 0)
            except BaseException:
                child.kill()
                raise
            child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        errors = log.read().decode(errors="replace")
    if child.returncode != 0:
        tail = "\n".join(errors.splitlines()[-_ERROR_LINES:])
        raise BenchError(f"{shlex.join(words)} ended with status {child.returncode}:\n{tail}")
    return Finished(output, errors, usage.ru_maxrss / _MAXRSS_PER_MIB, result_time - start)


def _read_all(descriptor: int) -> tuple[str, float]:
    """Returns the text, and the time at which its last closing brace came."""
    data = b""
    result_time = time.perf_counter()
    while chunk := os.read(descriptor, 1 << 16):
        data += chunk
        if b"}" in chunk:
            result_time = time.perf_counter()
    return data.decode(errors="replace"), result_time


@contextmanager
def one_core_taken() -> Iterator[None]:
    """Keeps a busy loop running, which also ends if this process is killed."""
    loop = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-c", loop]) as child:
        try:
            if sys.platform == "linux":
                os.sched_setaffinity(child.pid, {min(os.sched_getaffinity(0))})
            yield
        finally:
            child.kill()


def existing_path(text: str) -> Path:
    """An argparse type."""
    path = Path(text).expanduser().absolute()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


def positive(text: str) -> int:
    """An argparse type."""
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but got {text!r}")
    return int(text)


def run_main(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
