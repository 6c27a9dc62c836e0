"""Agreement and habits over a data set, from its measurements."""

import math

import numpy as np

from raterseg.audit.figures import (
    Habits,
    LesionAgreement,
    LocalSpread,
    MeanAgreement,
    PairAgreement,
    StructureAudit,
    ValueAudit,
)
from raterseg.audit.measuring.ratings import Ratings, measurement_agreement
from raterseg.audit.measuring.records import UNNAMED, Measurements, grouped, per_image
from raterseg.core.arrays import Array
from raterseg.core.names import natural_order
from raterseg.data.dataset import Dataset
from raterseg.metrics.intervals import Estimate, estimate_mean
from raterseg.metrics.overlap import ratio
from raterseg.metrics.spread import DIRECTIONS

_AGREEMENT = (
    *("dice", "fleiss_kappa", "cohen_kappa", "distance", "hd95", "conformity_index", "jaccard", "surface_dice"),
    *("centre_distance", "added_path_length", "drawn_distance", "drawn_hd95"),
)
_PAIR = ("cohen_kappa", "distance", "hd95", "jaccard", "surface_dice", "centre_distance", "added_path_length")


class Summariser:
    def __init__(self, data: Dataset, values: list[str], reference: str | None) -> None:
        self._raters, self._values, self._reference = data.raters, values, reference
        self._units = np.unique([case.unit for case in data.cases], return_inverse=True)[1]
        self._directions = DIRECTIONS[data.dimensions]

    def ratings(self, measured: Measurements) -> dict[str, Ratings]:
        trusted = None if self._reference is None else self._raters.index(self._reference)
        found = {name: Ratings.of(measured.masks, sizes, trusted) for name, sizes in measured.sizes.items()}
        return {name: ratings for name, ratings in found.items() if len(ratings.values)}

    def structure(self, measured: Measurements, ratings: dict[str, Ratings]) -> StructureAudit:
        pairs = dict(grouped(measured.pairs[measured.pairs["first_rater"] != UNNAMED], "first_rater", "second_rater"))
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
            measurements={
                name: measurement_agreement(rated, self._raters, self._reference, self._units)
                for name, rated in ratings.items()
            },
            local_spread=LocalSpread(
                _images_with(measured.images, "spread"),
                self._mean(measured.images, "spread"),
                self._by_direction(measured.images, "spread"),
            ),
            lesions=self._lesions(measured) if len(measured.lesions) else None,
        )

    def _agreement(self, rows: Array) -> MeanAgreement:
        return MeanAgreement(_images_with(rows, "dice"), *(self._mean(rows, column) for column in _AGREEMENT))

    def _pair(self, first: int, second: int, rows: Array) -> PairAgreement:
        values = (per_image(rows, column)[1] for column in _PAIR)
        means = (float(known.mean()) if len(known) else math.nan for known in values)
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
            jaggedness=self._mean(masks, "log_jaggedness").mapped(math.exp),
            sensitivity=self._mean(masks, "sensitivity"),
            specificity=self._mean(masks, "specificity"),
            empty_gap=self._mean(masks, "empty_gap"),
            relative_area=float(relative.mean()) if len(relative) else math.nan,
            repeat_dice=Estimate(math.nan) if repeats is None else self._mean(repeats, "dice"),
            offset_by_direction=self._by_direction(masks, "offset"),
            lesions=int(masks["lesions"].sum()),
            lone_lesions=int(masks["lone_lesions"].sum()),
            found_share=self._mean(masks, "found_share"),
        )

    def _lesions(self, measured: Measurements) -> LesionAgreement:
        lesions, images = measured.lesions, measured.images
        by_all, shortfall = lesions["found_by"] == lesions["raters"], 1 - images["dice"]
        shares = ratio(images["detection_loss"], shortfall, np.nan)
        return LesionAgreement(
            len(lesions),
            {count: len(rows) for (count,), rows in grouped(lesions, "found_by")},
            share_found_by_all=estimate_mean(by_all, self._units[lesions["case"]]),
            detection_dice=self._mean(images, "detection_dice"),
            outline_dice=self._mean(images, "outline_dice"),
            detection_share=estimate_mean(shares, self._units[images["case"]], weights=shortfall),
        )

    def _by_direction(self, rows: Array, prefix: str) -> dict[str, Estimate]:
        return {direction: self._mean(rows, f"{prefix}_{direction}") for direction in self._directions}

    def _mean(self, rows: Array, column: str) -> Estimate:
        cases, means = per_image(rows, column)
        return estimate_mean(means, self._units[cases])


def _images_with(rows: Array, column: str) -> int:
    return len(per_image(rows, column)[0])
