"""In an export, only an opinion is a mask."""

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.exports import (
    SIDE,
    areas,
    as_base64,
    cvat_image,
    square,
    studio_region,
    studio_task,
    write_coco,
    write_cvat,
    write_images,
    write_json,
)
from tests.helpers import pixels

BOX = '<box label="{}" xtl="1" ytl="1" xbr="9" ybr="9"/>'
CUP = '<polygon label="cup" points="0,0;5,0;5,5;0,5"/>'


@pytest.fixture
def folder(tmp_path):
    write_images(tmp_path / "in", "a.png")
    return tmp_path / "in"


def studio_areas(folder, *results):
    write_json(folder / "a.json", [studio_task("a.png", *results)])
    return {(rater, label): area for (_, rater, label), area in areas(folder).items()}


def test_a_category_that_an_export_lacks_does_not_erase_the_others(folder):
    write_coco(folder / "ann.json", {"a.png": {"disc": 20, "cup": 10}}, ("disc", "cup"))
    write_coco(folder / "bob.json", {"a.png": {"disc": 20}}, ("disc",))
    with pytest.warns(RatersegWarning, match=r"bob\.json lacks cup"):
        raterseg.fuse(raterseg.scan(folder).data, folder.parent / "out")
    assert np.count_nonzero(pixels(folder.parent / "out/cup/a.png")) == 100


def test_a_label_is_empty_only_where_cvat_offered_it_and_nothing_of_it_was_skipped(folder):
    def meta(*names):
        return f"<task><labels>{''.join(f'<label><name>{name}</name></label>' for name in names)}</labels></task>"

    write_cvat(folder / "ann.xml", [cvat_image("a.png", 10, CUP + BOX.format("cup"))], meta("lesion", "cup"))
    write_cvat(folder / "bob.xml", [cvat_image("a.png", 10, BOX.format("cup"))], meta("lesion", "cup"))
    write_cvat(folder / "cy.xml", [cvat_image("a.png", 10)], meta("lesion"))
    write_cvat(folder / "dee.xml", [cvat_image("a.png", 10)], meta("lesion", "cup"))
    with pytest.warns(RatersegWarning, match=r"box \(2\)"):
        found = areas(folder)
    assert {rater: area for (_, rater, label), area in found.items() if label == "cup"} == {"ann": 25, "dee": 0}


def test_an_export_with_only_boxes_is_told_to_have_outlines(folder):
    write_cvat(folder / "a.xml", [cvat_image("a.png", 0, BOX.format("lesion"))])
    with pytest.raises(RatersegError, match=r"a\.xml: has only boxes, and raterseg needs outlines"):
        raterseg.scan(folder)


def test_regions_without_a_size_take_their_images(folder):
    ellipse = {"x": 50, "y": 50, "radiusX": 40, "radiusY": 10, "rotation": 30}
    # Rows 1 and 2, columns 2 to 4 of 16×12 pixels.
    brush = {"rle": list(bytes.fromhex("00000300391bfe4700b7ff8cc02dfff026b000"))}
    unsized = [studio_region(10, sized=False)], [studio_region(kind="ellipse", value=ellipse, sized=False)]
    found = studio_areas(folder, *unsized, [studio_region(10, original_width=1, original_height=1)])
    assert list(found.values()) == [100, pytest.approx(np.pi * 16 * 4, abs=4), 100]
    with pytest.raises(RatersegError, match="a brush region is not of its image's size"):
        studio_areas(folder, [studio_region(kind="brush", value=brush, sized=False)])


def vertices(points, **extra):
    return [
        {"id": str(n), "prevPointId": str(n - 1) if n else None, "x": x, "y": y, **extra}
        for n, (x, y) in enumerate(points)
    ]


def test_bitmasks_and_closed_vectors_are_filled(folder):
    black = np.zeros((SIDE, SIDE, 4), np.uint8)
    black[20:, 20:, 3] = 255
    bitmask = studio_region(kind="bitmask", value={"imageDataURL": f"data:image/png;base64,{as_base64(black)}"})
    shuffled = [vertices(square(50, 50))[index] for index in (2, 0, 1, 3)]
    vector = studio_region(kind="vector", value={"vertices": shuffled, "closed": True})
    line = studio_region(kind="vector", value={"vertices": shuffled, "closed": False})
    with pytest.warns(RatersegWarning, match=r"open vector \(1\)"):
        found = studio_areas(folder, [bitmask], [vector], [studio_region(10), bitmask], [line])
    assert found == {("user-1", "lesion"): 400, ("user-2", "lesion"): 400, ("user-3", "lesion"): 500}


