"""Choosing the preprocessor from the data: the smallest input that keeps the structures, whole if possible."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import mode

import numpy as np
import torch

from raterseg.core.crops import Crop, whole_box
from raterseg.core.errors import RatersegError
from raterseg.core.grids import Grid
from raterseg.data.dataset import Dataset
from raterseg.metrics.overlap import dice
from raterseg.model.intensities import Intensities
from raterseg.model.preprocessor import Preprocessor, resize
from raterseg.model.settings import SIZE_STEP
from raterseg.training.plan.drawings import Drawings
from raterseg.training.plan.windows import choose_windows

SURVIVES = 0.95
"""The Dice that masks must keep when shrunk and enlarged again."""
_SIZES = {False: (128, 192, 256), True: (256, 384, 512)}
_PATCH_SCALES = (0.125, 0.25, 0.5, 1.0)
_VOLUMES_TRIED, _SLICES_TRIED = 12, 8
_OTHER_UNITS = 30
"""More than exposure explains, or 12 bits stored in 16."""


def for_a_2d_network(
    base: Preprocessor,
    drawings: Drawings,
    data: Dataset,
    size: int | None,
    patches: bool | None,
    accelerated: bool,
    square: bool = False,
) -> Preprocessor:
    """With `square`, pictures are resized to `size` along both sides. The cache adds the intensities' statistics."""

    def sized(rows: int, columns: int, scale: float | None) -> Preprocessor:
        return replace(base, input_shape=(rows, columns), patch_scale=scale)

    if square and size and not (patches or base.spacing):
        return sized(size, size, None)
    rows, columns = np.median([base.extent(case.grid) for case in data.cases], axis=0)
    longest = max(rows, columns)
    sizes = [size] if size else sorted({min(side, _holding(math.ceil(longest))) for side in _SIZES[accelerated]})
    if base.spacing:  # resizing each slice to one shape would undo the common spacing
        scales = [min(float(side / longest), 1.0) for side in sizes]
        whole = [sized(_holding(scale * rows), _holding(scale * columns), scale) for scale in scales]
    else:
        whole = [sized(_rounded(side * rows / longest), _rounded(side * columns / longest), None) for side in sizes]
    cut = [sized(sizes[0], sizes[0], scale) for scale in _PATCH_SCALES if scale * longest > sizes[0] or scale == 1]
    candidates = ([] if patches else whole) + ([] if patches is False else cut)
    return first_that_keeps(drawings, candidates)


def first_that_keeps(drawings: Drawings, candidates: list[Preprocessor]) -> Preprocessor:
    """The first in which the masks of every structure survive shrinking and enlarging, or else the last."""

    def keeps_all(candidate: Preprocessor) -> bool:
        scores = defaultdict(list)
        for case, crops in drawings.items():
            for structure, mask in crops.items():
                scores[structure].append(_survival(mask, case.grid, candidate))
        return all(np.mean(each) >= SURVIVES for each in scores.values())

    return next(filter(keeps_all, candidates[:-1]), candidates[-1])


def for_the_images(data: Dataset) -> Preprocessor:
    """Without a size yet. Volumes are sliced in the plane that most were acquired in, at their median spacing."""
    channels, apply_exif = max(case.channels for case in data.cases), data.reader.apply_exif
    depths: tuple[Intensities, ...] = tuple("bit-depth" for _ in range(channels))
    base = Preprocessor(
        2, channels, apply_exif, 0, None, 0, depths, (SIZE_STEP, SIZE_STEP), None, (), (), 0, data.channel_names
    )
    if data.dimensions == 2:
        return base
    plane = mode(case.grid.plane for case in data.cases)
    spacing = np.median([case.grid.slice_spacing(plane) for case in data.cases], axis=0).round(4).clip(1e-4).tolist()
    windows = choose_windows(data, base)
    return replace(base, dimensions=3, plane=plane, spacing=tuple(spacing), neighbours=1, intensities=windows)


def check_units(data: Dataset, preprocessor: Preprocessor) -> None:
    """Refuse pictures of several number types whose values, as the network gets them, are on different scales."""
    by_type = defaultdict(list)
    for case in data.cases:
        by_type[case.dtype].append(case)
    if len(by_type) == 1 or preprocessor.is_windowed:
        return
    peaks = {
        kind: max(float(preprocessor.stack(data.read_image(case)).abs().max()) for case in cases[:_VOLUMES_TRIED])
        for kind, cases in by_type.items()
    }
    dim, *_, bright = sorted(peaks, key=peaks.__getitem__)
    if peaks[bright] > _OTHER_UNITS * peaks[dim] > 0:
        raise RatersegError(
            f"{data.origin}: its images are in different units. The {dim} ones, such as {by_type[dim][0].name}, reach "
            f"{peaks[dim]:.3g}, and the {bright} ones, such as {by_type[bright][0].name}, reach {peaks[bright]:.3g}, "
            "after 8 and 16 bits are scaled to 1. Save them all with one type and scale."
        )


def _survival(mask: Crop, grid: Grid, candidate: Preprocessor) -> float:
    plane, (span, *_) = candidate.plane, grid.box_in_slices(mask.box, candidate.plane)
    drawn = span.start + np.flatnonzero(grid.slices(mask.values, plane).any(axis=(1, 2)))
    chosen, within = drawn[:: len(drawn) // _SLICES_TRIED + 1].tolist(), whole_box(grid.slice_shape(plane)[1:])
    boxes = (grid.stored_box((slice(index, index + 1), *within), plane) for index in chosen)
    tried = np.concatenate([grid.slices(mask.within(box), plane) for box in boxes])
    small = resize(torch.from_numpy(np.array(tried, np.float32, order="C")), candidate.working_shape(grid)[1:]) > 0.5
    return dice(resize(small.float(), tried.shape[1:]).numpy() > 0.5, tried)


def _rounded(side: float) -> int:
    return max(1, round(side / SIZE_STEP)) * SIZE_STEP


def _holding(side: float) -> int:
    return max(2, math.ceil(round(side) / SIZE_STEP)) * SIZE_STEP
