"""Search by pattern and by rank, as the model and the command line use it."""

import random
import re
import shutil
import unicodedata

import pytest

from ctx_magic import Agent
from ctx_magic.execution import sandbox
from tests.conftest import KEY
from tests.support import samples
from tests.support.command import ctx_magic
from tests.support.endpoint import call, say

WORDS = ["Müller", "well-known", "office", "owner's", "measured", "2019", "12.5%", "(net)", "birds"]


def names(result):
    return re.findall(r"(?m)^(\S+):\d+: ", result)


def typeset(words, rng):
    """The words as a typesetter or another computer might write them."""
    text = "".join(
        word + rng.choice([" ", "\n", "\u00a0", "  ", " \n ", "\u2009"]) for word in words
    )
    changes = {"ffi": "ﬃ", "'": "’", "meas": "meas-\n", "well-": "well-\n", "bir": "bir\u00ad"}
    for old in rng.sample(sorted(changes), 3):
        text = text.replace(old, changes[old])
    return unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)


@pytest.mark.parametrize("seed", range(6))
def test_a_phrase_is_found_in_just_the_files_that_hold_its_words_in_order(use, folder, seed):
    rng = random.Random(seed)
    phrase, expected = rng.sample(WORDS, 3), []
    for number in range(16):
        words = rng.choices(WORDS, k=8) + (phrase if number % 2 else phrase[::-1])
        (folder / f"{number:02}.txt").write_text(typeset(words, rng))
        if " ".join(phrase) in " ".join(words):
            expected.append(f"{number:02}.txt")
    found = use("file_search", pattern=re.escape(" ".join(phrase)))
    assert list(dict.fromkeys(names(found))) == expected


def test_a_phrase_is_found_across_a_page_or_a_link_and_with_optional_parts(use, folder):
    (folder / "a.txt").write_text(
        "the sig-\n[page 2]\nnificant [colour](http://a.example/b) of\n77 owls\n"
    )
    for pattern in (
        "the significant colour of",
        r"colours? of \d+ owls",
        "colour of (small )?77",
        "absent words|of 77 owls",
    ):
        assert names(use("file_search", pattern=pattern)) == ["a.txt"], pattern


def test_wildcards_and_code_keep_their_meaning(use, folder):
    (folder / "a.txt").write_text("first line\nsecond kwargs private\n研究结\n果显示\n")
    for pattern in ("first.*second", r"\*\*kwargs", "_private", "line second$"):
        assert "No match" in use("file_search", pattern=pattern)
    assert "a.txt:1: first line" in use("file_search", pattern=r"(?i)LINE\s+second|absent")
    assert "a.txt:3: " in use("file_search", pattern="结果")


def test_a_hit_comes_with_its_neighbours_and_its_tables_header(use, folder):
    rows = [["site", "2023"], *([f"s{n}", n] for n in range(20))]
    (folder / "a.xlsx").write_bytes(samples.xlsx(S=rows))
    (folder / "b.csv").write_text("".join(f"{a},{b}\n" for a, b in rows))
    (folder / "c.md").write_text("Intro\n" + "".join(f"| {a} | {b} |\n" for a, b in rows))
    for name in ("a.xlsx", "b.csv", "c.md"):
        for found in (
            use("file_search", path=name, **{how: "s12"}) for how in ("pattern", "query")
        ):
            assert re.search(r"site.*2023(.|\n)*s11.*\n.*:\d+: .*s12.*\n.*s13", found), found
        assert "s5" not in use("file_search", path=name, pattern="s12")


STATEMENT = (
    "Statement of income\n(In millions)\n\n| Item | 2022 | 2021 |\n|---|---|---|\n"
    + "".join(f"| Cost {n} | {n},100 | {n},200 |\n" for n in range(1, 31))
)


def test_many_hits_share_a_budget_that_goes_to_headers_first(use, folder):
    prose = "".join(f"A cost.\n{n} {'filler ' * 60}\n" for n in range(60))
    (folder / "a.md").write_text(prose + STATEMENT)
    found = use("file_search", pattern=r"A cost|Cost 20")
    context = [line for line in found.splitlines() if line.startswith(" ")]
    assert len(names(found)) == 61 and 2500 < sum(map(len, context)) < 3300
    assert "(In millions)" in found and "| Item | 2022 | 2021 |" in found


def test_rows_of_data_are_not_shown_as_a_header(use, folder):
    (folder / "a.md").write_text(STATEMENT.partition("|---|\n")[2])
    assert "Cost 1 " not in use("file_search", pattern="Cost 20")
    (folder / "a.md").write_text(STATEMENT.replace("| Cost 9 ", "Other costs\n| Cost 9 "))
    assert "| Item | 2022 | 2021 |" in use("file_search", pattern="Cost 20")


def test_a_row_comes_with_its_units_and_years_across_subheadings_at_any_rank(use, folder):
    broken = STATEMENT.replace("| Cost 9 ", "\nOther\ncosts\n\n| Cost 9 ")
    for number in range(5):
        (folder / f"{number}.md").write_text(broken.replace("Cost 20", "Royalties"))
    for how in ("pattern", "query"):
        found = use("file_search", **{how: "Royalties"})
        assert found.count("(In millions)") == found.count("| Item | 2022 | 2021 |") == 5


@pytest.mark.parametrize(
    "between",
    [
        "| Region | Open | Shut |",
        "We also count the stores that we run in each region of the land.",
    ],
)
def test_a_row_does_not_get_the_units_of_another_table(use, folder, between):
    rows = "".join(f"| Area {n} | {n}1 | {n}2 |\n" for n in range(1, 9))
    (folder / "a.md").write_text(f"{STATEMENT}\n{between}\n{rows}")
    found = use("file_search", pattern="Area 7")
    assert "Area 7" in found and "millions" not in found and "2022" not in found


