"""The events of a conversation. Prompt, statistics and displays are all views of these.

Each event names its parent, so a journal is a tree, and a branch is the path from `Start` to one
event. On a branch, a run is everything from a `Prompt` to its `End`.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT = 3

Json = dict[str, Any]
Status = Literal["done", "interrupted", "budget", "max_turns", "refused", "failed"]
Fate = Literal["accepted", "rejected", "altered", "outdated", "waiting", "unknown"]  # of a proposal
# What a step did beside its changes to files. `provenance/kinds.py` has each one in words.
Effect = Literal[
    "network", "program", "sql", "handle", "outside", "edit", "others", "unseen", "unconfined",
    "unknown",
]  # fmt: skip


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Node(Frozen):
    """The fields that every event has. The journal fills them in when it appends the event."""

    id: int = 0
    parent: int | None = None
    time: float = 0
    format: int = FORMAT
    copied: bool = False  # a refresh or a changed history brought it over from another branch


class Start(Node):
    """The first event. It stores the system prompt and tools, so upgrades do not change them."""

    kind: Literal["start"] = "start"
    system: str
    tools: list[Json]


class Setup(Node):
    """Where requests go from here on, and under which settings."""

    kind: Literal["setup"] = "setup"
    model: str
    endpoint: str
    features: tuple[str, ...]
    settings: Json


class Totals(Frozen):
    """The cost, turns and cache use of some requests. None stands for an unknown value."""

    dollars: float | None = 0.0
    saved: float | None = 0.0
    turns: int = 0
    prompt: int = 0  # tokens
    read: int | None = 0  # how many of those came from the cache
    estimated: bool = False  # the server did not report all that it billed

    @property
    def hit_rate(self) -> float | None:
        return None if self.read is None or not self.prompt else self.read / self.prompt

    def __add__(self, other: Totals) -> Totals:
        def added(mine: Any, theirs: Any) -> Any:
            return None if mine is None or theirs is None else mine + theirs

        return Totals(
            dollars=added(self.dollars, other.dollars),
            saved=added(self.saved, other.saved),
            turns=self.turns + other.turns,
            prompt=self.prompt + other.prompt,
            read=added(self.read, other.read),
            estimated=self.estimated or other.estimated,
        )


class Search(Frozen):
    """A search for papers, as a review must report it."""

    service: str
    query: str
    date: str  # in UTC
    hits: int
    taken: int  # of those hits

    def __str__(self) -> str:
        hits = "1 hit" if self.hits == 1 else f"{self.hits:,} hits"
        part = f", of which the first {self.taken:,} were taken" if self.taken < self.hits else ""
        return f"A search of {self.service} on {self.date} for “{self.query}” gave {hits}{part}."


class Prompt(Node):
    """The user's words, which begin a run."""

    kind: Literal["prompt"] = "prompt"
    text: str
    briefing: str = ""  # what the model is told beside them: variables, last error, schema
    standing: str = ""  # the part of it that gives instructions and skills, if those are news
    variables: dict[str, str] = {}  # the type and shape of each of the user's variables
    answer_schema: Json | None = None
    continues: bool = False  # it carries on the previous run, which stopped early
    earlier: Totals | None = None  # what the run that it carries on had cost
    key: str = ""  # a cell's words and the settings that shape its answer, hashed
    is_fix: bool = False  # it asks about an error in the user's code, so its answer is no finding
    named: dict[str, str] = {}  # the fuller descriptions of the variables named in backticks
    items: str = ""  # the hash of a map's items
    exports: dict[str, str] = {}  # path -> state, of the files whose records are those items
    searches: tuple[Search, ...] = ()  # from which those files came
    files: tuple[str, ...] = ()  # the names in the folder, if the model was told of them
    is_common: bool = False  # other workers begin with the same words, so the cache keeps them
    fates: dict[str, Fate] = {}  # by id, the proposals of which its briefing has news

    @property
    def sees_history(self) -> bool:
        """Whether the earlier cells can shape its answer. A map's workers never see them."""
        return not self.items


class Note(Node):
    """Text appended to the context between turns."""

    kind: Literal["note"] = "note"
    topic: Literal["user", "plan", "loop"]
    text: str
    draft: str | None = None  # the answer that it sends back
    failed: tuple[tuple[int, int], ...] = ()  # the start and end of each sentence to mend there


class Mask(Node):
    """The tools that the model may call from here on."""

    kind: Literal["mask"] = "mask"
    mode: Literal["auto", "required"] = "auto"
    allowed: tuple[str, ...] = ()
    withdrawn: tuple[str, ...] = ()  # those that the provider is asked to hide


