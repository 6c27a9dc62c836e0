"""Agreement and habits over a data set, from its measurements."""

import math

import numpy as np

from raterseg.arrays import Array
from raterseg.audit.measurements import UNNAMED, Measurements, grouped
from raterseg.audit.results import Agreement, Habits, PairAgreement, StructureAudit, ValueAudit
from raterseg.data.dataset import Dataset, natural_order
from raterseg.metrics.intervals import Estimate, estimate_mean


class Summariser:
    def __init__(self, data: Dataset, values: list[str]) -> None:
        self._raters, self._values = data.raters, values
        self._units = np.unique([case.unit for case in data.cases], return_inverse=True)[1]

    def structure(self, measured: Measurements) -> StructureAudit:
        pairs = dict(grouped(measured.pairs, "first_rater", "second_rater"))
        within = dict(grouped(measured.values, "value"))
        by = {
            self._values[value]: ValueAudit(
                self._agreement(within[value,]), self._habits(self._values[value], masks, None)
            )
            for (value,), masks in grouped(measured.masks, "value")
            if (value,) in within
        }
        return StructureAudit(
            masks=len(measured.masks),
            empty_masks=int(np.count_nonzero(measured.masks["area"] == 0)),
            agreement=self._agreement(measured.images),
            pairs=tuple(self._pair(first, second, rows) for (first, second), rows in pairs.items() if first != second),
            raters={
                self._raters[rater]: self._habits(self._raters[rater], masks, pairs.get((rater, rater)))
                for (rater,), masks in grouped(measured.masks, "rater")
                if rater != UNNAMED
            },
            by={name: by[name] for name in natural_order(by)},
        )

    def _agreement(self, rows: Array) -> Agreement:
        estimates = (self._mean(rows, column) for column in ("dice", "fleiss_kappa", "cohen_kappa", "distance", "hd95"))
        return Agreement(_images_with(rows, "dice"), *estimates)

    def _pair(self, first: int, second: int, rows: Array) -> PairAgreement:
        means = (float(_per_image(rows, column)[1].mean()) for column in ("cohen_kappa", "distance", "hd95"))
        raters = self._raters[first], self._raters[second]
        return PairAgreement(raters, _images_with(rows, "dice"), self._mean(rows, "dice"), *means)

    def _habits(self, name: str, masks: Array, repeats: Array | None) -> Habits:
        relative = masks["relative_area"][~np.isnan(masks["relative_area"])]
        return Habits(
            name,
            len(masks),
            _images_with(masks, "dice"),
            dice=self._mean(masks, "dice"),
            area_ratio=self._mean(masks, "log_area").mapped(math.exp),
            boundary_offset=self._mean(masks, "offset"),
            jaggedness=self._mean(masks, "log_roughness").mapped(math.exp),
            sensitivity=self._mean(masks, "sensitivity"),
            specificity=self._mean(masks, "specificity"),
            empty_gap=self._mean(masks, "empty_gap"),
            relative_area=float(relative.mean()) if len(relative) else math.nan,
            repeat_dice=Estimate(math.nan) if repeats is None else self._mean(repeats, "dice"),
        )

    def _mean(self, rows: Array, column: str) -> Estimate:
        cases, means = _per_image(rows, column)
        return estimate_mean(means, self._units[cases])


def _per_image(rows: Array, column: str) -> tuple[Array, Array]:
    """The images that have a value, and the mean on each."""
    known = ~np.isnan(rows[column])
    cases, which = np.unique(rows["case"][known], return_inverse=True)
    return cases, np.bincount(which, rows[column][known]) / np.bincount(which)


def _images_with(rows: Array, column: str) -> int:
    return len(_per_image(rows, column)[0])
