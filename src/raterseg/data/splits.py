"""Train, validation and test splits that never divide a group."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from raterseg.core.errors import RatersegError, counted, listed, some, warn
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import SPLITS as SPLITS
from raterseg.data.manifest import Row

_FEWEST_TO_DIVIDE = 3


def settle_groups_and_splits(origin: str, images: list[list[Row]]) -> list[tuple[str | None, list[str]]]:
    """Each image's group and splits. A blank cell takes the value from the image's or the group's other rows."""
    problems = []
    groups = []
    splits: dict[object, dict[str, Row]] = defaultdict(dict)
    for index, rows in enumerate(images):
        named = {row.group: row for row in reversed(rows) if row.group is not None}
        if len(named) > 1:
            problems.append(f"one image is in two groups: {_places(named)}")
        groups.append(next(iter(named), None))
        for row in rows:
            if row.split:
                splits[groups[-1] or index].setdefault(row.split, row)
    for unit, found in splits.items():
        if len(found) > 1 and isinstance(unit, str):
            problems.append(f"group '{unit}' is in more than one split: {_places(found)}")
    units = [group or index for index, group in enumerate(groups)]
    if splits:
        problems += [
            f"{rows[0].where}: the split is blank, though other images have one"
            for unit, rows in zip(units, images, strict=True)
            if unit not in splits
        ]
    if problems:
        raise listed(
            f"{origin}: the groups and splits do not fit together.",
            problems,
            "Give each image one group and each group one split, or delete the split column.",
        )
    return [(group, list(splits.get(unit, ()))) for group, unit in zip(groups, units, strict=True)]


def check_splits(data: Dataset) -> None:
    divided = [
        f"{case.name}: {case.split} and {', '.join(case.other_splits)}" for case in data.cases if case.other_splits
    ]
    if divided:
        raise listed(
            f"{data.origin}: some images are in more than one split.", divided, "Give all rows of an image one split."
        )


def with_whole_units(data: Dataset) -> Dataset:
    """Where the given splits divide an image's copies, or a patient's images, all go with the most held-out one."""
    check_splits(data)
    if data.cases[0].split is None:
        return data
    splits = {case.unit: case.split for case in sorted(data.cases, key=lambda case: SPLITS.index(str(case.split)))}
    if moved := [case.name for case in data.cases if case.split != splits[case.unit]]:
        cause = f"{counted(len(moved), 'image')} ({some(moved)}) shared pixels or a patient with a held-out image"
        if "train" not in splits.values():
            raise RatersegError(f"{data.origin}: {cause}, which leaves none to train on. Delete the split column.")
        warn(f"{cause}, and went into its split.")
    return data.with_cases(replace(case, split=splits[case.unit]) for case in data.cases)


def with_splits(data: Dataset, seed: int, validation_share: float) -> Dataset:
    """Complete the splits: 70/10/20 if there are none, and a share of `train` for a missing `val`."""
    data = with_whole_units(data)
    if data.cases[0].split is None:
        data = data.with_cases(replace(case, split="train") for case in data.cases)
        data = _move_from_train(data, "test", 0.2, seed)
    if not data.subset("train").cases:
        raise RatersegError(f"{data.origin}: no image is in the train split. Put some there, or delete the column.")
    return data if data.subset("val").cases else _move_from_train(data, "val", validation_share, seed)


def _move_from_train(data: Dataset, split: str, share: float, seed: int) -> Dataset:
    sizes = Counter(case.unit for case in data.subset("train").cases)
    if len(sizes) < _FEWEST_TO_DIVIDE:
        return data
    units = sorted(sizes)  # so that the order of the manifest's rows does not matter
    order = [units[index] for index in np.random.default_rng(seed).permutation(len(units))]
    reached = np.cumsum([sizes[unit] for unit in order[:-1]])
    moved = set(order[: 1 + int(np.abs(reached - share * sizes.total()).argmin())])
    return data.with_cases(
        replace(case, split=split) if case.split == "train" and case.unit in moved else case for case in data.cases
    )


def _places(rows: dict[str, Row]) -> str:
    return " and ".join(f"'{value}' ({row.where})" for value, row in rows.items())
