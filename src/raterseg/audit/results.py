"""The result of an audit, and its JSON and CSV files."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from raterseg.audit.figures import Example, Finding, ModelCheck, Picture, RankedMask, SecondOpinion, StructureAudit
from raterseg.audit.measuring.maps import SpreadMap
from raterseg.audit.measuring.ratings import Ratings
from raterseg.audit.measuring.records import Measurements, grouped
from raterseg.audit.reference import Reference
from raterseg.core.errors import counted, some
from raterseg.core.names import safe_names
from raterseg.data.dataset import Dataset
from raterseg.fusion.object_table import who_marked
from raterseg.metrics.sizes import size_columns
from raterseg.storage.frames import data_frame
from raterseg.storage.output import sole_writer, write_json
from raterseg.storage.tables import write_table

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
_IMAGE_COLUMNS = {
    "masks": "masks",
    "mean_pairwise_dice": "dice",
    "fleiss_kappa": "fleiss_kappa",
    "cohen_kappa": "cohen_kappa",
    "surface_distance": "distance",
    "hd95": "hd95",
    "conformity_index": "conformity_index",
    "surface_dice": "surface_dice",
    "local_spread": "spread",
    "object_f1": "object_f1",
    "panoptic_quality": "panoptic_quality",
}
_PAIR_COLUMNS = {
    "dice": "dice",
    "jaccard": "jaccard",
    "surface_dice": "surface_dice",
    "hd95": "hd95",
    "mean_surface_distance": "distance",
    "centre_distance": "centre_distance",
    "object_f1": "object_f1",
    "panoptic_quality": "panoptic_quality",
}
_BOTH_WAYS = {
    "added_path_length": "added_to_first",
    "added_path_length_b_to_a": "added_to_second",
    "splits": "splits_of_first",
    "merges": "splits_of_second",
}
"""From a to b and then from b to a, for two measures."""
Rows = Iterator[list[object]]


class CsvTable(NamedTuple):
    header: list[str]
    rows: Rows

    def records(self) -> Iterator[dict[str, object]]:
        return (dict(zip(self.header, row, strict=True)) for row in self.rows)


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """What `audit_dataset` found."""

    data: Dataset
    reference: str | tuple[str, ...] | None
    """The trusted rater, or several, or `consensus`."""
    by: tuple[str, ...]
    findings: tuple[Finding, ...]
    structures: dict[str, StructureAudit]
    ranking: tuple[RankedMask, ...] = field(repr=False)
    """Every mask, the most suspicious first."""
    examples: tuple[Example, ...] = field(repr=False)
    typical: Picture | None = field(repr=False)
    disputed: tuple[Picture, ...] = field(repr=False)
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

    def __repr__(self) -> str:
        dice = some(f"{name} {audit.mean_pairwise_dice:.3f}" for name, audit in self.structures.items())
        size = f"{counted(len(self.data), 'image')}, {counted(len(self.ranking), 'mask')}"
        return f"<Audit of {size}: {len(self.suspicious):,} suspicious; pairwise Dice: {dice}>"

    def _repr_html_(self) -> str:
        from raterseg.report.pages import notebook_html

        return notebook_html(self)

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
        tables = _csv_tables(self)
        frame = data_frame({name: each.records() for name, each in tables.items()}, table)
        return frame.reindex(columns=tables[table.removesuffix(".csv")].header)  # which a table without rows would lack

    def write_data(self, folder: Path) -> None:
        """`audit.json` and the CSV files."""
        with sole_writer(folder):
            write_audit(self, folder)


def write_audit(result: Audit, folder: Path) -> None:
    write_json(folder / "audit.json", _document(result))
    for name, table in _csv_tables(result).items():
        write_table(folder / f"{name}.csv", *table)
    suspicious = result.suspicious
    for rater, name in safe_names(result.redo).items():
        theirs = (mask for mask in suspicious if mask.annotation.rater == rater)
        write_table(folder / "redo" / f"{name}.csv", *_mask_table(result, theirs))


def _csv_tables(result: Audit) -> dict[str, CsvTable]:
    """By the name of its file. A table's rows are made as they are read."""
    grid = result.data.cases[0].grid
    sizes = [*size_columns(grid), *(ratio.name for ratio in result.data.ratios)]
    centre = ["slice", "row", "column"][-grid.dimensions :]
    pair = ["rater_a", "rater_b", "mask_a", "mask_b", *_PAIR_COLUMNS, *_BOTH_WAYS]
    found = ["lesion", *centre, sizes[0], "raters", "found", "dice", "found_by", "missed_by", "merged_by"]
    return {
        "masks": _mask_table(result, result.ranking),
        "redo": _mask_table(result, result.suspicious),
        "second-opinion": CsvTable(
            ["image", "ask", "expected_gain", "reason", "structure", "raters"],
            (
                [each.case.name, each.ask or "", each.gain, each.reason, each.structure, each.raters]
                for each in result.second_opinions
            ),
        ),
        "images": CsvTable(["image", "structure", *_IMAGE_COLUMNS], _image_rows(result)),
        "pairs": CsvTable(["image", "structure", *pair], _pair_rows(result)),
        "measurements": CsvTable(
            ["mask", "image", "rater", "structure", *sizes, "lesions"], _measurement_rows(result, sizes)
        ),
        "lesions": CsvTable(["image", "structure", *found], _object_rows(result, centre)),
    }


