"""The figures within an audit. Their fields are the keys of `audit.json`."""

import math
from dataclasses import dataclass

from raterseg.audit.measuring.ratings import MeasurementAgreement
from raterseg.data.cases import Annotation, Case
from raterseg.metrics.intervals import LEVEL, Estimate
from raterseg.views import View


@dataclass(frozen=True)
class MeanAgreement:
    """Means over the images that have at least two of the masks in question."""

    images: int
    mean_pairwise_dice: Estimate
    fleiss_kappa: Estimate
    cohen_kappa: Estimate
    surface_distance: Estimate
    hd95: Estimate
    conformity_index: Estimate
    jaccard: Estimate
    surface_dice: Estimate
    centre_distance: Estimate
    added_path_length: Estimate
    """The mean of both directions."""
    surface_distance_where_drawn: Estimate
    """Of the pairs in which neither mask is empty, as is the next."""
    hd95_where_drawn: Estimate
    dice_where_marked: Estimate
    """Without the pairs of two empty masks."""
    dice_without_copies: Estimate
    """Without the pairs in which one mask is a copy or near copy of the other."""
    images_where_drawn: int
    """Those with two masks that are not empty, on which the distances between drawn masks and their centres rest."""
    images_where_marked: int
    """Those on which `dice_where_marked` rests."""
    object_f1: Estimate
    """2 × matches / (objects in both masks), where two objects match if their IoU is above 0.5."""
    panoptic_quality: Estimate
    """As `object_f1`, with each match counting its IoU."""


@dataclass(frozen=True)
class PairAgreement:
    """Two raters, as means over the images that both drew."""

    raters: tuple[str, str]
    images: int
    dice: Estimate
    cohen_kappa: float
    surface_distance: float
    hd95: float
    jaccard: float
    surface_dice: float
    centre_distance: float
    added_path_length: float
    object_f1: float
    panoptic_quality: float


@dataclass(frozen=True)
class Habits:
    """A rater, or a `--by` value, against the other raters on the same images."""

    name: str
    masks: int
    shared_images: int
    dice: Estimate
    area_ratio: Estimate
    boundary_offset: Estimate
    jaggedness: Estimate
    sensitivity: Estimate
    specificity: Estimate
    empty_gap: Estimate
    """The share of masks left empty, less the others' share."""
    relative_area: float
    """To the image's mean mask area, every mask counting once, the rater's own too."""
    repeat_dice: Estimate
    offset_by_direction: dict[str, Estimate]
    lesions: int
    """The objects in all of their masks."""
    lone_lesions: int
    """Those that no other rater found."""
    found_share: Estimate
    """Of the objects that another rater found."""
    object_f1: Estimate
    count_ratio: Estimate
    """Their number of objects over the others'."""
    size_ratio: Estimate
    """As `area_ratio`, on the objects that both found."""
    splits: float
    """How many of another's objects they divide, on an image."""
    merges: float
    """How many of their objects another divides."""
    split_gap: Estimate
    """Splits less merges, as a share of the objects."""
    p_holm: dict[str, float]
    """Of there being no such bias, after Holm's correction for all of the audit's tests of bias.

    The keys are the names of the fields above, and the directions. That of `dice` is against the other raters' Dice.
    """

    def is_clear(self, habit: str) -> bool:
        return self.p_holm.get(habit, math.nan) < LEVEL


@dataclass(frozen=True)
class LocalSpread:
    """The standard deviation of the raters' edges around their consensus, as its root mean square on an image."""

    images: int
    mean: Estimate
    by_direction: dict[str, Estimate]
    images_left_out: int
    """Those on which something is marked, but no object by all who marked any, or by two raters."""
    images_in_part: int
    """Those among `images` on which an empty mask or a missed object was left out."""


