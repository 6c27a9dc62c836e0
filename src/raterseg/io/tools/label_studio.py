"""Label Studio's full JSON export. Its coordinates are per cent of the image."""

import re
from typing import Any
from urllib.parse import unquote

import numpy as np

from raterseg.arrays import Shape
from raterseg.io.regions import Polygon, Runs
from raterseg.io.sources import SUFFIXES
from raterseg.io.tools.drawing import Drawing, name_of

_CHANNELS = 4


def is_label_studio(document: Any) -> bool:
    tasks = document if isinstance(document, list) else [document]
    return bool(tasks) and all(
        isinstance(task, dict) and "data" in task and ("annotations" in task or "completions" in task) for task in tasks
    )


def read_label_studio(document: Any) -> list[Drawing]:
    """Cancelled annotations, drafts and a model's predictions are no masks."""
    drawings = []
    for task in document if isinstance(document, list) else [document]:
        for annotation in task.get("annotations") or task.get("completions") or ():
            if not (annotation.get("was_cancelled") or annotation.get("skipped")):
                drawing = Drawing(_image(task), None, _rater(annotation.get("completed_by")), confirmed=True)
                # With a separate <Labels> tag, a region and its label are two results with the same id.
                regions: dict[object, dict[str, Any]] = {}
                for number, result in enumerate(annotation["result"]):
                    if "original_width" in result:
                        known = regions.setdefault(result.get("id", number), result)
                        known["value"] = {**result["value"], **known["value"]}
                for region in regions.values():
                    _add(drawing, region)
                drawings.append(drawing)
    return drawings


def _image(task: dict[str, Any]) -> str:
    texts = [task["data"].get("image"), *task["data"].values(), task.get("file_upload")]
    for text in (unquote(text) for text in texts if isinstance(text, str)):
        for address in (text.partition("?")[0], re.sub(r".*[?&]d=|&.*", "", text)):  # local storage uses ?d=path
            if address.lower().endswith(SUFFIXES):
                return address
    raise ValueError(f"the task {task.get('id')} names no image file")


def _rater(person: Any) -> str | None:
    if isinstance(person, dict):
        return person.get("email") or person.get("username") or _rater(person.get("id"))
    name = None if person in (None, "") else name_of(person)
    return f"user-{name}" if name and name.isdecimal() else name


def _add(drawing: Drawing, result: dict[str, Any]) -> None:
    value = result["value"]
    height, width = shape = int(result["original_height"]), int(result["original_width"])
    if drawing.shape not in (None, shape):
        raise ValueError(f"the regions on {drawing.image} give different sizes for it")
    drawing.shape, scale = shape, np.array([width, height]) / 100
    labels = next((names for key, names in value.items() if key.endswith("labels") and names), None)
    for label in map(name_of, labels or [result.get("from_name", "foreground")]):
        if "rle" in value:
            drawing.regions.append((label, _brush(value["rle"], shape)))
        elif "points" in value:
            drawing.add_polygon(label, (np.array(value["points"], float).reshape(-1, 2) * scale).round(6))
        elif "radiusX" in value:
            x, y, across, down = np.tile(scale, 2) * [value[key] for key in ("x", "y", "radiusX", "radiusY")]
            drawing.regions.append((label, Polygon.ellipse(x, y, across, down, float(value.get("rotation", 0)))))
        else:
            drawing.skipped.append(str(result.get("type", "region")).removesuffix("labels"))


class _Bits:
    def __init__(self, content: bytes) -> None:
        self._content, self._position = content, 0

    def take(self, count: int) -> int:
        start, end = self._position, self._position + count
        if end > 8 * len(self._content):
            raise ValueError("a brush region is cut short")
        self._position = end
        return int.from_bytes(self._content[start // 8 : (end + 7) // 8]) >> (-end % 8) & ((1 << count) - 1)


def _brush(packed: list[int], shape: Shape) -> Runs:
    """The layer's RGBA bytes, packed as repeats and literal stretches. A pixel is inside above half opacity."""
    bits = _Bits(bytes(packed))
    total, word = bits.take(32), bits.take(5) + 1
    length_bits = [bits.take(4) + 1 for _ in range(4)]
    if total != _CHANNELS * shape[0] * shape[1]:
        raise ValueError("a brush region is not of its image's size")
    values, ends = [], [0]
    while ends[-1] < total:
        is_repeat, length = bits.take(1), bits.take(length_bits[bits.take(2)]) + 1
        for step in [length] if is_repeat else [1] * length:
            values.append(bits.take(word))
            ends.append(ends[-1] + step)
    pixels = np.array(ends) // _CHANNELS  # alpha is a pixel's last byte, so this counts the alphas passed
    alphas = np.array(values)[np.diff(pixels) > 0]
    starts = pixels[:-1][np.diff(pixels) > 0]
    changes = starts[np.diff(alphas > alphas.max() / 2, prepend=False)]
    return Runs(np.diff(changes, prepend=0, append=pixels[-1]), shape)
