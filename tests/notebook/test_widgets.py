"""What a cell shows and saves, in a real kernel with no browser."""

import json
import re
import time
from html import unescape
from html.parser import HTMLParser

import nbformat
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markupsafe import escape
from nbconvert import HTMLExporter, MarkdownExporter

from ctx_magic.journal.events import Call, Child, Citation, End, Observation, Plan, PlanItem, Reply
from ctx_magic.notebook.views import static
from ctx_magic.notebook.views.answer import answer
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.widgets.adjustments import Inbox, adjust
from ctx_magic.notebook.widgets.questions import coloured
from ctx_magic.settings import AgentSettings
from tests.support.endpoint import call, say
from tests.support.kernel import wait_for

AUTO = "%%agent --approve auto"
WIDGET = "application/vnd.jupyter.widget-view+json"
OPEN_WIDGETS = "len(__import__('ipywidgets').widgets.widget._instances)"
PIECES = ["<script>", "<img src=//h/i>", "![a](//h/i)", '"', "'", "`", "$", "\\", "\n", "\r", " a"]
hostile = st.lists(st.sampled_from([*PIECES, "</pre>", "\n\n", " onload=x "]), max_size=8).map(
    "".join
)


def as_notebook(ran):
    outputs = [nbformat.v4.new_output("display_data", o["data"]) for o in ran.outputs]
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("", outputs=outputs)])


def reply(*calls, text=""):
    content = [{"type": "text", "text": text}]
    content += [{"type": "tool_use", **made.model_dump()} for made in calls]
    return Reply(model="m", endpoint="e", content=content, sizes={"user": 1}, miss=text)


def test_saved_output_converts_and_holds_no_widget(api, kernel):
    api.play(call("plan_update", items=[{"text": "Weigh", "status": "done"}]), say("Gentoo."))
    ran = kernel.run("%%agent\nGo.", answers=[])
    assert any(WIDGET in update for update in ran.updates)
    assert not any(WIDGET in output["data"] for output in ran.outputs)
    for exporter in (HTMLExporter(), MarkdownExporter()):
        page = exporter.from_notebook_node(as_notebook(ran))[0]
        for expected in ("Gentoo.", "Weigh", "cache share", "Request 2: ", "of 128k tokens"):
            assert expected in page


def test_with_nobody_there_no_widget_is_made(api, kernel):
    api.play(say("Yes."))
    kernel.run("%%agent\nGo.")
    assert "1 turn" in kernel.run("%agent panel").shown()
    assert kernel.value(OPEN_WIDGETS) == "0"


def test_a_kernel_that_cannot_take_clicks_asks_through_input(api, kernel):
    kernel.run("import ctx_magic.notebook.widgets.clicks as c; c.can_arrive = lambda _: False")
    api.play(call("python_run", code="a = 1"), say("Done."))
    ran = kernel.run("%%agent\nGo.", answers=["y"])
    assert "a = 1" in ran.questions[0]
    assert not any(WIDGET in update for update in ran.updates)


def test_a_line_shows_before_the_slow_imports(kernel):
    spy = (
        "get_ipython().display_pub.register_hook(lambda m: seen.append('pydantic' in modules) or m)"
    )
    kernel.run(f"from sys import modules; seen = []; {spy}")
    assert "Starting" not in kernel.run("%%agent --tools nothing\nGo.").shown()
    assert kernel.value("seen[0]") == "False"


def test_a_long_cell_run_again_stays_level(api, kernel):
    sizes = []
    for _ in range(3):
        api.play(*[call("python_run", code=f"print('<{n}>' * 12_000)") for n in range(200)])
        api.play(say("Done."))
        api.keeps_requests, start = False, time.monotonic()
        ran = kernel.run(f"{AUTO} --new --fresh --max-turns 300 --budget 99\nGo.", answers=[])
        assert ran.status == "ok", ran.error
        assert len(ran.updates) < 10 * (time.monotonic() - start) + 5
        assert ran.shown("text/html").count("Insert as cell") == 200
        sizes.append(len(nbformat.writes(as_notebook(ran))))
    assert max(sizes) < min(500_000, 1.02 * min(sizes))
    assert kernel.value(OPEN_WIDGETS) == "2"  # the stars, and their layout


def test_a_late_click_reaches_neither_the_next_run_nor_its_output(api, kernel, folder):
    code = "import time; open('begun', 'w').close(); time.sleep(0.5)"
    api.play(say("One."), call("python_run", code=code), say("Two."))
    [view] = [u[WIDGET] for u in kernel.run("%%agent\nGo.", answers=[]).updates if WIDGET in u]
    running = kernel.start(f"{AUTO}\nGo on.", stdin=True)
    wait_for((folder / "begun").exists)
    data = {"method": "custom", "content": {"do": "stop"}}
    click = kernel.client.session.msg("comm_msg", {"comm_id": view["model_id"], "data": data})
    kernel.client.shell_channel.send(click)
    assert kernel.finish(running).status == "ok"
    assert "No such comm" not in api.results()[0]


def test_ratings_are_listed_and_leave_the_conversation_alone(api, kernel, new_kernel):
    assert "no run to rate" in kernel.run("%agent rate 3").error
    assert "No run in this folder" in kernel.run("%agent rate").printed
    api.play(say("One."), say("Two."))
    kernel.run("%%agent --effort low\nFirst question.")
    for wrong in ("0", "6", "4.5", "good"):
        assert "from 1 to 5" in kernel.run(f"%agent rate {wrong}").error
    kernel.run("%agent rate 1")
    kernel.run("%agent rate 4")
    assert kernel.run("%%agent --effort low\nSecond question.").status == "ok"
    assert api.bills[1].read == api.bills[0].prompt
    [_, row] = new_kernel().run("%agent rate").shown().splitlines()
    assert re.match(r"★★★★☆ .* \$0\.\d+ +1 .* effort=low +First question\.", row)


