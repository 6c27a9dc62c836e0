"""Files that name their structures: Slicer's, structure sets, and volumes with a channel per class."""

import shutil

import numpy as np
import pytest
import SimpleITK
import slicerio

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.data.loading.segment_names import split_name
from raterseg.io.on_grid import read_volume
from raterseg.io.volumes.nifti import write_volume
from tests.data.answering import answered, question
from tests.helpers import noise, write_csv
from tests.volumes import (
    SHAPE,
    assert_opinions,
    ball,
    box,
    item,
    opinions,
    ring,
    save_dicom,
    save_nifti,
    save_segmentation,
    save_series,
    save_slicer,
    structure_set,
)

CT = noise(0, SHAPE).astype(np.int16)
LIVER, TUMOUR = ball(6) & ~ball(3), ball(3)
BOTH = {"liver": (0, 1), "tumour": (0, 2)}


@pytest.fixture
def study(tmp_path):
    save_nifti(tmp_path / "ct.nii.gz", CT)
    return tmp_path


def squares(slices, tags=None, **sides):
    """A structure set with a square of each of these sides."""
    return structure_set(slices, {name: [(2, ring(1, 1, side, side))] for name, side in sides.items()}, **tags or {})


def square(side):
    return box(2, 1, 1, side, side)


def by_each(raters, **masks):
    return {(rater, name): mask for rater in raters for name, mask in masks.items()}


def test_slicer_segments_go_by_name_whatever_their_values_layers_and_extents(study):
    save_slicer(study / "ann.seg.nrrd", [LIVER + 2 * TUMOUR], BOTH)
    save_slicer(
        study / "bob.seg.nrrd", [(2 * LIVER + TUMOUR)[:, 2:, 7:]], {"Tumour": (0, 1), "Liver": (0, 2)}, (0, 2, 7)
    )
    save_slicer(study / "cy.seg.nrrd", [TUMOUR, LIVER], {"liver": (1, 1), "tumour": (0, 1)})
    save_slicer(study / "di.seg.nrrd", [LIVER, TUMOUR], {"liver": (), "tumour": ()})  # before version 4.11
    assert_opinions(study, by_each(["ann", "bob", "cy", "di"], liver=LIVER, tumour=TUMOUR))


def test_a_segment_that_is_empty_votes_and_one_that_is_absent_does_not(study):
    save_slicer(study / "ann.seg.nrrd", [ball(6), TUMOUR], {"liver": (0, 1), "tumour": (1, 1)})
    save_slicer(study / "bob.seg.nrrd", [np.zeros((1, 1, 1))], BOTH, (0.3, 0.5, 90))
    save_slicer(study / "cy.seg.nrrd", [np.ones((1, 1, 1))], {"liver": (0, 1)}, (2, 3, 4))
    save_slicer(study / "di.seg.nrrd", [np.zeros((1, 1, 1))], {})
    expected = by_each(["ann"], liver=ball(6), tumour=TUMOUR) | by_each(["bob"], liver=ball(0), tumour=ball(0))
    with pytest.warns(RatersegWarning, match=r"everything in di\.seg\.nrrd"):
        assert_opinions(study, expected | {("cy", "liver"): box(2, 3, 4, 4, 5)})


def test_a_file_without_segments_is_an_empty_mask_of_the_only_structure(study):
    save_slicer(study / "ann.seg.nrrd", [TUMOUR], {"tumour": (0, 1)})
    save_slicer(study / "bob.seg.nrrd", [np.zeros((1, 1, 1))], {})
    assert_opinions(study, {("ann", "tumour"): TUMOUR, ("bob", "tumour"): ball(0)})


@pytest.mark.parametrize(
    ("names", "config", "expected"),
    [
        (["Segment_1", "Segment_2"], "", {"value-1": LIVER, "value-2": TUMOUR}),
        (["liver", "tumour"], "[structures]\norgan = [1, 2]\ncore = [2]", {"organ": ball(6), "core": TUMOUR}),
        (["liver", "tumour"], "[structures]\nliver = [1, 2]\ntumour = [2]", {"liver": ball(6), "tumour": TUMOUR}),
        (["liver", "tumour"], "[masks]\nonly = 'tumour'", {"tumour": TUMOUR}),
    ],
)
def test_slicer_files_follow_the_declared_structures(study, names, config, expected):
    (study / "dataset.toml").write_text(config)
    for rater in ("ann", "bob"):
        save_slicer(study / f"{rater}.seg.nrrd", [LIVER + 2 * TUMOUR], dict(zip(names, BOTH.values(), strict=True)))
    assert_opinions(study, by_each(["ann", "bob"], **expected))


