"""A real JupyterLab on loopback, and its notebook page in a real Chromium."""

import copy
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat

from tests.support.kernel import wait_for

BUILT = Path(__file__).parents[2] / "labextension" / "built"
PATIENCE = 60_000  # milliseconds
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
}


def chromium():
    """Its path, or None on a machine that has none."""
    return shutil.which("chromium") or shutil.which("chromium-browser")


def free_port():
    """Return a free port. Older servers do not report the one that they choose for --port=0."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def open_browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        # No name resolves, so a page that tried to reach outside could not.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium(), args=[rules])


class Lab:
    """Serves `home/work`, with the extension as it is built in this checkout."""

    def __init__(self, home, **environment):
        self.root, self._token = home / "work", secrets.token_hex(8)
        self.root.mkdir()
        shutil.copytree(BUILT, home / "data" / "labextensions" / "ctx-magic")
        for name, values in SETTINGS.items():
            path = home / "config" / "lab" / "user-settings" / f"{name}.jupyterlab-settings"
            path.parent.mkdir(parents=True)
            path.write_text(json.dumps(values))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC", "JUPY"))}
        folders = {
            "HOME": home,
            "IPYTHONDIR": home / "ipython",
            "JUPYTER_CONFIG_DIR": home / "config",
            "JUPYTER_DATA_DIR": home / "data",
            "JUPYTER_PATH": home / "data",
            "JUPYTER_RUNTIME_DIR": home / "runtime",
        }
        options = [
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"),
            f"--port={free_port()}",  # If it is taken meanwhile, the server tries others.
            f"--IdentityProvider.token={self._token}",
            "--LabApp.extension_manager=readonly",
        ]
        with (home / "log.txt").open("w") as log:
            self._server = subprocess.Popen(
                [sys.executable, "-m", "jupyterlab", *options],
                cwd=self.root,
                env=inherited | {name: str(path) for name, path in folders.items()} | environment,
                stdout=log,
                stderr=log,
            )
        card = home / "runtime" / f"jpserver-{self._server.pid}.json"
        wait_for(lambda: card.exists() and card.read_text().endswith("}"), 120)
        self.url = f"http://127.0.0.1:{json.loads(card.read_text())['port']}"

    def page(self, browser, without="", **options):
        """Open a new page. It cannot load the extension that `without` names."""
        page = browser.new_page(**{"viewport": {"width": 1200, "height": 1000}} | options)
        page.set_default_timeout(PATIENCE)
        if without:
            page.route(f"**/extensions/{without}/**", lambda route: route.abort())
        page.goto(f"{self.url}/lab/workspaces/{secrets.token_hex(4)}?token={self._token}")
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        return page

    def close(self):
        self._server.terminate()
        self._server.wait(60)


class Notebook:
    """A notebook in a folder of its own, open on a page."""

    def __init__(self, lab, page, *cells, name="notebook.ipynb"):
        self.page, self.folder = page, lab.root / secrets.token_hex(4)
        self.folder.mkdir()
        self.path = self.folder / name
        kernel = {"name": "python3", "display_name": "Python 3"}
        cells = list(map(nbformat.v4.new_code_cell, cells))
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), self.path
        )
        self.open()

    def open(self):
        self._show()
        self.wait_until_idle()

    def _show(self):
        path = f"{self.folder.name}/{self.path.name}"
        self.command("docmanager:open", path=path)
        # The command ends before the notebook has the focus, which the launcher may still hold.
        is_current = "path => jupyterapp.shell.currentWidget?.context?.path == path"
        self.page.wait_for_function(is_current, arg=path)
        self.panel("async p => { await p.revealed; await p.sessionContext.ready }")

    def reload(self):
        """Load the page again, which loses all that was not saved."""
        self.leave()
        self.attach()

    def leave(self):
        self._address = self.page.url
        self.page.goto("about:blank")

    def attach(self):
        """Come back to the notebook, whose kernel may be busy."""
        self.page.goto(self._address)
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        self._show()

    def in_page(self, page):
        """Return the same notebook, opened in another page."""
        other = copy.copy(self)
        other.page = page
        other._show()
        return other

    def rename(self, name):
        self.panel(f"p => p.context.rename({json.dumps(name)})")
        self.path = self.folder / name

    def write(self, index, source):
        """Replace a cell's source."""
        self.panel(f"p => p.model.cells.get({index}).sharedModel.setSource({json.dumps(source)})")

    def close(self):
        self.panel("async p => { await p.sessionContext.shutdown(); p.dispose() }")

    def panel(self, function):
        """Call a JavaScript function on the notebook's panel."""
        return self.page.evaluate(f"({function})(jupyterapp.shell.currentWidget)")

    def command(self, name, **arguments):
        """It is not awaited, since running a cell ends only when the cell does."""
        run = "([name, args]) => { const done = jupyterapp.commands.execute(name, args); "
        awaited = "return done.then(() => null)" * name.startswith(("docmanager", "apputils"))
        self.page.evaluate(f"{run}{awaited} }}", [name, arguments])

    def cell(self, index):
        cells = f'.jp-Notebook .jp-Cell[data-windowed-list-index="{index}"]'
        return self.page.locator(cells)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def start(self, index):
        self.panel(f"p => {{ p.content.activeCellIndex = {index} }}")
        self.command("notebook:run-cell")
        return self.output(index)

    def run(self, index):
        self.start(index)
        return self.finish(index)

    def finish(self, index):
        cell = f"jupyterapp.shell.currentWidget.model.cells.get({index})"
        self.page.wait_for_function(f"{cell}.executionState != 'running' && {cell}.executionCount")
        return self.output(index)

    def wait_until_idle(self):
        kernel = "jupyterapp.shell.currentWidget.sessionContext.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status == 'idle'")

    def sources(self):
        return self.panel("p => [...p.model.cells].map(cell => cell.sharedModel.getSource())")

    def save(self):
        self.panel("p => p.context.save()")
        return nbformat.read(self.path, 4)

    def events(self, kind):
        [journal] = self.folder.glob("ctx_store/*/journal.jsonl")
        return [e for e in map(json.loads, journal.read_text().splitlines()) if e["kind"] == kind]
