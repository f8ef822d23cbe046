"""Duplicates among a map's records: which are found, what they cost, and overruling them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import AgentError
from ctx_magic.sources.records.duplicates import duplicates
from ctx_magic.sources.records.reference import Reference
from tests.subagents.test_map_evidence import submit

TITLE = "Zinc in the treatment of Wilson's disease in children"
PAPER = {"title": TITLE, "author": "Berg, A. and Lée, B.", "year": "2004"}
PAPER |= {"journal": "Journal of Hepatology", "volume": "24", "pages": "141-148"}
BOOK = {"doi": "10.1079/9781786394330.0000"}
SPACED = "10.1659/0276-4741(2004)024 [ 0141:{} ] 2.0.CO;2"


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({}, {"title": f"[{TITLE.upper()}]. [Review] [9 refs]", "journal": "J Hepatol"}, True),
        ({}, {"author": "Berg A; Lee B", "year": "2003", "volume": "", "pages": ""}, False),
        ({}, {"author": "Berg A; Lee B", "volume": "", "pages": ""}, True),
        ({}, {"title": "Le zinc dans la maladie de Wilson", "pages": "141-8"}, True),
        ({"doi": "https://doi.org/10.1000/A"}, {"doi": "10.1000/a", "author": ""}, True),
        ({}, {"journal": "Gut", "volume": "53", "pages": "A12"}, False),
        ({}, {"title": f"{TITLE}: reply", "pages": ""}, False),
        ({"title": f"{TITLE}, part I"}, {"title": f"{TITLE}, part II", "pages": ""}, False),
        ({"pages": "S12"}, {"title": "Copper in the liver of newborn rats", "pages": "S12"}, False),
        (BOOK | {"pages": ""}, BOOK | {"title": "Salt marsh plants", "pages": ""}, False),
        ({"doi": SPACED.format("AB")}, {"doi": SPACED.format("CD"), "pages": ""}, False),
    ],
)
def test_copies_are_merged_and_similar_reports_are_not(one, other, is_same):
    assert bool(duplicates([Reference.of(PAPER | one), Reference.of(PAPER | other)])) == is_same


@given(st.lists(st.sampled_from(["", "10.1000/a", "10.1000/b"]), max_size=8))
def test_a_record_without_a_doi_never_joins_two_that_have_different_ones(dois):
    found = duplicates([Reference(TITLE, year="2004", doi=doi) for doi in dois])
    kept = [found[p].of if p in found else p for p in range(len(dois))]
    assert len(set(kept)) == max(len(set(dois) - {""}), bool(dois))
    assert len({(group, doi) for group, doi in zip(kept, dois, strict=True) if doi}) <= len(
        set(kept)
    )


def save(folder, *records):
    (folder / "refs.ris").write_text("".join(each.as_ris() for each in records), newline="")


BARE, FULL = Reference(TITLE, year="2004"), Reference(TITLE.upper(), "It works.", year="2004")
OTHERS = Reference("Iron"), Reference("Fer")


def test_a_duplicate_is_not_paid_for_until_a_person_sets_it_apart(api, agent, folder):
    def counts(results):
        return [results.prisma()[name] for name in ("duplicates", "screened", "not_screened")]

    api.script = lambda *_: submit(True)
    save(folder, BARE, FULL, *OTHERS)
    results = agent.map("Include?", "refs.ris", bool)
    assert len(api.requests) == 3 and counts(results) == [1, 3, 0] and results[0].value is True
    pair = results.duplicates().loc[0]
    assert (pair.duplicate_of, pair.reason) == (1, "same title, year")  # 1 has the abstract.
    assert TITLE in pair.record and TITLE.upper() in pair.other

    results.keep_apart(0, 1, "a second trial")
    assert counts(results) == [0, 3, 1]
    results.merge(3, 2)
    assert counts(results) == [1, 2, 1]

    save(folder, *OTHERS, FULL, BARE)
    results = agent.map("Include?", "*", bool)
    assert len(api.requests) == 4 and counts(results) == [1, 3, 0]
    assert results.duplicates().reason.to_dict() == {1: "a person's ruling"}
    with pytest.raises(AgentError, match="were others when you ruled"):
        results.merge(3, 2)


def test_a_ruling_in_the_table_holds_after_run_all(api, shell, folder):
    api.script = lambda *_: submit(True)
    save(folder, BARE, FULL)
    cell = "%%agent --map refs.ris --schema bool --approve auto --to found\nInclude?"
    shell.run(cell)
    table = "t = found.review(); t.act({'do': 'open'}); print(t.parts()[' passage'])"
    assert "same title, year" in shell.run(table).text
    shell.run("t.act({'do': 'keep apart'})")
    for _ in range(2):
        assert not shell.restart().run(cell).error
        assert "2" in shell.run("print(found.prisma()['screened'])").text
        assert len(api.requests) == 2


def test_rows_of_another_table_each_get_their_own_answer(api, agent, folder):
    api.script = lambda *_: submit(True)
    (folder / "outcomes.csv").write_text(f"title,outcome\n{TITLE},death\n{TITLE},pain\n")
    assert agent.map("Reported?", "outcomes.csv", bool).duplicates().empty
    assert len(api.requests) == 2
