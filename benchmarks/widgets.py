"""Time what a user waits for in a real JupyterLab and Chromium, and weigh a long cell.

    python -m benchmarks.widgets [proposal]

Times are taken in the page: from the key or the click to the change in the cell's output.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from tests.support.endpoint import Endpoint, Reply, call, say
from tests.support.lab import Lab, Notebook, open_browser

AUTO = "%%agent --approve auto --fresh"
REPEATS = 5
READING = 2000  # milliseconds in which a user reads a proposal
TURNS = 250
WATCH = """([cell, event, text]) => { window.timed = new Promise(resolve => {
    document.addEventListener(event, ({timeStamp}) => new MutationObserver((_, observer) => {
        if (!cell.querySelector('.jp-OutputArea').textContent.match(text)) return;
        observer.disconnect();
        resolve(performance.now() - timeStamp);
    }).observe(cell, {childList: true, subtree: true}), {once: true, capture: true});
})}"""
WATCH_ACCEPTING = """() => { window.timed = new Promise(resolve => {
    const page = document.querySelector('.jp-Notebook');
    const count = () => page.textContent.split('x = 1000000').length;
    document.addEventListener('click', ({timeStamp}) => {
        const before = count();
        const end = () => resolve(performance.now() - timeStamp, console.timeStamp('shown'));
        const look = () => count() > before ? setTimeout(end) : requestAnimationFrame(look);
        requestAnimationFrame(look);
    }, {once: true, capture: true});
})}"""
PROPOSALS = {
    "a change": lambda cell: call("file_edit", path=f"notebook:{cell}", old="0", new="1000000"),
    "a new cell": lambda cell: call("file_write", path=f"notebook:{cell}+", content="x = 1000000"),
}
FREEZES = """() => { window.freezes = [0]; new PerformanceObserver(
    list => freezes.push(...list.getEntries().map(task => task.duration))
).observe({type: 'longtask'}) }"""
# The extension sends the outputs above with the request. These are 40 pictures of 35 kB each.
PLOTS = """import os, PIL.Image
for _ in range(40):
    display(PIL.Image.frombytes("L", (3500, 10), os.urandom(35_000)))"""
STEPS = {
    "a stream": (Reply(say("Word. ").content * 200, pause=0.2), "Word."),
    "a shell command": (call("shell_run", command="sleep 200"), "running…"),
    "a Python loop": (call("python_run", code="while True: pass"), "running…"),
}


def timed(book, event, act, text):
    book.page.evaluate(WATCH, [book.cell(1).element_handle(), event, text])
    act()
    return book.page.evaluate("timed")


def report(name, times):
    print(f"{name:<42} median {statistics.median(times):4.0f} ms, worst {max(times):4.0f} ms")


def first_sight(api, opened, name="new kernel", above=""):
    times = []
    for _ in range(REPEATS):
        api.play(say("Yes."))
        book = opened(f"{AUTO}\nGo.", above=above)
        book.cell(1).locator(".cm-content").click()
        book.page.keyboard.down("Shift")
        times.append(timed(book, "keydown", lambda b=book: b.page.keyboard.press("Enter"), r"\w"))
        book.page.keyboard.up("Shift")
        book.finish(1)
        book.close()
    report(f"Shift-Enter to first output, {name}", times)


def first_sight_below_plots(api, opened):
    first_sight(api, opened, "40 plots", PLOTS)


def stop(api, opened):
    book = opened(f"{AUTO} --new\nGo.")
    for name, (reply, sign) in STEPS.items():
        times = []
        for _ in range(REPEATS):
            api.play(reply)
            live = book.start(1).locator(".ctx-card", has_text=sign)
            live.wait_for()
            times.append(timed(book, "click", live.locator(".ctx-stop").click, "Interrupted"))
            book.finish(1)
        report(f"Stop during {name}", times)
    book.close()


def long_cell(api, opened):
    book = opened(f"{AUTO} --max-turns 300 --budget 99\nGo.")
    book.save()
    before = book.path.stat().st_size
    code = "import time\ntime.sleep(0.03)\nprint('row {} of a wide table\\n' * 2000)"
    api.play(*(call("python_run", code=code.format(n)) for n in range(TURNS - 1)))
    api.play(call("user_ask", question="Enough?"), say("Done."))
    book.page.evaluate(FREEZES)
    output = book.start(1)
    output.get_by_label("Your answer").wait_for(timeout=300_000)
    bar = output.locator(".ctx-live [data-event]").last
    report(f"Pick request {TURNS}", [timed(book, "click", bar.click, f"Request {TURNS}:.*Sizes")])
    output.get_by_role("button", name="Answer").click()
    book.finish(1)
    book.save()
    print(f"Longest task of the page in {TURNS} turns: {max(book.page.evaluate('freezes')):.0f} ms")
    print(f"Added to the notebook: {(book.path.stat().st_size - before) / 1000:.0f} kB")
    book.close()


def accepting(page, button):
    """Return the time by the clock and by the processor, until the cell's new text is painted."""
    page.evaluate(WATCH_ACCEPTING)
    page.context.browser.start_tracing(page=page, categories=["devtools.timeline"])
    button.click()
    clock = page.evaluate("timed")
    events = json.loads(page.context.browser.stop_tracing())["traceEvents"]
    start = next(e for e in events if e["args"].get("data", {}).get("type") == "click")
    end = next(e for e in events if e["args"].get("data", {}).get("message") == "shown")
    return clock, (end["tts"] - start["tts"]) / 1000


def proposal(api, opened):
    for size in (30, 300):
        cells = [f"x = {n}\nprint(x)" for n in range(size - 2)]
        book = opened(*cells, f"{AUTO}\nMend it.")
        for name, step in PROPOSALS.items():
            times = []
            for _ in range(REPEATS):
                last = len(book.sources()) - 1
                book.write(last - 1, "x = 0")
                api.play(step(last), say("Proposed."))
                output = book.run(last)
                book.panel(f"p => p.content.scrollToItem({last}, 'center')")
                accept = output.get_by_role("button", name="Accept", exact=True)
                accept.hover()
                book.page.wait_for_timeout(READING)
                times.append(accepting(book.page, accept))
            report(f"Accept {name}, {size:,} cells", [clock for clock, _ in times])
            report("  of which the page's processor time", [work for _, work in times])
        book.close()


def main():
    with tempfile.TemporaryDirectory() as home, Endpoint() as api, open_browser() as browser:
        api.keeps_requests = False
        lab = Lab(Path(home), ANTHROPIC_BASE_URL=api.url, ANTHROPIC_API_KEY="sk-ant-benchmark")
        try:
            page = lab.page(browser)

            def opened(*cells, above=""):
                book = Notebook(lab, page, f"%load_ext ctx_magic\n{above}", *cells)
                book.run(0)
                return book

            for measure in (first_sight, first_sight_below_plots, stop, long_cell, proposal):
                if measure.__name__ in sys.argv or not sys.argv[1:]:
                    measure(api, opened)
        finally:
            lab.close()


if __name__ == "__main__":
    main()
