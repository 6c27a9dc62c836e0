"""The result of an audit. Its fields are the keys of `audit.json`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.audit.files import csv_tables, write_audit
from raterseg.audit.maps import SpreadMap
from raterseg.audit.ratings import MeasurementAgreement, Ratings
from raterseg.audit.records import Measurements
from raterseg.data.dataset import Annotation, Case, Dataset
from raterseg.data.views import View
from raterseg.io.frames import data_frame
from raterseg.io.output import sole_writer
from raterseg.metrics.intervals import Estimate

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Agreement:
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


@dataclass(frozen=True)
class PairAgreement:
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
    lone_lesions: int
    """Those that no other rater found."""
    found_share: Estimate
    """Of the lesions that another rater found."""


@dataclass(frozen=True)
class LocalSpread:
    """The standard deviation of the raters' edges around their consensus, as its root mean square on an image."""

    images: int
    mean: Estimate
    by_direction: dict[str, Estimate]


@dataclass(frozen=True)
class LesionAgreement:
    """On the images with two raters or more."""

    lesions: int
    found_by: dict[int, int]
    """From a number of raters to the lesions that so many found."""
    share_found_by_all: Estimate
    detection_dice: Estimate
    """Dice on two masks' lists of lesions."""
    outline_dice: Estimate
    """Dice on the lesions that both masks found."""
    detection_share: Estimate
    """The part of 1 - Dice that comes from lesions which only one of two masks found."""


@dataclass(frozen=True)
class ValueAudit:
    among_themselves: Agreement
    against_others: Habits


@dataclass(frozen=True)
class StructureAudit:
    masks: int
    empty_masks: int
    agreement: Agreement
    pairs: tuple[PairAgreement, ...]
    raters: dict[str, Habits]
    by: dict[str, ValueAudit]
    measurements: dict[str, MeasurementAgreement]
    local_spread: LocalSpread
    lesions: LesionAgreement | None

    @property
    def mean_pairwise_dice(self) -> float:
        return self.agreement.mean_pairwise_dice.value

    @property
    def fleiss_kappa(self) -> float:
        return self.agreement.fleiss_kappa.value

    @property
    def conformity_index(self) -> float:
        return self.agreement.conformity_index.value


@dataclass(frozen=True)
class Finding:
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
    images: int
    dice: Estimate
    area_ratio: Estimate
    """To the model's, relative to that ratio over all masks."""


@dataclass(frozen=True)
class ModelCheck:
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
class Audit:
    data: Dataset
    reference: str | None
    by: tuple[str, ...]
    findings: tuple[Finding, ...]
    structures: dict[str, StructureAudit]
    ranking: tuple[RankedMask, ...] = field(repr=False)
    """Every mask, the most suspicious first."""
    examples: tuple[Example, ...] = field(repr=False)
    measurements: tuple[Measurements, ...] = field(repr=False)
    tolerance: float
    redo: dict[str, int]
    """How many of each rater's masks are suspicious."""
    ratings: dict[str, dict[str, Ratings]] = field(repr=False)
    """By structure and measurement."""
    maps: tuple[SpreadMap, ...] = field(repr=False)
    second_opinions: tuple[SecondOpinion, ...] = field(repr=False)
    """Every image, the one that one more mask would help most first."""
    barely_checked: int
    """How many masks had neither another rater's to be compared with, nor a model that had not seen them."""
    model: ModelCheck | None
    """None unless a model judged the masks."""

    @property
    def suspicious(self) -> list[RankedMask]:
        return [mask for mask in self.ranking if mask.kind]

    def to_frame(self, table: str = "masks") -> "DataFrame":
        """One of the audit's CSV files as a pandas data frame.

        Args:
            table: `masks`, `redo`, `second-opinion`, `images`, `pairs`, `measurements` or `lesions`.

        Returns:
            The rows and columns of the file of that name, without its rounding.

        Example:
            >>> import numpy as np, raterseg
            >>> rows = np.indices((20, 20))[0]
            >>> data = raterseg.dataset_from_arrays([rows], [{"ann": rows < 8, "bob": rows < 10}])
            >>> raterseg.audit_dataset(data).to_frame("pairs")["jaccard"].tolist()
            [0.8]
        """
        tables = csv_tables(self)
        frame = data_frame({name: each.records() for name, each in tables.items()}, table)
        return frame.reindex(columns=tables[table.removesuffix(".csv")].header)  # which a table without rows would lack

    def write_data(self, folder: Path) -> None:
        """`audit.json` and the CSV files."""
        with sole_writer(folder):
            write_audit(self, folder)
