"""Pandoc sees nothing but what it is handed, and its failures are messages."""

import pytest

from ctx_magic.sources.documents import pandoc
from ctx_magic.sources.documents.file_types import Unreadable


def test_a_document_cannot_include_a_file(tmp_path):
    (tmp_path / "private.tex").write_text("hidden")
    source = f"before \\input{{{(tmp_path / 'private').as_posix()}}} after"
    output = pandoc.run(source.encode(), "--from=latex", "--to=plain")
    assert output.data.split() == [b"before", b"after"]
    assert [warning["type"] for warning in output.warnings] == ["CouldNotLoadIncludeFile"]


def test_nodes_come_in_the_order_of_the_document():
    tree = pandoc.read("é *b* c".encode(), "markdown")
    assert [node["c"] for node in pandoc.nodes(tree) if node["t"] == "Str"] == ["é", "b", "c"]


def test_a_damaged_file_is_refused_with_the_cause():
    with pytest.raises(Unreadable, match="couldn't unpack docx"):
        pandoc.read(b"not a zip", "docx")
