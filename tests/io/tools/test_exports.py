"""The exports of annotation tools, and COCO as output."""

import json
import pickle

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.io.regions import Painted, Polygon
from raterseg.io.tools.coco import coco_objects
from raterseg.io.tools.coco import write_coco as export_coco
from tests.helpers import blobs, disc, noise, pixels, save, write_study

SHAPE = (12, 16)
TRIANGLE = [[1.5, 1.0], [14.2, 3.5], [6.0, 10.7]]
# Rows 1 and 2, columns 2 to 4; and row 8, columns 10 to 15. Both as Label Studio's own SDK packs them.
BRUSHES = [
    list(bytes.fromhex("00000300391bfe4700b7ff8cc02dfff026b000")),
    list(bytes.fromhex("00000300391bff022700c2fffafc00")),
]


@pytest.fixture
def folder(tmp_path):
    for number, name in enumerate("ab"):
        save(tmp_path / f"images/{name}.png", noise(number, SHAPE))
    return tmp_path


def inside(points, shape=SHAPE):
    centres = np.argwhere(np.ones(shape))[:, ::-1] + 0.5
    return Outline(points).contains_points(centres).reshape(shape)


def write_coco(path, segmentations, names=("a.png",), **extra):
    document = {
        "images": [{"id": n, "file_name": name, "height": 12, "width": 16} for n, name in enumerate(names)],
        "categories": [{"id": 7, "name": "lesion"}],
        "annotations": [{"image_id": 0, "category_id": 7, "segmentation": rings, **extra} for rings in segmentations],
    }
    path.write_text(json.dumps(document))
    return path


def write_cvat(path, marks, meta=""):
    path.parent.mkdir(exist_ok=True)
    image = f'<image id="0" name="a.png" width="16" height="12">{marks}</image>'
    path.write_text(f"<annotations><version>1.1</version><meta>{meta}</meta>{image}</annotations>")
    return path


def region(kind, label="lesion", **value):
    return {
        "type": f"{kind}labels",
        "original_width": 16,
        "original_height": 12,
        "value": {**value, f"{kind}labels": [label]},
    }


def write_label_studio(path, annotations, image="/data/upload/3/0f3a9c1e-a.png"):
    untouched = {"id": 2, "data": {"image": "b.png"}, "annotations": [], "predictions": [{"result": []}]}
    path.write_text(json.dumps([{"id": 1, "data": {"image": image}, "annotations": annotations}, untouched]))
    return path


def masks_of(paths, **options):
    data = pickle.loads(pickle.dumps(raterseg.scan(paths, **options).data))  # as for another process
    return data, data.read_masks(data.cases[0])


@pytest.mark.parametrize("seed", range(10))
def test_a_pixel_is_inside_if_its_centre_is(tmp_path, seed):
    points = np.random.default_rng(seed).uniform(-8, 40, (9, 2))
    assert np.array_equal(Painted(tmp_path, (30, 25), ((Polygon(points), True),)).render(), inside(points, (30, 25)))


def test_a_long_zigzag_is_filled_in_batches_alike(tmp_path, monkeypatch):
    outer, hole = np.random.default_rng(0).uniform(-8, 40, (2, 60, 2))
    monkeypatch.setattr("raterseg.io.regions._CROSSINGS_AT_ONCE", 50)
    filled = Painted(tmp_path, (30, 25), ((Polygon(outer, (hole,)), True),)).render()
    assert np.array_equal(filled, inside(outer, (30, 25)) ^ inside(hole, (30, 25)))


@pytest.mark.parametrize("points", [TRIANGLE, [[2.5, 1.5], [9.5, 1.5], [9.5, 8.5]], [[2, 1], [9, 1], [9, 7], [2, 7]]])
def test_one_polygon_is_one_mask_from_every_tool(folder, points):
    write_coco(folder / "ann.json", [[np.ravel(points).tolist()]])
    write_cvat(folder / "bob.xml", f'<polygon label="lesion" points="{";".join(f"{x},{y}" for x, y in points)}"/>')
    per_cent = (np.array(points) / (0.16, 0.12)).tolist()
    write_label_studio(folder / "cy.json", [{"completed_by": 1, "result": [region("polygon", points=per_cent)]}])
    data, masks = masks_of(folder)
    assert (data.raters, data.structures.names) == (["ann", "bob", "cy"], ("lesion",))
    assert (masks == masks[0]).all()
    x, y = np.transpose(points)
    assert masks[0].sum() == pytest.approx(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2, abs=4)


