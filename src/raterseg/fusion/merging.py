"""One image's masks, merged a structure at a time and only where someone drew."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Box, Crop, box_around, box_shape, common_box, slabs
from raterseg.data.cases import Annotation, Case, rater_indices
from raterseg.data.dataset import Dataset
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.data.structures import Structures
from raterseg.fusion.midway import NUDGE
from raterseg.fusion.objects import ObjectVote, vote_on_objects
from raterseg.fusion.refinement import Refiner
from raterseg.fusion.rules import DEFAULT_METHOD, Rule, make_rule
from raterseg.metrics.agreement import vote_share
from raterseg.metrics.objects import Objects


@dataclass(frozen=True, eq=False)
class FusedObjects:
    numbers: Crop
    objects: Objects
    """Those of the `masks` that went in, within the box of `numbers`."""
    masks: tuple[Annotation, ...]
    kept_as: Array
    """For each of those objects, its number, or 0."""


@dataclass(frozen=True)
class Merged:
    """By structure. One that no mask covers is left out."""

    scores: dict[int, Crop]
    masks: dict[int, Crop]
    smallest: dict[int, int]
    """The area of the smallest mask that went in."""
    refined: frozenset[int]
    """The structures whose scores a model replaced."""
    objects: dict[int, FusedObjects]
    """Empty unless the masks number their objects and the rule is not soft."""


def fused_masks(data: Dataset, case: Case, method: str = DEFAULT_METHOD) -> dict[int, Crop]:
    """By structure, the masks that `fuse` would write."""
    return merge(data, case, make_rule(method, data)).masks


def fused_objects(data: Dataset, case: Case, method: str = DEFAULT_METHOD) -> dict[int, Crop]:
    """By structure, the numbered maps that `fuse` would write of a data set with `instances`."""
    return {k: fused.numbers for k, fused in merge(data, case, make_rule(method, data)).objects.items()}


def merge(data: Dataset, case: Case, rule: Rule, refine: Refiner | None = None) -> Merged:
    structures = data.structures
    settles = rule.settles_classes and structures.has_rivals and data.annotated(case).all()
    scores, smallest, settled, refined, kept = {}, {}, {}, set(), []
    polls: dict[int, tuple[StructureMasks, ObjectVote]] = {}
    room = max(case.shape) if refine and data.instances else 0  # for a model to move the objects' edges in
    for drawn in data.structure_masks(case, margin=room):
        structure = drawn.structure
        if data.instances and not rule.soft:
            polls[structure] = drawn, _vote_on_objects(data, case, drawn, rule)
            votes = polls[structure][1].scores
        else:
            votes = drawn.pixelwise(lambda masks: rule.score(masks, case.grid.spacing))
        scores[structure] = Crop(votes.astype(np.float32, copy=False), drawn.box, case.shape)
        smallest[structure] = min(int(np.count_nonzero(mask)) for mask in drawn.masks)
        if drawn.annotations[0].settled:
            settled[structure] = drawn.crops()[0]
        elif refine and (better := refine(case, drawn, scores[structure])):
            scores[structure] = better
            refined.add(structure)
        kept += [drawn] if settles else []
    if rule.splits_ties:
        _fill_between_rivals(structures, {k: crop for k, crop in scores.items() if k not in refined})
    if len(structures) > 1 and structures.labels:
        masks = _decide_by_labels(structures, scores, settled, kept)
    else:
        masks = _decide_by_relations(structures, _yielding_to(settled, structures, scores))
    masks, objects = masks | settled, {}
    for structure, (drawn, vote) in polls.items():
        numbers, kept_as = vote.numbered(masks[structure].within(drawn.box))
        objects[structure] = FusedObjects(
            Crop(numbers, drawn.box, case.shape), vote.objects, drawn.annotations, kept_as
        )
    return Merged(scores, masks, smallest, frozenset(refined), objects)


def _vote_on_objects(data: Dataset, case: Case, drawn: StructureMasks, rule: Rule) -> ObjectVote:
    def outline(masks: Mask, voters: list[int], part: Box) -> Floats:
        box = tuple(slice(at.start + s.start, at.start + s.stop) for at, s in zip(drawn.box, part, strict=True))
        annotations = tuple(drawn.annotations[voter] for voter in voters)
        return rule.score(
            replace(drawn, annotations=annotations, masks=masks, box=box, ignored=None), case.grid.spacing
        )

    numbers, ignored = drawn.numbers, []
    if drawn.ignored:  # `drawn` lacks what any mask ignores
        maps = (data.reader.objects(mask, drawn.structure, case.shape) for mask in drawn.annotations)
        numbers = np.stack([crop.within(drawn.box) for crop in maps])
        regions = (data.reader.ignored(mask, case.shape) for mask in drawn.annotations)
        ignored = [region.within(drawn.box) if region else None for region in regions]
    return vote_on_objects(numbers, rater_indices(drawn.annotations), rule.quorum, outline, ignored)


def _fill_between_rivals(structures: Structures, scores: Mapping[int, Crop]) -> None:
    """What half gave to one structure and half to its neighbour is inside both, until the higher score takes it."""
    labels = combinations(enumerate(map(set, structures.labels)), 2)
    rivals = [*structures.exclusive, *((first, second) for (first, a), (second, b) in labels if not a & b)]
    tied = {k: Crop(abs(crop.values - 0.5) < NUDGE, crop.box, crop.shape).tight() for k, crop in scores.items()}
    for pair in rivals:
        if set(pair) <= tied.keys() and (box := common_box(*(tied[k].box for k in pair))):
            between = tied[pair[0]].part(box) & tied[pair[1]].part(box)
            for part in (scores[k].part(box) for k in pair):
                part[between & (part < 0.5)] += NUDGE / 2


def _decide_by_labels(
    structures: Structures, scores: Mapping[int, Crop], settled: Mapping[int, Crop], votes: list[StructureMasks]
) -> dict[int, Crop]:
    """`votes` are given where they are to fill the holes that disputed classes leave."""
    shape = next(iter(scores.values())).shape
    whole = box_around([*scores.values(), *(drawn.crops()[0] for drawn in votes)], shape)

    def decide(box: Box) -> tuple[Box, Mask]:
        stacked = np.full((len(structures), *box_shape(box)), np.nan, np.float32)
        for structure, crop in scores.items():
            stacked[structure] = crop.within(box)
        if votes:
            _settle_classes(stacked, votes, box)
        for structure, crop in settled.items():  # beyond what the other structures' scores can outweigh
            stacked[structure] = np.where(crop.within(box), len(structures), -len(structures))
        return box, structures.decide(stacked)

    masks = SlabMasks(map(decide, slabs(whole, len(structures))), len(structures), shape)
    return {structure: masks.crop(structure) for structure in scores}


def _yielding_to(settled: Mapping[int, Crop], structures: Structures, scores: Mapping[int, Crop]) -> dict[int, Crop]:
    """The scores, such that a structure holds each settled one that is nested in it, and loses to each rival."""
    result = {k: Crop(2 * crop.values, crop.box, crop.shape) if k in settled else crop for k, crop in scores.items()}
    for inner, outer in structures.nested:
        if inner in settled and outer in scores and outer not in settled:
            shape = scores[outer].shape
            box = box_around([result[outer], settled[inner]], shape)
            result[outer] = Crop(np.maximum(result[outer].within(box), settled[inner].within(box)), box, shape)
    return result


def _decide_by_relations(structures: Structures, scores: Mapping[int, Crop]) -> dict[int, Crop]:
    """What `Structures.decide` gives, with each pair of structures looked at only where their boxes meet."""
    masks = {structure: Crop(crop.values > 0.5, crop.box, crop.shape) for structure, crop in scores.items()}
    for first, second in structures.exclusive:
        if first in masks and second in masks and (box := common_box(masks[first].box, masks[second].box)):
            one, other = masks[first].part(box), masks[second].part(box)
            one &= ~other | (scores[first].part(box) >= scores[second].part(box))
            other &= ~one
    for _ in structures.nested:  # repeated, so that a cut passes down a whole chain
        cuts = [(masks[inner], masks[outer]) for inner, outer in structures.nested if inner in masks and outer in masks]
        cuts = [(inner, outer) for inner, outer in cuts if inner.overlap(outer) < np.count_nonzero(inner.values)]
        if not cuts:
            break
        for inner, outer in cuts:
            np.logical_and(inner.values, outer.within(inner.box), out=inner.values)
    return masks


def _settle_classes(scores: Floats, structures: list[StructureMasks], box: Box) -> None:
    """Raters who agree that something is there, and differ on what, should not leave a hole."""
    drawn_by = rater_indices(structures[0].annotations)
    marked: Mask = np.zeros((len(drawn_by), *scores.shape[1:]), bool)
    for drawn in structures:
        for anything, crop in zip(marked, drawn.crops(), strict=True):
            if shared := common_box(box, crop.box):
                Crop(anything, box, crop.shape).part(shared)[crop.part(shared)] = True
    holes = (vote_share(marked, drawn_by) > 0.5) & (scores.max(axis=0) <= 0.5)
    if holes.any():
        votes = np.array([[crop.within(box)[holes] for crop in drawn.crops()] for drawn in structures])
        shares = vote_share(votes.swapaxes(0, 1), drawn_by)
        scores[:, holes] = np.where(shares == shares.max(axis=0), 0.51, 0)
