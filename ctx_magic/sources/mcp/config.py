"""Reads the `mcpServers` file, in the format that other MCP clients use too."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, model_validator

from ctx_magic.errors import AgentError
from ctx_magic.settings import suggest
from ctx_magic.workspace.secrets import guard, secrets_under

FILES = ("~/.config/ctx-magic/mcp.json", ".mcp.json", "mcp.json")  # a later one wins
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class ServerConfig(BaseModel, coerce_numbers_to_str=True):
    """One server's entry: the command that starts it, or its URL."""

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False

    @model_validator(mode="after")
    def _has_command_or_url(self) -> ServerConfig:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self

    @property
    def transport(self) -> str:
        return "stdio" if self.command else "sse" if self.type == "sse" else "http"


class _File(BaseModel):
    mcpServers: dict[str, ServerConfig]


def configured(config: Path | None) -> dict[str, ServerConfig]:
    """Return the enabled servers by name, from `config` or else from the usual files."""
    paths = [config] if config else [p for name in FILES if (p := Path(name).expanduser()).exists()]
    found: dict[str, ServerConfig] = {}
    for path in paths:
        try:
            found |= _File.model_validate_json(path.read_text("utf-8-sig", "replace")).mcpServers
        except ValidationError as error:
            first = error.errors()[0]  # without its input, which may be a key
            where = ".".join(map(str, first["loc"])) or "the file"
            raise AgentError(
                f"{path} is not an mcpServers file: {where}: {first['msg']}."
            ) from None
    if not (found := {name: server for name, server in found.items() if not server.disabled}):
        raise AgentError(
            "No MCP server is set up. List some in mcp.json, as in "
            '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'
        )
    return found


def load_server(name: str, config: Path | None) -> ServerConfig:
    """Return a server's entry with `${VARIABLES}` filled in. Its credentials become redacted."""
    known = configured(config)
    if name not in known:
        raise AgentError(f"There is no MCP server {name!r}.{suggest(name, list(known))}")
    server = ServerConfig(**_expanded(known[name].model_dump()))
    flags = [*zip(server.args, server.args[1:], strict=False)]
    flags += re.findall(r"([\w-]+)=([^&\s]+)", " ".join([server.url, *server.args]))
    for key, value in [*server.env.items(), *server.headers.items(), *flags, ("url", server.url)]:
        guard(secrets_under(key, value), f"credential of {name}")
    return server


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_expanded, value))
    return _VARIABLE.sub(_variable, value) if isinstance(value, str) else value


def _variable(found: re.Match[str]) -> str:
    if (value := os.environ.get(found[1], found[2])) is None:
        raise AgentError(f"The server's entry needs the variable {found[1]}, which is not set.")
    return value
