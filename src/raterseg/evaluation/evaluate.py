"""`evaluate`: scores at the images' own resolution."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError, argument, counted, some, unknown, warn
from raterseg.core.progress import tracked
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import split_name
from raterseg.data.splits import SPLITS, check_splits
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.evaluation.examples import worst_examples
from raterseg.evaluation.measuring import Measured, measure_case
from raterseg.evaluation.results import Evaluation
from raterseg.evaluation.scoring import ImageScore, score_case
from raterseg.evaluation.sources.array_source import ArraySource, by_image
from raterseg.evaluation.sources.coding import Labels
from raterseg.evaluation.sources.folder_source import FolderSource, UnusableProbabilitiesError
from raterseg.evaluation.sources.model_source import ModelSource, is_own_data, range_caveat, seen_in, with_saved_split
from raterseg.evaluation.sources.outputs import OutputSource
from raterseg.evaluation.style_summary import summarise_styles
from raterseg.evaluation.summary import summarise
from raterseg.metrics.surface import surface_tolerance

if TYPE_CHECKING:
    from raterseg.inference.model import Model

Predictions = str | os.PathLike[str] | Mapping[str, Any]
"""A folder, or arrays by image name."""


def evaluate(
    model: "Model",
    data: DataLike,
    *,
    split: str | None = None,
    by: Sequence[str] = (),
    samples: int = 0,
    tolerance: float | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Score a model against every rater's masks, at the images' own resolution.

    Args:
        model: From `train` or `load_model`.
        data: The data set with the raters' masks, or its path.
        split: train, val, test or all. By default the test split of the model's own data set, or all of another.
        by: The columns that group masks in the style tables.
        samples: How many of the model's samples to score as well, by their GED.
        tolerance: For surface Dice, in pixels or millimetres. By default two pixels.
        verbose: Whether to show progress.

    Returns:
        The scores. `write_report` makes a page of them, and `to_frame` a data frame.

    Example:
        >>> import raterseg
        >>> result = raterseg.evaluate(raterseg.load_model("model"), "study")
        >>> dice = result.structures["foreground"].per_rater_dice
        >>> dice.low <= dice.value <= dice.high
        True
    """
    dataset = as_dataset(data, verbose).spelt_like(model.variants)
    model.check_suits(dataset)
    if is_own_data(model, dataset):
        dataset, split = with_saved_split(model, dataset), split or "test"
    scored, split = _select(dataset, split or "all")
    if trained := seen_in(model, scored, "train"):
        warn(
            f"The model was trained on {len(trained):,} of these {counted(len(scored), 'image')} ({some(trained)}), "
            "so the scores flatter it."
        )
    if split != "val" and (chosen := seen_in(model, scored, "val")):
        warn(f"The model's checkpoint was chosen on {len(chosen):,} of these images ({some(chosen)}).")
    if model.card.raters and (new := [name for name in scored.raters if name not in model.variants]):
        warn(f"The model has no output for {some(new)}, so their masks are scored against the consensus.")
    result = _evaluate(ModelSource(model, dataset, samples), dataset, scored, split, by, tolerance, verbose)
    return replace(
        result,
        trained_on=len(trained),
        samples=samples,
        history=model.history,
        range_caveat=range_caveat(model, dataset),
    )