def test_an_ellipse_is_the_same_from_cvat_and_label_studio(folder):
    write_cvat(folder / "a.xml", '<ellipse label=" Lesion " cx="8" cy="6" rx="6.4" ry="2.4" rotation="30"/>')
    write_label_studio(
        folder / "b.json", [{"result": [region("ellipse", x=50, y=50, radiusX=40, radiusY=20, rotation=30)]}]
    )
    masks = masks_of(folder)[1][:, 0]
    assert np.array_equal(*masks)
    assert masks[0].sum() == pytest.approx(np.pi * 6.4 * 2.4, abs=3)
    assert masks[0, 8, 12] > masks[0, 3, 12]


@pytest.mark.parametrize("seed", range(5))
def test_coco_run_lengths_plain_and_compressed(folder, seed):
    mask = np.random.default_rng(seed).random(SHAPE) < (0.03, 0.3, 0.5, 0.9, 0.2)[seed]
    flat = np.concatenate([[False], mask.ravel("F")])
    plain = np.diff([0, *np.flatnonzero(flat[1:] != flat[:-1]), mask.size]).tolist()
    packed = coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    (folder / "dataset.toml").write_text("[masks]\ninvert = false")
    for name, counts in (("plain", plain), ("packed", packed)):
        write_coco(folder / f"{name}.json", [{"size": SHAPE, "counts": counts}])
    assert (masks_of(folder)[1] == mask).all()


def test_a_ring_of_two_points_is_skipped_with_a_warning(folder):
    path = write_coco(folder / "a.json", [[[1, 1, 5, 5], np.ravel(TRIANGLE).tolist()]])
    with pytest.warns(RatersegWarning, match=r"fewer than three points \(1\)"):
        assert (masks_of(path)[1] == inside(TRIANGLE)).all()


def test_an_unmarked_image_is_empty_or_absent_as_asked(folder):
    path = write_coco(folder / "a.json", [[np.ravel(TRIANGLE).tolist()]], names=("a.png", "b.png"))
    with pytest.raises(RatersegError, match="do not say whether anyone opened them"):
        masks_of(path)
    assert len(masks_of(path, skip_unmarked=True)[0]) == 1
    write_coco(path, [[np.ravel(TRIANGLE).tolist()]], names=("a.png", "b.png"), attributes={"annotator": "ann"})
    assert [mask.rater for mask in masks_of(path)[0].annotations] == ["ann"]


def test_a_cvat_mask_is_decoded_row_by_row_in_its_box(folder):
    mark = '<mask label="lesion" rle="1, 3, 2" left="5" top="7" width="3" height="2"/><tag label="good"/>'
    data, masks = masks_of(write_cvat(folder / "a.xml", mark, "<job><assignee>ann</assignee></job>"))
    assert np.argwhere(masks[0, 0]).tolist() == [[7, 6], [7, 7], [8, 5]]
    assert data.raters == ["ann"]


def test_cvat_background_erases_what_lies_behind_it(folder):
    hole = '<polygon label="background" points="4,4;6,4;6,6;4,6" z_order="1"/>'
    square = '<polygon label="lesion" points="2,2;8,2;8,8;2,8" z_order="0"/>'
    assert masks_of(write_cvat(folder / "a.xml", hole + square))[1].sum() == 36 - 4


def test_exports_in_a_folder_each_with_the_images_elsewhere(folder):
    mark, meta = (
        '<polygon label="lesion" points="2,2;8,2;8,8"/>',
        "<task><assignee><username>admin</username></assignee></task>",
    )
    exports = [write_cvat(folder / rater / "annotations.xml", mark, meta) for rater in ("ann", "bob")]
    assert masks_of(exports, images=folder / "images")[0].raters == ["ann", "bob"]
    with pytest.raises(RatersegError, match=r"its images \(a\.png\) are not in .*folder as images"):
        masks_of(exports[0])