def _document(result: Audit) -> dict[str, object]:
    plain = ("mean_pairwise_dice", "fleiss_kappa", "conformity_index", "object_f1")
    return {
        "format_version": FORMAT_VERSION,
        "data": result.data.title,
        "images": len(result.data),
        "masks": len(result.ranking),
        "suspicious_masks": len(result.suspicious),
        "barely_checked_masks": result.barely_checked,
        "model": result.model and asdict(result.model),
        "redo": result.redo,
        "raters": result.data.raters,
        "reference": result.reference,
        "by": result.by,
        "distance_unit": result.data.distance_unit,
        "tolerance": result.tolerance,
        "findings": [asdict(finding) for finding in result.findings],
        "structures": {
            name: {**{key: getattr(audit, key) for key in plain}, **asdict(audit)}
            for name, audit in result.structures.items()
        },
    }


def _measured(result: Audit) -> Iterator[tuple[str, Measurements]]:
    pairs = zip(result.data.structures.names, result.measurements, strict=True)
    return ((structure, measured) for structure, measured in pairs if len(measured.masks))


def _image_rows(result: Audit) -> Rows:
    for structure, measured in _measured(result):
        for case, *scores in measured.images[["case", *_IMAGE_COLUMNS.values()]].tolist():
            yield [result.data.cases[case].name, structure, *scores]


def _pair_rows(result: Audit) -> Rows:
    """Two raters are always in the same order, with a reference second."""
    annotations = result.data.annotations
    order: dict[str | None, int] = {name: rank for rank, name in enumerate(result.data.raters)}
    order |= {name: len(order) + order[name] for name in Reference.of(result.data, result.reference).raters}
    columns = ["case", "first", "second", *_BOTH_WAYS.values(), *_PAIR_COLUMNS.values()]
    for structure, measured in _measured(result):
        for pair in measured.pairs[columns]:
            case, first, second, there, back, splits, merges, *scores = pair.item()
            a, b = annotations[first], annotations[second]
            if order.get(a.rater, -1) > order.get(b.rater, -1):
                a, b, there, back, splits, merges = b, a, back, there, merges, splits
            who = a.rater or "", b.rater or "", a.name, b.name
            yield [result.data.cases[case].name, structure, *who, *scores, there, back, splits, merges]


def _measurement_rows(result: Audit, columns: list[str]) -> Rows:
    annotations = result.data.annotations
    for structure, measured in _measured(result):
        sizes = np.stack([measured.sizes.get(name, np.full(len(measured.masks), np.nan)) for name in columns], axis=1)
        for (case, number, count), row in zip(measured.masks[["case", "mask", "objects"]], sizes, strict=True):
            mask = annotations[number]
            yield [mask.name, result.data.cases[case].name, mask.rater or "", structure, *row.tolist(), count]


def _object_rows(result: Audit, centre: list[str]) -> Rows:
    annotations = result.data.annotations
    for structure, measured in _measured(result):
        for (case,), rows in grouped(measured.objects, "case"):
            found, marked = measured.finders[case]
            first = measured.masks["case"].searchsorted(case)
            masks = [annotations[number] for number in measured.masks["mask"][first : first + len(found)]]
            figures = rows[["object", *centre, "size", "raters", "found_by", "dice"]].tolist()
            for (number, *place, size, raters, count, dice), who in zip(
                figures, who_marked(masks, found, marked), strict=True
            ):
                position = (round(index) + 1 for index in place)
                yield [result.data.cases[case].name, structure, number, *position, size, raters, count, dice, *who]


def _mask_table(result: Audit, masks: Iterable[RankedMask]) -> CsvTable:
    rows: Rows = (
        [
            *(mask.annotation.name, mask.case.name, mask.annotation.rater or ""),
            *(mask.score, mask.kind, mask.reason, mask.structure, mask.dice),
            *((mask.model_dice, mask.model_score, int(mask.is_seen)) if result.model else ()),
        ]
        for mask in masks
    )
    header = ["mask", "image", "rater", "score", "kind", "reason", "structure", "dice_with_others"]
    return CsvTable(header + ["dice_with_model", "model_score", "model_trained_on"] * bool(result.model), rows)