def evaluate_predictions(
    folder: Predictions | Sequence[Any] | Array,
    data: DataLike,
    *,
    split: str | None = None,
    by: Sequence[str] = (),
    tolerance: float | None = None,
    labels: Labels | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Score another tool's predictions against every rater's masks.

    Args:
        folder: A folder with a mask for each image, whose probabilities are read too if `predict` or nnU-Net saved
            them. Or arrays or tensors: a dict by image name, or a list in the order of the images that are scored.
            Each is a label map `[*spatial]`, masks or probabilities `[K, *spatial]`, a softmax with a channel for each
            label value, or a dict of these by output, such as `{"consensus": ..., "ann": ...}`.
        data: The data set with the raters' masks, or its path.
        split: train, val, test or all. By default the test split, or all images if there is none.
        by: The columns that group masks in the style tables.
        tolerance: For surface Dice, in pixels or millimetres. By default two pixels.
        labels: Each structure's values in the predictions, where they are not those of the raters' masks, such as
            `{"disc": [1, 2], "cup": 2}`.
        verbose: Whether to show progress.

    Returns:
        The scores. `write_report` makes a page of them, and `to_frame` a data frame.

    Example:
        >>> import numpy as np, raterseg
        >>> square = np.pad(np.ones((8, 8), np.uint8), 12)
        >>> data = raterseg.dataset_from_arrays([200 * square], [{"ann": square}])
        >>> raterseg.evaluate_predictions([0.8 * square], data).structures["foreground"].per_rater_dice.value
        1.0
    """
    dataset = as_dataset(data, verbose)
    split = split or ("test" if any(case.split == "test" for case in dataset.cases) else "all")
    if not isinstance(folder, str | os.PathLike | Mapping):
        folder = by_image(list(folder), dataset, _select(dataset, split)[0])
    return evaluate_source(open_predictions(folder, dataset, labels), dataset, split, by, tolerance, verbose)


def open_predictions(predictions: Predictions, data: Dataset, labels: Labels | None) -> OutputSource:
    if isinstance(predictions, Mapping):
        return ArraySource(predictions, data, labels)
    return FolderSource(Path(predictions), data, labels)


def evaluate_source(
    source: OutputSource, data: Dataset, split: str, by: Sequence[str], tolerance: float | None, verbose: bool
) -> Evaluation:
    dataset = data.spelt_like(source.variants)
    scored, split = _select(dataset, split)
    try:
        return _evaluate(source, dataset, scored, split, by, tolerance, verbose)
    except UnusableProbabilitiesError as error:
        warn(f"{error} So no probabilities are used, and only the masks are scored.")
        cast(FolderSource, source).ignore_probabilities()
        return _evaluate(source, dataset, scored, split, by, tolerance, verbose)


def _select(data: Dataset, split: str) -> tuple[Dataset, str]:
    if split == "all":
        return data, split
    if (name := split_name(split)) is None:
        raise unknown("split", split, [*SPLITS, "all"])
    check_splits(data)
    others = [other for other in SPLITS if any(case.split == other for case in data.cases)]
    if name not in others:
        choices = ", ".join([*others, "all"])
        raise RatersegError(
            f"{data.origin}: no image is in the {name} split. Choose with {argument('split')}: {choices}."
        )
    return data.subset(name), name


def _evaluate(
    source: OutputSource,
    data: Dataset,
    scored: Dataset,
    split: str,
    by: Sequence[str],
    tolerance: float | None,
    verbose: bool,
) -> Evaluation:
    columns = data.columns(by)
    tolerance = surface_tolerance(data, tolerance)
    details, measured = _score(source, scored, tolerance, verbose)
    if not details:
        raise RatersegError(
            f"{data.origin}: no mask in this split is of a predicted structure. Try {argument('split', 'all')}."
        )
    has_styles, validation = len(source.variants) > 1, data.subset("val")
    can_pick = has_styles and split == "test" and source.has(validation)
    picking = _score(source, validation, tolerance, verbose)[0] if can_pick else {}
    structures = {
        name: summarise(
            images,
            summarise_styles(images, picking.get(name, []), source.variants, columns) if has_styles else None,
            measured[name],
        )
        for name, images in details.items()
    }
    return Evaluation(
        source=source.label,
        data=data.origin,
        split=split,
        images=len(scored),
        masks=len(scored.annotations),
        trained_on=0,
        variants=source.variants,
        samples=0,
        distance_unit=data.distance_unit,
        tolerance=tolerance,
        by=tuple(columns),
        structures=structures,
        details=details,
        examples=tuple(worst_examples(source, scored, details)),
        history=(),
        measured=measured,
        hard_masks=source.is_hard,
    )


def _score(
    source: OutputSource, data: Dataset, tolerance: float, verbose: bool
) -> tuple[dict[str, list[ImageScore]], dict[str, dict[str, list[Measured]]]]:
    """By structure, the images' scores, and by structure and column, the masks' measurements."""
    details: dict[str, list[ImageScore]] = {name: [] for name in data.structures.names}
    measured: dict[str, dict[str, list[Measured]]] = {name: {} for name in data.structures.names}
    for case, outputs in tracked(zip(data.cases, source.outputs(data), strict=True), "Scoring", len(data), verbose):
        drawn = list(data.structure_masks(case, source.structures))
        for score in score_case(case, drawn, source, outputs, tolerance):
            details[data.structures.names[score.structure]].append(score)
        for structure, column, value in measure_case(data, case, drawn, source, outputs):
            measured[structure].setdefault(column, []).append(value)
    return {name: images for name, images in details.items() if images}, measured
