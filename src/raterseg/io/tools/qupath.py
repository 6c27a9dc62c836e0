"""QuPath's GeoJSON: a file for each image, in pixels at full resolution. Only the file's name tells the image."""

from typing import Any

import numpy as np

from raterseg.io.tools.drawing import UNCLASSIFIED, Drawing, Skipped, name_of

Json = dict[str, Any]
_AREAS = ("Polygon", "MultiPolygon")
_NO_AREAS = {"Point": "point", "MultiPoint": "point", "LineString": "line", "MultiLineString": "line"}
_TYPES = ("Feature", "FeatureCollection", "GeometryCollection", *_AREAS)
_COMPUTED = {
    **dict.fromkeys(("detection", "PathDetectionObject", "cell", "PathCellObject"), "detection"),
    **dict.fromkeys(("tile", "PathTileObject"), "tile"),
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), "TMA core"),
}
"""The types of object that no person outlined, in the spellings of QuPath's versions."""


def is_geojson(document: Any) -> bool:
    items = document if isinstance(document, list) else [document]
    return all(isinstance(item, dict) and item.get("type") in _TYPES for item in items)


def read_geojson(document: Any) -> list[Drawing]:
    """Scripts export every image of a project, so a file without objects need not be an opinion."""
    drawing = Drawing("", None)
    _add_all(drawing, document if isinstance(document, list) else [document])
    return [drawing]


def _add_all(drawing: Drawing, items: list[Json]) -> None:
    for item in items:
        if item["type"] == "FeatureCollection":
            _add_all(drawing, item["features"])
            continue
        properties = item.get("properties") or {}
        kind = next(filter(None, map(properties.get, ("objectType", "object_type", "type"))), item.get("id"))
        geometry = item["geometry"] if item["type"] == "Feature" else item
        if kind in _COMPUTED:
            drawing.skipped.append(Skipped(_COMPUTED[kind], _label(properties)))
        elif any(part.endswith("*") for part in (_class_name(properties.get("classification")) or "").split(": ")):
            drawing.skipped.append(Skipped(f"{_label(properties)}, a class that QuPath ignores", _label(properties)))
        elif geometry:  # the root of a hierarchy has none
            with drawing.one_object():
                _add(drawing, _label(properties), geometry)
        _add_all(drawing, properties.get("childObjects") or properties.get("children") or [])


def _label(properties: Json) -> str:
    """The class, as QuPath shows it. An annotation without one goes by its name."""
    return name_of(_class_name(properties.get("classification")) or properties.get("name") or UNCLASSIFIED)


def _class_name(classification: Any) -> str | None:
    if not isinstance(classification, dict):
        return classification
    names = classification.get("names") or [_class_name(classification.get("parentClass")), classification.get("name")]
    return ": ".join(filter(None, names))


def _add(drawing: Drawing, label: str, geometry: Json) -> None:
    plane = geometry.get("plane") or {}
    if plane.get("z") or plane.get("t"):
        raise ValueError("it has outlines on a z-slice or time point other than the first. Export one plane at a time")
    if geometry["type"] == "GeometryCollection":
        for part in geometry["geometries"]:
            _add(drawing, label, part)
    elif geometry["type"] in _AREAS:
        for polygon in geometry["coordinates"] if geometry["type"] == "MultiPolygon" else [geometry["coordinates"]]:
            if rings := [np.array([point[:2] for point in ring], float).reshape(-1, 2) for ring in polygon if ring]:
                drawing.add_polygon(label, rings[0], tuple(rings[1:]))
    elif geometry["type"] in _NO_AREAS:
        drawing.skipped.append(Skipped(_NO_AREAS[geometry["type"]], label))
    else:
        raise ValueError(f"GeoJSON has no geometry '{geometry['type']}'")
