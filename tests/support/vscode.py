"""VS Code with Microsoft's Jupyter extension, served on loopback by code-server to Chromium."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys

import nbformat
from playwright.sync_api import expect

from ctx_magic.workspace.children import ChildProcess
from tests.support.kernel import wait_for
from tests.support.lab import PATIENCE, free_port

KERNEL = "Kernel under test"
SETTINGS = {
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.editorAssociations": {"*.ipynb": "jupyter-notebook"},
    "workbench.editor.restoreViewState": False,  # A notebook then opens at its first cell.
    "files.autoSave": "off",
    "remote.autoForwardPorts": False,
    "extensions.ignoreRecommendations": True,
    "extensions.autoCheckUpdates": False,
    "jupyter.experiments.enabled": False,
    "jupyter.askForKernelRestart": False,
    "jupyter.widgetScriptSources": [],
    "telemetry.telemetryLevel": "off",
}


class VSCode:
    """Serves `home/work`. `extensions` is a folder with the Jupyter extension and its renderers."""

    def __init__(self, home, extensions, **environment):
        self.root, self._password, port = home / "work", secrets.token_hex(8), free_port()
        self.root.mkdir()
        # Only with the Python extension does it look for widgets in the kernel's environment.
        shutil.copy(
            f"{sys.prefix}/share/jupyter/nbextensions/anywidget/index.js",
            self.root / "anywidget.js",
        )
        self.url = f"http://127.0.0.1:{port}"
        start = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        kernel = {"argv": start, "display_name": KERNEL, "language": "python"}
        for name, value in (("User/settings.json", SETTINGS), ("kernels/test/kernel.json", kernel)):
            (home / name).parent.mkdir(parents=True)
            (home / name).write_text(json.dumps(value))
        words = [
            *(shutil.which("code-server"), f"--bind-addr=127.0.0.1:{port}"),
            *(f"--user-data-dir={home}", f"--extensions-dir={extensions}"),
            *("--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"),
            *(
                "--enable-proposed-api=ms-toolsai.jupyter",
                "--enable-proposed-api=ms-toolsai.jupyter-renderers",
            ),
        ]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ANTHROPIC", "JUPY"))}
        own = {"HOME": str(home), "JUPYTER_PATH": str(home), "EXTENSIONS_GALLERY": "{}"}
        with (home / "log.txt").open("w") as log:
            self._server = ChildProcess(
                words,
                env=inherited | own | environment | {"PASSWORD": self._password},
                stdin=subprocess.DEVNULL,
                stdout=log,
            )
        wait_for(lambda: _listens(port), 120)

    def page(self, browser):
        """Open a window. It is tall, since VS Code draws only the cells that are in sight."""
        page = browser.new_page(viewport={"width": 1300, "height": 3000})
        page.set_default_timeout(PATIENCE)
        page.request.post(f"{self.url}/login", form={"password": self._password})
        page.goto(f"{self.url}/?folder={self.root}")
        expect(page.locator(".explorer-folders-view")).to_be_visible()
        wait_for(lambda: _has_extension(page), 120)  # Until then, a notebook would open as text.
        return page

    def close(self):
        self._server.end()


def _has_extension(page):
    page.keyboard.press("F1")
    page.locator(".quick-input-box input").fill(">Jupyter: Create Interactive Window")
    page.wait_for_timeout(500)
    found = page.locator(".quick-input-list").get_by_text("Jupyter: Create Interactive").count()
    page.keyboard.press("Escape")
    return found


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Notebook:
    """A notebook that is open in the editor."""

    def __init__(self, editor, page, *cells):
        self.page, self.path = page, editor.root / f"{secrets.token_hex(4)}.ipynb"
        book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        nbformat.write(book, self.path)
        self.command("Refresh Explorer")  # It may not be watching the folder yet.
        self.open()
        # All the cells' outputs are drawn in one frame.
        self.outputs = page.frame_locator("iframe.webview").frame_locator("#active-frame")

    def open(self):
        self._counts = {}  # the execution count that each cell was given
        self.page.get_by_role("treeitem", name=self.path.name).dblclick()
        expect(self._cell(0)).to_be_visible()
        expect(self.page.get_by_text(KERNEL).first).to_be_visible()  # It is the only one.

    def close(self):
        self.save()
        self.command("View: Close All Editors")
        expect(self._cell(0)).to_be_hidden()

    def restart(self):
        """Start a new kernel, and clear the outputs of the old one."""
        self.command("Jupyter: Restart Kernel")
        self.command("Notebook: Clear All Outputs")
        self._counts = {}

    def save(self):
        self.command("File: Save")
        expect(self.page.locator(".tab.dirty")).to_have_count(0)
        return nbformat.read(self.path, 4)

    def command(self, name):
        self.page.locator(".part.statusbar").click(position={"x": 400, "y": 10})
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{name}")
        self._pick(name)

    def answer(self, question, text):
        """Type into the box that VS Code opens for `input()`."""
        box = self.page.locator(".quick-input-widget")
        expect(box).to_contain_text(question)
        box.locator(".quick-input-box input").fill(text)
        self.page.keyboard.press("Enter")

    def start(self, index):
        self._counts[index] = max(self._counts.values(), default=0) + 1
        self._enter(index)
        self._cell(index).locator(".run-button-container .codicon-notebook-execute").click()

    def append(self, index, line):
        self._enter(index)
        self.page.keyboard.press("Control+End")
        self.page.keyboard.insert_text(f"\n{line}")

    def run(self, *indexes):
        for index in indexes:
            self.start(index)
            self.finish(index)

    def finish(self, index):
        ended = ".codicon-notebook-state-success, .codicon-notebook-state-error"
        count = self._cell(index).locator(".execution-count-label")
        expect(count).to_have_text(f"[{self._counts[index]}]")
        expect(self._cell(index).locator(ended)).to_be_visible()

    def _enter(self, index):
        """Click in a cell. VS Code may have scrolled it away, when outputs changed in height."""
        self.page.locator(".notebookOverlay:visible").hover(position={"x": 10, "y": 200})
        for _ in range(10):  # One turn of the wheel goes only so far.
            self.page.mouse.wheel(0, -1000)
        self._cell(index).locator(".view-lines").click()

    def _cell(self, index):
        return self.page.locator(f'.notebook-editor .code-cell-row[data-index="{index}"]')

    def _pick(self, label):
        self.page.locator(".quick-input-list").get_by_text(label, exact=True).first.click()
