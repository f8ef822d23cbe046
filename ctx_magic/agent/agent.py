"""`Agent`: one conversation, which each run continues."""

from __future__ import annotations

from typing import Any, Self

from pydantic import TypeAdapter

from ctx_magic.agent.lifecycle import ENDINGS, failure, run_task
from ctx_magic.agent.task import GO_ON, adapter, check
from ctx_magic.agent.task import Task as Task
from ctx_magic.context import compaction
from ctx_magic.errors import AgentError
from ctx_magic.evidence.tracing import failure_notice
from ctx_magic.execution.python import current_shell, python_for
from ctx_magic.execution.python.base import Python
from ctx_magic.journal.store import Store
from ctx_magic.loop.budget import Budget
from ctx_magic.loop.console import Console
from ctx_magic.loop.conversation import Conversation
from ctx_magic.loop.result import Result
from ctx_magic.loop.run import Run
from ctx_magic.loop.steps import close_calls
from ctx_magic.models import Connection
from ctx_magic.models.base import Model
from ctx_magic.settings import AgentSettings, Route, resolve, route_of
from ctx_magic.subagents.maps.executors import RemoteModel
from ctx_magic.subagents.maps.items import MapItems
from ctx_magic.subagents.maps.job import MapJob
from ctx_magic.subagents.results import Results
from ctx_magic.tools.approvals import Approvals
from ctx_magic.tools.host import Host
from ctx_magic.workspace.paths import Workspace
from ctx_magic.workspace.secrets import redact


