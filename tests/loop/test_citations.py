"""Quotations are looked up in their sources."""

import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import Agent
from ctx_magic.sources.documents.marks import cited, numbered
from ctx_magic.sources.documents.quotes import Haystack
from tests.support import samples
from tests.support.endpoint import call, say
from tests.support.site import Site

TRUE = '[source: paper.pdf "the effect was significant in all"]'
ALTERED = '[source: paper.pdf "the effect was large in all"]'


@pytest.fixture(autouse=True)
def paper(folder):
    pages = samples.pdf("Abstract", "We found that the effect was sig-\nnificant in", "all groups.")
    (folder / "paper.pdf").write_bytes(pages)


def verdicts(result):
    return [citation.verified for citation in result.citations]


def test_a_true_quotation_costs_no_turn_and_comes_with_its_passage(api, agent):
    api.play(say(f"It works {TRUE}, twice {TRUE}."))
    result = agent.run("Go.")
    (citation,) = result.citations
    assert (citation.source, citation.verified, citation.place) == ("paper.pdf", True, "page 2")
    assert "We found that the effect" in citation.passage
    assert numbered(result.text, result.citations) == "It works [1], twice [1]."


@pytest.mark.parametrize(
    ("before", "is_verified"),
    [
        ('They say "the effect was completely absent"', False),
        ("They say “**the effect was completely absent**.”", False),
        ('It "was large in all groups", and "the effect was significant", they say', False),
        ('They say "We found that the effect … was never there at all"', False),
        ('They say "we found that the effect was significant."', True),
        ('They say "We found that the … significant in all groups [of mice]"', True),
        ('It is a "big deal"', True),
        ("They say 'the effect wasn't there at all'", False),
        ("They say ‘the patients’ scores fell by half’", False),
        ("They say 'we found that the effect'", True),
        ("In the '90s it's what all of the authors' mice did", True),
        ("作者称“该药物完全没有任何效果”", False),
        ("作者称‘该药物完全没有任何效果’并且", False),
        ("这是“随机对照试验”", True),
        ("> The effect was\n> completely absent.", False),
        ("> The effect was completely absent.\n\n", False),
        ("> We found that the\n> effect was significant.\n>\n> — Smith and others, 2020", True),
        ('> "We found that the effect", as Smith puts it', True),
        ("> A remark of my own here.\n\nMore.\n\nSo", True),
        ('You asked "is there any effect at all". There is', True),
    ],
)
def test_words_quoted_beside_a_citation_must_be_in_its_source(api, agent, before, is_verified):
    api.play(say(f"{before} {TRUE}."), say(f"{before} {TRUE}."))
    assert verdicts(agent.run("Go.")) == [is_verified]
    assert ("the words quoted before it" in api.seen()) != is_verified


def test_a_block_quotation_belongs_to_the_citation_that_introduces_it(api, agent, folder):
    (folder / "a.txt").write_text("研究发现该药物显著降低了死亡率，但样本较小。", "utf-8")
    block = '[source: a.txt "研究发现"]：\n\n> 该药物显著降低了死亡率。\n\n'
    api.script = lambda *_: say(f"{block}They write {TRUE}:\n\n> It was not there at all.")
    assert verdicts(agent.run("Go.")) == [True, False]


def test_a_miss_goes_back_once(api, agent):
    api.play(say(ALTERED), say(f"{TRUE} {ALTERED}"), say(ALTERED), say(TRUE))
    result = agent.run("Go.")
    assert 'was large in all": these words are not in it' in api.seen()
    assert (result.status, verdicts(result)) == ("done", [True, False])
    assert verdicts(agent.run("Again.")) == [True]


def test_a_miss_near_a_limit_is_shown_and_the_run_is_done(api, agent):
    api.play(say(ALTERED))
    result = agent.run("Go.", max_turns=2)
    assert (result.status, verdicts(result)) == ("done", [False])


def test_reports_are_checked_however_they_were_written(api, agent, folder):
    (folder / "old.md").write_text(ALTERED)
    code = f"open('b.md', 'w').write({TRUE!r}); open('old.md').read()"
    written = call("file_write", path="a.md", content=ALTERED) + call("python_run", code=code)
    api.play(written, say("See the reports."), say("See them."))
    result = agent.run("Go.")
    assert "in a.md" in api.seen()
    assert [(c.report, c.verified) for c in result.citations] == [("a.md", False), ("b.md", True)]


