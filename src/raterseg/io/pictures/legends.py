"""The lists of names that LabelMe and CVAT write beside their label pictures."""

import re
from pathlib import Path

from raterseg.io.pictures.labels import parse_label
from raterseg.storage.text import read_text

Legend = dict[int, str]
"""From each label to its name. The background's is empty."""

_BESIDE = ("label_names.txt", "class_names.txt", "labelmap.txt")
_ABOVE = ("class_names.txt", "labelmap.txt")
"""In the layout of Pascal VOC, the pictures are in a folder beside these."""
_BACKGROUND = ("_background_", "background")
_COLOUR_LINE = re.compile(r"([^#:][^:]*):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?")


def find_legend(folder: Path) -> Legend:
    """The names for the label pictures in a folder. Empty if there are none."""
    above = _ABOVE if folder.name.lower().startswith("segmentationclass") else ()
    for path in (*(folder / name for name in _BESIDE), *(folder.parent / name for name in above)):
        if path.is_file():
            lines = [line.strip() for line in read_text(path).split("\n") if line.strip()]
            legend = _by_colour(lines) if path.name == "labelmap.txt" else _by_index(lines)
            return {label: "" if name.lower() in _BACKGROUND else name for label, name in legend.items()}
    return {}


def _by_index(lines: list[str]) -> Legend:
    """LabelMe's: a name to a line. Without its background first, nobody knows which value the list starts at."""
    names = [line for line in lines if line != "__ignore__"]
    return dict(enumerate(names)) if names and names[0].lower() in _BACKGROUND else {}


def _by_colour(lines: list[str]) -> Legend:
    """CVAT's: `name:red,green,blue:parts:actions`."""
    entries = filter(None, map(_COLOUR_LINE.fullmatch, lines))
    labels = {parse_label([int(level) for level in entry.groups()[1:4]]): entry[1].strip() for entry in entries}
    return {0: ""} | {label: name for label, name in labels.items() if label is not None} if labels else {}
