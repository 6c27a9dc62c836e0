"""Volume files as programs write them."""

import gzip
from itertools import permutations

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.io.formats import load_image
from raterseg.io.on_grid import OnGrid, read_volume
from raterseg.io.pictures.files import read_image
from raterseg.io.volumes.nifti import write_volume
from tests.helpers import disc, grey, noise, save, write_csv
from tests.volumes import (
    SHAPE,
    assert_same_grid,
    ball,
    dicom_slice,
    itk_array,
    oblique,
    pair_manifest,
    save_nifti,
    save_segmentation,
    save_series,
)

CT = noise(0, SHAPE).astype(np.int16) * 8 - 1000


def only_masks(manifest, **options):
    data = raterseg.load_dataset(manifest, **options)
    return data.read_masks(data.cases[0])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_mask_in_any_format_and_orientation_reads_and_writes_back(tmp_path, suffix, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 4, rng.integers(1, 9, 3), np.uint8)
    affine = oblique(rng.uniform(0.3, 5, 3), rng.uniform(-180, 180, 3), rng.uniform(-300, 300, 3))
    original = SimpleITK.ReadImage(save_nifti(tmp_path / "original.nii", labels, affine))
    stored = SimpleITK.PermuteAxes(
        SimpleITK.Flip(original, (rng.random(3) < 0.5).tolist()), rng.permutation(3).tolist()
    )
    SimpleITK.WriteImage(original, tmp_path / f"image{suffix}")
    SimpleITK.WriteImage(stored, tmp_path / f"mask{suffix}", useCompression=bool(seed % 2))
    grid = read_volume(tmp_path / f"image{suffix}").grid
    assert np.array_equal(OnGrid(tmp_path / f"mask{suffix}", grid).render(), labels)
    write_volume(tmp_path / "out.nii.gz", labels, grid)
    assert np.array_equal(itk_array(tmp_path / "out.nii.gz"), labels)
    assert_same_grid(tmp_path / "out.nii.gz", original)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_every_storage_order_turns_into_the_same_upright_volume(tmp_path, order):
    first = save_nifti(tmp_path / "a.nii", CT)
    SimpleITK.WriteImage(
        SimpleITK.PermuteAxes(SimpleITK.Flip(SimpleITK.ReadImage(first), [True, False, True]), order),
        tmp_path / "b.nrrd",
    )
    one, other = read_volume(first), read_volume(tmp_path / "b.nrrd")
    assert one.grid.plane == other.grid.plane == 0
    for plane in range(3):
        assert np.array_equal(*(image.grid.canonical(plane).apply(image.values[0]) for image in (one, other)))


def test_labels_under_a_scaling_header_are_rounded_and_fractions_refused(tmp_path):
    labels = ball(7).astype(int) + ball(5) + ball(3)
    scaled = nibabel.Nifti1Image(labels.T.astype(float), oblique())
    scaled.set_data_dtype(np.int16)
    scaled.to_filename(tmp_path / "scaled.nii.gz")
    assert not np.array_equal(nibabel.load(tmp_path / "scaled.nii.gz").get_fdata().T, labels)
    save_nifti(tmp_path / "image.nii.gz", CT)
    masks = only_masks(pair_manifest(tmp_path, "image.nii.gz", "scaled.nii.gz"))
    assert np.array_equal(masks[0], [labels == value for value in (1, 2, 3)])
    save_nifti(tmp_path / "soft.nii.gz", labels.astype(np.float32) / 3)
    with pytest.raises(RatersegError, match=r"soft\.nii\.gz: holds fractions"):
        only_masks(pair_manifest(tmp_path, "image.nii.gz", "soft.nii.gz"))


def test_a_rounding_error_is_the_same_grid_and_a_shift_is_not(tmp_path):
    save_nifti(tmp_path / "image.nii", CT)
    save_nifti(tmp_path / "near.nii", ball(), oblique(origin=(12.50001, -30, 7)))
    assert (only_masks(pair_manifest(tmp_path, "image.nii", "near.nii")) == ball()).all()
    save_nifti(tmp_path / "bare.nii", ball(), np.eye(4))
    with pytest.raises(RatersegError, match="ignore_geometry = true"):
        only_masks(pair_manifest(tmp_path, "image.nii", "bare.nii"))
    with pytest.raises(RatersegError, match="would lose most of it"):
        only_masks(tmp_path, resize_masks=True)
    config = "[masks]\nignore_geometry = true"
    assert (only_masks(pair_manifest(tmp_path, "image.nii", "bare.nii", config=config)) == ball()).all()