@pytest.mark.parametrize(
    "step",
    [
        call("python_run", code=f"open('final report.md', 'w').write({ALTERED!r})"),
        call("python_run", code=f"open(f'{{\"final\"}} report' + '.md', 'w').write({ALTERED!r})"),
        call("shell_run", command=f"echo '{ALTERED}' > final\\ report.md"),
    ],
    ids=["named", "computed", "shell"],
)
def test_a_report_is_checked_whatever_its_name(api, agent, step):
    api.play(step, say("See the report."), say("See it."))
    citations = agent.run("Go.").citations
    assert [(c.report, c.verified) for c in citations] == [("final report.md", False)]


def test_a_sub_agents_report_is_checked_whatever_its_name(api, agent):
    step = call("python_run", code=f"open('final report.md', 'w').write({ALTERED!r})")
    api.play(call("agent_delegate", task="Write."), step, say("Done."), say("Done."), say("So."))
    api.play(say("So."))  # The parent is told too, since the report still misquotes.
    assert [c.verified for c in agent.run("Go.").citations] == [False]
    assert "in final report.md" in api.seen(3)


@pytest.mark.parametrize(
    "form",
    [
        '[source: paper.pdf "{}", page 2, second paragraph of the results section, see [3]]',
        "[source: paper.pdf „{}“]",
        "[source: paper.pdf « {} »]",
        "[source: paper.pdf »{}«]",
        "[source: paper.pdf「{}」]",
        '[source:\n  paper.pdf\n  "{}"\n]',
    ],
)
def test_a_citation_is_checked_in_any_style(api, agent, form):
    api.script = lambda *_: say(form.format("We found") + form.format("made up"))
    result = agent.run("Go.")
    assert verdicts(result) == [True, False]
    assert numbered(result.text, result.citations) == "[1][2]"


def test_a_malformed_citation_is_unverified(api, agent):
    forms = [
        'a "open]',
        'b "no bracket"',
        "]",
        "c 'single']",
        '"only words"]',
        f'd "{"x" * 6000}"]',
    ]
    api.script = lambda *_: say("\n\n".join(f"[source: {form}" for form in forms))
    problems = [citation.problem for citation in agent.run("Go.").citations]
    assert len(problems) == len(forms) and all("not in the form" in p for p in problems)


@given(st.lists(st.text('a "„“[]\n', max_size=12), max_size=4))
def test_no_citation_goes_unnoticed(rests):
    text = "".join(f"[source: {number}{rest}" for number, rest in enumerate(rests))
    assert [source[0] for source, _ in cited(text)] == list(map(str, range(len(rests))))


def test_part_of_a_number_is_unverified(api, agent, folder):
    wholes = {
        "We had 1\u202f200 patients": ["200 patients", "We had 1"],
        "and 3 400 controls": ["400 controls"],
        "It cost 7'500 francs": ["500 francs"],
        "Doses were 5–10 mg": ["10 mg", "Doses were 5"],
        "for 2 - 4 days": ["4 days"],
        "It grew to 10^5^ cells": ["It grew to 10"],
        "or 10<sup>6</sup> spores": ["or 10"],
        "p fell to 2 × 10⁻⁸ then": ["p fell to 2", "fell to 2 × 10"],
        "or 1e-9 in 1/3 of runs": ["9 in", "3 of runs"],
    }
    (folder / "a.txt").write_text(".\n".join(wholes), "utf-8")
    quotes = [*wholes, *(part for parts in wholes.values() for part in parts)]
    api.script = lambda *_: say(" ".join(f'[source: a.txt "{quote}"]' for quote in quotes))
    assert [c.quote for c in agent.run("Go.").citations if c.verified] == list(wholes)


def test_a_structured_answer_is_checked(api, agent):
    api.play(call("result_submit", value=[ALTERED]), call("result_submit", value=[TRUE]))
    result = agent.run("Go.", schema=list[str])
    assert (result.value, verdicts(result)) == ([TRUE], [True])


def test_a_page_is_checked_in_its_stored_copy(api, agent):
    with Site() as site:
        url = site.serve("/a", samples.html("<p>Gentoos are <a href='/x'>the <b>largest</b></a>."))
        answer = say(f'[source: {url}#top "Gentoos are the largest"] [source: {url}b "Gentoos"]')
        api.play(call("browser_fetch", url=url), answer, answer)
        result = agent.run("Go.")
    assert verdicts(result) == [True, False] and site.visits == ["/a"]
    assert "not fetched" in result.citations[1].problem


