"""COCO JSON, read and written: polygons, and run lengths both plain and compressed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from raterseg.core.arrays import Array, Mask
from raterseg.core.contours import polygon
from raterseg.core.objects import renumbered
from raterseg.io.regions import Runs
from raterseg.io.tools.cvat import note_renamed
from raterseg.io.tools.drawing import Drawing, Skipped, name_of
from raterseg.storage.output import write_json

COCO_NAME = "coco.json"
FORMAT_VERSION = 1
_DESCRIPTION = "Computed by raterseg"
_RATER_KEYS = ("rater", "annotator", "annotator_id", "creator", "user_id")
_SUBSET_PREFIX = "instances_"
"""COCO and CVAT name a subset's file `instances_SUBSET.json`, and its images' folder `SUBSET`."""


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= set(document)


def read_coco(document: dict[str, Any], file_stem: str = "") -> list[Drawing]:
    labels = {str(category["id"]): name_of(category["name"]) for category in document.get("categories", ())}
    offered = frozenset(labels.values()) or None
    subset = file_stem.removeprefix(_SUBSET_PREFIX) if file_stem.startswith(_SUBSET_PREFIX) else ""
    is_ours = isinstance(info := document.get("info"), dict) and info.get("description") == _DESCRIPTION
    on_image = defaultdict(list)
    for annotation in document["annotations"]:
        on_image[str(annotation.get("image_id"))].append(annotation)
    uses = Counter(str(image["id"]) for image in document["images"])
    drawings: list[Drawing] = []
    for image in document["images"]:
        name, by_rater = str(image.get("file_name") or ""), defaultdict(list)
        for annotation in on_image.pop(str(image["id"]), ()):
            by_rater[_rater(annotation) or _rater(image)].append(annotation)
        for rater, annotations in by_rater.items() or [(_rater(image), [])]:
            drawings.append(drawing := Drawing(name, None, rater, confirmed=is_ours, offered=offered, subset=subset))
            with drawing.rejected_if_damaged():
                if not name:
                    raise ValueError(f"the image {image['id']} has no 'file_name'")
                if uses[str(image["id"])] > 1:
                    raise ValueError("another image has the same id, so their annotations cannot be told apart")
                drawing.shape = (int(image["height"]), int(image["width"])) if image.get("height") else None
                for annotation in annotations:
                    with drawing.one_object():
                        _add(drawing, _label(annotation, labels), annotation.get("segmentation"))
    for number in on_image:
        drawings.append(Drawing("", None))
        drawings[-1].reject(f"an annotation is for the image {number}, which is not under 'images'")
    if any("occluded" in _attributes(annotation) for annotation in document["annotations"][:1]):  # CVAT wrote it
        note_renamed(drawings)
    return drawings


def coco_objects(masks: Array) -> dict[str, Any]:
    """The size and objects of `[K, H, W]` masks or numbered maps. Each part is a polygon that fills back exactly."""
    (height, width), annotations = masks.shape[1:], []
    for category, mask in enumerate(masks, start=1):
        objects = _parts(mask) if mask.dtype == bool else renumbered(mask)
        for number, (rows, columns) in enumerate(scipy.ndimage.find_objects(objects), start=1):
            inside = objects[rows, columns] == number
            parts, corner = _parts(inside), np.array([columns.start, rows.start])
            annotations.append(
                {
                    "category_id": category,
                    "segmentation": [(polygon(parts == n + 1) + corner).ravel().tolist() for n in range(parts.max())],
                    "area": int(inside.sum()),
                    "bbox": [columns.start, rows.start, inside.shape[1], inside.shape[0]],
                    "iscrowd": 0,
                }
            )
    return {"width": width, "height": height, "annotations": annotations}


def write_coco(path: Path, structures: tuple[str, ...], images: Mapping[str, dict[str, Any]]) -> None:
    """`images` holds each file name's `coco_objects`."""
    numbered = list(enumerate(images.items(), start=1))
    annotations = [{"image_id": image, **item} for image, (_, objects) in numbered for item in objects["annotations"]]
    document = {
        "info": {"description": _DESCRIPTION, "format_version": FORMAT_VERSION},
        "licenses": [],
        "images": [
            {"id": image, "file_name": name, "width": item["width"], "height": item["height"]}
            for image, (name, item) in numbered
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(structures, start=1)],
        "annotations": [{"id": number, **item} for number, item in enumerate(annotations, start=1)],
    }
    write_json(path, document, indent=None)


def _parts(mask: Mask) -> Array:
    return scipy.ndimage.label(mask, np.ones((3, 3)))[0]


def _attributes(item: dict[str, Any]) -> dict[str, Any]:
    attributes = item.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _label(annotation: dict[str, Any], labels: dict[str, str]) -> str:
    category = str(annotation.get("category_id", 1))
    if labels and category not in labels:
        raise ValueError(f"an annotation has the category {category}, which is not under 'categories'")
    return labels.get(category, f"category-{category}")


def _rater(item: dict[str, Any]) -> str | None:
    """COCO has no field for it, so these are the ones that tools add."""
    fields = {**_attributes(item), **item}
    names = [fields[key] for key in _RATER_KEYS if fields.get(key) is not None and str(fields[key]).strip()]
    return name_of(names[0]) if names else None


def _add(drawing: Drawing, label: str, segmentation: Any) -> None:
    if not segmentation:
        drawing.skipped.append(Skipped("box", label))
    elif isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], map(int, segmentation["size"])
        drawing.shape = drawing.shape or (height, width)
        if drawing.shape != (height, width):
            raise ValueError(f"a mask is {width}×{height}, which is not the image's size")
        lengths = _decompressed(counts) if isinstance(counts, str) else counts
        drawing.regions.append((label, Runs(np.array(lengths, np.int64), (height, width), by_columns=True)))
    else:
        for ring in segmentation if isinstance(segmentation[0], list) else [segmentation]:
            drawing.add_polygon(label, np.array(ring, float))


def _decompressed(text: str) -> list[int]:
    """Signed numbers in groups of five bits, lowest first. From the fourth on, each adds to the one two before.

    pycocotools would decode a short text into uninitialised memory, where `Runs` refuses it.
    """
    lengths: list[int] = []
    value = bits = 0
    for code in (ord(letter) - 48 for letter in text):
        value, bits = value + ((code & 31) << bits), bits + 5
        if not code & 32:
            value -= (1 << bits) if code & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = bits = 0
    return lengths
