"""The `ctx-magic` command. Each subcommand is a module in `commands/` with a function `command`.

`command` may also be a cyclopts `App`. The first line of the module's docstring is its help, and
a module is imported only when it is called.
"""

from __future__ import annotations

import ast
import os
import sys
from pathlib import Path
from typing import Any

from cyclopts import App

from ctx_magic.errors import AgentError


def main() -> None:
    app = App(
        name="ctx-magic",
        help="A research agent that lives in your notebook's kernel.",
        help_formatter="plain",
        help_format="plaintext",  # a Markdown renderer would double the time to start
    )
    for path in sorted(Path(__file__).with_name("commands").glob("[a-z]*.py")):
        text = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        # A command that is called gives its own, fuller help.
        brief: dict[str, Any] = {} if path.stem in sys.argv[1:2] else {"help": text.splitlines()[0]}
        app.command(f"{__name__}.commands.{path.stem}:command", name=path.stem, **brief)
    try:
        app()
    except AgentError as error:
        sys.exit(f"ctx-magic: {error}")
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"ctx-magic: {error.filename or 'failed'}: {error.strerror or error}")
