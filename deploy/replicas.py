#!/usr/bin/env python3
"""Starts replicas of `culet serve` behind vllm-router or HAProxy, and keeps them running.

    deploy/replicas.py -n 2 -- -m sample --memory 1G

What follows `--` goes to each replica, with {i} replaced by its number. The router's address is
printed once it answers. SIGTERM or Ctrl-C lets accepted requests end; a second one drops them.
"""

import argparse
import http.client
import ipaddress
import itertools
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.1
RESTART_SECONDS = 2.0
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

Process = subprocess.Popen[bytes]


class Failure(Exception):
    pass


def say(text: str) -> None:
    sys.stderr.write(f"replicas: {text}\n")


def spawn(command: list[str], stdout: int, cpus: list[int] | None = None) -> Process:
    """In a session of its own, so that Ctrl-C reaches it only through this script."""
    pin = (lambda: os.sched_setaffinity(0, cpus)) if cpus else None
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=stdout, start_new_session=True, preexec_fn=pin
    )


def usable_cores() -> list[list[int]]:
    """Each core's hardware threads, socket by socket. Empty where processes cannot be pinned."""
    if not hasattr(os, "sched_getaffinity"):
        return []
    cores: dict[tuple[int, ...], list[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
        try:
            place = [int((folder / f"{n}_id").read_text()) for n in ("physical_package", "core")]
        except OSError:
            place = [0, cpu]
        cores.setdefault(tuple(place), []).append(cpu)
    return [cores[place] for place in sorted(cores)]


def share_cores(cores: list[list[int]], count: int) -> list[list[int]]:
    """Neighbouring cores for each replica; with too few, they take turns at single ones."""
    if len(cores) < count:
        return [cores[i % len(cores)] if cores else [] for i in range(count)]
    shares = [cores[i * len(cores) // count : (i + 1) * len(cores) // count] for i in range(count)]
    return [[cpu for core in share for cpu in core] for share in shares]


class Replica:
    def __init__(self, number: int, culet: str, options: list[str], cpus: list[int]) -> None:
        self.number = number
        self.port = 0  # Any at first, and then the one that the router knows.
        self.ready = False
        self._command = [culet, "serve", *(o.replace("{i}", str(number)) for o in options)]
        self._cpus = cpus
        self._restart_at: float | None = None
        self._start()

    def _start(self) -> None:
        address = ["--host", LOOPBACK, "--port", str(self.port)]
        self.process = spawn(self._command + address, subprocess.PIPE, self._cpus)
        self.ready, self._restart_at = False, None

    def tend(self) -> None:
        """Notes that it has become ready, or starts it again if it has ended."""
        output, status = self.process.stdout, self.process.poll()
        assert output
        if status is None:
            if not self.ready and select.select([output], [], [], 0)[0]:
                if url := output.readline().decode().strip():
                    self.port, self.ready = int(url.rpartition(":")[2]), True
                    say(f"replica {self.number} is process {self.process.pid} at {url}")
        elif not self.port:
            raise Failure(f"replica {self.number} could not start (status {status})")
        elif self._restart_at is None:
            say(f"replica {self.number} ended with status {status}; starting it again")
            output.close()
            self._restart_at = time.monotonic() + RESTART_SECONDS
        elif time.monotonic() >= self._restart_at:
            self._start()


def claimable_port(host: str, port: int) -> int:
    """Checks that the port is free, since HAProxy would share it silently. 0 takes any."""
    try:
        with socket.create_server((host, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise Failure(f"cannot listen on {host} port {port}: {error.strerror}") from error


def vllm_router_options(host: str, port: int, replicas: list[str]) -> list[str]:
    metrics_port = claimable_port(LOOPBACK, 0)
    say(f"the router's metrics are at http://{LOOPBACK}:{metrics_port}/metrics")
    return [
        *("--host", host, "--port", str(port), "--log-level", "error"),
        *("--prometheus-host", LOOPBACK, "--prometheus-port", str(metrics_port)),
        *("--worker-urls", *(f"http://{address}" for address in replicas)),
        *("--policy", "cache_aware", "--worker-startup-check-interval", "1"),
        # The health check alone takes a replica out and brings it back, and the retries outlast it.
        *("--health-check-interval-secs", "1", "--disable-circuit-breaker"),
        *("--health-failure-threshold", "1", "--health-success-threshold", "1"),
        *("--retry-max-retries", "10", "--retry-initial-backoff-ms", "200"),
    ]


def haproxy_options(host: str, port: int, replicas: list[str], folder: Path) -> list[str]:
    text = (HERE / "haproxy.cfg").read_text()
    text = re.sub(r"(?m)^(    stats socket) \S+", rf'\1 "{folder}/haproxy.sock"', text)
    text = re.sub(r"(?m)^(    bind) \S+", rf"\1 {host}:{port}", text)
    text = re.sub(r"(?m)^    server .*\n", "", text)
    text += "".join(f"    server replica{i} {address}\n" for i, address in enumerate(replicas))
    (folder / "haproxy.cfg").write_text(text)
    say(f"HAProxy takes commands at {folder}/haproxy.sock")
    return ["-db", "-f", str(folder / "haproxy.cfg")]


def is_healthy(host: str, port: int) -> bool:
    connection = http.client.HTTPConnection(host, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def is_open_to_others(host: str, options: list[str]) -> bool:
    """The replicas cannot warn of it, since they listen on loopback."""
    has_key = bool(os.environ.get("CULET_API_KEY")) or "--api-key" in option_values(options)
    return not has_key and not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback


class Fleet:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self._replicas: list[Replica] = []
        self._router: Process | None = None
        self._stop_signals = 0
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._count_signal)

    def _count_signal(self, number: int, _: object) -> None:
        if number != signal.SIGHUP or not self._stop_signals:  # A closing terminal may send two.
            self._stop_signals += 1

    def _tend_until(self, condition: Callable[[], bool]) -> bool:
        """False if a signal came first."""
        while not self._stop_signals:
            for replica in self._replicas:
                replica.tend()
            if self._router and (status := self._router.poll()) is not None:
                raise Failure(f"the router ended with status {status}")
            if condition():
                return True
            time.sleep(POLL_SECONDS)
        return False

    def run(self, folder: Path) -> None:
        arguments = self._arguments
        host = arguments.host
        claimable_port(host, arguments.port)
        if arguments.count and is_open_to_others(host, arguments.options):
            say(f"whoever can reach {host} may use the model; CULET_API_KEY restricts that")
        # One after another, so that a model is downloaded once.
        for number, cpus in enumerate(share_cores(usable_cores(), arguments.count)):
            self._replicas.append(Replica(number, arguments.culet, arguments.options, cpus))
            if not self._tend_until(lambda: self._replicas[-1].ready):
                return

        addresses = [f"{LOOPBACK}:{replica.port}" for replica in self._replicas] + arguments.remote
        port = claimable_port(host, arguments.port)
        if arguments.router == "haproxy":
            options = haproxy_options(host, port, addresses, folder)
        else:
            options = vllm_router_options(host, port, addresses)
        self._router = spawn([arguments.router, *options], sys.stderr.fileno())
        if self._tend_until(lambda: is_healthy(LOOPBACK if host == "0.0.0.0" else host, port)):
            print(f"http://{host}:{port}", flush=True)
            self._tend_until(lambda: False)

    def stop(self) -> None:
        """The router first, which needs the replicas until its last request has ended."""
        if self._router:
            gently = signal.SIGUSR1 if self._arguments.router == "haproxy" else signal.SIGTERM
            self._end([self._router], gently)
        self._end([replica.process for replica in self._replicas], signal.SIGTERM)
        # Python drops its handlers as it exits, and a late signal would then change the status.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)

    def _end(self, processes: list[Process], gently: signal.Signals) -> None:
        for process in processes:
            process.send_signal(gently)
        while running := [process for process in processes if process.poll() is None]:
            if self._stop_signals > 1:
                for process in running:
                    process.kill()
            time.sleep(POLL_SECONDS)


def host_and_port(text: str) -> str:
    if not (match := re.fullmatch(r"(?:http://)?([\w.-]+:\d+)/?", text)):
        raise argparse.ArgumentTypeError(f"expected HOST:PORT, not '{text}'")
    return match[1]


def option_values(words: list[str]) -> dict[str, str]:
    """Each word with what follows it, after an equals sign or as the next word."""
    values = {}
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        name, equals, value = word.partition("=")
        values[name] = value if equals else following
    return values


def parse_arguments() -> argparse.Namespace:
    built = HERE.parent / "build/culet"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-n", "--count", type=int, default=2, help="replicas on this machine (default: 2)")
    add("--router", choices=["vllm-router", "haproxy"], default="vllm-router")
    add("--host", default=LOOPBACK, help="the router's IPv4 address (default: 127.0.0.1)")
    add("--port", type=int, default=8080, help="its port (default: 8080; 0 takes a free one)")
    add(
        "--remote",
        type=host_and_port,
        action="append",
        default=[],
        metavar="HOST:PORT",
        help="a replica that runs elsewhere; may be repeated",
    )
    add("--culet", default=str(built) if built.exists() else "culet", help="the binary")
    add("options", nargs="*", metavar="-- OPTION", help="for `culet serve`")
    arguments = parser.parse_args()

    given = option_values(arguments.options)
    if arguments.count < (0 if arguments.remote else 1):
        parser.error("-n must be at least 1, or 0 with --remote")
    if not 0 <= arguments.port < 2**16:
        parser.error(f"--port must be from 0 to 65535, not {arguments.port}")
    if given.keys() & {"--host", "--port"}:
        parser.error("--host and --port are the router's: put them before --")
    if arguments.count > 1 and "--memory" not in given:
        parser.error("add --memory SIZE after --, or each replica counts on all free memory")
    if arguments.count > 1 and "{i}" not in given.get("--cache-dir", "{i}"):
        parser.error("each replica needs a --cache-dir of its own: put {i} in its name")
    for program, remedy in [
        (arguments.router, "install it as docs/fleet.md says, or choose another with --router"),
        (arguments.culet if arguments.count else None, "build it with ./run, or give --culet"),
    ]:
        if program and not shutil.which(program):
            parser.error(f"cannot find {program}: {remedy}")
    return arguments


def main() -> int:
    fleet = Fleet(parse_arguments())
    with tempfile.TemporaryDirectory(prefix="culet-") as folder:
        try:
            fleet.run(Path(folder))
        except (Failure, OSError) as error:
            say(str(error))
            return 1
        finally:
            fleet.stop()
    return 0


if __name__ == "__main__":
    sys.exit(main())
