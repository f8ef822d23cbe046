"""Digests of pictures: a matplotlib figure by its data and labels, any other image by its pixels.

Nothing that drawing changes may be read here: automatic ticks and limits, the positions of labels,
mapped colours, or the projection of 3D data.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_128

CHUNK = 1 << 16
DROPPED_BITS = 18  # A float's last bits depend on the processor. About ten digits are left.
DATA_3D = (
    "_verts3d",
    "_offsets3d",
    "_segments3d",
    "_segment3d",
    "_faces",
    "_vec",
    "_3dverts_codes",
)


def figure_digest(figure: Any) -> str:
    """Return a digest that fonts, resolution, layout and drawing do not change."""
    digest = xxh3_128()
    for part in _parts(figure):
        for data in _encoded(part):
            digest.update(data)
    return digest.hexdigest()


def image_digest(data: bytes) -> str:
    """Return a digest of the pixels, or of the bytes if they are no image that Pillow reads."""
    from PIL import Image, ImageSequence

    digest = xxh3_128()
    try:
        with Image.open(io.BytesIO(data)) as image:
            for frame in ImageSequence.Iterator(image):
                is_deep = frame.mode.startswith(("I", "F"))  # RGBA would clip these to 8 bits.
                digest.update(repr(frame.size).encode())
                digest.update((frame if is_deep else frame.convert("RGBA")).tobytes())
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return xxh3_128(data).hexdigest()
    return digest.hexdigest()


def _parts(artist: Any) -> Iterator[object]:
    if not artist.get_visible():
        return
    kinds = _kinds(artist)
    yield type(artist).__name__
    children = []
    if "FigureBase" in kinds:
        children = [child for child in artist.get_children() if child is not artist.patch]
    elif "_AxesBase" in kinds:
        yield [artist.get_title(side) for side in ("left", "center", "right")]
        for name in "xyz":
            if hasattr(artist, f"{name}axis"):
                yield from _axis(artist, name)
        if not hasattr(artist, "_colorbar"):
            children = [*artist._children, *artist.child_axes, artist.get_legend()]
    elif "Legend" in kinds:
        yield [text.get_text() for text in (artist.get_title(), *artist.get_texts())]
    elif "Table" in kinds:
        yield [cell.get_text().get_text() for cell in artist.get_celld().values()]
    elif "Text" in kinds:
        yield artist.get_text()
        if "Annotation" in kinds:
            yield artist.xy
        elif artist.axes and artist.get_transform() is artist.axes.transData:
            yield artist.get_position_3d() if "Text3D" in kinds else artist.get_position()
    elif "OffsetBox" in kinds:
        children = artist.get_children()
    else:
        yield from _data(artist, kinds)
    for child in filter(None, children):
        yield from _parts(child)


def _axis(axes: Any, name: str) -> Iterator[object]:
    axis = getattr(axes, f"{name}axis")
    yield [axis.get_label_text(), axis.get_scale(), str(axis.get_inverted())]
    if not getattr(axes, f"get_autoscale{name}_on")() and axes.get_adjustable() == "box":
        yield getattr(axes, f"get_{name}lim")()
    locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
    if _kinds(locator) & {"FixedLocator", "StrCategoryLocator"}:
        yield locator()
        if _kinds(formatter) & {"FixedFormatter", "FuncFormatter", "StrCategoryFormatter"}:
            yield formatter.format_ticks(locator())


def _data(artist: Any, kinds: set[str]) -> Iterator[object]:
    if hasattr(artist, "get_array") and artist.get_array() is not None:
        yield from (artist.get_array(), artist.get_cmap().name)
        if artist.get_array().ndim < 3:
            artist.autoscale_None()  # Drawing would do the same.
            yield artist.get_clim()
    elif "Collection" in kinds:  # A colour for each point often stands for a group.
        yield getattr(artist, "_facecolor3d", artist._facecolors)
    if data := [getattr(artist, name) for name in DATA_3D if hasattr(artist, name)]:
        yield from (*data, getattr(artist, "_sizes3d", None))
    elif "Line2D" in kinds:
        yield artist.get_xydata()
    elif "_ImageBase" in kinds:
        yield artist.get_extent()
    elif "QuadMesh" in kinds:
        yield artist.get_coordinates()
    elif "Quiver" in kinds:
        yield from (artist.get_offsets(), artist.U, artist.V)
    elif "Collection" in kinds:
        yield from (artist.get_offsets(), getattr(artist, "_sizes", None))
        yield from (path.vertices for path in artist.get_paths())
    elif "Rectangle" in kinds:
        yield (*artist.get_bbox().bounds, *artist.get_facecolor())
    elif "FancyArrowPatch" in kinds:
        yield artist._posA_posB
    elif "Patch" in kinds:
        yield artist.get_patch_transform().transform(artist.get_path().vertices)


def _encoded(part: Any) -> Iterator[Any]:
    import numpy as np

    if isinstance(part, list | tuple) and not all(isinstance(item, float) for item in part):
        yield f"[{len(part)}".encode()
        for item in part:
            yield from _encoded(item)
    elif (array := np.asanyarray(part)).dtype.kind not in "biuf":
        yield ascii(array.tolist()).encode()
    else:
        yield repr(array.shape).encode()
        flat = array.reshape(-1)
        for start in range(0, flat.size, CHUNK):
            numbers = np.ma.filled(flat[start : start + CHUNK].astype(float), np.nan) + 0.0
            numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns, as zero has two.
            yield (numbers.view("uint64") + (1 << DROPPED_BITS - 1)) >> DROPPED_BITS


def _kinds(value: object) -> set[str]:
    return {base.__name__ for base in type(value).__mro__}
