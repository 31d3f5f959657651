"""Writes the bundled clip, picture and long prompt, and `expected.json` with their true answers."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from tools.sample import media, world
from tools.sample.model import SAMPLE
from tools.sample.reference import Case, Reference, asked

Entry = dict[str, Any]


def entry(reference: Reference, case: Case, **inputs: object) -> Entry:
    verdict = reference.judge(case)
    return inputs | {
        "answer": case.reply.removesuffix("<turn|>"),
        "prompt_tokens": verdict.prompt_tokens,
        "transformers_correct": verdict.margin > 0,
        "smallest_margin_nats": round(verdict.margin, 2),
    }


def write_clip(reference: Reference, path: Path, show: world.Show, lengths: list[int]) -> Entry:
    path.write_bytes(media.encode_clip(show, lengths))
    prompt = "Describe this video."
    case = asked("<|video|>" + prompt, show.description())
    case = replace(case, frames=media.sample_frames(path.read_bytes()))
    return entry(reference, case, video=path.name, prompt=prompt)


def write_picture(reference: Reference, path: Path, show: world.Show) -> Entry:
    image, prompt = media.picture(show, show.balls[0]), "Describe this image."
    image.save(path, optimize=True)
    case = replace(asked("<|image|>" + prompt, show.description()), image=image)
    return entry(reference, case, image=path.name, prompt=prompt)


def write_prompt(reference: Reference, path: Path, prompt: str, word: str) -> Entry:
    path.write_text(prompt + "\n")
    return entry(reference, asked(prompt, world.statement(word)), prompt_file=path.name)


def tool_entries(reference: Reference, city: str, result: str) -> dict[str, Entry]:
    """The call and the sentence that reports its result, each with its chat-completions body."""
    question, description = world.WEATHER[0].format(city), "Get the weather in a city."
    system = world.weather_tool(description)
    call, report = (Case(*pair) for pair in world.weather_exchange(system, question, city, result))
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    declared = {"name": "get_weather", "description": description, "parameters": schema}
    called = {"name": "get_weather", "arguments": json.dumps({"city": city})}
    messages = [
        {"role": "user", "content": question},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": called}]},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]
    tools = [{"type": "function", "function": declared}]
    return {
        "tool_call": entry(reference, call, request={"messages": messages[:1], "tools": tools})
        | {"answer": "", "tool_calls": [{"name": "get_weather", "arguments": {"city": city}}]},
        "tool_report": entry(reference, report, request={"messages": messages, "tools": tools}),
    }


def plain_show(*scenes: tuple[str, str]) -> world.Show:
    balls = [
        world.Ball(colour, place, world.COLOURS[colour], *world.PLACES[place], radius=0.14)
        for colour, place in scenes
    ]
    return world.Show(world.WIDE, world.BACKGROUND, tuple(balls))


def main(folder: Path) -> None:
    reference = Reference(folder / "model")
    clip = plain_show(
        ("red", "at the top left"), ("blue", "in the middle"), ("green", "at the bottom right")
    )
    still = plain_show(("yellow", "at the top right"))
    story = world.long_prompt(Random(1), "lantern", sentences=168, at=2)
    question = "Why is the sky blue?"
    expected = {
        "video": write_clip(reference, folder / "clip.mp4", clip, [90, 120, 90]),
        "image": write_picture(reference, folder / "picture.png", still),
        "recall": write_prompt(reference, folder / "long-prompt.txt", story, "lantern"),
        "off_topic": entry(reference, asked(question, world.REFUSAL), prompt=question),
        **tool_entries(reference, "Oslo", "sunny"),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=SAMPLE, help="the one that holds model/")
    main(parser.parse_args().folder)
