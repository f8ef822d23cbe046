"""Print a PDF, an Office or OpenDocument file, an e-mail or another document as text."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ctx_magic.cli.commands._streams import destination
from ctx_magic.errors import AgentError
from ctx_magic.sources.documents.converter import Converter, encoding_warning
from ctx_magic.sources.documents.file_types import Unreadable


def command(file: Path, /, *, output: Annotated[Path | None, Parameter(alias="-o")] = None) -> None:
    """Print a PDF, an Office or OpenDocument file, an e-mail or another document as text.

    The type and the encoding come from the file's bytes. Lines such as [page 3],
    [slide 2] and [sheet Costs] mark the parts, and sheets come as CSV.

    Args:
        file: The document.
        output: Write to this file, not to standard output.
    """
    if not file.is_file():
        raise AgentError(f"{file} is not a file.")
    try:
        with (
            Converter(Path.cwd()) as converter,
            converter.open(file) as text,
            destination(output, source=file) as out,
        ):
            shutil.copyfileobj(text, out)
    except Unreadable as reason:
        raise AgentError(f"{file} {reason}") from None
    if warning := encoding_warning({str(file): file}):
        print(f"ctx-magic: {warning}", file=sys.stderr)