@pytest.mark.parametrize("name", ["tumour", "Segment_3"])
def test_single_segments_under_different_names_are_one_structure(study, name):
    save_slicer(study / "ann.seg.nrrd", [3 * TUMOUR], {name: (0, 3)})
    save_slicer(study / "bob.seg.nrrd", [LIVER], {"Segment_1": (0, 1)})
    with pytest.warns(RatersegWarning, match="read as one structure"):
        assert_opinions(study, {("ann", "foreground"): TUMOUR, ("bob", "foreground"): LIVER})


def test_beside_a_plain_label_map_a_slicer_file_is_one_too(study):
    save_slicer(study / "ann.seg.nrrd", [LIVER + 2 * TUMOUR], BOTH)
    save_nifti(study / "bob.nii.gz", (LIVER + 2 * TUMOUR).astype(np.uint8))
    assert_opinions(study, by_each(["ann", "bob"], **{"value-1": LIVER, "value-2": TUMOUR}))


def test_a_structure_set_is_compared_with_a_plain_mask_that_a_manifest_lists(tmp_path):
    save_dicom(tmp_path / "rs.dcm", squares(save_series(tmp_path / "ct", CT), GTV=5))
    write_volume(tmp_path / "mask.nii.gz", square(7).astype(np.uint8), read_volume(tmp_path / "ct").grid)
    write_csv(
        tmp_path / "manifest.csv", [["image", "mask", "rater"], ["ct", "rs.dcm", "a"], ["ct", "mask.nii.gz", "b"]]
    )
    with pytest.warns(RatersegWarning, match="compared with the others' GTV"):
        data = raterseg.load_dataset(tmp_path)
    assert_opinions(data, {("a", "foreground"): square(5), ("b", "foreground"): square(7)})


def test_single_segments_of_different_organs_stay_apart(study):
    save_slicer(study / "ann.seg.nrrd", [LIVER], {"liver": (0, 1)})
    save_slicer(study / "bob.seg.nrrd", [TUMOUR], {"tumour": (0, 1)})
    assert_opinions(study, {("ann", "liver"): LIVER, ("bob", "tumour"): TUMOUR})


@pytest.mark.parametrize(
    ("segments", "message"),
    [
        ({"liver": (0, 1), "tumour": (0, 3)}, "has the value 2, which no segment"),
        ({"liver": (0, 1), "tumour": (0, 1)}, "its header gives two segments the same"),
        ({"liver": (0, 1), "tumour": (1, 2)}, "lacks the layer of tumour"),
        ({"liver": (0, 1), "tumour": (0, "x")}, "the layer or label of 'tumour'"),
    ],
)
def test_a_header_that_contradicts_its_voxels_is_refused_and_can_be_skipped(study, segments, message):
    save_slicer(study / "ann.seg.nrrd", [LIVER + 2 * TUMOUR], BOTH)
    save_slicer(study / "bob.seg.nrrd", [LIVER + 2 * TUMOUR], segments)
    with pytest.raises(RatersegError, match=rf"(?s)1 file cannot.*bob\.seg\.nrrd: {message}"):
        raterseg.scan(study)
    assert_opinions(raterseg.scan(study, skip_bad=True).data, by_each(["ann"], liver=LIVER, tumour=TUMOUR))


def test_slicers_own_files_read_as_slicerio_reads_them(real_data):
    folder = real_data / "as-published/slicer"
    found = opinions(folder)
    for rater in ("Segmentation", "SegmentationOverlapping"):
        theirs = slicerio.read_segmentation(str(folder / f"{rater}.seg.nrrd"))
        layers = theirs["voxels"].reshape(-1, *theirs["voxels"].shape[-3:])
        for segment in theirs["segments"]:
            assert np.array_equal(found[rater, segment["name"]], segment["labelValue"] == layers[segment["layer"]].T)


