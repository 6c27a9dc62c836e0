"""Small exports of annotation tools, and what is read from them."""

import base64
import io
import json

import numpy as np
from PIL import Image

import raterseg
from raterseg.core.sources import file_of
from tests.helpers import noise, save

SIDE = 40


def square(side, corner=0):
    return [[corner + side * x, corner + side * y] for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def write_images(folder, *names, seed=None):
    """Each is another picture, unless a seed makes them copies."""
    return [save(folder / name, noise(n if seed is None else seed, (SIDE, SIDE))) for n, name in enumerate(names)]


def as_base64(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


def cvat_image(name, side, marks="", source="manual", **attributes):
    points = ";".join(f"{x},{y}" for x, y in square(side))
    polygon = f'<polygon label="lesion" source="{source}" points="{points}"/>' * bool(side)
    extra = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f'<image name="{name}" width="{SIDE}" height="{SIDE}"{extra}>{polygon}{marks}</image>'


def cvat_project(*tasks):
    """From each task's name and assignee."""
    listed = "".join(
        f"<task><id>{number}</id><name>{name}</name><assignee><username>{assignee}</username></assignee></task>"
        for number, (name, assignee) in enumerate(tasks, start=1)
    )
    return f"<project><tasks>{listed}</tasks></project>"


def write_cvat(path, images, meta=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<annotations><meta>{meta}</meta>{''.join(images)}</annotations>")
    return path


def write_coco(path, images, categories=("lesion",), **extra):
    """From each image's name to the side of the square of each of its labels."""
    annotations = [
        {"image_id": image, "category_id": categories.index(label), "segmentation": [np.ravel(square(side)).tolist()]}
        for image, sides in enumerate(images.values())
        for label, side in sides.items()
    ]
    document = {
        "images": [{"id": n, "file_name": name, "height": SIDE, "width": SIDE} for n, name in enumerate(images)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories)],
        "annotations": [{**annotation, **extra} for annotation in annotations],
    }
    return write_json(path, document)


def studio_region(side=None, label="lesion", kind="polygon", value=None, sized=True, **extra):
    value = {"points": (np.array(square(side)) * 100 / SIDE).tolist()} if value is None else value
    size = {"original_width": SIDE, "original_height": SIDE} if sized else {}
    return {"type": f"{kind}labels", "to_name": "image", "value": {**value, f"{kind}labels": [label]}, **size, **extra}


def studio_task(data, *results, first_user=1):
    """Each of the results is another user's."""
    annotations = [{"completed_by": user, "result": result} for user, result in enumerate(results, first_user)]
    return {"id": 1, "data": data if isinstance(data, dict) else {"image": data}, "annotations": annotations}


def areas(root, paths=None, **options):
    """The area of each mask, by its image, rater and structure."""
    return areas_in(raterseg.scan(paths or root, **options).data, root)


def areas_in(data, root):
    found = {}
    for case in data.cases:
        image = file_of(case.source).relative_to(root).as_posix() if case.has_image else case.name
        for annotation, masks in zip(case.annotations, data.read_masks(case), strict=True):
            for index, name in enumerate(data.structures.names):
                if annotation.structure in (None, index):
                    key = image, annotation.rater, name
                    found[key] = (
                        sorted([*np.ravel(found[key]), masks[index].sum()]) if key in found else masks[index].sum()
                    )
    return found
