"""The XML of "CVAT for images 1.1", for a job, a task or a project."""

import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np

from raterseg.io.regions import Polygon, Runs
from raterseg.io.tools.drawing import UNNAMED, Drawing, Skipped, name_of

_ERASER = "background"
_NO_OUTLINES = ("box", "polyline", "points", "cuboid", "skeleton")
_NUMBERED = re.compile(r"_[1-9]\d*(?=\.[^./]+$)")


def is_cvat(root: Element) -> bool:
    return root.tag == "annotations" and any(root.find(tag) is not None for tag in ("image", "track", "meta"))


def is_job(root: Element) -> bool:
    return root.find("meta/job") is not None


def is_merged(root: Element) -> bool:
    """Whether it holds CVAT's merge of replica jobs, which it stores in their parent job."""
    return root.find("image/*[@source='consensus']") is not None


def read_cvat(root: Element) -> list[Drawing]:
    if root.find("track") is not None:
        raise ValueError("it holds video tracks. Export it as 'CVAT for images'")
    units = [*root.iterfind("meta/job"), *root.iterfind("meta//task")]
    about = {unit.findtext("id"): (_assignee(unit), unit.findtext("name"), unit.findtext("subset")) for unit in units}
    unknown = next(iter(about.values())) if len(units) == 1 else (None, None, None)
    offered = frozenset((name.text or "").strip() for name in root.iterfind("meta//labels/label/name")) or None
    drawings = []
    for image in root.findall("image"):
        assignee, task, subset = about.get(image.get("task_id"), unknown)
        drawing = Drawing(image.attrib["name"], None, assignee, offered=offered)
        drawing.subset = image.get("subset") or subset or ""
        drawing.task = task or (f"task-{image.get('task_id')}" if image.get("task_id") else None)
        with drawing.rejected_if_damaged():
            drawing.shape = int(image.attrib["height"]), int(image.attrib["width"])
            for mark in sorted(image, key=lambda mark: int(mark.get("z_order", 0))):
                with drawing.one_object(None if mark.get("group_id") == "0" else mark.get("group_id")):
                    _add(drawing, mark)
        drawings.append(drawing)
    if len({(drawing.task, drawing.rater) for drawing in drawings}) > 1:
        note_renamed(drawings)
    return drawings


def note_renamed(drawings: Iterable[Drawing]) -> None:
    """In a project, the second `a.png` of a subset is exported as `a_1.png`, or as `a_1_1.png` if that is taken.

    An image may have had such a name all along, so only the files can tell.
    """
    tasks: dict[tuple[str, str], str | None] = {}
    for drawing in drawings:
        shorter = _NUMBERED.sub("", drawing.image)
        earlier = [name for name in (shorter, _NUMBERED.sub("", shorter)) if (drawing.subset, name) in tasks]
        if shorter != drawing.image:
            # One task never has a name twice. COCO does not tell the tasks.
            drawing.originals = [
                name
                for name in dict.fromkeys(earlier)
                if not drawing.task or tasks[drawing.subset, name] != drawing.task
            ]
        tasks.setdefault((drawing.subset, drawing.image), drawing.task)


def _assignee(unit: Element) -> str | None:
    return (unit.findtext("assignee/username") or unit.findtext("assignee") or "").strip() or None


def _add(drawing: Drawing, mark: Element) -> None:
    name = name_of(mark.get("label", UNNAMED))
    label = None if name.lower() == _ERASER else name
    if mark.tag == "polygon":
        drawing.add_polygon(label, np.array(mark.attrib["points"].replace(";", " ").replace(",", " ").split(), float))
    elif mark.tag == "ellipse":
        x, y, across, down = (float(mark.attrib[name]) for name in ("cx", "cy", "rx", "ry"))
        drawing.regions.append((label, Polygon.ellipse(x, y, across, down, float(mark.get("rotation", 0)))))
    elif mark.tag == "mask":
        top, left, height, width = (int(mark.attrib[name]) for name in ("top", "left", "height", "width"))
        lengths = np.array([int(length) for length in mark.attrib["rle"].split(",")])
        drawing.regions.append((label, Runs(lengths, (height, width), top, left)))
    elif mark.tag != "tag":
        drawing.skipped.append(Skipped(mark.tag, label, is_outline=mark.tag not in _NO_OUTLINES))
