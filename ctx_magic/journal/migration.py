"""Reading what formats 1 and 2 stored. No other module knows those formats.

Format 2 did not watch for the network, programs or open files, so what its Python did beside
changing files is unknown.

Format 1 kept fingerprints that cannot be compared with today's, and did not say which steps were
actions. So its variables become unknown, its commands become actions, and its Python becomes an
action where the recorded changes look like one.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path, PurePosixPath

from ctx_magic.journal.events import FORMAT, Json
from ctx_magic.workspace.paths import NOT_WALKED, STORE

Load = Callable[[str], str | None]  # gives the text of a file in the store, by its address

EARLIER_RELEASE = "an earlier release recorded it"
CUT_SHORT = ("This was cut short", "Stopped at the time limit")
FIRST_ARGUMENT = {"python_run": "code", "shell_run": "command", "file_search": "pattern"}


class Migration:
    """Upgrades events in place. Pass a journal's events to `upgrade` in order.

    Upgrading one event may also change the sub-agents' events that came just before it.
    """

    def __init__(self, load: Load) -> None:
        self._load = load
        self._events: dict[int | None, Json] = {}
        self._calls: dict[str, Json] = {}
        self._begun: set[str] = set()
        self._created: set[str] = set()  # the files that the agent has made so far
        self._read: set[str] = set()  # the files that Python has read in this run
        self._children: list[Json] = []  # of the step that is under way

    def upgrade(self, event: Json) -> None:
        found, event["format"] = event.get("format", 1), FORMAT
        if found == 1:
            self._from_format_1(event)
        if found <= 2:
            _from_format_2(event)
        self._events[event.get("id")] = event
        if found == 2 and event["kind"] == "refresh":
            self._free_refresh(event)

    def _free_refresh(self, refresh: Json) -> None:
        """Give traces to a refresh that needed no model. It kept only a hash of its inputs."""
        event = self._events.get(refresh.get("parent"))
        if not event or event["kind"] != "end":
            return
        written = {change["path"]: change["after"] for change in refresh.get("changes", ())}
        steps = []
        while event and not (event["kind"] == "prompt" and not event.get("continues")):
            for step in (event, *event.get("steps", ())):
                if (trace := step.get("trace", {})).get("repeatable") and trace.get("changes"):
                    changes = [
                        c | {"after": written.get(c["path"], c["after"])} for c in trace["changes"]
                    ]
                    unknown = {
                        part: dict.fromkeys(trace.get(part, ()), "?")
                        for part in ("reads", "variables")
                    }
                    steps.append(
                        {
                            "tool": "",
                            "time": step.get("time", 0),
                            "trace": trace | unknown | {"changes": changes},
                        }
                    )
            event = self._events.get(event["parent"])
        refresh |= {"steps": steps, "holds": True}

    def _from_format_1(self, event: Json) -> None:
        match event["kind"]:
            case "prompt":
                _prompt(event)
                self._read = set()
            case "reply":
                blocks = event.get("content", ())
                self._calls |= {b["id"]: b["input"] for b in blocks if b["type"] == "tool_use"}
            case "begun":
                self._begun.add(event["call"])
            case "child":
                self._children.append(_child(event))
            case "observation" | "end":
                self._end_step(event)

    def _end_step(self, event: Json) -> None:
        children, self._children = self._children, []
        trace = event["trace"] = _trace(event, is_delegated=bool(children))
        if event.get("tool") == "python_run" or children:
            self._read |= trace["reads"].keys()
        made = [change for change in trace["changes"] if change["how"] == "unknown"]
        action = _action(made, self._created, self._read)
        self._created |= {change["path"] for change in trace["changes"] if change["before"] == ""}
        for step in (step for child in children for step in child["steps"]):
            if step["trace"].get("repeatable") and action:
                step["trace"] = {"action": action, "effects": ["unknown"]}
        if event["kind"] == "observation":
            arguments = self._calls.get(event["call"], {})
            _observation(event, arguments, event["call"] in self._begun, action, self._load)


def _from_format_2(event: Json) -> None:
    if derived := event.get("derived"):
        event["derived"] = {name: f"{how} (not checked)" for name, how in derived.items()}
    for number in event.get("numbers", ()):  # They were found by their value alone.
        number["traced"] = (
            number.get("traced") and len(re.sub(r"^[^1-9]*|\D", "", number["text"])) > 2
        )
        is_missing = number.get("problem") and not number.get("is_minor")
        number["kind"] = "copied" if number["traced"] else "missing" if is_missing else "unchecked"
        number["traced"] = bool(number["traced"])
    for step in (event, *event.get("steps", ())):
        trace = step.get("trace", {})
        if step.get("tool") == "python_run" and (trace.get("repeatable") or trace.get("action")):
            is_overwrite = trace.get("action", "").startswith("it writes over")
            trace["effects"] = [] if is_overwrite and not trace.get("gaps") else ["unknown"]
        elif step.get("tool") == "shell_run" and trace.get("action"):
            trace["effects"] = ["unconfined"]
        elif trace.get("corpus"):
            trace["is_partial"] = "\nNot searched:\n" in step.get("text", "")


def text_in(inside: Path, address: str) -> str | None:
    """Return the text of the stored file at `address`, or None if there is none.

    `inside` is any path within the same `ctx_store/`.
    """
    store = next((folder for folder in inside.parents if folder.name == STORE), None)
    if store and (path := (store.parent / address).resolve()).is_relative_to(store.resolve()):
        return path.read_text("utf-8", "replace") if path.is_file() else None
    return None


def upgrade_map_entry(entry: Json, load: Load) -> Json:
    """Return a line of a file in `ctx_store/maps/` in the present format."""
    if "format" not in entry:
        entry = _map_entry_from_format_1(entry, load)
    if entry.get("format", 2) == 2 and entry.get("child"):
        _from_format_2(entry["child"])
    return entry


def _map_entry_from_format_1(entry: Json, load: Load) -> Json:
    outputs = entry.get("outputs", {})
    changes = [
        {"path": path, "before": output.get("given", ""), "after": output["stamp"]}
        for path, output in outputs.items()
    ]
    if child := entry.get("child"):
        _child(child)
        child["trace"]["gaps"] = []  # the searches and listings are here, and can be checked
        for look in entry.get("looks", ()):
            tool = "file_search" if look["is_search"] else "file_read"
            text = load(look.get("saved") or "") or look.get("text", "")
            trace = _search_or_listing_trace(
                tool, look["arguments"], text, look.get("has_more", False)
            )
            step = {"tool": tool, "input": look["arguments"], "result": text, "trace": trace}
            child["steps"].append(step)
        written = {change["path"] for change in child["trace"]["changes"]}
        child["trace"]["changes"] += [c for c in changes if c["path"] not in written]
    return {"key": entry["key"], "child": child, "changes": changes}


def _prompt(event: Json) -> None:
    inputs = event.pop("inputs", {})
    event["items"] = inputs.pop("--map", "")
    described = dict(re.findall(r"(?m)^- (\w+): (.*)$", event.get("briefing", "")))
    event["named"] = {name: described[name] for name in inputs if name in described}


def _trace(event: Json, is_delegated: bool) -> Json:
    old = event.get("trace", {})
    how = "edit" if event.get("tool") == "file_edit" else "write"
    writes = [] if is_delegated else event.get("writes", ())
    changes = [write | {"before": write["before"] or "", "how": how} for write in writes]
    changes += [made | {"how": "unknown"} for made in old.get("made", ())]
    marks = old.get("variables", {})
    return {
        "reads": old.get("files", {}),
        "patterns": old.get("sought", {}),
        "variables": {name: "?" for name, mark in marks.items() if mark != "absent"},
        "changes": changes,
    }


def _action(changes: list[Json], created: set[str], read: set[str]) -> str:
    """Return why these changes make a step an action, or "" if they do not.

    This also sets `how` on each change to an existing file, up to the first edit in place.
    Overwriting an earlier output of the agent's, which was not read, is not an action.
    """
    for change in changes:
        path = change["path"]
        if change["before"] not in ("", change["after"]):
            if change["after"] and path in created and path not in read:
                change["how"] = "write"
            else:
                change["how"] = "edit"
                return f"it changes {path} in place"
    return ""


def _observation(event: Json, arguments: Json, has_begun: bool, action: str, load: Load) -> None:
    trace, tool, facts = event["trace"], event["tool"], event.get("facts", {})
    text, failed = event["text"], event.get("failed", False)
    event["declined"] = failed and text.startswith("The user declined")
    event["cut_short"] = failed and ("stopped" in facts or any(c in text for c in CUT_SHORT))
    trace["once"] = event["cut_short"]
    if tool == "python_run" and has_begun:
        # The release that wrote it repeated an edit in place, and kept no variables for it.
        # So such a step stays repeatable, and a replay skips it once its input has changed.
        trace["repeatable"] = not event["cut_short"]
        if action and not trace["reads"].keys() & {c["path"] for c in trace["changes"]}:
            trace |= {"repeatable": False, "action": action}
    elif tool == "shell_run" and has_begun:
        trace["action"] = EARLIER_RELEASE
    elif tool == "file_read" and trace["reads"]:
        trace["repeatable"] = True
    elif not failed and (tool == "file_search" or "entries, with bytes" in facts):
        whole = load(event.get("saved") or "") or text
        trace |= _search_or_listing_trace(tool, arguments, whole, "next page" in facts)
    elif tool == "result_submit":
        trace["repeatable"] = not failed


def _search_or_listing_trace(tool: str, arguments: Json, text: str, has_more: bool) -> Json:
    """Return the trace of a search or a listing, which format 1 kept only as text."""
    if tool == "file_search":
        lines: dict[str, list[str]] = {}
        for found in re.finditer(r"(?m)^(.+?):(?:\d+: .*| \d+)$", text):
            lines.setdefault(found[1], []).append(found[0])
        hashes = {p: sha256("\n".join(v).encode()).hexdigest()[:16] for p, v in lines.items()}
        return {"repeatable": True, "found": hashes}
    folder = PurePosixPath(str(arguments.get("path", ".")))
    if has_more or arguments.get("line", 1) != 1:
        return {"gaps": [f"the listing of {folder}, since {EARLIER_RELEASE}"]}
    names = [name for name in re.findall(r"(?m)^(.+)(?:/|  \d+)$", text) if name not in NOT_WALKED]
    return {"repeatable": True, "patterns": {str(folder / "*"): [str(folder / n) for n in names]}}


def _child(child: Json) -> Json:
    steps, gaps = [], set()
    for old in child.get("steps", ()):
        tool, in_kernel = old["tool"], old.get("in_kernel", False)
        trace: Json = {"repeatable": in_kernel}
        is_listing = tool == "file_read" and old["argument"] not in child.get("reads", {})
        if tool in ("python_run", "shell_run") and not in_kernel:
            trace["action"] = EARLIER_RELEASE
        elif tool == "file_search" or is_listing:
            gaps.add(f"a sub-agent's searches and listings, since {EARLIER_RELEASE}")
        steps.append(
            {
                "tool": tool,
                "input": {FIRST_ARGUMENT.get(tool, "path"): old["argument"]},
                "result": old["result"],
                "failed": old.get("failed", False),
                "process": "" if in_kernel else child["name"],
                "trace": trace,
            }
        )
    changes = [write | {"before": write.get("before") or ""} for write in child.get("writes", ())]
    child["steps"] = steps
    child["trace"] = {"reads": child.get("reads", {}), "changes": changes, "gaps": sorted(gaps)}
    return child
