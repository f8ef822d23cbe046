"""The checks of `ctx-magic doctor` that run on this machine and send nothing to a model."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from jupyter_client.kernelspec import NoSuchKernel
from jupyter_client.manager import start_new_kernel
from jupyter_core.paths import jupyter_path
from packaging.requirements import Requirement

from ctx_magic.cli.diagnostics import Finding
from ctx_magic.errors import AgentError
from ctx_magic.execution import sandbox
from ctx_magic.models import endpoint_of
from ctx_magic.models.base import NoKey
from ctx_magic.models.local import HOW_TO_INSTALL, is_local, runtime
from ctx_magic.settings import AgentSettings
from ctx_magic.sources.documents import ocr

KERNEL = "python3"
LOAD = "import ctx_magic\n%load_ext ctx_magic"
FRONT_END = {"@jupyter-widgets/jupyterlab-manager": "jupyterlab_widgets", "anywidget": "anywidget"}


def check_install(settings: AgentSettings) -> Iterator[Finding]:
    yield _packages()
    yield _kernel()
    yield _widgets()
    if reason := sandbox.probe():
        yield Finding("sandbox", "note", f"Every shell command will ask first: {reason}.")
    else:
        yield Finding("sandbox", "ok", "bubblewrap confines shell commands.")
    if program := ocr.program():
        yield Finding("OCR", "ok", f"Scanned pages are read by {program}.")
    else:
        yield Finding("OCR", "note", f"Scanned pages give no text. {ocr.HOW_TO_INSTALL}")
    if found := runtime():
        yield Finding("llama.cpp", "ok", f"--model local runs on {found}.")
    else:
        detail = f"--model local needs it. {HOW_TO_INSTALL}"
        yield Finding("llama.cpp", "failed" if is_local(settings.model) else "note", detail)
    if not is_local(settings.model):
        yield _endpoint(settings)


def _packages() -> Finding:
    wrong = []
    for needed in map(Requirement, metadata.requires("ctx-magic") or ()):
        if needed.marker and not needed.marker.evaluate({"extra": ""}):
            continue
        try:
            found = metadata.version(needed.name)
        except metadata.PackageNotFoundError:
            found = None
        if not (found and needed.specifier.contains(found, prereleases=True)):
            wrong.append(f"{needed.name}{needed.specifier} (found {found or 'none'})")
    if wrong:
        return Finding("install", "failed", f"It needs {', '.join(wrong)}. Reinstall ctx-magic.")
    python = sys.version.split()[0]
    return Finding("install", "ok", f"ctx-magic {metadata.version('ctx-magic')}, Python {python}.")


def _kernel() -> Finding:
    """Check the default kernel, which may belong to another Python than this command does."""
    mend = f"Register this Python's with: {sys.executable} -m ipykernel install --user"
    try:
        manager, client = start_new_kernel(kernel_name=KERNEL, stderr=subprocess.DEVNULL)
    except (NoSuchKernel, OSError, RuntimeError) as error:
        return Finding("kernel", "failed", f"{KERNEL} does not start ({error}). {mend}")
    try:
        reply = client.execute(LOAD, store_history=False, reply=True, timeout=60)
        fault = reply["content"].get("evalue")
    except TimeoutError:
        fault = "it took over a minute"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    if fault is not None:
        return Finding("kernel", "failed", f"{KERNEL} cannot load ctx_magic ({fault}). {mend}")
    return Finding("kernel", "ok", f"{KERNEL} starts and loads the extension.")


def _widgets() -> Finding:
    folders = list(map(Path, jupyter_path("labextensions")))
    missing = [
        package
        for name, package in FRONT_END.items()
        if not any((folder / name / "package.json").exists() for folder in folders)
    ]
    if missing:
        mend = f"Install them where JupyterLab runs: pip install {' '.join(missing)}"
        return Finding("widgets", "failed", f"JupyterLab lacks their front end. {mend}")
    if int((version := metadata.version("ipykernel")).split(".")[0]) < 7:
        detail = f"Buttons cannot answer during a run on ipykernel {version}. Upgrade it to 7."
        return Finding("widgets", "note", detail)
    return Finding("widgets", "ok", "JupyterLab has their front end.")


def _endpoint(settings: AgentSettings) -> Finding:
    try:
        endpoint = endpoint_of(settings)
    except NoKey as missing:
        detail = f"There is no API key. Set {missing.variable}, or use --model local."
        return Finding("endpoint", "note", detail)
    except AgentError as error:
        return Finding("endpoint", "failed", str(error))
    return Finding("endpoint", "ok", f"{settings.model} is set up to be called at {endpoint}.")