def test_a_finer_mask_is_resampled_only_on_request(tmp_path):
    save_nifti(tmp_path / "image.nii", CT, oblique((4, 4, 4), (0, 0, 0), (0, 0, 0)))
    save_nifti(
        tmp_path / "mask.nii", np.kron(ball(), np.ones((4, 4, 4), bool)), oblique((1, 1, 1), (0, 0, 0), (-1.5,) * 3)
    )
    grids = r"rater ann: .*mask\.nii has 96×80×24 voxels of 1×1×1 mm.*image\.nii has 24×20×6 voxels of 4×4×4 mm"
    with pytest.raises(RatersegError, match=rf"(?s){grids}.*resize_masks=True"):
        only_masks(pair_manifest(tmp_path, "image.nii", "mask.nii"))
    assert (only_masks(tmp_path, resize_masks=True) == ball()).all()


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_sheared_affine_comes_out_unchanged(tmp_path, kind):
    affine = oblique()
    affine[0, 2] += 0.2
    kind(CT.T, affine).to_filename(tmp_path / "image.nii.gz")
    save_nifti(tmp_path / "mask.nii.gz", ball(), affine)
    raterseg.fuse(pair_manifest(tmp_path, "image.nii.gz", "mask.nii.gz"), tmp_path / "out")
    fused = nibabel.load(tmp_path / "out/image.nii.gz")
    assert np.array_equal(fused.affine, nibabel.load(tmp_path / "image.nii.gz").affine)
    assert np.array_equal(fused.get_fdata().T, ball())


def test_a_header_in_metres_gives_millimetres(tmp_path):
    image = nibabel.Nifti1Image(CT.T, np.diag([0.001, 0.002, 0.003, 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii")
    assert read_volume(tmp_path / "a.nii").grid.spacing == pytest.approx((3, 2, 1))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd", ".mha"])
def test_a_truncated_volume_is_refused(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(CT), path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(RatersegError, match="damaged or truncated"):
        read_volume(path)


def test_time_series_and_mixed_sets_are_refused(tmp_path):
    with pytest.raises(RatersegError, match="several channels"):
        read_volume(save_nifti(tmp_path / "a.nii", np.stack([CT, CT])))
    save_nifti(tmp_path / "image.nii", CT)
    save(tmp_path / "mask.png", grey(disc()))
    with pytest.raises(RatersegError, match=r"mask\.png: has no place in space"):
        only_masks(pair_manifest(tmp_path, "image.nii", "mask.png"))


def test_monochrome_1_and_2_give_the_same_array(tmp_path):
    stored, rescale = noise().astype(np.uint16) * 16, {"RescaleSlope": 2, "RescaleIntercept": -1024, "BitsStored": 12}
    dicom_slice(stored, **rescale).save_as(tmp_path / "2.dcm", enforce_file_format=True)
    inverse = dicom_slice(4095 - stored, PhotometricInterpretation="MONOCHROME1", **rescale)
    inverse.save_as(tmp_path / "1.dcm", enforce_file_format=True)
    for name in ("1.dcm", "2.dcm"):
        assert np.array_equal(read_image(tmp_path / name)[..., 0], 2 * stored.astype(int) - 1024)


def test_lossless_jpeg_dicom_with_negative_values(tmp_path):
    file = dicom_slice(CT[0])
    file.PixelData = pydicom.encaps.encapsulate(
        [imagecodecs.jpeg8_encode(CT[0].view(np.uint16), lossless=True, bitspersample=16)]
    )
    file.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert np.array_equal(read_image(tmp_path / "a.dcm")[..., 0], CT[0])


@pytest.mark.parametrize("orientation", [[1, 0, 0, 0, 1, 0], [0.8, 0.6, 0, -0.6, 0.8, 0]])
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_shuffled_slices_and_a_segmentation_of_two_of_them(tmp_path, kind, orientation):
    mask = ball(7) & np.isin(np.arange(6), [2, 4])[:, None, None]
    slices = save_series(tmp_path / "ct", CT, ImageOrientationPatient=orientation)
    save_segmentation(tmp_path / "seg.dcm", slices, {"lesion": mask}, kind=kind)
    assert pydicom.dcmread(tmp_path / "seg.dcm").NumberOfFrames == 2
    assert np.array_equal(read_volume(tmp_path / "ct").values[0], CT)
    raterseg.fuse(pair_manifest(tmp_path, "ct", "seg.dcm"), tmp_path / "out")
    assert np.array_equal(itk_array(tmp_path / "out/ct.nii.gz"), grey(mask))
    files = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "ct"))
    assert_same_grid(tmp_path / "out/ct.nii.gz", SimpleITK.ReadImage(files))


def test_segments_are_matched_by_label_not_by_number(tmp_path):
    slices = save_series(tmp_path / "ct", CT)
    save_segmentation(tmp_path / "a.dcm", slices, {"organ": ball(7), "core": ball(3)})
    save_segmentation(tmp_path / "b.dcm", slices, {"core": ball(4), "organ": ball(8)})
    write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater"], ["ct", "a.dcm", "a"], ["ct", "b.dcm", "b"]])
    raterseg.fuse(tmp_path, tmp_path / "out", method="union")
    assert np.array_equal(itk_array(tmp_path / "out/organ/ct.nii.gz"), grey(ball(8)))
    assert np.array_equal(itk_array(tmp_path / "out/core/ct.nii.gz"), grey(ball(4)))


def test_single_segments_with_arbitrary_labels_are_one_structure(tmp_path):
    slices = save_series(tmp_path / "ct", CT)
    for number in (1, 2):
        save_segmentation(tmp_path / f"{number}.dcm", slices, {f"Annotation {number}": ball(4 + number)})
    write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["ct", "1.dcm"], ["ct", "2.dcm"]])
    with pytest.warns(RatersegWarning, match="read as one structure"):
        assert np.array_equal(only_masks(tmp_path)[:, 0], [ball(5), ball(6)])


