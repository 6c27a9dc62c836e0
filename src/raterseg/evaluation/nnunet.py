"""What nnU-Net calls its cases and its labels."""

from pathlib import Path

from raterseg.data.structures import Structures
from raterseg.errors import RatersegError
from raterseg.evaluation.coding import Coding
from raterseg.io.names import folded
from raterseg.io.nnunet import BACKGROUND, DESCRIPTION_NAME, IGNORE
from raterseg.io.stored import read_document


def identifier(image: str) -> str:
    """nnU-Net keeps all its cases in one folder."""
    return image.replace("/", "--")


def read_coding(folder: Path, drawn: Structures) -> Coding | None:
    """From the `dataset.json` that nnU-Net leaves with its predictions, if that names any of the `drawn` structures.

    The labels stay in the file's order, which is that of the channels where they are regions.
    """
    home = folder.resolve().parent.parent if folder.name == "validation" else folder  # <model>/fold_0/validation
    path = home / DESCRIPTION_NAME
    labels = read_document(path).get("labels") if path.is_file() else None
    if not isinstance(labels, dict) or BACKGROUND not in labels:
        return None
    try:
        values = {
            name: [int(value) for value in (given if isinstance(given, list) else [given])]
            for name, given in labels.items()
            if name not in (BACKGROUND, IGNORE)
        }
    except (TypeError, ValueError) as error:
        raise RatersegError(f"{path}: its labels are not whole numbers. Restore it from nnU-Net's data set.") from error
    is_named = {*map(folded, values)} & {*map(folded, drawn.names)}
    return Coding.declared(values, drawn) if is_named and all(values.values()) else None
