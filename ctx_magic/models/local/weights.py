"""Find or download the file for `local`, `local:HF_REPO[:TAG]` or `local:PATH.gguf`."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import httpx2
import psutil
from packaging.version import Version

from ctx_magic.errors import AgentError
from ctx_magic.models.base import User
from ctx_magic.models.local import DEFAULT_REPO
from ctx_magic.settings import AgentSettings
from ctx_magic.workspace.extras import install_command

REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?<!\.gguf)(?::([\w./-]+))?", re.I)
PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$")
PREFERRED = ("Q4_K_M", "Q4_K", "Q4_0", "Q5_K_M", "Q8_0", "")
LARGE = 500_000_000  # bytes: a larger download waits for a yes
NEEDS_HUB = (
    "Downloading a model needs huggingface-hub 2. Use --model local:PATH.gguf, or run: "
    + install_command("local")
)


def find(settings: AgentSettings, user: User) -> Path:
    """Return the GGUF file that the settings name, downloading it if necessary."""
    source = settings.model.partition(":")[2] or DEFAULT_REPO
    if named := REPO.fullmatch(source):
        repo, tag = named.groups()
        path = _cached(repo, tag) or _download(repo, tag, user, settings.approve == "auto")
    elif source.lower().endswith(".gguf"):
        path = Path(settings.workspace).expanduser() / Path(source).expanduser()
    else:
        raise AgentError(
            f"{settings.model!r} names no local model. Write local, local:PATH.gguf or "
            f"local:OWNER/REPO, as in local:{DEFAULT_REPO}:Q8_0."
        )
    try:
        with path.open("rb") as file:
            is_gguf = file.read(4) == b"GGUF"
    except OSError as error:
        raise AgentError(f"Cannot read the model {path}: {error.strerror}. Check it.") from None
    if not is_gguf:
        raise AgentError(f"{path} is not a GGUF file. If it is damaged, delete and fetch it again.")
    _check_memory(path.name, path.stat().st_size)
    return path.absolute()


def choose(names: Iterable[str], tag: str | None) -> list[str]:
    """Return the file that a tag selects, with its other parts if it is split, or else []."""
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        if name.lower().endswith(".gguf") and "mmproj" not in name.lower():
            models.setdefault(PART.sub(".gguf", name), []).append(name)
    for wanted in [tag] if tag else PREFERRED:
        pattern = rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])" if wanted else ""
        word = re.compile(pattern, re.I)
        for model in sorted(filter(word.search, models), key=len):
            split = PART.search(models[model][0])
            if len(models[model]) == (int(split[2]) if split else 1):
                return models[model]
    return []


def _hub_cache() -> Path:
    """Return the folder of downloads. Only the `local` extra brings a recent client of the hub."""
    try:
        from huggingface_hub import constants
    except ImportError:
        raise AgentError(NEEDS_HUB) from None
    return Path(constants.HF_HUB_CACHE)


def _cached(repo: str, tag: str | None) -> Path | None:
    """Return a model that was downloaded before, without using the network."""
    folder = _hub_cache() / f"models--{repo.replace('/', '--')}" / "snapshots"
    for snapshot in sorted(folder.glob("*"), key=lambda path: -path.stat().st_mtime):
        files = (path for path in snapshot.rglob("*") if path.is_file())
        if parts := choose((path.relative_to(snapshot).as_posix() for path in files), tag):
            return snapshot / parts[0]
    return None


def _download(repo: str, tag: str | None, user: User, is_approved: bool) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    if Version(hub.__version__).major < 2:
        raise AgentError(NEEDS_HUB)
    api = hub.HfApi()
    try:
        listing = api.list_repo_tree(repo, recursive=True)
        sizes = {file.path: file.size for file in listing if isinstance(file, hub.RepoFile)}
        if not (parts := choose(sizes, tag)):
            others = ", ".join(name for name in sizes if name.endswith(".gguf"))[:600]
            advice = f"It has: {others}." if others else "Look for a repository named *-GGUF."
            raise AgentError(f"{repo} has no GGUF file{f' like {tag}' if tag else ''}. {advice}")
        _announce(f"{parts[0]} of {repo}", sum(sizes[part] for part in parts), user, is_approved)
        bars = [_bar(part, sizes[part], user) for part in parts]
        paths = [
            api.hf_hub_download(repo, part, tqdm_class=bar)
            for part, bar in zip(parts, bars, strict=True)
        ]
    except errors.GatedRepoError:
        raise AgentError(f"{repo} is gated. Accept its terms, then run: hf auth login") from None
    except errors.RepositoryNotFoundError:
        raise AgentError(f"There is no public repository {repo}. Check the name.") from None
    except (httpx2.HTTPError, OSError, RuntimeError, ValueError) as error:
        raise AgentError(
            f"The download of {repo} failed ({' '.join(str(error).split())[:200]}). Check the "
            "network and run again, or fetch the file elsewhere and use --model local:PATH.gguf."
        ) from None
    return Path(paths[0])


def _announce(what: str, size: int, user: User, is_approved: bool) -> None:
    _check_memory(what, size)
    cache = _hub_cache()
    cache.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(cache).free) < size:
        raise AgentError(
            f"{what} takes {_spelled(size)}, and {cache} has {_spelled(free)} free. "
            "Make room, or set HF_HOME to another disk."
        )
    described = f"{what} ({_spelled(size)}) to {cache}"
    if size > LARGE and not (is_approved or user.confirm(f"Download {described}?")):
        raise AgentError(f"Nothing was downloaded. To fetch {described}, use --approve auto.")
    user.notify(f"Downloading {described}.")


def _check_memory(what: str, size: int) -> None:
    if size > (memory := psutil.virtual_memory().total):
        raise AgentError(
            f"There is too little memory for {what}: it takes {_spelled(size)}, and this machine "
            f"has {_spelled(memory)}. Choose a smaller model."
        )


def _bar(label: str, size: int, user: User) -> Any:
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        """What the hub's client takes for a progress bar. It draws nothing itself."""

        def __init__(self, **options: Any) -> None:
            super().__init__(disable=True, initial=options.get("initial", 0), total=size)  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n
            user.progress(label, min(self.n, size), size, f"{_spelled(self.n)} of {_spelled(size)}")

        def ignore(self, *_: object, **__: object) -> None:
            """Do nothing. Having these methods stops the client from drawing a second bar."""

        update_transfer = set_transfer_postfix_str = ignore

    return Bar


def _spelled(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
