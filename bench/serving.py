"""Times `culet serve` beside llama-server: many clients, a next turn, and a stream's stalls."""

import argparse
import base64
import http.client
import itertools
import json
import random
import shlex
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

from bench.culet import Culet, Json, add_culet_options
from bench.markdown import figure, table
from bench.process import BenchError, existing_path, finish_writing, positive, run_main
from bench.results import CULET
from bench.servers import serving

_PEER = "llama-server"
_ROWS = ("clients", "turn", "stall")
_NEW_TOKENS = 64  # Of a next turn: the model's answer and the user's message.
_STREAM_TOKENS = 4096  # More than a stream writes during a prefill.
_PADDING = 256

Figures = dict[str, float]
Samples = dict[str, dict[str, list[float]]]  # By what was measured, and by engine.


class Client:
    """Sends random token ids, which are the same for each engine and never repeat."""

    def __init__(self, port: int, vocabulary: int) -> None:
        self._port = port
        self._random = random.Random(0)
        self._text_ids = range(vocabulary * 7 // 10, vocabulary * 9 // 10)

    def ids(self, count: int) -> list[int]:
        return self._random.choices(self._text_ids, k=count)

    def seconds(self, prompt: list[int], output: int) -> float:
        start = time.perf_counter()
        with self._complete(prompt, output, {}) as response:
            usage = json.load(response)["usage"]
        if (usage["prompt_tokens"], usage["completion_tokens"]) != (len(prompt), output):
            raise BenchError(f"asked for {len(prompt)} + {output} tokens, but the usage is {usage}")
        return time.perf_counter() - start

    def look(self, image: Path) -> float:
        url = "data:;base64," + base64.b64encode(image.read_bytes()).decode()
        content = [{"type": "image_url", "image_url": {"url": url}}]
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
        start = time.perf_counter()
        with self._post("/v1/chat/completions", body):
            return time.perf_counter() - start

    def token_times(self, prompt: list[int]) -> Generator[float, None, None]:
        with self._complete(prompt, _STREAM_TOKENS, {"stream": True}) as response:
            yield from (time.perf_counter() for line in response if line.startswith(b"data: {"))

    def _complete(
        self, prompt: list[int], output: int, fields: Json
    ) -> AbstractContextManager[http.client.HTTPResponse]:
        body: Json = {"prompt": prompt, "max_tokens": output, "ignore_eos": True, "temperature": 0}
        # Random weights may write broken UTF-8, which a server holds back or refuses.
        body["logit_bias"] = {self._text_ids[0]: 100}
        return self._post("/v1/completions", body | fields)

    @contextmanager
    def _post(self, path: str, body: Json) -> Iterator[http.client.HTTPResponse]:
        with self._ask("POST", path, json.dumps(body)) as response:
            if response.status != 200:
                raise BenchError(f"HTTP {response.status}: {response.read()[:300]!r}")
            yield response

    @contextmanager
    def _ask(self, method: str, path: str, body: str = "") -> Iterator[http.client.HTTPResponse]:
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                yield response


@contextmanager
def _serving(command: Sequence[object], culet: Culet) -> Iterator[Client]:
    with serving(command, culet.environment) as server:
        client = Client(server.port, culet.info["vocab_size"])
        client.seconds(client.ids(32), 4)  # A warm-up.
        finish_writing()
        yield client


def many_clients(client: Client, clients: int, prompt: int, output: int) -> Figures:
    prompts = [client.ids(prompt) for _ in range(clients)]
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda ids: client.seconds(ids, output), prompts))
    rate = clients * (prompt + output) / (time.perf_counter() - start)
    return {f"{clients} clients of {prompt} + {output} tokens, tokens/s in all": rate}


def next_turn(client: Client, length: int) -> Figures:
    history = client.ids(length)
    cold = client.seconds(history, 1)
    warm = client.seconds(history + client.ids(_NEW_TOKENS), 1)
    return {
        f"first token of {length:,} tokens, cold, s": cold,
        f"first token of the next turn, {_NEW_TOKENS} more, s": warm,
        "the same, % of cold": 100 * warm / cold,
    }


