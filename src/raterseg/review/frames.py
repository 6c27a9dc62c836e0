"""What the page shows of one picture, or one slice: pixels, contours and the uncertainty."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from raterseg.arrays import Array, Mask, some_values
from raterseg.data.dataset import Case, Dataset
from raterseg.data.views import crop_window, displayable, trace
from raterseg.model.model import Model
from raterseg.report.figures import svg_path
from raterseg.review.images import Opened

_LONGEST_SIDE = 1280
_POINTS = 30_000
_DOUBT_COLOUR = (255, 80, 200)


@dataclass(frozen=True)
class Wanted:
    outputs: Sequence[int]
    """0 is the consensus, and the variants follow."""
    place: int | None = None
    uncertainty: bool = False


def frame(model: Model, opened: Opened, wanted: Wanted, drawn: tuple[Dataset, Case] | None) -> dict[str, Any]:
    grid, preprocessor = opened.image.grid, model.card.preprocessing
    stack = np.moveaxis(grid.slices(opened.image.values, preprocessor.plane), 0, -1)
    _, down, across = grid.slice_spacing(preprocessor.plane)
    index = opened.prediction.most_disputed_slice if wanted.place is None else min(max(wanted.place, 0), len(stack) - 1)
    image, stretch, window = stack[index], down / across, preprocessor.intensities
    limits = None if isinstance(window, str) else window
    if window == "percentiles":
        limits = tuple(np.percentile(some_values(opened.image.values), [0.5, 99.5]))
    height, width = image.shape[0] * stretch, image.shape[1]
    scale = min(1, _LONGEST_SIDE / max(height, width))
    size = max(round(scale * width), 1), max(round(scale * height), 1)

    preview = opened.prediction.preview(size[::-1], index)
    masks = {number: preview.masks(model.card.outputs[number]) for number in wanted.outputs}
    rows, columns = crop_window(
        np.any([np.zeros(size[::-1], bool), *(own.any(axis=0) for own in masks.values())], axis=0)
    )
    (top, bottom, _), (left, right, _) = rows.indices(size[1]), columns.indices(size[0])
    by_raters = []
    if drawn:
        data, case = drawn
        for mask, own in zip(case.annotations, data.read_masks(case), strict=True):
            by_raters.append({"rater": mask.rater, "path": _path(grid.slices(own, preprocessor.plane)[:, index], size)})
    picture = Image.fromarray(displayable(image, limits)).resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    return {
        "width": size[0],
        "height": size[1],
        "slices": len(stack) if model.is_volumetric else 0,
        "slice": index if model.is_volumetric else None,
        "picture": _embedded(picture, "jpeg", quality=95, subsampling=0),
        "uncertainty": _embedded(_doubt(preview.uncertainty), "png", compress_level=1) if wanted.uncertainty else None,
        "outputs": {number: _path(own, size) for number, own in masks.items()},
        "drawn": by_raters,
        "focus": [left, top, right - left, bottom - top],
    }


def _path(masks: Mask, size: tuple[int, int]) -> str:
    return "".join(svg_path(trace(mask, size, _POINTS)) for mask in masks if mask.any())


def _doubt(bits: Array) -> Image.Image:
    picture = Image.new("RGBA", bits.shape[::-1], _DOUBT_COLOUR)
    picture.putalpha(Image.fromarray((150 * bits).astype(np.uint8)))
    return picture


def _embedded(picture: Image.Image, kind: str, **options: Any) -> str:
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
