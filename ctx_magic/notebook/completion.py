"""Tab completion on the first line of `%%agent` and `%agent`, in any front end."""

from __future__ import annotations

from IPython.core.completer import (
    CompletionContext,
    SimpleCompletion,
    SimpleMatcherResult,
    context_matcher,
)

from ctx_magic.notebook import commands, flags
from ctx_magic.settings import AgentSettings


@context_matcher(identifier="ctx_magic")  # type: ignore[untyped-decorator]
def matcher(context: CompletionContext) -> SimpleMatcherResult:
    """Return the commands, flags or values that complete the word at the cursor."""
    *before, word = context.text_until_cursor.split(" ")
    options = [option for option in _options([w for w in before if w]) if option.startswith(word)]
    return {
        "completions": [SimpleCompletion(option, type="param") for option in options],
        "matched_fragment": word,
        "suppress": bool(options),
    }


def _options(before: list[str]) -> list[str]:
    if before == ["%agent"]:
        return _entries(commands.documented(""), "%agent ", 1)
    if before[:1] != ["%%agent"]:
        return []
    known = _entries(flags.documented(""), "--", 0)
    name = before[-1].removeprefix("--").replace("-", "_")
    if before[-1] in known and (trait := AgentSettings.class_traits(config=True).get(name)):
        return list(getattr(trait, "values", ()))
    return [flag for flag in known if flag not in before]


def _entries(help_text: str, prefix: str, column: int) -> list[str]:
    """Return one word of each help line that has the prefix, so completion matches the help."""
    return [line.split()[column] for line in help_text.splitlines() if line.startswith(prefix)]
