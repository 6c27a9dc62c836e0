"""All of a data set's masks, from the most suspicious down."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from raterseg.audit.figures import RankedMask
from raterseg.audit.measuring.records import UNNAMED, Measurements
from raterseg.audit.reference import Reference
from raterseg.audit.suspects.against_model import model_scores, weighed
from raterseg.audit.suspects.among_raters import SUSPICIOUS, Suspicion, rate_masks
from raterseg.audit.suspects.copies import copied_masks
from raterseg.audit.suspects.evidence import dice_with_model
from raterseg.audit.suspects.peers import against_peers
from raterseg.core.arrays import Array
from raterseg.data.dataset import Dataset


def rank_masks(
    data: Dataset, measurements: Sequence[Measurements], reference: Reference, evidence: Mapping[int, Array]
) -> list[RankedMask]:
    """Each mask counts with its worst structure. `evidence` is a model's, on the structures that it may judge."""
    owners = [(case, mask) for case in data.cases for mask in case.annotations]
    ranked: dict[int, RankedMask] = {}
    for index, (structure, measured) in enumerate(zip(data.structures.names, measurements, strict=True)):
        rows = measured.masks
        if not len(rows):
            continue
        peers = against_peers(measured, reference)
        scores, suspicions = rate_masks(data, rows, peers, reference)
        with_others = np.where(np.isnan(peers.dice + rows["dice"]), rows["dice"], peers.dice)
        verdicts = [suspicions.get(row, Suspicion(score, "", "")) for row, score in enumerate(scores.tolist())]
        by_model = [(math.nan, math.nan, False)] * len(rows)
        if (judged := evidence.get(index)) is not None:
            # Against a reference, a habit is no excuse.
            scores = model_scores(judged, np.full(len(rows), UNNAMED) if reference else rows["rater"])
            verdicts = weighed(data, rows, judged, scores, verdicts, reference)
            figures = dice_with_model(judged), scores, judged["seen"] > 0
            by_model = list(zip(*(column.tolist() for column in figures), strict=True))
        copies = copied_masks(data, measured)
        for row, (number, dice) in enumerate(zip(rows["mask"].tolist(), with_others.tolist(), strict=True)):
            case, mask = owners[number]
            found = verdicts[row]
            if mask.rater in reference.raters:
                found = Suspicion(0, "", "")
            elif number in copies:
                # Of a mask and its copy on another image, the one that fits its image less comes first.
                reason = "; ".join(filter(None, [found.reason, copies[number]]))
                found = Suspicion(max(found.score, SUSPICIOUS + found.score / 10), found.kind or "copy", reason)
            if number not in ranked or found.score > ranked[number].score:
                ranked[number] = RankedMask(
                    case, mask, float(found.score), found.kind, found.reason, structure, dice, *by_model[row]
                )
    masks = [ranked[number] for number in sorted(ranked)]
    return [masks[index] for index in np.argsort([-mask.score for mask in masks], kind="stable")]


def barely_checked(ranking: Sequence[RankedMask], reference: Reference) -> int:
    """The masks with nothing to be compared with. A model that trained on a mask's image does not count."""
    return sum(
        math.isnan(mask.dice) and (math.isnan(mask.model_dice) or mask.is_seen)
        for mask in ranking
        if mask.annotation.rater not in reference.raters
    )


def redo_counts(data: Dataset, ranking: Sequence[RankedMask], reference: Reference) -> dict[str, int]:
    counts = Counter(mask.annotation.rater for mask in ranking if mask.kind)
    return {rater: counts[rater] for rater in data.raters if rater not in reference.raters}
