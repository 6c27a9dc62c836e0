"""COCO JSON, read and written: polygons, and run lengths both plain and compressed."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.measure import find_contours

from raterseg.arrays import Array, Mask
from raterseg.io.output import write_json
from raterseg.io.regions import Runs, run_lengths
from raterseg.io.tools.drawing import Drawing, name_of

COCO_NAME = "coco.json"
FORMAT_VERSION = 1
_RATER_KEYS = ("rater", "annotator", "annotator_id", "creator", "user_id")


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= set(document)


def read_coco(document: dict[str, Any]) -> list[Drawing]:
    labels = {str(category["id"]): name_of(category["name"]) for category in document.get("categories", ())}
    on_image = defaultdict(list)
    for annotation in document["annotations"]:
        on_image[str(annotation["image_id"])].append(annotation)
    drawings: list[Drawing] = []
    for image in document["images"]:
        name = str(image["file_name"])
        shape = (int(image["height"]), int(image["width"])) if image.get("height") else None
        by_rater: dict[str | None, Drawing] = {}
        for annotation in on_image.pop(str(image["id"]), ()):
            rater = _rater(annotation) or _rater(image)
            category = str(annotation.get("category_id", 1))
            label = labels[category] if labels else f"category-{category}"
            _add(by_rater.setdefault(rater, Drawing(name, shape, rater)), label, annotation.get("segmentation"))
        drawings += by_rater.values() or [Drawing(name, shape, _rater(image))]
    if on_image:
        raise ValueError(f"an annotation is for the image {next(iter(on_image))}, which is not under 'images'")
    return drawings


def coco_objects(masks: Mask) -> dict[str, Any]:
    """An image's size and objects: each a polygon that fills back to the same pixels, or runs if it has a hole."""
    (height, width), annotations = masks.shape[1:], []
    for category, mask in enumerate(masks, start=1):
        objects = ndimage.label(mask, np.ones((3, 3)))[0]
        for number, (rows, columns) in enumerate(ndimage.find_objects(objects), start=1):
            inside = objects[rows, columns] == number
            outline, *holes = find_contours(np.pad(inside, 1), 0.5, fully_connected="high")
            segmentation: object
            if holes:
                segmentation = {"size": [height, width], "counts": run_lengths((objects == number).ravel("F")).tolist()}
            else:
                corner = np.array([columns.start, rows.start]) - 0.5
                segmentation = [(_corners(outline[:-1, ::-1]) + corner).ravel().tolist()]
            annotations.append(
                {
                    "category_id": category,
                    "segmentation": segmentation,
                    "area": int(inside.sum()),
                    "bbox": [columns.start, rows.start, inside.shape[1], inside.shape[0]],
                    "iscrowd": int(bool(holes)),
                }
            )
    return {"width": width, "height": height, "annotations": annotations}


def write_coco(path: Path, structures: tuple[str, ...], images: Mapping[str, dict[str, Any]]) -> None:
    """`images` holds each file name's `coco_objects`."""
    numbered = list(enumerate(images.items(), start=1))
    annotations = [{"image_id": image, **item} for image, (_, objects) in numbered for item in objects["annotations"]]
    document = {
        "info": {"description": "Computed by raterseg", "format_version": FORMAT_VERSION},
        "licenses": [],
        "images": [
            {"id": image, "file_name": name, "width": item["width"], "height": item["height"]}
            for image, (name, item) in numbered
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(structures, start=1)],
        "annotations": [{"id": number, **item} for number, item in enumerate(annotations, start=1)],
    }
    write_json(path, document, indent=None)


def _rater(item: dict[str, Any]) -> str | None:
    """COCO has no field for it, so these are the ones that tools add."""
    extra = item.get("attributes")
    fields = {**(extra if isinstance(extra, dict) else {}), **item}
    return next((name_of(fields[key]) for key in _RATER_KEYS if fields.get(key) not in (None, "")), None)


def _add(drawing: Drawing, label: str, segmentation: Any) -> None:
    if not segmentation:
        drawing.skipped.append("box")
    elif isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], map(int, segmentation["size"])
        drawing.shape = drawing.shape or (height, width)
        if drawing.shape != (height, width):
            raise ValueError(f"a mask of {drawing.image} is {width}×{height}, which is not the image's size")
        lengths = _decompressed(counts) if isinstance(counts, str) else counts
        drawing.regions.append((label, Runs(np.array(lengths, np.int64), (height, width), by_columns=True)))
    else:
        for ring in segmentation if isinstance(segmentation[0], list) else [segmentation]:
            drawing.add_polygon(label, np.array(ring, float).reshape(-1, 2))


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


def _corners(ring: Array) -> Array:
    """Without the points that lie on a straight stretch."""
    return ring[(np.roll(ring, 1, axis=0) + np.roll(ring, -1, axis=0) != 2 * ring).any(axis=1)]
