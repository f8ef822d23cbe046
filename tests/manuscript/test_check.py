"""Checking a manuscript through the magic and Python, with a scripted model."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ctx_magic import AgentError, check
from tests.support.endpoint import call, say

PAPER = """\
# Results

In 2007 we weighed 342 birds (Table 2). The slope was −4.26 (95% CI, p < 0.001).

Males made up 48.5% of them.
"""
BOUND = "1,3,5 given\n2 = n\n4 = slope\n6 = p\n7 = 100 * males / n"
ANALYSIS = "n, males, slope, p = 342, 166, -4.2612, 1e-5"


def bindings(lines, code=""):
    return say(f"```python\n{code}\n```\n" * bool(code) + f"```bindings\n{lines}\n```")


def checked(api, name, text, lines, update=False, **variables):
    Path(name).write_bytes(text.encode())
    api.play(bindings(lines))
    return check(name, namespace=variables, update=update)


def manuscript(api):
    return re.search(r"(?s)<manuscript>\n(.*)\n</manuscript>", api.seen())[1]


def patched(outcome):
    if not shutil.which("git"):
        pytest.skip("It needs git, which Wine lacks.")
    subprocess.run(["git", "apply", outcome.copy.name], check=True)
    return Path(outcome.path).read_bytes().decode()


def test_a_first_check_is_blind_and_later_ones_send_only_what_was_edited(api, shell):
    shell.run(f'%%writefile "my paper.md"\n{PAPER}')
    api.play(bindings(BOUND))
    ran = shell.run_all(ANALYSIS + "  # fitted", "%agent check my paper.md --to c")
    assert "0 differences, 0 unchecked, 4 in agreement" in ran.text
    assert "# fitted" in api.seen() and "48.5" not in api.seen()
    assert manuscript(api) == (
        "## Results\n\nIn ⟦1: 2007⟧ we weighed ⟦2⟧ birds (Table ⟦3: 2⟧). The slope was ⟦4⟧ "
        "(⟦5: 95⟧% CI, p < ⟦6: 0.001⟧).\n\nMales made up ⟦7⟧% of them."
    )

    changed = ANALYSIS.replace("-4.2612", "3.4349")
    ran = shell.restart().run_all(changed, "%agent check my paper.md --to c")
    assert len(api.requests) == 1
    assert "−4.26 is now 3.43" in ran.text
    (number,) = shell["c"].differences
    assert (number.expression, number.value, number.now) == ("slope", 3.4349, "3.43")
    assert number.place == "Results, my paper.md:3"

    edited = PAPER.replace("made up", "were").replace("−4.26", "3.43").replace("we ", "we\n")
    Path("my paper.md").write_text(edited, "utf-8")
    api.play(bindings("1 = males / n"))
    assert "0 differences, 0 unchecked, 4 in" in shell.run("%agent check my paper.md").text
    assert manuscript(api) == "## Results\n\nMales were ⟦1⟧% of them."

    shutil.copy("my paper.md", "version 2.md")
    assert "4 in agreement" in shell.run("%agent check version 2.md").text
    assert len(api.requests) == 2


def test_only_faulty_and_missing_bindings_go_back_and_never_a_difference(api):
    Path("p.md").write_text("Of 120 people, 37 were older than 65. It cost 914. See 81.5.")
    api.play(
        bindings("1 = len(ages)\n3 given\n4 = cost\n5 = 81.5"),
        bindings("2 = ages[0]\n4 none no costs\n1 = ages[1]"),
        say("I cannot."),
    )
    outcome = check("p.md", namespace={"ages": [37, 120]})
    sent = api.seen().partition("</manuscript>")[2]
    assert "there is no variable cost" in sent and "⟦3⟧ is 65" in sent
    assert not re.search(r"\b(120|37|914)\b", api.seen())
    assert [(n.text, n.kind) for n in outcome.numbers] == [
        *[("120", "wrong"), ("37", "computed"), ("914", "unchecked"), ("81.5", "unchecked")]
    ]
    assert check("p.md", namespace={"ages": [37]}).requests == 0

    api.play(bindings("1-2 = cost"))
    assert check("p.md", namespace={"ages": [37], "cost": 914}, retry=True).unchecked == []
    Path("p.md").write_text(Path("p.md").read_text().replace("65", "70"))
    api.play(bindings("1-3 given"))
    assert len(check("p.md", namespace={"cost": 914}).given) == 3


@pytest.mark.parametrize("later", [{"renamed": 37}, {"age": float("nan")}])
def test_a_number_whose_source_is_gone_is_a_difference_until_it_is_bound_again(api, later):
    Path("p.md").write_text("The mean age was 37.")
    api.play(bindings("1 = age ;; other"), bindings("1 = mean"))
    assert check("p.md", namespace={"age": 37, "other": 5}).differences == []
    outcome = check("p.md", namespace=later | {"other": 5}, update=True)
    assert ["37 cannot be worked out" in n.problem for n in outcome.differences] == [True]
    assert "age was 5" not in outcome.diff
    assert len(check("p.md", namespace={"mean": 37}, retry=True).agreeing) == 1


def test_the_models_code_is_approved_once_and_runs_again_on_the_new_data(api, shell, monkeypatch):
    Path("p.md").write_text("The largest was 9.")
    api.play(bindings("1 = xs[-1]", "xs[:] = sorted(xs)"))
    shell.run("xs = [9, 2]")
    assert "needs approval" in shell.run("%agent check p.md").text
    assert "1 in agreement" in shell.run("%agent check p.md", answers=["y"]).text
    assert shell["xs"] == [9, 2]
    assert "9 is now 11" in shell.restart().run_all("xs = [11, 2]", "%agent check p.md").text
    assert len(api.requests) == 1

    file = Path("p.md.bindings.json")
    file.write_text(file.read_text().replace("sorted(xs)", "[open('made', 'w').write('x')]"))
    assert "needs approval" in shell.run("%agent check p.md").text
    assert not Path("made").exists()


@pytest.mark.parametrize("code", ["y = open('data.txt', 'w').write('')", "xs.append(y := 1)"])
def test_code_that_does_more_than_compute_is_not_kept(api, code):
    Path("data.txt").write_text("kept")
    Path("p.md").write_text("It was 1.")
    api.play(bindings("1 = y", code), bindings("1 none it cannot be computed"))
    assert check("p.md", namespace={"xs": []}, approve="auto").unchecked
    assert "its code may only compute" in api.seen()
    assert Path("data.txt").read_text() == "kept"
    assert code not in Path("p.md.bindings.json").read_text()


def test_a_model_that_opens_the_manuscript_earns_no_mark(api):
    Path("p.md").write_text("It was 12.")
    api.play(call("python_run", code="open('p.md').read()"), bindings("1 = x"))
    outcome = check("p.md", namespace={"x": 12}, approve="auto")
    assert (outcome.status, outcome.agreeing) == ("failed", [])
    assert "not blind" in outcome.message


@pytest.mark.parametrize(
    ("old", "binding", "value", "new"),
    [
        ("It was 1,234.50 g.", "=", 98765.432, "It was 98,765.43 g."),
        ("Es war 1.234,5 g.", "=", 2345.67, "Es war 2.345,7 g."),
        ("It was 0·52.", "=", -0.4, "It was -0·40."),
        ("It was +0.5.", "=", -0.44, "It was -0.4."),
        ("It was −$5.", "=", 7, "It was $7."),
        ("R<sup>2</sup>=0.31", "=", 0.5, "R<sup>2</sup>=0.50"),
        ("*r* = .31", "=", 0.286, "*r* = .29"),
        ("*p* = .031", "=", 1e-7, "*p* < .001"),
        ("*p* < .001", "=", 0.0234, "*p* = .023"),
        ("It was 1.2 × 10⁻⁵.", "=", 9.97e-4, "It was 1.0 × 10⁻³."),
        ("It was 1.20e-05.", "=", 3.456e-12, "It was 3.46e-12."),
        ("It was about 3,700 g.", "about", 4162, "It was about 4,200 g."),
        ("We had 340 birds.", "=", 342, "We had 342 birds."),
        ("It was about 75 g.", "about", 73.6, "computed"),
        ("It was 3,700 g.", "=", 3712.4, "unchecked"),
        ("It was over 40 g.", "above", 41, "computed"),
        ("It was over 40 g.", "above", 37, "wrong"),
    ],
)
def test_an_update_keeps_the_authors_style(api, old, binding, value, new):
    outcome = checked(api, "p.md", old, f"1 {binding} x", update=True, x=value)
    assert (patched(outcome) if outcome.copy else outcome.numbers[0].kind) == new
    assert check("p.md", namespace={"x": value}).requests == 0


@pytest.mark.parametrize("name", ["p.md", "p.tex"])
def test_any_update_gives_what_python_would_have_printed(api, name):
    rng = random.Random(0)
    styles = [rng.choice([",.0f", ".1f", ",.2f", ".3f"]) for _ in range(60)]
    old, new = ([rng.choice([-1, 1]) * rng.uniform(1e3, 1e6) for _ in styles] for _ in range(2))

    def paper(values):
        sentences = (f"It was ${number}$." for number in map(format, values, styles))
        return "\ufeff" + "\r\n".join(sentences)

    lines = "\n".join(f"{i + 1} = xs[{i}]" for i in range(len(styles)))
    assert patched(checked(api, name, paper(old), lines, update=True, xs=new)) == paper(new)


def test_latex_is_read_with_its_macros_and_included_tables(api):
    Path("t.tex").write_text(
        r"""\begin{table}[h]\caption{Means of 12 sites.}\label{t:1}
