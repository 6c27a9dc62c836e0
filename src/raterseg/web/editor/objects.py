"""Keeping, dropping, splitting and merging one object. In an edit, the objects are the mask's connected parts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy
import skimage

from raterseg.core.arrays import Array, Mask
from raterseg.core.crops import Crop, box_around
from raterseg.core.errors import RatersegError
from raterseg.core.objects import connected_parts

ObjectTool = Literal["keep", "drop", "split", "merge"]


def parted(numbers: Array) -> Mask:
    """A numbered map as a mask, in which one of any two touching objects gives up a line of pixels."""
    if not numbers.size:
        return numbers > 0
    faces = scipy.ndimage.generate_binary_structure(numbers.ndim, 1)
    return (numbers > 0) & (scipy.ndimage.maximum_filter(numbers, footprint=faces) == numbers)


@dataclass(frozen=True)
class ObjectEdit:
    tool: ObjectTool
    outline: Crop
    """Of the object, as the raters who marked it have it."""
    raters: list[Crop]
    """Their numbered maps, which show where it splits and what it merges with."""

    def __call__(self, mask: Crop) -> tuple[Crop, Crop]:
        """What the mask should be, and where that differs."""
        box = box_around([mask.tight(), *self.raters], mask.shape)
        before, outline = mask.within(box), self.outline.within(box)
        parts = connected_parts(before)
        is_held = 2 * np.count_nonzero(before & outline) > np.count_nonzero(outline)
        if self.tool in ("keep", "drop"):
            others = before & ~np.isin(parts, _mostly_within(parts, outline))
            if self.tool == "drop":
                after = others & ~(outline & is_held)
            else:
                after = before if is_held else others | (outline & ~scipy.ndimage.binary_dilation(others))
        elif (before & outline).any():
            part = parts == np.bincount(parts[before & outline]).argmax()
            raters = [numbers.within(box) for numbers in self.raters]
            after = before & ~part | _split(part, raters) if self.tool == "split" else _merged(parts, part, raters)
        else:
            raise RatersegError(f"The chosen contour has nothing there to {self.tool}. Keep the object first.")
        return Crop(after, box, mask.shape), Crop(after != before, box, mask.shape).tight()


def _mostly_within(numbers: Array, region: Mask) -> Array:
    """The objects that have more than half of their pixels there."""
    sizes = np.bincount(numbers[numbers > 0], minlength=1)
    return np.flatnonzero(2 * np.bincount(numbers[region & (numbers > 0)], minlength=len(sizes)) > sizes)


def _split(part: Mask, raters: list[Array]) -> Mask:
    """As the rater who sees the most objects in it does or, if none sees two, at its waist."""
    numbers, marks = max(((each, _mostly_within(each, part)) for each in raters), key=lambda pair: len(pair[1]))
    box = Crop.of(part).tight().box
    inside, result = part[box], np.zeros_like(part)
    if len(marks) > 1:
        seeds = numbers[box] * np.isin(numbers[box], marks)
        pieces = seeds[*scipy.ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True)]
    else:
        depth = scipy.ndimage.distance_transform_edt(np.pad(inside, 1))[(slice(1, -1),) * part.ndim]
        peaks, count = scipy.ndimage.label(skimage.morphology.h_maxima(depth, 1), np.ones((3,) * part.ndim))
        if count < 2:
            raise RatersegError("Nobody has split this object, and it has no waist. Cut through it with the eraser.")
        pieces = skimage.segmentation.watershed(-depth, peaks, mask=inside)
    result[box] = parted(pieces * inside)
    return result


def _merged(parts: Array, part: Mask, raters: list[Array]) -> Mask:
    """With what the rater who joins the most has in the same object or, if none does, with the nearest."""
    own, mask = parts[part][0], parts > 0
    wholes = [each == np.bincount(each[part & (each > 0)]).argmax() for each in raters if each[part].any()]
    joined = max((np.setdiff1d(_mostly_within(parts, whole), [own]) for whole in wholes), key=len, default=np.zeros(0))
    distance, nearest = scipy.ndimage.distance_transform_edt(~part, return_indices=True)
    if not len(joined):
        if not (mask & ~part).any():
            raise RatersegError("There is no other object to merge it with.")
        joined = parts[mask & ~part][[distance[mask & ~part].argmin()]]
    for number in joined:
        end = np.argwhere(parts == number)[distance[parts == number].argmin()]
        pair, gap = part | (parts == number), int(distance[*end])
        box = box_around([Crop.of(pair).tight()], pair.shape)
        closed = scipy.ndimage.binary_closing(np.pad(pair[box], gap), np.ones((3,) * pair.ndim), gap)
        bridge = closed[(slice(gap, -gap),) * pair.ndim] & (distance[box] <= gap)
        bridge &= scipy.ndimage.distance_transform_edt(parts[box] != number) <= gap
        line = np.array(skimage.draw.line_nd(nearest[:, *end], end, endpoint=True))
        mask[box] |= bridge
        for axis in range(pair.ndim):  # a step along one axis at a time, as parts that meet at a corner are apart
            mask[*line[: axis + 1, 1:], *line[axis + 1 :, :-1]] = True
    return mask
