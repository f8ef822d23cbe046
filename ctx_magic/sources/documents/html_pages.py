"""HTML pages as Markdown: the whole page, or only its main text."""

from __future__ import annotations

import re
from typing import Any

from bs4 import BeautifulSoup, Comment
from markdownify import MarkdownConverter

from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.sources.documents.formulas import as_tex

INVISIBLE_TAGS = ("script", "style", "noscript", "template", "head", "title")
MIN_MAIN_LENGTH = 250  # characters: less than this is no article
ONLY_SCRIPT = "is empty: it has no text unless its scripts run, and they are not run."
MAX_COLSPAN = 1000  # columns that one cell can span
_BAR = re.compile(r"(?<!\\)\|")  # in a cell, it would begin another


def whole_page(html: str) -> str:
    """Return all the visible text of an HTML page as Markdown."""
    soup = BeautifulSoup(as_tex(html), "lxml")
    title, has_script = soup.title.get_text().strip() if soup.title else "", soup.script is not None
    for tag in soup.find_all(INVISIBLE_TAGS):
        tag.extract()
    for image in soup.find_all("img"):
        image.replace_with(f"[image: {image['alt']}]" if image.get("alt") else "[image]")
    for group in soup.find_all(("table", "thead", "tbody", "tfoot")):
        _keep_columns(soup, group.find_all("tr", recursive=False))
    body = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        sup_symbol="^",  # or 10² would read as 102
        sub_symbol="~",
        table_infer_header=True,
    ).convert_soup(soup)
    if not body.strip():
        raise Unreadable(ONLY_SCRIPT if has_script else "is empty.")
    return _titled(title, body.strip())


def _keep_columns(soup: Any, rows: list[Any]) -> None:
    """Add an empty cell to each row that a rowspan reaches, since Markdown has no rowspans."""
    ends: dict[int, int] = {}  # for each column, the first row that no cell from above covers
    for number, row in enumerate(rows):
        column = 0
        for cell in row.find_all(("td", "th"), recursive=False):
            while ends.get(column, 0) > number:
                cell.insert_before(soup.new_tag(cell.name))
                column += 1
            width, height = min(_span(cell, "colspan") or 1, MAX_COLSPAN), _span(cell, "rowspan")
            ends |= dict.fromkeys(range(column, column + width), number + (height or len(rows)))
            column += width
            for text in cell.find_all(string=_BAR):
                if not isinstance(text, Comment):
                    text.replace_with(_BAR.sub(r"\\|", text))


def _span(cell: Any, name: str) -> int:
    return int(value) if (value := cell.get(name, "").strip()).isdecimal() else 1


def main_text(html: str, url: str) -> str:
    """Return the page without menus and footers, or all of it if no main part stands out."""
    import trafilatura

    tree = trafilatura.load_html(as_tex(html))
    if tree is None:
        return whole_page(html)
    title = (tree.findtext(".//title") or "").strip()
    for unseen in list(tree.iter("noscript")):
        unseen.drop_tree()
    body = trafilatura.extract(
        tree, url=url, output_format="markdown", include_links=True, favor_recall=True
    )
    return _titled(title, body) if body and len(body) >= MIN_MAIN_LENGTH else whole_page(html)


def _titled(title: str, body: str) -> str:
    return f"# {title}\n\n{body}\n" if title not in body[:500] else f"{body}\n"
