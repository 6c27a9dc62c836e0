"""The masks that a report shows: the suspicious ones, and the largest disagreements, whoever is at fault."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, repeat, zip_longest
from typing import NamedTuple

import numpy as np

from raterseg.audit.figures import Example, RankedMask
from raterseg.audit.measuring.records import UNNAMED, Measurements, grouped
from raterseg.audit.pictures import shown_masks, widest_view
from raterseg.audit.reference import Reference
from raterseg.audit.suspects.evidence import Judge
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop
from raterseg.data.dataset import Dataset
from raterseg.views import MOST_OUTLINES, MOST_POINTS, View, background, mask_label, view_of_crops

MODEL = "the model"
MOST_SUSPECTS, _DISAGREEMENTS = 200, 8
_IN_FULL_DETAIL = 24
"""More pictures than this share the points of so many, which bounds the size of the page."""
_LARGEST_DICE = 0.95
_FEWEST_FOR_HABIT = 5
_WITHIN_HABIT = 0.1


class _Disagreement(NamedTuple):
    """In the order of their rank."""

    dice: float
    dice_with_all: float
    smallness: float
    structure: int
    case: int
    mask: int
    """Of the two, the one that is further from the rest."""
    other: int
    usual: float
    kind: str
    """Whether the mask marks what the other does not, or leaves it out, or they differ in outline."""


def examples(
    data: Dataset,
    ranking: Sequence[RankedMask],
    measurements: Sequence[Measurements],
    reference: Reference,
    judge: Judge | None,
) -> Iterator[Example]:
    suspicious = _pictured(ranking, data)
    shown = {(mask.case, mask.structure) for mask in suspicious}
    candidates = (
        found
        for structure, measured in enumerate(measurements)
        for found in _disagreements(measured, structure, reference)
        if (data.cases[found.case], data.structures.names[structure]) not in shown
    )
    largest, annotations = _of_each_kind(sorted(candidates)), data.annotations
    image_of = lru_cache(1)(partial(background, data))  # one scan may hold all the examples
    points = MOST_POINTS * _IN_FULL_DETAIL // max(len(suspicious) + len(largest), _IN_FULL_DETAIL)

    def view(ranked: RankedMask, predicted: Mask | None = None) -> View:
        structure = data.structures.names.index(ranked.structure)
        [drawn] = data.structure_masks(ranked.case, [structure])
        masks = dict(zip(drawn.annotations, shown_masks(data, drawn), strict=True))
        flagged, model = (
            masks.pop(ranked.annotation),
            [] if predicted is None else [(MODEL, Crop.of(predicted).tight())],
        )
        contours = [*[*model, *masks.values()][: MOST_OUTLINES - 1], flagged]
        widest = widest_view(data, measurements[structure])
        # A missed part may lie on slices where the mask has nothing.
        return view_of_crops(image_of(ranked.case), contours, 1, ranked.kind != "missed", widest, points)

    predictions = judge.predict([ranked.case for ranked in suspicious]) if judge else repeat({})
    for ranked, probabilities in zip(suspicious, predictions, strict=False):
        is_judged = not math.isnan(ranked.model_dice)
        predicted = probabilities[data.structures.names.index(ranked.structure)] > 0.5 if is_judged else None
        yield Example(ranked, view(ranked, predicted))
    by_mask = {ranked.annotation: ranked for ranked in ranking}
    for found in largest:
        structure = data.structures.names[found.structure]
        ranked = replace(by_mask[annotations[found.mask]], structure=structure, dice=found.dice_with_all)
        yield Example(ranked, view(ranked), _described(found, data, measurements[found.structure].masks))


def _pictured(ranking: Sequence[RankedMask], data: Dataset) -> list[RankedMask]:
    """The suspects; of very many, the worst of each kind. Copies share a picture, as do an image's only two masks."""
    kept: dict[object, RankedMask] = {}
    kinds = defaultdict(list)
    for ranked in (ranked for ranked in ranking if ranked.kind):
        masks = data.annotated(ranked.case)[:, data.structures.names.index(ranked.structure)].sum()
        subject = (ranked.case, ranked.structure) if masks == 2 else ranked.case if ranked.kind == "copy" else ranked
        if kept.setdefault(subject, ranked) is ranked:
            kinds[ranked.kind].append(ranked)
    chosen = set([ranked for ranked in chain(*zip_longest(*kinds.values())) if ranked][:MOST_SUSPECTS])
    return [ranked for ranked in kept.values() if ranked in chosen]


def _disagreements(measured: Measurements, structure: int, reference: Reference) -> Iterator[_Disagreement]:
    """Each image's worst pair, unless those two raters always differ that much."""
    pairs, masks = measured.pairs, measured.masks
    if not len(pairs):
        return
    first, second = (masks[masks["mask"].searchsorted(pairs[side])] for side in ("first", "second"))
    usual = _usual_dice(pairs)
    kept = (pairs["dice"] < _LARGEST_DICE) & ~(pairs["dice"] > usual - _WITHIN_HABIT) & ~np.isnan(first["dice"])
    if reference.raters:
        kept = (pairs["dice"] < _LARGEST_DICE) & np.not_equal(
            *np.isin([first["rater"], second["rater"]], reference.numbers)
        )
    is_first = np.isnan(second["dice"]) | (first["dice"] < second["dice"])
    is_first |= (first["dice"] == second["dice"]) & (first["area"] > second["area"])
    odd, other = np.where(is_first, first, second), np.where(is_first, second, first)
    smallness = -np.maximum(odd["area"], other["area"])
    order = np.flatnonzero(kept)[np.lexsort([smallness[kept], odd["dice"][kept], pairs["dice"][kept]])]
    for row in order[np.unique(pairs["case"][order], return_index=True)[1]]:
        kind = "left out" if not odd["area"][row] else "outline" if other["area"][row] else "marked"
        rank = pairs["dice"][row], odd["dice"][row], smallness[row]
        yield _Disagreement(
            *rank, structure, pairs["case"][row], odd["mask"][row], other["mask"][row], usual[row], kind
        )


def _usual_dice(pairs: Array) -> Floats:
    """The median of each pair's two raters; NaN if they are unnamed or share few images."""
    usual = {
        raters: np.median(rows["dice"])
        for raters, rows in grouped(
            pairs[["case", "first_rater", "second_rater", "dice"]], "first_rater", "second_rater"
        )
        if UNNAMED not in raters and len(np.unique(rows["case"])) >= _FEWEST_FOR_HABIT
    }
    return np.array([usual.get(raters, np.nan) for raters in pairs[["first_rater", "second_rater"]].tolist()])


def _of_each_kind(ranked: list[_Disagreement]) -> list[_Disagreement]:
    """Those about presence all have a Dice of 0, and would crowd out those about the outline."""
    kinds = ([found for found in ranked if found.kind == kind] for kind in ("marked", "outline", "left out"))
    return sorted([found for found in chain(*zip_longest(*kinds)) if found][:_DISAGREEMENTS])


def _described(found: _Disagreement, data: Dataset, masks: Array) -> str:
    if found.kind != "outline":
        areas = masks["area"][masks["case"] == found.case]
        drawn = int(np.count_nonzero(areas))
        only = "only " if found.kind == "marked" else ""
        return f"{only}{drawn} of the {len(areas)} masks mark{'s' * (drawn == 1)} something here"
    usual = "" if np.isnan(found.usual) else f", where these two raters usually have {found.usual:.2f}"
    return f"Dice {found.dice:.2f} with {mask_label(data.annotations[found.other])}{usual}"
