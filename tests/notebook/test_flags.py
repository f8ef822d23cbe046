"""The parser of `%%agent`'s flags."""

from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from ctx_magic import AgentError, AgentSettings
from ctx_magic.notebook.flags import parse

PIECES = [
    *"'\"=,[] \\#-x1",
    "--",
    "--to",
    "--new",
    "--noise",
    "--schema",
    "--tools",
    "nan",
    "1e999",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_any_line_parses_or_gets_a_message(line):
    with suppress(AgentError):
        settings = AgentSettings().replace(**parse(line).settings)
        assert 0 <= settings.noise <= 1


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "noise": st.floats(0, 1),
            "seed": st.integers(),
            "max_turns": st.integers(min_value=1),
            "workspace": st.text("ab\\/ #é'=", min_size=1),
        },
    ),
    st.sampled_from(" ="),
)
def test_values_arrive_as_they_were_written(settings, between):
    written = {name: f'"{v}"' if isinstance(v, str) else v for name, v in settings.items()}
    line = " ".join(f"--{name.replace('_', '-')}{between}{v}" for name, v in written.items())
    assert parse(line).settings == settings
