"""Agreement and habits over a data set, from its measurements."""

import math
from collections.abc import Mapping
from dataclasses import replace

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
from raterseg.audit.reference import Reference
from raterseg.core.arrays import Array
from raterseg.core.names import natural_order
from raterseg.data.dataset import Dataset
from raterseg.metrics.intervals import ANY, SHARE, SIZE, Estimate, Jackknife, estimate_mean, holm, stratum_means
from raterseg.metrics.objects import MISMATCHES
from raterseg.metrics.overlap import ratio
from raterseg.metrics.sizes import COUNT, in_words
from raterseg.metrics.spread import DIRECTIONS

_AGREEMENT = {
    **{name: name for name in ("fleiss_kappa", "cohen_kappa", "hd95", "conformity_index", "jaccard", "surface_dice")},
    **{name: name for name in ("centre_distance", "added_path_length", "object_f1", "panoptic_quality")},
    "mean_pairwise_dice": "dice",
    "surface_distance": "distance",
    "surface_distance_where_drawn": "drawn_distance",
    "hd95_where_drawn": "drawn_hd95",
    "dice_where_marked": "marked_dice",
    "dice_without_copies": "independent_dice",
}
_PAIR = (
    *("cohen_kappa", "distance", "hd95", "jaccard", "surface_dice", "centre_distance", "added_path_length"),
    *("object_f1", "panoptic_quality"),
)
_TESTED = {
    "area_ratio": "log_area",
    "boundary_offset": "offset",
    "jaggedness": "log_jaggedness",
    "empty_gap": "empty_gap",
}
_COUNTING = {"count_ratio": "log_count", "size_ratio": "log_size", "split_gap": "split_gap"}
"""Tested only where a structure comes as many objects."""
_BOUNDS = {
    **dict.fromkeys(("dice", "kappa", "index", "jaccard", "sensitivity", "share", "f1", "quality"), SHARE),
    **dict.fromkeys(("distance", "hd95", "length", "spread"), SIZE),
    "specificity": (-math.inf, 1.0),
}
"""By a word in the column's name."""


def corrected(structures: Mapping[str, StructureAudit]) -> dict[str, StructureAudit]:
    """With the p-values of all habits corrected together."""
    rows = {(name, rater): habits for name, audit in structures.items() for rater, habits in audit.raters.items()}
    tests = holm({(*row, key): p for row, habits in rows.items() for key, p in habits.p_holm.items()})
    rows = {
        row: replace(habits, p_holm={key: tests[*row, key] for key in habits.p_holm}) for row, habits in rows.items()
    }
    return {
        name: replace(audit, raters={rater: rows[name, rater] for rater in audit.raters})
        for name, audit in structures.items()
    }