class Usage(Frozen):
    """The token counts that the server reported. None means that it did not report one."""

    uncached: int = 0
    read: int | None = None
    written: int | None = None
    written_1h: int = 0  # part of `written`
    output: int = 0
    searches: int = 0  # of the web, made by the provider for a fee

    @property
    def prompt(self) -> int:
        return self.uncached + (self.read or 0) + (self.written or 0)

    @property
    def held(self) -> int:
        """The tokens that are now cached: the prompt up to its last cache marker."""
        return self.prompt - (self.uncached if self.written else 0)


class Call(Frozen):
    """The model's request to run one tool."""

    id: str
    name: str
    input: Json
    is_edited: bool = False  # a person wrote the code in `input`; see `Begun.edited`


class Reply(Node):
    """One request and its answer. Only those whose purpose is `turn` enter the history."""

    kind: Literal["reply"] = "reply"
    purpose: str = "turn"  # or: discarded, summary, keep-alive, search, sub-agent, lost
    agent: str = ""  # the sub-agent that made the request, whose own journal has the content
    model: str
    endpoint: str
    message_id: str | None = None
    content: list[Json] = []
    notes: str = ""  # the words before its calls, where they came back as thinking
    stop: str | None = None
    stop_detail: str = ""
    usage: Usage = Usage()
    estimated: bool = False  # the stream broke or was stopped, so its output was not reported
    dollars: float | None = None
    dollars_uncached: float | None = None  # the price of the same request with no cache
    sent: float = 0
    first_token: float | None = None  # seconds
    sizes: dict[str, int] = {}  # estimated prompt tokens, by kind of content
    miss: str = ""  # why the cache did not hold the previous request
    prompt_limit: int = 0  # the tokens that a prompt was allowed
    budget: float | None = None  # the dollars that the run was allowed; None for no limit

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")

    @property
    def calls(self) -> list[Call]:
        return [Call(**block) for block in self.content if block["type"] == "tool_use"]


class Image(Frozen):
    """An image in a tool's result, and the file that holds a copy of it."""

    media_type: str
    data: str  # base64
    path: str
    tokens: int


class FileChange(Frozen):
    """A step changed a file. A state is a hash, `size:mtime` for a huge file, or "" for no file.

    `how` is "write" if the whole file was written anew, "edit" if the result depends on what the
    file held, and "unknown" if compiled code or another process made the change.
    """

    path: str
    before: str | None  # None if it is not known
    after: str
    how: Literal["write", "edit", "unknown"] = "write"


class SeenCell(Frozen):
    """What a step showed of one of the notebook's cells."""

    kind: str
    source: str  # a hash
    limit: int  # the characters to which its output was cut
    output: str | None  # its text, or None if that was not known
    pictures: tuple[str, ...] | None  # a hash of each, or None if they were not shown
    number: int = 0  # its place on the page, from 1


class Proposal(Frozen):
    """A change to one of the user's cells, or a new cell. Only the user can apply it."""

    id: str  # A new cell gets this id, so that it is never added twice.
    cell: str  # the id of the cell to change, or of the one that a new cell follows
    number: int  # that cell's place on the page, from 1
    kind: str
    before: str | None  # None for a new cell
    after: str

    @property
    def is_new(self) -> bool:
        return self.before is None


class Trace(Frozen):
    """What a step read and what it changed.

    A file's state is its SHA-256, or `size:mtime` if it is huge. A variable's fingerprint ends in
    `?` if the value could not be wholly examined in time.
    """

    repeatable: bool = False  # a replay may do the step again
    action: str = ""  # why the step happens only once, as in "it edits a.csv in place"
    once: bool = False  # not even an export runs it: the model marked it, or it was cut short
    effects: tuple[Effect, ...] = ()
    shell: str = ""  # the one that ran a command, unless it was bash
    reads: dict[str, str] = {}  # path -> state
    contents: dict[str, str] = {}  # path -> a hash that ignores the dates in a file that it read
    patterns: dict[str, tuple[str, ...]] = {}  # a wildcard or a listing -> the paths that matched
    changes: tuple[FileChange, ...] = ()
    folders: tuple[str, ...] = ()  # those that it made
    variables: dict[str, str] = {}  # name -> fingerprint, of those that it used
    assigned: dict[str, tuple[str, str]] = {}  # name -> fingerprints before and after, or ""
    saved: dict[str, str] = {}  # name -> the stored version of a variable that it left
    plots: tuple[str, ...] = ()  # a hash of each plot's data and labels
    found: dict[str, str] = {}  # path -> a hash of what a search showed of that file
    corpus: dict[str, str] = {}  # what a search covered -> one hash of all those files
    is_partial: bool = False  # the search passed over a part of its corpus
    cells: tuple[SeenCell, ...] = ()  # the cells above that it showed
    proposal: Proposal | None = None
    finished: int | None = None  # of Python that failed, how many of its statements had run
    searches: tuple[Search, ...] = ()  # for papers: its own, or those behind its items
    gaps: tuple[str, ...] = ()  # what could not be traced
    seconds: float = 0

    def replace(self, **fields: object) -> Trace:
        return self.model_copy(update=fields)


