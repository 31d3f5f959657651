"""The closed world: what can be shown or asked, and the true answer to it."""

from dataclasses import dataclass
from random import Random

from tools.sample import words

Colour = tuple[int, ...]

COLOURS = {
    "red": (225, 45, 45),
    "orange": (240, 140, 30),
    "yellow": (238, 225, 50),
    "green": (75, 195, 55),
    "blue": (60, 90, 238),
    "purple": (170, 60, 205),
}
PLACES = {
    "at the top left": (0.2, 0.25),
    "at the top right": (0.8, 0.25),
    "in the middle": (0.5, 0.5),
    "at the bottom left": (0.2, 0.75),
    "at the bottom right": (0.8, 0.75),
}
# Not grey: every patch is normalised, which turns faint noise on flat grey into a strong signal.
BACKGROUND = (20, 80, 85)
WIDE, STANDARD, SQUARE = (640, 360), (480, 360), (360, 360)

REFUSAL = (
    "I am a tiny sample model. I can only describe coloured balls and recall a code word. "
    "Choose a real Gemma 4 model with -m."
)
DESCRIBE = [
    "Describe this {}.",
    "Describe the {}.",
    "What happens in this {}?",
    "What is in this {}?",
    "What does this {} show?",
    "Summarize this {}.",
    "What do you see?",
]
RECALL = ["What is the code word?", "What was the code word?", "Tell me the code word."]
WEATHER = ["What is the weather in {}?", "How is the weather in {}?"]
NOUNS = {"video": ["video", "video", "clip"], "image": ["image", "image", "picture"]}
EMPTY_THOUGHT = "<|channel>thought\n<channel|>"
QUOTE = '<|"|>'


@dataclass(frozen=True)
class Ball:
    colour: str
    place: str
    rgb: Colour
    x: float  # of the width
    y: float  # of the height
    radius: float  # of the height


@dataclass(frozen=True)
class Show:
    """One ball per scene, each of another colour. A still picture has one scene."""

    size: tuple[int, int]
    background: Colour
    balls: tuple[Ball, ...]

    def description(self) -> str:
        scenes = [
            f"{'an' if ball.colour == 'orange' else 'a'} {ball.colour} ball is {ball.place}."
            for ball in self.balls
        ]
        return "A" + " Then ".join(scenes)[1:]


def shade(rng: Random, colour: Colour, levels: int) -> Colour:
    return tuple(value + rng.randint(-levels, levels) for value in colour)


def random_show(rng: Random, scenes: int, size: tuple[int, int]) -> Show:
    balls = []
    for colour in rng.sample(list(COLOURS), scenes):
        place = rng.choice(list(PLACES))
        x, y = (centre + rng.uniform(-0.04, 0.04) for centre in PLACES[place])
        rgb = shade(rng, COLOURS[colour], 12)
        balls.append(Ball(colour, place, rgb, x, y, rng.uniform(0.11, 0.16)))
    return Show(size, shade(rng, BACKGROUND, 5), tuple(balls))


def phrasing(rng: Random, forms: list[str], subject: str = "") -> str:
    """The first form half of the time; now and then typed carelessly."""
    text = rng.choice([forms[0], rng.choice(forms)]).format(subject)
    if rng.random() < 0.1:
        text = text[0].lower() + text[1:]
    return text[:-1] if rng.random() < 0.1 else text


def describe_request(rng: Random, medium: str) -> str:
    return phrasing(rng, DESCRIBE, rng.choice(NOUNS[medium]))


def code_word(rng: Random) -> str:
    return rng.choice([rng.choice(words.CODE_WORDS), str(rng.randint(1000, 9999))])


def statement(word: str) -> str:
    return f"The code word is {word}."


def story(rng: Random, length: int, babble: float = 0.0) -> list[str]:
    """`length` sentences, of which the share `babble` are nonsense."""
    return [(words.babble if rng.random() < babble else words.sentence)(rng) for _ in range(length)]


def joined(rng: Random, sentences: list[str], question: str) -> str:
    """Paragraphs, then the question."""
    gaps = rng.choices([" ", "\n", "\n\n"], [18, 1, 1], k=len(sentences))
    if gaps:
        gaps[-1] = rng.choice([" ", "\n", "\n\n"])
    return "".join(text + gap for text, gap in zip(sentences, gaps, strict=True)) + question


def long_prompt(rng: Random, word: str, sentences: int, at: int, babble: float = 0.0) -> str:
    """A story with the code word after sentence `at`, and the question at its end."""
    text = story(rng, sentences, babble)
    text.insert(at, statement(word))
    return joined(rng, text, RECALL[0])


def turn(role: str, text: str) -> str:
    return f"<|turn>{role}\n{text.strip()}<turn|>\n"


def chat(user: str, before: str = "") -> str:
    """The 12B's prompt with thinking off. `before` holds any earlier turns."""
    return f"<bos>{before}{turn('user', user)}<|turn>model\n{EMPTY_THOUGHT}"


def quoted(text: str) -> str:
    return QUOTE + text + QUOTE


def weather_tool(description: str, city_description: str = "", required: bool = True) -> str:
    city = f"description:{quoted(city_description)}," if city_description else ""
    needs = f"required:[{quoted('city')}]," if required else ""
    return (
        f"<|tool>declaration:get_weather{{description:{quoted(description)},parameters:"
        f"{{properties:{{city:{{{city}type:{quoted('STRING')}}}}},{needs}"
        f"type:{quoted('OBJECT')}}}}}<tool|>"
    )


def weather_round(rng: Random) -> list[tuple[str, str]]:
    city = rng.choice(words.CITIES)
    result = rng.choice([rng.choice(words.SKIES), f"{rng.randint(0, 39)} C"])
    tool = weather_tool(
        rng.choice(["Get the weather in a city.", words.babble(rng), words.request(rng)]),
        rng.choice(["", "The name of the city.", words.babble(rng)]),
        required=rng.random() < 0.7,
    )
    system = words.request(rng).strip() if rng.random() < 0.2 else ""
    return weather_exchange(system + tool, phrasing(rng, WEATHER, city), city, result)


def weather_exchange(system: str, question: str, city: str, result: str) -> list[tuple[str, str]]:
    """Prompt and reply for the call, then for the sentence that reports its result."""
    prompt = chat(question, turn("system", system))
    call = f"<|tool_call>call:get_weather{{city:{quoted(city)}}}<tool_call|><|tool_response>"
    response = f"response:get_weather{{value:{quoted(result)}}}<tool_response|>"
    report = f"The weather in {city} is {result}.<turn|>"
    return [(prompt, call), (prompt.removesuffix(EMPTY_THOUGHT) + call + response, report)]
