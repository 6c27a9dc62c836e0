"""The scores of one image, per structure and per mask."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from raterseg.core.arrays import Floats, Mask
from raterseg.core.crops import Box, Crop, box_around, slabs, stacked
from raterseg.data.cases import Annotation, Case, rater_indices
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.evaluation.sources.outputs import Outputs, OutputSource, output_of
from raterseg.metrics.agreement import Overlaps, mean_over_pairs, vote_share
from raterseg.metrics.calibration import calibration_errors
from raterseg.metrics.distribution import dice_match, generalised_energy_distance
from raterseg.metrics.objects import Objects
from raterseg.metrics.overlap import SOFT_THRESHOLDS, areas, dice_matrix, intersections, soft_dice
from raterseg.metrics.shape import perimeter
from raterseg.metrics.surface import Surface, compare_surfaces

DICE, OBJECT_F1, PANOPTIC_QUALITY, COUNT_ERROR = "dice", "object_f1", "panoptic_quality", "count_error"


@dataclass(frozen=True, slots=True)
class Match:
    """One measure of one mask, with what it can be held against. The last two are NaN without another rater."""

    own: float
    """With its rater's output, or with the consensus if its rater has none."""
    consensus: float
    peers: float
    """The mean with the other raters' masks of the image."""
    consensus_with_peers: float
    """The consensus's mean with those same masks."""

    @classmethod
    def of(cls, table: Floats, row: int, output: int, peers: Mask) -> "Match":
        """`table` has a row for each mask, and a column for each mask and then each output."""
        among, outputs = table[:, : len(table)], table[:, len(table) :]
        others = (among[row, peers].mean(), outputs[peers, 0].mean()) if peers.any() else (math.nan, math.nan)
        return cls(*map(float, (outputs[row, output], outputs[row, 0], *others)))


@dataclass(frozen=True, eq=False)
class MaskScore:
    """One mask against its rater's output, or against the consensus if its rater has none."""

    annotation: Annotation
    output: int
    matches: dict[str, Match]
    """By measure."""
    soft_dice: float
    hd95: float
    surface_dice: float
    area: float
    predicted_area: float
    count: int
    predicted_count: int
    split_objects: int
    merged_objects: int
    variant_dice: Floats
    classified: int | None

    @property
    def dice(self) -> float:
        return self.matches[DICE].own

    @property
    def consensus_dice(self) -> float:
        return self.matches[DICE].consensus

    def columns(self, with_objects: bool) -> dict[str, float]:
        found = {"soft_dice": self.soft_dice, "dice": self.dice, "consensus_dice": self.consensus_dice}
        found |= {"hd95": self.hd95, "surface_dice": self.surface_dice, "peer_dice": self.matches[DICE].peers}
        found |= {"area": self.area, "predicted_area": self.predicted_area}
        if with_objects:
            for name in (OBJECT_F1, PANOPTIC_QUALITY):
                match = self.matches[name]
                found |= {name: match.own, f"consensus_{name}": match.consensus, f"peer_{name}": match.peers}
            found |= {
                key: getattr(self, key) for key in ("count", "predicted_count", "split_objects", "merged_objects")
            }
        return found


@dataclass(frozen=True, eq=False)
class ImageScore:
    """One structure on one image."""

    case: Case
    structure: int
    masks: tuple[MaskScore, ...]
    mean_voting: float
    ged: float
    ged_of_empty_outputs: float
    ged_of_samples: float
    dice_match: float
    dice_match_of_samples: float
    edge_of_samples: float
    """The samples' mean perimeter over the consensus's."""
    brier: float
    ece: float
    mean_pairwise_dice: float
    fleiss_kappa: float
    cohen_kappa: float
    areas: Floats
    """Of the consensus and each variant, as are the perimeters."""
    perimeters: Floats


