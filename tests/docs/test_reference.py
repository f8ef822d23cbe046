"""The reference keeps up with the product."""

from pathlib import Path

from ctx_magic import AgentSettings
from ctx_magic.notebook.flags import CELL_FLAGS

ROOT = Path(__file__).parents[2]


def test_the_reference_names_every_setting_flag_and_command():
    text = (ROOT / "docs/reference.md").read_text()
    expected = [f"| `--{name}" for name in CELL_FLAGS]
    for name, default in AgentSettings().as_dict().items():
        expected.append(f"| `{name}` | " + (f"`{default}`" if default != "" else ""))
    for command, folder in (("%agent", "notebook/commands"), ("ctx-magic", "cli/commands")):
        modules = (ROOT / "ctx_magic" / folder).glob("[a-z]*.py")
        expected += [f"| `{command} {path.stem.rstrip('_')}" for path in modules]
    assert [row for row in expected if row not in text] == []