@pytest.mark.parametrize(
    "image", ["/data/upload/3/0f3a9c1e-a.png", "/data/local-files/?d=x%2Fa.png", "s3://b/a.png?v=1"]
)
def test_label_studio_brushes_join_and_cancelled_work_is_no_mask(folder, image):
    strokes = [region("brush", format="rle", rle=rle) for rle in BRUSHES]
    annotations = [
        {"completed_by": {"id": 1, "email": "ann@example.org"}, "result": strokes},
        {"completed_by": 2, "was_cancelled": True, "result": strokes},
        {"completed_by": 3.0, "result": []},
    ]
    raterseg.scan(write_label_studio(folder / "a.json", annotations, image), folder / "manifest.csv")
    data = raterseg.load_dataset(folder)
    expected = np.zeros((2, 1, *SHAPE), bool)
    expected[0, 0, 1:3, 2:5] = expected[0, 0, 8, 10:] = True
    assert (len(data), data.raters) == (1, ["ann@example.org", "user-3"])
    assert np.array_equal(data.read_masks(data.cases[0]), expected)


def test_only_a_box_is_no_empty_mask(folder):
    drawn = [
        {"completed_by": 1, "result": [region("rectangle", x=1, y=1, width=9, height=9)]},
        {"completed_by": 2, "result": [region("brush", rle=BRUSHES[0])]},
    ]
    with pytest.warns(RatersegWarning, match=r"rectangle \(1\)"):
        assert masks_of(write_label_studio(folder / "a.json", drawn))[0].raters == ["user-2"]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: write_coco(path, [{"size": SHAPE, "counts": [5, 5]}]), "do not add up"),
        (lambda path: write_coco(path, [{"size": SHAPE, "counts": "55"}]), "do not add up"),
        (lambda path: write_coco(path, [[[1, 2, 3]]]), "an odd number of coordinates"),
        (lambda path: write_coco(path, [[[0] * 6]], image_id=9), "not under 'images'"),
        (lambda path: path.write_text('{"annotations": [{'), "cannot be read"),
        (lambda path: path.write_text('{"shapes": []}'), "not an export that raterseg knows"),
        (lambda path: write_label_studio(path, [{"result": [region("brush", rle=BRUSHES[0][:12])]}]), "cut short"),
        (lambda path: path.write_text("<annotations><meta/><track/></annotations>"), "CVAT for images"),
        (lambda path: path.write_text('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>'), "Forbidden"),
    ],
)
def test_a_broken_export_is_named(folder, write, message):
    write(folder / "a.json")
    with pytest.raises(RatersegError, match=rf"a\.json: .*{message}"):
        masks_of(folder / "a.json")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_any_masks_written_as_coco_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    masks = blobs(rng, 2) ^ (rng.random((2, 40, 56)) < 0.05 * (seed % 3))
    save(tmp_path / "x.jpg", noise(0, (40, 56)))
    export_coco(tmp_path / "coco.json", ("one", "two"), {"x.jpg": coco_objects(masks)})
    assert np.array_equal(masks_of(tmp_path)[1].any(axis=0), masks)
    theirs = COCO(tmp_path / "coco.json")
    decoded = np.any([theirs.annToMask(item) for item in theirs.anns.values() if item["category_id"] == 1], axis=0)
    assert np.mean(decoded != masks[0]) < 0.05
    # Label Studio's importer makes a region of each ring, and takes no RLE.
    assert all(len(item["segmentation"]) == 1 and not item["iscrowd"] for item in theirs.anns.values())


def test_fuse_and_predict_write_coco(cli, trained, synthetic, tmp_path):
    study = write_study(tmp_path / "in", [{"a": disc(6), "b": disc(9), "c": disc(12)}])
    assert cli("fuse", study, "-o", tmp_path / "fused", "--coco").code == 0
    assert (masks_of(tmp_path / "fused/coco.json", images=study / "images")[1] == disc(9)).all()
    assert "Drop --coco" in cli("fuse", study, "-o", tmp_path / "soft", "--coco", "--method", "mean").err
    assert cli("predict", trained("tab")[0], synthetic / "images/039.png", "-o", tmp_path / "out", "--coco").code == 0
    masks = masks_of(tmp_path / "out/tight/coco.json", images=synthetic / "images")[1]
    assert np.array_equal(255 * masks[0, 0], pixels(tmp_path / "out/tight/039.png"))
