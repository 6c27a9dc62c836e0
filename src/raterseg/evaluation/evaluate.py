"""`evaluate`: scores at the images' own resolution."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from raterseg.core.arrays import Array
from raterseg.core.errors import RatersegError, argument, counted, some, unknown, warn
from raterseg.core.names import shown_path
from raterseg.core.progress import tracked
from raterseg.data.cases import Annotation
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import split_name
from raterseg.data.splits import SPLITS, check_splits
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.evaluation.examples import pick_examples
from raterseg.evaluation.independence import own_outputs, without_seen
from raterseg.evaluation.measuring import Measured, measure_case
from raterseg.evaluation.results import Evaluation
from raterseg.evaluation.scoring import ImageScore, score_case
from raterseg.evaluation.sources.array_source import ArraySource, by_image
from raterseg.evaluation.sources.coding import Labels
from raterseg.evaluation.sources.folder_source import FolderSource, UnusableProbabilitiesError
from raterseg.evaluation.sources.model_source import ModelSource, range_caveat
from raterseg.evaluation.sources.outputs import OutputSource
from raterseg.evaluation.style_summary import summarise_styles
from raterseg.evaluation.summary import summarise
from raterseg.metrics.surface import surface_tolerance

if TYPE_CHECKING:
    from raterseg.inference.model import ModelLike

Predictions = str | os.PathLike[str] | Mapping[str, Any]
"""A folder, or arrays by image name."""


def evaluate(
    model: "ModelLike",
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
        model: The model, or its path.
        data: The data set with the raters' masks, or its path.
        split: train, val, test or all. By default the test split of the model's own data set, or all of another.
            Unless train, val or all is asked for, the images and patients that the model has seen are left out.
        by: The columns that group masks in the style tables.
        samples: How many of the model's samples to score as well, by their GED.
        tolerance: For surface Dice, in pixels or millimetres. By default two pixels.
        verbose: Whether to show progress.

    Returns:
        The scores. `write_report` makes a page of them, and `to_frame` a data frame.

    Example:
        >>> import raterseg
        >>> result = raterseg.evaluate("model", "study")
        >>> dice = result.structures["foreground"].per_rater_dice
        >>> dice.low <= dice.value <= dice.high
        True
    """
    from raterseg.inference.model import as_model  # scoring another tool's masks needs no torch

    location = shown_path(model) if isinstance(model, str | os.PathLike) else None
    model = as_model(model)
    dataset = as_dataset(data, verbose).spelt_like(model.variants)
    model.check_suits(dataset)
    known, is_test = model.card.known, split is None or split_name(split) == "test"
    if known.is_source(dataset):
        dataset, split = _with_splits(dataset, known.splits(dataset)), split or "test"
    seen = known.among(dataset, "train", "val") if is_test else []
    # If the model has seen them all, that is the reason to give, and not that the test split is empty.
    chosen, split = _select(dataset, "all" if len(seen) == len(dataset) else split or "all")
    scored = without_seen(chosen, seen)
    if trained := [case.name for case in known.among(scored, "train")]:
        warn(
            f"The model was trained on {len(trained):,} of these {counted(len(scored), 'image')} ({some(trained)}), "
            "so the scores flatter it."
        )
    if split != "val" and (validated := [case.name for case in known.among(scored, "val")]):
        warn(f"The model's checkpoint was chosen on {len(validated):,} of these images ({some(validated)}).")
    if model.card.raters and (new := [name for name in scored.raters if name not in model.variants]):
        warn(f"The model has no output for {some(new)}, so their masks are scored against the consensus.")
    result = _evaluate(ModelSource(model, dataset, samples), dataset, scored, split, by, tolerance, verbose)
    return replace(
        result,
        is_model=True,
        model_folder=location,
        trained_on=len(trained),
        seen_left_out=len(chosen) - len(scored),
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
    partial: bool = False,
    verbose: bool = False,
) -> Evaluation:
    """Score another tool's predictions against every rater's masks.

    Args:
        folder: A folder with a mask for each image, whose probabilities are read too if `predict` or nnU-Net saved
            them. Or arrays or tensors: a dict by image name, or a list in the order of the images that are scored.
            Each is a label map `[*spatial]`, masks or probabilities `[K, *spatial]`, a softmax with a channel for each
            label value, a map that numbers objects, or a dict of these by output, such as `consensus` and `ann`.
        data: The data set with the raters' masks, or its path.
        split: train, val, test or all. By default the test split, or all images if there is none.
        by: The columns that group masks in the style tables.
        tolerance: For surface Dice, in pixels or millimetres. By default two pixels.
        labels: Each structure's values in the predictions, where they are not those of the raters' masks, such as
            `{"disc": [1, 2], "cup": 2}`.
        partial: Whether to score only the images that have a prediction. Otherwise a missing one is an error, since
            some tools write no file where they find nothing.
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
    source = open_predictions(folder, dataset, labels)
    unpredicted = _unpredicted(source, *_select(dataset, split)) if partial else set()
    predicted = dataset.with_cases(case for case in dataset.cases if case.name not in unpredicted)
    result = evaluate_source(source, predicted, split, by, tolerance, verbose)
    return replace(result, unpredicted_left_out=len(unpredicted))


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


def _unpredicted(source: OutputSource, scored: Dataset, split: str) -> set[str]:
    names = [case.name for case in scored.cases if not source.has_any(case)]
    if len(names) == len(scored):
        other = "" if split == "all" else f", or choose other images than the {split} split with {argument('split')}"
        raise RatersegError(
            f"{source.label}: has a prediction for none of the {counted(len(names), 'image')} to score "
            f"({some(names)}). Name each as its image is named{other}."
        )
    return set(names)


def _with_splits(data: Dataset, by_unit: Mapping[str, str]) -> Dataset:
    """Give a data set without splits those that the model made. A new patient tests it."""
    return data.with_cases(replace(case, split=case.split or by_unit.get(case.unit, "test")) for case in data.cases)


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
    details, measured, own = _score(source, scored, tolerance, verbose)
    if own and not details:
        raise RatersegError(
            f"{data.origin}: all the masks are a model's own unedited output, so they cannot score it. Give masks "
            "that people drew or corrected."
        )
    if own:
        warn(f"Left out {counted(len(own), 'mask')} ({some(mask.name for mask in own)}): a model's unedited output.")
        scored = scored.without(own)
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
            images[0].structure in source.with_objects,
        )
        for name, images in details.items()
    }
    typical, *worst = pick_examples(source, scored, details, structures)
    return Evaluation(
        source=source.label,
        data=data.title,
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
        typical=typical,
        examples=tuple(worst),
        history=(),
        measured=measured,
        hard_masks=source.is_hard,
        own_left_out=len(own),
    )


def _score(
    source: OutputSource, data: Dataset, tolerance: float, verbose: bool
) -> tuple[dict[str, list[ImageScore]], dict[str, dict[str, list[Measured]]], list[Annotation]]:
    """The images' scores by structure, the measurements by structure and column, and the masks left out."""
    details: dict[str, list[ImageScore]] = {name: [] for name in data.structures.names}
    measured: dict[str, dict[str, list[Measured]]] = {name: {} for name in data.structures.names}
    own: list[Annotation] = []
    for case, outputs in tracked(zip(data.cases, source.outputs(data), strict=True), "Scoring", len(data), verbose):
        drawn = list(data.structure_masks(case, source.structures))
        if found := own_outputs(case, drawn, outputs, source.structures, isinstance(source, ModelSource)):
            own += [mask for mask in case.annotations if mask in found]
            if not (kept := [row for row, mask in enumerate(case.annotations) if mask not in found]):
                continue
            case = replace(case, annotations=tuple(case.annotations[row] for row in kept))
            outputs = replace(outputs, classified=outputs.classified and [outputs.classified[row] for row in kept])
            drawn = list(data.structure_masks(case, source.structures))
        for score in score_case(case, drawn, source, outputs, tolerance):
            details[data.structures.names[score.structure]].append(score)
        for structure, column, value in measure_case(data, case, drawn, source, outputs):
            measured[structure].setdefault(column, []).append(value)
    return {name: images for name, images in details.items() if images}, measured, own
