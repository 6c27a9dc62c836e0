"""All of a data set's masks, from the most suspicious down."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from raterseg.audit.copies import copied_masks
from raterseg.audit.records import Measurements
from raterseg.audit.results import RankedMask
from raterseg.audit.suspects import SUSPICIOUS, Suspicion, rate_masks
from raterseg.data.dataset import Dataset


def rank_masks(data: Dataset, measurements: Sequence[Measurements], reference: str | None) -> list[RankedMask]:
    """Each mask counts with its worst structure."""
    owners = [(case, mask) for case in data.cases for mask in case.annotations]
    ranked: dict[int, RankedMask] = {}
    for structure, measured in zip(data.structures.names, measurements, strict=True):
        rows = measured.masks
        if not len(rows):
            continue
        scores, suspicions = rate_masks(data, measured, reference)
        copies = copied_masks(data, rows)
        for row, (number, dice) in enumerate(zip(rows["mask"].tolist(), rows["dice"].tolist(), strict=True)):
            case, mask = owners[number]
            found = suspicions.get(row, Suspicion(scores[row], "", ""))
            if reference is not None and mask.rater == reference:
                found = Suspicion(0, "", "")
            elif number in copies:
                # Of a mask and its copy on another image, the one that fits its image less comes first.
                reason = "; ".join(filter(None, [found.reason, copies[number]]))
                found = Suspicion(max(found.score, SUSPICIOUS + found.score / 10), found.kind or "copy", reason)
            if number not in ranked or found.score > ranked[number].score:
                ranked[number] = RankedMask(case, mask, float(found.score), found.kind, found.reason, structure, dice)
    masks = [ranked[number] for number in sorted(ranked)]
    return [masks[index] for index in np.argsort([-mask.score for mask in masks], kind="stable")]


def redo_counts(data: Dataset, ranking: Sequence[RankedMask], reference: str | None) -> dict[str, int]:
    counts = Counter(mask.annotation.rater for mask in ranking if mask.kind)
    return {rater: counts[rater] for rater in data.raters if rater != reference}
