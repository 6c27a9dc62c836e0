"""How well the raters agree on each measurement, such as a volume."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raterseg.audit.measuring.records import UNNAMED
from raterseg.audit.reference import Reference
from raterseg.core.arrays import Array, Floats
from raterseg.metrics.intervals import SIZE, Estimate, estimate_mean
from raterseg.metrics.overlap import ratio
from raterseg.metrics.reliability import Limits, coefficient_of_variation, intraclass_correlation, limits_of_agreement


@dataclass(frozen=True, eq=False)
class Ratings:
    """One value per rater and image, for the images on which two raters or more drew something."""

    values: Floats
    cases: Array
    raters: Array
    means: Floats
    """Of the image's values."""
    differences: Floats
    """From the mean of the other raters, or of the reference; NaN where there is nothing to compare with."""
    are_mutual: bool
    """Whether there is no reference."""

    @classmethod
    def of(cls, masks: Array, sizes: Floats, consensus: Floats, reference: Reference) -> "Ratings":
        """A rater's repeats are averaged. A size that is NaN is no rating."""
        kept = ~np.isnan(sizes)
        who = np.where(masks["rater"] == UNNAMED, UNNAMED - masks["mask"], masks["rater"])
        (cases, raters), rating = np.unique(np.stack([masks["case"], who])[:, kept], axis=1, return_inverse=True)
        values = np.bincount(rating.ravel(), sizes[kept]) / np.bincount(rating.ravel())
        shared = np.bincount(cases)[cases] > 1
        values, cases, raters = values[shared], cases[shared], np.maximum(raters[shared], UNNAMED)
        counts, totals = np.bincount(cases)[cases], np.bincount(cases, values)[cases]
        others = (totals - values) / (counts - 1)
        if reference.is_consensus:
            others = consensus[masks["case"].searchsorted(cases)]
        elif reference:
            trusted = np.isin(raters, reference.numbers)
            means = ratio(np.bincount(cases, values * trusted), np.bincount(cases, trusted), np.nan)
            others = np.where(trusted, np.nan, means[cases])
        return cls(values, cases, raters, totals / counts, values - others, not reference)

    @property
    def plotted(self) -> Array:
        """The ratings of a Bland-Altman plot. Of just two raters, one's differences mirror the other's."""
        known = ~np.isnan(self.differences)
        raters = np.unique(self.raters[known])
        is_pair = self.are_mutual and len(raters) == 2 and UNNAMED not in raters
        return np.flatnonzero(known & (self.raters == raters[0]) if is_pair else known)


@dataclass(frozen=True)
class MeasurementAgreement:
    """How well the raters agree on one measurement, such as the volume."""

    images: int
    mean: Estimate
    icc: Estimate
    icc_form: str
    coefficient_of_variation: Estimate
    difference: str
    """What `bland_altman` subtracts from what."""
    bland_altman: Limits
    raters: dict[str, Limits]
    """Each rater's value less the mean of the others', or less the reference's."""


def measurement_agreement(
    ratings: Ratings, raters: Sequence[str], reference: Reference, units: Array
) -> MeasurementAgreement:
    """`units` has each case's group."""

    def limits(rows: Array) -> Limits:
        return limits_of_agreement(ratings.differences[rows], ratings.cases[rows], units[ratings.cases[rows]])

    values, cases, plotted = ratings.values, ratings.cases, ratings.plotted
    named = [raters[rater] for rater in np.unique(ratings.raters).tolist() if rater != UNNAMED]
    is_crossed = bool(named) and UNNAMED not in ratings.raters
    known = ~np.isnan(ratings.differences)
    compared = [rater for rater in np.unique(ratings.raters[known]).tolist() if rater != UNNAMED]
    if is_crossed and len(named) == 2 and compared and not reference.is_consensus:
        first = raters[compared[0]]
        difference = f"{first} minus {named[named[0] == first]}"
    else:
        difference = f"each rater minus {reference or 'the mean of the others'}"
    images, first_rows = np.unique(cases, return_index=True)
    return MeasurementAgreement(
        len(images),
        estimate_mean(ratings.means[first_rows], units[images], bounds=SIZE),
        *intraclass_correlation(values, cases, units[cases], ratings.raters if is_crossed else None),
        coefficient_of_variation(values, cases, units[cases]),
        difference,
        limits(plotted),
        {raters[rater]: limits(np.flatnonzero(known & (ratings.raters == rater))) for rater in compared},
    )
