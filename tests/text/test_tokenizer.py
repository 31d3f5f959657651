"""The tokenizer against Hugging Face's `tokenizers`."""

import json
import random
import sys
import time
from pathlib import Path

import gguf
import pytest
import tokenizers
from text_support import (
    Driver,
    gemma4_driver,
    gemma4_reference,
    reference_ids,
    reference_text_ids,
    special_tokens,
)

BOS = 2
SAMPLES = [
    "",
    "Why is the sky blue?",
    " leading and trailing ",
    "In 1969, 3.14159 and 1,000,000.",
    "<table><tr><td>a</td> </tr> </table> </s> <unused0> [multimodal] <0x41>",
    "a\u2581b \u2581 c\u2581\u2581",
    "line\r\nline\rline\n\x00\x01\x7f\u0085\u00a0\ufeff\ufffd",
    "Größe, cœur, ñandú, İstanbul, e\u0301 and é, ﬁ",
    "Съешь же ещё этих мягких булок. Καλημέρα κόσμε.",
    "天空为什么是蓝色的。空はなぜ青いのですか。하늘은 왜 파란가요?",
    "لماذا السماء زرقاء؟ למה השמים כחולים?",
    "आसमान नीला क्यों है? வானம் ஏன் நீலமாக இருக்கிறது? ทำไมท้องฟ้าถึงเป็นสีฟ้า ሰማይ",
    "👩\u200d👩\u200d👧\u200d👦 🇳🇴 👍🏽 ❤\ufe0f 🫨 \U0010ffff \U00013000",
]


@pytest.fixture(scope="module")
def driver(build_dir, tmp_path_factory):
    with gemma4_driver(build_dir, tmp_path_factory.mktemp("tokenizer")) as running:
        yield running


def whitespace_runs():
    for blank in (" ", "\n", "\t", "\r\n", " \n"):
        for length in [*range(1, 41), 61, 62, 63, 64, 100]:
            yield from (blank * length, f"a{blank * length}b", f"x>{blank * length}</y")


def source_files():
    root = Path(__file__).resolve().parents[2]
    for path in [Path(json.__file__), Path(random.__file__), *root.glob("src/base/*.cc")]:
        yield path.read_text(encoding="utf-8")


def random_texts(count, seed):
    rng = random.Random(seed)
    reference = gemma4_reference()

    def fragment():
        kind = rng.random()
        if kind < 0.6:  # Pieces side by side contend for their edges.
            limit = rng.choice([2000, 236000])
            return reference.id_to_token(rng.randrange(494, limit)).replace("\u2581", " ")
        if kind < 0.8:
            return rng.choice(" \n\t.<>/a") * rng.randint(1, 5)
        code = rng.randrange(rng.choice([0x80, 0x3000, 0x110000]))
        return "" if 0xD800 <= code <= 0xDFFF else chr(code)

    return ["".join(fragment() for _ in range(rng.randint(1, 60))) for _ in range(count)]


@pytest.mark.parametrize(
    "texts",
    [lambda: SAMPLES, whitespace_runs, source_files, lambda: random_texts(2000, seed=1)],
    ids=["scripts", "whitespace", "code", "random"],
)
def test_ids_equal_the_reference(driver, texts):
    for text in texts():
        ids = driver("encode", text)
        assert ids == reference_text_ids(text), repr(text)
        assert driver("decode", ids) == text.replace("\u2581", " ")


def test_every_piece_decodes_as_in_the_reference(driver):
    ids = [token for token in range(262144) if not 238 + 0x80 <= token < 494]
    assert driver("decode", ids) == gemma4_reference().decode(ids, skip_special_tokens=False)


@pytest.mark.parametrize(
    ("alphabet", "length"), [("etaoinsh", 2_000_000), ("a", 500_000), (" ", 500_000)]
)
def test_an_unbroken_span_is_encoded_in_near_linear_time(driver, alphabet, length):
    text = "".join(random.Random(2).choices(alphabet, k=length))
    start = time.monotonic()
    ids = driver("encode", text)
    elapsed = time.monotonic() - start
    assert elapsed < 120  # Quadratic time would be hours.
    assert ids == reference_ids(text)


def test_only_raw_text_holds_special_tokens(driver):
    rng = random.Random(3)
    special = special_tokens()
    fragments = [*special.values(), "<", "<|", "|>", "turn", " ", "\n", "x"]
    for _ in range(500):
        text = "." + "".join(rng.choices(fragments, k=12))
        assert driver("encode_raw", text) == [BOS, *reference_ids(text)]
        ids = driver("encode", text)
        assert ids == reference_text_ids(text)
        assert not special.keys() & ids


