import pytest


@pytest.fixture
def read(use, folder):
    """Write a document, and return the text that `file_read` gives for it."""

    def read(data, name="document"):
        (folder / name).write_bytes(data)
        return use("file_read", path=name).split("\n", 1)[1].strip()

    return read
