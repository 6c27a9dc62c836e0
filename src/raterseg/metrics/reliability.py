"""How well raters agree on a number, such as a volume: ICC, coefficient of variation and Bland-Altman limits.

Every function takes flat arrays with an entry per rating, so a rating may be absent.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import fdtri, stdtrit

from raterseg.core.arrays import Array, Floats
from raterseg.metrics.intervals import Estimate, estimate_mean

ONE_WAY, TWO_WAY = "ICC(1,1)", "ICC(2,1)"
ICC_FORMS = {
    ONE_WAY: "one-way random effects, absolute agreement, single rater",
    TWO_WAY: "two-way random effects, absolute agreement, single rater",
}
_NORMAL_95 = 1.96


class _MeanSquare(NamedTuple):
    value: float
    freedom: float


def intraclass_correlation(values: Floats, images: Array, raters: Array | None = None) -> tuple[Estimate, str]:
    """The ICC with its F-based 95% interval (McGraw and Wong 1996), and the name of its form.

    It is two-way if the `raters` are known and share enough images to tell their effects apart. Each image needs
    two ratings or more. With absent ratings the mean squares are adjusted for each other (Henderson's method III).
    """
    image = np.unique(images, return_inverse=True)[1]
    if not len(values) or image.max() == 0 or np.ptp(values) == 0:
        return Estimate(math.nan), ONE_WAY if raters is None else TWO_WAY
    values = (values - values.mean()) / values.std()
    if raters is not None and (found := _two_way(values, image, np.unique(raters, return_inverse=True)[1])):
        return found, TWO_WAY
    return _one_way(values, image), ONE_WAY


def _one_way(values: Floats, image: Array) -> Estimate:
    counts, within = np.bincount(image), np.square(_centred(values, image)).sum()
    error = _MeanSquare(within / (len(values) - len(counts)), len(values) - len(counts))
    between = _MeanSquare((np.square(values).sum() - within) / (len(counts) - 1), len(counts) - 1)
    per_image = (len(values) - np.square(counts).sum() / len(values)) / between.freedom
    return _with_interval(between, error.value, per_image * error.value, error.freedom)


def _two_way(values: Floats, image: Array, rater: Array) -> Estimate | None:
    table = coo_array((np.ones(len(values)), (image, rater))).tocsr()
    (images, raters), centred = table.shape, _centred(values, image)
    together = (table.T @ table.multiply(1 / np.bincount(image)[:, None])).toarray()
    totals = np.bincount(rater, centred)
    effects, _, rank, _ = np.linalg.lstsq(np.diag(np.bincount(rater)) - together, totals, rcond=1e-10)
    freedom, image_freedom = len(values) - images - rank, images - (raters - rank)
    if min(freedom, image_freedom, rank) < 1:
        return None
    residual = max(np.square(centred).sum() - effects @ totals, 0)
    error, of_raters = residual / freedom, effects @ totals / rank
    between = _MeanSquare((np.square(_centred(values, rater)).sum() - residual) / image_freedom, image_freedom)
    per_image, per_rater = (len(values) - raters) / image_freedom, (len(values) - images) / rank
    noise = per_image * (error + (of_raters - error) / per_rater)
    if noise < 1e-12:
        return Estimate(1.0, 1.0, 1.0)
    odds = max(between.value - error, 0) / noise
    # Satterthwaite's degrees of freedom for the mix of mean squares that stands against the images'.
    parts = odds * per_image / per_rater * of_raters, (1 + odds * per_image * (1 - 1 / per_rater)) * error
    squares = parts[0] ** 2 / rank + parts[1] ** 2 / freedom
    return _with_interval(between, error, noise, sum(parts) ** 2 / squares if squares else freedom)


def _with_interval(between: _MeanSquare, error: float, noise: float, freedom: float) -> Estimate:
    """`noise` is the variance that is not the images' own, times the ratings per image."""

    def correlation(mean_square: float) -> float:
        total = mean_square - error + noise
        return float((mean_square - error) / total) if total > 0 else math.nan

    low, high = (between.value / fdtri(between.freedom, freedom, tail) for tail in (0.975, 0.025))
    return Estimate(correlation(between.value), correlation(low), correlation(high))


def _centred(values: Floats, groups: Array) -> Floats:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]


def coefficient_of_variation(values: Floats, images: Array, groups: Array) -> Estimate:
    """The root mean square, over images, of the ratings' standard deviation over their mean."""
    _, first, image, counts = np.unique(images, return_index=True, return_inverse=True, return_counts=True)
    means = np.bincount(image, values) / counts
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = np.bincount(image, np.square(values - means[image])) / (counts - 1) / np.square(means)
    return estimate_mean(squares, groups[first]).mapped(math.sqrt)


@dataclass(frozen=True)
class Limits:
    """The mean difference, and the limits of agreement that hold 95% of differences (Bland and Altman 1986)."""

    images: int
    bias: Estimate
    lower: Estimate
    upper: Estimate


def limits_of_agreement(differences: Floats, images: int) -> Limits:
    """The intervals count `images`, not differences, since those of one image are not independent."""
    if images < 2:
        undefined = Estimate(math.nan)
        return Limits(images, Estimate(float(differences.mean())) if images else undefined, undefined, undefined)
    bias, deviation = float(differences.mean()), float(differences.std(ddof=1))
    margin = float(stdtrit(images - 1, 0.975)) * deviation / math.sqrt(images)

    def around(value: float, reach: float) -> Estimate:
        return Estimate(value, value - reach, value + reach)

    lower, upper = (around(bias + side * _NORMAL_95 * deviation, math.sqrt(3) * margin) for side in (-1, 1))
    return Limits(images, around(bias, margin), lower, upper)
