"""Label Studio's regions. Outlines are in per cent of the image, so they can be read before its size is known."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np

from raterseg.core.arrays import Array, Floats, Shape
from raterseg.io.regions import Bitmap, Patch, Polygon, Region, Relative, Runs
from raterseg.io.tools.drawing import UNNAMED, Drawing, Skipped, name_of

Json = dict[str, Any]
_CHANNELS = 4
_GEOMETRY = frozenset({"rle", "points", "radiusX", "vertices", "imageDataURL", "x", "touches", "maskDataURL"})
_CURVE_STEPS = 32
_STRAIGHT_HANDLE = 0.3
"""Of the way along an edge: where the editor puts the handle of a corner whose neighbour is curved."""


def is_region(result: Json) -> bool:
    """Not a relation, or an answer about the whole image."""
    return "value" in result and ("original_width" in result or not _GEOMETRY.isdisjoint(result["value"]))


def add_region(drawing: Drawing, result: Json) -> None:
    value = result["value"]
    shape = int(result.get("original_height") or 0), int(result.get("original_width") or 0)
    if min(shape) > 1:  # an image that the editor had not loaded yet has the size 1
        if drawing.shape not in (None, shape):
            raise ValueError("its regions give different sizes for the image")
        drawing.shape = shape
    region = _region(value, drawing.shape)
    labels = next((names for key, names in value.items() if key.endswith("labels") and names), None)
    for label in map(name_of, labels or [result.get("from_name", UNNAMED)]):
        if region:
            drawing.regions.append((label, region))
        elif "points" in value:
            drawing.skipped.append(Skipped("polygon with fewer than three points", label))
        else:
            kind = "open vector" if "vertices" in value else str(result.get("type") or "").removesuffix("labels")
            drawing.skipped.append(Skipped(kind or "region", label, {"x", "vertices"}.isdisjoint(value)))


def _region(value: Json, shape: Shape | None) -> Region | None:
    if "rle" in value:
        brush = _Brush(_brush_runs(value["rle"]))
        return brush.on(shape) if shape else brush
    if value.get("imageDataURL"):
        bitmap = Bitmap(base64.b64decode(value["imageDataURL"].partition(",")[2]))
        if shape not in (None, bitmap.shape):
            raise ValueError("a bitmask region is not of its image's size")
        return bitmap
    if "radiusX" in value:
        sizes = np.array([[value["x"], value["y"]], [value["radiusX"], value["radiusY"]]], float)
        return _Ellipse(sizes, float(value.get("rotation") or 0))
    if "vertices" in value:
        points = _vector_points(value["vertices"]) if value.get("closed") else np.zeros((0, 2))
    else:
        points = np.array(value.get("points", ()), float).reshape(-1, 2)
    return Relative(Polygon(points), 100) if len(points) >= 3 else None


@dataclass(frozen=True, eq=False)
class _Ellipse:
    centre_and_radii: Floats
    degrees: float

    def fill(self, shape: Shape) -> Patch:
        x, y, across, down = (self.centre_and_radii * (np.array(shape[::-1]) / 100)).ravel().tolist()
        return Polygon.ellipse(x, y, across, down, self.degrees).fill(shape)


@dataclass(frozen=True, eq=False)
class _Brush:
    lengths: Array

    def on(self, shape: Shape) -> Runs:
        if self.lengths.sum() != shape[0] * shape[1]:
            raise ValueError("a brush region is not of its image's size")
        return Runs(self.lengths, shape)

    def fill(self, shape: Shape) -> Patch:
        return self.on(shape).fill(shape)


def _vector_points(vertices: list[Json]) -> Floats:
    """A closed path of cubic Bézier curves. Each vertex names the one before it, whatever their order in the list."""
    following = {vertex.get("prevPointId"): vertex for vertex in vertices}
    if len(following) > 1:
        ids = {vertex["id"] for vertex in vertices}
        path = [next((vertex for vertex in vertices if vertex.get("prevPointId") not in ids), vertices[0])]
        while len(path) < len(vertices) and path[-1]["id"] in following:
            path.append(following[path[-1]["id"]])
        if {vertex["id"] for vertex in path} != ids:
            raise ValueError("a closed vector branches, so it has no one outline")
        vertices = path
    edges = [_curve(start, end) for start, end in zip(vertices, [*vertices[1:], *vertices[:1]], strict=True)]
    return np.concatenate([np.zeros((0, 2)), *edges])


def _curve(start: Json, end: Json) -> Floats:
    """Without its last point."""
    first, last = (np.array([vertex["x"], vertex["y"]], float) for vertex in (start, end))
    handles = [vertex.get("isBezier") and vertex.get(f"controlPoint{n}") for vertex, n in ((start, 2), (end, 1))]
    if not any(handles):
        return first[None]
    straight = (first + _STRAIGHT_HANDLE * (last - first), last - _STRAIGHT_HANDLE * (last - first))
    second, third = (
        np.array([handle["x"], handle["y"]], float) if handle else point
        for handle, point in zip(handles, straight, strict=True)
    )
    t = np.linspace(0, 1, _CURVE_STEPS, endpoint=False)[:, None]
    return (1 - t) ** 3 * first + 3 * t * (1 - t) * ((1 - t) * second + t * third) + t**3 * last


class _Bits:
    def __init__(self, content: bytes) -> None:
        self._content, self._position = content, 0

    def take(self, count: int) -> int:
        start, end = self._position, self._position + count
        if end > 8 * len(self._content):
            raise ValueError("a brush region is cut short")
        self._position = end
        return int.from_bytes(self._content[start // 8 : (end + 7) // 8]) >> (-end % 8) & ((1 << count) - 1)


def _brush_runs(packed: list[int]) -> Array:
    """The layer's RGBA bytes are packed as repeats and literal stretches. A pixel is inside above half opacity."""
    bits = _Bits(bytes(iter(packed)))
    total, word = bits.take(32), bits.take(5) + 1
    length_bits = [bits.take(4) + 1 for _ in range(4)]
    values, ends = [], [0]
    while ends[-1] < total:
        is_repeat, length = bits.take(1), bits.take(length_bits[bits.take(2)]) + 1
        for step in [length] if is_repeat else [1] * length:
            values.append(bits.take(word))
            ends.append(ends[-1] + step)
    pixels = np.array(ends) // _CHANNELS  # alpha is a pixel's last byte, so this counts the alphas passed
    alphas = np.array(values)[np.diff(pixels) > 0]
    starts = pixels[:-1][np.diff(pixels) > 0]
    changes = starts[np.diff(alphas > alphas.max() / 2, prepend=False)]
    return np.diff(changes, prepend=0, append=pixels[-1])
