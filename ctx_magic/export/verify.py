"""Running an export in a clean folder, and comparing it with what it recorded."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections import Counter
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.kernel import FIGURE, PLOT_DIGEST
from ctx_magic.execution.tracing.contents import content_digest, differs_in_line_ends
from ctx_magic.execution.tracing.states import state
from ctx_magic.export.cell_checks import Differs, check_plots, check_text
from ctx_magic.export.file_format import NAME, RECORDED, read_export
from ctx_magic.replay.comparison import text_output
from ctx_magic.workspace.secrets import shell_environment
from ctx_magic.workspace.text import some

MAX_LEVELS = 10  # An input may lie this many folders above the notebook.
# The same code and libraries make these alike. Other binary formats may hold dates or addresses.
RENDERED = (
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".html", ".wav", ".npy", ".npz"),
    *(".parquet", ".feather", ".arrow", ".xlsx", ".docx", ".pptx", ".zip", ".gz"),
)
WHOLE = float("inf")
_PLOTS = "ctx_magic.execution.tracing.plots"
_SETUP = f"""get_ipython().display_formatter.mimebundle_formatter.for_type(
{FIGURE!r}, lambda figure: {{
{PLOT_DIGEST!r}: __import__("sys").modules[{_PLOTS!r}].figure_digest(figure)}})
__import__({_PLOTS!r})"""


def verify(path: Path, seconds: int) -> str:
    """Run an export in a temporary folder, and return a summary of what agreed with the record.

    Raise `Differs` at the first thing that does not agree.
    """
    book = read_export(path)
    facts = book.metadata[NAME]
    changes = _changed_setup(facts)
    with tempfile.TemporaryDirectory(prefix="ctx-magic-verify-", ignore_cleanup_errors=True) as top:
        levels = max((Path(read).parts.count("..") for read in facts["inputs"]), default=0)
        folder = Path(top, *["inside"] * min(levels, MAX_LEVELS)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        _copy_inputs(path, facts["inputs"], folder, Path(top))
        try:
            counts = _run(book, folder, seconds, is_same_setup=not changes)
            made = {n: _check_file(path, facts, folder, n, not changes) for n in facts["outputs"]}
        except Differs as difference:
            raise Differs("\n".join([str(difference), *changes])) from None
    plots = {how: count for how, count in counts.items() if how not in ("run", "compared")}
    lines = [
        f"{path.name} ran as recorded. Input files: {len(facts['inputs'])} with the same hash. "
        f"Cells: {counts['run']} run, the outputs of {counts['compared']} compared. "
        f"Files made: {_tally(Counter(made.values()))}. The agent's plots: {_tally(plots)}."
    ]
    if unjudged := [name for name, how in made.items() if how == "only present"]:
        lines.append(f"Not compared, since their bytes can vary: {some(unjudged, 20)}.")
    if corpora := list(facts.get("corpora", ())):
        lines.append(f"Not checked: the files that were searched in vain, in {some(corpora)}.")
    return "\n".join([*lines, *changes])


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {how}" for how, count in sorted(counts.items()) if count) or "none"


def _check_file(path: Path, facts: Any, folder: Path, name: str, is_same_setup: bool) -> str:
    """Return in words how closely a file matches the recorded one, or raise `Differs`."""
    if not (found := state(folder / name, WHOLE)):
        raise Differs(f"The file {name} was not made.")
    recorded = facts["outputs"][name] or facts.get("renderings", {}).get(name)
    if found == recorded or not recorded:
        return "identical" if recorded else "only present"
    if differs_in_line_ends(folder / name, recorded):
        return "the same but for line ends"
    old, new = _recorded_copy(path, name, recorded), (folder / name).read_bytes()
    if (old is not None and text_output.same_content(old, new, name)) or (
        content_digest(new, name) == facts.get("contents", {}).get(name)
    ):
        return "the same but for dates and ids"
    is_binary = b"\0" in new[:8000]
    may_vary = not is_same_setup if name.lower().endswith(RENDERED) else is_binary
    if may_vary:
        return "only present"
    if old is None:
        lines = f"To see a diff, put the recorded file beside {path.name}."
    else:
        was, now = (data.decode(errors="replace") for data in (old, new))
        lines = "" if is_binary else text_output.diff(was, now)
    raise Differs(f"The file {name} differs from the recorded one.\n{lines}".strip())


def _recorded_copy(path: Path, name: str, recorded: str) -> bytes | None:
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return archive.read(RECORDED + name)
    beside = (path.parent / name, path.parent / RECORDED / name)
    return next((file.read_bytes() for file in beside if state(file, WHOLE) == recorded), None)


def _copy_inputs(path: Path, inputs: dict[str, str], folder: Path, top: Path) -> None:
    """Copy the input files into `folder`, and check their hashes. Nothing goes outside `top`."""
    is_bundle = zipfile.is_zipfile(path)
    if is_bundle:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder, [name for name in archive.namelist() if name in inputs])
    for name, recorded in inputs.items():
        target = (folder / name).resolve()
        if target.is_relative_to(top.resolve()) and not target.exists():
            if not (source := path.parent / name).is_file():
                raise Differs(f"The input {name} is missing. Put it beside {path.name}.")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
        found = state(target, WHOLE)
        if found != recorded and not differs_in_line_ends(target, recorded):
            raise Differs(
                f"The input {name} {'differs from the recorded one' if found else 'is missing'}."
            )


def started_client(book: Any, folder: Path, seconds: int, stack: ExitStack, **more: str) -> Any:
    """Return a client whose kernel runs in the folder until the stack closes.

    Its environment has no provider's key, and has the variables in `more`.
    """
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient

    environment = {
        k: v for k, v in shell_environment().items() if not k.startswith(("ANTHROPIC_", "JPY_"))
    }
    environment["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), environment.get("PATH", os.defpath)]
    )
    for _ in range(2):  # Another program can take a port between its choice and its use.
        # With no folders to look in, "python3" is the Python that runs this command.
        specs = KernelSpecManager(kernel_dirs=[])
        client = NotebookClient(
            book,
            AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs),
            timeout=seconds,
            allow_errors=True,
            resources={"metadata": {"path": str(folder)}},
        )
        with suppress(RuntimeError):
            kernel = client.setup_kernel(
                env=environment | more, cleanup_kc=True, stderr=subprocess.DEVNULL
            )
            stack.enter_context(kernel)
            return client
    raise AgentError(
        f"No kernel could be started. To see why, run: {sys.executable} -m ipykernel_launcher"
    )


def _run(book: Any, folder: Path, seconds: int, *, is_same_setup: bool) -> Counter[str]:
    """Run the notebook's cells in a new kernel, and raise `Differs` if one fails or differs.

    Return how many cells were run and compared, and how many plots were compared in each way.
    """
    from nbclient.exceptions import CellTimeoutError, DeadKernelError

    made = {part for name in book.metadata[NAME]["outputs"] for part in name.split("/")}
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        client = started_client(book, folder, seconds, stack)
        client.wait_for_reply(client.kc.execute(_SETUP, silent=True))
        for index, cell in enumerate(book.cells):
            if cell.cell_type != "code":
                continue
            facts, recorded = cell.metadata.get(NAME, {}), list(cell.outputs)
            title = _title(index, cell)
            try:
                client.execute_cell(cell, index)
            except (CellTimeoutError, DeadKernelError) as error:
                why = (
                    f"took over {seconds} s"
                    if isinstance(error, CellTimeoutError)
                    else "ended the kernel"
                )
                raise Differs(f"{title} {why}.") from None
            errors = [o for o in cell.outputs if o.output_type == "error"]
            if errors and "raises-exception" not in cell.metadata.get("tags", ()):
                raise Differs(f"{title} failed with {errors[0].ename}: {errors[0].evalue}")
            counts["run"] += 1
            if facts.get("compared"):
                check_text(title, recorded, cell, folder, made | {*facts.get("unlisted", ())})
                counts["compared"] += 1
            if "figures" not in facts:  # The user's own are there to be seen, and have no digests.
                counts += check_plots(title, recorded, cell, is_same_setup)
    return counts


def _title(index: int, cell: Any) -> str:
    opening = cell.source.removeprefix("%%bash --no-raise-error\n{").strip().partition("\n")[0]
    return f"Cell {index + 1}, which begins “{opening[:60]}”,"


def _changed_setup(facts: Any) -> list[str]:
    """List how the platform and packages differ from the recorded ones."""
    changes = []
    if (here := sysconfig.get_platform()) != (recorded := facts.get("platform", here)):
        changes.append(f"The platform is {here} here, and was {recorded}.")
    for name, recorded in facts.get("packages", {}).items():
        try:
            if (here := metadata.version(name)) != recorded:
                changes.append(f"{name} is {here} here, and was {recorded}.")
        except metadata.PackageNotFoundError:
            changes.append(f"{name} {recorded} is not installed.")
    return changes
