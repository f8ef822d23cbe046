"""Exporting a saved notebook from a script or a terminal, by running it as Run All would."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import nbformat

from ctx_magic.errors import AgentError
from ctx_magic.export.file_format import NAME
from ctx_magic.export.verify import started_client

MINIMAL = "--minimal"


def export_notebook(
    notebook: str | Path, path: str | Path, *, minimal: bool = False, timeout: int = 3600
) -> str:
    """Run a notebook in its folder, write its export to `path`, and return a summary.

    The kernel is given no provider's key, so its agent cells must replay. The notebook's own file
    is not changed. `timeout` is the most seconds that one cell may take.
    """
    from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

    notebook = Path(notebook).resolve()
    try:
        book = nbformat.read(notebook, 4)
    except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
        raise AgentError(f"Cannot read {notebook.name} as a notebook: {error}") from None
    command = nbformat.v4.new_code_cell(
        f'%agent export "{Path(path).resolve()}" {MINIMAL * minimal}'
    )
    book.cells.append(command)
    page = [
        {key: cell.get(key, "") for key in ("id", "cell_type", "source")} for cell in book.cells
    ]
    with ExitStack() as stack:
        client = started_client(
            book, notebook.parent, timeout, stack, JPY_SESSION_NAME=str(notebook)
        )
        client.allow_errors = False
        for index, cell in enumerate(book.cells):
            where = f"Cell {index + 1} stopped the export. "
            if (
                cell is command
            ):  # It is not in the file, so it gets the page as JupyterLab sends it.
                client.kc.session.metadata = {"cellId": cell.id, NAME: {"cells": page}}
                where = ""
            try:
                client.execute_cell(cell, index)
            except CellExecutionError as error:
                raise AgentError(f"{where}{error.ename}: {error.evalue}") from None
            except (CellTimeoutError, DeadKernelError):
                raise AgentError(f"{where}It ended the kernel, or took over {timeout} s.") from None
    return "".join(output.get("text", "") for output in command.outputs).strip()