\begin{tabular}{lp{2.5cm}r}\toprule & \multicolumn{2}{c}{Mass} \\ \cmidrule(lr){2-3}
Age & Mean & $p$ \\[2pt] 18--24 & $-$1.5 & $<$0.001 \\ \end{tabular}\end{table}"""
    )
    paper = r"""\documentclass[11pt]{article}\usepackage[margin=2.5cm]{geometry}
\newcommand{\n}{1{,}204}\begin{document}\section{Results}
It was 5.5\% \citep[p.~33]{a2001}, % or 9.9
see Table~\ref{t:1}.\footnote{Or 0.7.} \includegraphics[width=0.8\textwidth]{f1}
\input{t} \input{gone} \end{document}"""
    lines = "1 = x[0]\n2 = x[1]\n3 = x[2]\n4-6 given\n7 = x[3]\n8 = x[4]"
    outcome = checked(api, "p.tex", paper, lines, update=True, x=[2500, 5.5, -0.2, 2.5, 0.04])
    assert " ".join(n.text for n in outcome.all) == "1{,}204 5.5 0.7 12 18 24 −1.5 0.001"
    assert outcome.numbers[-1].place == "Means of 12 sites. › 18–24 › Mass, p, t.tex:3"
    assert "gone.tex was not read" in outcome.notices[0]
    assert patched(outcome) == paper.replace("1{,}204", "2{,}500").replace("0.7", "$-$0.2")
    assert "18--24 & 2.5 & 0.040 " in Path("t.tex").read_text()


def test_a_latex_tables_layout_is_neither_a_number_nor_a_columns_name(api):
    table = r"""\begin{tabular}{lr} {Kind} & \begin{minipage}[b]{3cm}Mass\end{minipage} \\
