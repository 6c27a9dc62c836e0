"""The result of an audit. Its fields are the keys of `audit.json`."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from raterseg.audit.measurements import Measurements
from raterseg.data.dataset import Annotation, Case, Dataset
from raterseg.data.views import View
from raterseg.io.names import safe_names
from raterseg.io.output import write_json
from raterseg.io.tables import write_table
from raterseg.metrics.intervals import Estimate

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Agreement:
    """Means over the images that have at least two of the masks in question."""

    images: int
    mean_pairwise_dice: Estimate
    fleiss_kappa: Estimate
    cohen_kappa: Estimate
    surface_distance: Estimate
    hd95: Estimate


@dataclass(frozen=True)
class PairAgreement:
    raters: tuple[str, str]
    images: int
    dice: Estimate
    cohen_kappa: float
    surface_distance: float
    hd95: float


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

    @property
    def mean_pairwise_dice(self) -> float:
        return self.agreement.mean_pairwise_dice.value

    @property
    def fleiss_kappa(self) -> float:
        return self.agreement.fleiss_kappa.value


@dataclass(frozen=True)
class Finding:
    kind: str
    text: str
    rater: str | None = None
    structure: str | None = None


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


@dataclass(frozen=True, eq=False)
class Example:
    mask: RankedMask
    view: View
    """With this mask as its last outline."""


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

    @property
    def suspicious(self) -> list[RankedMask]:
        return [mask for mask in self.ranking if mask.kind]

    def write_data(self, folder: Path) -> None:
        """`audit.json`, `masks.csv`, `images.csv`, and the masks to redo: all together, and for each rater."""
        structures = {
            name: {"mean_pairwise_dice": audit.mean_pairwise_dice, "fleiss_kappa": audit.fleiss_kappa, **asdict(audit)}
            for name, audit in self.structures.items()
        }
        document = {
            "format_version": FORMAT_VERSION,
            "data": self.data.origin,
            "images": len(self.data),
            "masks": len(self.ranking),
            "suspicious_masks": len(self.suspicious),
            "raters": self.data.raters,
            "reference": self.reference,
            "by": self.by,
            "distance_unit": self.data.distance_unit,
            "findings": [asdict(finding) for finding in self.findings],
            "structures": structures,
        }
        write_json(folder / "audit.json", document)
        header = [
            "image",
            "structure",
            "masks",
            "mean_pairwise_dice",
            "fleiss_kappa",
            "cohen_kappa",
            "surface_distance",
            "hd95",
        ]
        write_table(folder / "images.csv", header, self._image_rows())
        _write_masks(folder / "masks.csv", list(self.ranking))
        suspicious = self.suspicious
        _write_masks(folder / "redo.csv", suspicious)
        for rater, name in safe_names(rater for rater in self.data.raters if rater != self.reference).items():
            _write_masks(
                folder / "redo" / f"{name}.csv", [mask for mask in suspicious if mask.annotation.rater == rater]
            )

    def _image_rows(self) -> Iterator[list[object]]:
        for structure, measured in zip(self.data.structures.names, self.measurements, strict=True):
            for case, *scores in measured.images.tolist():
                yield [self.data.cases[case].name, structure, *scores]


def _write_masks(path: Path, masks: list[RankedMask]) -> None:
    rows = (
        (
            mask.annotation.name,
            mask.case.name,
            mask.annotation.rater or "",
            mask.score,
            mask.kind,
            mask.reason,
            mask.structure,
            mask.dice,
        )
        for mask in masks
    )
    write_table(path, ["mask", "image", "rater", "score", "kind", "reason", "structure", "dice_with_others"], rows)
