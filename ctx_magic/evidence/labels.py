"""The digits in prose that state no quantity: dates, list numbers, names, code and conventions."""

from __future__ import annotations

import re

from ctx_magic.evidence.notation import SEPARATOR
from ctx_magic.sources.documents.marks import CITATION

BLANK = "\x00"  # It is no space, so the words on its two sides do not become neighbours.
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_PLACES = (
    "table|figure|fig|page|pp?|section|chapter|step|line|slide|sheet|appendix|equation|eq|item|note"
    "|footnote|exhibit|article|model|cell|row|column|version|python|no(?=\\.)|vol|question|part"
    "|seed|id|form|rule|annex|day|week"
)
# A small whole number after one of these is a name. Any other, as in "level 83.6", is a quantity.
_KINDS = "phase|stage|type|grade|wave|option|level|cluster|group"
_WHOLE = r"(?![.,]?\d|\s?%)"
_TO = "(?:[-–]| and | to )"
_YEAR = r"(?:1[6-9]|20)\d\d"
_INTERVAL = "(?:CI|CrI|HDI|[Cc]onfidence|interval|level|KI|Konfidenz)"
_THRESHOLD = r"(?:0?[.,]0*[15]\b|1e-\d+|10(?:\^\{?[-−]\d+|⁻))"
_LABELS = (
    # Code, unless it is a bare number or a block of output
    r"^[ \t]*(?P<fence>```|~~~)(?!text|\s)(?s:.*?)(?:^[ \t]*(?P=fence)|\Z)",
    r"(?<!`)`(?![-−$]?[\d.,]+%?`)[^`\n]+`(?!`)|`(?=[-−$]?[\d.,]+%?`)|(?<=[\d%])`",
    # Footnote marks, powers and indices
    r"<sup>[^<]*</sup>|\^\{?\d+\}?|_\{\d+\}|(?<=[^\W\d]\.)[1-9]\d?(?![.,]?\d)",
    # Addresses, files, markup and references
    r"\b(?:https?://|www\.|doi:|10\.\d{4,}/)\S+|\]\([^)\s]*\)|</?[a-z][^<>\n]*>|&[#A-Za-z]\w*;",
    r"(?<![\w./-])[\w./-]+\.[a-z][a-z0-9]{1,6}\b|\[\^?\d{1,2}\]|[#§] ?\d[\d.]*",
    # The numbers of list items, headings and a table's rows
    r"^[ \t>*_]*\d{1,3}[.)](?=[\s*])|^#+ +\d[\d.]*|^\| *\d\d? *(?=\|)|(?<!\S)\(\d\)(?= [^\W\d])",
    # Dates, times and versions
    rf"\b{_YEAR}-\d\d(?:-\d\d(?:T[\d:.]+)?)?\b|\b\d\d?/\d\d?/\d{{2,4}}\b|\b\d\d?:\d\d(?::\d\d)?\b",
    rf"\b\d\d?(?:[-–]\d\d?)? {_MONTH}(?:,? {_YEAR}\b)?|\b{_MONTH} \d\d?{_WHOLE}",
    r"\b(?!\d{1,3}(?:\.\d{3})+(?!\.?\d))\d+(?:\.\d+){2,}",
    # A year, unless it is given as a value or counts something
    rf"(?<![\d.,$€£=])(?<!= )\b{_YEAR}(?:s|[-–/]\d\d\b)?{_WHOLE}"
    r"(?!\** (?:rows|records|cases|patients|participants|observations|samples|files|words|k?g)\b)",
    # Names with a number, and ordinals
    rf"(?i:\b(?:{_PLACES})s?)\.? (?!0\.\d)\d{{1,4}}(?:\.\d\d?)?(?:{_TO}\d{{1,4}})?{_WHOLE}",
    rf"(?i:\b(?:{_KINDS})s?) \d\d?(?:{_TO}\d\d?)?{_WHOLE}",
    r"\b(?:PEP|RFC|ISO|PMID|ISBN)s? \d+(?:(?:, | and |, and )\d+)*",
    r"\b[A-Z][A-Za-z]*\d*-\d+(?:\.\d+)?|\b\d+-[A-Z]\b|\b\d+(?:st|nd|rd|th|D)\b",
    r"\b\d+(?!e\d+\b)[a-z]+\d\w*",
    r"(?<![$€£\d.,])\b\dM\b",
    # Conventions of statistics
    rf"\b(?:90|95|99)[ -]?\\?%(?=(?: [\w-]+){{0,2}}[ -]?\(?{_INTERVAL})",
    rf"(?:\b[pPq]\b[*_]?(?:-values?)? ?[<>≤≥]|(?:α|alpha) ?=) ?{_THRESHOLD}|\bper 10*(?:,000)*\b",
)
_LABEL = re.compile("|".join(_LABELS), re.MULTILINE)
_FORMULA = re.compile(
    r"(?s)\$\$.{1,4000}?\$\$|\\\[.{1,4000}?\\\]|\\\(.{1,400}?\\\)|\$[^\s\d$][^$\n]*\$"
)
# As in the n - 1 of a variance, but not as a result such as "n = 2".
_CONSTANT = re.compile(rf"(?<![\d.,])(?<!= )[012](?!{SEPARATOR}?\d|\\?%)")


def without_labels(text: str) -> str:
    """Return the text with its citations, code, dates and other labels blanked out.

    The length does not change, so the figures that remain keep their positions.
    """
    for pattern in (CITATION, _LABEL):
        text = pattern.sub(lambda found: BLANK * len(found[0]), text)
    return _FORMULA.sub(lambda found: _CONSTANT.sub(BLANK, found[0]), text)
