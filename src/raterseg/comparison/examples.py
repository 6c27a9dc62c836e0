"""A few test images with every method's contours, cropped alike."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from raterseg.arrays import Mask
from raterseg.comparison.results import SideBySide
from raterseg.data.dataset import Case, Dataset
from raterseg.data.outputs import CONSENSUS
from raterseg.data.views import MOST_OUTLINES, background, make_view
from raterseg.evaluation.outputs import OutputSource
from raterseg.metrics.agreement import mean_pairwise_dice

DRAWN = "drawn masks"
_EXAMPLES, _CANDIDATES = 3, 24


def side_by_side(data: Dataset, sources: Iterable[tuple[str, OutputSource]]) -> Iterator[SideBySide]:
    """The images are picked by the raters' disagreement, never by a method's results."""
    chosen = _disputed(data)[: 1 if data.dimensions == 3 else _EXAMPLES]
    images = [background(data, case) for case, _ in chosen]
    panels = [{DRAWN: list(data.labelled_masks(case, k).values())[:MOST_OUTLINES]} for case, k in chosen]
    shown = data.with_cases(case for case, _ in chosen)
    for label, source in sources:
        names = (CONSENSUS, *source.variants[:MOST_OUTLINES])
        for (_, structure), panel, outputs in zip(chosen, panels, source.outputs(shown), strict=True):
            if structure in source.structures:
                panel[label] = list(
                    zip(names, outputs.masks[:, source.structures.index(structure)].copy(), strict=False)
                )
    for (case, structure), image, panel in zip(chosen, images, panels, strict=True):
        view = make_view(image, [mask for masks in panel.values() for mask in masks], pictures=len(panel))
        outlines = iter(view.outlines)
        views = {label: replace(view, outlines=tuple(next(outlines) for _ in masks)) for label, masks in panel.items()}
        yield SideBySide(case.name, data.structures.names[structure], views)


def _disputed(data: Dataset) -> list[tuple[Case, int]]:
    """Images with their most disputed structure, the most disputed first."""
    ranked = []
    for case in data.cases[:: len(data) // _CANDIDATES + 1]:
        masks, annotated = data.read_masks(case), data.annotated(case)
        agreements = [(_agreement(masks[present, k]), k) for k, present in enumerate(annotated.T) if present.any()]
        ranked.append((*min(agreements), case))
    return [(case, structure) for _, structure, case in sorted(ranked, key=lambda row: row[0])]


def _agreement(masks: Mask) -> float:
    """Of the masks that have a contour to show."""
    visible = masks[np.array([mask.any() for mask in masks])]
    return mean_pairwise_dice(visible) if len(visible) > 1 else 1.0
