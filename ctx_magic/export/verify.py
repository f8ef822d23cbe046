"""Running an export in a clean folder, and comparing it with what it recorded."""

from __future__ import annotations

import base64
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections import Counter
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import nbformat

from ctx_magic.errors import AgentError
from ctx_magic.execution.python.kernel import FIGURE, PLOT_DIGEST
from ctx_magic.execution.tracing.plots import image_digest
from ctx_magic.execution.tracing.states import state
from ctx_magic.replay.comparison import text_output
from ctx_magic.replay.comparison.files import content_digest
from ctx_magic.tools.images import fitted
from ctx_magic.workspace.secrets import shell_environment
from ctx_magic.workspace.text import some

FORMAT = 1
NAME = "ctx_magic"  # This is the key of our metadata in a notebook.
RECORDED = "ctx_magic_recorded/"  # the folder of a bundle that holds copies of the files made
BASH = "%%bash --no-raise-error\n{{\n{}\n}} </dev/null 2>&1"
MAX_UNPACKED = 4_000_000_000  # bytes
MAX_LEVELS = 10  # An input may lie this many folders above the notebook.
FIGURES = ("image/", "application/vnd.plotly", "application/vnd.vega")
# The same code and libraries make these alike. Other binary formats may hold dates or addresses.
RENDERED = (
    *(".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".html", ".wav", ".npy", ".npz"),
    *(".parquet", ".feather", ".arrow", ".xlsx", ".docx", ".pptx", ".zip", ".gz"),
)
WHOLE = float("inf")
_TRACEBACK = re.compile(r'(?ms)(?:Traceback \(most recent call last\):|^  File "<).*')
_PLOTS = "ctx_magic.execution.tracing.plots"
_SETUP = f"""get_ipython().display_formatter.mimebundle_formatter.for_type(
{FIGURE!r}, lambda figure: {{
{PLOT_DIGEST!r}: __import__("sys").modules[{_PLOTS!r}].figure_digest(figure)}})
__import__({_PLOTS!r})"""


class Differs(AgentError):
    """The run did not come out as recorded."""


def read_export(path: Path) -> Any:
    """Return the notebook of an export, which is an .ipynb file or a .zip bundle."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED:
                    raise AgentError(f"{path} unpacks to over 4 GB, so it is not an export.")
                data = archive.read(archive.namelist()[0])
        else:
            data = path.read_bytes()
        book = nbformat.reads(data.decode(), 4)
        found = book.metadata[NAME]["format"]
        dict(book.metadata[NAME]["inputs"]), dict(book.metadata[NAME]["outputs"])
    except OSError as error:
        raise AgentError(f"Cannot read {path}: {error.strerror}.") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        zipfile.BadZipFile,
        nbformat.ValidationError,
    ):
        raise AgentError(f"{path} is not an export. Make one with %agent export PATH.") from None
    if found != FORMAT:
        raise AgentError(
            f"{path} has format {found}, and this release reads {FORMAT}. Upgrade ctx-magic."
        )
    return book


def verify(path: Path, seconds: int) -> str:
    """Return an account of what agreed. Raises `Differs` at the first thing that does not."""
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
    """Return how far the file agrees with the recorded one."""
    if not (found := state(folder / name, WHOLE)):
        raise Differs(f"The file {name} was not made.")
    recorded = facts["outputs"][name] or facts.get("renderings", {}).get(name)
    if found == recorded or not recorded:
        return "identical" if recorded else "only present"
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
        if (found := state(target, WHOLE)) != recorded:
            raise Differs(
                f"The input {name} {'differs from the recorded one' if found else 'is missing'}."
            )


def _run(book: Any, folder: Path, seconds: int, *, is_same_setup: bool) -> Counter[str]:
    """Return how many cells were run and compared, and how many plots were compared in each way."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellTimeoutError, DeadKernelError

    # With no folders to look in, "python3" is the Python that runs this command.
    manager = AsyncKernelManager(
        kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
    )
    client = NotebookClient(
        book,
        manager,
        timeout=seconds,
        allow_errors=True,
        resources={"metadata": {"path": str(folder)}},
    )
    environment = {
        k: v for k, v in shell_environment().items() if not k.startswith(("ANTHROPIC_", "JPY_"))
    }
    environment["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), environment.get("PATH", os.defpath)]
    )
    made = {part for name in book.metadata[NAME]["outputs"] for part in name.split("/")}
    counts: Counter[str] = Counter()
    with client.setup_kernel(env=environment, cleanup_kc=True, stderr=subprocess.DEVNULL):
        assert client.kc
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
                _check_text(title, recorded, cell, folder, made | {*facts.get("unlisted", ())})
                counts["compared"] += 1
            if "figures" not in facts:  # The user's own are there to be seen, and have no digests.
                counts += _check_plots(title, recorded, cell, is_same_setup)
    return counts


def _check_text(
    title: str, recorded: list[Any], cell: Any, folder: Path, ignored_names: set[str]
) -> None:
    """Raise if the cell's text differs. A folder listing may have or lack `ignored_names`."""
    is_step, code = cell.metadata[NAME]["compared"] == "step", cell.source
    old, new = _text(recorded, is_step), _text(cell.outputs, is_step)
    if "raises-exception" in cell.metadata.get("tags", ()):
        old, new = (_TRACEBACK.sub(_error_type, text) for text in (old, new))
    is_mixed = any(output.get("name") == "stderr" for output in cell.outputs)
    if is_mixed and sorted(text_output.essence(old, code)) == sorted(
        text_output.essence(new, code)
    ):
        return  # a notebook keeps no order between standard output and standard error
    how: dict[str, Any] = {
        "root": str(folder),
        "ignored": lambda name: Path(name).name in ignored_names,
    }
    if what := text_output.first_difference(old, new, code, **how):
        raise Differs(f"{title} gives {what}.\n{text_output.diff(old, new, code, **how)}")


def _check_plots(title: str, recorded: list[Any], cell: Any, is_same_setup: bool) -> Counter[str]:
    """Raise if the cell's plots differ, and otherwise count them by how they were compared.

    An export that has no digests of its plots can only be compared by their pixels.
    """
    old, new = _plots(recorded), _plots(cell.outputs)
    if digests := set(cell.metadata.get(NAME, {}).get("plots", ())):
        drawn = {output.get("data", {}).get(PLOT_DIGEST) for output in cell.outputs}
        how, is_same = "with the same data and labels", digests <= {*drawn, *map(image_digest, new)}
    elif is_same_setup:
        how, is_same = "identical", not old or set(old) <= {fitted(plot)[0] for plot in new}
    else:
        how, is_same = "only present", bool(new or not old)
    if not is_same:
        raise Differs(f"{title} gives {'another' if new else 'no'} plot.")
    return Counter({how: len(digests or old)})


def _title(index: int, cell: Any) -> str:
    opening = cell.source.removeprefix("%%bash --no-raise-error\n{").strip().partition("\n")[0]
    return f"Cell {index + 1}, which begins “{opening[:60]}”,"


def _plots(outputs: list[Any]) -> list[bytes]:
    bundles = (output.get("data", {}) for output in outputs)
    pictures = (bundle.get("image/png") or bundle.get("image/jpeg") for bundle in bundles)
    return [base64.b64decode(picture) for picture in pictures if picture]


def _text(outputs: list[Any], is_step: bool) -> str:
    """Return the text to compare.

    For a step, that is all that the model was told. For a user's cell, it is what IPython's history
    keeps.
    """
    text = ""
    for output in outputs:
        data = output.get("data", {})
        if output.output_type == "stream":
            text += output.text if is_step or output.name == "stdout" else ""
        elif output.output_type == "error":
            text += f"\n{output.ename}\n"
        elif output.output_type == "execute_result" or is_step:
            is_figure = any(kind.startswith(FIGURES) for kind in data)
            text += (
                ""
                if is_figure
                else f"\n{data.get('text/markdown') or data.get('text/plain', '')}\n"
            )
    return re.sub(r"\[A figure was shown.*", "", text)


def _error_type(traceback: re.Match[str]) -> str:
    """Python and IPython word an error differently, so only the last one's type is compared."""
    names = re.findall(
        r"(?m)^(?:Traceback \(|  File \").*\n(?: .*\n)*(?:\w+\.)*(\w+)", traceback[0]
    )
    return f"\n{names[-1]}\n" if names else traceback[0]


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
