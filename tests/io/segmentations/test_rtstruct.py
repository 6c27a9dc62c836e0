"""Contours as planning systems write them."""

import numpy as np
import pydicom
import pytest
from rt_utils import RTStructBuilder
from skimage.measure import points_in_poly

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.io.on_grid import OnGrid, read_volume
from raterseg.io.segmentations.predictions import read_named_masks
from tests.helpers import noise
from tests.volumes import (
    POSES,
    SHAPE,
    assert_opinions,
    ball,
    box,
    item,
    opinions,
    pair_manifest,
    ring,
    save_dicom,
    save_posed_series,
    save_series,
    structure_set,
)

CT = noise(0, SHAPE).astype(np.int16)
OUTER, INNER, ISLAND = (2, 3, 16, 20), (5, 6, 13, 15), (7, 8, 10, 11)
GTV = {"GTV": [(2, ring(*OUTER))]}


@pytest.fixture
def slices(tmp_path):
    return save_series(tmp_path / "ct", CT)


def filled(folder, file, name="GTV"):
    return read_named_masks(save_dicom(folder / "rs.dcm", file), read_volume(folder / "ct").grid, [name])[0]


@pytest.mark.parametrize("pose", POSES)
def test_a_voxel_is_inside_if_its_centre_is(tmp_path, pose):
    slices, rng = save_posed_series(tmp_path / "ct", CT, pose), np.random.default_rng(0)
    stars = 10 + rng.uniform(2, 9, (3, 15)) * np.exp(2j * np.pi * np.arange(15) / 15) + 11j
    rings = dict(zip((0, 1, 4), np.stack([stars.real, stars.imag], axis=-1), strict=True))
    found, centres = filled(tmp_path, structure_set(slices, {"GTV": rings.items()})), np.argwhere(CT[0] >= 0)
    for index, plane in enumerate(found):
        expected = points_in_poly(centres, rings[index]) if index in rings else False
        assert np.count_nonzero(plane.ravel() != expected) <= (index in rings)  # coordinates have two decimals


def keyhole(width):
    inner = ring(*INNER)[::-1]
    return np.vstack([ring(*OUTER), [[8.5 + width, 2.5], [8.5 + width, 5.5]], inner, [[8.5, 5.5], [8.5, 2.5]]])


@pytest.mark.parametrize(
    ("kind", "rings"),
    [
        ("CLOSED_PLANAR", [ring(*OUTER), ring(*INNER)]),
        ("CLOSED_PLANAR", [ring(*INNER)[::-1], ring(*OUTER)]),
        ("CLOSED_PLANAR", [ring(*OUTER), ring(*INNER), ring(*OUTER), ring(*INNER)]),
        ("CLOSED_PLANAR", [np.vstack([part, part[:1]]) for part in (ring(*OUTER), ring(*INNER))]),
        ("CLOSED_PLANAR", [keyhole(0)]),
        ("CLOSED_PLANAR", [keyhole(0.1)]),
        ("CLOSEDPLANAR_XOR", [ring(*INNER), ring(*OUTER)]),
    ],
    ids=["nested", "reversed", "written-twice", "first-point-again", "keyhole", "wide-keyhole", "xor"],
)
def test_a_hole_and_an_island_in_it(tmp_path, slices, kind, rings):
    file = structure_set(slices, {"GTV": [(2, part) for part in (ring(*ISLAND), *rings)]}, kind)
    assert np.array_equal(filled(tmp_path, file), box(2, *OUTER) & ~box(2, *INNER) | box(2, *ISLAND))


@pytest.mark.parametrize(("kind", "join"), [("CLOSED_PLANAR", np.logical_or), ("CLOSEDPLANAR_XOR", np.logical_xor)])
def test_contours_that_only_overlap(tmp_path, slices, kind, join):
    file = structure_set(slices, {"GTV": [(1, ring(2, 2, 9, 9)), (1, ring(6, 6, 14, 14))]}, kind)
    assert np.array_equal(filled(tmp_path, file), join(box(1, 2, 2, 9, 9), box(1, 6, 6, 14, 14)))


