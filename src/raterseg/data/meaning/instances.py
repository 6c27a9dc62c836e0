"""Whether masks hold objects, each under a number or as a shape of its own, or else classes and regions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean, median

import numpy as np
import scipy  # loads ndimage, which is slow to import, only for the masks that need it

from raterseg.core.arrays import Array
from raterseg.core.errors import some
from raterseg.core.objects import connected_parts, renumbered
from raterseg.data.cases import Case
from raterseg.data.config import IGNORED, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.data.meaning.matches import MOST_CLASSES, SAME_DICE, Match
from raterseg.data.questions import Answers, Question, ask

AS_OBJECTS: Answers = {"If the values only number the objects of one structure": {"masks": {"instances": True}}}
OBJECTS_OR_CLASSES: Answers = {**AS_OBJECTS, "If each value is a structure": {"masks": {"instances": False}}}
_SEVERAL, _PLENTY = 3, 6
"""Values in one mask. Class maps with fewer than plenty often look numbered by chance."""
_FILES_TRIED, _VALUES_TRIED = 8, 64
_MOSTLY = 0.8
_SIZE_RANGE = 4
"""From the lower to the upper quartile. Cells of one image stay within it, and organs do not."""
_DRIFT = 0.25
"""Unrelated places give 1. Objects that are numbered row by row keep their row, which gives a half."""


def settle_instances(
    origin: str, masks: Surveyed, matches: Sequence[list[Match]], named: Collection[Row], config: DatasetConfig
) -> Surveyed:
    """Numbered maps become masks that are on and off, and keep their numbers. `named` rows have lists of classes."""
    if config.instances is False or config.soft or config.invert or (config.structures and not config.instances):
        return masks
    kept = {*config.background, *config.ignore}
    groups: dict[str | None, dict[Row, list[int]]] = defaultdict(dict)
    for row, facts in masks:
        is_class_map = row in named or (row.structure is None and len(config.structures) > 1)
        if not (is_class_map or row.structure == IGNORED or facts.lossy or 255 in _on_values(facts)):
            groups[row.structure][row] = [label for label in facts.classes if label not in kept]
    facts_of, numbered = dict(masks), set[Row]()
    declared = next(iter(config.structures.values()), (255,))[0]
    for values in groups.values():
        if config.instances or _are_numbered(origin, values, facts_of, matches, config):
            # A rater who never has two numbers draws plain masks, whose objects are their connected parts.
            raters = {row.rater for row, found in values.items() if found[1:] or set(found) - {1, declared}}
            numbered |= {row for row in values if row.rater in raters}
    return [
        (row, facts.as_objects(255 if row.structure else declared, kept) if row in numbered else facts)
        for row, facts in masks
    ]


def with_instances(reader: MaskReader, cases: Sequence[Case], config: DatasetConfig) -> MaskReader:
    """One or two shapes are a region, such as a lesion or the lungs, unless they were kept apart though they touch."""
    if config.instances is not None:
        return replace(reader, instances=config.instances)
    masks = [(case, mask) for case in cases for mask in case.annotations]
    if any(piece.reading.numbered for _, mask in masks for piece in mask.pieces):
        return replace(reader, instances=True)
    drawn = [(case, mask) for case, mask in masks if mask.shapes]
    usual = median([mask.shapes for _, mask in drawn] or [0])
    pairs = [(case, mask) for case, mask in drawn if mask.shapes == 2] if 2 <= usual < _SEVERAL else []
    maps = (reader.objects(mask, mask.structure or 0, case.shape).values for case, mask in pairs[:_FILES_TRIED])
    if usual >= _SEVERAL or 2 * sum(map(_touch, maps)) > len(pairs[:_FILES_TRIED]):
        return replace(reader, instances=True)
    return reader


def _on_values(facts: MaskFacts) -> tuple[int, ...]:
    return facts.classes if facts.on_off else ()


def _are_numbered(
    origin: str,
    values: Mapping[Row, list[int]],
    facts: Mapping[Row, MaskFacts],
    matches: Sequence[list[Match]],
    config: DatasetConfig,
) -> bool:
    """Each object is in one piece, and its number says nothing: not which it is to another rater, nor where it lies."""
    marked = {row: found for row, found in values.items() if found}
    counts = {len(found) for found in marked.values()}
    most, is_many = max(counts, default=0), len(set[int]().union(*marked.values())) > MOST_CLASSES
    if most < _SEVERAL:
        return False
    # Deleted objects leave a few numbers out.
    is_counted = fmean(len(found) > _MOSTLY * (found[-1] - found[0]) for found in marked.values()) >= _MOSTLY
    is_shuffled = is_counted and _is_shuffled(matches, marked)
    has_no_gaps = len(counts) > 1 and all(len(found) == found[-1] for found in marked.values())
    if not (is_many or is_shuffled or has_no_gaps or (is_counted and most >= _PLENTY)):
        return False
    rows = list({row.case_key: row for row, found in marked.items() if len(found) >= _SEVERAL}.values())
    rows = rows[:: -(-len(rows) // _FILES_TRIED)]
    pixels = (facts[row].reading.own_labels(row.mask, config.apply_exif, may_crop=True)[0].labels for row in rows)
    maps = list(map(_Parts.of, pixels, map(marked.__getitem__, rows)))
    if fmean(whole for each in maps for whole in each.is_whole) < _MOSTLY:
        return False
    are_alike = median(each.size_range for each in maps) < _SIZE_RANGE
    drifts = [drift for first, second in pairwise(maps) if (drift := first.drift(second)) is not None]
    stay, move = bool(drifts) and median(drifts) < _DRIFT, bool(drifts) and median(drifts) >= _DRIFT
    if is_shuffled or (move and (is_many or (most >= _PLENTY and len(counts) > 1))):
        return True
    if is_many:  # an atlas divides one area into the same parts on every image
        is_atlas = stay and min(counts) > _MOSTLY * most and all(each.areas < _SEVERAL for each in maps)
        return are_alike and (is_counted or not stay) and not is_atlas
    are_apart = all(each.areas >= len(each.centres) for each in maps)
    is_unsure = most >= _PLENTY and (not stay or (has_no_gaps and len(counts) > 2))
    if (are_alike and is_unsure) or (move and (are_alike or are_apart)):
        found = f"The masks have up to {most} values, each in one piece ({some(row.mask_name for row in rows)})."
        ask(origin, [Question(found, OBJECTS_OR_CLASSES)])
    return False


def _is_shuffled(matches: Sequence[list[Match]], rows: Collection[Row]) -> bool:
    """Whether raters mostly give a shape different values, and no one mapping between theirs fits all images."""
    met: dict[object, Counter[int | None]] = defaultdict(Counter)
    same = 0
    for first, second, dice in (match for image in matches for match in image):
        if dice >= SAME_DICE and first.row in rows and second.row in rows and first.row is not second.row:
            met[first.row.rater, second.row.rater, first.label][second.label] += 1
            same += first.label == second.label
    total = sum(found.total() for found in met.values())
    return 2 * same < total and sum(max(found.values()) for found in met.values()) < _MOSTLY * total


def _touch(numbers: Array) -> bool:
    return bool(connected_parts(numbers > 0).max(initial=0) < numbers.max(initial=0))


@dataclass(frozen=True)
class _Parts:
    """The first values of one mask."""

    centres: dict[int, Array]
    is_whole: list[bool]
    size_range: float
    areas: int
    """The connected parts of all its values together."""

    @classmethod
    def of(cls, labels: Array, values: list[int]) -> "_Parts":
        values = values[:_VALUES_TRIED]
        numbers = renumbered(labels * np.isin(labels, values))
        centres, is_whole, sizes = {}, [], []
        for number, (value, box) in enumerate(zip(values, scipy.ndimage.find_objects(numbers), strict=True), start=1):
            parts = scipy.ndimage.label(numbers[box] == number, np.ones((3,) * numbers.ndim))[0]
            pixels = np.bincount(parts.ravel())[1:]
            centres[value] = np.array([span.start + span.stop for span in box]) / numbers.shape
            is_whole.append(pixels.max() >= _MOSTLY * pixels.sum())
            sizes.append(pixels.sum())
        low, high = np.quantile(sizes, [0.25, 0.75], method="nearest")
        return cls(centres, is_whole, high / low, int(connected_parts(labels > 0).max()))

    def drift(self, other: "_Parts") -> float | None:
        """How far the same values lie from each other on two images, as a share of their spread."""
        if len(shared := [value for value in self.centres if value in other.centres]) < _SEVERAL:
            return None
        places = np.array([[parts.centres[value] for value in shared] for parts in (self, other)])
        places -= places.mean(axis=1, keepdims=True)
        return float(np.square(places[0] - places[1]).sum() / max(np.square(places).sum(), 1e-9))