def test_a_page_that_a_sub_agent_fetched_can_be_cited(api, agent):
    with Site() as site:
        url = site.serve("/a", b"Gentoos are the largest.")
        answer = f'[source: {url} "Gentoos are the largest"]'
        child = call("browser_fetch", url=url), say(answer)
        api.play(call("agent_delegate", task="Look it up."), *child, say(answer))
        assert verdicts(agent.run("Go.")) == [True]


def test_what_cannot_be_checked_is_unverified(api, folder):
    (folder / ".env").write_text("word=swordfish")
    (folder.parent / "outside.txt").write_text("word")
    (folder / "locked.pdf").write_bytes(samples.pdf("word", locked=True))
    (folder / "self.md").write_text('[source: self.md "word"]')
    agent = Agent()
    journal = agent.conversation.store.address("journal.jsonl")
    sources = [".env", "../outside.txt", "locked.pdf", "self.md", "gone.txt", ".", "C:\\a", journal]
    answer = say(" ".join(f'[source: {s} "word"]' for s in sources) + "[source: paper.pdf]")
    api.play(answer, answer)
    result = agent.run("Go.")
    assert verdicts(result) == [False] * 9
    assert all(c.problem and not c.passage for c in result.citations)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[source: my notes [2].txt "a [1] b"]', [("my notes [2].txt", "a [1] b")]),
        ('[Source: `a.md`, “he said "no"”]', [("a.md", 'he said "no"')]),
        ('[source: a "x\ny"] [source: b "z" p. 3]', [("a", "x\ny"), ("b", "z")]),
        ('[source: a "x"; b "y"] [source: c "z"]', [("a", 'x"; b "y'), ("c", "z")]),
        ('[source: a "never closed [source: b "y"]', [('a "never closed', ""), ("b", "y")]),
    ],
)
def test_citations_are_parsed(text, expected):
    assert cited(text) == expected


@given(
    st.text("ab/. ", min_size=1).filter(str.strip),
    st.text('ab [\n"', min_size=1),
    st.text('a[]"\n'),
)
def test_any_citation_is_parsed_back(source, quote, before):
    assert cited(f'{before}[source: {source} "{quote}"]') == [(source.strip(), quote)]


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("an eﬃcient, well-\n   known test", "an efficient, well-known test"),
        ("co\u00adoperate\u00a0now", "cooperate now"),
        ("it’s “fine”—really", 'it\'s "fine" -- really'),
        ("the effect—a small one—was gone", "the effect–a small one"),
        ("the effect–a small\none", "the effect—a small one"),
        ("a dose–response *curve*—flat", "a dose–response curve–flat"),
        ("in 1990—1995 it rose", "in 1990–1995 it rose"),
        ("in 1990–1995 it rose", "in 1990—1995 it rose"),
        ("from 3–5 to −2", "from 3-5 to -2"),
        ("COVID-\n19 cases", "COVID-19 cases"),
        ("call ``zip()`` on *all* __init__", "call zip() on all __init__"),
        ("> one\n> two", "one two"),
        ("so the cafe\u0301 closed, and", "The café closed."),
        ("x = 1\n# why - and -\n- how", "1 # why - and -"),
        ("a b c d", "…b c..."),
        ("page 1\n200 patients", "200 patients"),
        ("in 2020 200 patients", "200 patients"),
        ("5–10 mg, later 10 mg", "10 mg"),
        ("5 \u03bcg", "5 \u00b5g"),
        ("企鹅很大。", "鹅很"),
        ("ペンギンは南極に\n生息する。", "南極に生息する"),
        ("Other (473) 12", "Other (473)"),
        ("was non-significant, then significant", "significant"),
    ],
)
def test_typesetting_does_not_matter(source, quote):
    assert Haystack(source).find(quote)


