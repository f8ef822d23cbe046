"""A journal's article in JATS, as PubMed Central gives it, read as its web page would be.

Its tables are HTML already, so the other tags are renamed to HTML's. A tag that is not named here
keeps its words.
"""

from __future__ import annotations

from html import escape
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ctx_magic.sources.documents.html_pages import whole_page
from ctx_magic.sources.documents.remarks import remark

BLOCKS = (
    *("p", "sec", "abstract", "trans-abstract", "ack", "app", "notes", "boxed-text", "fig"),
    *("table-wrap", "table-wrap-foot", "caption", "fn", "disp-formula", "def-item", "ref", "aff"),
    *("supplementary-material", "funding-statement", "award-group", "sub-article", "attrib"),
    "preformat",
)
RENAMED = dict.fromkeys(BLOCKS, "div") | {
    "bold": "b",
    "break": "br",
    "list": "ul",
    "list-item": "li",
    "disp-quote": "blockquote",
    "strike": "s",
}
KEPT = ("table", "thead", "tbody", "tfoot", "tr", "td", "th", "sup", "sub")
UNSEEN = ("object-id", "graphic", "inline-graphic", "alt-text", "pub-id", "institution-id")
# The parts of these stand side by side, with no spaces in the file.
SPACED = ("name", "person-group", "element-citation", "nlm-citation", "citation", "def-item")
SECTIONS = ("sec", "abstract", "trans-abstract", "app", "ack", "ref-list", "notes", "glossary")
UNTITLED = {"abstract": "Abstract", "ref-list": "References"}
NO_BODY = remark("This file lacks the article's body. It is not the full text.")
ONLY_PICTURE = remark("This table is only a picture, which the file lacks.")


def text(xml: str) -> str:
    parser = etree.XMLParser(
        resolve_entities=False, remove_comments=True, remove_pis=True, encoding="utf-8"
    )
    root = etree.fromstring(xml.strip().encode(), parser)
    return whole_page("".join(map(_article, root.xpath("/article | /*/article"))))


def _article(article: Any) -> str:
    def words(path: str) -> list[str]:
        return [_inside(each) for each in article.xpath(path)]

    meta = "front/article-meta"
    titles = words(f"{meta}/title-group/*[self::article-title or self::subtitle]")
    names = words(f"{meta}/contrib-group/contrib/*[self::name or self::collab]")
    source = [
        *words("front/journal-meta//journal-title")[:1],
        *words(f"{meta}/pub-date/year")[:1],
        *(f"doi:{doi}" for doi in words(f"{meta}/article-id[@pub-id-type='doi']")),
    ]
    parts = [
        *article.xpath(f"{meta}//aff | {meta}/abstract | {meta}/trans-abstract"),
        *article.xpath("body | floats-group | floats-wrap"),
        *article.xpath(f"{meta}/funding-group | {meta}/author-notes/fn"),
        *article.xpath("back/*[not(self::ref-list)]"),
        *article.xpath("back/ref-list | sub-article"),
    ]
    return "".join(
        [
            f"<h1>{': '.join(titles)}</h1>",
            f"<p>{', '.join(name.strip() for name in names)}</p><p>{', '.join(source)}</p>",
            f"<p>{NO_BODY}</p>" if article.find("body") is None else "",
            *map(_html, parts),
        ]
    )


def _html(element: Any) -> str:
    if not isinstance(element.tag, str):  # An entity such as &nbsp;, which HTML knows too.
        return str(element.text)
    tag = etree.QName(element).localname
    if tag == "math":
        return str(etree.tostring(element, encoding="unicode", with_tail=False))
    if tag in UNSEEN or (tag == "tex-math" and element.xpath("../*[local-name()='math']")):
        return ""
    inside = _inside(element)
    if tag == "tex-math":  # Each comes with a whole preamble.
        return inside.rpartition(r"\begin{document}")[2].removesuffix(r"\end{document}")
    if tag == "title" and element.getparent().tag in SECTIONS:
        level = min(6, 1 + sum(1 for _ in element.iterancestors(SECTIONS)))
        return f"<h{level}>{inside}</h{level}>"
    if tag in ("label", "title"):
        return f"{inside} "
    if tag in UNTITLED and element.find("title") is None:
        inside = f"<h2>{UNTITLED[tag]}</h2>{inside}"
    if tag == "table-wrap" and element.find(".//table") is None:
        inside += f"<p>{ONLY_PICTURE}</p>"
    if tag in KEPT:
        spans = (f' {name}="{escape(element.get(name, "1"))}"' for name in ("colspan", "rowspan"))
        return f"<{tag}{''.join(spans)}>{inside}</{tag}>"
    return f"<{RENAMED[tag]}>{inside}</{RENAMED[tag]}>" if tag in RENAMED else inside


def _inside(element: Any) -> str:
    gap = " " if element.tag in SPACED else ""
    pieces = (_html(child) + gap + escape(child.tail or "") for child in element)
    return (escape(element.text or "") + "".join(pieces)).replace("\n", " ")
