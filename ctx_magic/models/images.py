"""Take the images out of a prompt, for a model that cannot see them."""

from __future__ import annotations

from ctx_magic.journal.events import Json
from ctx_magic.models.base import UNSEEN_IMAGE


def without_images(blocks: list[Json]) -> list[Json]:
    """Return messages or content blocks with a note in the place of each image."""

    def visit(block: Json) -> Json:
        if block.get("type") == "image":
            return {"type": "text", "text": UNSEEN_IMAGE}
        inner = block.get("content")
        return block | {"content": without_images(inner)} if isinstance(inner, list) else block

    return list(map(visit, blocks))
