"""What a shell command does, judged by the programs that it starts and not by their arguments."""

from __future__ import annotations

import re

_QUOTED = re.compile(r"""(sh\s+-\w*c\s+)?('[^']*'|"(?:[^"\\]|\\.)*")|(?<!\S)#.*""")
_START = (  # all that can stand between the start of a command and its program's name
    r"(?m)(?:^|[;&|(`{]|-exec\s)\s*(?:(?:\w+=\S*|if|then|else|do|while|until|!|sudo|env|time|nohup|uv"
    r"|command|exec|xargs|timeout|python[\d.]*|-\S+|\d\S*)\s+)*(?:\S*/)?"
)
_ONLINE = re.compile(
    _START + r"(?:curl|wget|ssh|scp|sftp|gh|aws|gsutil|rclone|rsync(?=.*\w:)"
    r"|ctx[-_]magic\s+(?:mcp|transcribe)|git\s+(?:-C\s+\S+\s+)?(?:clone|pull|fetch|push)"
    r"|(?:pip3?|conda|mamba|micromamba|npm|apt|apt-get)\s+(?:-\S+\s+)*(?:install|download))(?!\S)"
)
_OF_MACHINE = re.compile(_START + r"(?:du|df|stat|date|which|git|uname|whoami|hostname)(?![\w.=-])")


def uses_network(command: str) -> bool:
    return _ONLINE.search(_unquoted(command)) is not None


def reports_on_machine(command: str) -> bool:
    """Whether the command runs a program whose output varies by machine or time, like `date`."""
    return _OF_MACHINE.search(_unquoted(command)) is not None


def could_be_confined(command: str) -> bool:
    """Whether the command shows no sign of needing more than the workspace."""
    leaves = re.search(r"""(?:^|[\s='"])(?:~|\.\.|/(?!dev/null)\w)|\$\{?[A-Z_]{2}""", command)
    return not (leaves or uses_network(command) or reports_on_machine(command))


def _unquoted(command: str) -> str:
    """Drop comments and quoted text, except the commands in `sh -c '...'` and `"$(...)"`."""

    def commands_in(quoted: re.Match[str]) -> str:
        text = quoted[2] or ""
        inner = [text[1:-1]] if quoted[1] else re.findall(r"\$\(([^)]*)", text)
        return "_" + "".join(f"; {part} ;" for part in inner)

    return _QUOTED.sub(commands_in, command)
