"""The result of an evaluation. Its fields are the keys of `metrics.json`."""

import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.core.errors import counted, some
from raterseg.data.outputs import CONSENSUS
from raterseg.evaluation.measuring import Measured, MeasurementScores, measurement_rows
from raterseg.evaluation.rater_range import RaterRange
from raterseg.evaluation.scoring import OBJECT_F1, ImageScore
from raterseg.metrics.intervals import Estimate
from raterseg.model.history import LogEntry
from raterseg.storage.frames import data_frame
from raterseg.storage.output import write_json
from raterseg.storage.tables import write_records
from raterseg.views import View

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RaterScores:
    """One rater's masks against their own output, or else against the consensus."""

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
    object_f1: Estimate
    consensus_object_f1: Estimate
    peer_object_f1: float
    panoptic_quality: Estimate
    consensus_panoptic_quality: Estimate
    peer_panoptic_quality: float
    count: float
    """The mean number of objects in their masks."""
    predicted_count: float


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
    """How well the styles cover the ways in which the masks were drawn."""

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
    """All scores of one structure."""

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
    main_measure: str
    """`object_f1` where the masks hold many objects, and else `dice`. It decides `rater_range` and the worst cases."""
    object_f1: Estimate
    """Of each rater's output with their masks, as are the next three."""
    panoptic_quality: Estimate
    count_error: Estimate
    """The absolute difference between the numbers of objects on an image."""
    count_bias: Estimate
    """The predicted number less the drawn one."""
    consensus_object_f1: Estimate
    consensus_panoptic_quality: Estimate
    consensus_count_error: Estimate
    raters_object_f1: Estimate
    """Between two raters' masks, as are the next two."""
    raters_panoptic_quality: Estimate
    raters_count_error: Estimate
    objects: int
    """In all the drawn masks."""
    split_objects: int
    """Drawn objects that the output divides."""
    merged_objects: int
    """Predicted objects that cover several drawn ones."""


@dataclass(frozen=True, eq=False)
class Example:
    image: str
    structure: str
    score: float
    """By the structure's main measure."""
    drawn: View
    predicted: View
    raters_score: float
    """Among the drawn masks; NaN if there is only one."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` or `evaluate_predictions` measured."""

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
    typical: Example = field(repr=False)
    examples: tuple[Example, ...] = field(repr=False)
    """The worst."""
    history: tuple[LogEntry, ...] = field(repr=False)
    measured: dict[str, dict[str, list[Measured]]] = field(repr=False)
    """By structure and column."""
    is_model: bool = False
    """Whether `source` is a model's method. Else it says where the predictions were."""
    model_folder: str | None = None
    range_caveat: str | None = None
    """Why the ranges of the model's measurements are missing, or cannot be trusted."""
    hard_masks: bool = False
    """Whether the predictions came without probabilities, so that the soft measures took them as 0 and 1."""
    seen_left_out: int = 0
    """How many images were not scored, because the model had seen them or their patients."""
    own_left_out: int = 0
    """How many masks were not scored, because they are a model's unedited output."""
    unpredicted_left_out: int = 0
    """How many images were not scored, because they have no prediction."""

    def __repr__(self) -> str:
        dice = some(f"{name} {scores.per_rater_dice:.3f}" for name, scores in self.structures.items())
        return f"<Evaluation of {self.source} on {counted(self.images, 'image')} ({self.split}); Dice: {dice}>"

    def _repr_html_(self) -> str:
        from raterseg.report.pages import notebook_html

        return notebook_html(self)

    def to_frame(self, table: str = "masks") -> "DataFrame":
        """One of the report's CSV files as a pandas data frame.

        Args:
            table: `masks` for each mask's scores, `measurements` for its sizes, or `table` for the overall figures.

        Returns:
            The rows and columns of the file of that name, without its rounding.

        Example:
            >>> import numpy as np, raterseg
            >>> square = np.pad(np.ones((8, 8), np.uint8), 12)
            >>> data = raterseg.dataset_from_arrays([200 * square], [{"ann": square}])
            >>> raterseg.evaluate_predictions([square], data).to_frame()["dice"].tolist()
            [1.0]
        """
        return data_frame(self._tables(), table)

    def write_data(self, folder: Path) -> None:
        """`metrics.json`, and a CSV file for each table of `to_frame`."""
        plain = {item.name: getattr(self, item.name) for item in fields(self) if item.repr}
        structures = {name: asdict(scores) for name, scores in self.structures.items()}
        write_json(folder / "metrics.json", {"format_version": FORMAT_VERSION, **plain, "structures": structures})
        for name, rows in self._tables().items():
            write_records(folder / f"{name}.csv", rows)

    def _tables(self) -> dict[str, list[dict[str, object]]]:
        overall: list[dict[str, object]] = [
            {"structure": structure, "measure": measure, "mean": figure.value, "low": figure.low, "high": figure.high}
            for structure, scores in self.structures.items()
            for measure, figure in vars(scores).items()
            if isinstance(figure, Estimate) and not math.isnan(figure.value)
        ]
        return {"masks": self.mask_rows(), "measurements": measurement_rows(self.measured), "table": overall}

    def mask_rows(self) -> list[dict[str, object]]:
        rows: dict[object, dict[str, object]] = {}
        for structure, images in self.details.items():
            suffix = f"_{structure}" if len(self.details) > 1 else ""
            with_objects = self.structures[structure].main_measure == OBJECT_F1
            for name, score in ((image.case.name, score) for image in images for score in image.masks):
                mask = score.annotation
                row = rows.setdefault(mask, {"mask": mask.name, "image": name, "rater": mask.rater or ""})
                row["output"] = (CONSENSUS, *self.variants)[score.output]
                if score.classified is not None:
                    row["classified_style"] = self.variants[score.classified]
                row |= {column + suffix: value for column, value in score.columns(with_objects).items()}
                row |= {
                    f"dice_with_{name}{suffix}": d for name, d in zip(self.variants, score.variant_dice, strict=True)
                }
                row |= {f"attribute_{column}": value for column, value in mask.attributes.items()}
        return list(rows.values())
