"""From a slice's pixels to contours that any reader fills to the same pixels."""

import numpy as np
import scipy

from raterseg.arrays import Floats, Mask

_LEVEL = 0.1
"""Puts a contour 0.05 pixels within the mask's edge, so that readers that round its points stay in the mask too."""


def outlines(mask: Mask) -> list[Floats]:
    """`[n, 2]` rows and columns for each part of the mask.

    Readers differ on a contour within another. So each hole is joined to the outside by a narrow channel between
    two columns of pixels, which DICOM calls a keyhole.
    """
    from skimage.measure import find_contours

    if not mask.any():
        return []
    box = scipy.ndimage.find_objects(mask.view(np.uint8))[0]
    cells = _with_seams(mask[box])
    _open_holes(cells)
    corner = np.array([side.start for side in box])
    return [_corners(ring[:-1]) / 2 - 0.5 + corner for ring in find_contours(cells.astype(float), _LEVEL)]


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
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return ring[np.abs(before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]) > 1e-9]
