"""A typical case of an evaluation and its worst ones, as pictures."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from statistics import fmean

from raterseg.core.crops import Crop
from raterseg.core.image import Image
from raterseg.data.dataset import Dataset
from raterseg.data.outputs import CONSENSUS
from raterseg.evaluation.results import Example, StructureScores
from raterseg.evaluation.scoring import DICE, ImageScore
from raterseg.evaluation.sources.outputs import Outputs, OutputSource
from raterseg.views import MOST_OUTLINES, background, mask_label, view_of_crops, width_for_objects

_WORST = 8


def pick_examples(
    source: OutputSource,
    data: Dataset,
    details: Mapping[str, list[ImageScore]],
    structures: Mapping[str, StructureScores],
) -> Iterator[Example]:
    """The median image of the hardest structure, and then the worst. The structures take turns among those."""
    measures = {data.structures.names.index(name): scores.main_measure for name, scores in structures.items()}
    gaps: dict[ImageScore, tuple[float, float]] = {}
    for images in details.values():
        gaps |= _gaps(images, measures[images[0].structure])
    ranked = sorted((sorted(images, key=gaps.__getitem__) for images in details.values()), key=lambda row: gaps[row[0]])
    hardest = min(ranked, key=lambda row: fmean(_scores(image, measures[image.structure])[0] for image in row))
    visible = [image for image in hardest if any(mask.area for mask in image.masks)] or hardest
    chosen = [visible[(len(visible) - 1) // 2], *[image for image in chain(*zip_longest(*ranked)) if image][:_WORST]]
    examples: dict[ImageScore, Example] = {}
    cases = data.with_cases(dict.fromkeys(image.case for image in chosen))
    for case, outputs in zip(cases.cases, source.outputs(cases), strict=True):
        draw = partial(_example, data, source, outputs, background(data, case))
        examples |= {image: draw(image, measures[image.structure]) for image in set(chosen) if image.case is case}
    return (examples[image] for image in chosen)


def _gaps(images: list[ImageScore], measure: str) -> dict[ImageScore, tuple[float, float]]:
    """How far each falls short of the raters' own score, and then its score. Where they disagree, a low one is fair."""
    scores = {image: _scores(image, measure) for image in images}
    usual = fmean([peers for _, peers in scores.values() if not math.isnan(peers)] or [1])
    return {
        image: (min(own - (usual if math.isnan(peers) else peers), 0), own) for image, (own, peers) in scores.items()
    }


def _scores(image: ImageScore, measure: str) -> tuple[float, float]:
    """Of the outputs, and of the raters with each other."""
    matches = [mask.matches[measure] for mask in image.masks]
    return fmean(match.own for match in matches), fmean(match.peers for match in matches)


def _example(
    data: Dataset, source: OutputSource, outputs: Outputs, behind: Image, image: ImageScore, measure: str
) -> Example:
    [masks], channel = data.structure_masks(image.case, [image.structure]), source.structures.index(image.structure)
    crops = [Crop(each, masks.box, masks.shape) for each in (masks.masks if measure == DICE else masks.numbers)]
    drawn = list(zip(map(mask_label, masks.annotations[:MOST_OUTLINES]), crops, strict=False))
    personal = {mask.output for mask in image.masks} - {0}
    shown = [0, *sorted(personal or range(1, len(outputs.masks)))][:MOST_OUTLINES]
    outline = outputs.mask if measure == DICE else outputs.objects
    predicted = [((CONSENSUS, *source.variants)[number], outline(number, channel)) for number in shown]
    # A volume is cut where the last mask differs most from the others, which should be the consensus.
    area, count = sum(mask.area for mask in image.masks), sum(mask.count for mask in image.masks)
    widest = None if measure == DICE else width_for_objects(area, count, data.dimensions)
    view = view_of_crops(behind, drawn + predicted[::-1], widest=widest)
    own, peers = _scores(image, measure)
    return Example(
        image.case.name,
        data.structures.names[image.structure],
        own,
        replace(view, outlines=view.outlines[: len(drawn)]),
        replace(view, outlines=view.outlines[len(drawn) :][::-1]),
        peers,
    )
