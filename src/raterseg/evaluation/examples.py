"""The worst cases of an evaluation, as pictures."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from statistics import fmean

from raterseg.data.dataset import Dataset
from raterseg.data.outputs import CONSENSUS
from raterseg.evaluation.results import WorstCase
from raterseg.evaluation.scoring import ImageScore
from raterseg.evaluation.sources.outputs import OutputSource
from raterseg.views import MOST_OUTLINES, background, mask_label, view_of_crops

_EXAMPLES = 8


def worst_examples(source: OutputSource, data: Dataset, details: dict[str, list[ImageScore]]) -> Iterator[WorstCase]:
    """The structures take turns, or the hardest would fill the page."""
    ranked = sorted((sorted(images, key=_mean_dice) for images in details.values()), key=lambda row: _mean_dice(row[0]))
    worst = [image for image in chain(*zip_longest(*ranked)) if image][:_EXAMPLES]
    examples = {}
    cases = data.with_cases(dict.fromkeys(image.case for image in worst))
    for case, outputs in zip(cases.cases, source.outputs(cases), strict=True):
        behind = background(data, case)
        for image in (image for image in worst if image.case is case):
            [masks] = data.structure_masks(case, [image.structure])
            drawn = list(zip(map(mask_label, masks.annotations[:MOST_OUTLINES]), masks.crops(), strict=False))
            personal = {mask.output for mask in image.masks} - {0}
            relevant = [0, *sorted(personal or range(1, len(outputs.masks)))]
            predicted = [
                ((CONSENSUS, *source.variants)[number], outputs.mask(number, source.structures.index(image.structure)))
                for number in relevant[:MOST_OUTLINES]
            ]
            # A volume is cut where the last mask differs most from the others, which should be the consensus.
            view = view_of_crops(behind, drawn + predicted[::-1])
            examples[image] = WorstCase(
                case.name,
                data.structures.names[image.structure],
                _mean_dice(image),
                replace(view, outlines=view.outlines[: len(drawn)]),
                replace(view, outlines=view.outlines[len(drawn) :][::-1]),
                image.mean_pairwise_dice,
            )
    return (examples[image] for image in worst)


def _mean_dice(image: ImageScore) -> float:
    return fmean(mask.dice for mask in image.masks)
