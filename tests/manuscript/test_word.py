"""A Word file's copy, as pandoc reads it with the changes accepted and rejected."""

import io
import re
import zipfile
from pathlib import Path

import pypandoc
import pytest

from ctx_magic import AgentError, check
from tests.manuscript.test_check import bindings, manuscript

SOURCE = """\
# Results

SPLIT

Her [mean was 7.7 in all]{.insertion author="Ann"}[ was 9.9]{.deletion author="Ann"}, and
[so]{.comment-start id="0" author="Ann"}on[]{.comment-end id="0"}.[^1] Then $t = 2.5$, at
1.2 × 10^−5^.

[^1]: Without them, 6.1.

| Kind | Mass |
|---|---|
| Adelie | 3,701 |

: Masses
"""


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    edge = '<w:r><w:fldChar w:fldCharType="{}"/></w:r>'.format
    code = f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
    return edge("begin") + code + edge("separate") + run(result) + edge("end")


SPLIT = [
    run("It was ") + "<w:r><w:noBreakHyphen/><w:t>4.</w:t></w:r>" + run("26 g or 8 g ", "<w:b/>"),
    field("ADDIN ZOTERO_ITEM", "(Lee 2001, 33)") + run(" of ") + field("LINK Excel", "55"),
]
VALUES = [3.43, 9, 56, 8.8, 2.9, 3.4e-7, 6.6, 3950]


@pytest.fixture
def paper(api):
    raw = f"```{{=openxml}}\n<w:p>{''.join(SPLIT)}</w:p>\n```"
    pypandoc.convert_text(SOURCE.replace("SPLIT", raw), "docx", "markdown", outputfile="p.docx")
    api.play(bindings("\n".join(f"{i + 1} = x[{i}]" for i in range(len(VALUES)))))
    return Path("p.docx").read_bytes()


def read(name, changes):
    options = [f"--track-changes={changes}", "--wrap=none"]
    return pypandoc.convert_file(name, "markdown", extra_args=options).replace("** **", " ")


def test_an_update_is_tracked_and_all_else_survives(api, paper):
    outcome = check("p.docx", namespace={"x": VALUES}, update=True)
    assert "It was ⟦1⟧ g or ⟦2⟧ g of ⟦3⟧" in manuscript(api)
    assert Path("p.docx").read_bytes() == paper
    assert outcome.notices == ["You must change 2 numbers by hand."]
    assert read(outcome.copy, "reject") == read("p.docx", "reject")
    expected = read("p.docx", "accept").replace("‑4.**26 g or 8", "**3.43 g or 9")
    for old, new in {"7.7": "8.8", "1.2": "3.4", "−5": "−7", "6.1": "6.6", "701": "950"}.items():
        expected = expected.replace(old, new)
    assert read(outcome.copy, "accept") == expected
    everything = read(outcome.copy, "all")
    assert everything.count("comment-start") == len(VALUES) + 1
    assert "-4.26 is now 3.43" in everything and '[mean was]{.insertion author="Ann"}' in everything
    before, after = zipfile.ZipFile(io.BytesIO(paper)), zipfile.ZipFile(outcome.copy)
    assert after.namelist() == before.namelist()
    fields = re.findall(r'(?s)"begin".*?"end"', after.read("word/document.xml").decode())
    assert "ADDIN ZOTERO_ITEM" in fields[0]
    assert "comment" not in fields[1]  # Updating the field would lose it.

    again = check(outcome.copy, namespace={"x": VALUES})
    assert (again.requests, [number.text for number in again.differences]) == (0, ["55", "2.5"])


def test_damaged_comments_are_found_before_any_request(api, paper):
    with zipfile.ZipFile(io.BytesIO(paper)) as whole, zipfile.ZipFile("p.docx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[: -9 if "comments" in name else None])
    with pytest.raises(AgentError, match="is damaged"):
        check("p.docx", namespace={"x": VALUES})
    assert not api.requests


def test_a_copy_is_replaced_or_removed_only_while_nobody_has_edited_it(paper):
    copy = check("p.docx", namespace={"x": VALUES}).copy
    assert read(copy, "accept") == read("p.docx", "accept")
    assert check("p.docx", namespace={"x": VALUES}).copy == copy
    copy.write_bytes(b"edited")
    assert check("p.docx", namespace={"x": VALUES}).copy.name == "p.checked-2.docx"
    right = [-4.26, 8, 55, 7.7, 2.5, 1.2e-5, 6.1, 3701]
    assert check("p.docx", namespace={"x": right}).copy is None
    assert [path.read_bytes() for path in Path().glob("p.checked*")] == [b"edited"]
