"""Masks as SVG paths, in the page's coordinates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.core.arrays import Floats, Mask
from raterseg.core.contours import pixel_edges, smooth_rings
from raterseg.core.crops import Crop
from raterseg.web.viewer.planes import Plane, reduced

POINTS = 30_000
_MOST_EDGES = 100_000
"""A mask with more, such as noise, is outlined more coarsely even while it is edited."""
_MARGIN = 1.5
_SMALLEST_FOCUS = 24


@dataclass(frozen=True)
class SvgOutline:
    path: str
    corners: Floats
    """`[2, 2]`: x and y at the top left and at the bottom right."""


def outline(mask: Mask, plane: Plane, exact: bool = False) -> SvgOutline | None:
    """`mask` covers a slice, at any size. An `exact` outline runs along the edges of its pixels."""
    part = Crop.of(mask).tight()
    if not (values := part.values).size:
        return None
    scale = np.divide(plane.size, mask.shape[::-1])
    corners = np.array([[span.start for span in part.box[::-1]], [span.stop for span in part.box[::-1]]])
    rings: Sequence[Floats]
    if exact and sum(np.count_nonzero(np.diff(values, axis=axis)) for axis in (0, 1)) <= _MOST_EDGES:
        rings = pixel_edges(values)
    else:
        height, width = reduced(values.shape)
        enlarged = np.divide(values.shape[::-1], (width, height))
        rings = [ring * enlarged for ring in smooth_rings(values, (width, height), POINTS)]
    return SvgOutline(svg_path((ring + corners[0]) * scale for ring in rings), corners * scale)


def svg_path(rings: Iterable[Floats]) -> str:
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring.tolist()) + "Z" for ring in rings)


def focus(outlines: Sequence[SvgOutline], plane: Plane) -> list[float]:
    """The left, top, width and height of a square around them all."""
    if not outlines:
        return [0, 0, *plane.size]
    corners = np.concatenate([outline.corners for outline in outlines])
    sides = np.minimum(max(_MARGIN * np.ptp(corners, axis=0).max(), _SMALLEST_FOCUS), plane.size)
    start = ((corners.min(axis=0) + corners.max(axis=0) - sides) / 2).clip(0, np.subtract(plane.size, sides))
    return [*start.tolist(), *sides.tolist()]
