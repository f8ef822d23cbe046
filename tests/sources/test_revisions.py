"""A co-author's comments and tracked changes, as the model reads them."""

import docx
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tests.support.endpoint import call, say


def change(kind, author, words):
    text = "delText" if kind == "del" else "t"
    run = f'<w:r><w:{text} xml:space="preserve">{words}</w:{text}></w:r>'
    return parse_xml(f'<w:{kind} {nsdecls("w")} w:id="9" w:author="{author}">{run}</w:{kind}>')


def test_comments_have_authors_and_anchors_and_changes_show_on_request(api, agent, folder):
    file = docx.Document()
    first = file.add_paragraph("The gap was ")
    first._p.extend([change("del", "Ann Lee", "805"), change("ins", "Bo", "812")])
    start = first.add_run(" grams in")
    end = file.add_paragraph().add_run("males")
    end._r.getparent().append(change("moveTo", "Bo", " alone"))
    file.add_comment([start, end], text="Which year?", author="Cy Díaz")
    file.save(folder / "paper.docx")
    reads = (call("file_read", path="paper.docx", raw=raw) for raw in (False, True))
    api.play(*reads, say("Read."))
    agent.run("Read it.")
    accepted, tracked = api.seen(-2), api.seen(-1)
    assert "The gap was 812 grams in" in accepted and "805" not in accepted
    assert "tracked changes by Ann Lee, Bo" in accepted and "raw=true" in accepted
    assert "A comment by Cy Díaz on “grams in males”:] Which year?" in accepted
    assert "The gap was [deleted by Ann Lee: 805][inserted by Bo: 812] grams in" in tracked
    assert "males[moved here by Bo:  alone]" in tracked
