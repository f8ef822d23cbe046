"""Turn the speech in an audio or video file into text with timestamps."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ctx_magic.cli.commands._streams import destination
from ctx_magic.errors import AgentError
from ctx_magic.workspace.extras import install_command

NOT_INSTALLED = f"Transcription needs an extra. Install it with: {install_command('speech')}"
QUIET_INTERVAL = 15  # seconds between updates of a progress bar that goes to a log


def command(
    file: Path,
    /,
    *,
    model: str = "small",
    language: str | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
) -> None:
    """Turn the speech in an audio or video file into text with timestamps, on this machine.

    Lines read `[00:01:02.5 - 00:01:06.0] words`. Progress goes to standard error.
    It can take as long as the recording lasts, so allow the command enough time.

    Args:
        file: The recording, in any common format.
        model: tiny, base, small, medium or turbo, which is downloaded on first use; or the name
            or folder of a Whisper model in CTranslate2 format. Larger is slower and more exact.
        language: A code such as en or de. By default it is detected.
        output: Write to this file, not to standard output.
    """
    if not file.is_file():
        raise AgentError(f"{file} is not a file.")
    try:
        import av
        import faster_whisper
        from tqdm import tqdm
    except ImportError:
        raise AgentError(NOT_INSTALLED) from None
    try:
        with file.open("rb") as recording:  # given a name, FFmpeg could take it for an address
            audio = faster_whisper.decode_audio(recording)
    except (av.FFmpegError, IndexError):
        raise AgentError(f"{file} holds no sound that can be read.") from None
    try:
        whisper = faster_whisper.WhisperModel(model, device="cpu", compute_type="int8")
        segments, about = whisper.transcribe(audio, language=language, vad_filter=True)
    except Exception as error:  # the hub, the model's loader and its options each have their own
        said = str(error).strip().partition("\n")[0]
        raise AgentError(f"The model {model} could not be used: {said:.300}") from None
    length, interval = round(about.duration), 0.2 if sys.stderr.isatty() else QUIET_INTERVAL
    with (
        destination(output, source=file) as out,
        tqdm(total=length, unit="s", desc=file.name, mininterval=interval) as bar,
    ):
        for segment in segments:
            times = f"{_clock(segment.start)} - {_clock(min(segment.end, about.duration))}"
            with tqdm.external_write_mode(nolock=True) if out.isatty() else nullcontext():
                print(f"[{times}] {segment.text.strip()}", file=out, flush=True)
            bar.update(min(length, round(segment.end)) - bar.n)
        bar.update(length - bar.n)
    if not about.duration_after_vad:
        print(f"No speech was found in {file}.", file=sys.stderr)


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes // 60:02}:{minutes % 60:02}:{tenths / 10:04.1f}"
