"""Volumes for tests, written by other libraries than raterseg's own writer."""

import highdicom
import nibabel
import nrrd
import numpy as np
import pydicom
import SimpleITK
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, RTStructureSetStorage, generate_uid
from scipy.spatial.transform import Rotation

import raterseg
from tests.helpers import write_csv

SHAPE = (6, 20, 24)
SPACINGS = [(3, 1, 1), (2, 0.8, 1.2), (3, 1.25, 0.9)]
POSES = {
    "axial": ([1, 0, 0, 0, 1, 0], [0, 0, 2]),
    "feet-first": ([-1, 0, 0, 0, 1, 0], [0, 0, -2]),
    "prone": ([-1, 0, 0, 0, -1, 0], [0, 0, 2]),
    "sagittal": ([0, 1, 0, 0, 0, -1], [-2, 0, 0]),
    "oblique": ([0.8, 0.6, 0, -0.48, 0.64, 0.6], [0.72, -0.96, 1.6]),
    "tilted": ([1, 0, 0, 0, 0.96, -0.28], [0, 0, 2]),
}
"""A series' orientation, and the step from slice to slice."""


def ball(radius=6.0, shape=SHAPE, centre=None, spacing=(2, 1, 1)):
    """Off centre, so that any mirroring shows."""
    middle = np.array(centre or np.multiply(shape, (0.4, 0.45, 0.6)))
    return np.linalg.norm((np.moveaxis(np.indices(shape), 0, -1) - middle) * spacing, axis=-1) < radius


def oblique(spacing=(0.7, 0.9, 2.5), degrees=(10, -7, 20), origin=(12.5, -30, 7)):
    """A NIfTI affine, whose first axis is the array's last."""
    affine = np.eye(4)
    affine[:3] = np.column_stack([Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing, origin])
    return affine


def save_nifti(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = voxels.astype(np.uint8) if voxels.dtype == bool else voxels
    nibabel.Nifti1Image(values.T, oblique() if affine is None else affine).to_filename(path)
    return path


def itk_array(path):
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))


def assert_same_grid(path, reference):
    found = SimpleITK.ReadImage(path)
    wanted = reference if isinstance(reference, SimpleITK.Image) else SimpleITK.ReadImage(reference)
    assert found.GetSize() == wanted.GetSize()
    for measure in ("GetOrigin", "GetSpacing", "GetDirection"):
        np.testing.assert_allclose(getattr(found, measure)(), getattr(wanted, measure)(), atol=1e-4)


def pair_manifest(folder, image, *masks, config=""):
    (folder / "dataset.toml").write_text(config)
    return write_csv(folder / "manifest.csv", [["image", "mask", "rater"], *([image, mask, "ann"] for mask in masks)])


def dicom_slice(pixels, **tags):
    file = pydicom.Dataset()
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.set_pixel_data(pixels, "MONOCHROME2", tags.pop("BitsStored", 16))
    blank = ("PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime")
    file.update(
        {"SOPClassUID": CTImageStorage, "Modality": "CT", "PatientID": "p1", **dict.fromkeys(blank, ""), **tags}
    )
    return file