class Summariser:
    def __init__(self, data: Dataset, values: list[str], reference: Reference) -> None:
        self._raters, self._values, self._reference = data.raters, values, reference
        self._units = np.unique([case.unit for case in data.cases], return_inverse=True)[1]
        self._directions = DIRECTIONS[data.dimensions]

    def ratings(self, measured: Measurements) -> dict[str, Ratings]:
        """An empty mask has a count, but no size. The extent of many scattered objects means nothing."""
        masks, found = measured.masks, {}
        for rank, (name, sizes) in enumerate(measured.sizes.items()):
            if not (rank and measured.is_countable and in_words(name)[1]):
                fused = np.where(measured.consensus_sizes[name] > 0, measured.consensus_sizes[name], np.nan)
                found[name] = Ratings.of(masks, np.where(masks["area"] > 0, sizes, np.nan), fused, self._reference)
        if measured.is_countable:
            found[COUNT] = Ratings.of(masks, masks["objects"].astype(float), masks["their_objects"], self._reference)
        return {name: ratings for name, ratings in found.items() if len(ratings.values)}

    def structure(self, measured: Measurements, ratings: dict[str, Ratings]) -> StructureAudit:
        """Its p-values are yet to be `corrected`."""
        pairs = dict(grouped(measured.pairs[measured.pairs["first_rater"] != UNNAMED], "first_rater", "second_rater"))
        dice_tests = self._dice_tests(measured.masks)
        within = dict(grouped(measured.values, "value"))
        by = {
            self._values[value]: ValueAudit(
                self._agreement(within[value,]), self._habits(self._values[value], masks, None, None, False)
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
                self._raters[rater]: self._habits(
                    self._raters[rater],
                    masks,
                    pairs.get((rater, rater)),
                    dice_tests.get(rater, math.nan),
                    measured.is_countable,
                )
                for (rater,), masks in grouped(measured.masks, "rater")
                if rater != UNNAMED
            },
            by={name: by[name] for name in natural_order(by)},
            measurements={
                name: measurement_agreement(rated, self._raters, self._reference, self._units)
                for name, rated in ratings.items()
            },
            local_spread=self._spread(measured),
            lesions=self._objects(measured) if len(measured.objects) else None,
            empty_pairs=int(np.isnan(measured.pairs["marked_dice"]).sum()),
            is_countable=measured.is_countable,
        )

    def _agreement(self, rows: Array) -> MeanAgreement:
        means = {name: self._mean(rows, column) for name, column in _AGREEMENT.items()}
        return MeanAgreement(
            _images_with(rows, "dice"),
            **means,
            images_where_drawn=_images_with(rows, "drawn_hd95"),
            images_where_marked=_images_with(rows, "marked_dice"),
        )

    def _spread(self, measured: Measurements) -> LocalSpread:
        images, objects = measured.images, measured.objects
        cases = per_image(images, "spread")[0]
        disputed = objects["case"][objects["found_by"] < objects["raters"]] if len(objects) else cases[:0]
        return LocalSpread(
            len(cases),
            self._mean(images, "spread"),
            {way: self._mean(images, f"spread_{way}") for way in self._directions},
            images_left_out=len(np.setdiff1d(objects["case"], cases)),
            images_in_part=len(np.intersect1d(disputed, cases)),
        )

    def _pair(self, first: int, second: int, rows: Array) -> PairAgreement:
        values = (per_image(rows, column)[1] for column in _PAIR)
        means = (float(known.mean()) if len(known) else math.nan for known in values)
        raters = self._raters[first], self._raters[second]
        return PairAgreement(raters, _images_with(rows, "dice"), self._mean(rows, "dice"), *means)

    def _habits(self, name: str, masks: Array, repeats: Array | None, dice_test: float | None, counts: bool) -> Habits:
        """A `--by` value has no `dice_test`, and is not tested at all."""
        columns = _TESTED | {way: f"offset_{way}" for way in self._directions}
        found = {key: self._jackknife(masks, column) for key, column in (columns | _COUNTING).items()}
        tested = [*columns, *(_COUNTING if counts else ())]
        tests = {} if dice_test is None else {"dice": dice_test} | {key: found[key].p_value() for key in tested}
        relative = masks["relative_area"][~np.isnan(masks["relative_area"])]
        return Habits(
            name,
            len(masks),
            _images_with(masks, "dice"),
            dice=self._mean(masks, "dice"),
            area_ratio=found["area_ratio"].estimate().mapped(math.exp),
            boundary_offset=found["boundary_offset"].estimate(),
            jaggedness=found["jaggedness"].estimate().mapped(math.exp),
            sensitivity=self._mean(masks, "sensitivity"),
            specificity=self._mean(masks, "specificity"),
            empty_gap=found["empty_gap"].estimate(),
            relative_area=float(relative.mean()) if len(relative) else math.nan,
            repeat_dice=Estimate(math.nan) if repeats is None else self._mean(repeats, "dice"),
            offset_by_direction={way: found[way].estimate() for way in self._directions},
            lesions=int(masks["objects"].sum()),
            lone_lesions=int(masks["lone_objects"].sum()),
            found_share=self._mean(masks, "found_share"),
            object_f1=self._mean(masks, "object_f1"),
            count_ratio=found["count_ratio"].estimate().mapped(math.exp),
            size_ratio=found["size_ratio"].estimate().mapped(math.exp),
            splits=self._jackknife(masks, "splits").value,
            merges=self._jackknife(masks, "merges").value,
            split_gap=found["split_gap"].estimate(),
            p_holm=tests,
        )

    def _dice_tests(self, masks: Array) -> dict[int, float]:
        """For each rater, whether their mean Dice differs from the mean of the other raters' means."""
        rows = {rater: per_image(rows, "dice") for (rater,), rows in grouped(masks, "rater") if rater != UNNAMED}
        if len(rows := {rater: found for rater, found in rows.items() if len(found[0])}) < 2:
            return {}
        cases, dice = map(np.concatenate, zip(*rows.values(), strict=True))
        raters = np.repeat(list(rows), [len(found[0]) for found in rows.values()])
        means, left_out, sizes = stratum_means(dice, self._units[cases], raters)
        table = np.vstack([means, np.where(np.isnan(left_out), means, left_out)])
        gaps = table - (table.sum(axis=1, keepdims=True) - table) / (len(rows) - 1)
        return {
            rater: Jackknife.of(float(gap[0]), gap[1:], size).p_value()
            for rater, gap, size in zip(rows, gaps.T, sizes.T, strict=True)
        }

    def _objects(self, measured: Measurements) -> LesionAgreement:
        objects, images = measured.objects, measured.images

        def share(loss: str, score: str) -> Estimate:
            shortfall = 1 - images[score]
            shares = ratio(images[loss], shortfall, np.nan)
            return estimate_mean(shares, self._units[images["case"]], weights=shortfall, bounds=SHARE)

        by_all = objects["found_by"] == objects["raters"]
        return LesionAgreement(
            len(objects),
            {count: len(rows) for (count,), rows in grouped(objects, "found_by")},
            share_found_by_all=estimate_mean(by_all, self._units[objects["case"]], bounds=SHARE),
            detection_dice=self._mean(images, "detection_dice"),
            outline_dice=self._mean(images, "outline_dice"),
            outline_images=_images_with(images, "outline_dice"),
            detection_share=share("detection_loss", "dice"),
            mismatches={cause: share(f"{cause}_loss", "object_f1") for cause in MISMATCHES},
        )

    def _mean(self, rows: Array, column: str) -> Estimate:
        bounds = next((_BOUNDS[word] for word in column.split("_") if word in _BOUNDS), ANY)
        return self._jackknife(rows, column).estimate(bounds)

    def _jackknife(self, rows: Array, column: str) -> Jackknife:
        cases, means = per_image(rows, column)
        return Jackknife.of_mean(means, self._units[cases])


def _images_with(rows: Array, column: str) -> int:
    return len(per_image(rows, column)[0])
