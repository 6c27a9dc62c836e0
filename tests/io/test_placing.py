"""A mask on its image's lattice needs no flag, whatever its extent."""

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.io.on_grid import OnGrid, read_volume
from raterseg.io.volumes.nifti import write_volume
from tests.helpers import disc, noise, write_csv
from tests.volumes import (
    POSES,
    SHAPE,
    assert_opinions,
    ball,
    dicom_slice,
    oblique,
    opinions,
    pair_manifest,
    save_nifti,
    save_posed_series,
    save_segmentation,
    save_series,
)

CT = noise(0, SHAPE).astype(np.int16)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_a_mask_of_any_extent_and_orientation_lands_where_it_was_drawn(tmp_path, suffix, seed):
    rng = np.random.default_rng(seed)
    labels, image = rng.integers(1, 4, SHAPE, np.uint8), save_nifti(tmp_path / "image.nii", CT)
    start = rng.integers(0, SHAPE)
    stop = start + 1 if seed == 0 else rng.integers(start + 1, np.add(SHAPE, 1))
    part, expected = tuple(map(slice, start.tolist(), stop.tolist())), np.zeros_like(labels)
    expected[part] = labels[part]
    stored = SimpleITK.ReadImage(save_nifti(tmp_path / "whole.nii", labels))[part[::-1]]
    stored = SimpleITK.ConstantPad(stored, *(rng.integers(0, 9, (2, 3)) * (seed % 2)).tolist())
    stored = SimpleITK.PermuteAxes(SimpleITK.Flip(stored, (rng.random(3) < 0.5).tolist()), rng.permutation(3).tolist())
    SimpleITK.WriteImage(stored, tmp_path / f"mask{suffix}")
    mask = OnGrid(tmp_path / f"mask{suffix}", read_volume(image).grid)
    assert np.array_equal(mask.render(), expected)
    assert not mask.remarks


def test_what_lies_beyond_the_image_is_reported_and_half_a_voxel_is_refused(tmp_path):
    save_nifti(tmp_path / "image.nii", CT[:3])
    save_nifti(tmp_path / "mask.nii", ball())
    with pytest.warns(RatersegWarning, match=r"beyond the image was left out of 1 mask \(mask\.nii\)"):
        data = raterseg.load_dataset(pair_manifest(tmp_path, "image.nii", "mask.nii"))
    assert_opinions(data, {("ann", "foreground"): ball()[:3]})
    save_nifti(tmp_path / "mask.nii", ball(), oblique() @ nibabel.affines.from_matvec(np.eye(3), [0.5, 0, 0]))
    with pytest.raises(RatersegError, match="resize_masks=True"):
        raterseg.load_dataset(tmp_path)


@pytest.mark.parametrize("resize", [False, True])
@pytest.mark.parametrize("affine", [oblique(), np.eye(4)], ids=["copied", "none"])
@pytest.mark.parametrize("axes", [(2, 1, 0), (0, 2, 1)], ids=str)
def test_a_transposed_array_is_called_so_and_not_taken_for_a_crop(tmp_path, axes, affine, resize):
    save_nifti(tmp_path / "image.nii", CT)
    save_nifti(tmp_path / "mask.nii", ball().transpose(axes), affine)
    with pytest.raises(RatersegError, match=r"mask\.nii: is transposed"):
        raterseg.load_dataset(pair_manifest(tmp_path, "image.nii", "mask.nii"), resize_masks=resize)


def test_a_shrunk_array_under_its_images_header_is_stretched_only_on_request(tmp_path):
    save_nifti(tmp_path / "image.nii", CT)
    save_nifti(tmp_path / "mask.nii", ball()[:, ::2, ::2])
    with pytest.raises(RatersegError, match="If it was resized, resize_masks=True"):
        raterseg.load_dataset(pair_manifest(tmp_path, "image.nii", "mask.nii"))
    stretched = ball()[:, ::2, ::2].repeat(2, axis=1).repeat(2, axis=2)
    assert np.array_equal(raterseg.load_dataset(tmp_path, resize_masks=True)[0].masks[0, 0], stretched)


