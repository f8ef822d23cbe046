"""Resolves paths in the workspace, and says which reads and writes need approval."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterator
from fnmatch import translate
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from ctx_magic.errors import AgentError
from ctx_magic.workspace.secret_patterns import PRIVATE_KEY

STORE = "ctx_store"
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")  # The first that exists is given to the model.

SECRET_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure"}
SECRET_FILES = (
    *(".env*", "*.env", "*.env.*", ".*env", ".netrc", "_netrc", ".pgpass", ".pypirc", ".npmrc"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "id_rsa*", "id_ecdsa*", "id_ed25519*", "*mcp.json"),
    *("*credentials", "credentials.*", "secrets.*", "client_secret*", "token.json", "kaggle.json"),
    *(".renviron", ".secrets*", ".htpasswd", ".my.cnf", ".s3cfg", ".boto", ".vault-token"),
    *(".databrickscfg", ".dockercfg", ".cdsapirc", "rclone.conf", "*.tfstate", "id_dsa*"),
    *("*.ppk", "*.jks", "*.keystore"),
)
SETTLED = 3  # Seconds after a change, within which a file can change again and keep its times.
KEY_SEARCH_BYTES = 65_536  # This much of a file's start is searched for a private key.
_BACKUP = re.compile(r"(~|\.(bak|backup|old|orig))$", re.IGNORECASE)
RUNNABLE_FILES = (
    *("*.py", "*.pyw", "*.pyc", "*.pth", "*.ipy", "*.ipynb", "*.so", "*.pyd", "*.pkl", "*.pickle"),
    *("*.sh", "*.bash", "*.zsh", "*.bat", "*.cmd", "*.ps1", "*.js", "*.r", "*.rmd", "*.qmd"),
    *("*.jl", "*mcp.json", "*makefile", "snakefile", "justfile", "dockerfile", "pyproject.toml"),
    *("setup.cfg", "tox.ini", "pytest.ini", "package.json", "requirements*.txt", "*config.json"),
)
_SECRET, _RUNNABLE = (
    re.compile("|".join(map(translate, patterns)), re.IGNORECASE)
    for patterns in (SECRET_FILES, RUNNABLE_FILES)
)
IS_OPEN = (
    "is open, and its page would not show a change to the file, so nothing was written. "
    'For your own notebook, propose the change with file_edit on "notebook:N".'
)
_STORED_RESULT = re.compile(rf"{STORE}/[\w/-]+/results/[0-9a-f]{{10}}[\w.]*")
OFFICE_LOCK = "~$"  # how the file is named that Word or Excel keeps beside an open document
NOT_WALKED = {STORE, "__pycache__", "node_modules", "site-packages"}

# A link to one of these, or into one, is no data folder. The first is in the home folder.
SYSTEM_FOLDERS = (
    "Library",
    "/etc",
    "/private/etc",
    "/proc",
    "/sys",
    "/dev",
    "/boot",
    "/var/run",
    "/run/secrets",
)


class Workspace:
    """The folder in which the agent works."""

    def __init__(self, root: str | Path = "") -> None:
        self.root = Path(root).expanduser().resolve()
        self.sandbox_command: list[str] | None = None  # If set, it wraps all the model's code.
        self.open_notebooks: frozenset[Path] = frozenset()  # Only their front end may write them.
        self._linked: dict[Path, Path] = {}
        if not self.root.is_dir():
            raise AgentError(f"The workspace {self.root} is not a folder. Create it first.")

    @property
    def is_broad(self) -> bool:
        """Whether this is the home folder or one above it, which holds too much to be trusted."""
        return _is_within(Path.home().resolve(), self.root) or self.root == self.root.parent

    def resolve(self, path: str) -> Path:
        """Return the absolute path, with links followed. Both kinds of slash are separators."""
        if os.name != "nt" and PureWindowsPath(path).drive:
            raise AgentError(f"{path} is a Windows path. Give one relative to the workspace.")
        return Path(os.path.realpath(self.root / os.path.expanduser(path.replace("\\", "/"))))

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def is_open(self, path: Path) -> bool:
        return any(is_same(path, notebook) for notebook in self.open_notebooks)

    def name(self, path: Path) -> str:
        """Return the path relative to the workspace if it is inside, and otherwise in full."""
        return (path.relative_to(self.root) if self.holds(path) else path).as_posix()

    def linked_folders(self) -> dict[Path, Path]:
        """Return the data folders that are linked in at the top two levels, with their targets.

        They can be read like the workspace itself.
        """
        top = _subfolders(self.root)
        below = (path for folder in top if not folder.is_symlink() for path in _subfolders(folder))
        targets = {path: path.resolve() for path in (*top, *below) if path.is_symlink()}
        self._linked = {link: to for link, to in targets.items() if self._is_data_folder(to)}
        return self._linked

    def _is_data_folder(self, target: Path) -> bool:
        """Whether a linked folder outside the workspace may be read without approval.

        A link can arrive with someone else's project. So hidden and system folders do not count,
        nor does one that contains the home folder or the workspace.
        """
        home = Path.home().resolve()
        is_broad = _is_within(home, target) or _is_within(self.root, target)
        is_private = any(part[0] == "." or part in ("Library", "AppData") for part in target.parts)
        is_system = any(_is_within(target, home / folder) for folder in SYSTEM_FOLDERS)
        return not (self.holds(target) or is_broad or is_private or is_system)

    def _is_linked(self, path: Path) -> bool:
        known = (to for link, to in self._linked.items() if link.resolve() == to)
        return any(map(path.is_relative_to, known)) or any(
            map(path.is_relative_to, self.linked_folders().values())
        )

    def in_store(self, path: Path) -> bool:
        return self.name(path).casefold().split("/")[0] == STORE

    def read_risk(self, path: Path) -> str | None:
        """Return why reading this path needs approval, or None if it does not."""
        if self.in_store(path):
            return None
        if is_secret(path):
            return "it may hold secrets"
        return self._location_risk(path)

    def write_risk(self, path: Path) -> str | None:
        """Return why writing this path needs approval, or None. Raise if it is never allowed."""
        if not self.holds(path):
            raise AgentError(f"{path} is outside the workspace. Nothing was written.")
        if os.name == "nt" and ":" in path.name:  # It would name a stream of another file.
            raise AgentError(f"{path.name} has a colon, which Windows does not allow in a name.")
        if self.in_store(path):
            raise AgentError(f"{STORE}/ is read-only. Write beside it instead.")
        if self.is_open(path):
            raise AgentError(f"{path.name} {IS_OPEN}")
        if any(part.startswith(".") for part in path.relative_to(self.root).parts):
            return "it is hidden"
        executable = os.name != "nt" and path.is_file() and os.access(path, os.X_OK)
        if executable or _RUNNABLE.match(path.name):
            return "it may get run"
        if any(
            str(self.resolve(name)).casefold() == str(path).casefold() for name in INSTRUCTION_FILES
        ):
            return "it instructs the agent from now on"
        return self.read_risk(path)

    def _location_risk(self, path: Path) -> str | None:
        if not (self.holds(path) or self._is_linked(path)):
            return "it is outside the workspace"
        return "the workspace is your home folder or above" if self.is_broad else None


def is_same(path: Path, other: Path) -> bool:
    """Whether two paths name one file. A folder may ignore case, or the form of an accent."""
    try:
        return path == other or path.samefile(other)
    except (OSError, ValueError):
        return False


def _is_within(path: Path, folder: Path) -> bool:
    return any(is_same(above, folder) for above in (path, *path.parents))


def without_hashes(text: str) -> str:
    """Put words in place of the paths of stored results, whose names mean nothing to a person."""
    return _STORED_RESULT.sub("an earlier result", text)


def make_store(root: Path) -> None:
    """Create the store's folder, which is private and which git is told to ignore."""
    (root / STORE).mkdir(0o700, exist_ok=True)
    if not (ignore := root / STORE / ".gitignore").exists():
        ignore.write_text("*\n")


