"""`ctx-magic transcribe`, with the real whisper-tiny on synthetic speech."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from ctx_magic import AgentError
from ctx_magic.cli.commands import transcribe
from tests.support.command import ctx_magic

pytestmark = pytest.mark.slow

needs_extra = pytest.mark.skipif(not find_spec("faster_whisper"), reason="needs the speech extra")


@needs_extra
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_speech_becomes_timed_text(folder):
    from tests.support.whisper import convert_tiny

    (model := folder / "tiny").mkdir()
    convert_tiny(model)
    words = "The weather is very cold today. We measured the temperature of the water."
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", "talk.wav", words], check=True)
    done = ctx_magic("transcribe", "talk.wav", "--model", model, "--language", "en")
    assert done.returncode == 0, done.stderr
    said, heard = (set(re.findall("[a-z]+", text.lower())) for text in (words, done.stdout))
    assert len(said & heard) > 0.6 * len(said)  # the smallest model mishears some of a robot
    times = re.findall(r"^\[00:00:(\d\d\.\d) - 00:00:(\d\d\.\d)\] \S", done.stdout, re.MULTILINE)
    assert len(times) == done.stdout.count("\n")
    assert float(times[0][0]) < 1 and 4 < float(times[-1][1]) < 8
    assert "100%" in done.stderr


@needs_extra
def test_a_file_without_sound_is_refused_before_any_download(folder):
    (folder / "a.mp3").write_text("not sound")
    with pytest.raises(AgentError, match="no sound"):
        transcribe.command(folder / "a.mp3")


def test_without_the_extra_the_install_command_is_given(folder, monkeypatch):
    (folder / "a.wav").touch()
    monkeypatch.setitem(sys.modules, "faster_whisper", None)
    with pytest.raises(AgentError, match=r'pip install "faster-whisper'):
        transcribe.command(folder / "a.wav")
