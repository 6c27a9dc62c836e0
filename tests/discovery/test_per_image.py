"""LabelMe's and QuPath's files, of which there is one for each image."""

import base64

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.exports import SIDE, areas, areas_in, as_base64, square, write_coco, write_images, write_json
from tests.helpers import disc, grey, noise, save


def shape(points, kind="polygon", label="lesion", **extra):
    return {"label": label, "points": points, "shape_type": kind, **extra}


def write_labelme(path, image, *shapes, data=None):
    document = {"shapes": shapes, "imagePath": image, "imageData": data, "imageHeight": SIDE, "imageWidth": SIDE}
    return write_json(path, document)


def feature(coordinates, kind="Polygon", **properties):
    properties = {"objectType": "annotation", "classification": {"name": "lesion"}, **properties}
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def write_qupath(path, *features):
    return write_json(path, {"type": "FeatureCollection", "features": features})


def by_label(folder):
    return {label: area for (_, _, label), area in areas(folder).items()}


@pytest.mark.parametrize("tool", ["LabelMe", "QuPath"])
@pytest.mark.parametrize(
    ("image", "export"),
    [
        ("images/{case}.png", "{rater}/{case}"),
        ("images/{case}.png", "annotations/{rater}/{case}.png"),
        ("{case}.png", "{case}_{rater}"),
        ("{rater}/{case}.png", "{rater}/{case}"),
        ("{rater}/patient{case}/0.png", "{rater}/patient{case}/0"),
        ("case{case}/image.png", "case{case}/{rater}"),
    ],
)
def test_the_path_tells_the_rater(tmp_path, tool, image, export):
    expected = {}
    for case in (1, 2):
        for rater, side in (("ann", 4 * case), ("bob", 10 * case)):
            [picture] = write_images(tmp_path, image.format(case=case, rater=rater), seed=case)
            stem = export.format(case=case, rater=rater)
            if tool == "QuPath":
                write_qupath(tmp_path / f"{stem}.geojson", feature([square(side)]))
            else:
                written = "..\\" * stem.count("/") + str(picture.relative_to(tmp_path)).replace("/", "\\")
                write_labelme(tmp_path / f"{stem}.json", written, shape(square(side)))
            expected[image.format(case=case, rater="ann"), rater, "lesion"] = side**2
    raterseg.scan(tmp_path, tmp_path / "manifest.csv")
    assert areas(tmp_path) == areas_in(raterseg.load_dataset(tmp_path), tmp_path) == expected


def test_one_polygon_is_one_mask_from_these_tools_too(tmp_path):
    triangle = [[1.5, 1.0], [34.2, 3.5], [6.0, 30.7]]
    write_images(tmp_path, "images/a.png")
    write_coco(tmp_path / "ann.json", {"a.png": {"lesion": 1}})
    (tmp_path / "ann.json").write_text(
        (tmp_path / "ann.json").read_text().replace("0, 0, 1, 0, 1, 1, 0, 1", str(np.ravel(triangle).tolist())[1:-1])
    )
    write_labelme(tmp_path / "bob/a.json", "a.png", shape(triangle))
    write_qupath(tmp_path / "cy/a.geojson", feature([[*triangle, triangle[0]]]))
    data = raterseg.scan(tmp_path).data
    masks = data.read_masks(data.cases[0])
    assert (data.raters, (masks == masks[0]).all(), masks.any()) == (["ann", "bob", "cy"], True, True)


def test_labelmes_shapes(tmp_path):
    write_images(tmp_path, "a.png")
    patch = np.eye(3, 4, dtype=np.uint8)
    shapes = [
        shape(square(10), label="ring"),
        shape(square(4, 2), label="_background_"),
        shape([[30, 25], [20, 20]], "rectangle", "box"),
        shape([[20, 20], [26, 28]], "circle", "circle"),
        shape([[37.0, 5.0], [40.0, 7.0]], "mask", "patch", mask=as_base64(patch)),
        shape([[1, 1], [5, 5]], "line", "axis"),
    ]
    write_labelme(tmp_path / "a.json", "a.png", *shapes)
    with pytest.warns(RatersegWarning, match=r"line \(1\)"):
        data = raterseg.scan(tmp_path).data
    masks = dict(zip(data.structures.names, data.read_masks(data.cases[0]).any(axis=0), strict=True))
    assert np.argwhere(masks.pop("patch")).tolist() == [[5, 37], [6, 38], [7, 39]]
    assert {name: mask.sum() for name, mask in masks.items()} == {"ring": 84, "box": 50, "circle": 316}


def test_the_copy_in_a_labelme_file_stands_in_for_the_image_and_tells_a_renamed_one(tmp_path):
    pictures = [noise(seed, (SIDE, SIDE)) for seed in (0, 1)]
    for rater in ("ann", "bob"):
        for number, picture in enumerate(pictures):
            write_labelme(tmp_path / f"{rater}/{number}.json", "x.png", shape(square(10)), data=as_base64(picture))
    raterseg.scan(tmp_path, tmp_path / ".out/manifest.csv")
    data = raterseg.load_dataset(tmp_path / ".out")
    assert (data.raters, [len(case.annotations) for case in data.cases]) == (["ann", "bob"], [2, 2])
    assert {data.read_image(case).values.tobytes() for case in data.cases} == {p.tobytes() for p in pictures}

    first, _ = write_images(tmp_path / ".renamed", "1.png", "2.png")
    copy = base64.b64encode(first.read_bytes()).decode()
    write_labelme(first.with_suffix(".json"), "2.png", shape(square(10)), data=copy)
    assert areas(first.parent) == {("1.png", None, "lesion"): 100}