class Approval(Frozen):
    """A person's answer to a request for approval."""

    title: str  # what was asked, as in "Run Python"
    scope: Literal["once", "cell", "conversation", "no"]
    reason: str = ""  # for a denial
    time: float = 0


class Begun(Node):
    """A call is about to have effects. With no `Observation` after it, they are unknown."""

    kind: Literal["begun"] = "begun"
    call: str
    changes: tuple[FileChange, ...] = ()  # what a file tool is about to do
    approvals: tuple[Approval, ...] = ()  # those since the last `Begun`, in case of a kill
    edited: str | None = None  # the Python that a person wrote, which runs in place of the call's


class Observation(Node):
    """The result of a call. The model sees `opening`, `text` and `closing`, then the images."""

    kind: Literal["observation"] = "observation"
    call: str
    tool: str
    text: str
    failed: bool = False
    declined: bool = False  # the user did not allow the call
    cut_short: bool = False  # an interrupt, a kill or a limit ended it after it had started
    refreshed: bool = False  # a refresh found that this step gave another result than before
    facts: dict[str, str] = {}  # such as the exit code; the wrapper spells them out
    opening: str = ""
    closing: str = ""
    images: tuple[Image, ...] = ()
    saved: str | None = None  # the file that holds the whole text, if it is long
    saved_arguments: dict[str, str] = {}  # the files that hold the call's bulky arguments
    trace: Trace = Trace()
    details: Json = {}  # anything more that this tool keeps; never sent to the model


class Citation(Frozen):
    """A quotation, looked up. `verified` says that the words are there, not what they prove."""

    source: str  # a path or an address, as it was cited
    quote: str
    verified: bool = False
    passage: str = ""  # the source's own words around the quotation
    path: str = ""  # the file to open: the source, or the stored text of a web page
    origin: str = ""  # what the source is, if it is one of the store's copies
    place: str = ""  # such as "page 3" or "line 120"
    problem: str = ""  # why it is not verified
    report: str = ""  # the file that cites it, or "" for the answer
    is_retracted: bool = False  # The source is a paper that has been retracted.


class Binding(Frozen):
    """A number that the model bound to an expression, and what that gave."""

    start: int  # in the text as a reader sees it
    text: str
    expression: str
    report: str = ""  # the file that states it, or "" for the answer
    key: str = ""  # its field, if it is in a structured value
    verdict: Literal["computed", "wrong", "unchecked"] = "wrong"
    problem: str = ""
    value: str = ""
    limits: tuple[float | None, float | None] = (None, None)  # of the values that agree with it
    variables: tuple[str, ...] = ()
    literals: tuple[str, ...] = ()  # the figures with which the expression calculates

    def replace(self, **fields: object) -> Binding:
        return self.model_copy(update=fields)


class StepRecord(Frozen):
    """A call with its result and its trace: all that a replay needs of one step."""

    tool: str
    input: Json = {}
    is_edited: bool = False  # a person wrote its code
    result: str = ""  # clipped if it is long
    digest: str = ""  # the hash of the whole result, if `result` is clipped
    failed: bool = False
    refreshed: bool = False
    process: str = ""  # the sub-agent in whose own process it ran, or "" for the kernel
    time: float = 0
    trace: Trace = Trace()

    @property
    def argument(self) -> str:
        """The code, command, path or other first argument."""
        first = next(iter(self.input.values()), "")
        return str(self.input.get("code") or self.input.get("command") or first)


