"""Folders beside one another may be raters, or other patients, or a tool's by-products."""

import numpy as np
import pytest
import SimpleITK
from rt_utils import RTStructBuilder

import raterseg
from raterseg import RatersegError
from raterseg.discovery.detect import find_layout
from tests.exports import SIDE, areas, square, write_images, write_json
from tests.helpers import save
from tests.volumes import save_series

CT = np.random.default_rng(0).integers(0, 900, (4, 20, 20)).astype(np.int16)


def write_masks(folder, *names, side=10):
    for name in names:
        save(folder / name, np.pad(np.full((side, side), 255, np.uint8), (0, SIDE - side)))


@pytest.mark.parametrize(
    ("image", "mask", "stray", "patterns"),
    [
        ("images/north/1.png", "masks/north/1.png", "masks/south/1.png", ()),
        ("images/north/1.png", "masks/north/1.png", "masks/south/1.png", "masks/{site}/{case}.png"),
        ("0522c01/img/1.png", "0522c01/masks/1.png", "0522c02/masks/1.png", ()),
        ("id7/ct.png", "id7/mask.png", "id8/mask.png", ()),
    ],
)
def test_masks_whose_images_are_missing_do_not_go_to_the_next_folders(tmp_path, image, mask, stray, patterns):
    write_images(tmp_path, image)
    write_masks(tmp_path, mask)
    write_masks(tmp_path, stray, side=20)
    assert areas(tmp_path, patterns=patterns) == {(image, None, "foreground"): 100}


def test_only_one_raters_folder_has_the_images(tmp_path):
    write_images(tmp_path, "ann/1.png")
    for rater, side in (("ann", 10), ("bob", 20)):
        shapes = [{"label": "lesion", "points": square(side)}]
        write_json(tmp_path / f"{rater}/1.json", {"imagePath": "1.png", "shapes": shapes})
    with pytest.raises(RatersegError, match=r"bob/1\.json has no image in its own folder") as question:
        areas(tmp_path)
    both, one = (areas(tmp_path, patterns=option.patterns) for option in question.value.options)
    assert both == {("ann/1.png", "ann", "lesion"): 100, ("ann/1.png", "bob", "lesion"): 400}
    assert list(one.values()) == [100]


def test_each_raters_voc_export_has_a_copy_of_the_images_and_each_mask_twice(tmp_path):
    for rater, side in (("ann", 10), ("bob", 20)):
        write_images(tmp_path / rater / "JPEGImages", "a.png", "b.png")
        write_images(tmp_path / rater / "SegmentationClassVisualization", "a.png", "b.png")
        write_masks(tmp_path / rater / "SegmentationClass", "a.png", "b.png", side=side)
        write_masks(tmp_path / rater / "SegmentationObject", "a.png", "b.png", side=5)
    assert areas(tmp_path) == {
        (f"ann/JPEGImages/{name}.png", rater, "foreground"): area
        for name in "ab"
        for rater, area in (("ann", 100), ("bob", 400))
    }


@pytest.mark.parametrize(("folders", "seed"), [(("train", "test"), 1), (("patient1", "patient2"), 1), ("ab", 9)])
def test_namesakes_stay_apart_in_splits_and_patients_or_if_one_differs(tmp_path, folders, seed):
    for folder in folders:
        write_images(tmp_path / folder / "images", "1.png", "2.png")
        write_masks(tmp_path / folder / "masks", "1.png", "2.png")
    write_images(tmp_path / folders[1] / "images", "2.png", seed=seed)
    layout = find_layout([tmp_path])
    assert (len({row.image for row in layout.rows}), {row.rater for row in layout.rows}) == (4, {None})


def test_qupaths_name_for_a_series_of_a_file(tmp_path):
    write_images(tmp_path, "s1.ome.tif", "s10.ome.tif")
    for name, side in (("s1.ome.tif", 10), ("s10.ome.tif - Series 1", 20)):
        write_json(tmp_path / f"{name}.geojson", {"type": "Polygon", "coordinates": [square(side)]})
    assert areas(tmp_path) == {("s1.ome.tif", None, "unclassified"): 100, ("s10.ome.tif", None, "unclassified"): 400}


