"""Results as RTSTRUCT, DICOM-SEG and .seg.nrrd, read back by raterseg and by other libraries."""

import shutil
import subprocess
import warnings

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK
import slicerio
from rt_utils import RTStructBuilder
from skimage.measure import points_in_poly

from raterseg import RatersegError
from raterseg.core.contours import keyhole_rings
from raterseg.data.outputs import FORMATS, check_format, write_segmentation
from raterseg.io.formats import load_image
from raterseg.io.on_grid import OnGrid
from raterseg.io.segmentations.predictions import read_named_masks
from raterseg.io.volumes.nifti import write_volume
from tests.helpers import disc, noise
from tests.volumes import POSES, assert_same_grid, ball, dicom_slice, save_nifti, save_posed_series, save_series

SHAPE = (6, 24, 24)
CT = noise(0, SHAPE).astype(np.int16)
MASKS = {
    "shell": ball(7, SHAPE) & ~ball(5, SHAPE) | ball(2, SHAPE),
    "Rückenmark 5%": ball(6, SHAPE),
    "specks": noise(1, SHAPE) > 110,
    "nothing": np.zeros(SHAPE, bool),
}


def write(image, format, masks=MASKS, dimensions=3):
    grid = load_image(image, dimensions).grid
    files = write_segmentation(image.parent, "out", format, masks, image, grid, algorithm="prism", automatic=True)
    return next(iter(files.values())), grid


@pytest.mark.parametrize("pose", POSES)
@pytest.mark.parametrize("format", FORMATS)
def test_a_result_reads_back_to_the_same_voxels(tmp_path, format, pose):
    save_posed_series(tmp_path / "ct", CT, pose)
    path, grid = write(tmp_path / "ct", format)
    assert np.array_equal(read_named_masks(path, grid, list(MASKS)), list(MASKS.values()))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("value", [False, True])
def test_so_does_one_that_is_all_empty_or_all_full(tmp_path, format, depth, value):
    save_series(tmp_path / "ct", CT[:depth])
    mask = np.full(CT[:depth].shape, value)
    assert np.array_equal(read_named_masks(*write(tmp_path / "ct", format, {"a": mask}), ["a"]), [mask])


