"""The scores of one image, per structure and per mask."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from raterseg.arrays import Floats, Mask
from raterseg.data.dataset import Annotation, Case, rater_indices
from raterseg.data.structure_masks import StructureMasks
from raterseg.evaluation.outputs import Outputs, OutputSource, output_of
from raterseg.metrics.agreement import Overlaps, mean_over_pairs, vote_share
from raterseg.metrics.calibration import brier_score, expected_calibration_error
from raterseg.metrics.distribution import dice_match, generalised_energy_distance
from raterseg.metrics.overlap import areas, dice_matrix, soft_dice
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
        channel = source.structures.index(structure.structure)
        masks, predicted = structure.whole(), outputs.masks[:, channel]
        scores = tuple(_score_masks(case, structure.indices, masks, source, outputs, channel, tolerance))
        share = vote_share(masks, rater_indices([score.annotation for score in scores]))
        consensus = outputs.probabilities(0)[channel]
        offered = predicted[1:] if source.variants else predicted
        samples = None if outputs.samples is None else outputs.samples[:, channel]
        overlaps = Overlaps.of(masks)
        perimeters = np.array([perimeter(mask, case.grid.spacing) for mask in predicted])
        edges = [] if samples is None else [perimeter(mask, case.grid.spacing) for mask in samples]
        yield ImageScore(
            case,
            structure.structure,
            scores,
            mean_voting=soft_dice(consensus, share),
            ged=generalised_energy_distance(offered, masks),
            ged_of_empty_outputs=generalised_energy_distance(np.zeros_like(masks[:1]), masks),
            ged_of_samples=math.nan if samples is None else generalised_energy_distance(samples, masks),
            dice_match=dice_match(dice_matrix(masks, offered)),
            dice_match_of_samples=math.nan if samples is None else dice_match(dice_matrix(masks, samples)),
            edge_of_samples=float(np.mean(edges) / perimeters[0]) if edges and perimeters[0] else math.nan,
            brier=brier_score(consensus, share),
            ece=expected_calibration_error(consensus, share),
            mean_pairwise_dice=mean_over_pairs(overlaps.dice()),
            fleiss_kappa=overlaps.fleiss_kappa(),
            cohen_kappa=mean_over_pairs(overlaps.cohen_kappa()),
            areas=areas(predicted),
            perimeters=perimeters,
        )


def _score_masks(
    case: Case,
    present: Sequence[int],
    masks: Mask,
    source: OutputSource,
    outputs: Outputs,
    channel: int,
    tolerance: float,
) -> Iterator[MaskScore]:
    annotations, predicted = [case.annotations[index] for index in present], outputs.masks[:, channel]
    drawn_by = np.array(rater_indices(annotations))
    with_outputs, with_peers = dice_matrix(masks, predicted), dice_matrix(masks, masks)
    surface = cache(lambda output: Surface(predicted[output], case.grid.spacing))
    for row, (annotation, mask) in enumerate(zip(annotations, masks, strict=True)):
        output = output_of(annotation, source)
        edges = compare_surfaces(surface(output), Surface(mask, case.grid.spacing), tolerance)
        peers = drawn_by != drawn_by[row]
        yield MaskScore(
            annotation,
            output,
            soft_dice=soft_dice(outputs.probabilities(output)[channel], mask),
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