def test_what_rt_utils_wrote_gives_its_mask(tmp_path):
    shape = (6, 24, 24)
    save_series(tmp_path / "ct", noise(0, shape).astype(np.int16), PixelSpacing=[0.7, 0.7])
    mask = ball(8, shape) & ~ball(4, shape) | ball(1.5, shape)
    theirs = RTStructBuilder.create_new(str(tmp_path / "ct"))
    theirs.add_roi(np.moveaxis(mask, 0, -1), name="GTV")
    assert np.array_equal(filled(tmp_path, theirs.ds), mask)


def test_references_to_the_wrong_slices_do_no_harm(tmp_path, slices):
    file = structure_set(slices, {"GTV": [(1, ring(*OUTER)), (2, ring(*INNER))]})
    for contour, uid in zip(file.ROIContourSequence[0].ContourSequence, (slices[5].SOPInstanceUID, "1.2"), strict=True):
        contour.ContourImageSequence = [item(ReferencedSOPInstanceUID=uid)]
    assert np.array_equal(filled(tmp_path, file), box(1, *OUTER) | box(2, *INNER))


def test_a_file_without_a_preamble_or_a_suffix(tmp_path, slices):
    structure_set(slices, GTV).save_as(tmp_path / "RS", implicit_vr=True)
    assert_opinions(tmp_path, {(None, "GTV"): box(2, *OUTER)})


def test_points_are_passed_over_and_a_blank_roi_has_no_vote(tmp_path, slices):
    file = structure_set(slices, {**GTV, "CTV": [], "Isocentre": [(2, np.ones((1, 2)))]})
    file.ROIContourSequence[0].ContourSequence[0].ContourGeometricType = "POINT"
    save_dicom(tmp_path / "rs.dcm", file)
    with pytest.warns(RatersegWarning, match="CTV in rs.dcm.*empty_rois = true"):
        assert list(opinions(tmp_path)) == [(None, "GTV")]
    (tmp_path / "dataset.toml").write_text("[masks]\nempty_rois = true")
    assert not opinions(tmp_path)[None, "CTV"].any()


def test_contours_beyond_the_image_are_cut_with_a_warning(tmp_path, slices):
    longer = save_series(tmp_path / ".long", np.tile(CT, (2, 1, 1)), FrameOfReferenceUID=slices[0].FrameOfReferenceUID)
    save_dicom(tmp_path / "rs.dcm", structure_set(longer, {"GTV": [(n, ring(-3, 5, 4, 40)) for n in (5, 6, 7)]}))
    with pytest.warns(RatersegWarning, match="beyond the image"):
        assert_opinions(tmp_path, {(None, "GTV"): box(5, 0, 5, 4, 24)})
    save_dicom(tmp_path / "rs.dcm", structure_set(longer, {"GTV": [(9, ring(*OUTER))]}))
    with pytest.raises(RatersegError, match=r"rs\.dcm: all its contours lie outside its image"):
        raterseg.scan(tmp_path)


def test_contours_of_other_slices_are_resampled_only_on_request(tmp_path, slices):
    positions = [[-9, 4, z] for z in (-29, -25)]
    thick = save_series(tmp_path / ".thick", CT[:2], positions, FrameOfReferenceUID=slices[0].FrameOfReferenceUID)
    save_dicom(tmp_path / "rs.dcm", structure_set(thick, {"GTV": [(0, ring(*OUTER)), (1, ring(*INNER))]}))
    with pytest.raises(RatersegError, match="resize_masks=True"):
        raterseg.scan(tmp_path)
    expected = box([0, 1], *OUTER) | box([2, 3], *INNER)
    assert_opinions(raterseg.scan(tmp_path, resize_masks=True).data, {(None, "GTV"): expected})