def test_a_replay_says_what_was_paid_now(api, kernel, folder):
    (folder / "a.txt").write_text("one")
    api.play(call("python_run", code="1"), call("file_read", path="a.txt"), say("One."))
    runs = [kernel.run(f"{AUTO}\nRead.", metadata={"cellId": "c"}) for _ in range(2)]
    (folder / "a.txt").write_text("two")
    api.play(say("Two."))
    runs.append(kernel.run(f"{AUTO}\nRead.", metadata={"cellId": "c"}))
    first, replayed, changed = (ran.shown() for ran in runs)
    assert "eplayed" not in first
    assert "no request, no cost" in replayed
    assert "When recorded: $" in replayed
    assert "no cost" not in changed
    assert "a.txt" in changed
    assert "Refreshed" in changed
    assert "1 turn" in changed  # The steps that it took over cost nothing.


def test_flags_and_commands_complete(kernel):
    def completions(code):
        return kernel.client.complete(code, reply=True, timeout=60)["content"]["matches"]

    assert completions("%%agent --max-t") == ["--max-turns"]
    assert completions("%%agent --approve au") == ["auto"]
    assert completions("%agent pan") == ["panel"]
    assert "--max-turns" not in completions("x = 1 --max-t")


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.found = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found += [tag, *(name for name, _ in attributes)]


@given(hostile)
@example("a\n\n![a](//h/i)")
@example("$<script>$ $![a](//h/i)$ \\(<img>\\) $\\href<img>$")
def test_no_text_becomes_markup(folder, text):
    record = CellState()
    step = Call(id="1", name="python_run", input={"code": text})
    for event in (
        Plan(items=(PlanItem(text=text),)),
        reply(step, Call(id="2", name=text, input={text: text, "b": [text]}), text=text),
        Observation(call="1", tool="python_run", text=text, facts={text: text}),
    ):
        record.add(event)
    record.add_of_child("2", text, reply(step))
    record.replaying, record.notices = text, {text: None}
    cited = Citation(source=text, quote=text, passage=text, path=text, problem=text)
    end = End(status="done", text=text, files={text: "created"}, citations=(cited,))
    for bundle in (static.work(record), answer(record, end, folder)):
        exported = [MarkdownIt().render(bundle[kind]) for kind in ("text/html", "text/markdown")]
        for html in (bundle["text/html"], *exported):
            assert not {"script", "img", "onload", "src"} & set(Tags(html).found)


@given(st.one_of(hostile, st.text()), st.sampled_from(["python", "bash", "diff", "text"]))
def test_an_approval_shows_every_character(text, language):
    assert re.sub("<[^>]+>", "", coloured(text, language)) == str(escape(text))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("turns", "calls", "letter"), [(250, 1, "a"), (250, 12, "<"), (900, 1, "語")]
)
def test_any_run_fits_the_notebook(turns, calls, letter):
    record, text = CellState(), (letter * 30 + "\n") * 200
    for turn in range(turns):
        steps = [
            Call(id=f"{turn}.{n}", name="python_run", input={"code": text}) for n in range(calls)
        ]
        record.add(reply(*steps).model_copy(update={"id": turn}))
        for step in steps:
            record.add(Observation(call=step.id, tool=step.name, text=text))
    for number in range(10_000):
        record.add_of_child("", f"item {number}", Child(name="", status="done"))
    html = static.work(record)["text/html"]
    assert len(json.dumps(html.splitlines(True), indent=6, ensure_ascii=False).encode()) < 450_000
    assert "10,000 sub-agents" in html
    assert "Insert as cell" not in html  # the code is clipped


def test_notes_open_their_passages(folder):
    true = Citation(
        source="a.txt", quote="is red", verified=True, passage="Mars is red.", path="a.txt"
    )
    false = Citation(source="a.txt", quote="is blue", problem="The words are not in the source.")
    text = 'Red [source: a.txt "is red"], or blue [source: a.txt "is blue"].'
    shown = answer(CellState(), End(status="done", text=text, citations=(true, false)), folder)
    assert "Red [1], or blue [2]." in shown["text/plain"]
    first, second = re.findall("<details>.*?</details>", unescape(shown["text/html"]))
    assert all(part in first for part in ("✓ verified", 'href="./a.txt"'))
    assert re.search("Mars <b [^>]*background-color[^>]*>is red</b>", first)
    assert all(part in second for part in ("✗ unverified", "not in the source"))


def test_an_edit_survives_the_agents_own_rewrite():
    inbox = Inbox()
    inbox.hear({"do": "edit", "old": "Plot", "place": 1, "done": True})
    inbox.hear({"do": "edit", "old": "Load", "place": 0, "text": ""})
    inbox.hear({"do": "edit", "old": "Gone", "place": 2, "text": "Kept"})
    plan, told = inbox.take((PlanItem(text="New"), PlanItem(text="Load"), PlanItem(text="Plot")))
    assert plan.items == (
        PlanItem(text="New"),
        PlanItem(text="Plot", status="done"),
        PlanItem(text="Kept"),
    )
    assert 'removed "Load"' in told.text
    assert inbox.take(plan.items) == []


@pytest.mark.parametrize(
    ("before", "family", "on", "after"),
    [
        ("file_read", "shell_", True, "file_read,shell_"),
        ("file_read,python", "python_", False, "file_read"),
        ("file_", "file_", False, "none"),
        ("none", "plan_", True, "plan_"),
    ],
)
def test_a_switch_changes_only_its_family(before, family, on, after):
    settings = AgentSettings(tools=before)
    adjust(settings, {"do": "family", "name": family, "on": on})
    assert settings.tools == after
