"""The agent reads the cells above without asking, so a password typed there must not be sent."""

import pytest

from tests.support.endpoint import call, say

TYPED = r"""
password = "Tr0ub4dor&3"
DB_PASS: str = 'correct horse'
dict(user="ann", passwd="it's \"sesame\"")
login = {"Password": "winter"}
dsn = "host=db password=hunter2 port=5432"
odbc = "Server=db;UID=ann;PWD=letmein;"
%env PGPASSWORD=swordfish
"""
HARMLESS = """
dict(password=password, bypass="yes")
url = f"host=db password={password}"
str("Password: ")
password == 'guess'
"""


@pytest.mark.slow
def test_a_password_in_a_cell_is_not_sent_and_the_code_around_it_is(api, shell, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "")  # so that the cell's value is taken back afterwards
    api.play(call("file_read", path="notebook:"), say("Done."))
    assert not shell.run_all(TYPED, HARMLESS, "login", "%%agent\nLook above.").error
    [shown] = api.results()
    for secret in ("Tr0ub4dor", "horse", "sesame", "winter", "hunter2", "letmein", "swordfish"):
        assert secret not in shown
    assert "host=db password=[redacted password] port=5432" in shown
    assert HARMLESS.strip() in shown
