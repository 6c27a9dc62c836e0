"""Label Studio's full JSON export and storage files: the tasks, who did them, and which image each region is on."""

import base64
import re
from collections import defaultdict
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from raterseg.core.errors import some
from raterseg.core.sources import SUFFIXES
from raterseg.io.tools.drawing import Drawing, name_of
from raterseg.io.tools.label_studio_regions import add_region, is_region

Json = dict[str, Any]
_PROXIED = re.compile(r"/(?:resolve|presign)/\?fileuri=([^&]+)")
"""How the server stands in for a file in cloud storage."""


def is_label_studio(document: Any) -> bool:
    tasks = document if isinstance(document, list) else [document]
    are_tasks = all(isinstance(task, dict) and "data" in task for task in tasks)
    return are_tasks and any("annotations" in task or "completions" in task for task in tasks)


def stored_task(document: Any) -> Json | None:
    """A target storage has a file for each annotation, with its task inside. Gives that task, with the annotation."""
    task = document.get("task") if isinstance(document, dict) and "result" in document else None
    return {**task, "annotations": [document]} if isinstance(task, dict) and "data" in task else None


def read_label_studio(document: Any) -> list[Drawing]:
    """Cancelled annotations, drafts and a model's predictions are no masks."""
    drawings, done = [], []
    for task in document if isinstance(document, list) else [document]:
        annotations = task.get("annotations") or task.get("completions") or ()
        finished = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
        images = _images(task)
        if not finished:
            drawings += [Drawing(name, None, is_opinion=False) for names in images.values() for name in names if name]
        for annotation in finished:
            stand_in = Drawing(next(iter(images.values()), [""])[0], None)
            with stand_in.rejected_if_damaged():
                stand_in.rater = _rater(annotation.get("completed_by"))
                if not images:
                    raise ValueError(f"the task {task.get('id')} names no image file")
                done.append((task, images, _regions(annotation), stand_in))
            drawings += [] if stand_in.is_opinion else [stand_in]
    tags = list(dict.fromkeys(region.get("to_name") for _, _, regions, _ in done for region in regions)) or [None]
    targets: dict[tuple[str, ...], dict[str | None, str]] = {}
    for task, images, regions, stand_in in done:
        if (keys := tuple(images)) not in targets:
            targets[keys] = _targets(tags, keys)
        with stand_in.rejected_if_damaged():
            drawings += _drawings(task, images, targets[keys], regions, stand_in.rater)
        drawings += [] if stand_in.is_opinion else [stand_in]
    return drawings


def _drawings(
    task: Json, images: dict[str, list[str]], targets: dict[str | None, str], regions: list[Json], rater: str | None
) -> list[Drawing]:
    """One for each image that the task shows to be drawn on."""
    shown = {key: [Drawing(address, None, rater) for address in images[key]] for key in targets.values()}
    for region in regions:
        tag, index = region.get("to_name"), region.get("item_index") or 0
        if tag not in targets or not 0 <= index < len(shown[targets[tag]]):
            raise ValueError(
                f"in task {task.get('id')}, a region is on image {index + 1} of the tag '{tag}', which none of the "
                f"task's fields ({some(images, 6)}) can be told to hold. Give the field the tag's name"
            )
        add_region(shown[targets[tag]][index], region)
    drawings = [drawing for of_key in shown.values() for drawing in of_key if drawing.image]
    for drawing in drawings:
        drawing.confirmed = len(drawings) == 1  # of several images, some may only be there for reference
    return drawings


def _regions(annotation: Json) -> list[Json]:
    """With a separate <Labels> or <Choices> tag, one region is several results with the same id."""
    regions: dict[object, Json] = {}
    for number, result in enumerate(annotation["result"]):
        if is_region(result):
            known = regions.get(key := (result.get("id", number), result.get("to_name"), result.get("item_index")), {})
            regions[key] = {**result, **known, "value": {**result["value"], **known.get("value", {})}}
    return list(regions.values())


def _images(task: Json) -> dict[str, list[str]]:
    """The addresses in each of the task's fields that has any. An <Image valueList> has several."""
    images = {}
    for key, value in (task["data"] or {}).items():
        addresses = [_address(text) for text in (value if isinstance(value, list) else [value])]
        if any(addresses):
            images[key] = addresses
    if not images and (upload := _address(task.get("file_upload"))):
        images["image"] = [upload]
    return images


def _address(text: object) -> str:
    if not isinstance(text, str):
        return ""
    if proxied := _PROXIED.search(text):
        with suppress(ValueError):
            text = base64.urlsafe_b64decode(unquote(proxied[1])).decode()
    # Local storage uses ?d=path. Split before unquoting, as a name may have an escaped ? or & in it.
    options = (unquote(text.partition("?")[0]), unquote(re.sub(r".*[?&]d=|&.*", "", text)), text.rpartition("?d=")[2])
    return next((address for address in options if address.lower().endswith(SUFFIXES)), "")


def _targets(tags: list[str | None], keys: tuple[str, ...]) -> dict[str | None, str]:
    """The field that each <Image> tag shows. The export lacks the project's settings, so only the names tell."""
    claims = defaultdict(list)
    for tag in tags:
        scores = {key: _likeness(tag or "image", key) for key in keys}
        best = [key for key in keys if scores[key] == max(scores.values())]
        if len(best) == 1:
            claims[best[0]].append((scores[best[0]], tag))
    return {
        tag: key
        for key, rivals in claims.items()
        for score, tag in rivals
        # Two tags may well show one image, but not if another field is left over.
        if len(keys) == 1 or score == 3 or [other for other, _ in rivals if other >= score] == [score]
    }


def _likeness(tag: str, key: str) -> int:
    """3 for equal names, 2 for `img_left` and `left_url`, 1 for the field `image`, and else 0."""
    if tag == key:
        return 3
    first, second = (
        set(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())) - {"image", "img", "url"}
        for name in (tag, key)
    )
    is_related = first == second or (first and second and (first < second or second < first))
    return 2 if is_related else int(key == "image")


def _rater(person: Any) -> str | None:
    if isinstance(person, dict):
        return person.get("email") or person.get("username") or _rater(person.get("id"))
    name = None if person in (None, "") else name_of(person)
    return f"user-{name}" if name and name.isdecimal() else name