@pytest.mark.parametrize("is_one_hot", [False, True])
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_a_channel_per_class_is_several_structures(study, suffix, is_one_hot):
    channels = np.stack([~ball(6), LIVER, TUMOUR] if is_one_hot else [ball(6), TUMOUR]).astype(np.uint8)
    if suffix == ".nrrd":
        mask = SimpleITK.GetImageFromArray(np.moveaxis(channels, 0, -1), isVector=True)
        mask.CopyInformation(SimpleITK.ReadImage(study / "ct.nii.gz"))
        SimpleITK.WriteImage(mask, study / "ann.nrrd")
    else:
        save_nifti(study / "ann.nii.gz", channels)
    expected = {(None, f"channel-{n + 1}"): channels[n] > 0 for n in range(is_one_hot, len(channels))}
    assert_opinions(study, expected)


def test_cropped_masks_without_an_image_share_a_grid(tmp_path):
    save_slicer(tmp_path / "case1/rater1.seg.nrrd", [box(1, 2, 3, 6, 9)[1:2, 2:6, 3:9]], {"gtv": (0, 1)}, (1, 2, 3))
    save_slicer(tmp_path / "case1/rater2.seg.nrrd", [np.ones((2, 4, 6))], {"gtv": (0, 1)}, (1, 4, 3))
    first, second = opinions(tmp_path).values()
    assert (first.sum(), second.sum(), (first & second).sum()) == (24, 48, 12)


def test_structure_sets_without_their_series_are_filled_in_millimetres(tmp_path):
    slices = save_series(tmp_path / ".ct", CT, PixelSpacing=[1, 1])
    for rater, side in (("rater1", 5), ("rater2", 9)):
        rois = {"GTV": [(n, ring(1, 1, side, side)) for n in (1, 2, 3)]}
        save_dicom(tmp_path / f"case1/{rater}.dcm", structure_set(slices, rois))
    data = raterseg.scan(tmp_path).data
    assert data.cases[0].grid.spacing == pytest.approx((2, 1, 1))
    assert [mask.sum() for mask in opinions(data).values()] == [3 * 16, 3 * 64]


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("GTV_obsA", None, ("GTV", "obsA")),
        ("Parotid_L_Observer_2", None, ("Parotid_L", "Observer_2")),
        ("Reader 2-GTV", None, ("GTV", "Reader 2")),
        ("expert_L_Parotid", None, ("L_Parotid", "expert")),
        ("GTV (Dr. Ng)", None, ("GTV", "Dr. Ng")),
        ("Observer 2", None, ("foreground", "Observer 2")),
        ("GTV_ann", None, ("GTV", "ann")),
        *((name, None, (name, None)) for name in ("GTV_2", "Lung_L", "Bowel_obstruction", "Chest_Drain", "PTV_high")),
        ("GTV-1vis-3", "{structure}-{rater}", ("GTV-1vis", "3")),
        ("AB_Lung_L", "{rater}_{structure}", ("Lung_L", "AB")),
        ("AB", "{rater}", ("foreground", "AB")),
        ("GTV_obsA", "{structure}", ("GTV_obsA", None)),
    ],
)
def test_a_name_splits_into_structure_and_rater(name, pattern, expected):
    assert split_name(name, pattern, frozenset(["ann", "2", "L", "lung"])) == expected


def test_observers_in_the_names_of_one_file_are_raters_also_in_the_written_manifest(tmp_path):
    file = squares(save_series(tmp_path / "ct", CT), GTV_obsA=4, GTV_obsB=5, CTV_obsA=8, CTV_obsB=9, GTV=6, BODY=15)
    save_dicom(tmp_path / "rs.dcm", file)
    sides = {("obsA", "GTV"): 4, ("obsB", "GTV"): 5, ("obsA", "CTV"): 8, ("obsB", "CTV"): 9}
    expected = {key: square(side) for key, side in (sides | {(None, "GTV"): 6, (None, "BODY"): 15}).items()}
    with pytest.warns(RatersegWarning, match="GTV_obsA is read as GTV by obsA"):
        assert_opinions(raterseg.scan(tmp_path, tmp_path / "manifest.csv").data, expected)
    assert_opinions(raterseg.load_dataset(tmp_path), expected)


