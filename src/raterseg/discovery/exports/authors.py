"""The rater and the split of each drawing in a project's export, from the export itself or from its path."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from raterseg.data.words import patient_in, split_in, token_spans
from raterseg.discovery.exports.placing import Placed
from raterseg.io.listing import Listing


def name_authors(listing: Listing, placed: Sequence[Placed], others: Sequence[Path] = ()) -> dict[Path, str]:
    """`others` are further raters' files or folders. Gives the name that each of them, and each export, goes by."""
    paths = list(dict.fromkeys(item.export.path for item in placed))
    names = _telling_names(listing, [*paths, *others])
    for item in placed:
        item.columns = {"rater": item.drawing.rater, "split": split_in([item.drawing.subset])}
    _tell_tasks_apart(placed)
    is_shared = len({(item.export.path, item.image) for item in placed}) > len({item.image for item in placed})
    are_splits = all(split_in([name]) for name in names.values())
    rests = {path: _without_split(name) for path, name in names.items()} if are_splits else names
    if is_shared:
        may_be_raters = all(rests.values()) and len(set(rests.values())) > 1
    else:
        subsets = {item.export.path: item.columns["split"] for item in placed}.values()
        are_parts = all(patient_in([name], "") for name in names.values()) or (all(subsets) and len(set(subsets)) > 1)
        may_be_raters = len(names) > 1 and not (are_splits or are_parts)
    by_file = may_be_raters and _lack_raters(placed)
    for item in placed:
        path = item.export.path
        item.columns["rater"] = rests[path] if by_file else item.columns["rater"]
        item.columns["split"] = split_in([names[path]] * (are_splits or not by_file)) or item.columns["split"]
    if any(item.columns["split"] for item in placed):
        for item in placed:  # CVAT's name for no subset
            item.columns["split"] = item.columns["split"] or ("train" if item.drawing.subset == "default" else None)
    return names


def _tell_tasks_apart(placed: Sequence[Placed]) -> None:
    """A project with a task for each rater has each image once for each, whoever the tasks are assigned to."""
    tasks = defaultdict(set)
    for item in placed:
        tasks[item.export.path, item.image, item.drawing.rater].add(item.drawing.task)
    by_task = {path for (path, _, _), found in tasks.items() if len(found) > 1}
    for item in placed:
        if item.export.path in by_task:
            item.columns["rater"] = item.drawing.task


def _telling_names(listing: Listing, paths: Sequence[Path]) -> dict[Path, str]:
    """The parts of each path that the others do not all have."""
    parts = [listing.relative(path if path.is_dir() else path.with_suffix("")).split("/") for path in paths]
    common = set.intersection(*map(set, parts))
    names = ["/".join(part for part in found if part not in common) for found in parts]
    return dict(zip(paths, names if len(set(names)) == len(names) else [path.name for path in paths], strict=True))


def _without_split(name: str) -> str:
    """`ann` for `ann/train` and for `test_ann`."""
    words = (part[start:end] for part in name.split("/") for start, end in token_spans(part))
    return "_".join(word for word in words if not split_in([word]) and word != "instances")


def _lack_raters(placed: Sequence[Placed]) -> bool:
    """Whether the exports do not tell their raters apart themselves."""
    images: dict[str | None, dict[Path, set[Path]]] = defaultdict(lambda: defaultdict(set))
    for item in placed:
        images[item.columns["rater"]][item.export.path].add(item.image)
    raters_in = Counter(path for rater, exports in images.items() if rater for path in exports)
    if max(raters_in.values(), default=0) > 1:
        return False
    # One person's jobs may overlap by a few images. Two people on one account share most.
    pairs = (pair for exports in images.values() for pair in combinations(exports.values(), 2))
    return None in images or any(2 * len(first & second) > min(len(first), len(second)) for first, second in pairs)
