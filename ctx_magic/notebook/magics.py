"""`%%agent` and `%agent`. Loading this module must stay instant, so it imports little."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import IPython
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from ctx_magic.errors import AgentError
from ctx_magic.notebook import commands, flags, placeholder
from ctx_magic.notebook.frontend import FrontEnd
from ctx_magic.settings import AgentSettings

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from ctx_magic.notebook.session import Session


@magics_class
class AgentMagics(Magics):
    """The two magics. The session behind them is imported and built at their first use."""

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.settings = AgentSettings(config=shell.config)
        self.front_end = FrontEnd(shell)

    @cached_property
    def session(self) -> Session:
        from ctx_magic.notebook.session import Session

        return Session(self.shell, self.settings, self.front_end)

    @no_var_expand
    @cell_magic("agent")  # type: ignore[arg-type]
    def agent_cell(self, line: str, cell: str) -> None:
        """Ask the agent. It works on this notebook's variables and folder.

        ::

            %%agent --budget 1 --to answer
            Which species in `df` differs most in body mass between the sexes? Plot it.

        The prompt is literal text. A variable named in backticks is described to the model by
        its type, shape and columns. Cells continue one conversation. An unchanged cell is
        replayed from the journal, with no request.

        A flag lasts for its cell. Set a default with ``%config AgentSettings.budget = 1``.
        """
        # IPython takes `>>> ` out of any cell, so the prompt comes from the cell as it was typed.
        first, _, body = self.front_end.typed.lstrip().partition("\n")
        is_this_cell = first.split() == ["%%agent", *line.split()]
        with self.front_end.tracer.paused(), placeholder.shown(self.shell):
            self.session.ask(body if is_this_cell else cell, flags.parse(line))

    @no_var_expand
    @line_magic("agent")  # type: ignore[arg-type]
    def agent_line(self, line: str) -> Any:
        """Look at or steer the conversation of `%%agent`."""
        name, _, rest = line.strip().partition(" ")
        command = commands.find(name)
        try:
            with self.front_end.tracer.paused():
                self.session.cells.look_from(self.front_end.hints())
                return command(self.session, rest.strip())
        except OSError as error:
            raise AgentError(f"%agent {name} could not read or write a file: {error}") from None


for _name, _complete in (("agent_cell", flags.documented), ("agent_line", commands.documented)):
    _magic = getattr(AgentMagics, _name)
    _magic.__doc__ = _complete(_magic.__doc__)


def install(shell: Any) -> None:
    """Register the magics, their settings, cell hooks and completion, unless that is done."""
    if AgentMagics.__name__ not in shell.magics_manager.registry:
        magics = AgentMagics(shell)
        shell.register_magics(magics)
        shell.configurables.append(magics.settings)
        shell.events.register("pre_run_cell", magics.front_end.before_cell)
        shell.events.register("post_run_cell", magics.front_end.after_cell)
        if IPython.version_info >= (8, 6):  # Earlier versions lack this kind of matcher.
            from ctx_magic.notebook import completion

            shell.Completer.custom_matchers.append(completion.matcher)
