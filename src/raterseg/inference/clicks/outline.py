"""From a prompt on one picture or slice to a mask. Nothing is kept between clicks but the encodings."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from threading import Lock

import numpy as np
import torch
from scipy import ndimage

from raterseg.core.arrays import Array, Box, Floats, Mask, Shape
from raterseg.core.crops import Crop, box_shape, whole_box
from raterseg.core.digest import pixel_digest
from raterseg.inference.clicks import sam
from raterseg.inference.clicks.prompts import Point
from raterseg.inference.clicks.prompts import Prompt as Prompt
from raterseg.views import displayable

_ROOM = 3
"""A window is at least this many times as wide as its object."""
_SMALLEST_WINDOW = 48
_KEPT_ENCODINGS = 32  # 4 MB each
_SURE = 8.0
"""The logit with which an existing contour is shown to SAM."""
_REACH = 0.05
"""How far a click that SAM overrules still acts, as a share of the window."""
_ERROR_DEPTH = 3
"""A click moves an existing contour by at most this many times its distance from it."""
_PASSES = 2


def outline(picture: Array, prompt: Prompt, start: Mask | None = None) -> Mask:
    """The mask `[H, W]` of a picture `[H, W, C]` after the prompt, which holds all clicks made since `start`.

    A box replaces the object under it. Clicks change a contour only where they are. Other objects stay.
    """
    if start is None or not start.any():
        return _new_object(picture, prompt)
    objects, _ = ndimage.label(start)
    if prompt.box:
        return _replaced(objects, _new_object(picture, prompt), prompt)
    boxes = ndimage.find_objects(objects)
    owners = [_owner(objects, boxes, point) for point in prompt.inside]
    mask = start.copy()
    missed = [owner for point, owner in zip(prompt.inside, owners, strict=True) if not start[point]]
    for number in {*missed, *(int(objects[point]) for point in prompt.outside if start[point])}:
        own = replace(
            prompt, inside=tuple(p for p, owner in zip(prompt.inside, owners, strict=True) if owner == number)
        )
        if number:
            old = objects == number
            mask = mask & ~old | _corrected(picture, own, old)
        else:
            mask |= _new_object(picture, own)
    return mask


def encode_ahead(picture: Array) -> None:
    """Spare the first click the wait, unless its object is small enough to get a window of its own."""
    _encoding(picture, whole_box(picture.shape[:2]))


def _new_object(picture: Array, prompt: Prompt) -> Mask:
    shape = picture.shape[:2]
    if prompt.box:
        return _decoded(picture, _window(shape, _corners(prompt.spans, prompt.inside)), prompt)
    if not prompt.inside:
        return np.zeros(shape, bool)
    # Clicks do not tell the object's size, so a look at the whole picture comes first.
    rough = _decoded(picture, whole_box(shape), prompt)
    window = _window(shape, _corners(Crop.of(rough).tight().box, prompt.inside))
    return rough if window == whole_box(shape) else _decoded(picture, window, prompt)


def _replaced(objects: Array, new: Mask, prompt: Prompt) -> Mask:
    """The objects that the new one overlaps go. Of one that runs on far beyond the box, only the part in it does."""
    in_box = np.zeros_like(new)
    in_box[prompt.spans] = True
    sizes = np.bincount(objects.ravel())
    is_under = np.bincount(objects[new], minlength=len(sizes)) > 0
    is_boxed = 3 * np.bincount(objects[in_box], minlength=len(sizes)) >= sizes
    mask = new | (objects > 0) & ~(is_under[objects] & (is_boxed[objects] | in_box))
    return mask & ~_parts_at(mask & ~new, prompt.outside)


def _owner(objects: Array, boxes: list[Box], point: Point) -> int:
    """The object that a click inside extends: the nearest, if it is nearer than its own radius. Else 0."""
    if objects[point]:
        return int(objects[point])
    filled = np.argwhere(objects)
    distances = np.linalg.norm(filled - point, axis=1)
    number = int(objects[*filled[distances.argmin()]])
    return number if 2 * distances.min() <= max(box_shape(boxes[number - 1])) else 0


def _corrected(picture: Array, prompt: Prompt, old: Mask) -> Mask:
    """Of all that SAM would change in this object, the parts that were clicked. A click in its middle can remove it."""
    extent = Crop.of(old).tight()
    depth = _depth(extent.values)
    core = np.add(np.unravel_index(depth.argmax(), depth.shape), [span.start for span in extent.box])
    is_denied = any(2 * np.hypot(*(core - point)) < depth.max() for point in prompt.outside)
    if not (inside := prompt.inside + (tuple(core.tolist()),) * (not is_denied)):
        return np.zeros_like(old)
    first, last = np.array(_corners(extent.box, ()))
    beyond = (2 * np.array(inside) - np.clip(inside, first, last - 1)).clip(0, np.subtract(old.shape, 1))
    box = _corners(extent.box, beyond)  # a click lies in the middle of what is missing
    window = _window(old.shape, box)
    new = _decoded(picture, window, Prompt(box, inside, prompt.outside), old)[window]
    before, mask = old[window], old.copy()
    distance = np.where(before, _depth(before), _depth(~before, beyond=True))
    rows, columns = np.ogrid[: before.shape[0], : before.shape[1]]
    sides = _seen(prompt.inside, window), _seen(prompt.outside, window)
    for row, column, opposed in [(*point, others) for own, others in (sides, sides[::-1]) for point in own.tolist()]:
        reach, away = _ERROR_DEPTH * distance[row, column] + 1, np.hypot(rows - row, columns - column)
        is_near = (distance <= reach) & (away <= 2 * reach)
        for other in opposed:  # or two clicks could undo each other for ever
            is_near &= away < np.hypot(rows - other[0], columns - other[1])
        changed = _parts_at(is_near & (new != before) & (before == before[row, column]), ((int(row), int(column)),))
        mask[window][changed] = new[changed]
    return mask


def _parts_at(mask: Mask, points: tuple[Point, ...]) -> Mask:
    parts, _ = ndimage.label(mask)
    return np.isin(parts, [parts[point] for point in points if mask[point]])


def _depth(mask: Mask, beyond: bool = False) -> Floats:
    return ndimage.distance_transform_edt(np.pad(mask, 1, constant_values=beyond))[1:-1, 1:-1]


def _corners(extent: Box, inside: tuple[Point, ...] | Array) -> tuple[Point, Point]:
    """Of the box that holds the extent and the clicks."""
    points = np.array([[span.start for span in extent], [span.stop - 1 for span in extent], *inside])
    return tuple(points.min(axis=0).tolist()), tuple((points.max(axis=0) + 1).tolist())


def _seen(points: tuple[Point, ...], window: Box) -> Array:
    """Those in the window, counted from its corner."""
    moved = np.array(points, int).reshape(-1, 2) - [span.start for span in window]
    return moved[((moved >= 0) & (moved < box_shape(window))).all(axis=1)]


def _window(shape: Shape, corners: tuple[Point, Point]) -> Box:
    """Windows come in halving sizes and at few places, so that further clicks and neighbours share an encoding."""
    first, last = np.array(corners)
    side = max(shape)
    while side // 2 >= max(_ROOM * (last - first).max(), _SMALLEST_WINDOW):
        side //= 2
    step = max(side // 4, 1)
    starts = (np.round((first + last - side) / 2 / step) * step).astype(int)
    starts = starts.clip(0, np.maximum(np.subtract(shape, side), 0)).tolist()
    return tuple(slice(start, min(start + side, length)) for start, length in zip(starts, shape, strict=True))


def _decoded(picture: Array, window: Box, prompt: Prompt, old: Mask | None = None) -> Mask:
    origin, size = np.array([span.start for span in window]), box_shape(window)
    points = _seen(prompt.inside + prompt.outside, window)
    is_inside = np.arange(len(points)) < len(prompt.inside)
    box = None if prompt.box is None else (np.array(prompt.box) - origin) / size
    encoding = _encoding(picture, window)
    logits = None if old is None else torch.from_numpy(np.where(old[window], _SURE, -_SURE)).float()
    for _ in range(_PASSES):  # SAM was trained to improve on its own last answer
        logits = sam.load_sam().decode(encoding, box, (points + 0.5) / size, is_inside.tolist(), logits)
    assert logits is not None
    obeyed = _obeying(sam.resized(logits[None], size)[0].numpy(), points, is_inside)
    return Crop(obeyed, window, picture.shape[:2]).whole()


def _obeying(logits: Floats, points: Array, is_inside: Mask) -> Mask:
    """SAM takes a click as a hint. Where it overrules one, its logits are bent until the contour passes the click."""
    rows, columns = np.ogrid[: logits.shape[0], : logits.shape[1]]
    for (row, column), wanted in zip(points, is_inside, strict=True):
        if (logits[row, column] > 0) != wanted:
            squares = (rows - row) ** 2 + (columns - column) ** 2
            limit = max(_REACH * max(logits.shape), 1) ** 2
            reach = squares[(logits > 0) == wanted].min(initial=int(limit))
            lift = (1 if wanted else -1) - 2 * logits[row, column]
            logits = logits + lift * np.exp(-squares / (2 * reach))
    mask = logits > 0
    mask[*points.T] = is_inside
    return mask


def _encoding(picture: Array, window: Box) -> sam.Encoding:
    shown = displayable(picture[window])
    network, slot = sam.load_sam(), _slot(pixel_digest(shown))
    with slot.lock:  # a click waits for the encoding that is under way
        slot.encoding = slot.encoding or network.encode(shown)
        return slot.encoding


@dataclass
class _Slot:
    lock: Lock = field(default_factory=Lock)
    encoding: sam.Encoding = field(default_factory=list)


@lru_cache(_KEPT_ENCODINGS)
def _slot(digest: str) -> _Slot:
    return _Slot()
