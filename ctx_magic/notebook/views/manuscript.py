"""How the check of a manuscript looks in its cell. Differences come first."""

from __future__ import annotations

from markupsafe import Markup, escape

from ctx_magic.journal.events import Json
from ctx_magic.manuscript.verdicts import Check, CheckedNumber, plain
from ctx_magic.notebook.views import markup
from ctx_magic.notebook.views.escaping import file_address, join, tag, unbroken

AROUND = 200  # characters of a sentence on each side of its number
CAVEAT = "A model chose each expression. Where a number has changed, read its words again too."


def bundle(check: Check) -> Json:
    parts = [markup.heading(check.summary), *map(_entry, check.differences)]
    if check.differences:
        parts.append(markup.quiet(CAVEAT))
    groups = {
        "could not be checked": check.unchecked,
        "in agreement": check.agreeing,
        "taken for years, labels or other givens": check.given,
    }
    for title, numbers in groups.items():
        if numbers:
            is_open = numbers[0].kind == "unchecked" and len(numbers) <= 10
            entries = join(map(_entry, numbers))
            parts.append(markup.folded(f"{len(numbers):,} {title}", entries, is_open))
    for code in dict.fromkeys(number.code for number in check.numbers if number.code):
        parts.append(markup.folded("The model's code", markup.verbatim(code, "code")))
    lines = [str(check)]
    if check.copy:
        lines += [f"Wrote {check.copy.name}.", check.diff]
        link = tag("a", check.copy.name, href=file_address(check.copy))
        parts.append(tag("div", "Wrote ", link, ". Your own file is unchanged."))
        if check.diff:
            command = f'git apply "{check.copy.name}"'
            parts.append(markup.diff(f"In its folder, run: {command}\n{check.diff}"))
    parts += map(markup.quiet, [*check.notices, "" if check.requests else "No request was sent."])
    return {"text/html": unbroken(markup.card(*parts)), "text/plain": "\n".join(lines).rstrip()}


def _entry(number: CheckedNumber) -> Markup:
    """Show a number in its sentence, above its place and its source."""
    start, end = number.start, number.start + len(number.text)
    before, after = number.sentence[:start], number.sentence[end:]
    before = before if len(before) <= AROUND else f"…{before[-AROUND:]}"
    after = after if len(after) <= AROUND else f"{after[:AROUND]}…"
    is_wrong = number.kind == "wrong"
    marked = tag(
        "span", plain(number.text), style=markup.WARNING if is_wrong else "font-weight:600"
    )
    facts: list[str] = [number.place]
    if number.expression:
        value = "" if number.value is None else f" = {number.value:.6g}"
        facts += [" · ", tag("code", escape(number.expression)), value]
    if number.kind == "computed" and not number.was_masked:
        facts.append(" · the model saw this number")
    if number.problem and not is_wrong:
        facts.append(f" · {number.problem}")
    return tag(
        "div",
        tag("div", number.problem if is_wrong else "", style="font-weight:600"),
        tag("div", plain(before), marked, plain(after)),
        tag("div", *facts, style=markup.QUIET),
        style=f"border-top:{markup.LINE};padding:4px 0",
    )