def test_initials_in_names_are_pointed_out_with_the_setting_that_splits_them(tmp_path):
    save_dicom(tmp_path / "rs.dcm", squares(save_series(tmp_path / "ct", CT), Lung_L=3, Lung_R=9, GTV_AB=4, GTV_CD=5))
    setting = 'segment_names = "{structure}_{rater}"'
    assert len(answered(tmp_path, "GTV_AB and GTV_CD lie on the same pixels", "If not").structures) == 4
    assert setting in question(tmp_path, "GTV_AB")["If they are one structure by several raters"]
    (tmp_path / "dataset.toml").write_text(f"[masks]\n{setting}\nonly = 'GTV'")
    assert_opinions(tmp_path, {("AB", "GTV"): square(4), ("CD", "GTV"): square(5)})
    for pattern, message in (("{name}_{rater}", "Write it with"), ("{structure}+{rater}", "fits no name")):
        (tmp_path / "dataset.toml").write_text(f"[masks]\nsegment_names = '{pattern}'")
        with pytest.raises(RatersegError, match=message):
            raterseg.scan(tmp_path)


def test_spellings_are_pointed_out_and_can_be_mapped(tmp_path):
    slices = save_series(tmp_path / "ct", CT)
    save_dicom(tmp_path / "ann.dcm", squares(slices, **{"GTV-1": 8, "Cord": 3}))
    save_dicom(tmp_path / "bob.dcm", squares(slices, gtv=9, CORD=4))
    save_segmentation(tmp_path / "cy.dcm", slices, {"GTV_cy": square(7)})
    assert len(answered(tmp_path, "under different names", "one structure").structures) == 2
    (tmp_path / "dataset.toml").write_text("[spellings]\nGTV = ['GTV-1']")
    sides = {("ann", "GTV"): 8, ("bob", "GTV"): 9, ("cy", "GTV"): 7, ("ann", "Cord"): 3, ("bob", "Cord"): 4}
    assert_opinions(tmp_path, {key: square(side) for key, side in sides.items()})


def test_a_manifest_picks_structures_and_raters(tmp_path):
    save_dicom(tmp_path / "rs.dcm", squares(save_series(tmp_path / "ct", CT), GTV_ann=4, GTV_bob=5, Heart=9))
    rows = [["ann", "gtv"], ["bob", ""], ["cy", "Hart"]]
    write_csv(
        tmp_path / "manifest.csv", [["image", "mask", "rater", "structure"], *(["ct", "rs.dcm", *r] for r in rows)]
    )
    with pytest.raises(RatersegError, match=r"line 4: .*rs\.dcm: Unknown structure 'Hart'. Did you mean 'Heart'"):
        raterseg.load_dataset(tmp_path)
    assert_opinions(
        raterseg.load_dataset(tmp_path, skip_bad=True), {("ann", "gtv"): square(4), ("bob", "gtv"): square(5)}
    )


@pytest.mark.parametrize("told_by", ["folder", "OperatorsName", "StructureSetLabel", "name"])
def test_structure_sets_find_their_series_and_their_raters(tmp_path, told_by):
    for number in (0, 1):
        slices = save_series(tmp_path / f"series/{'xy'[number]}", CT + number, PatientID=f"p{number}")
        for side, rater in enumerate(["reader1", "reader2"], start=4 + 4 * number):
            tags = {told_by: rater} if told_by[0].isupper() else {}
            file = squares(slices, tags, **{"GTV" + f"_{rater}" * (told_by == "name"): side})
            save_dicom(tmp_path / (rater if told_by == "folder" else "rt") / f"RS.{file.SOPInstanceUID}.dcm", file)
    assert_opinions(tmp_path, {("reader1", "GTV"): square(8), ("reader2", "GTV"): square(9)}, case=1)


def test_each_observers_copy_of_a_series_is_one_image_and_a_dose_is_no_mask(tmp_path):
    slices = save_series(tmp_path / "observer1/ct", CT)
    shutil.copytree(tmp_path / "observer1", tmp_path / "observer2")
    for number in (1, 2):
        save_dicom(tmp_path / f"observer{number}/ct/rs.dcm", squares(slices, GTV=4 + number))
    save_series(tmp_path / "observer1", CT[:1], Modality="RTDOSE")
    assert_opinions(tmp_path, {("observer1", "GTV"): square(5), ("observer2", "GTV"): square(6)})