@pytest.mark.parametrize("resize", [False, True])
@pytest.mark.parametrize("part", [slice(None), slice(5, 22)], ids=["whole", "cropped"])
def test_a_mask_that_itk_saved_on_the_qform_is_taken_as_drawn(tmp_path, resize, part):
    image, sheared = nibabel.Nifti1Image(CT.T, oblique()), oblique()
    sheared[1, 2] += 0.9
    image.set_qform(oblique(), 1)
    image.set_sform(sheared, 1)
    image.to_filename(tmp_path / "image.nii")
    mask = SimpleITK.GetImageFromArray(ball().astype(np.uint8))
    mask.CopyInformation(SimpleITK.ReadImage(tmp_path / "image.nii"))
    SimpleITK.WriteImage(mask[part], tmp_path / "mask.nii")
    with pytest.warns(RatersegWarning, match="qform"):
        data = raterseg.load_dataset(pair_manifest(tmp_path, "image.nii", "mask.nii"), resize_masks=resize)
    assert_opinions(data, {("ann", "foreground"): ball()})


def test_a_mask_that_itk_saved_on_a_tilted_series_is_taken_as_drawn(tmp_path):
    slices = save_posed_series(tmp_path / "ct", CT, "tilted")
    mask = SimpleITK.GetImageFromArray(ball().astype(np.uint8))
    mask.CopyInformation(SimpleITK.ReadImage([str(tmp_path / f"ct/IM{item.InstanceNumber}") for item in slices]))
    SimpleITK.WriteImage(mask, tmp_path / "mask.nrrd")
    assert np.array_equal(OnGrid(tmp_path / "mask.nrrd", read_volume(tmp_path / "ct").grid).render(), ball())


def test_a_result_for_a_tilted_series_is_never_misplaced(tmp_path):
    slices = save_posed_series(tmp_path / "ct", CT, "tilted")
    with pytest.warns(RatersegWarning, match=r"tilted gantry.*seg\.nrrd"):
        write_volume(tmp_path / "out.nii.gz", CT, read_volume(tmp_path / "ct").grid)
    corner = np.add(slices[5].ImagePositionPatient, np.multiply([0, 0.96, -0.28], 19 * 0.5))
    assert (nibabel.load(tmp_path / "out.nii.gz").affine @ [0, 19, 5, 1])[:3] * [-1, -1, 1] == pytest.approx(corner)
    with pytest.raises(RuntimeError, match="orthonormal"):
        SimpleITK.ReadImage(tmp_path / "out.nii.gz")
    save_segmentation(tmp_path / "seg.dcm", slices, {"lesion": ball()})
    raterseg.fuse(pair_manifest(tmp_path, "ct", "seg.dcm"), tmp_path / "out", format="seg.nrrd")
    result = SimpleITK.ReadImage(tmp_path / "out/ct.seg.nrrd")
    assert result.TransformIndexToPhysicalPoint((0, 19, 5)) == pytest.approx(corner)


@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize("thickness", [0.5, 2, 5])
def test_a_segmentation_keeps_its_slices_whatever_their_thickness(tmp_path, pose, thickness):
    mask = ball(9) & (np.arange(6) != 2)[:, None, None]
    slices = save_posed_series(tmp_path / "ct", CT, pose, SliceThickness=thickness)
    save_segmentation(tmp_path / "seg.dcm", slices, {"lesion": mask})
    assert_opinions(raterseg.scan(tmp_path, resize_masks=thickness < 1).data, {(None, "lesion"): mask})


@pytest.mark.parametrize("rounded", ["both", "segmentation"])
def test_rounded_positions_are_the_same_slices(tmp_path, rounded):
    exact = np.add(np.outer(range(6), [0, 0, 3.27]), [-9.04, 4.03, 0.56])
    slices = save_series(tmp_path / "ct", CT, exact.round(1) if rounded == "both" else exact, PixelSpacing=[1, 1])
    for item, position in zip(slices, exact.round(1).tolist(), strict=True):
        item.ImagePositionPatient = position
    save_segmentation(tmp_path / "seg.dcm", slices, {"lesion": ball(9)})
    assert_opinions(tmp_path, {(None, "lesion"): ball(9)})


