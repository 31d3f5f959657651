"""Records how many of the sample drafter's guesses transformers accepts, round by round.

Each guess is one forward call of the stock drafter on the keys and values committed at that point.
transformers' own loop is not used, since it leaves rejected positions in view.
"""

import json
from random import Random
from typing import Any

import torch
from transformers import Gemma4UnifiedAssistantForCausalLM

from tools.reference.drafter import Context, guess
from tools.sample import world
from tools.sample.model import ROOT, SAMPLE, WINDOW
from tools.sample.reference import Reference
from tools.sample.vocabulary import ID

RECORD = ROOT / "tests/parity/expected/sample-drafts.json"
WIDTH = 3
MAX_TOKENS = 64
STOPS = [ID["<eos>"], ID["<turn|>"], ID["<|tool_response>"]]
MEDIA_MARKERS = [
    id for text, id in ID.items() if any(m in text for m in ("image", "audio", "video"))
]


def cases() -> dict[str, tuple[str, bool]]:
    """The user's text, and whether to go on past the end of the reply."""
    recall = (SAMPLE / "long-prompt.txt").read_text().strip()
    story = " ".join(world.story(Random(2), 70))
    return {
        "recall": (recall, False),
        "invented word": (world.long_prompt(Random(3), "zorvakimble", sentences=70, at=4), False),
        "other request": (story + " Why is the sky blue?", False),
        # Neither model was trained for what follows a reply, so many guesses are wrong there.
        "past the end": (recall, True),
    }


def greedy(model: Any, prompt: list[int], stops: list[int]) -> list[int]:
    reply: list[int] = []
    new, cache = prompt, None
    while len(reply) < MAX_TOKENS and not (reply and reply[-1] in stops):
        run = model(torch.tensor([new]), past_key_values=cache, use_cache=True, logits_to_keep=1)
        logits = run.logits[0, -1]
        logits[MEDIA_MARKERS] = -torch.inf
        new, cache = [int(logits.argmax())], run.past_key_values
        reply += new
    return reply


def replay(model: Any, drafter: Any, prompt: list[int], stops: list[int]) -> dict[str, Any]:
    reply = greedy(model, prompt, stops)
    ids = prompt + reply
    context = Context.of(model.model.language_model, ids, WINDOW)
    rounds, least_margin, at = [], torch.inf, len(prompt)
    while at < len(ids) - 1:
        token, hidden = ids[at], context.hidden[at - 1]
        drafts: list[int] = []
        # The last token of a reply is never computed, and so never drafted. Nor is a stop token.
        for _ in range(min(WIDTH, len(prompt) + MAX_TOKENS - 2 - at)):
            logits, hidden = guess(drafter, context, at, token, hidden)
            token, (best, second) = int(logits.argmax()), logits.topk(2).values.tolist()
            *before, truth = ids[at + 1 : at + 2 + len(drafts)]
            # How near a count came to changing. Which wrong token is guessed matters only to
            # whether a stop token follows.
            if stops or (drafts == before and token == truth):
                least_margin = min(least_margin, best - second)
            elif drafts == before:
                least_margin = min(least_margin, best - float(logits[truth]))
            if token in stops:
                break
            drafts.append(token)
        wrong = (i for i, draft in enumerate(drafts) if draft != ids[at + 1 + i])
        accepted = next(wrong, len(drafts))
        rounds.append((len(drafts), accepted))
        at += accepted + 1
    return {
        "ignore_eos": not stops,
        "drafted": sum(drafted for drafted, _ in rounds),
        "accepted": sum(accepted for _, accepted in rounds),
        "least_margin_nats": round(least_margin, 4),
        "tokens": reply,
        "prompt": prompt,
    }


def main() -> None:
    torch.set_grad_enabled(False)
    reference = Reference(SAMPLE / "model")
    drafter, report = Gemma4UnifiedAssistantForCausalLM.from_pretrained(
        SAMPLE / "drafter", dtype=torch.float32, output_loading_info=True
    )
    if any(report.values()):
        raise ValueError(f"the drafter did not load cleanly: {report}")
    lines = []
    for name, (user, ignore_eos) in cases().items():
        prompt = reference.processor.tokenizer.encode(world.chat(user), add_special_tokens=False)
        case = {"name": name, "width": WIDTH, "max_tokens": MAX_TOKENS}
        case |= replay(reference.model, drafter, prompt, [] if ignore_eos else STOPS)
        print({key: value for key, value in case.items() if not isinstance(value, list)})
        lines.append(json.dumps(case, separators=(",", ":")))
    RECORD.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    main()
