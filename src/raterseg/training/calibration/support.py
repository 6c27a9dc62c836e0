"""What the masks show of each rater and style, to set beside a trained model's outputs."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from raterseg.audit.audit import audit_dataset
from raterseg.audit.findings import FEWEST_IMAGES
from raterseg.core.arrays import Array, Floats
from raterseg.data.dataset import Dataset
from raterseg.methods.base import Method
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.methods.unnamed.thresholds import CANDIDATES, best_levels, dice_at_levels
from raterseg.metrics.bias import notable_sign, traits
from raterseg.metrics.intervals import lower_bound
from raterseg.metrics.trials import clearly_best, group_means
from raterseg.model.calibration.habits import Habit, StyleWorth
from raterseg.nn.losses import dice_table

_CONFIDENCE = 0.975
_MOST_OUTLINES = 600
_MOST_AUDITED, _PIXELS_AUDITED = 100, 1 << 23


def style_worth(network: Method, held_out: Iterable[Batch]) -> StyleWorth | None:
    """The cuts are chosen on these same masks, which favours them a little."""
    if network.task.styles < 2:
        return None
    images, styles, cuts = [], [], []
    for batch, numbers, consensus, dice in _outputs(network, held_out):
        images += numbers
        styles.append(dice.amax(dim=1).cpu())
        cuts.append(dice_at_levels(consensus, batch).cpu())
    table = torch.cat(cuts)
    by_style = torch.cat(styles).numpy()
    by_cut = table[:, best_levels(table, min(network.task.styles, len(CANDIDATES)))].amax(dim=1).numpy()
    is_more = clearly_best(group_means(np.column_stack([by_cut, by_style]), images), _CONFIDENCE) == 1
    return StyleWorth(round(float(by_style.mean()), 4), round(float(by_cut.mean()), 4), is_more)


def as_audited(habits: Sequence[Habit], data: Dataset) -> tuple[Habit, ...]:
    """With the audit's verdict on each rater who shares images with another. Of a large data set, a sample counts."""
    shared = [x for x in data.cases if x.split != "test" and len({mask.rater for mask in x.annotations}) > 1]
    cases = [shared[index] for index in np.random.default_rng(0).permutation(len(shared))[:_MOST_AUDITED]]
    fitting = np.searchsorted(np.cumsum([math.prod(x.shape) * len(data.structures) for x in cases]), _PIXELS_AUDITED)
    if fitting < FEWEST_IMAGES or not {habit.variant for habit in habits} & set(data.raters):
        return tuple(habits)
    audit = audit_dataset(data.with_cases(cases[:fitting]))
    found = {(finding.kind, finding.rater, finding.structure) for finding in audit.findings}

    def audited(habit: Habit) -> Habit:
        structure = audit.structures.get(habit.structure)
        rater = structure.raters.get(habit.variant) if structure else None
        if rater is None or rater.shared_images < FEWEST_IMAGES:
            return habit
        size, outline = (
            (1 if ratio.value > 1 else -1) * ((kind, habit.variant, habit.structure) in found)
            for kind, ratio in (("area", rater.area_ratio), ("jaggedness", rater.jaggedness))
        )
        return replace(habit, in_masks=(size, outline))

    return tuple(map(audited, habits))


def with_support(
    habits: Sequence[Habit],
    network: Method,
    batches: Iterable[Batch],
    variants: Sequence[str],
    structures: Sequence[str],
) -> tuple[Habit, ...]:
    """For those that no audit can judge, among the trained `variants`.

    A rater has their own masks, and a style those that it fits best.
    """
    if all(habit.in_masks or habit.variant not in variants for habit in habits):
        return tuple(habits)
    raters, rows, images, owners = network.task.raters, [], [], []
    for batch, numbers, consensus, dice in _outputs(network, batches):
        rater = batch.rater_index if raters else torch.full_like(batch.rater_index, UNNAMED)
        style = raters + dice.argmax(dim=1) if network.task.styles else torch.full_like(rater, UNNAMED)
        owners += torch.stack([rater, style], dim=1).tolist()
        images += numbers
        sizes = _traits(batch.masks > 0.5) - _traits(consensus > 0)[batch.image_index.cpu().numpy()]
        rows += list(np.where(batch.annotated.cpu().numpy()[..., None] > 0, sizes, np.nan))
        if len(rows) * len(structures) > _MOST_OUTLINES:
            break
    departures = _from_peers(np.array(rows), np.array(images))
    owned = np.array(owners)

    def supported(habit: Habit) -> Habit:
        if habit.in_masks or habit.variant not in variants:
            return habit
        variant = variants.index(habit.variant)
        own = (owned == variant).any(axis=1)
        area, edge = departures[own, structures.index(habit.structure)].T
        if variant >= raters and not notable_sign(np.log(habit.jaggedness), "jaggedness"):
            edge = edge[:0]  # a style was not given its masks for their edges
        return replace(habit, in_masks=(_clear_sign(area, "area"), _clear_sign(edge, "jaggedness")))

    return tuple(map(supported, habits))


@torch.no_grad()
def _outputs(network: Method, batches: Iterable[Batch]) -> Iterator[tuple[Batch, list[int], Tensor, Tensor]]:
    """With each mask's image counted over all batches, the consensus, and each mask's Dice with each style."""
    before = 0
    for batch in (each.to(network.order.device) for each in batches):
        consensus, styles = network.eval()(batch.images, network.order[network.task.raters :])
        dice = dice_table((styles > 0).float(), batch.masks.round(), batch.image_index, batch.annotated)
        yield batch, (before + batch.image_index).tolist(), consensus, dice
        before += len(batch.images)


def _from_peers(values: Floats, images: Array) -> Floats:
    """Less the mean of the image's masks. Those that are alone on their image are each other's peers."""
    groups = np.where(np.bincount(images)[images] > 1, images, -1)
    departures = np.empty_like(values)
    for group in np.unique(groups):
        rows = np.ma.masked_invalid(values[groups == group])
        departures[groups == group] = (rows - rows.mean(axis=0)).filled(np.nan)
    return departures


def _traits(masks: Tensor) -> Floats:
    """`[N, K, 2]`"""
    return np.array([traits(stack) for stack in masks.cpu().numpy()])


def _clear_sign(logs: Floats, kind: str) -> int:
    """Half of what is notable in an output will do, since a mask is among its own peers."""
    signs = (sign for sign in (1, -1) if lower_bound(sign * logs, _CONFIDENCE) > 0)
    return next((sign for sign in signs if sign == notable_sign(2 * np.nanmean(logs), kind)), 0)
