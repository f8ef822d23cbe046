"""Finding and fetching a model's file, from a loopback stand-in for the hub."""

import hashlib
from types import SimpleNamespace

import huggingface_hub.constants
import pytest

from ctx_magic import AgentError
from ctx_magic.models.local import weights
from ctx_magic.settings import AgentSettings
from tests.support.stub import Answer, Stub, as_json

CONTENT = b"GGUF" + bytes(3_000_000)
TREE = "/api/models/lab/tiny-GGUF/tree/main"
FILE = "/lab/tiny-GGUF/resolve/main/tiny-Q4_K_M.gguf"


class User:
    def __init__(self, agrees=False):
        self.agrees, self.told = agrees, []

    def notify(self, message):
        self.told.append(message)

    def confirm(self, question):
        self.told.append(question)
        return self.agrees

    def progress(self, label, done, total, detail=""):
        self.told.append((done, total))


def listing(**sizes):
    files = [{"path": f"tiny-{tag}.gguf", "size": size} for tag, size in sizes.items()]
    return as_json([file | {"type": "file", "oid": "0" * 40} for file in files])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    headers = {"x-repo-commit": "a" * 40, "etag": hashlib.sha256(CONTENT).hexdigest()}
    with Stub() as stub:
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", stub.url)
        template = stub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        assert huggingface_hub.hf_hub_url("a/b", "c").startswith(stub.url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 60)
        stub.routes[TREE] = listing(Q8_0=9_000_000, Q4_K_M=len(CONTENT))
        stub.routes[FILE] = Answer(CONTENT, "application/octet-stream", headers=headers)
        yield stub


def find(model="local:lab/tiny-GGUF", user=None, **settings):
    return weights.find(AgentSettings().replace(model=model, **settings), user or User())


def test_a_download_states_its_size_shows_progress_and_happens_once(hub):
    path = find(user=(user := User()))
    assert path.read_bytes() == CONTENT
    assert "(3 MB)" in user.told[0]
    assert user.told[-1] == (len(CONTENT), len(CONTENT))
    hub.seen.clear()
    assert find() == path
    assert hub.seen == []


def test_a_large_download_waits_for_a_yes(hub, monkeypatch):
    monkeypatch.setattr(weights, "LARGE", 1_000_000)
    with pytest.raises(AgentError, match=r"Nothing was downloaded.*3 MB.*--approve auto"):
        find()
    assert [seen.path for seen in hub.seen] == [TREE]
    assert find(user=User(agrees=True)).exists()


def test_a_failed_download_can_be_tried_again(hub):
    whole, hub.routes[FILE] = hub.routes[FILE], as_json({"error": "Forbidden"}, 403)
    with pytest.raises(AgentError, match="download of lab/tiny-GGUF failed"):
        find()
    hub.routes[FILE] = [whole, Answer(CONTENT[:1000], "application/octet-stream")]
    with pytest.raises(AgentError, match="download of lab/tiny-GGUF failed"):
        find()
    hub.routes[FILE] = whole
    assert find().read_bytes() == CONTENT


def test_what_cannot_fit_is_refused_before_it_is_fetched(hub, monkeypatch):
    hub.routes[TREE] = listing(Q4_K_M=10**15, Q8_0=10**6)
    with pytest.raises(AgentError, match="too little memory"):
        find(approve="auto")
    monkeypatch.setattr(weights.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(AgentError, match="Make room"):
        find("local:lab/tiny-GGUF:q8_0")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("local:lab/tiny-GGUF:Q2_K", "no GGUF file like Q2_K. It has: tiny-Q8_0.gguf"),
        ("local:lab/absent", "There is no public repository lab/absent"),
        ("local:models/absent.gguf", "Cannot read the model"),
        ("local:page.gguf", "is not a GGUF file"),
        ("local:qwen", "names no local model"),
    ],
)
def test_a_wrong_name_is_explained(hub, folder, model, message):
    (folder / "page.gguf").write_text("<html>")
    missing = Answer(b"{}", status=404, headers={"x-error-code": "RepoNotFound"})
    hub.routes["/api/models/lab/absent/tree/main"] = missing
    with pytest.raises(AgentError, match=message):
        find(model)


def test_a_path_is_relative_to_the_workspace(folder):
    (folder / "project").mkdir()
    (path := folder / "project" / "my model.gguf").write_bytes(b"GGUF")
    assert find("local:my model.gguf", workspace="project") == path


PARTS = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]


@pytest.mark.parametrize(
    ("names", "tag", "chosen"),
    [
        (["mmproj-Q4_K_M.gguf", "m-f16.gguf", "README.md"], None, ["m-f16.gguf"]),
        (["m-BF16.gguf", "model-F16.gguf"], "f16", ["model-F16.gguf"]),
        (["m-UD-Q4_K_XL.gguf", "m-q4_k_m.gguf", *PARTS], None, ["m-q4_k_m.gguf"]),
        (["m-q4_k_m.gguf", *PARTS], "Q8_0", PARTS),
        (PARTS[:1], "Q8_0", []),
        (["a.gguf", "b.gguf"], "b.gguf", ["b.gguf"]),
    ],
)
def test_which_file_a_tag_means(names, tag, chosen):
    assert weights.choose(names, tag) == chosen
