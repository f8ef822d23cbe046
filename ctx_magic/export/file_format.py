"""The names that the writer and the readers of an export agree on, and reading one."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any

import nbformat

from ctx_magic.errors import AgentError

FORMAT = 1
NAME = "ctx_magic"  # This is the key of our metadata in a notebook.
RECORDED = "ctx_magic_recorded/"  # the folder of a bundle that holds copies of the files made
BASH = "%%bash --no-raise-error\n{{\n{}\n}} </dev/null 2>&1"
MAX_UNPACKED = 4_000_000_000  # bytes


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
        raise AgentError(
            f"{path} is not an export with outputs. Use %agent export to .ipynb or .zip."
        ) from None
    if found != FORMAT:
        raise AgentError(
            f"{path} has format {found}, and this release reads {FORMAT}. Upgrade ctx-magic."
        )
    return book