def test_a_labelme_file_does_not_go_to_another_patients_image(tmp_path):
    write_images(tmp_path, "patient1/0.png")
    for number in (1, 2):
        write_labelme(tmp_path / f"patient{number}/0.json", "0.png", shape(square(10 * number)))
    result = raterseg.scan(tmp_path)
    assert areas_in(result.data, tmp_path) == {("patient1/0.png", None, "lesion"): 100}
    assert result.unplaced == {"patient2/0.json": "its image 0.png is not found"}


def test_qupaths_holes_multipolygons_and_classes(tmp_path):
    write_images(tmp_path, "a.tif")
    island = feature([square(2, 4)], classification={"name": "Tumor", "colorRGB": -3670016})
    parent = feature([square(10), square(6, 2)], classification={"name": "Tumor"}, childObjects=[island])
    parts = [[square(4, 20), square(2, 21)], [[[*point, 0] for point in square(3, 30)]]]
    features = [
        feature(parts, "MultiPolygon", classification={"names": ["Stroma", "Positive"]}),
        feature([square(5)], classification=None),
        feature([square(30)], objectType="cell", classification={"name": "Tumor"}),
        feature([3, 3], "Point"),
    ]
    write_json(tmp_path / "a.geojson", [parent, *features])
    with pytest.warns(RatersegWarning, match=r"detection \(1\), point \(1\)"):
        assert by_label(tmp_path) == {"Tumor": 100 - 36 + 4, "Stroma: Positive": 12 + 9, "unclassified": 25}
    write_json(tmp_path / "a.geojson", feature([square(5)]))
    assert by_label(tmp_path) == {"lesion": 25}


def test_a_file_without_objects_is_empty_or_absent_as_asked(tmp_path):
    write_images(tmp_path, "1.png", "2.png")
    write_qupath(tmp_path / "1.geojson", feature([square(5)]))
    write_json(tmp_path / "2.geojson", [])
    with pytest.raises(RatersegError, match=r'(?s)2\.png in 2\.geojson.*unmarked = "empty".*unmarked = "absent"'):
        raterseg.scan(tmp_path)
    assert list(areas(tmp_path, skip_unmarked=True).values()) == [25]
    for answer, expected in (("empty", [25, 0]), ("absent", [25])):
        (tmp_path / "dataset.toml").write_text(f'[masks]\nunmarked = "{answer}"')
        assert list(areas(tmp_path).values()) == expected


def test_a_pattern_fits_exports_too(tmp_path):
    write_images(tmp_path, "1.png", "2.png")
    for rater, case in np.ndindex(2, 2):
        write_qupath(tmp_path / f"{rater + 1}/{case + 1}.geojson", feature([square(10 * rater + case + 1)]))
    with pytest.raises(RatersegError, match=r"\{case\}\.geojson"):
        raterseg.scan(tmp_path)
    found = areas(tmp_path, patterns="{rater}/{case}.geojson")
    assert (len(found), found["1.png", "2", "lesion"]) == (4, 121)


def test_converted_masks_and_coco_files_are_read_instead_of_their_sources(tmp_path):
    write_images(tmp_path, "images/a.png")
    write_labelme(tmp_path / "images/a.json", "a.png", shape(square(10)))
    mask = disc(8, shape=(SIDE, SIDE))
    save(tmp_path / "masks/a.png", grey(mask))
    assert list(areas(tmp_path).values()) == [mask.sum()]
    write_coco(tmp_path / "all.json", {"a.png": {"lesion": 20}})
    result = raterseg.scan(tmp_path)
    assert list(areas_in(result.data, tmp_path).values()) == [400]
    assert "source of the COCO export" in result.unplaced["images/a.json"]


@pytest.mark.parametrize("with_originals", [False, True])
def test_labelmes_converted_folders(tmp_path, with_originals):
    for case in (1, 2):
        write_images(tmp_path, *[f"images/{case}.png"] * with_originals, seed=case)
        for rater in ("ann", "bob"):
            write_images(tmp_path / f"{rater}/{case}_json", "img.png", "label_viz.png", seed=case)
            save(tmp_path / f"{rater}/{case}_json/label.png", grey(disc(shape=(SIDE, SIDE))))
    data = raterseg.scan(tmp_path).data
    assert (data.raters, [len(case.annotations) for case in data.cases]) == (["ann", "bob"], [2, 2])
    assert all(case.source.parent.name == "images" for case in data.cases) == with_originals


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_text(""), "cannot be read"),
        (lambda path: write_qupath(path, feature([[[0, 0], [1, "x"], [2, 2]]])), "QuPath export cannot be read"),
        (lambda path: write_qupath(path, {"type": "Polygon", "coordinates": [], "plane": {"z": 3}}), "z-slice"),
        (lambda path: write_labelme(path, "2.png", {"label": "x"}), "'points' is missing"),
        (lambda path: write_labelme(path, "2.png", shape([[0, 0], [1, 1]], "mask", mask="AAAA")), "no readable PNG"),
    ],
)
def test_a_broken_file_is_named_and_can_be_skipped(tmp_path, write, message):
    write_images(tmp_path, "1.png", "2.png")
    write_qupath(tmp_path / "1.geojson", feature([square(5)]))
    write(tmp_path / "2.geojson")
    with pytest.raises(RatersegError, match=rf"2\.geojson.*{message}"):
        raterseg.scan(tmp_path)
    with pytest.warns(RatersegWarning, match="Skipped"):
        assert list(areas(tmp_path, skip_bad=True).values()) == [25]