@pytest.mark.parametrize("seed", range(20))
def test_outlines_hold_their_pixels_whatever_a_reader_does_with_nested_contours(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random((11, 13)) < rng.uniform(0.3, 0.9)
    centres = np.argwhere(np.ones_like(mask))
    assert np.array_equal(sum(points_in_poly(centres, ring) for ring in keyhole_rings(mask)), mask.ravel())


@pytest.mark.parametrize("pose", ["axial", "feet-first", "oblique"])
def test_rt_utils_reads_the_structure_set(tmp_path, pose):
    slices = save_posed_series(tmp_path / "ct", CT, pose, PixelSpacing=[0.7, 0.7])  # it swaps unequal spacings
    path, _ = write(tmp_path / "ct", "rtstruct")
    theirs = RTStructBuilder.create_from(str(tmp_path / "ct"), str(path))
    assert theirs.get_roi_names() == list(MASKS)
    for name in list(MASKS)[:3]:
        assert np.array_equal(np.moveaxis(theirs.get_roi_mask_by_name(name), -1, 0), MASKS[name])
    space = theirs.ds.ReferencedFrameOfReferenceSequence[0]
    assert space.FrameOfReferenceUID == slices[0].FrameOfReferenceUID
    assert space.RTReferencedStudySequence[0].RTReferencedSeriesSequence[0].SeriesInstanceUID == (
        slices[0].SeriesInstanceUID
    )
    assert {roi.ROIGenerationAlgorithm for roi in theirs.ds.StructureSetROISequence} == {"AUTOMATIC"}


@pytest.mark.parametrize("pose", ["axial", "feet-first", "oblique", "tilted"])
def test_highdicom_reads_the_segmentation(tmp_path, pose):
    slices = save_posed_series(tmp_path / "ct", CT, pose)
    theirs = highdicom.seg.segread(write(tmp_path / "ct", "dicom-seg")[0])
    assert [segment.SegmentLabel for segment in theirs.SegmentSequence] == list(MASKS)
    assert {segment.SegmentAlgorithmType for segment in theirs.SegmentSequence} == {"AUTOMATIC"}
    assert theirs.ReferencedSeriesSequence[0].SeriesInstanceUID == slices[0].SeriesInstanceUID
    voxels = theirs.get_pixels_by_source_instance([item.SOPInstanceUID for item in slices])
    assert np.array_equal(np.moveaxis(voxels, -1, 0), list(MASKS.values()))


@pytest.mark.parametrize("claimed", [10, -2])
def test_a_segmentation_has_the_spacing_of_its_slices_whatever_they_claim(tmp_path, claimed):
    save_series(tmp_path / "ct", CT, SpacingBetweenSlices=claimed)
    volume = highdicom.seg.segread(write(tmp_path / "ct", "dicom-seg")[0]).get_volume()
    assert volume.spacing == pytest.approx((2, 0.5, 0.8))


@pytest.mark.skipif(not shutil.which("plastimatch"), reason="plastimatch is not on PATH.")
@pytest.mark.parametrize("pose", ["axial", "feet-first", "prone"])
def test_plastimatch_reads_the_structure_set(tmp_path, pose):
    masks = dict(zip("abc", MASKS.values(), strict=False))
    save_posed_series(tmp_path / "ct", CT, pose)
    path, grid = write(tmp_path / "ct", "rtstruct", masks)
    write_volume(tmp_path / "ct.nii.gz", CT, grid)
    options = ["--input", path, "--fixed", tmp_path / "ct.nii.gz", "--output-prefix", tmp_path / "theirs"]
    subprocess.run(["plastimatch", "convert", *options], capture_output=True, check=True)
    for name, mask in masks.items():
        assert np.array_equal(OnGrid(tmp_path / f"theirs/{name}.mha", grid).render(), mask)


@pytest.mark.parametrize("names", [list(MASKS), ["shell"]], ids=["layers", "one"])
def test_slicerio_reads_the_slicer_file(tmp_path, names):
    image = save_nifti(tmp_path / "ct.nii", CT)
    path, _ = write(image, "seg.nrrd", {name: MASKS[name] for name in names})
    theirs = slicerio.read_segmentation(str(path))
    layers = theirs["voxels"].reshape(-1, *SHAPE[::-1])
    for segment, name in zip(theirs["segments"], names, strict=True):
        # pynrrd, on which slicerio is built, drops the letters that are not ASCII.
        assert segment["name"] == name.encode("ascii", "ignore").decode()
        assert np.array_equal(segment["labelValue"] == layers[segment["layer"]].T, MASKS[name])
    assert SimpleITK.ReadImage(path).GetMetaData(f"Segment{len(names) // 3}_Name") == names[len(names) // 3]
    assert_same_grid(path, image)


def test_a_radiograph_gets_a_segmentation(tmp_path):
    uids = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.3", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.1"}
    dicom_slice(noise().astype(np.uint16), **uids).save_as(tmp_path / "xray.dcm", enforce_file_format=True)
    path, grid = write(tmp_path / "xray.dcm", "dicom-seg", {"heart": disc()}, dimensions=2)
    assert np.array_equal(pydicom.dcmread(path).pixel_array, disc())
    assert np.array_equal(read_named_masks(path, grid, ["heart"]), [disc()])


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools' dciodvfy is not on PATH.")
@pytest.mark.parametrize("format", ["rtstruct", "dicom-seg"])
@pytest.mark.parametrize("names", [list(MASKS), ["nothing"]], ids=["several", "empty"])
def test_dciodvfy_finds_no_error(tmp_path, format, names):
    save_series(tmp_path / "ct", CT, SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Zoë")
    path, _ = write(tmp_path / "ct", format, {name: MASKS[name] for name in names})
    lines = subprocess.run(["dciodvfy", path], capture_output=True, check=False).stderr.decode().splitlines()
    assert {"RTStructureSet", "Segmentation"} & set(lines)
    assert [line for line in lines if line.startswith("Error")] == []
    assert pydicom.dcmread(path).PatientName == "Müller^Zoë"


@pytest.mark.parametrize("format", ["rtstruct", "dicom-seg"])
def test_what_an_anonymiser_left_is_not_copied(tmp_path, format):
    odd = {"PatientSex": "X", "StudyDate": "2020-01-01", "PatientBirthDate": "00000000", "StudyID": "x" * 30}
    with warnings.catch_warnings(action="ignore"):
        save_series(tmp_path / "ct", CT, SliceThickness="", PatientName="ANON1", **odd)
    with warnings.catch_warnings(action="error"):
        path, grid = write(tmp_path / "ct", format)
    file = pydicom.dcmread(path)
    assert [file.get(name) for name in (*odd, "PatientName")] == ["", "", "", "x" * 16, "ANON1"]
    assert np.array_equal(read_named_masks(path, grid, list(MASKS)), list(MASKS.values()))


@pytest.mark.parametrize("per_frame", [(), ("PixelMeasuresSequence", "PlaneOrientationSequence")])
@pytest.mark.parametrize("format", FORMATS)
def test_one_file_with_all_slices_is_a_source_too(tmp_path, format, per_frame):
    tags = {
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
        "Manufacturer": "x",
    }
    slices = save_series(tmp_path / "ct", CT, SeriesDate="20200101", SeriesTime="101010", **tags)
    file = highdicom.legacy.LegacyConvertedEnhancedCTImage(slices[::-1], "1.2.3", 1, "1.2.4", 1)
    for name in per_frame:
        group = file.SharedFunctionalGroupsSequence[0].pop(name)
        for frame in file.PerFrameFunctionalGroupsSequence:
            frame.add(group)
    file.save_as(tmp_path / "ct.dcm")
    assert np.array_equal(read_named_masks(*write(tmp_path / "ct.dcm", format), list(MASKS)), list(MASKS.values()))


@pytest.mark.parametrize(
    ("format", "name", "options", "message"),
    [
        ("rtstuct", "a", {}, "Did you mean 'rtstruct'"),
        ("seg.nrrd", "a", {"soft": True}, "holds no soft masks"),
        ("rtstruct", "a", {"volumetric": False}, "is for volumes"),
        ("dicom-seg", "a" * 65, {}, "at most 64 characters"),
        ("seg.nrrd", "a\nb", {}, "is one line"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(format, name, options, message):
    with pytest.raises(RatersegError, match=message):
        check_format(format, [], [name], **{"volumetric": True, **options})


@pytest.mark.parametrize("format", ["rtstruct", "dicom-seg"])
def test_a_series_that_cannot_be_referred_to_is_refused(tmp_path, format):
    save_series(tmp_path / "ct", CT, FrameOfReferenceUID="")
    with pytest.raises(RatersegError, match=r"(?s)has no FrameOfReferenceUID.*seg\.nrrd"):
        check_format(format, [tmp_path / "ct"], ["a"], volumetric=True)
