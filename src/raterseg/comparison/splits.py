"""The splits that all methods of a comparison share."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from raterseg.comparison.nnunet_dataset import check_exportable, write_nnunet_dataset
from raterseg.comparison.results import CROSS_VALIDATION
from raterseg.core.errors import RatersegError, argument, counted
from raterseg.core.sources import file_of
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import path_text
from raterseg.data.splits import with_splits, with_whole_units
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.fusion.rules import DEFAULT_METHOD, check_method
from raterseg.methods.base import Recipe
from raterseg.storage.output import check_output_folder, sole_writer
from raterseg.storage.results import mark_as_results
from raterseg.storage.tables import write_records

SPLITS_NAME = "splits.csv"


def export_splits(
    data: DataLike,
    output: str | os.PathLike[str],
    *,
    folds: int | None = None,
    cross_validate: int | None = None,
    nnunet: bool = False,
    fusion: str = DEFAULT_METHOD,
    verbose: bool = False,
) -> Path:
    """Write the splits or folds that `compare` uses, so that another tool can be trained on the same images.

    Args:
        data: The data set, or its path.
        output: A new or empty folder.
        folds: The number of folds for cross-validation on the images outside the test split, as given to `compare`.
        cross_validate: The same, on all images.
        nnunet: Whether to make the folder an nnU-Net data set too, with the images, their labels and these splits.
        fusion: The rule of `fuse` that makes nnU-Net's one label map from an image's masks.
        verbose: Whether to show progress.

    Returns:
        The path of `splits.csv`, which has a row for each image.

    Example:
        >>> import raterseg
        >>> raterseg.export_splits("study", "nnUNet_raw/Dataset501_Study", folds=3, nnunet=True).name
        'splits.csv'
    """
    folder = Path(output)
    check_output_folder(folder)
    check_method(fusion)
    if fusion != DEFAULT_METHOD and not nnunet:
        raise RatersegError(f"{argument('fusion')} makes nnU-Net's labels. Add {argument('nnunet', True)}, or drop it.")
    if fusion == "mean":
        raise RatersegError(f"nnU-Net takes no soft labels. Give another rule, such as {argument('fusion', 'staple')}.")
    dataset = as_dataset(data, verbose)
    folds = number_of_folds(folds, cross_validate)
    splits = shared_splits(dataset, folds, bool(cross_validate))
    if nnunet:
        check_exportable(dataset, folder)
    with sole_writer(folder):
        check_output_folder(folder)
        mark_as_results(folder)
        if nnunet:
            # nnU-Net chooses nothing on its validation images, so they can be those that a fold holds out.
            held_out, left_out = ("test", None) if folds else ("val", "test")
            roles = [
                {
                    "train": [case.name for case in split.cases if case.split not in (held_out, left_out)],
                    "val": [case.name for case in split.cases if case.split == held_out],
                }
                for split in splits
            ]
            write_nnunet_dataset(folder, dataset, roles, fusion, verbose)
        write_splits(folder, dataset, splits)
    return folder / SPLITS_NAME


def write_splits(folder: Path, data: Dataset, splits: Sequence[Dataset]) -> None:
    """With folds, each has a column that says what it does with the image."""
    roles = [{case.name: case.split for case in split.cases} for split in splits]
    rows = []
    for case in data.cases:
        file = file_of(case.source) if case.has_image else None
        row = {"image": case.name, "file": path_text(file, folder) if file else "", "group": case.group or ""}
        if len(splits) == 1:
            row["split"] = str(roles[0][case.name])
        elif case.name in roles[0]:
            used = ["held-out" if role[case.name] == "test" else str(role[case.name]) for role in roles]
            row |= {"split": CROSS_VALIDATION} | {f"fold_{number}": use for number, use in enumerate(used, start=1)}
        else:
            row["split"] = "test"
        rows.append(row)
    write_records(folder / SPLITS_NAME, rows)


def number_of_folds(folds: int | None, cross_validate: int | None) -> int | None:
    if folds is not None and cross_validate is not None:
        raise RatersegError(
            f"{argument('folds')} leaves the test split unseen, and {argument('cross_validate')} uses it. Give one."
        )
    return cross_validate if folds is None else folds


def shared_splits(data: Dataset, folds: int | None, on_all: bool = False) -> list[Dataset]:
    """One data set, or one per fold. Unless they are `on_all` images, folds leave a given test split unseen."""
    if folds is None:
        split = with_splits(data, 0, Recipe.validation_share)
        if not any(case.split == "test" for case in split.cases):
            fix = f"Put some there, or give {argument('folds')}."
            raise RatersegError(f"{data.origin}: no image is in the test split. {fix}")
        return [split]
    data = with_whole_units(data)
    cases = [case for case in data.cases if on_all or case.split != "test"]
    units = sorted({case.unit for case in cases})
    if not 2 <= folds <= len(units):
        name, where = ("cross_validate", "") if on_all else ("folds", " outside the test split")
        raise RatersegError(
            f"{argument(name)} is {folds}, and {data.origin} has {counted(len(units), 'image')} or groups{where}. "
            "Give a number from 2 to that."
        )
    fold_of = dict(zip(units, np.random.default_rng(0).permutation(len(units)) % folds, strict=True))
    divided = (
        data.with_cases(replace(case, split="test" if fold_of[case.unit] == fold else "train") for case in cases)
        for fold in range(folds)
    )
    return [with_splits(fold, 0, Recipe.validation_share) for fold in divided]
