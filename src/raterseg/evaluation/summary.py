"""From the scores of single images to those of a data set."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter, mul
from statistics import fmean
from typing import Any

from raterseg.core.names import natural_order
from raterseg.evaluation.measuring import Measured, measurement_scores
from raterseg.evaluation.rater_range import rater_range
from raterseg.evaluation.results import RaterScores, StructureScores, StyleScores
from raterseg.evaluation.scoring import COUNT_ERROR, DICE, OBJECT_F1, PANOPTIC_QUALITY, ImageScore, MaskScore
from raterseg.metrics.intervals import ANY, SHARE, SIZE, Bounds, Estimate, estimate_mean

_PER_IMAGE = {
    **dict.fromkeys(("mean_voting", "dice_match", "dice_match_of_samples"), SHARE),
    **dict.fromkeys(("mean_pairwise_dice", "fleiss_kappa", "cohen_kappa"), SHARE),
    **dict.fromkeys(("ged", "ged_of_empty_outputs", "ged_of_samples", "edge_of_samples", "brier", "ece"), SIZE),
}
"""With their bounds."""

Drawings = Sequence[tuple[ImageScore, MaskScore]]


def summarise(
    images: list[ImageScore], styles: StyleScores | None, measured: dict[str, list[Measured]], has_objects: bool
) -> StructureScores:
    drawings = [(image, mask) for image in images for mask in image.masks]
    by_rater: dict[str, list[tuple[ImageScore, MaskScore]]] = defaultdict(list)
    for image, mask in drawings:
        by_rater[mask.annotation.rater or ""].append((image, mask))
    # Unnamed masks are no rater, so they make the mean over raters only where there is nothing else.
    named = [(image, mask) for image, mask in drawings if mask.annotation.rater] or drawings
    units = [image.case.unit for image in images]
    # A missed object counts at the image's diagonal.
    diagonal = max(math.hypot(*map(mul, image.case.shape, image.case.grid.spacing)) for image in images)
    main_measure = OBJECT_F1 if has_objects else DICE
    return StructureScores(
        average=_over_raters(named, attrgetter("soft_dice")),
        per_rater_dice=_over_raters(named, attrgetter("dice")),
        dice_on_non_empty=_over_raters([(image, mask) for image, mask in named if mask.area], attrgetter("dice")),
        hd95=_over_raters(named, attrgetter("hd95"), (0, diagonal)),
        surface_dice=_over_raters(named, attrgetter("surface_dice")),
        **{
            name: estimate_mean([getattr(image, name) for image in images], units, bounds=bounds)
            for name, bounds in _PER_IMAGE.items()
        },
        both_empty=sum(not mask.area and not mask.predicted_area for _, mask in drawings),
        missed=sum(mask.area > 0 and not mask.predicted_area for _, mask in drawings),
        spurious=sum(not mask.area and mask.predicted_area > 0 for _, mask in drawings),
        raters=tuple(_rater_scores(rater or None, by_rater[rater]) for rater in natural_order(by_rater)),
        styles=styles,
        measurements={column: found for column, rows in measured.items() if (found := measurement_scores(rows))},
        rater_range=rater_range(images, main_measure),
        main_measure=main_measure,
        **{
            prefix + measure: _matched(named, measure, side)
            for measure in (OBJECT_F1, PANOPTIC_QUALITY, COUNT_ERROR)
            for prefix, side in (("", "own"), ("consensus_", "consensus"), ("raters_", "peers"))
        },
        count_bias=_over_raters(named, lambda mask: mask.predicted_count - mask.count, ANY),
        objects=sum(mask.count for _, mask in drawings),
        split_objects=sum(mask.split_objects for _, mask in drawings),
        merged_objects=sum(mask.merged_objects for _, mask in drawings),
    )


def _rater_scores(rater: str | None, drawings: Drawings) -> RaterScores:
    def mean(name: str) -> Estimate:
        return _over_raters(drawings, attrgetter(name))

    matched: dict[str, Any] = {}
    for measure in (DICE, OBJECT_F1, PANOPTIC_QUALITY):
        own, consensus, peers = (_matched(drawings, measure, side) for side in ("own", "consensus", "peers"))
        matched |= {measure: own, f"consensus_{measure}": consensus, f"peer_{measure}": peers.value}
    plain = ("hd95", "surface_dice", "area", "predicted_area", "count", "predicted_count")
    matched |= {name: mean(name).value for name in plain}
    return RaterScores(rater, drawings[0][1].output > 0, len(drawings), mean("soft_dice"), **matched)


def _matched(drawings: Drawings, measure: str, side: str) -> Estimate:
    bounds = SIZE if measure == COUNT_ERROR else SHARE
    return _over_raters(drawings, lambda mask: getattr(mask.matches[measure], side), bounds)


def _over_raters(drawings: Drawings, value: Callable[[MaskScore], float], bounds: Bounds = SHARE) -> Estimate:
    """The mean over a rater's repeats on an image, then over images, then over raters."""
    repeats: dict[tuple[ImageScore, str], list[float]] = defaultdict(list)
    for image, mask in drawings:
        repeats[image, mask.annotation.rater or ""].append(value(mask))
    return estimate_mean(
        [fmean(values) for values in repeats.values()],
        [image.case.unit for image, _ in repeats],
        [rater for _, rater in repeats],
        bounds=bounds,
    )