@pytest.mark.parametrize("start", ["", "<bos>", "<bos><bos>"])
def test_raw_text_starts_with_one_bos(driver, start):
    assert driver("encode_raw", start + "Hello") == [BOS, *reference_ids("Hello")]


def random_tokenizer(rng):
    """Laid out as Gemma 3's file, with random merges: many pieces arise in several ways."""
    special = ["<unk>", "<|turn>", "<bos>"]
    pieces = list("ab\u2581é")
    merges = []
    while len(merges) < 300:
        pair = rng.choices(pieces, k=2)
        if len(joined := "".join(pair)) <= 5 and pair not in merges:
            merges.append(pair)
            pieces += [joined] * (joined not in pieces)
    rng.shuffle(pieces)
    literals = ["<b>", "<b>>", "\n\n", "\n\n\n", "é😀"]
    pieces = [*special, *literals, *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    model = tokenizers.models.BPE(
        vocabulary, [tuple(pair) for pair in merges], unk_token="<unk>", byte_fallback=True
    )
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer = tokenizers.normalizers.Replace(" ", "\u2581")
    tokenizer.add_special_tokens([tokenizers.AddedToken(text, special=True) for text in special])
    tokenizer.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in literals])
    return tokenizer


@pytest.mark.parametrize("joined_merges", [False, True])
def test_a_small_tokenizer_with_other_ids_and_literal_pieces(build_dir, tmp_path, joined_merges):
    rng = random.Random(joined_merges)
    tokenizer = random_tokenizer(rng)
    reference = tokenizer.compile()
    saved = json.loads(tokenizer.to_str())
    if joined_merges:
        saved["model"]["merges"] = [" ".join(pair) for pair in saved["model"]["merges"]]
    (tmp_path / "tokenizer.json").write_text(json.dumps(saved))
    fragments = [*"ab é" * 8, "<b>", ">", "\n", "\n\n", "😀", "<|turn>"]
    with Driver(build_dir, tmp_path / "tokenizer.json") as small:
        for _ in range(500):
            text = "".join(rng.choices(fragments, k=40))
            assert small("encode_raw", text) == reference.encode("<bos>" + text).ids, repr(text)


@pytest.mark.slow
def test_scores_of_a_gemma3_gguf_give_the_ids_of_the_merges(build_dir, tmp_path, real_model):
    """Gemma 3 and 4 share their ordinary pieces, but only Gemma 3 keeps HTML tags whole."""
    fields = gguf.GGUFReader(real_model).fields
    kind_of_type = {1: 0, 3: 1, 4: 2, 6: 3}
    vocabulary = {
        "pieces": fields["tokenizer.ggml.tokens"].contents(),
        "kinds": [kind_of_type[code] for code in fields["tokenizer.ggml.token_type"].contents()],
        "scores": fields["tokenizer.ggml.scores"].contents(),
    }
    (tmp_path / "gemma3.scores").write_text(json.dumps(vocabulary))
    whole = ["[multimodal]", *vocabulary["pieces"][168:238]]
    with Driver(build_dir, tmp_path / "gemma3.scores") as gemma3:
        for text in [*SAMPLES, *whitespace_runs(), *source_files(), *random_texts(1000, seed=4)]:
            if not any(tag in text for tag in whole):
                assert gemma3("encode", text) == reference_text_ids(text), repr(text)
        assert gemma3("encode", "<table>") == [168]
        assert gemma3("encode_raw", "<start_of_turn><start_of_image>") == [BOS, 105, 255999]
        assert not {105, 255999} & set(gemma3("encode", "<start_of_turn><start_of_image>"))


def test_case_and_trimming_equal_python(driver):
    # Python and utf8proc each have their own version of Unicode. Those after 14 add these letters.
    newer = {0x19B, 0x264, 0x1C89, 0x1C8A, *range(0xA7CB, 0xA7DD)}
    newer |= {*range(0x10D50, 0x10D86), *range(0x16EA0, 0x16ED4)}
    codes = set(range(sys.maxunicode + 1)) - set(range(0xD800, 0xE000)) - newer
    text = " ".join(map(chr, sorted(codes))) + " ΟΔΟΣ ΣΑΣ ΑΣΑ"
    assert driver("lower", text) == text.lower()
    assert driver("upper", text) == text.upper()
    for code in [*range(0x100), 0x1680, 0x180E, *range(0x2000, 0x2070), 0x3000, 0xFEFF]:
        padded = "{0}{0}a{0}b{0}".format(chr(code))
        assert driver("strip", padded) == padded.strip()
