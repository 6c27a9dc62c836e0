"""From a mask to the closed lines around it. A ring is `[n, 2]`, and does not repeat its first point."""

import numpy as np
import PIL.Image
import scipy
import skimage

from raterseg.core.arrays import Floats, Mask

_WITHIN_EDGE = 0.1
"""Puts a contour 0.05 pixels within the mask's edge, so that readers that round its points stay in the mask too."""


def rings(mask: Mask) -> list[Floats]:
    """Rows and columns, through the middles of the pixels' edges. The first pixel's centre is (0, 0)."""
    return [ring[:-1] - 1 for ring in skimage.measure.find_contours(np.pad(mask, 1), 0.5)]


def pixel_edges(mask: Mask) -> list[Floats]:
    """x and y from the top left corner, exactly along the edges of the pixels."""
    # Between the middles of two edges lies a pixel's corner.
    return [_corners(np.floor((ring + np.roll(ring, -1, axis=0)) / 2 + 1)[:, ::-1]) for ring in rings(mask)]


def smooth_rings(mask: Mask, size: tuple[int, int], points: int) -> tuple[Floats, ...]:
    """x and y in a picture of this size, to draw. A long outline is thinned to about `points`, and loses its specks."""
    scaled = np.asarray(PIL.Image.fromarray(mask * np.uint8(255)).resize(size, PIL.Image.Resampling.BILINEAR))
    contours = skimage.measure.find_contours(np.pad(scaled, 1), 127.5)
    step = sum(map(len, contours)) // points + 1
    return tuple(contour[:-1:step, ::-1] - 0.5 for contour in contours if len(contour) > 2 * step)


def polygon(part: Mask) -> Floats:
    """One connected part as x and y, for tools that know no holes. A cut without width leads down to each hole."""
    padded = np.pad(part, 1)
    outer, *holes = (ring[:-1] for ring in skimage.measure.find_contours(padded, 0.5, fully_connected="high"))
    cuts, points, to_visit = dict(_cut(padded, hole) for hole in holes), [], outer.tolist()[::-1]
    while to_visit:
        points.append(point := to_visit.pop())
        if (hole := cuts.pop(tuple(point), None)) is not None:
            to_visit += [point, *hole.tolist()[::-1]]
    return _corners(np.array(points)[:, ::-1]) - 0.5


def keyhole_rings(mask: Mask) -> list[Floats]:
    """Rows and columns for each part, which any reader of DICOM contours fills to the same pixels.

    Readers differ on a contour within another. So each hole is joined to the outside by a narrow channel between
    two columns of pixels, which DICOM calls a keyhole.
    """
    if not mask.any():
        return []
    box = scipy.ndimage.find_objects(mask.view(np.uint8))[0]
    cells = _with_seams(mask[box])
    _open_holes(cells)
    corner, found = [side.start for side in box], skimage.measure.find_contours(cells.astype(float), _WITHIN_EDGE)
    return [_corners(ring[:-1]) / 2 - 0.5 + corner for ring in found]


def _cut(padded: Mask, hole: Floats) -> tuple[tuple[float, ...], Floats]:
    """Where the cut ends, and the hole's ring from its top round to its top again."""
    ring = np.roll(hole, -hole[:, 0].argmin(), axis=0)
    row, column = int(ring[0, 0]), int(ring[0, 1])
    outside = row - int(padded[row::-1, column].argmin())
    return (outside + 0.5, column), np.vstack([ring, ring[:1]])


def _with_seams(mask: Mask) -> Mask:
    """Twice as fine: the odd cells are the pixels, and one between them is on if all pixels that it touches are."""
    padded = np.pad(mask, 1).repeat(2, axis=0).repeat(2, axis=1)
    return (padded[:-1, :-1] & padded[1:, :-1] & padded[:-1, 1:] & padded[1:, 1:])[1:-1, 1:-1]


def _open_holes(cells: Mask) -> None:
    """Cut from each hole's first cell, which is on a seam, up to whatever is off above it."""
    labels, _ = scipy.ndimage.label(~cells)
    for label, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), start=1):
        if top := rows.start:
            column = columns.start + int((labels[top, columns] == label).argmax())
            cells[top - int(cells[:top, column][::-1].argmin()) : top, column] = False


def _corners(ring: Floats) -> Floats:
    """Without the points that lie on a straight stretch."""
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    turns = np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) > 1e-9
    return ring[turns | ((before * after).sum(axis=1) < 0)]