def score_case(
    case: Case, drawn: Iterable[StructureMasks], source: OutputSource, outputs: Outputs, tolerance: float
) -> Iterator[ImageScore]:
    for structure in drawn:
        if not structure.pixels:
            continue
        channel = source.structures.index(structure.structure)
        outlined = [structure.judged(outputs.mask(number, channel)) for number in range(len(outputs.masks))]
        sampled = [structure.judged(sample.crop(outputs.channels[channel])).tight() for sample in outputs.samples]
        box = box_around([*structure.crops(), *outlined, *sampled], case.shape, margin=1)
        masks, predicted = (stacked(dict(enumerate(crops)), len(crops), box) for crops in (structure.crops(), outlined))
        samples = stacked(dict(enumerate(sampled)), len(sampled), box) if sampled else None
        del outlined, sampled
        scores = tuple(_score_masks(case, structure, masks, predicted, box, source, outputs, tolerance))
        share = Crop(vote_share(structure.masks, rater_indices(structure.annotations)), structure.box, case.shape)
        consensus = structure.judged(outputs.probability(0, channel))
        mean_voting, brier, ece = _against_the_votes(consensus, share, structure.pixels)
        offered = predicted[1:] if source.variants else predicted
        overlaps = Overlaps(intersections(structure.masks, structure.masks), structure.pixels)
        perimeters = np.array([perimeter(mask, case.grid.spacing) for mask in predicted])
        edges = [] if samples is None else [perimeter(mask, case.grid.spacing) for mask in samples]
        yield ImageScore(
            case,
            structure.structure,
            scores,
            mean_voting=mean_voting,
            ged=generalised_energy_distance(offered, masks),
            ged_of_empty_outputs=generalised_energy_distance(np.zeros_like(masks[:1]), masks),
            ged_of_samples=math.nan if samples is None else generalised_energy_distance(samples, masks),
            dice_match=dice_match(dice_matrix(masks, offered)),
            dice_match_of_samples=math.nan if samples is None else dice_match(dice_matrix(masks, samples)),
            edge_of_samples=float(np.mean(edges) / perimeters[0]) if edges and perimeters[0] else math.nan,
            brier=brier,
            ece=ece,
            mean_pairwise_dice=mean_over_pairs(overlaps.dice()),
            fleiss_kappa=overlaps.fleiss_kappa(),
            cohen_kappa=mean_over_pairs(overlaps.cohen_kappa()),
            areas=areas(predicted),
            perimeters=perimeters,
        )


def _against_the_votes(consensus: Crop, share: Crop, pixels: int) -> tuple[float, float, float]:
    """Mean Voting, the Brier score and the calibration error."""
    parts = slabs(box_around([consensus, share], share.shape), 1)
    errors = calibration_errors(((consensus.within(box), share.within(box)) for box in parts), pixels)
    return _soft_dice(consensus, share), *errors


def _soft_dice(probabilities: Crop, target: Crop) -> float:
    counted = replace(probabilities, values=probabilities.values > min(SOFT_THRESHOLDS)).tight()
    box = box_around([counted, target], target.shape)
    return soft_dice(probabilities.within(box), target.within(box))


def _score_masks(
    case: Case,
    drawn: StructureMasks,
    masks: Mask,
    predicted: Mask,
    box: Box,
    source: OutputSource,
    outputs: Outputs,
    tolerance: float,
) -> Iterator[MaskScore]:
    """`masks` and `predicted` are in the `box`."""
    annotations, crops, count = drawn.annotations, drawn.crops(), len(masks)
    channel = source.structures.index(drawn.structure)
    probability = lru_cache(1)(lambda output: drawn.judged(outputs.probability(output, channel)))
    surface = cache(lambda output: Surface(predicted[output], case.grid.spacing, case.shape))
    drawn_by, theirs = np.array(rater_indices(annotations)), [output_of(mask, source) for mask in annotations]
    used = sorted({0, *theirs})
    maps = [Crop(numbers, drawn.box, case.shape).within(box) for numbers in drawn.numbers]
    maps += [drawn.judged(outputs.objects(output, channel)).within(box) for output in used]
    objects, with_outputs = Objects(np.stack(maps)), dice_matrix(masks, predicted)
    splits = objects.splits()
    tables = {
        DICE: np.hstack([dice_matrix(masks, masks), with_outputs[:, used]]),
        OBJECT_F1: objects.f1()[:count],
        PANOPTIC_QUALITY: objects.panoptic_quality()[:count],
        COUNT_ERROR: np.abs(objects.counts[:count, None] - objects.counts),
    }
    for row, output in enumerate(theirs):
        edges = compare_surfaces(surface(output), Surface(masks[row], case.grid.spacing, case.shape), tolerance)
        peers, place = drawn_by != drawn_by[row], used.index(output)
        yield MaskScore(
            annotations[row],
            output,
            {name: Match.of(table, row, place, peers) for name, table in tables.items()},
            soft_dice=_soft_dice(probability(output), crops[row]),
            hd95=edges.hd95,
            surface_dice=edges.dice,
            area=float(np.count_nonzero(masks[row])),
            predicted_area=float(np.count_nonzero(predicted[output])),
            count=int(objects.counts[row]),
            predicted_count=int(objects.counts[count + place]),
            split_objects=int(splits[row, count + place]),
            merged_objects=int(splits[count + place, row]),
            variant_dice=with_outputs[row, 1:],
            classified=None if outputs.classified is None else outputs.classified[drawn.indices[row]],
        )
