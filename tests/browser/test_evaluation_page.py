"""The page of `ctx-magic eval`, in the sandboxed frame in which JupyterLab shows an HTML file."""

from playwright.sync_api import expect

from tests.conftest import KEY
from tests.support.command import ctx_magic
from tests.support.endpoint import call

TASK = """\
PROMPT, SCHEMA = "What is each species' mean mass?", dict[str, float]
def setup(random):
    with open("means.txt", "w") as file:
        file.write("Adelie 3700.7, Gentoo 5092.4")
    return {"Adelie": 3700.662, "Gentoo": 5076.016}
def check(answer, expected):
    return all(abs(answer[name] - mass) < 0.1 for name, mass in expected.items())
"""


def test_a_failure_is_one_click_from_its_task_and_shows_the_difference(stage, api, monkeypatch):
    _, lab, page = stage
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    (lab.root / "masses.py").write_text(TASK)
    api.play(call("file_read", path="absent.csv"), call("file_read", path="means.txt"))
    api.play(call("result_submit", value={"Adelie": 3700.7, "Gentoo": 5092.4}))
    ctx_magic("eval", "masses.py", "--yes", "--unconfined", cwd=lab.root, check=True)
    page.evaluate(
        "jupyterapp.commands.execute('docmanager:open', {path: 'ctx-eval/report.html'})"
        ".then(() => null)"
    )
    frame = page.frame_locator(".jp-HTMLViewer iframe")
    frame.locator("tr.task a").click()
    failure = frame.locator("section:target")
    expect(failure.locator("tbody td")).to_have_text(["Gentoo", "5092.4", "5076.016"])
    failure.get_by_text("3 steps").click()
    expect(failure.get_by_text("file_read (failed)")).to_be_visible()
    for link in frame.locator("a").all():
        link.click()
        expect(frame.locator(":target")).to_have_id(link.get_attribute("href").removeprefix("#"))
    for column in frame.locator("th[title]").all_inner_texts():
        expect(frame.locator("dt", has_text=column)).to_be_visible()
