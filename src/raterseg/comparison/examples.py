"""A few test images with every method's contours, cropped alike."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from raterseg.comparison.results import SideBySide
from raterseg.core.arrays import Mask
from raterseg.core.crops import Crop
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.outputs import CONSENSUS
from raterseg.evaluation.sources.outputs import OutputSource
from raterseg.metrics.agreement import mean_pairwise_dice
from raterseg.views import MOST_OUTLINES, background, mask_label, view_of_crops, width_for_objects

DRAWN = "drawn masks"
_EXAMPLES, _CANDIDATES = 3, 24


def side_by_side(data: Dataset, sources: Iterable[tuple[str, OutputSource]]) -> Iterator[SideBySide]:
    """The images are picked by the raters' disagreement, never by a method's results."""
    chosen = _disputed(data)[: 1 if data.dimensions == 3 else _EXAMPLES]
    images = [background(data, case) for case, _ in chosen]
    panels = [{DRAWN: _drawn(data, case, k)} for case, k in chosen]
    shown = data.with_cases(case for case, _ in chosen)
    with_objects: set[int] = set()
    for label, source in sources:
        with_objects |= source.with_objects
        names = (CONSENSUS, *source.variants[:MOST_OUTLINES])
        for (_, structure), panel, outputs in zip(chosen, panels, source.outputs(shown), strict=True):
            if structure in source.structures:
                channel = source.structures.index(structure)
                outline = outputs.objects if structure in source.with_objects else outputs.mask
                panel[label] = [(name, outline(number, channel)) for number, name in enumerate(names)]
    for (case, structure), image, panel in zip(chosen, images, panels, strict=True):
        widest = _widest(data, case, structure) if structure in with_objects else None
        masks = [mask for masks in panel.values() for mask in masks]
        view = view_of_crops(image, masks, pictures=len(panel), widest=widest)
        outlines = iter(view.outlines)
        views = {label: replace(view, outlines=tuple(next(outlines) for _ in masks)) for label, masks in panel.items()}
        yield SideBySide(case.name, data.structures.names[structure], views)


def _drawn(data: Dataset, case: Case, structure: int) -> list[tuple[str, Crop]]:
    [drawn] = data.structure_masks(case, [structure])
    crops = [Crop(each, drawn.box, drawn.shape) for each in (drawn.numbers if data.instances else drawn.masks)]
    return list(zip(map(mask_label, drawn.annotations), crops, strict=True))[:MOST_OUTLINES]


def _widest(data: Dataset, case: Case, structure: int) -> int | None:
    [drawn] = data.structure_masks(case, [structure])
    return width_for_objects(drawn.masks.sum(), sum(numbers.max() for numbers in drawn.numbers), data.dimensions)


def _disputed(data: Dataset) -> list[tuple[Case, int]]:
    """Images with their most disputed structure, the most disputed first."""
    ranked = []
    for case in data.cases[:: len(data) // _CANDIDATES + 1]:
        agreements = [(_agreement(drawn.masks), drawn.structure) for drawn in data.structure_masks(case)]
        ranked.append((*min(agreements), case))
    return [(case, structure) for _, structure, case in sorted(ranked, key=lambda row: row[0])]


def _agreement(masks: Mask) -> float:
    """Of the masks that have a contour to show."""
    visible = masks[np.array([mask.any() for mask in masks])]
    return mean_pairwise_dice(visible) if len(visible) > 1 else 1.0
