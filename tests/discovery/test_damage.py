"""One damaged entry of an export is an error, and `skip_bad` leaves out no more than that entry."""

import json

import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.exports import (
    areas,
    cvat_image,
    square,
    studio_region,
    studio_task,
    write_coco,
    write_cvat,
    write_images,
    write_json,
)


def coco(annotation=None, image=None):
    def write(folder):
        path = write_coco(folder / "export.json", {"a.png": {"lesion": 10}, "b.png": {"lesion": 20}})
        document = json.loads(path.read_text())
        document["annotations"].append(document["annotations"][1] | (annotation or {}))
        document["images"][1] |= image or {}
        write_json(path, document)

    return write


def cvat(marks):
    return lambda folder: write_cvat(folder / "export.xml", [cvat_image("a.png", 10), cvat_image("b.png", 20, marks)])


def studio(data, region):
    tasks = [studio_task("a.png", [studio_region(10)]), studio_task(data, [studio_region(20), region])]
    return lambda folder: write_json(folder / "export.json", tasks)


def qupath_of_a_larger_image(folder):
    write_json(folder / "a.geojson", {"type": "Polygon", "coordinates": [square(10)]})
    write_json(folder / "b.geojson", {"type": "Polygon", "coordinates": [square(100, 30)]})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (coco({"category_id": 7}), "on b.png cannot be read: .*category 7"),
        (coco({"segmentation": {"size": [40, 40], "counts": [3]}}), "on b.png .*do not add up"),
        (coco(image={"file_name": None}), "has no 'file_name'"),
        (coco(image={"height": -5}), "the size 40×-5"),
        (cvat('<ellipse label="lesion" cx="1"/>'), "on b.png .*'cy' is missing"),
        (cvat('<polygon label="lesion" points="1,1;2,nan;3,1"/>'), "on b.png .*no number"),
        (studio("b.png", studio_region(kind="brush", value={"rle": [0, 1]})), "by user-1 on b.png .*cut short"),
        (studio({"text": "no picture"}, studio_region(5)), "names no image file"),
        (qupath_of_a_larger_image, "b.geojson: has outlines beyond b.png"),
    ],
)
def test_the_rest_of_the_export_is_read(tmp_path, write, message):
    write_images(tmp_path, "a.png", "b.png")
    write(tmp_path)
    with pytest.raises(RatersegError, match=message):
        raterseg.scan(tmp_path)
    with pytest.warns(RatersegWarning, match=message):
        assert {image: area for (image, _, _), area in areas(tmp_path, skip_bad=True).items()} == {"a.png": 100}