def longest_stall(client: Client, what: str, request: Callable[[], float]) -> Figures:
    stream, done = client.token_times(client.ids(32)), threading.Event()
    times = [next(stream)]
    with closing(stream), ThreadPoolExecutor(1) as pool:
        prefill = pool.submit(request)
        prefill.add_done_callback(lambda _: done.set())
        for moment in stream:
            times.append(moment)
            if done.is_set():
                break
        else:
            raise BenchError("the stream ended before the prefill did")
    stall = max(later - earlier for earlier, later in itertools.pairwise(times))
    return {
        f"longest stall of a stream beside {what}, s": stall,
        f"first token of {what} beside that stream, s": prefill.result(),
    }


def _command(engine: str, culet: Culet, peer: list[str], slots: int, length: int) -> list[object]:
    """Neither speculates: random weights repeat themselves, which would flatter drafts."""
    common = ["-m", culet.model, "-t", culet.threads]
    if engine == CULET:
        return [culet.binary, "serve", *common, "--draft", "off", *culet.flags]
    sizes = ["-np", slots, "-c", slots * (length + _PADDING)]
    return [peer[0], *common, "-tb", culet.threads, "-fa", "1", *sizes, *peer[1:]]


def _measure(engine: str, row: str, culet: Culet, options: argparse.Namespace) -> Figures:
    slots, length = {
        "clients": (options.clients, options.prompt + options.output),
        "turn": (1, options.history + _NEW_TOKENS),
        "stall": (2, max(options.stall_prompt, _STREAM_TOKENS)),
    }[row]
    command = _command(engine, culet, options.peer, slots, length)
    with _serving(command, culet) as client:
        if row == "clients":
            return many_clients(client, options.clients, options.prompt, options.output)
        if row == "turn":
            return next_turn(client, options.history)
        prefill = partial(client.seconds, client.ids(options.stall_prompt), 1)
        figures = longest_stall(client, f"{options.stall_prompt:,} tokens", prefill)
        if options.image and engine == CULET:
            figures |= longest_stall(client, "an image", partial(client.look, options.image))
        return figures


def parse_arguments(words: Sequence[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description=__doc__)
    add = parser.add_argument
    add("model", type=existing_path, help="a GGUF file")
    add("--peer", type=shlex.split, default=[], metavar="'PATH [FLAGS]'", help="a llama-server")
    add("--rows", nargs="+", choices=_ROWS, default=_ROWS, help="default: all")
    add("--rounds", type=positive, default=1, metavar="N", help="turns of each engine; default: 1")
    add("--clients", type=positive, default=8, metavar="N", help="default: 8")
    add("--prompt", type=positive, default=512, metavar="N", help="of each; default: 512")
    add("--output", type=positive, default=128, metavar="N", help="of each; default: 128")
    add("--history", type=positive, default=8000, metavar="N", help="default: 8000")
    add("--stall-prompt", type=positive, default=2048, metavar="N", help="default: 2048")
    add("--image", type=existing_path, metavar="FILE", help="Culet's stall beside it too")
    add("--json", type=Path, metavar="FILE", help="all samples, saved after every server")
    add_culet_options(parser)
    return parser.parse_args(words)


def measure(culet: Culet, options: argparse.Namespace, samples: Samples) -> None:
    """Adds to `samples` as it goes."""
    engines = [CULET, _PEER] if options.peer else [CULET]
    for row, _, engine in itertools.product(options.rows, range(options.rounds), engines):
        for name, value in _measure(engine, row, culet, options).items():
            samples.setdefault(name, {e: [] for e in engines})[engine].append(value)
            print(f"{engine}: {name} = {figure([value])}", file=sys.stderr)
        if options.json:
            options.json.write_text(json.dumps(samples) + "\n")


def main() -> int:
    options = parse_arguments()
    culet = Culet(options.model, options)
    samples: Samples = {}
    try:
        measure(culet, options, samples)
    finally:
        engines = [CULET, _PEER]
        rows = [[name, *(figure(by.get(e, [])) for e in engines)] for name, by in samples.items()]
        print(f"{options.model.name}, {culet.info['isa']}, {culet.threads} threads\n")
        print(table(["", *engines], rows))
    return 0


if __name__ == "__main__":
    run_main(main)
