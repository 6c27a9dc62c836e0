"""Pixels for the page: a slice or a part of one, in a window and a channel, and the uncertainty."""

import base64
import io
import math
from typing import Any

import numpy as np
import PIL.Image

from raterseg.core.arrays import Array, some_values
from raterseg.views import displayable
from raterseg.web.review.images import Opened
from raterseg.web.viewer.planes import Plane, reduced

_DOUBT_COLOUR = (255, 80, 200)
_COLOURS = ("Red", "Green", "Blue")
_AIR = -500
"""Only Hounsfield units go this far below zero."""
_FINE_JPEG = {"quality": 95, "subsampling": 0}
_LOSSLESS_PIXELS = 300 * 300
"""Smaller pictures are shown much enlarged, where JPEG's blocks would look like anatomy."""


def channels(opened: Opened) -> list[dict[str, Any]]:
    """The ways to show the image, the usual one first, each with its usual window and its range of values."""

    def describe(number: int | None, name: str) -> dict[str, Any]:
        values = some_values(opened.image.values if number is None else opened.image.values[number])
        is_bytes = values.dtype == np.uint8
        low, high = (0, 255) if is_bytes else np.percentile(values, [0.5, 99.5]).tolist()
        window = (opened.model and opened.model.window(opened.image, number or 0)) or (low, high)
        span = (0, 255) if is_bytes else (values.min().item(), values.max().item())
        scale = "8-bit" if is_bytes else "CT" if opened.modality == "CT" or span[0] < _AIR else opened.modality
        usual = window if window[0] < window[1] else span
        return {"number": number, "name": name, "window": usual, "range": span, "scale": scale}

    count = len(opened.image.values)
    is_colour = count == len(_COLOURS) and opened.image.grid.dimensions == 2
    given = opened.image.channel_names or (_COLOURS if is_colour else [f"Channel {n + 1}" for n in range(count)])
    names: list[tuple[int | None, str]] = [*[(None, "Colour")] * is_colour, *enumerate(given)]
    return opened.remember("channels", lambda: [describe(*named) for named in names if opened.has_image])


def window_of(low: float | None, high: float | None) -> tuple[float, float] | None:
    return None if low is None or high is None else (low, high)


def displayed(
    opened: Opened,
    plane: Plane,
    index: int,
    channel: int | None,
    window: tuple[float, float] | None,
    part: tuple[slice, slice] = (slice(None), slice(None)),
) -> Array:
    """A slice as `[H, W, 3]` bytes."""
    ways = channels(opened) or [{"number": 0, "window": (0, 255)}]
    way = next((way for way in ways if way["number"] == channel), ways[0])
    values = plane.of(opened.image.values, index)[:, part[0], part[1]]
    values = np.moveaxis(values if way["number"] is None else values[way["number"], None], 0, -1)
    limits = tuple(window or way["window"])
    return displayable(values, None if values.dtype == np.uint8 and limits == (0, 255) else limits)


def picture(
    opened: Opened, plane: Plane, index: int, channel: int | None, window: tuple[float, float] | None, box: list[int]
) -> dict[str, Any]:
    """`box` is the left, top, width and height of a part, on the page. A large picture is reduced."""
    rows, columns = _part(plane, box)
    values = displayed(opened, plane, index, channel, window, (rows, columns))
    shown = PIL.Image.fromarray(values)
    shape = reduced(values.shape[:2])
    shown = shown.resize((shape[1], shape[0]), PIL.Image.Resampling.BILINEAR, reducing_gap=2)
    is_small = math.prod(shape) <= _LOSSLESS_PIXELS
    return {
        "picture": embedded(shown, "png", compress_level=1) if is_small else embedded(shown, "jpeg", **_FINE_JPEG),
        "box": [columns.start, rows.start * plane.stretch, values.shape[1], values.shape[0] * plane.stretch],
        "is_reduced": shape != values.shape[:2],
    }


def doubt(bits: Array) -> str:
    overlay = PIL.Image.new("RGBA", (bits.shape[1], bits.shape[0]), _DOUBT_COLOUR)
    overlay.putalpha(PIL.Image.fromarray((150 * bits).astype(np.uint8)))
    return embedded(overlay, "png", compress_level=1)


def embedded(shown: PIL.Image.Image, kind: str, **options: Any) -> str:
    content = io.BytesIO()
    shown.save(content, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _part(plane: Plane, box: list[int]) -> tuple[slice, slice]:
    """The rows and columns that cover the box: at least one pixel, and none outside the image."""
    left, top, width, height = box or (0, 0, *plane.size)

    def span(start: float, stop: float, side: int) -> slice:
        first = min(max(math.floor(start), 0), side - 1)
        return slice(first, min(max(math.ceil(stop), first + 1), side))

    down = span(top / plane.stretch, (top + height) / plane.stretch, plane.shape[0])
    return down, span(left, left + width, plane.shape[1])
