"""Documents, through poppler."""

import os

import numpy as np
import pytest
from PIL import Image

from tests.media.media_files import cut_short, require, write_pdf

RED = [255, 0, 0]


@pytest.fixture(autouse=True)
def poppler():
    require("pdftoppm")


def test_each_page_gives_its_picture_and_its_text(media, tmp_path):
    pages = [("Caf\xe9 one", ""), ("", "/CropBox [0 0 300 300]"), ("Third", "/Rotate 90")]
    answer = media.ask("pdf", write_pdf(tmp_path / "-a b.pdf", pages, title="x\\nPages: 7"))
    assert [text.strip() for text in answer.texts] == ["Café one", "", "Third"]
    upright, cropped, turned = answer.pictures
    assert [p.shape[:2] for p in answer.pictures] == [(432, 336), (384, 384), (336, 432)]
    assert upright[-5, 5].tolist() == cropped[-120, 120].tolist() == turned[5, 5].tolist() == RED
    assert upright[5, 5].tolist() == cropped[-135, 135].tolist() == [255] * 3


def test_a_scan_has_a_picture_and_no_text(media, tmp_path):
    Image.new("RGB", (200, 100), (0, 90, 200)).save(tmp_path / "scan.pdf")
    answer = media.ask("pdf", tmp_path / "scan.pdf")
    assert not answer.texts[0].strip()
    assert np.abs(answer.pictures[0][100, 100].astype(int) - (0, 90, 200)).max() <= 3


def test_what_poppler_leaves_out_gets_one_warning(media, tmp_path):
    assert not media.ask("pdf", write_pdf(tmp_path / "a.pdf", [("kept", "")])).notices
    answer = media.ask("pdf", write_pdf(tmp_path / "a.pdf", [("kept) Tj /G 12 Tf (lost", "")] * 2))
    assert answer.notices.count("parts of it may be missing") == 1


def test_a_table_is_read_row_by_row(media, tmp_path):
    rows = [["Item", "Count", "Price"], ["Bolt", "", "17"], ["Nut", "40", "3"]]
    cells = "".join(
        f") Tj 1 0 0 1 {20 + 150 * x} {700 - 30 * y} Tm ({rows[y][x]}"
        for x in range(3)
        for y in range(3)
    )
    text = media.ask("pdf", write_pdf(tmp_path / "a.pdf", [(cells, "")])).texts[0]
    lines = [line for line in text.splitlines() if line]
    assert [line.split() for line in lines] == [[cell for cell in row if cell] for row in rows]
    assert lines[1].index("17") == lines[0].index("Price")


def test_text_outside_the_crop_box_is_left_out_at_every_turn(media, tmp_path):
    places = {"in": (110, 210), "side": (260, 440), "W": (80, 300), "E": (310, 300)}
    places |= {"S": (200, 180), "N": (200, 470)}
    words = "".join(f") Tj 1 0 0 1 {x} {y} Tm ({word}" for word, (x, y) in places.items())
    boxes = "/MediaBox [-20 10 595 842] /CropBox [100 200 300 460]"
    pages = [(words, f"{boxes} /Rotate {turn}") for turn in (0, 0, 90, 180, 270)] + [(words, "")]
    texts = media.ask("pdf", write_pdf(tmp_path / "a.pdf", pages)).texts
    assert [set(text.split()) for text in texts] == [{"in", "side"}] * 5 + [set(places)]


def test_the_limit_on_bytes(media, tmp_path):
    path = write_pdf(tmp_path / "long.pdf", [("a", "")])
    os.truncate(path, (512 << 20) + 1)
    assert "over the limit of 512" in media.refusal("pdf", path)


def test_a_document_that_cannot_be_read_says_why(media, tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [("a", "")])
    assert "truncated" in media.refusal("pdf", cut_short(path, tmp_path))
    key = "ab" * 32
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{key}> /U <{key}> >> /ID [<1> <1>]"
    assert "password" in media.refusal("pdf", write_pdf(path, [("a", "")], lock))
    path.write_bytes(b"%PDF-1.4\n%%EOF\n")
    assert "cannot read the document" in media.refusal("pdf", path)
