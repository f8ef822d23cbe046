"""Install hints give a command that works."""

import shlex
import subprocess

import pytest

from ctx_magic.workspace.extras import install_command


@pytest.mark.slow
def test_pip_takes_the_hint_with_no_package_index():
    words = shlex.split(install_command("speech"))
    assert [word.partition("<")[0].partition(">")[0] for word in words[4:]] == [
        "faster-whisper",
        "tqdm",
    ]
    subprocess.run([*words, "--dry-run", "--no-index", "--no-deps", "-q"], check=True)
