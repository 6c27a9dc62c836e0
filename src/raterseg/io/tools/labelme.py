"""LabelMe's JSON: a file for each image, in pixels, and by default with a copy of the image."""

import base64
import hashlib
import io
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from raterseg.core.arrays import Array
from raterseg.core.limits import check_pixels
from raterseg.core.sources import Derived, UnreadableError
from raterseg.io.regions import Bitmap, Polygon
from raterseg.io.tools.drawing import Drawing, Skipped, name_of
from raterseg.storage.text import read_text

_ERASER = "_background_"
_NO_OUTLINES = ("point", "points", "line", "linestrip")


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and {"shapes", "imagePath"} <= set(document)


def read_labelme(document: dict[str, Any]) -> list[Drawing]:
    """The file exists only once someone has saved it, so one without shapes is an opinion."""
    height, width = int(document.get("imageHeight") or 0), int(document.get("imageWidth") or 0)
    size = (height, width) if min(height, width) > 0 else None
    drawing = Drawing(str(document["imagePath"] or ""), size, confirmed=True)
    if document.get("imageData"):
        drawing.checksum = hashlib.sha256(base64.b64decode(document["imageData"])).hexdigest()
    for shape in document["shapes"]:
        with drawing.one_object(shape.get("group_id")):
            _add(drawing, shape)
    return [drawing]


def _add(drawing: Drawing, shape: dict[str, Any]) -> None:
    name, kind = name_of(shape["label"]), shape.get("shape_type") or "polygon"
    label, points = None if name == _ERASER else name, np.array(shape["points"], float).reshape(-1, 2)
    if kind in ("polygon", "oriented_rectangle"):
        drawing.add_polygon(label, points)
    elif kind == "rectangle":  # LabelMe's own masks have it filled. Its forks store all four corners.
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        drawing.add_polygon(label, np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
    elif kind == "circle":
        (x, y), radius = points[0], math.dist(points[0], points[1])
        drawing.regions.append((label, Polygon.ellipse(x, y, radius, radius, 0)))
    elif kind == "mask":
        left, top = map(round, points[0].tolist())
        drawing.regions.append((label, Bitmap(base64.b64decode(shape["mask"]), top, left)))
    else:
        drawing.skipped.append(Skipped(str(kind), label, is_outline=kind not in _NO_OUTLINES))


@dataclass(frozen=True, eq=False)
class EmbeddedImage(Derived):
    """The copy of the image in a LabelMe file, which is stored as the person saw it."""

    path: Path
    """Where the image's own file would be."""
    export: Path

    def render(self) -> Array:
        content = base64.b64decode(json.loads(read_text(self.export))["imageData"])
        try:
            with PIL.Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "BMP", "TIFF"]) as picture:
                check_pixels(self.path, picture.size)
                return np.asarray(picture if picture.mode in ("L", "I;16") else picture.convert("RGB"))
        except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
            cause = f"no such file, and the imageData of {self.export.name} is no picture"
            raise UnreadableError(self.path, cause) from error
