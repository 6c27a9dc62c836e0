"""ImageJ's regions of interest: a `.roi` file, or a ZIP archive of them. Only the file's name tells the image."""

import re
import struct
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import scipy

from raterseg.core.arrays import Floats
from raterseg.core.limits import check_text_bytes
from raterseg.core.names import is_system_file
from raterseg.io.regions import OnSlice, Polygon
from raterseg.io.tools.drawing import UNNAMED, Drawing, Skipped
from raterseg.storage.text import read_bytes

_BY_PLACE = re.compile(r"(?:(\d{4,})-)?\d{4,}-\d{4,}(-\d{1,3})*")
"""The name that the ROI Manager gives: the slice, the row and the column, and a number if that is taken."""
_NO_NAME = re.compile(r"(roi)?[\d\W_]*|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_OUTLINES = ("POLYGON", "FREEHAND", "TRACED")
_CURVE_STEPS = 16


def is_unpacked(path: Path) -> bool:
    """Whether it is one of the files of a set, which then is its folder."""
    return bool(_BY_PLACE.fullmatch(path.stem)) or path.parent.name.lower().endswith("roiset")


def read_rois(path: Path) -> list[Drawing] | None:
    """None for an archive of other things."""
    try:
        if path.suffix.lower() == ".roi":
            contents = [(path.stem if is_unpacked(path) else "", read_bytes(path))]
        elif not (contents := _members(path)):
            return None
        drawing = Drawing("", None)
        for name, content in contents:
            _add(drawing, name, content)
    except (zipfile.BadZipFile, zlib.error, struct.error, RuntimeError, EOFError, OSError) as error:
        raise ValueError(str(error)) from error
    return [drawing]


def _members(path: Path) -> list[tuple[str, bytes]]:
    if not zipfile.is_zipfile(path) and "roi" not in path.stem.lower():
        return []
    with zipfile.ZipFile(path) as archive:
        names = {member: PurePosixPath(member.filename) for member in archive.infolist() if not member.is_dir()}
        names = {member: name for member, name in names.items() if not is_system_file(name.name)}
        if {name.suffix.lower() for name in names.values()} != {".roi"} or len({n.parent for n in names.values()}) > 1:
            return []
        check_text_bytes(path, sum(member.file_size for member in names))
        return [(name.stem, archive.read(member)) for member, name in names.items()]


def _add(drawing: Drawing, name: str, content: bytes) -> None:
    import roifile

    roi = roifile.ImagejRoi.frombytes(content)
    label = re.sub(r"-\d+$", "", name).strip() if not _NO_NAME.fullmatch(name) else ""
    label = label or (f"group-{roi.group}" if roi.group else UNNAMED)
    if (region := _region(roi)) is None:
        kind = roi.subtype if roi.subtype.name in ("TEXT", "IMAGE") else roi.roitype
        drawing.skipped.append(Skipped(kind.name.lower(), label, is_outline=kind.name == "UNKNOWN"))
        return
    place = _BY_PLACE.fullmatch(name)
    number = roi.z_position or roi.position or int((place and place[1]) or 0)
    drawing.regions.append((label, OnSlice(region, number - 1) if number else region))


def _region(roi: Any) -> Polygon | None:
    kind, across, down = roi.roitype.name, (roi.right - roi.left) / 2, (roi.bottom - roi.top) / 2
    if roi.subtype.name in ("TEXT", "IMAGE"):
        return None
    if roi.composite:
        first, *others = (ring.astype(float) for ring in roi.coordinates(multi=True))
        return Polygon(first, tuple(others))
    if kind == "OVAL":
        return Polygon.ellipse(roi.left + across, roi.top + down, across, down, 0)
    if kind == "RECT":
        radii = np.minimum(roi.rounded_rect_arc_size / 2, [across, down])
        angles = (np.arange(4)[:, None] + np.linspace(0, 1, _CURVE_STEPS)) * np.pi / 2
        corners = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])[:, None] * ([across, down] - radii)
        points = corners + np.stack([np.cos(angles), np.sin(angles)], axis=-1) * radii
        return Polygon(points.reshape(-1, 2) + np.array([roi.left + across, roi.top + down]))
    if kind not in _OUTLINES or len(points := roi.coordinates().astype(float)) < 3:
        return None
    return Polygon(_spline(points) if roi.options & roi.options.SPLINE_FIT else points)


def _spline(nodes: Floats) -> Floats:
    """ImageJ stores only the nodes of a closed cubic spline, and spaces them by the roots of their distances."""
    ring = np.vstack([nodes, nodes[:1]])
    places = np.cumsum([0, *np.sqrt(np.linalg.norm(np.diff(ring, axis=0), axis=1)).clip(1e-3)])
    curve = scipy.interpolate.CubicSpline(places, ring, bc_type="periodic")
    return curve(np.linspace(0, places[-1], _CURVE_STEPS * len(nodes), endpoint=False))