def test_four_bezier_curves_make_a_circle(folder):
    def point(number):
        return {"x": 50 + number.real, "y": 50 + number.imag}

    handle = 4 * (np.sqrt(2) - 1) / 3
    ring = [40 * 1j**turn for turn in range(4)]
    curved = [
        vertex | point(at) | {f"controlPoint{n}": point(at * (1 + way * handle)) for n, way in ((1, -1j), (2, 1j))}
        for vertex, at in zip(vertices(square(1), isBezier=True), ring, strict=True)
    ]
    circle = studio_region(kind="ellipse", value={"x": 50, "y": 50, "radiusX": 40, "radiusY": 40})
    found = studio_areas(folder, [studio_region(kind="vector", value={"vertices": curved, "closed": True})], [circle])
    assert found["user-1", "lesion"] == pytest.approx(found["user-2", "lesion"], abs=8)


def test_a_mask_with_a_part_that_cannot_be_read_is_absent(folder):
    whole_image = {"type": "choices", "to_name": "image", "value": {"choices": ["blurred"]}}
    partial = [studio_region(10), studio_region(kind="lasso", value={"path": "M0 0"}), studio_region(20, "cup")]
    with pytest.warns(RatersegWarning, match=r"lasso \(1\)"):
        found = studio_areas(folder, partial, [whole_image, {"type": "relation"}, studio_region(10)])
    assert found == {("user-1", "cup"): 400, ("user-2", "lesion"): 100, ("user-2", "cup"): 0}


def test_skip_bad_covers_a_broken_export(folder):
    write_coco(folder / "ann.json", {"a.png": {"lesion": 10}})
    (folder / "bob.json").write_text((folder / "ann.json").read_text()[:-9])
    with pytest.raises(RatersegError, match=r"(?s)bob\.json: this annotation export cannot be read.*skip.bad"):
        raterseg.load_dataset(folder)
    with pytest.warns(RatersegWarning, match=r"(?s)Skipped.*bob\.json"):
        assert areas(folder, skip_bad=True) == {("a.png", "ann", "lesion"): 100}


def write_labelme(path, *shapes):
    return write_json(path, {"imagePath": "../a.png", "imageHeight": SIDE, "imageWidth": SIDE, "shapes": list(shapes)})


def test_labelmes_ignored_pixels_are_nobodys_opinion_until_a_later_shape_covers_them(folder):
    lesion, island = ({"label": "lesion", "points": square(side)} for side in (20, 4))
    write_labelme(folder / "ann/a.json", lesion)
    write_labelme(folder / "bob/a.json", lesion, {"label": "__ignore__", "points": square(10)}, island)
    data = raterseg.scan(folder).data
    assert areas(folder) == {("a.png", "ann", "lesion"): 400, ("a.png", "bob", "lesion"): 400 - 100 + 16}
    assert raterseg.audit_dataset(data).structures["lesion"].agreement.mean_pairwise_dice.value == 1


def test_the_corner_of_a_labelme_mask_is_rounded(folder):
    for rater, corner in (("ann", [11, 6]), ("bob", [10.9, 5.9])):
        mask = {"shape_type": "mask", "mask": as_base64(np.ones((4, 4), np.uint8)), "points": [corner, corner]}
        write_labelme(folder / f"{rater}/a.json", {"label": "lesion", **mask})
    assert np.array_equal(*raterseg.scan(folder).data[0].masks)


def test_a_class_that_qupath_ignores_is_no_structure(folder):
    outline = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [square(10)]}}
    classes = [{"name": "Tumor"}, {"name": "Ignore*"}, {"names": ["Region*", "Left"]}]
    write_json(folder / "a.geojson", [{**outline, "properties": {"classification": each}} for each in classes])
    with pytest.warns(RatersegWarning, match=r"Ignore\*, a class that QuPath ignores"):
        assert areas(folder) == {("a.png", None, "Tumor"): 100}
