"""Working out expressions on the user's variables, and on what the model's code makes of them."""

from __future__ import annotations

import copy
from contextlib import suppress
from pathlib import Path

from ctx_magic.evidence import expressions
from ctx_magic.evidence.expressions import Refused
from ctx_magic.execution.output import Output
from ctx_magic.execution.python.base import Execution
from ctx_magic.execution.python.namespace import NamespacePython
from ctx_magic.execution.tracing.guard import Forbidden, Guard
from ctx_magic.execution.tracing.names import assigned_into, variables_in
from ctx_magic.execution.tracing.python import Tracer
from ctx_magic.journal.seal import Notary
from ctx_magic.journal.store import Store
from ctx_magic.loop.binding import evaluated
from ctx_magic.provenance.kinds import altered_variables
from ctx_magic.tools.approvals import Approvals, Denied
from ctx_magic.tools.effects import temporary_backups
from ctx_magic.tools.host import Action, NobodyToAsk
from ctx_magic.workspace.text import clip, some

TITLE = "Run Python, now and at each later check, for results that the notebook lacks"


class Unapproved(Refused):
    """The code needs approval, and there is nobody to ask."""


class Seals:
    """The code that was approved, and the copies that we wrote, on this machine."""

    def __init__(self, root: Path) -> None:
        self._store = Store(root, "checks")

    def add(self, content: bytes) -> None:
        self._store.create()
        self._store.append("seals.txt", f"{Notary().seal(content)}\n")

    def __contains__(self, content: bytes) -> bool:
        file = self._store.folder / "seals.txt"
        return file.exists() and Notary().seal(content).encode() in file.read_bytes()


class Scratch(NamespacePython):
    """A namespace apart from the user's. Code gets a copy of each variable that it assigns into."""

    def __init__(self, variables: dict[str, object]) -> None:
        super().__init__({**variables, "__name__": "__main__"})
        self.made.update(variables)

    def run(self, code: str, seconds: float, output: Output, tracer: Tracer) -> Execution:
        for name in assigned_into(code) & self.namespace.keys():
            with suppress(Exception):  # A module or a connection cannot be copied.
                self.namespace[name] = copy.deepcopy(self.namespace[name])
        return super().run(code, seconds, output, tracer)


class Values:
    """The values of one check. The model's code runs anew for each check, and once in it."""

    def __init__(
        self, variables: dict[str, object], root: Path, approvals: Approvals, seconds: float
    ) -> None:
        self.variables, self.approvals = variables, approvals
        self._root, self._seconds, self._seals = root, seconds, Seals(root)
        self._made: dict[str, dict[str, object] | Refused] = {"": variables}
        self._known: dict[tuple[str, str], float] = {}

    def of(self, expression: str, code: str) -> float:
        """Return the value of an expression after the code has run, or raise `Refused`."""
        if (expression, code) not in self._known:
            tree, variables = expressions.parse(expression), self.after(code)
            if not (names := expressions.names_in(tree)):
                raise Refused("it uses no variable")
            if missing := [name for name in names if name not in variables]:
                raise Refused(f"there is no variable {some(missing)}")
            self._known[expression, code] = evaluated(tree, variables)
        return self._known[expression, code]

    def after(self, code: str) -> dict[str, object]:
        """Return the variables as the code leaves them, or raise `Refused`."""
        if code not in self._made:
            try:
                self._approve(code)
                self._made[code] = self._run(code)
            except Refused as reason:
                self._made[code] = reason
        made = self._made[code]
        if isinstance(made, Refused):
            raise made
        return made

    def _approve(self, code: str) -> None:
        if code.encode() in self._seals:
            return
        try:
            self.approvals.require(Action("check", TITLE, code))
        except NobodyToAsk:
            raise Unapproved("its code needs approval, or --approve auto") from None
        except Denied as denial:
            raise Refused(str(denial)) from None
        self._seals.add(code.encode())

    def _run(self, code: str) -> dict[str, object]:
        scratch, output = Scratch(self.variables), Output()
        with temporary_backups() as backups:
            tracer = Tracer(self._root, backups, Guard())
            try:
                done = scratch.run(code, self._seconds, output, tracer)
            except Forbidden as refusal:
                raise Refused(f"its code may only compute, and was stopped: {refusal}") from None
        if done.failed:
            last_line = output.text().strip().rpartition("\n")[2]
            raise Refused(f"its code fails with {clip(last_line, 300)}")
        made, trace = scratch.variables(), tracer.trace
        shared = {n for n, value in self.variables.items() if n in made and made[n] is value}
        changed = [change.path for change in trace.changes]
        changed += shared & altered_variables(trace) - variables_in(code)[1]
        if changed:
            raise Refused(f"its code may only compute, but it changes {some(changed)}")
        return made
