"""Converts images to a size and format that the API accepts in every later request."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING, cast

from ctx_magic.errors import AgentError
from ctx_magic.journal.events import Image
from ctx_magic.journal.store import Store

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

LONGEST_SIDE = 1568  # the API takes 2000 px at most once a request holds over 20 images
MAX_BYTES = 1_000_000
PIXELS_A_TOKEN = 750


def prepare(data: bytes, store: Store) -> Image:
    """Convert an image for the model, store it, and estimate its tokens."""
    data, kind, pixels = fitted(data)
    return Image(
        media_type=f"image/{kind}",
        data=base64.b64encode(data).decode(),
        path=store.keep(data, f".{kind}"),
        tokens=pixels // PIXELS_A_TOKEN + 1,
    )


def fitted(data: bytes) -> tuple[bytes, str, int]:
    """Return the bytes that the model gets, their format, and the number of pixels."""
    from PIL import ExifTags
    from PIL import Image as Pillow

    picture: Picture
    try:
        with Pillow.open(io.BytesIO(data)) as picture:
            picture.load()
            kind = (picture.format or "").lower()
            is_small = max(picture.size) <= LONGEST_SIDE and len(data) <= MAX_BYTES
            is_turned = picture.getexif().get(ExifTags.Base.Orientation, 1) != 1
            if kind not in ("png", "jpeg") or not is_small or is_turned:
                picture = _upright_in_8_bits(picture)
                picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                flat = Pillow.new("RGB", picture.size, "white")
                flat.paste(clear := picture.convert("RGBA"), mask=clear)
                for kind in ("png", "jpeg"):
                    flat.save(buffer := io.BytesIO(), kind)
                    if len(data := buffer.getvalue()) <= MAX_BYTES:
                        break
            pixels = picture.width * picture.height
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError):
        raise AgentError("not an image that can be shown") from None
    return data, kind, pixels


def _upright_in_8_bits(picture: Picture) -> Picture:
    """Apply the EXIF rotation, and scale a 16-bit or floating-point image to 8 bits.

    Clipping the values instead would leave such an image blank.
    """
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(picture)
    if not picture.mode.startswith(("I", "F")):
        return picture
    picture = picture.convert("F")
    low, high = cast(tuple[float, float], picture.getextrema())
    return picture.point(lambda value: (value - low) * (255 / ((high - low) or 1))).convert("L")