@pytest.mark.parametrize("thickness", [2, 0.7, 3])
def test_a_segmentation_on_a_finer_grid_is_resampled_on_request(tmp_path, thickness):
    save_series(tmp_path / "ct", CT)
    fine = save_series(tmp_path / "fine", CT.repeat(2, axis=1), PixelSpacing=[0.25, 0.8], SliceThickness=thickness)
    save_segmentation(tmp_path / "seg.dcm", fine, {"lesion": ball().repeat(2, axis=1)})
    with pytest.raises(RatersegError, match="resize_masks=True"):
        only_masks(pair_manifest(tmp_path, "ct", "seg.dcm"))
    assert (only_masks(tmp_path, resize_masks=True) == ball()).all()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *((nibabel.Nifti1Pair, name) for name in ("a.hdr", "a.img", "a.hdr.gz", "A.IMG")),
        (nibabel.Nifti2Pair, "a.hdr"),
        *((nibabel.MGHImage, name) for name in ("a.mgh", "a.mgz")),
    ],
)
def test_the_other_formats_of_nibabel_give_the_same_volume_and_result(tmp_path, kind, name):
    kind(CT.T, oblique()).to_filename(tmp_path / name)
    kind(ball().astype(np.uint8).T, oblique()).to_filename(tmp_path / f"m{name}")
    assert np.array_equal(read_volume(tmp_path / name).values[0], CT)
    raterseg.fuse(pair_manifest(tmp_path, name, f"m{name}"), tmp_path / "out")
    fused = nibabel.load(tmp_path / f"out/{name[0]}.nii.gz")
    assert np.array_equal(fused.get_fdata().T, ball())
    assert fused.affine == pytest.approx(oblique(), abs=1e-4)


def test_a_header_without_its_voxels_names_them(tmp_path):
    nibabel.Nifti1Pair(CT.T, oblique()).to_filename(tmp_path / "a.hdr")
    (tmp_path / "a.img").unlink()
    with pytest.raises(RatersegError, match=r"its voxels are in a\.img, which is missing"):
        read_volume(tmp_path / "a.hdr")


def test_a_channel_in_another_order_of_axes_is_turned(tmp_path):
    image = nibabel.load(save_nifti(tmp_path / "a.nii", CT))
    image.as_reoriented([[1, -1], [0, 1], [2, -1]]).to_filename(tmp_path / "b.nii")
    save_nifti(tmp_path / "m.nii", ball())
    write_csv(tmp_path / "manifest.csv", [["image:a", "image:b", "mask"], ["a.nii", "b.nii", "m.nii"]])
    assert np.array_equal(raterseg.load_dataset(tmp_path)[0].image.values, [CT, CT])


@pytest.mark.parametrize(("own", "found"), [([0.1, 0.2], (0.1, 0.2)), ([0, 0], (3, 3)), (None, (3, 3))])
def test_a_dicom_picture_has_its_own_spacing(tmp_path, own, found):
    dicom_slice(CT[0], PixelSpacing=own).save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert load_image(tmp_path / "a.dcm", 2, spacing=(3, 3)).spacing == pytest.approx(found)


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((20_000,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 20000 20000 20000\nendian: little\nencoding: raw\n\n"
    )
    for name in ("a.nii.gz", "a.nrrd"):
        with pytest.raises(RatersegError, match=r"has 8,000,000,000,000 voxels.*set RATERSEG_MAX_VOXELS="):
            read_volume(tmp_path / name)
