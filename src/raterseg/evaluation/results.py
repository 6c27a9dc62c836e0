"""The result of an evaluation. Its fields are the keys of `metrics.json`."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from raterseg.data.outputs import CONSENSUS
from raterseg.data.views import View
from raterseg.evaluation.measuring import Measured, MeasurementScores, measurement_rows
from raterseg.evaluation.rater_range import RaterRange
from raterseg.evaluation.scoring import ImageScore
from raterseg.io.output import write_json
from raterseg.io.tables import write_records
from raterseg.metrics.intervals import Estimate
from raterseg.model.history import LogEntry

FORMAT_VERSION = 1
_MASK_COLUMNS = ("soft_dice", "dice", "consensus_dice", "hd95", "surface_dice", "peer_dice", "area", "predicted_area")


@dataclass(frozen=True)
class RaterScores:
    rater: str | None
    own_output: bool
    masks: int
    soft_dice: Estimate
    dice: Estimate
    consensus_dice: Estimate
    peer_dice: float
    hd95: float
    surface_dice: float
    area: float
    predicted_area: float


@dataclass(frozen=True)
class StyleGroup:
    """How the styles suit one group of masks, such as a rater's or a tool's."""

    name: str
    masks: int
    dice_iass: float
    dice_asss: float
    style: str
    dice_asss_from_validation: float
    style_from_validation: str | None
    shares: dict[str, float]
    most_frequent: str
    as2: float


@dataclass(frozen=True)
class StyleShape:
    """A style relative to the consensus on the same images."""

    style: str
    area: float
    perimeter: float
    compactness: float
    empty_share: float


@dataclass(frozen=True)
class StyleScores:
    best: Estimate
    mean: Estimate
    median: Estimate
    worst: Estimate
    groups: tuple[StyleGroup, ...]
    by_attribute: dict[str, tuple[StyleGroup, ...]]
    consistency: tuple[StyleShape, ...]
    order_kept: float
    classifier_accuracy: float


@dataclass(frozen=True)
class StructureScores:
    average: Estimate
    per_rater_dice: Estimate
    mean_voting: Estimate
    dice_on_non_empty: Estimate
    hd95: Estimate
    surface_dice: Estimate
    ged: Estimate
    ged_of_empty_outputs: Estimate
    ged_of_samples: Estimate
    dice_match: Estimate
    dice_match_of_samples: Estimate
    edge_of_samples: Estimate
    brier: Estimate
    ece: Estimate
    mean_pairwise_dice: Estimate
    fleiss_kappa: Estimate
    cohen_kappa: Estimate
    both_empty: int
    missed: int
    """Masks with something in them, whose output is empty."""
    spurious: int
    """Empty masks whose output is not."""
    raters: tuple[RaterScores, ...]
    styles: StyleScores | None
    measurements: dict[str, MeasurementScores]
    rater_range: RaterRange | None


@dataclass(frozen=True, eq=False)
class Example:
    image: str
    structure: str
    dice: float
    drawn: View
    predicted: View
    raters_dice: float
    """Among the drawn masks; NaN if there is only one."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    source: str
    data: str
    split: str
    images: int
    masks: int
    trained_on: int
    variants: tuple[str, ...]
    samples: int
    distance_unit: str
    tolerance: float
    by: tuple[str, ...]
    structures: dict[str, StructureScores]
    details: dict[str, list[ImageScore]] = field(repr=False)
    examples: tuple[Example, ...] = field(repr=False)
    history: tuple[LogEntry, ...] = field(repr=False)
    measured: dict[str, dict[str, list[Measured]]] = field(repr=False)
    """By structure and column."""
    model_folder: str | None = None
    range_caveat: str | None = None
    """Why the model's measurements have no range."""

    def write_data(self, folder: Path) -> None:
        """`metrics.json`, `masks.csv` and `measurements.csv`."""
        plain = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        structures = {name: asdict(scores) for name, scores in self.structures.items()}
        write_json(folder / "metrics.json", {"format_version": FORMAT_VERSION, **plain, "structures": structures})
        write_records(folder / "masks.csv", self.mask_rows())
        write_records(folder / "measurements.csv", measurement_rows(self.measured))

    def mask_rows(self) -> list[dict[str, object]]:
        rows: dict[object, dict[str, object]] = {}
        for structure, images in self.details.items():
            suffix = f"_{structure}" if len(self.details) > 1 else ""
            for name, score in ((image.case.name, score) for image in images for score in image.masks):
                mask = score.annotation
                row = rows.setdefault(mask, {"mask": mask.name, "image": name, "rater": mask.rater or ""})
                row["output"] = (CONSENSUS, *self.variants)[score.output]
                if score.classified is not None:
                    row["classified_style"] = self.variants[score.classified]
                row |= {column + suffix: getattr(score, column) for column in _MASK_COLUMNS}
                row |= {
                    f"dice_with_{name}{suffix}": d for name, d in zip(self.variants, score.variant_dice, strict=True)
                }
                row |= {f"attribute_{column}": value for column, value in mask.attributes.items()}
        return list(rows.values())
