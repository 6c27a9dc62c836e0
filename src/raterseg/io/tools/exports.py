"""Telling which tool wrote a file, and reading it."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from defusedxml import ElementTree

from raterseg.core.errors import RatersegError
from raterseg.io.tools import coco, cvat, label_studio, labelme, qupath
from raterseg.io.tools.drawing import DAMAGE, Drawing, cause_of
from raterseg.storage.text import read_text

EXPORT_SUFFIXES = (".json", ".xml", ".geojson")
KNOWN_EXPORTS = (
    "COCO JSON, 'CVAT for images' XML, Label Studio's full JSON (not JSON-MIN), LabelMe JSON or QuPath GeoJSON"
)
_TELLTALE = re.compile(r'"(annotations|completions|shapes|geometry|features|file_name)"\s*:|<annotations')
_FIX = "Mend it, or export it again"


class Export(NamedTuple):
    path: Path
    tool: str
    drawings: list[Drawing]
    is_job: bool = False
    """Whether it is one of CVAT's jobs, and not a whole task or project."""
    is_merged: bool = False
    """Whether the tool computed it from several people's work."""

    @property
    def is_per_image(self) -> bool:
        return self.tool in ("LabelMe", "QuPath")

    @property
    def problems(self) -> list[str]:
        """What is wrong with each of its drawings that is damaged."""
        return [
            f"{self.path}: the marks{f' by {drawing.rater}' * bool(drawing.rater)} on {drawing.image or 'one image'} "
            f"cannot be read: {drawing.damage}. {_FIX}"
            for drawing in self.drawings
            if drawing.damage
        ]


def read_export(path: Path) -> Export | None:
    """None if no known tool wrote the file."""
    text, is_geojson = read_text(path).strip(), path.suffix.lower() == ".geojson"
    if not (is_geojson or _TELLTALE.search(text)):
        return None
    tool = "annotation"
    try:
        document: Any
        if text.startswith("<"):
            document, tool = ElementTree.fromstring(text), "CVAT"
            if not cvat.is_cvat(document):
                return None
            return Export(path, tool, cvat.read_cvat(document), cvat.is_job(document), cvat.is_merged(document))
        document = json.loads(text)
        if coco.is_coco(document):
            return Export(path, tool := "COCO", coco.read_coco(document, path.stem))
        if label_studio.is_label_studio(document):
            return Export(path, tool := "Label Studio", label_studio.read_label_studio(document))
        if labelme.is_labelme(document):
            return Export(path, tool := "LabelMe", labelme.read_labelme(document))
        if qupath.is_geojson(document):
            return Export(path, tool := "QuPath", qupath.read_geojson(document))
    except DAMAGE as error:
        raise RatersegError(f"{path}: this {tool} export cannot be read: {cause_of(error)}. {_FIX}.") from error
    return None