def _subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            names = (e.name for e in entries if e.name[0] != "." and _is_folder(e))
            return [folder / name for name in names if name not in NOT_WALKED]
    except OSError:
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def is_secret(path: Path) -> bool:
    """Whether it is a secrets file, by its name or by its content."""
    return is_secret_path(path) or holds_private_key(path)


def holds_private_key(path: str | Path) -> bool:
    """Whether the file holds a private key, whose middle lines redaction cannot recognise."""
    try:
        if not stat.S_ISREG((status := os.stat(path)).st_mode) or not status.st_size:
            return False
        if time.time() - status.st_ctime < SETTLED:
            return _starts_with_key.__wrapped__(path)
        return _starts_with_key(path, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    except (OSError, ValueError):
        return False


@lru_cache(maxsize=4096)
def _starts_with_key(path: str | Path, *version: int) -> bool:
    """Search a file's start for a key. Each confined command asks this of thousands of files.

    `version` serves only to make the cache forget a file that has changed.
    """
    with open(path, "rb", buffering=0) as file:
        start = file.read(KEY_SEARCH_BYTES)
    return b"PRIVATE KEY" in start and any(PRIVATE_KEY.spans(start.decode(errors="replace")))


def is_secret_path(path: Path) -> bool:
    """Whether its name or its folder marks it as a secrets file."""
    return is_secret_name(path.name) or not SECRET_FOLDERS.isdisjoint(map(str.casefold, path.parts))


def is_secret_name(name: str) -> bool:
    return _SECRET.match(_BACKUP.sub("", name)) is not None


def walk(folder: Path) -> Iterator[Path]:
    """Yield the files under a folder in order, without hidden ones, caches and the store."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in NOT_WALKED)
        shown = (name for name in sorted(names) if not name.startswith((".", OFFICE_LOCK)))
        yield from (Path(parent, name) for name in shown)
