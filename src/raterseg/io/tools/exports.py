"""Telling which tool wrote a file, and reading it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from defusedxml import ElementTree

from raterseg.core.arrays import Mask, Shape
from raterseg.core.errors import RatersegError
from raterseg.core.sources import UnreadableError, first_bytes
from raterseg.io.regions import Painted
from raterseg.io.tools import coco, cvat, imagej, label_studio, labelme, qupath, text_outlines
from raterseg.io.tools.drawing import DAMAGE, Drawing, cause_of
from raterseg.io.tools.text_outlines import CONTOUR, YOLO, Classes
from raterseg.storage.text import read_text

EXPORT_SUFFIXES = (".json", ".xml", ".geojson", ".roi", ".zip", ".txt")
KNOWN_EXPORTS = (
    "COCO JSON, 'CVAT for images' XML, Label Studio's full JSON (not JSON-MIN), LabelMe JSON, QuPath GeoJSON, "
    "ImageJ ROIs, YOLO polygons or a contour's points"
)
_TELLTALE = re.compile(r'"(annotations|completions|completed_by|shapes|geometry|features|file_name)"\s*:|<annotations')
_FIX = "Mend it, or export it again"


class Export(NamedTuple):
    path: Path
    """A folder, where the tool writes a file for each annotation or region."""
    tool: str
    drawings: list[Drawing]
    is_job: bool = False
    """Whether it is one of CVAT's jobs, and not a whole task or project."""
    is_merged: bool = False
    """Whether the tool computed it from several people's work."""
    further_files: tuple[Path, ...] = ()

    @property
    def is_per_image(self) -> bool:
        return self.tool not in ("COCO", "CVAT", "Label Studio")

    @property
    def is_bare_numbers(self) -> bool:
        """Whether its files could as well be any other table."""
        return self.tool in (YOLO, CONTOUR)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, *self.further_files

    @property
    def problems(self) -> list[str]:
        """What is wrong with each of its drawings that is damaged."""
        return [
            f"{self.path}: the marks{f' by {drawing.rater}' * bool(drawing.rater)} on {drawing.image or 'one image'} "
            f"cannot be read: {drawing.damage}. {_FIX}"
            for drawing in self.drawings
            if drawing.damage
        ]


def may_be_export(path: Path) -> bool:
    """Label Studio's storage names a file by its number alone."""
    return path.suffix.lower() in EXPORT_SUFFIXES or path.name.isdecimal()


def read_exports(paths: Sequence[Path]) -> tuple[list[Export], dict[Path, str]]:
    """Those that a known tool wrote, and what is wrong with each that cannot be read."""
    found, broken, find_classes = defaultdict(list), {}, cache(text_outlines.find_classes)
    for path in paths:
        try:
            if export := _read_export(path, find_classes):
                found[export.path, export.tool].append(export)
        except RatersegError as error:
            broken[path] = str(error)
    exports = list(map(_joined, found.values()))
    tables = {export.path for export in exports if export.is_bare_numbers}
    folders = {path.parent for path in tables}
    for path in paths:
        is_unread = path.suffix.lower() == ".txt" and path not in tables and path not in broken
        if is_unread and path.parent in folders and _starts_with(path, rb"\d"):
            broken[path] = f"{path}: its rows are no outline, as those of the files beside it are. {_FIX}."
    kinds = {(file.parent, file.suffix) for export in exports if not export.is_bare_numbers for file in export.files}
    for path in (path for path in paths if (path.parent, path.suffix) in kinds and _is_empty(path)):
        broken[path] = f"{path}: the file is empty (0 bytes), so this export cannot be read. {_FIX}."
    # An empty text file is YOLO's only among others.
    homes = {export.path.parent.parent for export in exports if export.tool == YOLO and not export.drawings[0].is_blank}
    return [export for export in exports if export.tool != YOLO or export.path.parent.parent in homes], broken


def _joined(parts: list[Export]) -> Export:
    drawings = [drawing for part in parts for drawing in part.drawings]
    if parts[1:] and parts[0].is_per_image:
        regions = [region for drawing in drawings for region in drawing.regions]
        drawings = [Drawing("", None, regions=regions, skipped=[mark for each in drawings for mark in each.skipped])]
    return parts[0]._replace(drawings=drawings, further_files=tuple(f for part in parts for f in part.further_files))


def _read_export(path: Path, find_classes: Callable[[Path], Classes | None]) -> Export | None:
    tool, suffix = "annotation", path.suffix.lower()
    try:
        if suffix in (".roi", ".zip"):
            tool, is_part = "ImageJ", suffix == ".roi" and imagej.is_unpacked(path)
            drawings = imagej.read_rois(path)
            home, parts = (path.parent, (path,)) if is_part else (path, ())
            return Export(home, tool, drawings, further_files=parts) if drawings else None
        if suffix == ".txt":
            if (rows := text_outlines.read_rows(path)) is None:
                return None
            if not text_outlines.is_yolo(rows):
                tool = CONTOUR
                return Export(path, tool, [contour]) if (contour := text_outlines.read_contour(rows)) else None
            tool, classes = YOLO, find_classes(path.parent)
            drawings = [text_outlines.read_yolo(rows, classes)]
            return Export(path, tool, drawings, further_files=(classes.path,) if classes else ())
        if not (suffix or _starts_with(path, rb"[{\[]")):
            return None
        text = read_text(path).strip()
        if not (suffix == ".geojson" or _TELLTALE.search(text)):
            return None
        document: Any
        if text.startswith("<"):
            document, tool = ElementTree.fromstring(text), "CVAT"
            if not cvat.is_cvat(document):
                return None
            return Export(path, tool, cvat.read_cvat(document), cvat.is_job(document), cvat.is_merged(document))
        document = json.loads(text)
        if coco.is_coco(document):
            return Export(path, tool := "COCO", coco.read_coco(document, path.stem))
        if task := label_studio.stored_task(document):
            tool = "Label Studio"
            return Export(path.parent, tool, label_studio.read_label_studio(task), further_files=(path,))
        if label_studio.is_label_studio(document):
            return Export(path, tool := "Label Studio", label_studio.read_label_studio(document))
        if labelme.is_labelme(document):
            return Export(path, tool := "LabelMe", labelme.read_labelme(document))
        if qupath.is_geojson(document):
            return Export(path, tool := "QuPath", qupath.read_geojson(document))
    except DAMAGE as error:
        raise RatersegError(f"{path}: this {tool} export cannot be read: {cause_of(error)}. {_FIX}.") from error
    return None


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _starts_with(path: Path, sign: bytes) -> bool:
    try:
        return bool(re.search(sign, first_bytes(path, 4)))
    except UnreadableError:
        return False


def drawn_pixels(path: Path, shape: Shape) -> Mask | None:
    """All that is marked in the export of one image. None for any other file."""
    exports = [export for export in read_exports([path])[0] if export.is_per_image]
    return painted(exports[0].path, exports[0].drawings[0], shape) if exports else None


def painted(path: Path, drawing: Drawing, shape: Shape) -> Mask:
    return Painted(path, shape, tuple((region, bool(label)) for label, region in drawing.regions)).render()