@pytest.mark.parametrize("kind", ["INTERPOLATED_PLANAR", "CLOSED_NONPLANAR"])
def test_no_closed_contour_is_dropped_for_its_type(tmp_path, slices, kind):
    file = structure_set(slices, {"GTV": [(n, ring(*OUTER)) for n in range(3)]})
    file.ROIContourSequence[0].ContourSequence[1]["ContourGeometricType"]._value = kind
    save_dicom(tmp_path / "rs.dcm", file)
    if kind == "INTERPOLATED_PLANAR":
        assert_opinions(tmp_path, {(None, "GTV"): box([0, 1, 2], *OUTER)})
    else:
        with pytest.raises(RatersegError, match=f"'GTV' has contours of the unknown type {kind}"):
            raterseg.scan(tmp_path)


@pytest.mark.parametrize("others", [["Body"], []])
def test_an_roi_in_another_frame_of_reference_is_never_painted(tmp_path, slices, others):
    file = structure_set(slices, {name: [(1, ring(*OUTER))] for name in ("GTV", *others)})
    spaces = [slices[0].FrameOfReferenceUID, "1.2.3"]
    file.ReferencedFrameOfReferenceSequence = [item(FrameOfReferenceUID=space) for space in spaces]
    file.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = spaces[1]
    save_dicom(tmp_path / "rs.dcm", file)
    with pytest.raises(RatersegError, match="'GTV' is drawn in another frame of reference"):
        raterseg.scan(tmp_path)
    if others:
        assert_opinions(raterseg.scan(tmp_path, skip_bad=True).data, {(None, "Body"): box([1], *OUTER)})


def test_contours_on_every_second_slice_are_filled_in_only_on_request(tmp_path, slices):
    save_dicom(tmp_path / "rs.dcm", structure_set(slices, {"GTV": [(n, ring(*OUTER)) for n in (0, 2, 4)]}))
    with pytest.raises(RatersegError, match=r"skip slices.*resize_masks=True"):
        raterseg.scan(tmp_path)
    assert opinions(raterseg.scan(tmp_path, resize_masks=True).data)[None, "GTV"][:5, 5, 5].all()


@pytest.mark.parametrize("is_open_ended", [False, True])
def test_a_truncated_structure_set_is_refused_and_can_be_skipped(tmp_path, slices, is_open_ended):
    file = structure_set(slices, {"GTV": [(n, ring(*OUTER)) for n in range(4)]})
    for element in file.iterall():
        element.is_undefined_length = is_open_ended and element.VR == "SQ"
    content = save_dicom(tmp_path / "good.dcm", file).read_bytes()
    manifest = pair_manifest(tmp_path, "ct", "good.dcm", "cut.dcm")
    for size in range(len(content) - 20, 100, -101):
        (tmp_path / "cut.dcm").write_bytes(content[:size])
        with pytest.raises(RatersegError, match=r"cut\.dcm: .*(again|Give)"):
            raterseg.load_dataset(manifest)
    with pytest.warns(RatersegWarning, match="Skipped 1 file"):
        assert len(raterseg.load_dataset(manifest, skip_bad=True).annotations) == 1


@pytest.mark.parametrize("numbers", [b"1\\2\\3\\4 ", b"1\\2\\nan ", b"1,5\\2\\3 "])
def test_impossible_coordinates_are_refused(tmp_path, slices, numbers):
    file = structure_set(slices, GTV)
    file.ROIContourSequence[0].ContourSequence[0]["ContourData"] = pydicom.DataElement("ContourData", "OB", numbers)
    with pytest.raises(RatersegError, match=r"rs\.dcm: a contour of 'GTV' has missing or impossible coordinates"):
        filled(tmp_path, file)


@pytest.mark.parametrize(("name", "voxels"), [("CT", 17_090), ("MR_T1", 17_090), ("PET", 555)])
def test_the_sarcoma_contours_give_their_published_masks(real_data, name, voxels):
    folder = real_data / "as-published/sarcoma"
    data = raterseg.scan(folder / "dicom" / name).data
    published = OnGrid(folder / f"nifti/{name}_mask.nii.gz", data.cases[0].grid).render()
    assert np.count_nonzero(published) == voxels
    assert_opinions(data, {(None, f"GTV_Mass_{name}"): published > 0})