def save_series(folder, voxels, positions=None, **tags):
    """Slices 2 mm apart unless their `positions` are given, under names in no order. Gives them by position."""
    folder.mkdir(parents=True, exist_ok=True)
    shared = {name: generate_uid() for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")}
    shared |= {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [0.5, 0.8], "SliceThickness": 2, **tags}
    slices = []
    for place, number in enumerate(np.random.default_rng(1).permutation(len(voxels)).tolist()):
        position = [-9, 4, 2 * place - 30] if positions is None else np.round(positions[place], 6).tolist()
        slices.append(dicom_slice(voxels[place], ImagePositionPatient=position, InstanceNumber=number, **shared))
        slices[-1].save_as(folder / f"IM{number}", enforce_file_format=True)
    return slices


def save_posed_series(folder, voxels, pose, **tags):
    """A series in one of `POSES`."""
    orientation, step = POSES[pose]
    positions = np.add([-9, 4, -30], np.outer(range(len(voxels)), step))
    return save_series(folder, voxels, positions, ImageOrientationPatient=orientation, **tags)


def save_segmentation(path, slices, segments, creator="Ann", kind="BINARY"):
    """`segments` maps each label to its mask. Empty frames are left out, as most programs do."""
    descriptions = [
        highdicom.seg.SegmentDescription(number, label, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, label in enumerate(segments, start=1)
    ]
    masks = np.stack(list(segments.values()), axis=-1).astype(np.uint8)
    ids = (generate_uid(), 2, generate_uid(), 1, "test", "test", "1", "1")
    path.parent.mkdir(parents=True, exist_ok=True)
    highdicom.seg.Segmentation(slices, masks, kind, descriptions, *ids, content_creator_name=f"{creator}^").save_as(
        path
    )
    return path


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def ring(top, left, bottom, right):
    """The rows and columns of a contour around the pixels `[top:bottom, left:right]`."""
    return np.array([[top, left], [top, right], [bottom, right], [bottom, left]]) - 0.5


def box(slices, top, left, bottom, right):
    mask = np.zeros(SHAPE, bool)
    mask[slices, top:bottom, left:right] = True
    return mask


def structure_set(slices, rois, kind="CLOSED_PLANAR", **tags):
    """`rois` has each name's contours, as a slice's index and rows and columns. It refers only to the frame."""
    first, space = slices[0], slices[0].FrameOfReferenceUID
    steps = np.reshape(first.ImageOrientationPatient, (2, 3))[::-1] * np.array(first.PixelSpacing)[:, None]

    def contour(index, corners):
        points = (corners @ steps + slices[index].ImagePositionPatient).round(2)
        return item(ContourGeometricType=kind, NumberOfContourPoints=len(points), ContourData=points.ravel().tolist())

    file = item(SOPClassUID=RTStructureSetStorage, SOPInstanceUID=generate_uid(), Modality="RTSTRUCT")
    file.StructureSetROISequence = [
        item(ROINumber=7 + n, ROIName=name, ReferencedFrameOfReferenceUID=space) for n, name in enumerate(rois)
    ]
    file.ROIContourSequence = [
        item(ReferencedROINumber=7 + n, ContourSequence=[contour(*part) for part in parts])
        for n, parts in reversed(list(enumerate(rois.values())))
    ]
    file.update({"PatientID": first.PatientID, **tags})
    return file


def save_dicom(path, file):
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, implicit_vr=True, enforce_file_format=True)
    return path


def save_slicer(path, layers, segments, start=(0, 0, 0)):
    """Label maps that begin at `start` on the grid of `oblique()`. `segments` has each name's layer and label."""
    affine = np.diag([-1, -1, 1, 1]) @ oblique()
    directions = [[np.nan] * 3] * (len(layers) > 1) + affine[:3, :3].T.tolist()
    header = {"space": "left-posterior-superior", "kinds": ["list"] * (len(layers) > 1) + ["domain"] * 3}
    header |= {"space directions": np.array(directions), "space origin": (affine @ [*start[::-1], 1])[:3]}
    header["Segmentation_MasterRepresentation"] = "Binary labelmap"
    for number, (name, place) in enumerate(segments.items()):
        header[f"Segment{number}_Name"] = name
        header |= {f"Segment{number}_{key}": str(n) for key, n in zip(("Layer", "LabelValue"), place, strict=False)}
    path.parent.mkdir(parents=True, exist_ok=True)
    voxels = np.stack(layers, axis=-1) if len(layers) > 1 else layers[0]
    nrrd.write(str(path), voxels.astype(np.uint8), header, index_order="C")
    return path


def opinions(data, case=0):
    """The masks of one image of a data set, or of what `scan` finds in a folder, by rater and structure."""
    data = data if isinstance(data, raterseg.Dataset) else raterseg.scan(data).data
    masks = zip(data.cases[case].annotations, data.read_masks(data.cases[case]), strict=True)
    names = data.structures.names
    return {(mask.rater, name): voxels[k] for mask, voxels in masks for k, name in enumerate(names) if mask.covers(k)}


def assert_opinions(data, expected, case=0):
    np.testing.assert_equal(opinions(data, case), expected)


def write_volumes(folder, count, offset=-1000):
    """Balls in volumes of differing spacing, which `wide` draws 3 mm further out than `tight`."""
    rng, rows = np.random.default_rng(0), [["image", "mask", "rater", "split"]]
    for index in range(count):
        spacing = SPACINGS[index % 3]
        shape = tuple(np.rint(np.divide((36, 60, 56), spacing)).astype(int).tolist())
        place = {"shape": shape, "centre": tuple(rng.uniform(0.4, 0.6, 3) * shape), "spacing": spacing}
        affine, radius = oblique(spacing[::-1]), rng.uniform(10, 13)
        image = offset + 900 * ball(radius, **place) + rng.normal(0, 30, shape)
        save_nifti(folder / f"images/{index}.nii.gz", image.astype(np.int16), affine)
        for rater, margin in (("tight", -1), ("wide", 2)):
            save_nifti(folder / f"{rater}/{index}.nii.gz", ball(radius + margin, **place), affine)
            split = "train" if index < count - 2 else "val" if index == count - 2 else "test"
            rows.append([f"images/{index}.nii.gz", f"{rater}/{index}.nii.gz", rater, split])
    write_csv(folder / "manifest.csv", rows)
    return folder
