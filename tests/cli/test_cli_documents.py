"""PDFs on the command line: choosing pages, text alone, and advice when they are too long."""

import pytest
from PIL import Image

from tests.cli.media_prompts import SAMPLE, user_turn
from tests.media.media_files import require, write_pdf

MODEL = SAMPLE / "model"


@pytest.fixture(autouse=True)
def among_the_files(no_hub, tmp_path, monkeypatch):
    require("pdftoppm")
    monkeypatch.chdir(tmp_path)
    write_pdf(tmp_path / "report.pdf", [(f"leaf {i + 1}", "") for i in range(300)])
    write_pdf(tmp_path / "scan.pdf", [("", "")] * 40)


@pytest.fixture
def turn(culet):
    def spell(*options):
        return user_turn(MODEL, culet.json("tokenize", "-m", MODEL, *options, "-p", "?")["ids"])

    return spell


def test_a_long_report_is_read_as_text_or_in_part(culet, turn):
    pages = "".join(f"Page {n}:\nleaf {n}\n\n" for n in range(1, 301))
    assert turn("--pdf", "report.pdf", "--pdf-text-only") == pages + "?"
    pages = "".join(f"Page {n}:\n[image 266]\nleaf {n}\n\n" for n in (2, 3, 300))
    assert turn("--pdf", "report.pdf", "--pdf-pages", "300-, 2-3,3") == pages + "?"
    error = culet.run("tokenize", "-m", MODEL, "--pdf", "report.pdf", status=1).stderr
    assert "300 pages are over the limit of 100" in error
    assert "--pdf-pages 1-100" in error and "--pdf-text-only" in error


@pytest.mark.parametrize("pages", ["0", "3-1", "-4", "1,", "1-2-3", "a", "99999999999", ""])
def test_what_is_no_range_is_a_wrong_call(culet, pages):
    done = culet.run("tokenize", "-m", MODEL, "--pdf", "scan.pdf", f"--pdf-pages={pages}", status=2)
    assert "--pdf-pages" in done.stderr


def test_pages_beyond_the_end_are_reported(culet):
    call = ("tokenize", "-m", MODEL, "--pdf", "report.pdf", "--pdf-text-only", "--pdf-pages")
    assert "ends at page 300" in culet.run(*call, "300-310").stderr
    assert "ends at page 300" in culet.run(*call, "301-", status=1).stderr


def test_a_page_without_text_is_named_to_the_user_and_the_model(culet, turn, tmp_path):
    write_pdf(tmp_path / "a.pdf", [(text, "") for text in ("", "a", "", "")])
    options = ("--pdf", "a.pdf", "--pdf-text-only")
    assert "no text on pages 1,3-4;" in culet.run("tokenize", "-m", MODEL, *options).stderr
    assert turn(*options).startswith(
        "Page 1:\n[This page has no text; it may be a scan.]\n\nPage 2"
    )


def test_a_model_that_cannot_see_reads_the_text(culet, tiny):
    call = ("generate", "-m", tiny("e-tiny-f32"), "--pdf", "report.pdf", "--pdf-pages", 1, "-n", 1)
    assert "--pdf-text-only" in culet.run(*call, status=1).stderr
    culet.run(*call, "--pdf-text-only")


def test_prose_in_two_columns_is_read_a_column_at_a_time(turn, tmp_path):
    lines = [f"{side} line {n} goes on with words" for side in ("left", "right") for n in range(10)]
    down = ") Tj 0 -14 Td ("
    write_pdf(
        tmp_path / "a.pdf",
        [(down.join(lines[:10]) + ") Tj 280 126 Td (" + down.join(lines[10:]), "")],
    )
    assert turn("--pdf", "a.pdf", "--pdf-text-only").split()[2:-1] == " ".join(lines).split()


def test_a_table_that_starts_with_an_empty_cell_keeps_its_columns(turn, tmp_path):
    cells = ") Tj 100 0 Td (2024) Tj -100 -14 Td (Oslo) Tj 100 0 Td (1234"
    write_pdf(tmp_path / "a.pdf", [(cells, "")])
    head, row = turn("--pdf", "a.pdf", "--pdf-text-only").splitlines()[1:3]
    assert row.split() == ["Oslo", "1234"] and head.index("2024") == row.index("1234")


@pytest.mark.parametrize(
    ("options", "limit", "named"),
    [
        ("--pdf report.pdf --pdf-pages 1-30", "model's", "pdf-pages pdf-text-only image-tokens"),
        ("--pdf scan.pdf", "model's", "pdf-pages image-tokens"),
        ("--pdf report.pdf --pdf-text-only --context 99", "the", "pdf-pages context"),
        ("--image a.png --context 99", "the", "image-tokens context"),
        ("--image a.png --image-tokens 70 --context 60", "the", "context"),
        (f"--video {SAMPLE}/clip.mp4 --context 99", "the", "max-frames context"),
    ],
)
def test_only_remedies_that_can_work_are_named(culet, options, limit, named):
    Image.new("RGB", (64, 64)).save("a.png")
    error = culet.run("generate", "-m", MODEL, *options.split(), "-p", "?", status=1).stderr
    cause, _, advice = error.splitlines()[-1].partition("; ")
    assert f"{limit} context is" in cause
    assert [word[2:].rstrip(",") for word in advice.split() if word[:2] == "--"] == named.split()
