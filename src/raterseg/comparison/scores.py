"""What a comparison keeps of one run on one test set, so that no run is ever done twice."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from raterseg.evaluation.results import Evaluation, StyleGroup, StyleScores
from raterseg.evaluation.scoring import COUNT_ERROR, DICE, OBJECT_F1, PANOPTIC_QUALITY, ImageScore, MaskScore
from raterseg.evaluation.style_summary import summarise_styles
from raterseg.metrics.styles import RANKS, style_ranks
from raterseg.storage.stored import StoredFormat

_PER_IMAGE = ("mean_voting", "ece", "ged", "dice_match", "ged_of_samples", "dice_match_of_samples", "edge_of_samples")

PEERS = "peer_"
"""Before a measure's name, for the raters' own agreement. It is the same in every run."""

Key = tuple[str, str, str]
"""An image, the group that it is resampled with, and the rater if the measure is a mean over raters."""
Series = dict[Key, float]


def _keyed(rows: list[list[Any]]) -> dict[tuple[Any, ...], Any]:
    return {tuple(row[:-1]): row[-1] for row in rows}


def _as_rows(series: Series) -> list[tuple[str, str, str, float]]:
    return [(*key, value) for key, value in series.items()]


def _undefined_as_nan(group: dict[str, Any]) -> dict[str, Any]:
    return group | {key: math.nan for key in ("dice_asss_from_validation", "as2") if group.get(key, 0) is None}


@dataclass(frozen=True)
class RunScores:
    seconds: float
    parameters: int
    measures: dict[str, dict[str, Annotated[Series, BeforeValidator(_keyed), PlainSerializer(_as_rows)]]]
    """By structure and measure. JSON has no such keys, so the file holds a row for each."""
    groups: dict[str, list[Annotated[StyleGroup, BeforeValidator(_undefined_as_nan)]]]
    masks: list[dict[str, Any]]

    @classmethod
    def of(cls, result: Evaluation, parameters: int) -> "RunScores":
        measures, groups = {}, {}
        for name, images in result.details.items():
            styles = result.structures[name].styles
            if len(result.variants) == 1:
                styles = summarise_styles(images, [], result.variants, result.by)
            measures[name] = _series(images, result, styles, result.structures[name].main_measure == OBJECT_F1)
            has_styles = any(mask.output == 0 for image in images for mask in image.masks)
            groups[name] = list(_groups(styles, result.by)) if styles and has_styles else []
        seconds = result.history[-1].seconds if result.history else math.nan
        return cls(seconds, parameters, measures, groups, result.mask_rows())

    def on(self, images: Container[str]) -> "RunScores":
        """The measures of these images alone."""
        measures = {
            structure: {
                name: {key: x for key, x in series.items() if key[0] in images} for name, series in found.items()
            }
            for structure, found in self.measures.items()
        }
        return replace(self, measures=measures, groups={}, masks=[])


SCORES_FORMAT = StoredFormat(RunScores, fix="Delete it, and the run is scored again.")


def _groups(styles: StyleScores, by: tuple[str, ...]) -> Iterator[StyleGroup]:
    """Those that `by` makes, and with several columns also those of each column alone."""
    yield from styles.groups
    for column in by if len(by) > 1 else ():
        yield from (replace(group, name=f"{column}: {group.name}") for group in styles.by_attribute[column])


def _series(
    images: list[ImageScore], result: Evaluation, styles: StyleScores | None, with_objects: bool
) -> dict[str, Series]:
    picked = {group.name: group.style_from_validation for group in (styles.groups if styles else ())}
    any_named = any(mask.annotation.rater for image in images for mask in image.masks)
    found: dict[str, dict[Key, list[float]]] = defaultdict(lambda: defaultdict(list))
    for image in images:
        whole = image.case.name, image.case.unit, ""
        for name in _PER_IMAGE:
            found[name][whole].append(getattr(image, name))
        for mask in image.masks:
            offered = mask.variant_dice if result.variants else np.array([mask.consensus_dice])
            for name, value in zip(RANKS, style_ranks(offered[None])[0].tolist(), strict=True):
                found[name][whole].append(value)
            found["consensus_dice"][whole].append(mask.consensus_dice)
            if mask.annotation.rater or not any_named:
                style = picked.get(image.case.describe(mask.annotation, result.by or ["rater"]))
                values = _rater_measures(mask, result.variants.index(style) if style else None)
                for name, value in (values | (_object_measures(mask) if with_objects else {})).items():
                    found[name][image.case.name, image.case.unit, mask.annotation.rater or ""].append(value)
    known = {
        name: {key: fmean(kept) for key, values in series.items() if (kept := [x for x in values if not math.isnan(x)])}
        for name, series in found.items()
    }
    return {name: series for name, series in known.items() if series}


def _rater_measures(mask: MaskScore, style: int | None) -> dict[str, float]:
    return {
        "average": mask.soft_dice,
        "per_rater_dice": mask.dice,
        "dice_on_non_empty": mask.dice if mask.area else math.nan,
        "hd95": mask.hd95,
        "personal_dice": mask.dice if mask.output or style is None else float(mask.variant_dice[style]),
        PEERS + DICE: mask.matches[DICE].peers,
    }


def _object_measures(mask: MaskScore) -> dict[str, float]:
    found = {"consensus_object_f1": mask.matches[OBJECT_F1].consensus}
    for name in (OBJECT_F1, PANOPTIC_QUALITY, COUNT_ERROR):
        found |= {name: mask.matches[name].own, PEERS + name: mask.matches[name].peers}
    return found
