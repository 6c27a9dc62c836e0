"""Outlines as rows of numbers, a text file for each image: YOLO's polygons, or a contour's points."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from raterseg.core.errors import RatersegError, brief
from raterseg.core.sources import first_bytes
from raterseg.io.regions import Polygon, Relative
from raterseg.io.tools.drawing import UNNAMED, Drawing, Skipped, name_of
from raterseg.storage.text import read_text

YOLO, CONTOUR = "YOLO", "contour points"
_NUMBERS = re.compile(rb"[\xef\xbb\xbf\xfe\xff]*[-+.,;\deExXyY\s\0]*")
_LISTS = ("classes.txt", "obj.names")
_FOLDERS_SEARCHED = 4
_BOX, _TRIANGLE = 5, 7
"""The numbers in a row."""
_OVERHANG = 0.5
"""Of the image. Converters leave a polygon that crosses its edge as it is."""


class Classes(NamedTuple):
    path: Path
    names: dict[int, str]
    has_keypoints: bool = False


def find_classes(folder: Path) -> Classes | None:
    """From the nearest `data.yaml` or list of classes."""
    for home in [folder, *folder.parents][:_FOLDERS_SEARCHED]:
        if found := list(filter(None, map(_described, sorted([*home.glob("*.yaml"), *home.glob("*.yml")])))):
            first, *found = [classes for classes in found if classes.path.stem == "data"] or found
            if other := next((classes for classes in found if classes.names != first.names), None):
                raise ValueError(f"{first.path.name} and {other.path.name} disagree. Name the right one data.yaml")
            return first
        if path := next((home / name for name in _LISTS if (home / name).is_file()), None):
            return Classes(path, dict(enumerate(map(name_of, read_text(path).strip().splitlines()))))
    return None


def read_rows(path: Path) -> list[list[float]] | None:
    """None unless the file is all numbers, but for a heading of `x` and `y`."""
    if not path.stat().st_size:
        return []
    if not _NUMBERS.fullmatch(first_bytes(path, 256)):
        return None
    rows = [re.sub("[,;]", " ", line).split() for line in read_text(path).lower().splitlines()]
    try:
        return [list(map(float, row)) for row in rows if row != ["x", "y"]]
    except ValueError:
        return None


def is_yolo(rows: list[list[float]]) -> bool:
    """Whether each row is a class and shares of the image. So is a file without any."""
    return all(len(row) >= _BOX and row[0].is_integer() and 0 <= np.median(row[1:]) <= 1 for row in rows if row)


def read_yolo(rows: list[list[float]], classes: Classes | None) -> Drawing:
    drawing = Drawing("", None, offered=frozenset(classes.names.values()) if classes else None)
    for number, *values in filter(None, rows):
        if classes and int(number) not in classes.names:
            raise ValueError(f"it has the class {number:g}, which {classes.path.name} does not name")
        label = classes.names[int(number)] if classes else f"class-{number:g}"
        if len(values) + 1 < _TRIANGLE or (classes and classes.has_keypoints):
            drawing.skipped.append(Skipped("box", label))
        elif len(values) % 2 or not all(-_OVERHANG <= value <= 1 + _OVERHANG for value in values):
            raise ValueError("a polygon is not pairs of x and y from 0 to 1")
        else:
            drawing.regions.append((label, Relative(Polygon(np.reshape(values, (-1, 2))), 1)))
    return drawing


def read_contour(rows: list[list[float]]) -> Drawing | None:
    """An x and a y in each row, in pixels. None for any other table."""
    points = np.array(rows := list(filter(None, rows))) if {len(row) for row in rows} - {0} == {2} else None
    if points is None or len(points) < 3 or not np.ptp(points, axis=0).min() > 1:
        return None
    return Drawing("", None, regions=[(UNNAMED, Polygon(points))])


def _described(path: Path) -> Classes | None:
    import yaml

    text = read_text(path)
    if not re.search(r"\bnames['\"]?\s*:", text):
        return None
    try:
        document: Any = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise RatersegError(f"{path}: not valid YAML ({brief(error)}). Mend it.") from error
    if not isinstance(document, dict) or not isinstance(names := document.get("names"), list | dict):
        return None
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return Classes(path, {int(number): name_of(name) for number, name in pairs}, "kpt_shape" in document)
