"""The XML of "CVAT for images 1.1"."""

from collections import Counter
from xml.etree.ElementTree import Element

import numpy as np

from raterseg.io.regions import Polygon, Runs
from raterseg.io.tools.drawing import Drawing, name_of

_ERASER = "background"


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations" and any(root.find(tag) is not None for tag in ("image", "track", "meta"))


def read_cvat(root: Element) -> list[Drawing]:
    if root.find("track") is not None:
        raise ValueError("it holds video tracks. Export it as 'CVAT for images'")
    units = [*root.iterfind("meta/job"), *root.iterfind("meta//task")]
    by_id = {unit.findtext("id"): unit for unit in units}
    images = root.findall("image")
    drawings = []
    for image in images:
        unit = by_id.get(image.get("task_id"), units[0] if len(units) == 1 else None)
        drawing = Drawing(image.attrib["name"], (int(image.attrib["height"]), int(image.attrib["width"])))
        drawing.rater = _assignee(unit)
        for mark in sorted(image, key=lambda mark: int(mark.get("z_order", 0))):
            _add(drawing, mark)
        drawings.append((drawing, unit))
    # A project with a task per rater lists each image once for each, whoever the tasks are assigned to.
    if max(Counter((drawing.image, drawing.rater) for drawing, _ in drawings).values(), default=0) > 1:
        for drawing, unit in drawings:
            drawing.rater = None if unit is None else unit.findtext("name")
    return [drawing for drawing, _ in drawings]


def _assignee(unit: Element | None) -> str | None:
    return (
        None
        if unit is None
        else (unit.findtext("assignee/username") or unit.findtext("assignee") or "").strip() or None
    )


def _add(drawing: Drawing, mark: Element) -> None:
    name = name_of(mark.get("label", "foreground"))
    label = None if name.lower() == _ERASER else name
    if mark.tag == "polygon":
        pairs = [point.split(",") for point in mark.attrib["points"].split(";") if point.strip()]
        drawing.add_polygon(label, np.array(pairs, float).reshape(-1, 2))
    elif mark.tag == "ellipse":
        x, y, across, down = (float(mark.attrib[name]) for name in ("cx", "cy", "rx", "ry"))
        drawing.regions.append((label, Polygon.ellipse(x, y, across, down, float(mark.get("rotation", 0)))))
    elif mark.tag == "mask":
        top, left, height, width = (int(mark.attrib[name]) for name in ("top", "left", "height", "width"))
        lengths = np.array([int(length) for length in mark.attrib["rle"].split(",")])
        drawing.regions.append((label, Runs(lengths, (height, width), top, left)))
    elif mark.tag != "tag":
        drawing.skipped.append(mark.tag)
