"""StyleSeg's tables: how well a set of variants covers the ways in which masks were drawn."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from raterseg.core.arrays import Floats
from raterseg.core.names import natural_order
from raterseg.evaluation.results import StyleGroup, StyleScores, StyleShape
from raterseg.evaluation.scoring import ImageScore
from raterseg.metrics import styles
from raterseg.metrics.intervals import SHARE, estimate_mean
from raterseg.metrics.shape import compactness

_MOST_VALUES = 20
"""An attribute with more values is shown only when asked for."""


def summarise_styles(
    images: list[ImageScore], validation: list[ImageScore], variants: tuple[str, ...], by: Sequence[str]
) -> StyleScores:
    ranks = np.array(
        [styles.style_ranks(np.array([mask.variant_dice for mask in image.masks])).mean(axis=0) for image in images]
    )
    units = [image.case.unit for image in images]
    best, mean, median, worst = (estimate_mean(rank, units, bounds=SHARE) for rank in ranks.T)
    attributes = by or [
        column for column in images[0].masks[0].annotation.attributes if len(_grouped(images, [column])) <= _MOST_VALUES
    ]
    hits = [
        mask.variant_dice[mask.classified] == mask.variant_dice.max()
        for image in images
        for mask in image.masks
        if mask.classified is not None
    ]
    return StyleScores(
        best,
        mean,
        median,
        worst,
        groups=_groups(images, validation, variants, by or ["rater"]),
        by_attribute={column: _groups(images, validation, variants, [column]) for column in attributes},
        consistency=tuple(_shape(name, number, images) for number, name in enumerate(variants, start=1)),
        order_kept=styles.order_kept(np.array([image.areas[1:] for image in images])),
        classifier_accuracy=float(np.mean(hits)) if hits else math.nan,
    )


def _grouped(images: list[ImageScore], columns: Sequence[str]) -> dict[str, Floats]:
    """For each combination of the columns' values, d `[masks, M]`."""
    rows = defaultdict(list)
    for image in images:
        for mask in image.masks:
            rows[image.case.describe(mask.annotation, columns)].append(mask.variant_dice)
    return {name: np.array(rows[name]) for name in natural_order(rows)}


def _groups(
    images: list[ImageScore], validation: list[ImageScore], variants: tuple[str, ...], columns: Sequence[str]
) -> tuple[StyleGroup, ...]:
    picked = {name: styles.assigned_style(dice) for name, dice in _grouped(validation, columns).items()}
    groups = []
    for name, dice in _grouped(images, columns).items():
        assigned, shares = styles.assigned_style(dice), styles.win_shares(dice)
        groups.append(
            StyleGroup(
                name,
                len(dice),
                dice_iass=styles.dice_iass(dice),
                dice_asss=styles.dice_asss(dice, assigned),
                style=variants[assigned],
                dice_asss_from_validation=styles.dice_asss(dice, picked[name]) if name in picked else math.nan,
                style_from_validation=variants[picked[name]] if name in picked else None,
                shares=dict(zip(variants, shares.tolist(), strict=True)),
                most_frequent=variants[shares.argmax()],
                as2=styles.alignment_strength(shares),
            )
        )
    return tuple(groups)


def _compactness(image: ImageScore, output: int) -> float:
    dimensions = max(2, sum(side > 1 for side in image.case.shape))
    return compactness(image.areas[output], image.perimeters[output], dimensions)


def _shape(name: str, number: int, images: list[ImageScore]) -> StyleShape:
    ratios = [
        (
            image.areas[number] / image.areas[0],
            image.perimeters[number] / image.perimeters[0],
            _compactness(image, number) / _compactness(image, 0),
        )
        for image in images
        if image.areas[0]
    ]
    known = [[value for value in column if not math.isnan(value)] for column in np.reshape(ratios, (-1, 3)).T]
    area, length, shape = (float(np.mean(values)) if values else math.nan for values in known)
    return StyleShape(name, area, length, shape, float(np.mean([not image.areas[number] for image in images])))