class Child(Node):
    """A sub-agent has ended. Its requests come just before, as replies that name it."""

    kind: Literal["child"] = "child"
    call: str = ""  # the call that started it; none for a planner or in a `--map` cell
    name: str
    journal: str = ""  # the path of its own journal
    status: Status
    text: str = ""
    value: Any = None
    message: str = ""
    citations: tuple[Citation, ...] = ()
    steps: tuple[StepRecord, ...] = ()  # its own, and those of its sub-agents
    # Reads and changes that belong to no step: its item's file, or files from an executor.
    trace: Trace = Trace()
    position: int | None = None  # of its item in a map
    label: str = ""  # of that item, if it has one: a file's name, a key or a row's index
    key: str = ""  # the hash of the item, the prompt and all else that shapes a worker's answer
    reused: bool = False  # an earlier map had done this item
    earlier: Totals | None = None  # what earlier runs of the map spent on this item
    stale: tuple[str, ...] = ()  # of a reused item: what differs for no known cause
    unchecked: tuple[str, ...] = ()  # of a reused item: what could not be checked
    given: tuple[str, ...] = ()  # the variables that were copied to its own process
    item: str = ""  # the hash of its item alone
    own_id: str = ""  # what still names the item once it has changed, such as its path or DOI
    caption: str = ""  # by which people know a record: its first author, year and title
    duplicate_of: int | None = None  # the position of the record that stands for this one
    duplicate_reason: str = ""
    evidence: dict[str, Citation] = {}  # field -> the item's words that back it
    derived: dict[str, str] = {}  # field -> the arithmetic that gives it from its quotation
    absent: tuple[str, ...] = ()  # fields that rest on the item's silence, or on words for a zero
    unsupported: tuple[str, ...] | None = None  # fields with no verified evidence, if checked
    numbers: tuple[Json, ...] = ()  # of an item's answer, each as the fields of a `Number`
    audit: str = ""  # why the main model redid the item: unsupported, failed, sample or all
    disputed: Json = {}  # field -> the worker model's value, where the main model's differs


class PlanItem(Frozen):
    text: str
    status: Literal["todo", "doing", "done"] = "todo"


class Plan(Node):
    """The whole plan, which replaces any earlier one."""

    kind: Literal["plan"] = "plan"
    items: tuple[PlanItem, ...]
    author: str = "agent"


class Compaction(Node):
    """The first `cut` exchanges shrink to pointers, and all thinking so far is dropped."""

    kind: Literal["compaction"] = "compaction"
    cut: int
    reason: str
    freed: int = 0  # estimated tokens
    hides_errors: bool = False  # the failures that the model has seen are blanked too
    keeps_thinking: bool = False  # the latest reply, whose calls are open, stays as it was


class Summary(Node):
    """The first `cut` exchanges give way to `text`, and all thinking so far is dropped."""

    kind: Literal["summary"] = "summary"
    cut: int
    text: str
    dump: str  # the file that holds the context as it was
    filed_words: int = 0  # this many of the user's oldest messages are now only in the dump
    freed: int = 0  # estimated tokens


class End(Node):
    """The last event of a run, with its answer and what it changed."""

    kind: Literal["end"] = "end"
    status: Status
    text: str = ""
    message: str = ""  # why it stopped early, and what to do about it
    variables: dict[str, str] = {}  # name -> description, of those that changed
    files: dict[str, str] = {}  # path -> created, changed or deleted
    citations: tuple[Citation, ...] = ()  # the answer's in order, then those of written reports
    bindings: tuple[Binding, ...] | None = None  # of the answer and its reports, if recorded
    instructions: dict[str, str] | None = None  # path -> hash, of AGENTS.md and the skills used
    coverage: str = ""  # how much of a folder was read, as in "read 16 of 639 files, searched all"
    approvals: tuple[Approval, ...] | None = None  # its sub-agents' too; None if not recorded
    software: dict[str, str] = {}  # name -> version, of Python, ctx-magic and the packages used
    trace: Trace = Trace()  # of work that no step holds; only format 1 has any
    killed: bool = False  # its process died, and a later one wrote this event


class Refresh(Node):
    """The recorded steps were run again on changed data, or made other files than before.

    If the model did not have to be asked, its parent is the run's `End`, and no event follows it.
    """

    kind: Literal["refresh"] = "refresh"
    causes: tuple[str, ...] = ()  # what had changed
    moved: tuple[str, ...] = ()  # each result that differs: its step, and then a diff
    changes: tuple[FileChange, ...] = ()  # what it did to the disk
    steps: tuple[StepRecord, ...] = ()  # the new traces, each under the time of its recorded step
    holds: bool = False  # the recorded answer holds for these traces, so they replace the old ones


class Rating(Node):
    """The user's stars for a run. Its parent is the run's `End`, and no event follows it."""

    kind: Literal["rating"] = "rating"
    stars: int


Event = Annotated[
    Start
    | Setup
    | Prompt
    | Note
    | Mask
    | Reply
    | Begun
    | Observation
    | Child
    | Plan
    | Compaction
    | Summary
    | End
    | Refresh
    | Rating,
    Field(discriminator="kind"),
]


def is_leaf(event: Event, events: list[Event]) -> bool:
    """Whether the event only annotates an `End`, so that no branch goes on from it."""
    is_annotation = isinstance(event, Rating | Refresh)
    return is_annotation and isinstance(events[event.parent or 0], End)
