"""Pairing a data set's structures with those of a model."""

from raterseg.core.errors import RatersegError, some, warn
from raterseg.core.names import respelt
from raterseg.data.dataset import Dataset
from raterseg.data.meaning.conventions import default_name


def match_structures(data: Dataset, predicted: tuple[str, ...]) -> dict[int, int]:
    """From the data set's structures to the predicted ones: by name, or the only one to the only one."""
    names = respelt(data.structures.names, predicted)
    if len(names) == len(predicted) == 1:
        return {0: 0}
    pairs = {index: predicted.index(name) for index, name in enumerate(names) if name in predicted}
    # A model may know by its value what the files' lists call by a name.
    by_value = [default_name(labels[0]) if len(labels) == 1 else "" for labels in data.structures.labels]
    if not pairs and not data.reader.declared:
        pairs = {index: predicted.index(name) for index, name in enumerate(by_value) if name in predicted}
    if not pairs:
        raise RatersegError(
            f"{data.origin}: its structures ({some(names, 6)}) are not those predicted ({some(predicted, 6)}). "
            "Give them the same names under [structures] in dataset.toml."
        )
    if unscored := [name for index, name in enumerate(names) if index not in pairs]:
        warn(f"Not predicted, so left out: {some(unscored, 6)}.")
    return pairs
