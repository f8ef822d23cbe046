"""Reads the text in a picture with Tesseract, if that program is installed."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from functools import cache

INSTALLERS = {
    "win32": "winget install UB-Mannheim.TesseractOCR",
    "darwin": "brew install tesseract",
}
INSTALLER = INSTALLERS.get(sys.platform, "apt install tesseract-ocr")
HOW_TO_INSTALL = f"Install the program Tesseract, as in `{INSTALLER}`, and put it on PATH."
MAX_PAGES = 50  # of one document
SECONDS = 30  # for one page


@cache
def program() -> str | None:
    return shutil.which("tesseract")


def read(image: bytes) -> str:
    """Return the text in an image, or "" if there is none or it cannot be read."""
    if not (path := program()):
        return ""
    try:
        done = subprocess.run(
            [path, "stdin", "stdout", "--psm", "1"],  # It then finds which way is up.
            input=image,
            capture_output=True,
            timeout=SECONDS,
            env=os.environ | {"OMP_THREAD_LIMIT": "1"},  # its threads slow each other down
        )
    except subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode(errors="replace").strip()
