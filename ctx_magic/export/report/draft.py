"""A draft that the agent wrote: its text, its front matter, and the files that this names."""

from __future__ import annotations

import re
from pathlib import Path

from ctx_magic.errors import AgentError
from ctx_magic.evidence.marking import MARK
from ctx_magic.export.report.document import Document, for_pandoc
from ctx_magic.export.report.tree import MARKDOWN, as_section, node
from ctx_magic.journal.events import Event, Observation
from ctx_magic.journal.steps import changes_in
from ctx_magic.sources.documents import pandoc
from ctx_magic.sources.documents.converter import LARGEST, Converter
from ctx_magic.sources.documents.file_types import Unreadable
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.paths import Workspace

SUFFIXES = (".md", ".txt", ".qmd", ".rmd")
SHOWN = ("title", "subtitle", "author", "date", "abstract")
FILES = ("bibliography", "csl", "reference-doc")
_FRONT_MATTER = re.compile(
    r"\s*(---[ \t]*\n\S.*?\n)(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE
)
_TITLE = re.compile(r"\s*# +(.+)")


def text_of(path: Path, branch: list[Event], workspace: Workspace, document: Document) -> str:
    """Return the text of the agent's file, and disclose it if a person has since edited that."""
    states = {change.path: change.after for change in changes_in(branch) if change.after}
    known = sorted(name for name in states if name.lower().endswith(SUFFIXES))
    if (name := workspace.name(path)) not in known or not path.is_file():
        advice = f"It wrote {', '.join(known)}." if known else "It wrote none."
        raise AgentError(f"--from needs a Markdown file that the agent wrote here. {advice}")
    if digest(path.read_bytes()) != states[name]:
        document.disclosures.append(f"{name} was edited after the agent wrote it.")
    with Converter(workspace.root) as converter, converter.open(path, raw=True) as file:
        return file.read()


def body_of(text: str, document: Document) -> str:
    """Give the document the draft's front matter and title, and return the rest."""
    if front := _FRONT_MATTER.match(text):
        text, source = text[front.end() :], for_pandoc(f"{front[1]}---\n")
        try:
            meta = pandoc.read(source, f"{MARKDOWN}+yaml_metadata_block")["meta"]
        except Unreadable as reason:
            raise AgentError(f"The draft's front matter {reason} Mend its YAML.") from None
        if authors := meta.get("author"):  # Quarto gives each author a name among other fields.
            each = authors["c"] if authors["t"] == "MetaList" else [authors]
            names = [one["c"].get("name", one) if one["t"] == "MetaMap" else one for one in each]
            meta["author"] = node("MetaList", names)
        document.front_matter = meta
        for key in sorted(meta.keys() - {*SHOWN, *FILES}):
            document.leave_out(f"the front matter's {key}")
    title = _TITLE.match(text)
    if title and "title" not in document.front_matter and "\n# " not in text[title.end() :]:
        document.title, text = title[1], text[title.end() :]
    return as_section(text, 2)


def named_files(
    key: str, document: Document, folder: Path, branch: list[Event], workspace: Workspace
) -> dict[str, bytes]:
    """Return the files that the front matter names under a key, by their names."""
    value = document.front_matter.get(key, node("MetaList", []))
    files = {}
    for each in value["c"] if value["t"] == "MetaList" else [value]:
        name = MARK.sub("", pandoc.words(each))
        path = workspace.resolve(str(folder / name.replace("\\", "/")))
        if not (workspace.holds(path) and path.is_file() and path.stat().st_size <= LARGEST):
            raise AgentError(
                f"The draft's {key}, {name}, must be a file of under {LARGEST // 10**6} MB in the "
                "workspace. Nothing is fetched, so put a copy beside the draft."
            )
        files[name] = path.read_bytes()
        if key == "bibliography":
            _check_origin(workspace.name(path), digest(files[name]), branch, document)
    return files


def _check_origin(name: str, state: str, branch: list[Event], document: Document) -> None:
    for event in branch:
        if any((change.path, change.after) == (name, state) for change in changes_in([event])):
            if isinstance(event, Observation) and event.tool.startswith("file_"):
                raise AgentError(
                    f"The model typed into {name}, so its references may be invented. "
                    "Export it from your reference manager, or check it and save a copy to name."
                )
            document.disclosures.append(f"The bibliography {name} was made by a step of the agent.")
            return