@pytest.mark.parametrize(
    ("source", "quote"),
    [
        ("an insignificant rise", "significant rise"),
        ("a non-significant rise", "significant rise"),
        ("a non-\nsignificant rise", "significant rise"),
        ("it was not safe", "it was … safe"),
        ("they can't", "they can"),
        ("r = -0.5 here", "r = 0.5 here"),
        ("r = -0.5 here", "0.5 here"),
        ("r = 0.5 here", "r = –0.5 here"),
        ("in 5 10 mg", "in 5–10 mg"),
        ("fell by 15%", "fell by 1.5%"),
        ("it was 10,000", "it was 10"),
        ("p was 0.05 then", "05 then"),
        ("in 10² cases", "in 102 cases"),
        ("3-\n5 days", "35 days"),
        ("2*3 is", "23 is"),
        ("5 mg of it", "5 Mg of it"),
        ("where x\n> 5", "where x 5"),
        ("now here", "nowhere"),
        ("Other | (473) |", "473"),
        ("a . b", "."),
    ],
)
def test_meaning_does(source, quote):
    assert Haystack(source).find(quote) is None


@given(st.lists(st.from_regex(r"[a-f]{2,8}", fullmatch=True), min_size=3, max_size=40), st.data())
def test_any_span_is_found_on_its_line_and_no_altered_one_is(words, data):
    words = [f"{word}{number}" for number, word in enumerate(words)]
    start = data.draw(st.integers(0, len(words) - 2))
    span = words[start : data.draw(st.integers(start + 2, len(words)))]
    text = textwrap.fill(" ".join(f"*{word}*" for word in words), 30, subsequent_indent="   ")
    text = re.sub("(?<=a)(?=b)", "-\n", text)
    line = text.count("\n", 0, [mark.end() for mark in re.finditer(r"\*(?=[a-f])", text)][start])
    assert Haystack(text).find(" ".join(span)).place == f"line {line + 1}"
    assert Haystack(text).find(" ".join(span[::-1])) is None


def test_the_converters_remarks_are_not_the_sources_words(api, agent, folder):
    (folder / "scan.pdf").write_bytes(samples.scan())
    api.script = lambda *_: say('So. [source: scan.pdf "This page is an image"]')
    assert [citation.verified for citation in agent.run("Quote it.").citations] == [False]


@pytest.mark.parametrize(
    ("source", "step", "page", "is_corrected"),
    [
        ("twice.pdf p. 4", None, 4, False),
        ("twice.pdf, pages 3-4", None, 4, False),
        ("twice.pdf", None, 2, False),
        ("twice.pdf", call("file_read", path="twice.pdf", pdf_page=4), 4, False),
        ("twice.pdf p. 999", None, 2, True),
    ],
)
def test_the_page_is_the_one_named_or_shown(api, agent, folder, source, step, page, is_corrected):
    (folder / "twice.pdf").write_bytes(samples.pdf("One", "Sales rose", "Three", "Sales rose"))
    api.play(*filter(None, [step]), say(f'[source: {source} "Sales rose"]'))
    (citation,) = agent.run("Go.").citations
    assert (citation.verified, citation.place) == (True, f"page {page}")
    assert ("not on page 999" in citation.problem) == is_corrected


def test_a_wrong_page_in_a_report_goes_back(api, agent):
    wrong = call("file_write", path="a.md", content='[source: paper.pdf p. 1 "We found"]')
    api.play(wrong, say("Done."), say("Done."))
    agent.run("Go.")
    assert "it is on page 2, not on page 1" in api.seen()


@pytest.mark.parametrize(
    "steps",
    [
        [call("file_write", path="notes.txt", content="The drug halves\nmortality.")],
        [
            call(
                "file_edit",
                path="notes.txt",
                old="It is safe",
                new="It is safe. It halves mortality",
            )
        ],
        [call("shell_run", command="echo It halves mortality >> notes.txt")],
        [
            call("python_run", code="words = 'It halves mortality.'"),
            call("python_run", code="print(words, file=open('notes.txt', 'a'))"),
        ],
    ],
    ids=["written", "edited", "shell", "through a variable"],
)
def test_the_agents_own_words_are_no_source(api, agent, folder, steps):
    (folder / "notes.txt").write_text("It is safe.\n")
    answer = say('[source: notes.txt "halves mortality"] [source: notes.txt "It is safe"]')
    api.play(*steps, answer, answer)
    own, users = agent.run("Go.").citations
    assert not own.verified and "the agent itself wrote" in own.problem
    assert users.verified == ("It is safe" in (folder / "notes.txt").read_text())


def test_a_copy_that_code_made_is_a_source(api, agent, folder):
    (folder / "a.txt").write_text("It is safe.")
    api.play(call("shell_run", command="cp a.txt b.txt"), say('[source: b.txt "It is safe"]'))
    assert verdicts(agent.run("Go.")) == [True]