@dataclass(frozen=True)
class LesionAgreement:
    """Who found which object, such as a lesion or a cell, on the images with two raters or more."""

    lesions: int
    """The number of objects."""
    found_by: dict[int, int]
    """From a number of raters to the objects that so many found."""
    share_found_by_all: Estimate
    detection_dice: Estimate
    """Dice on two masks' lists of objects."""
    outline_dice: Estimate
    """Dice on the objects that both masks found."""
    outline_images: int
    """Those on which that rests."""
    detection_share: Estimate
    """The part of 1 - Dice that comes from objects which only one of two masks found."""
    mismatches: dict[str, Estimate]
    """The shares of 1 - object F1 from objects that were `missed`, `split` or merged, or `outlined` otherwise."""


@dataclass(frozen=True)
class ValueAudit:
    """The masks that share one value of the `by` columns."""

    among_themselves: MeanAgreement
    against_others: Habits


@dataclass(frozen=True)
class StructureAudit:
    """All figures of one structure."""

    masks: int
    empty_masks: int
    agreement: MeanAgreement
    pairs: tuple[PairAgreement, ...]
    raters: dict[str, Habits]
    by: dict[str, ValueAudit]
    measurements: dict[str, MeasurementAgreement]
    local_spread: LocalSpread
    lesions: LesionAgreement | None
    empty_pairs: int
    """Those of two empty masks, which agree fully."""
    is_countable: bool
    """Whether the structure comes as many objects, as cells do. Then `measurements` has their count too."""

    @property
    def mean_pairwise_dice(self) -> float:
        return self.agreement.mean_pairwise_dice.value

    @property
    def fleiss_kappa(self) -> float:
        return self.agreement.fleiss_kappa.value

    @property
    def conformity_index(self) -> float:
        return self.agreement.conformity_index.value

    @property
    def object_f1(self) -> float:
        return self.agreement.object_f1.value


@dataclass(frozen=True)
class Finding:
    """One sentence of the report, and the rater and structure that it is about."""

    kind: str
    text: str
    rater: str | None = None
    structure: str | None = None
    minor: bool = False
    """Like an earlier finding, or a detail."""


@dataclass(frozen=True, eq=False, slots=True)
class RankedMask:
    case: Case
    annotation: Annotation
    score: float
    """How far out of line it is, roughly in standard deviations."""
    kind: str
    """Blank unless it is suspicious, as is `reason`."""
    reason: str
    structure: str
    dice: float
    model_dice: float = math.nan
    """With the model's mask. This and `model_score` are NaN unless a model judged it."""
    model_score: float = math.nan
    """The score from the model alone."""
    is_seen: bool = False
    """Whether that model trained on its image."""


@dataclass(frozen=True, eq=False, slots=True)
class SecondOpinion:
    case: Case
    ask: str | None
    """Whom to ask. None if raters have no names, or all have drawn it."""
    gain: float
    """A rough guess of the Dice that one more mask would gain."""
    reason: str
    structure: str
    raters: int
    """How many have drawn that structure there."""


@dataclass(frozen=True)
class AgainstModel:
    """One rater's masks against the model's."""

    images: int
    dice: Estimate
    area_ratio: Estimate
    """To the model's, relative to that ratio over all masks."""
    p_holm: float
    """Of that being 1, after Holm's correction for the number of raters and structures."""


@dataclass(frozen=True)
class ModelCheck:
    """The model that scored the masks."""

    learned: bool
    """Whether the audit trained it."""
    seen_masks: int
    """Those on images that it trained on."""
    dice: dict[str, float]
    """For each structure that it judged, its median Dice with the masks that are not empty."""
    raters: dict[str, dict[str, AgainstModel]]
    """By structure and rater."""


@dataclass(frozen=True, eq=False)
class Example:
    mask: RankedMask
    view: View
    """With this mask as its last outline."""
    disagreement: str = ""
    """Blank for a mask that is shown because it is suspicious."""


@dataclass(frozen=True, eq=False)
class Picture:
    """All raters' contours, with no mask in question."""

    case: Case
    structure: str
    caption: str
    view: View