class Agent:
    """A research agent and its conversation.

    Keywords are those of `AgentSettings`. Its Python runs in `namespace`: by default the
    notebook's, or outside IPython an empty one. `client` is one of the SDK's clients, such as
    `AnthropicBedrock()`.

        agent = Agent(approve="auto", budget=1)
        agent.run("How many rows has data.csv?", schema=int).value
    """

    def __init__(
        self, *, namespace: dict[str, Any] | None = None, client: object = None, **settings: Any
    ) -> None:
        shell = current_shell()
        resolved = resolve(shell.config if shell else None, settings)
        workspace = Workspace(resolved.workspace)
        self._assemble(resolved, workspace, python_for(namespace), Connection(client))

    @classmethod
    def from_parts(
        cls,
        settings: AgentSettings,
        workspace: Workspace,
        python: Python | None = None,
        connection: Connection | None = None,
    ) -> Self:
        """Return an agent that uses these very objects, and so sees later changes to `settings`."""
        agent = cls.__new__(cls)
        agent._assemble(settings, workspace, python or python_for(None), connection or Connection())
        return agent

    def _assemble(
        self, settings: AgentSettings, workspace: Workspace, python: Python, connection: Connection
    ) -> None:
        self.settings, self.workspace = settings, workspace
        self.python, self.connection = python, connection
        self.switch_to(Conversation(Store(workspace.root)))

    def switch_to(
        self,
        conversation: Conversation,
        route: Route | None = None,
        schema: TypeAdapter[Any] | None = None,
    ) -> None:
        """Go on in this conversation, whose last run had this route and schema."""
        self.conversation, self.route, self.schema = conversation, route or {}, schema

    def run(self, prompt: str, schema: Any = None, **settings: Any) -> Result:
        """Answer a prompt. `schema` is a pydantic model, a dataclass or a plain type.

        Settings last for this run, apart from the model and endpoint, which stay. Wrong arguments
        raise `AgentError`; whatever else goes wrong is in the result's `status` and `message`.
        """
        return self.perform(self.task(prompt, schema, **settings))

    def map(
        self,
        prompt: str,
        items: Any,
        schema: Any = None,
        executor: Any = None,
        *,
        fresh: bool = False,
        **settings: Any,
    ) -> Results:
        """Answer a prompt for each item, in a fresh context and apart from this conversation.

        `items` is a list, a DataFrame, a folder or a pattern of files. `executor` is a Dask
        `Client` or any `concurrent.futures.Executor`; by default, threads do the work. Items that
        an earlier map finished are not done again, unless `fresh`.
        """
        task = self.task(prompt, schema, **settings)
        task.work = job = MapJob(task.prompt, MapItems.of(items, self.workspace), executor, fresh)
        host = Console(self.python, self.workspace.root)
        try:
            model = (
                self.connect(task, host) if executor is None else RemoteModel(task.settings.model)
            )
            run = self.run_for(task, host, model)
            run.conversation = Conversation(Store(self.workspace.root))
            with run.conversation.writing():
                whole = run_task(run, task)
        except ENDINGS as error:
            whole = failure(error, host)
        results = Results(whole, job.batch.labels, task.schema, job.batch.items)
        return results.kept_in(self.workspace.root)

    def resume(self, **settings: Any) -> Result:
        """Go on with a run that stopped early, with a new allowance of turns and dollars."""
        return self.perform(self.continuation(**settings))

    def compact(self) -> int:
        """Shrink all but the latest results to pointers now. Returns the tokens freed."""
        if self.conversation.head is None:
            return 0
        with self.conversation.writing():
            close_calls(self.conversation)
            plan = compaction.forecast(self.conversation.view)
            if plan.freed > 0:
                self.conversation.record(plan.because("you asked for it"))
        return max(0, plan.freed)

    def task(self, prompt: str, schema: Any = None, **changes: Any) -> Task:
        """Check a run's arguments, resolve its settings, and return them as a task."""
        if not isinstance(prompt, str) or not prompt.strip():
            raise AgentError("The prompt is empty. Write what you want the agent to do.")
        settings = resolve(self.settings, changes, self.route)
        if "workspace" in changes and Workspace(settings.workspace).root != self.workspace.root:
            raise AgentError("A conversation has one workspace. Start a new one to change it.")
        check(settings)
        return Task(redact(prompt), settings, adapter(schema))

    def continuation(self, schema: Any = None, **changes: Any) -> Task:
        """Return the task that goes on with the last run, which must have stopped early."""
        view = self.conversation.view
        if view.prompt is None or (view.end and view.end.status == "done"):
            raise AgentError("There is nothing to continue: no run has stopped early.")
        used = view.setup.settings if view.setup else {}
        kept = {"tools": used["tools"], "budget": float(used["budget"])} if used else {}
        task = self.task(GO_ON, schema, **(kept | changes))
        task.schema, task.continues = task.schema or self.schema, True
        if view.prompt.answer_schema and not task.schema:
            raise AgentError("That run had a schema. Give it again with --schema, or run its cell.")
        return task

    def perform(self, task: Task, host: Host | None = None) -> Result:
        """Run a task in the agent's conversation. By default, the console shows its progress."""
        is_script, host = host is None, host or Console(self.python, self.workspace.root)
        before = self.conversation.view.prompt
        try:
            run = self.run_for(task, host, self.connect(task, host))
            with self.conversation.writing():
                result = run_task(run, task)
        except ENDINGS as error:
            result = failure(error, host)
        if self.conversation.view.prompt != before:  # the run has entered the history
            self.schema, self.route = task.schema, route_of(task.settings.as_dict(), self.settings)
        if is_script and (notice := failure_notice(result.numbers)):
            host.notify(notice)
        return result

    def connect(self, task: Task, host: Host, need: str = "") -> Model:
        """Return the task's model. `need` tells the user why one is wanted.

        This imports the SDK and may start a server. If there is no key, the user may choose a local
        model, which changes the task's settings.
        """
        task.settings = self.connection.settle(task.settings, host, need)
        return self.connection.to(task.settings, host)

    def run_for(self, task: Task, host: Host, model: Model) -> Run:
        """Return a run of the task that has not started, with its own budget and approvals."""
        return Run(
            conversation=self.conversation,
            workspace=self.workspace,
            settings=task.settings,
            host=host,
            model=model,
            budget=Budget(task.settings.budget),
            approvals=Approvals(task.settings.approve, host, self.conversation.grants),
            schema=task.schema,
            stop=task.stop,
            notebook=task.notebook,
            connection=self.connection,
        )
