"""A whole frame in one answer, for scripts: the pixels, contours and uncertainty of one picture or slice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import PIL.Image

from raterseg.arrays import Mask
from raterseg.data.dataset import Case, Dataset
from raterseg.data.views import crop_window, displayable, trace
from raterseg.review.images import Opened
from raterseg.review.outlines import POINTS, svg_path
from raterseg.review.pictures import doubt, embedded_jpeg
from raterseg.review.planes import LONGEST_SIDE, Plane
from raterseg.review.predictor import ReviewedModel


@dataclass(frozen=True)
class Wanted:
    outputs: Sequence[int]
    """0 is the consensus, and the variants follow."""
    slice: int | None = None
    uncertainty: bool = False


def frame(model: ReviewedModel, opened: Opened, wanted: Wanted, drawn: tuple[Dataset, Case] | None) -> dict[str, Any]:
    plane, predicted = Plane(opened.image.grid, model.plane), opened.predicted
    index = predicted.most_disputed_slice if wanted.slice is None else min(max(wanted.slice, 0), plane.slices - 1)
    (width, height), scale = plane.size, min(1, LONGEST_SIDE / max(plane.size))
    size = max(round(scale * width), 1), max(round(scale * height), 1)

    preview = predicted.preview(size[::-1], index)
    masks = {number: preview.masks(number) for number in wanted.outputs}
    anywhere = np.any([np.zeros(size[::-1], bool), *(mask.any(axis=0) for mask in masks.values())], axis=0)
    rows, columns = crop_window(anywhere)
    (top, bottom, _), (left, right, _) = rows.indices(size[1]), columns.indices(size[0])
    raters = []
    if drawn:
        data, case = drawn
        for annotation, mask in zip(case.annotations, data.read_masks(case), strict=True):
            raters.append({"rater": annotation.rater, "path": _path(plane.of(mask, index), size)})
    channels = opened.image.values[: 1 if opened.image.grid.dimensions == 3 else None]
    pixels = displayable(np.moveaxis(plane.of(channels, index), 0, -1), model.window(opened.image))
    picture = PIL.Image.fromarray(pixels).resize(size, PIL.Image.Resampling.BILINEAR, reducing_gap=2)
    return {
        "width": size[0],
        "height": size[1],
        "slices": plane.slices if model.is_volumetric else 0,
        "slice": index if model.is_volumetric else None,
        "picture": embedded_jpeg(picture),
        "uncertainty": doubt(preview.uncertainty) if wanted.uncertainty else None,
        "outputs": {number: _path(mask, size) for number, mask in masks.items()},
        "drawn": raters,
        "focus": [left, top, right - left, bottom - top],
    }


def _path(masks: Mask, size: tuple[int, int]) -> str:
    return "".join(svg_path(trace(mask, size, POINTS)) for mask in masks if mask.any())
