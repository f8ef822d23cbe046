"""Escaping, the marks of a refresh, and the hook through which clicks reach a running cell."""

from types import SimpleNamespace

import zmq
from bs4 import BeautifulSoup
from jupyter_client.session import Session

from ctx_magic.journal.events import End, Refresh, Reply
from ctx_magic.notebook.views import markup, static
from ctx_magic.notebook.views.cell_state import CellState
from ctx_magic.notebook.views.escaping import tag
from ctx_magic.notebook.widgets import clicks


def page(record):
    return BeautifulSoup(static.work(record)["text/html"], "html.parser")


def test_plain_text_stays_text_in_children_and_attributes():
    text = '"><img src=x> $1 and $2'
    soup = BeautifulSoup(tag("p", text, tag("b", text), title=text) + "<i>", "html.parser")
    assert {element.name for element in soup.find_all()} == {"p", "b", "span"}
    assert soup.p["title"] == soup.b.text == text
    assert all(piece == "$" or "$" not in piece for piece in soup.strings)


def test_only_a_kept_answer_has_a_warning_badge():
    record = CellState()
    record.replaying = "Replayed from today"
    assert markup.WARNING not in page(record).span["style"]
    record.is_stale = True
    assert markup.WARNING in page(record).span["style"]


def test_moved_results_are_open_whole_and_coloured():
    record = CellState()
    record.add(Refresh(causes=("a.csv has changed",), moved=("a step\n-<1>\n+2",), changes=()))
    soup = page(record)
    assert "Why: a.csv has changed." in soup.text
    assert soup.details.has_attr("open")
    assert "max-height" not in soup.pre["style"]
    removed, added = soup.pre.find_all("span")
    assert (removed.text, added.text) == ("-<1>", "+2")
    assert removed["style"] != added["style"]


def test_a_refresh_claims_a_revision_only_if_the_model_was_asked():
    record = CellState()
    record.add(Refresh(causes=(), moved=(), changes=()))
    record.add(End(status="done", text=""))
    assert "revised" not in record.label
    record.add(Reply(model="m", endpoint="e", content=[], usage={"uncached": 5}))
    assert "the model revised the answer" in record.label


def test_the_hook_takes_only_our_clicks_and_is_removed_afterwards():
    session, queued, heard = Session(key=b"key"), [], []
    stream = SimpleNamespace(_recv_callback=queued.append)
    kernel = SimpleNamespace(session=session, shell_stream=stream, shell_channel_thread=object())

    def send(comm_id):
        message = session.msg("comm_msg", {"comm_id": comm_id, "data": {"to": comm_id}})
        stream._recv_callback([zmq.Frame(part) for part in session.serialize(message)])

    assert clicks.can_arrive(kernel)
    assert not clicks.can_arrive(SimpleNamespace(shell_stream=stream))
    with clicks.delivered(kernel, {"ours": heard.append}):
        send("ours")
        send("another")
    send("ours")
    assert heard == [{"to": "ours"}]
    assert len(queued) == 2