def test_a_rater_that_is_joined_to_the_structures_name(tmp_path):
    write_images(tmp_path, "case1/eye.png")
    for rater in ("ObsA", "ObsB"):
        write_masks(tmp_path, f"case1/disc{rater}.png", side=20)
        write_masks(tmp_path, f"case1/cup{rater}.png")
    data = raterseg.scan(tmp_path).data
    assert (data.raters, data.structures.names) == (["ObsA", "ObsB"], ("cup", "disc"))


def write_nrrd(path, voxels, spacing, origin=(0, 0, 0), **fields):
    image = SimpleITK.GetImageFromArray(voxels)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    for key, value in fields.items():
        image.SetMetaData(key, value)
    SimpleITK.WriteImage(image, path)


def test_a_slicer_file_finds_the_image_whose_voxels_it_lies_on(tmp_path):
    write_nrrd(tmp_path / "ct.nrrd", CT, (1, 1, 2))
    write_nrrd(tmp_path / "mr.nrrd", CT, (0.7, 0.7, 3))
    segment = {"Segment0_ID": "1", "Segment0_Name": "liver", "Segment0_LabelValue": "1", "Segment0_Layer": "0"}
    for rater, side in (("ann", 3), ("bob", 4)):
        write_nrrd(
            tmp_path / f"{rater}.seg.nrrd", np.ones((2, side, side), np.uint8), (0.7, 0.7, 3), (7, 7, 3), **segment
        )
    assert areas(tmp_path) == {("mr.nrrd", "ann", "liver"): 18, ("mr.nrrd", "bob", "liver"): 32}


def write_structure_set(path, series, *names):
    structures = RTStructBuilder.create_new(str(series))
    for name in names:
        structures.add_roi(np.pad(np.ones((8, 8, 4), bool), [(6, 6), (6, 6), (0, 0)]), name=name)
    path.parent.mkdir(parents=True, exist_ok=True)
    structures.ds.save_as(path)


@pytest.fixture
def two_patients(tmp_path):
    for number in (1, 2):
        save_series(tmp_path / f"series{number}", CT + number, PatientID=f"id{number}", PixelSpacing=[1, 1])
    return tmp_path


def test_a_structure_set_does_not_go_to_another_patients_series_by_its_path(two_patients):
    write_structure_set(two_patients / "series1_ann.dcm", two_patients / "series1", "GTV")
    write_structure_set(two_patients / "series1_bob.dcm", two_patients / "series2", "GTV")
    (two_patients / "series2").rename(two_patients / ".gone")
    result = raterseg.scan(two_patients)
    assert len(result.data.annotations) == 1
    assert "not here" in result.unplaced["series1_bob.dcm"]


@pytest.mark.parametrize(
    "files",
    [{"RS.1.2.840.{n}.5.dcm": ("GTV_obsA", "GTV_obsB")}, {"obsA/RS{n}1.dcm": ["GTV"], "obsB/RS{n}2.dcm": ["GTV"]}],
)
def test_structure_sets_without_images_are_cases_by_their_patients(two_patients, files):
    for number in (1, 2):
        for name, rois in files.items():
            write_structure_set(two_patients / "rs" / name.format(n=number), two_patients / f"series{number}", *rois)
    data = raterseg.scan(two_patients / "rs").data
    assert [[mask.rater for mask in case.annotations] for case in data.cases] == [["obsA", "obsB"]] * 2
    assert not any("id" in case.name for case in data.cases)


def test_people_who_are_each_user_1_of_their_own_label_studio(tmp_path):
    write_masks(tmp_path, "ann/task-1-annotation-1-by-1-tag-Tumor-0.png")
    for piece, side in enumerate((5, 20)):
        write_masks(tmp_path, f"bob/task-1-annotation-1-by-1-tag-Tumor-{piece}.png", side=side)
    assert areas(tmp_path) == {("task-1", "ann", "Tumor"): 100, ("task-1", "bob", "Tumor"): 400}
