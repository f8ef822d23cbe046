"""Files that hold other files: e-mail, gzip and archives."""

from __future__ import annotations

import email
import email.policy
import gzip
import io
import tarfile
import zipfile
from collections.abc import Iterable
from email.message import Message
from pathlib import Path

from ctx_magic.sources.documents.file_types import PARSERS, Unreadable, identify
from ctx_magic.sources.documents.remarks import CUT_OFF, remark
from ctx_magic.sources.documents.worker import answer

MAX_INFLATED = 40_000_000  # bytes
HEADERS = ("From", "To", "Cc", "Date", "Subject")
ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime")  # PGP and S/MIME
NESTED = ("gz", "eml")  # which are not opened inside another file, since that could go on for ever


def mail(data: bytes | str) -> str:
    """Return a message's headers, its body and the text of its attachments."""
    from ctx_magic.sources.documents.html_pages import whole_page

    data = data.encode() if isinstance(data, str) else data
    message = email.message_from_bytes(data, policy=email.policy.default)
    parts = [_headers(message)]
    if body := message.get_body(("plain", "html")):
        text = body.get_content()
        parts.append(whole_page(text) if body.get_content_subtype() == "html" else text)
    for part in message.walk():
        if part.get_content_type() in ENCRYPTED:
            parts.append(remark("The message is encrypted or sealed, so its text cannot be read."))
        if part is not message and (headers := _headers(part)):
            parts.append(f"{remark('An enclosed message:')}\n{headers}")
        if part is body or part.is_multipart():
            continue
        if name := part.get_filename():
            content = part.get_payload(decode=True)
            assert isinstance(content, bytes)
            parts.append(f"{remark(f'The attachment {name}:')}\n{_inner(content, name)}")
        elif part.get_content_type() == "text/plain":  # such as a forwarded message
            parts.append(part.get_content())
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _headers(message: Message) -> str:
    return "\n".join(f"{name}: {message[name]}" for name in HEADERS if message[name])


def compressed(data: bytes) -> str:
    inner = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_INFLATED + 1)
    if inner[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            return _listing((member.name, member.size) for member in archive if member.isfile())
    if len(inner) <= MAX_INFLATED:
        return _inner(inner, "")
    start = _inner(inner[: inner.rfind(b"\n") + 1 or None], "")
    return f"{start}\n{remark(CUT_OFF)}\n"


def archive(data: bytes | Path) -> str:
    with zipfile.ZipFile(io.BytesIO(data) if isinstance(data, bytes) else data) as opened:
        return _listing((m.filename, m.file_size) for m in opened.infolist() if not m.is_dir())


def _listing(members: Iterable[tuple[str, int]]) -> str:
    heading = remark("An archive's files, with bytes. Unpack it with Python to read them.")
    return "".join([f"{heading}\n", *(f"{name}  {size}\n" for name, size in members)])


def _inner(data: bytes, name: str) -> str:
    """Return the text of a file inside another, or a remark on why there is none."""
    identity = identify(io.BytesIO(data), Path(name).suffix)
    content = data.decode(identity.encoding, "replace") if identity.encoding else data
    if identity.kind == "text":
        return str(content)
    if identity.kind in NESTED or identity.kind not in PARSERS:
        return remark(f"It holds {len(data):,} bytes that are not text. Open it with Python.")
    text = answer(PARSERS[identity.kind], content)
    return remark(f"It {text}") if isinstance(text, Unreadable) else str(text)