\noalign{\vskip 2pt} \multicolumn{2}{l}{Males} \\ Adelie & 4.1 \\ Gentoo & 5.5 \end{tabular}"""
    outcome = checked(api, "p.tex", table, "1-2 = x", x=4.1)
    assert [(n.text, n.place) for n in outcome.all] == [
        ("4.1", "A table › Males, Adelie › Mass, p.tex:2"),
        ("5.5", "A table › Males, Gentoo › Mass, p.tex:2"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "numbers"),
    [
        ("p.tex", r"\input part \iffalse Or 9.9 \fi", "61"),
        ("p.tex", r"\include{v1.2} \subimport{./}{part}", "62 61"),
        ("p.tex", "% A note\rIt was 12.", "12"),
        ("p.qmd", "---\nabstract: >\n  Of 11.\n\n  Or 12.\nfig-width: 8\n---\n", "11 12"),
        ("p.qmd", "```{r}\n#| fig-cap: |\n#|   Of 11\n#| fig-width: 8\nx = 3\n```", "11"),
        ("p.Rmd", '```{r, fig.cap="Of 11", fig.width=8}\nx <- 3\n```', "11"),
        ("p.md", "It fell to\n12. See [a@b.org got 14].", "12 14"),
        ("p.md", "Steps:\n1. Take 11.\n2. Add 12.\n\n3. Keep 13.", "11 12 13"),
    ],
)
def test_every_number_that_a_reader_would_see_is_read(api, name, text, numbers):
    Path("part.tex").write_text("It was 61. ")
    Path("v1.2.tex").write_text("It was 62. ")
    outcome = checked(api, name, text, "1-9 given", x=0)
    assert [number.text for number in outcome.all] == numbers.split()


def test_an_update_moves_no_column_of_a_table_that_is_laid_out_by_spaces(api):
    paper = "Kind     Mass\n------ ------\nAdelie    3.1\nGentoo    5.2\n\n  : Masses\n"
    outcome = checked(api, "p.md", paper, "1 = a\n2 = g", update=True, a=3.4, g=15.2)
    assert outcome.differences[1].place == "Masses › Gentoo › Mass, p.md:4"
    assert outcome.notices == ["You must change 1 number by hand."]
    assert patched(outcome) == paper.replace("3.1", "3.4")


def test_a_quarto_table_keeps_its_bindings_when_its_rows_move(api):
    rows = ["| Adelie | 3.1 |\n", "| Gentoo | 5.2 |\n"]
    paper = (
        "---\nabstract: |\n  We had 44.\nfontsize: 11pt\n---\n```{python}\n#| fig-cap: Of 45\n"
        "x = 3\n```\nSee `{python} 1 + 2` [@a2001, p. 4].[^1]\n\n[^1]: Or 46.\n\n"
        "| Kind | Mass |\n|---|--:|\nROWS\n: Masses {#tbl-1}\n\n# References\n\nA (2001), 12, 3-9."
    )
    variables = {"n": 44, "mass": {"a": 3.1, "g": 5.2}}
    lines = "1-3 = n\n4 = mass['a']\n5 = mass['g']"
    outcome = checked(api, "p.qmd", paper.replace("ROWS", "".join(rows)), lines, **variables)
    assert [n.text for n in outcome.all] == ["44", "45", "46", "3.1", "5.2"]
    Path("p.qmd").write_text(paper.replace("ROWS", "".join(reversed(rows))))
    again = check("p.qmd", namespace=variables)
    assert (again.requests, [n.text for n in again.agreeing]) == (0, ["44", "5.2", "3.1"])


def test_without_a_model_the_bound_sentences_are_still_shown(api, shell, monkeypatch):
    checked(api, "p.md", "It was 12.", "1 = x", x=12)
    Path("p.md").write_text("It was 12. <b>Then</b> 13.")
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    ran = shell.run_all("x = 14", "%agent check p.md")
    assert "12 is now 14" in ran.text and "&lt;b&gt;Then" in ran.text and "key" in ran.error


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("p.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "locked with a password"),
        ("p.docx", b"PK\x03\x04 cut off", "is damaged"),
        ("p.docx", b"", "is damaged"),
        ("p.md", bytes(range(256)) * 9, "is damaged"),
        ("p.md", b"word " * 500_000, "over 2 MB"),
        ("p.pdf", b"%PDF-", "ends in .docx"),
        ("p.tex", b"\\input{gone}", "no text. gone.tex was not read"),
        ("p.md", b"It was 3.", "no variables"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_checked_says_why(api, name, data, cause):
    Path(name).write_bytes(data)
    with pytest.raises(AgentError, match=cause):
        check(name, namespace={})


def test_the_model_sees_the_agents_steps_where_their_cell_stands(api, shell):
    Path("p.md").write_text("We weighed 342 birds.")
    api.play(call("python_run", code="n = 344"), say("Counted."), bindings("1 = n"))
    page = {"a": "%%agent --approve auto\nCount.", "b": "n -= 2", "c": "%agent check p.md"}
    for cell, source in page.items():
        assert not shell.run(source, cell, page=page).error
    assert "# The agent ran:\nn = 344\n\nn -= 2" in api.seen()
