"""Documents, as file_read, file_search and `ctx-magic convert` give them."""

import base64
import datetime
import io
import os
import re
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctx_magic.loop.console import Console
from ctx_magic.sources.documents import converter, workbooks, worker
from ctx_magic.sources.documents.file_types import PARSERS, Unreadable, identify
from ctx_magic.tools import search
from ctx_magic.workspace.text import read_page
from tests.conftest import KEY
from tests.support import samples
from tests.support.command import ctx_magic

DOCUMENTS = {
    "a.pdf": (
        samples.pdf("Nothing.", "The needle is sig-\nnificant."),
        "[page 2] The needle is significant.",
    ),
    "a.docx": (samples.docx("Title", "A needle in Zürich"), "A needle in Zürich"),
    "a.xlsx": (
        samples.xlsx(A=[[1]], Costs=[["needle", "a,b", 0.3]]),
        '[sheet Costs] needle,"a,b",0.3',
    ),
    "a.pptx": (samples.slides("One", "Two", notes="a needle"), "[slide 2] Notes: a needle"),
    "a.ipynb": (samples.notebook("print(x)", "\x1b[31mneedle\n"), "[cell 1] needle"),
    "a.html": (
        samples.html("<script>needle</script><p>needle &amp; 10<sup>2</sup>"),
        "needle & 10^2^",
    ),
}


def last_image(api):
    source = api.requests[-1]["messages"][-1]["content"][0]["content"][1]["source"]
    return Image.open(io.BytesIO(base64.b64decode(source["data"]))).convert("RGB")


def test_search_and_read_agree_on_every_kind_whatever_its_name(use, folder):
    for name, (data, _) in DOCUMENTS.items():
        (folder / name.replace(".", "-")).write_bytes(data)
    found = use("file_search", pattern="needle").splitlines()[1:]
    found = [line for line in found if not line.startswith(" ")]
    assert len(found) == len(DOCUMENTS)
    for match in found:
        name, line, excerpt = re.fullmatch(r"(\S+):(\d+): (.*)", match).groups()
        assert excerpt == DOCUMENTS[name.replace("-", ".")][1]
        page = use("file_read", path=name, line=int(line), lines=1)
        assert excerpt.endswith(page.splitlines()[-1])


def test_a_repeat_parses_nothing_and_a_change_is_seen(use, folder, monkeypatch):
    (folder / "a.pdf").write_bytes(samples.pdf("first"))
    (folder / "locked.pdf").write_bytes(samples.pdf("x", locked=True))
    before = use("file_search", pattern="first")
    with monkeypatch.context() as patch:
        patch.delattr(converter.Converter, "_run_job")
        assert use("file_search", pattern="first").endswith(before.split("\n", 1)[1])
        (folder / "a.pdf").rename(folder / "b.pdf")
        assert "first" in use("file_read", path="b.pdf")
    (folder / "b.pdf").write_bytes(samples.pdf("other"))
    assert "other" in use("file_read", path="b.pdf")


def test_a_slow_search_shows_progress_to_its_end(use, folder, monkeypatch):
    reports = []
    monkeypatch.setattr(search, "QUIET", -1)
    monkeypatch.setattr(Console, "progress", lambda _, *report: reports.append(report[1:3]))
    for name in "ab":
        (folder / name).write_text("x")
    use("file_search", pattern="x")
    assert reports == [(0, 2), (1, 2), (2, 2)]


def test_pages_without_text_are_named_and_can_be_seen(api, use, folder):
    (folder / "scan.pdf").write_bytes(samples.scan())
    (folder / "gap.pdf").write_bytes(samples.pdf("one", "", "three"))
    assert re.search(
        r"\[page 2\]\n.*empty.*\n\n\[page 3\]\nthree", use("file_read", path="gap.pdf")
    )
    assert use("file_read", path="gap.pdf", pdf_page=1).split() == ["[page", "1]", "one"]
    assert "ends at page 3" in use("file_read", path="gap.pdf", pdf_page=4)
    assert "scan.pdf: it has only an image (page 1)" in use("file_search", pattern="red")
    assert "is an image" in use("file_read", path="scan.pdf", pdf_page=1)
    assert last_image(api).getpixel((500, 500))[0] > 240 > last_image(api).getpixel((500, 500))[1]