def test_a_segmentation_may_be_cropped_and_mirrored(tmp_path):
    space = save_series(tmp_path / "ct", CT)[0].FrameOfReferenceUID
    part = np.s_[:, 1:17, 21:5:-1]
    positions = [[-9 + 21 * 0.8, 4.5, 2 * n - 30] for n in range(6)]
    turned = {"ImageOrientationPatient": [-1, 0, 0, 0, 1, 0], "FrameOfReferenceUID": space}
    slices = save_series(tmp_path / ".crop", CT[part], positions, **turned)
    save_segmentation(tmp_path / "seg.dcm", slices, {"lesion": ball()[part]})
    assert_opinions(tmp_path, {(None, "lesion"): ball()})


def test_a_segmentation_of_thicker_slices_is_not_read_with_gaps(tmp_path):
    space = save_series(tmp_path / "ct", CT)[0].FrameOfReferenceUID
    thick = {"SliceThickness": 6, "FrameOfReferenceUID": space}
    slices = save_series(tmp_path / ".thick", CT[:2], [[-9, 4, -28], [-9, 4, -22]], **thick)
    save_segmentation(tmp_path / "seg.dcm", slices, {"lesion": ball()[1:3]})
    with pytest.raises(RatersegError, match="resize_masks=True"):
        raterseg.scan(tmp_path)
    assert_opinions(raterseg.scan(tmp_path, resize_masks=True).data, {(None, "lesion"): ball()[1:3].repeat(3, axis=0)})


def test_segments_of_one_name_are_one_mask(tmp_path):
    parts = {"nodule": ball(3, centre=(1, 4, 4)), "Nodule": ball(3, centre=(4, 14, 14)), "none": ball(0)}
    save_segmentation(tmp_path / "seg.dcm", save_series(tmp_path / "ct", CT), parts)
    assert_opinions(tmp_path, {(None, "nodule"): parts["nodule"] | parts["Nodule"], (None, "none"): ball(0)})


def test_segmentations_of_radiographs_are_pictures(tmp_path):
    uids = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.1"}
    for number, view in enumerate(("front", "side")):
        dicom_slice(noise(number).astype(np.uint16), **uids).save_as(tmp_path / f"{view}.dcm", enforce_file_format=True)
        for rater, radius in (("Ann", 5 + number), ("Bob", 9 + number)):
            source = [pydicom.dcmread(tmp_path / f"{view}.dcm")]
            save_segmentation(tmp_path / f"{radius}.dcm", source, {"heart": disc(radius)[None]}, creator=rater)
    data = raterseg.scan(tmp_path).data
    assert data.cases[0].shape == (48, 48)
    assert_opinions(data, {("Ann", "heart"): disc(6), ("Bob", "heart"): disc(10)}, case=1)
    fused = raterseg.fuse(data, tmp_path / "out", method="union", format="dicom-seg")
    assert np.array_equal(opinions(raterseg.load_dataset(fused), case=1)[None, "heart"], disc(10))


def test_dcmqis_segmentations_equal_their_label_maps(real_data):
    folder = real_data / "as-published/dicom-seg"
    data = raterseg.scan(folder).data
    masks = {structure: mask for (_, structure), mask in opinions(data).items()}
    maps = [OnGrid(path, data.cases[0].grid).render() for path in folder.glob("*.nrrd")]
    expected = [labels == value for labels in maps for value in np.unique(labels[labels > 0])]
    assert len(masks) == 6
    assert {mask.tobytes() for mask in masks.values()} == {mask.tobytes() for mask in expected}


@pytest.mark.parametrize("shift", [-4, 4])
def test_without_an_image_a_mask_at_the_origin_keeps_its_place_beside_a_shifted_one(tmp_path, shift):
    cube, moved = np.pad(np.ones((6, 6, 6), np.uint8), 3), np.eye(4)
    moved[0, 3] = shift
    for rater, affine in (("ann", np.eye(4)), ("bob", moved)):
        save_nifti(tmp_path / f"{rater}.nii.gz", cube, affine)
    rows = [["case", "mask"], ["k", "ann.nii.gz"], ["k", "bob.nii.gz"]]
    masks = raterseg.load_dataset(write_csv(tmp_path / "manifest.csv", rows))[0].masks
    assert (masks.sum(), masks.all(axis=0).sum()) == (2 * 6**3, 2 * 6**2)