def test_series_in_one_frame_of_reference_are_told_apart_or_not_guessed(tmp_path):
    ct, pet = (save_series(tmp_path / name, CT, FrameOfReferenceUID="1.2") for name in ("ct", "pet"))
    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=pet[0].SeriesInstanceUID)])
    named = {"ReferencedFrameOfReferenceSequence": [item(RTReferencedStudySequence=[study])]}
    save_dicom(tmp_path / "a.dcm", squares(pet, named, GTV=5))
    save_dicom(tmp_path / "b.dcm", squares(ct, GTV=6))
    result = raterseg.scan(tmp_path)
    assert [case.name for case in result.data.cases] == ["pet"]
    assert "fits each of ct, pet" in result.unplaced["b.dcm"]


@pytest.mark.parametrize("size", [0, 260, -60])
@pytest.mark.parametrize("is_seg", [False, True])
def test_a_raters_broken_file_in_a_folder_is_not_passed_over(tmp_path, size, is_seg):
    slices = save_series(tmp_path / "ct", CT)
    for rater in ("ann", "bob", "cy"):
        path = save_dicom(tmp_path / f"RS_{rater}.dcm", squares(slices, GTV=5))
    if is_seg:
        save_segmentation(path, slices, {"GTV": square(5)})
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(RatersegError, match=r"(?s)RS_cy\.dcm: .*skip_bad=True"):
        raterseg.load_dataset(tmp_path)
    assert_opinions(raterseg.load_dataset(tmp_path, skip_bad=True), by_each(["ann", "bob"], GTV=square(5)))


def test_an_outline_never_lands_on_another_patient(tmp_path):
    save_series(tmp_path / "ct", CT)
    write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["ct", "rs.dcm"]])
    save_dicom(tmp_path / "rs.dcm", squares(save_series(tmp_path / "again", CT), GTV=5))
    with pytest.warns(RatersegWarning, match="are not the image's"):
        raterseg.load_dataset(tmp_path)
    save_dicom(tmp_path / "rs.dcm", squares(save_series(tmp_path / "other", CT, PatientID="p2"), GTV=5))
    with pytest.raises(RatersegError, match=r"rs\.dcm: was drawn on another series, of another patient ID"):
        raterseg.load_dataset(tmp_path)


@pytest.mark.parametrize("format", ["rtstruct", "dicom-seg", "seg.nrrd"])
def test_a_fused_folder_reads_back_and_can_be_scored(tmp_path, format):
    slices = save_series(tmp_path / "study/ct", CT)
    save_dicom(tmp_path / "study/ann.dcm", squares(slices, GTV=4, CTV=9, Node=1))
    save_dicom(tmp_path / "study/bob.dcm", squares(slices, GTV=6))
    data = raterseg.scan(tmp_path / "study").data
    fused = raterseg.fuse(data, tmp_path / "out", method="intersection", format=format)
    assert_opinions(raterseg.load_dataset(fused), by_each([None], GTV=square(4), CTV=square(9), Node=ball(0)))
    assert raterseg.evaluate_predictions(tmp_path / "out", data).structures["CTV"].per_rater_dice.value == 1


def test_a_structure_set_in_another_patients_folder_goes_to_its_series(tmp_path):
    series = {case: save_series(tmp_path / case / "ct", CT + n, PatientID=case) for n, case in enumerate(("p1", "p2"))}
    for case, name, side in (
        ("p1", "p1/ann", 3),
        ("p1", "p1/cy", 4),
        ("p1", "p2/bob", 5),
        ("p2", "p2/ann", 6),
        ("p2", "p2/cy", 7),
    ):
        save_dicom(tmp_path / f"{name}.dcm", squares(series[case], GTV=side))
    sides = {"ann": 3, "cy": 4, "bob": 5}
    assert_opinions(raterseg.scan(tmp_path).data, {(rater, "GTV"): square(side) for rater, side in sides.items()})
