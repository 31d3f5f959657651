"""Which rows a comparison has."""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass

DEPTH_PROMPT = 512  # Tokens that are prefilled at a depth.
MEMORY_PROMPT = 2048
START_PROMPT = 16

DEFAULT_ROWS = ["prefill:512", "prefill:2048", "decode", "memory"]
HELP = f"""rows:
  prefill:N  a prompt of N tokens
  decode     one sequence
  depth:D    a prompt of {DEPTH_PROMPT} tokens, and decode, with D tokens in the cache
  batch:N    N sequences that decode together
  memory     peak resident memory at {MEMORY_PROMPT} tokens
  start      from a fresh process to the first token after a prompt of {START_PROMPT}
  busy       Culet with one core taken by a busy loop
  split:D    Culet's decode at depth D with split attention off
  replay:N   Culet's task times replayed on N simulated cores

A row brings in the rows that it is compared with."""

_SIZED = ("prefill", "depth", "batch", "split", "replay")
_PLAIN = ("decode", "memory", "start", "busy")

Row = tuple[str, int]


def parse_row(text: str) -> Row:
    """An argparse type."""
    name, _, size = text.partition(":")
    if text in _PLAIN:
        return name, 0
    if name not in _SIZED or not size.isdecimal() or int(size) == 0:
        choices = ", ".join([*(f"{sized}:N" for sized in _SIZED), *_PLAIN])
        raise argparse.ArgumentTypeError(f"{text!r} is no row; choose from {choices}")
    if name == "depth" and int(size) % DEPTH_PROMPT:
        raise argparse.ArgumentTypeError(f"a depth is a multiple of {DEPTH_PROMPT}, unlike {size}")
    return name, int(size)


@dataclass(frozen=True)
class Plan:
    prompts: list[int]
    decode: bool
    depths: list[int]
    batches: list[int]
    memory: bool
    start: bool
    busy: bool
    split_depths: list[int]
    replay_cores: list[int]


def make_plan(chosen: Iterable[Row]) -> Plan:
    rows = set(chosen)
    names = {name for name, _ in rows}
    if "memory" in names:
        rows.add(("prefill", MEMORY_PROMPT))
    if names & {"depth", "busy"}:
        rows |= {("prefill", DEPTH_PROMPT), ("decode", 0)}

    def sizes(wanted: str) -> list[int]:
        return sorted(size for name, size in rows if name == wanted)

    return Plan(
        prompts=sizes("prefill"),
        decode=("decode", 0) in rows,
        depths=sizes("depth"),
        batches=sizes("batch"),
        memory="memory" in names,
        start="start" in names,
        busy="busy" in names,
        split_depths=sizes("split"),
        replay_cores=sizes("replay"),
    )
