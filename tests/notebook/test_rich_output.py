"""What a step displays, mathematics in answers, and the list of variables."""

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from ctx_magic.journal.events import Image, Observation, PlanItem
from ctx_magic.loop.console import plots
from ctx_magic.notebook.views.displays import safe_display
from ctx_magic.notebook.views.escaping import as_markdown, markdown_as_html
from ctx_magic.notebook.views.variables import worth_listing
from ctx_magic.notebook.widgets.adjustments import Inbox
from tests.support.endpoint import call, say

ACTIVE = [
    *(
        "<script>hit()</script>",
        "<img src=//h/i onerror=hit()>",
        '<a href="javascript:hit()">a</a>',
    ),
    *("<style>p{background:url(//h/i)}</style>", '<p style="background:u\\72l(//h/i)">'),
    *('<p style="position:fixed">', "<link rel=stylesheet href=//h/i>", '<p class="ctx-insert">'),
    *("<p style=\"background-image:image-set('//h/i' 1x)\">", "<table background=//h/i>"),
    *("<form action=//h/i>", "<p>", "</div>", "<math>", "<noscript>", "<!--", "\n\n"),
]


def soup(html):
    return BeautifulSoup(html, "html.parser")


@given(st.lists(st.sampled_from(ACTIVE), max_size=6).map("".join))
def test_displayed_html_runs_and_fetches_nothing(html):
    bundle = {"text/html": html, "application/javascript": "hit()", "text/plain": html}
    shown = safe_display(bundle, is_foreign=True)
    assert shown.keys() == {"text/html", "text/plain"}
    [box] = soup(shown["text/html"]).children
    for element in box.find_all():
        assert element.name not in ("script", "style", "link", "form", "img")
        assert element.attrs.keys() <= {"style", "rel"}
        assert not any(word in element.get("style", "") for word in ("//h", "fixed"))


def test_an_embedded_image_is_kept():
    html = '<img alt="A plot" src="data:image/png;base64,AAAA">'
    assert html in safe_display({"text/html": html}, is_foreign=True)["text/html"]


def test_a_figure_that_can_fetch_shows_only_if_it_was_made_here():
    figure = {"application/vnd.vegalite.v5+json": {"data": {"url": "//h/i"}}, "text/plain": "A"}
    assert safe_display(figure, is_foreign=False) == figure
    assert safe_display(figure, is_foreign=True).keys() == {"text/plain"}


def test_a_recording_cannot_pass_off_markup_or_a_private_file_as_a_plot(tmp_path):
    (tmp_path / "ctx_store").mkdir()
    for name in ("private.png", "ctx_store/plot.png"):
        (tmp_path / name).write_text(name)
    observation = Observation(
        call="1",
        tool="python_run",
        text="",
        images=(Image(media_type="text/html", data="<script>", path="", tokens=1),),
        details={"more_images": ["ctx_store/../private.png", "ctx_store/plot.png"]},
    )
    assert [plot["image/png"] for plot in plots(observation, tmp_path)] == [
        "Y3R4X3N0b3JlL3Bsb3QucG5n"
    ]


@pytest.mark.parametrize(
    ("text", "html", "markdown"),
    [
        (r"So \(R^2 *a* b\).", r"\(R^2 *a* b\)", "$R^2 *a* b$"),
        (r"So \[x_1\] holds.", r"\[x_1\]", "$$x_1$$"),
        ("So:\n$$x_1$$\nholds.", r"\[x_1\]", "$$x_1$$"),
        ("So:\n\\[\na\n- b\n\\]", "\\[\na\n- b\n\\]", "$$a\n- b$$"),
        (r"See \[1\] and `\(x\)`.", r"[1] and <code>\(x\)</code>", r"\[1\] and `\(x\)`"),
        (r"\(\href{a}{b}\)", r"<code>\href{a}{b}</code>", r"\(\href{a}{b}\)"),
    ],
)
def test_mathematics_in_each_notation(text, html, markdown):
    assert html in markdown_as_html(text)
    assert markdown in as_markdown(text)


def test_imports_and_loop_counters_are_not_listed():
    code = """from math import pi as circle
with open("a") as file:
    for i, (row, df) in enumerate(file):
        total = i
for best in []: pass
best = 1
def helper(): row = 1"""
    changed = dict.fromkeys(["circle", "file", "i", "row", "df", "total", "best", "helper"], "int")
    listed = worth_listing(changed, [code], {"df": "DataFrame 3×2", "i": "int"})
    assert list(listed) == ["df", "total", "best", "helper"]


@pytest.mark.parametrize(
    ("now", "left"),
    [
        (["New", "Load", "Plot all the data"], ["New", "Load"]),
        (["Load", "Draw"], ["Load"]),
        (["Load"], ["Load"]),
        (["Load", "Cite", "Write"], ["Load", "Cite", "Write"]),
    ],
)
def test_a_removal_follows_a_reworded_item_and_is_always_told(now, left):
    inbox, seen = Inbox(), ["Load", "Plot the data"]
    inbox.hear({"do": "edit", "old": seen[1], "place": 1, "text": "", "seen": seen})
    plan, told = inbox.take(tuple(PlanItem(text=text) for text in now))
    assert [item.text for item in plan.items] == left
    assert 'removed "Plot the data"' in told.text


@pytest.mark.slow
def test_a_display_keeps_its_last_state_and_a_last_table_stays_in_its_step(api, kernel):
    code = """import pandas as pd
from IPython.display import HTML, display
handle = display(HTML("<b>at 0</b>"), display_id=True)
for n in (1, 2):
    handle.update(HTML(f"<b>at {n}</b>"))
pd.DataFrame({"mass": [5076]})"""
    stubborn = "import time\nwhile True:\n    try: time.sleep(9)\n    except Exception: pass"
    api.play(call("python_run", code=code), call("python_run", code=stubborn), say("Done."))
    kernel.run("import pandas")
    ran = kernel.run("%%agent --approve auto --timeout 1\nGo.")
    [shown] = soup(ran.shown("text/html")).select(".ctx-display")
    assert shown.text == "at 2"
    first, second = api.results()
    assert "**at 2**" in first and "5076" in first and "at 1" not in first
    assert "time limit" in second
