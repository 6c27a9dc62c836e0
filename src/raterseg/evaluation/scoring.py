"""The scores of one image, per structure and per mask."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from raterseg.core.arrays import Floats, Mask
from raterseg.core.crops import Crop, box_around, slabs, stacked
from raterseg.data.cases import Annotation, Case, rater_indices
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.evaluation.sources.outputs import Outputs, OutputSource, output_of
from raterseg.metrics.agreement import Overlaps, mean_over_pairs, vote_share
from raterseg.metrics.calibration import calibration_errors
from raterseg.metrics.distribution import dice_match, generalised_energy_distance
from raterseg.metrics.overlap import SOFT_THRESHOLDS, areas, dice_matrix, intersections, soft_dice
from raterseg.metrics.shape import perimeter
from raterseg.metrics.surface import Surface, compare_surfaces


@dataclass(frozen=True, eq=False)
class MaskScore:
    """One mask against its rater's output, or against the consensus if its rater has none."""

    annotation: Annotation
    output: int
    soft_dice: float
    dice: float
    consensus_dice: float
    hd95: float
    surface_dice: float
    peer_dice: float
    """The mean Dice with the other raters' masks of the image."""
    consensus_peer_dice: float
    """The consensus's mean Dice with those same masks."""
    area: float
    predicted_area: float
    variant_dice: Floats
    classified: int | None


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
        scores = tuple(_score_masks(case, structure, masks, predicted, source, outputs, tolerance))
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
    source: OutputSource,
    outputs: Outputs,
    tolerance: float,
) -> Iterator[MaskScore]:
    """`masks` and `predicted` are in one box."""
    annotations, present, crops = drawn.annotations, drawn.indices, drawn.crops()
    channel = source.structures.index(drawn.structure)
    probability = lru_cache(1)(lambda output: drawn.judged(outputs.probability(output, channel)))
    drawn_by = np.array(rater_indices(annotations))
    with_outputs, with_peers = dice_matrix(masks, predicted), dice_matrix(masks, masks)
    surface = cache(lambda output: Surface(predicted[output], case.grid.spacing, case.shape))
    for row, (annotation, mask) in enumerate(zip(annotations, masks, strict=True)):
        output = output_of(annotation, source)
        edges = compare_surfaces(surface(output), Surface(mask, case.grid.spacing, case.shape), tolerance)
        peers = drawn_by != drawn_by[row]
        yield MaskScore(
            annotation,
            output,
            soft_dice=_soft_dice(probability(output), crops[row]),
            dice=float(with_outputs[row, output]),
            consensus_dice=float(with_outputs[row, 0]),
            hd95=edges.hd95,
            surface_dice=edges.dice,
            peer_dice=float(with_peers[row, peers].mean()) if peers.any() else math.nan,
            consensus_peer_dice=float(with_outputs[peers, 0].mean()) if peers.any() else math.nan,
            area=float(np.count_nonzero(mask)),
            predicted_area=float(np.count_nonzero(predicted[output])),
            variant_dice=with_outputs[row, 1:],
            classified=None if outputs.classified is None else outputs.classified[present[row]],
        )
