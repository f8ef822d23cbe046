"""List, inspect and call the tools of MCP servers, and read their resources."""

from __future__ import annotations

import base64
import json
import mimetypes
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import App, Parameter

from ctx_magic.cli.commands._streams import destination
from ctx_magic.errors import AgentError
from ctx_magic.settings import suggest
from ctx_magic.sources.mcp.config import configured, load_server
from ctx_magic.workspace.files import digest
from ctx_magic.workspace.secrets import redact, redact_bytes

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")

command = App(
    name="mcp",
    help="""List, inspect and call the tools of MCP servers, and read their resources.

Start with `servers`, `tools SERVER` and `schema SERVER TOOL`, then
`call SERVER TOOL '{"a": 1}'`. Results go to standard output, so they pipe
into grep. Each command makes a new connection. Servers are listed under
`mcpServers` in mcp.json, .mcp.json or ~/.config/ctx-magic/mcp.json.""",
    help_formatter="plain",
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class McpOptions:
    config: Path | None = None
    """The mcpServers file, if it is not in a usual place."""
    output: Annotated[Path | None, Parameter(alias="-o")] = None
    """Write to this file, not to standard output."""
    timeout: float = 60
    """The most seconds for connecting and for the answer."""

    def perform(self, server: str, work: Callable[[Client], Awaitable[T]]) -> T:
        """Connect to the named server, and return the result of `work`."""
        entry = load_server(server, self.config)
        from ctx_magic.sources.mcp.connection import perform

        return perform(server, entry, self.timeout, work)

    def listed(self, server: str, what: str) -> Any:
        """Return all that the server lists of one kind, such as "tools"."""

        async def listing(client: Client) -> Any:
            from ctx_magic.sources.mcp.connection import all_pages

            return await all_pages(getattr(client, f"list_{what}"), what)

        return self.perform(server, listing)

    def write(self, *lines: str) -> None:
        """Write the lines to the output, with secrets redacted."""
        with destination(self.output) as out:
            out.writelines(redact(line).removesuffix("\n") + "\n" for line in lines)


DEFAULTS = McpOptions()


@command.command
def servers(*, options: McpOptions = DEFAULTS) -> None:
    """List the servers that are set up."""
    options.write(*(f"{n}\t{s.transport}" for n, s in configured(options.config).items()))


@command.command
def tools(server: str, /, *, options: McpOptions = DEFAULTS) -> None:
    """List a server's tools, one a line. A ? marks an optional argument."""
    options.write(*map(_summary, options.listed(server, "tools")))


@command.command
def schema(server: str, tool: str, /, *, options: McpOptions = DEFAULTS) -> None:
    """Show a tool's whole description, and the JSON schema of its arguments."""
    known = {entry.name: entry for entry in options.listed(server, "tools")}
    if tool not in known:
        raise AgentError(f"{server} has no tool {tool!r}.{suggest(tool, list(known))}")
    options.write(known[tool].model_dump_json(indent=1, by_alias=True, exclude_none=True))


@command.command
def call(
    server: str,
    tool: str,
    arguments: Annotated[str, Parameter(allow_leading_hyphen=True)] = "{}",
    /,
    *,
    options: McpOptions = DEFAULTS,
) -> None:
    """Call a tool. Images and other binary parts of its result are saved as files.

    Args:
        arguments: A JSON object, or - to read one from standard input.
    """
    try:
        values = json.loads(sys.stdin.buffer.read() if arguments == "-" else arguments)
    except ValueError:
        values = None
    if not isinstance(values, dict):
        raise AgentError("""The arguments must be one JSON object, such as '{"a": 1}'.""")
    result = options.perform(server, lambda client: client.call_tool(tool, values))
    parts = [_text(getattr(part, "resource", part)) for part in result.content]
    if not parts and result.structured_content is not None:
        parts = [json.dumps(result.structured_content, ensure_ascii=False)]
    if result.is_error:
        raise AgentError(redact(f"{tool} failed: " + "\n".join(parts)))
    options.write(*parts)


@command.command
def resources(server: str, /, *, options: McpOptions = DEFAULTS) -> None:
    """List a server's resources, and its templates for more."""

    async def both(client: Client) -> list[Any]:
        from mcp import MCPError

        from ctx_magic.sources.mcp.connection import all_pages

        found = await all_pages(client.list_resources, "resources")
        with suppress(MCPError):  # many servers have resources, and no method for templates
            found += await all_pages(client.list_resource_templates, "resource_templates")
        return found

    options.write(
        *(
            f"{getattr(item, 'uri', None) or item.uri_template}\t{_blurb(item) or item.name}"
            for item in options.perform(server, both)
        )
    )


@command.command
def read(server: str, uri: str, /, *, options: McpOptions = DEFAULTS) -> None:
    """Read a resource. A binary one is saved as a file."""
    contents = options.perform(server, lambda client: client.read_resource(uri)).contents
    if options.output and len(contents) == 1 and (data := _binary(contents[0])):
        options.output.write_bytes(data)
    else:
        options.write(*map(_text, contents))


def _summary(tool: Any) -> str:
    required = tool.input_schema.get("required", ())
    names = (
        name if name in required else f"{name}?" for name in tool.input_schema.get("properties", ())
    )
    return f"{tool.name}({', '.join(names)})\t{_blurb(tool)}"


def _blurb(item: Any) -> str:
    return " ".join((item.description or "").split())[:200]


def _binary(part: Any) -> bytes:
    return redact_bytes(base64.b64decode(getattr(part, "blob", "") or getattr(part, "data", "")))


def _text(part: Any) -> str:
    """Return a part of a result as text. A binary part is saved, and the text names its file."""
    if data := _binary(part):
        suffix = mimetypes.guess_extension(part.mime_type or "") or ".bin"
        path = Path(f"mcp-{digest(data)[:10]}{suffix}")
        path.write_bytes(data)
        return f"[{len(data):,} bytes saved as {path}]"
    return str(part.text) if hasattr(part, "text") else f"[resource {getattr(part, 'uri', '')}]"