def test_a_title_comes_with_its_table_and_lesser_passages_with_one_line(use, folder):
    (folder / "a.md").write_text(STATEMENT)
    assert "| Cost 30 |" in use("file_search", pattern="Statement of income")
    for number in range(6):
        (folder / f"{number}.txt").write_text(f"Before.\nOur income rose.\nAfter {number}.\n")
    found = use("file_search", query="statement of income")
    assert names(found)[0] == "a.md" and "| Cost 30 |" in found
    assert len(names(found)) == 7 and found.count("After") == 2


def test_a_pattern_with_no_match_says_what_was_searched_and_what_comes_near(use, folder):
    (folder / "a.txt").write_text("Revenue by region\nEurope 12\n")
    (folder / "b.pdf").write_bytes(samples.pdf("x", locked=True))
    found = use("file_search", pattern=r"(?i)region revenues.*\d")
    assert "matching lines: 0" in found and "files searched: 2" in found and "No match." in found
    assert "Europe 12" in found and found.count("b.pdf") == 1
    assert "Europe" not in use("file_search", pattern="region profit")


def test_too_many_hits_give_the_best_few_and_the_counts(use, folder):
    for number in range(1, 20):
        (folder / f"{number:02}.txt").write_text("owl\n" * number)
    found = use("file_search", pattern="owl")
    assert names(found) == [f"{number}.txt" for number in range(19, 13, -1)]
    assert "matching lines: 190" in found and found.endswith("02.txt: 2\n01.txt: 1")


def test_a_query_ranks_passages_and_the_index_follows_the_files(use, folder):
    (folder / "a.pdf").write_bytes(samples.pdf("Owls hunt.", "Penguins were nesting on the ice."))
    (folder / "b.txt").write_text(f"A penguin swims. {KEY}")
    (folder / "locked.pdf").write_bytes(samples.pdf("x", locked=True))
    for number in range(5):
        (folder / f"{number}.txt").write_text("Other matters.")
    for _ in range(2):
        found = use("file_search", query='Where do "penguins" nest? (NOT*')
        assert names(found) == ["a.pdf", "b.txt"] and "[page 2] Penguins were" in found
        assert "Not searched:\nlocked.pdf: it is locked" in found
    (index,) = folder.glob("ctx_store/.converted/*/*.sqlite")
    assert KEY.encode() not in index.read_bytes()
    (folder / "a.pdf").unlink()
    (folder / "b.txt").write_text("A seal swims.")
    (folder / "c.txt").write_text("Penguin nests.")
    assert names(use("file_search", query="penguin")) == ["c.txt"]
    index.write_bytes(b"damaged" * 999)
    assert names(use("file_search", query="penguin")) == ["c.txt"]
    shutil.rmtree(index.parent)
    assert names(use("file_search", query="seals")) == ["b.txt"]


def test_a_query_finds_words_in_scripts_without_spaces(use, folder):
    texts = {
        "zh": "我们研究了企鹅的体重。",
        "ja": "ペンギンの体重を測った。",
        "ko": "펭귄의 몸무게를 쟀다",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    for query, name in {"企鹅": "zh", "鹅": "zh", "ペンギン": "ja", "몸무게": "ko"}.items():
        assert names(use("file_search", query=query)) == [name]


def test_hidden_files_and_folders_are_said_to_be_skipped(use, folder):
    for name in (".raw/a.txt", ".git/a.txt", ".notes", "b.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("owl")
    for how in ("pattern", "query"):
        found = use("file_search", **{how: "owl"})
        assert names(found) == ["b.txt"] and "hidden files skipped: 1" in found
        assert found.endswith("as the path: .raw")
    assert names(use("file_search", pattern="owl", path=".raw")) == [".raw/a.txt"]


def test_a_search_needs_a_pattern_or_words(use):
    assert "either" in use("file_search") and "either" in use("file_search", pattern="a", query="b")
    assert "no words" in use("file_search", query="?!")


@pytest.mark.slow
def test_the_command_searches_a_plain_folder(folder):
    (folder / "a.docx").write_bytes(samples.docx("Penguins nest here."))
    assert ctx_magic("search", "nesting penguin").stdout == "a.docx:1: Penguins nest here.\n"
    assert "a.docx:1" in ctx_magic("search", "n.st", "--regex").stdout
    assert "quotation marks" in ctx_magic("search", "nesting", "penguin").stderr


def test_a_linked_data_folder_is_read_without_asking_but_not_its_secrets(api, folder, monkeypatch):
    for name in ("data", "home", ".private"):
        (folder.parent / name).mkdir()
        (folder.parent / name / "a.txt").write_text(f"needle in {name}")
        (folder / name.lstrip(".")).symlink_to(f"../{name}")
    (folder.parent / "data" / "server.pem").write_text("needle secret")
    monkeypatch.setenv("HOME", str(folder.parent / "home"))
    steps = [call("file_search", pattern="needle"), call("file_read", path="data/a.txt")]
    if not sandbox.probe():
        steps.append(call("shell_run", command="cat data/* home/* private/*; touch data/new"))
    api.play(*steps, say("Done."))
    assert Agent().run("Go.").status == "done"
    for result in api.results():
        assert re.findall(r"needle (.{6,7})", result) == ["in data"]
    assert "home: it is a link" in api.results()[0] and not (folder / "data" / "new").exists()
    for path in ("data/server.pem", "home/a.txt", "private/a.txt"):
        api.play(call("file_read", path=path))
        assert "--approve auto" in Agent().run("Go.").message
