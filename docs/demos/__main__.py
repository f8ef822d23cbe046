"""Record the demo notebooks again: `python -m docs.demos`, or `python -m docs.demos 1` for one.

Each notebook runs in a real kernel, in an empty folder. Its replies are model-written in advance,
in this folder, and served by the tests' endpoint, which models the token counts and prices. To give
a demo another agent cell, add its replies in their place. A recording is trusted because it equals
the one that is shipped, so there is no list of hashes to update.
"""

import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import nbformat

from ctx_magic.history import demos
from tests.support.endpoint import Endpoint
from tests.support.kernel import Kernel

APPROVE = "%load_ext ctx_magic\n%config AgentSettings.approve = 'auto'"


def record(notebook, folder):
    """Run the notebook in the folder, and keep its conversations beside the original."""
    replies = import_module(f"docs.demos.{notebook.stem.partition('_')[2]}").REPLIES
    copy = shutil.copy(notebook, folder)
    cells = [cell for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    with Endpoint() as api:
        api.play(*replies)
        kernel = Kernel(
            folder,
            ANTHROPIC_BASE_URL=api.url,
            ANTHROPIC_API_KEY="sk-ant-recording",
            JPY_SESSION_NAME=copy,
        )
        try:
            run(kernel, APPROVE, "approve")
            for cell in cells:
                shown = run(kernel, cell.source, cell.id)
                if cell.source.startswith("%%agent"):
                    print(shown, end="\n\n")
            run(kernel, "%agent share", "share")
        finally:
            kernel.close()
    assert not api.refusals, api.refusals
    assert not api.queue, f"{len(api.queue)} replies were never asked for"
    for made in (Path(copy).with_suffix(".ctx.json"), *Path(folder).glob("*.bindings.json")):
        shutil.copy(made, demos.folder())


def run(kernel, source, cell_id):
    ran = kernel.run(source, metadata={"cellId": cell_id})
    assert ran.status == "ok", f"{source}\n{ran.error}"
    return ran.shown()


for path in sorted(demos.folder().glob(f"{''.join(sys.argv[1:2])}*.ipynb")):
    with tempfile.TemporaryDirectory() as empty:
        record(path, empty)
