"""Every relative link in the manual leads to a file and a heading, and every page is linked."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2].resolve()
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """Yield the file and the anchor of each relative link and image."""
    for token in tokens(page):
        for child in token.children or ():
            address = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "")
            if (address.path or address.fragment) and not address.scheme:
                target = page.parent / unquote(address.path) if address.path else page
                yield target.resolve(), address.fragment


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    parsed = tokens(page)
    titles = (parsed[i + 1] for i, token in enumerate(parsed) if token.type == "heading_open")
    texts = ("".join(child.content for child in title.children) for title in titles)
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, " ".join(broken)


def test_the_readme_leads_to_every_page():
    readme = ROOT / "README.md"
    assert set(PAGES) - {target for target, _ in links(readme)} == {readme}


def test_every_image_is_used():
    used = {target for page in PAGES for target, _ in links(page)}
    assert set(ROOT.glob("docs/images/*.png")) <= used
