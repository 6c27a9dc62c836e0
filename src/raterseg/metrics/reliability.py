"""How well raters agree on a number, such as a volume: ICC, coefficient of variation and Bland-Altman limits.

Every function takes flat arrays with an entry per rating, so a rating may be absent.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import chdtri, expit

from raterseg.core.arrays import Array, Floats
from raterseg.metrics.intervals import LEVEL, SIZE, Estimate, Jackknife, estimate_mean

ONE_WAY, TWO_WAY = "ICC(1,1)", "ICC(2,1)"
ICC_FORMS = {
    ONE_WAY: "one-way random effects, absolute agreement, single rater",
    TWO_WAY: "two-way random effects, absolute agreement, single rater",
}
_NORMAL_95 = 1.96
_ROUNDING = 1e-12


class _Variances(NamedTuple):
    of_images: float
    noise: float
    """All that is not the images' own."""
    least_noise: float
    most_noise: float
    """What it may be among other raters, since these are a small sample too."""


def intraclass_correlation(
    values: Floats, images: Array, groups: Array, raters: Array | None = None
) -> tuple[Estimate, str]:
    """The ICC (McGraw and Wong 1996) with its 95% interval, and the name of its form.

    It is two-way if the `raters` are known and share enough images to tell their effects apart. Each image needs
    two ratings or more. With absent ratings the mean squares are adjusted for each other (Henderson's method III).
    """
    _, first, image = np.unique(images, return_index=True, return_inverse=True)
    if not len(values) or image.max() == 0 or np.ptp(values) == 0:
        return Estimate(math.nan), ONE_WAY if raters is None else TWO_WAY
    values = (values - values.mean()) / values.std()
    two_way = None if raters is None else _two_way(values, image, np.unique(raters, return_inverse=True)[1])
    found, form = (two_way, TWO_WAY) if two_way else (_one_way(values, image), ONE_WAY)
    if found.noise < _ROUNDING:
        return Estimate(1.0), form
    if found.of_images + found.noise < _ROUNDING:
        return Estimate(math.nan), form
    # The interval is taken on Fisher's scale, the logarithm of the mean squares' ratio, and the ends are mapped back.
    per_image = len(values) / len(first)
    ratio = 1 + per_image * found.of_images / found.noise
    spread = _log_ratio(values, image, groups[first]).estimate()
    down, up = spread.value - spread.low, spread.high - spread.value
    down = math.hypot(down, math.log(found.most_noise / found.noise))
    up = math.hypot(up * (1 + up), math.log(found.noise / found.least_noise))  # the largest objects are mostly absent
    icc = found.of_images / (found.of_images + found.noise)
    if ratio <= 0 or math.isnan(down):
        return Estimate(icc), form
    shares = expit(math.log(ratio / (per_image - 1)) + np.array([-down, up]))
    low, high = ((per_image * shares - 1) / (per_image - 1)).tolist()
    return Estimate(icc, max(low, min(icc, 0.0)), high), form


def _log_ratio(values: Floats, image: Array, groups: Array) -> Jackknife:
    """Of the variance of the images' means to that within images."""
    counts, group = np.bincount(image), np.unique(groups, return_inverse=True)[1]
    means, within = np.bincount(image, values) / counts, np.bincount(image, np.square(_centred(values, image)))
    sums = np.array([np.bincount(group, part) for part in (None, means, np.square(means), within, counts - 1)])
    whole = sums.sum(axis=1, keepdims=True)
    images, total, squares, error, freedom = np.hstack([whole, whole - sums])
    with np.errstate(invalid="ignore", divide="ignore"):
        logs = np.log((squares - total**2 / images) / (images - 1) * freedom / error)
    return Jackknife.of(float(logs[0]), logs[1:], sums[0])


def _one_way(values: Floats, image: Array) -> _Variances:
    counts, within = np.bincount(image), np.square(_centred(values, image)).sum()
    error, between = within / (len(values) - len(counts)), (np.square(values).sum() - within) / (len(counts) - 1)
    per_image = (len(values) - np.square(counts).sum() / len(values)) / (len(counts) - 1)
    return _Variances(float((between - error) / per_image), *[float(error)] * 3)


def _two_way(values: Floats, image: Array, rater: Array) -> _Variances | None:
    table = coo_array((np.ones(len(values)), (image, rater))).tocsr()
    (images, raters), centred = table.shape, _centred(values, image)
    together = (table.T @ table.multiply(1 / np.bincount(image)[:, None])).toarray()
    totals = np.bincount(rater, centred)
    effects, _, rank, _ = np.linalg.lstsq(np.diag(np.bincount(rater)) - together, totals, rcond=1e-10)
    freedom, image_freedom = len(values) - images - rank, images - (raters - rank)
    if min(freedom, image_freedom, rank) < 1:
        return None
    residual = max(np.square(centred).sum() - effects @ totals, 0)
    error, between = residual / freedom, (np.square(_centred(values, rater)).sum() - residual) / image_freedom
    per_image, per_rater = (len(values) - raters) / image_freedom, (len(values) - images) / rank
    of_raters = effects @ totals / np.array([rank, *chdtri(rank, [LEVEL / 2, 1 - LEVEL / 2])])
    return _Variances(float((between - error) / per_image), *(error + (of_raters - error) / per_rater).tolist())


def _centred(values: Floats, groups: Array) -> Floats:
    return values - (np.bincount(groups, values) / np.bincount(groups))[groups]


def coefficient_of_variation(values: Floats, images: Array, groups: Array) -> Estimate:
    """The root mean square, over images, of the ratings' standard deviation over their mean."""
    _, first, image, counts = np.unique(images, return_index=True, return_inverse=True, return_counts=True)
    means = np.bincount(image, values) / counts
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = np.bincount(image, np.square(values - means[image])) / (counts - 1) / np.square(means)
    return estimate_mean(squares, groups[first], bounds=SIZE).mapped(math.sqrt)


@dataclass(frozen=True)
class Limits:
    """The mean difference, and the limits of agreement 1.96 standard deviations from it (Bland and Altman 1986)."""

    images: int
    bias: Estimate
    lower: Estimate
    upper: Estimate


def limits_of_agreement(differences: Floats, images: Array, groups: Array) -> Limits:
    """A limit's interval adds those of the bias and of the standard deviation, as skew makes them err together."""
    count, bias = len(np.unique(images)), estimate_mean(differences, groups)
    if count < 2:
        return Limits(count, bias, Estimate(math.nan), Estimate(math.nan))
    squares = np.square(differences - bias.value) * len(differences) / (len(differences) - 1)
    reach = estimate_mean(squares, groups, bounds=SIZE).mapped(lambda variance: _NORMAL_95 * math.sqrt(variance))
    # Differences from the mean of the others add up to 0 on each image, and then the bias has no error.
    low, high = (bias.value if math.isnan(end) else end for end in (bias.low, bias.high))
    lower = Estimate(bias.value - reach.value, low - reach.high, high - reach.low)
    return Limits(count, bias, lower, Estimate(bias.value + reach.value, low + reach.low, high + reach.high))