def test_a_16_bit_image_is_not_blank(api, use, folder):
    picture = Image.new("I;16", (2, 1), 1000)
    picture.putpixel((1, 0), 4000)
    picture.save(folder / "cells.tif")
    use("file_read", path="cells.tif")
    assert [last_image(api).getpixel((x, 0))[0] // 250 for x in (0, 1)] == [0, 1]


def test_sheets_keep_dates_gaps_and_formulas_that_have_no_result():
    rows = [["day", None, "n"], [], [datetime.date(2024, 2, 1), 0, "=B3+1"]]
    text = workbooks.zipped(samples.xlsx(S=rows, Blank=[]))
    assert text == "[sheet S]\nday,,n\n2024-02-01,0,=B3+1\n\n[sheet Blank]\n(empty)\n"


def test_html_whose_tags_are_never_closed_is_read(use, folder):
    (folder / "a.html").write_text("<div>" * 2000 + "deep")
    assert use("file_read", path="a.html").endswith("deep\n")


def test_html_can_be_read_as_source_for_an_edit(use, folder):
    (folder / "a.html").write_text("<p>Hello <b>you</b></p>")
    assert re.search(r"raw=true.*\nHello \*\*you\*\*", use("file_read", path="a.html"))
    assert use("file_read", path="a.html", raw=True).endswith("<p>Hello <b>you</b></p>")


BAD = {
    "locked.pdf": (samples.pdf("x", locked=True), "is locked"),
    "cut.pdf": (samples.pdf("x")[:60], "is damaged"),
    "noise.pdf": (bytes(range(256)), "is damaged"),
    "cut.docx": (samples.docx("x")[:90], "is damaged"),
    "blank.docx": (samples.docx(), "is empty"),
    "old.xls": (b"\xd0\xcf\x11\xe0" + bytes(600), "is no .doc, .xls or .ppt"),
    "cut.ipynb": (b'{"cells": [', "is damaged"),
    "app.html": (
        samples.html("<noscript>Turn scripts on</noscript><script>go()</script>"),
        "scripts",
    ),
}


def test_bad_documents_are_named_and_the_search_goes_on(use, folder):
    for name, (data, _) in BAD.items():
        (folder / name).write_bytes(data)
    (folder / "z.docx").write_bytes(samples.docx("needle"))
    (folder / "none.pdf").touch()
    found = use("file_search", pattern="needle")
    assert "z.docx:1: needle" in found
    for name, (_, reason) in BAD.items():
        said = use("file_read", path=name)
        assert (
            reason in said
            and len(said) < 200
            and said.splitlines()[-1].replace(" ", ": it ", 1) in found
        )
    assert use("file_read", path="none.pdf") == "none.pdf is empty."


def test_limits_give_short_errors(use, folder, monkeypatch):
    with (folder / "huge.pdf").open("wb") as file:
        file.write(b"%PDF-1.4")
        file.truncate(converter.LARGEST + 1)
    assert "over 100 MB" in use("file_read", path="huge.pdf")
    (folder / "slow.pdf").write_bytes(samples.pdf("late"))
    with monkeypatch.context() as patch:
        patch.setattr(converter, "SECONDS", 0)
        patch.setattr(converter, "OCR_SECONDS", 0)
        assert "took over" in use("file_read", path="slow.pdf")
    assert "late" in use("file_read", path="slow.pdf")


def test_an_archive_that_inflates_is_not_unpacked(use, folder):
    data = bytearray(samples.docx("x"))
    entry = data.rindex(b"PK\x01\x02")
    data[entry + 24 : entry + 28] = (4 * 10**9).to_bytes(4, "little")
    (folder / "declared.docx").write_bytes(data)
    assert "would unpack to over" in use("file_read", path="declared.docx")
    data = bytearray(samples.docx("x" * 10**7))
    entry = data.rindex(b"PK\x01\x02")
    data[entry + 24 : entry + 28] = (100).to_bytes(4, "little")
    (folder / "hidden.docx").write_bytes(data)
    assert "is damaged" in use("file_read", path="hidden.docx")


def test_a_crashed_parser_is_replaced(folder):
    for name in "ab":
        (folder / name).write_bytes(samples.pdf(name))
    with converter.Converter(folder) as reader:
        reader.open(folder / "a")
        reader._worker.kill()
        with pytest.raises(Unreadable, match="crashed"):
            reader.open(folder / "b")
        assert reader.open(folder / "b").read() == "[page 1]\nb\n"


@given(
    st.sampled_from(sorted(DOCUMENTS)), st.integers(0), st.binary(max_size=8), st.integers(0, 99)
)
def test_damage_gives_text_or_a_reason(name, position, junk, lost):
    data = DOCUMENTS[name][0]
    position %= len(data)
    data = data[:position] + junk + data[position + lost :]
    identity = identify(io.BytesIO(data), name[1:])
    if parser := PARSERS.get(identity.kind):
        content = data.decode(identity.encoding, "replace") if identity.encoding else data
        assert isinstance(worker.answer(parser, content), str | Unreadable)


def test_converted_text_is_kept_without_secrets(use, folder):
    (folder / "a.docx").write_bytes(samples.docx(f"key {KEY}"))
    use("file_read", path="a.docx")
    (kept,) = folder.glob("ctx_store/.converted/*/*")
    assert kept.read_text() == "key [redacted ANTHROPIC_API_KEY]\n"


def test_the_users_modules_do_not_shadow_the_parsers(use, folder):
    (folder / "pypdfium2.py").write_text("open('ran', 'w')")
    (folder / "a.pdf").write_bytes(samples.pdf("fine"))
    assert "fine" in use("file_read", path="a.pdf")


def test_a_late_page_of_a_large_file_takes_little_memory(folder):
    (folder / "big.txt").write_text("0123456789\n" * 3_000_000 + "last\n")
    tracemalloc.start()
    with (folder / "big.txt").open() as file:
        page = read_page(file, 3_000_001, 1, None, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert page.text == "last\n" and peak < 2_000_000


def test_a_long_folder_comes_in_pages(use, folder):
    (folder / "d").mkdir()
    for number in range(250):
        (folder / "d" / f"{number:03}").touch()
    assert "line=201" in use("file_read", path="d")
    assert use("file_read", path="d", line=201).splitlines()[1::49] == ["200  0", "249  0"]


@pytest.mark.slow
def test_the_command_converts_where_it_cannot_keep_anything(folder):
    (folder / "a.docx").write_bytes(samples.docx("Zürich 名"))
    (folder / "ctx_store").mkdir()
    (folder / "ctx_store" / ".converted").touch()
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert ctx_magic("convert", "a.docx", env=narrow).stdout == "Zürich 名\n"
    assert "is the input" in ctx_magic("convert", "a.docx", "-o", "a.docx").stderr
    assert ctx_magic("convert", "a.docx", "-o", "a.md").returncode == 0
    assert (folder / "a.md").read_text("utf-8") == "Zürich 名\n"
    missing = ctx_magic("convert", "b.pdf")
    assert (missing.returncode, missing.stderr) == (1, "ctx-magic: b.pdf is not a file.\n")


@pytest.mark.skipif(sys.platform == "win32", reason="it uses a POSIX pipe")
def test_the_command_is_on_the_shells_path_and_pipes_quietly(use, folder, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    (folder / "a.txt").write_text("line\n" * 200_000)
    assert use("shell_run", command="ctx-magic convert a.txt | head -1") == "line\n"
