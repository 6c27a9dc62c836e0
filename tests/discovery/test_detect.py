"""Folders without a manifest."""

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from tests.helpers import disc, grey, noise, read_csv, save
from tests.volumes import SHAPE, ball, save_nifti, save_segmentation, save_series

CASES = ("1", "2", "10")


def build(folder, image, mask, raters=("ann", "bob"), cases=CASES):
    """Each mask's size tells its case and its rater. Gives what a right reading finds."""
    expected = set()
    for number, case in enumerate(cases):
        save(folder / image.format(case=case), noise(number))
        for index, rater in enumerate(raters):
            drawn = disc(4 + 4 * number + index)
            save(folder / mask.format(case=case, rater=rater), grey(drawn))
            expected.add((image.format(case=case), rater, drawn.sum()))
    return expected


def found(data, folder):
    return {
        (case.source.relative_to(folder).as_posix(), annotation.rater, mask.sum())
        for case in data.cases
        for annotation, mask in zip(case.annotations, data.read_masks(case), strict=True)
    }


@pytest.mark.parametrize(
    ("image", "mask", "raters"),
    [
        ("images/{case}.png", "masks/{rater}/{case}.png", ("ann", "bob")),
        ("images/{case}.jpg", "{rater}/{case}.png", ("ann", "Zoë B")),
        ("scans/p{case}.JPG", "{rater}/masks/Seg_P{case}.png", ("ann", "bob")),
        ("fundus/img{case}.png", "masks_{rater}/mask{case}.png", ("ann", "bob")),
        ("images/{case}.png", "masks/{rater}/{case}.png", ("rater_1", "rater_2")),
        ("case{case}/image.png", "case{case}/{rater}.png", ("ann", "bob")),
        ("case_{case}/image.png", "case_{case}/masks/{rater}.png", ("rater_1", "rater_2")),
        ("é {case}/IMG_77{case}.jpg", "é {case}/{rater}.png", ("ann", "bob")),
        ("{case}/{case}.png", "{case}/{case}_{rater}_mask.png", ("ann", "bob")),
        ("Image_{case}L.jpg", "Image_{case}L_{rater}.png", ("1stHO", "2ndHO")),
        ("images/{case}.png", "masks/{case}_{rater}.png", ("1", "2")),
        ("images/{case}.png", "masks/{rater}/{case}.png", ("1", "2")),
        ("images/s-{case}.png", "masks/s-{case}-{rater}.png", ("Person1_Amira", "Person1_ImageJ")),
        ("images/{case}_training.tif", "1st_manual/{case}_manual1.gif", (None,)),
        ("imagesTr/la_{case}_0000.png", "labelsTr/la_{case}.png", (None,)),
        ("images/{case}.png", "masks/{case}.png", (None,)),
        ("{case}.png", "{case}_mask.png", (None,)),
        ("images/patient{case}/slice0.png", "labels/{rater}/patient{case}/slice0.png", ("ann", "bob")),
    ],
)
def test_usual_layouts(tmp_path, image, mask, raters):
    expected = build(tmp_path, image, mask, raters)
    result = raterseg.scan(tmp_path, tmp_path / "manifest.csv")
    assert found(result.data, tmp_path) == found(raterseg.load_dataset(tmp_path), tmp_path) == expected
    assert not result.unplaced


def test_padding_and_separators_do_not_matter(tmp_path):
    expected = build(tmp_path, "images/Case{case}.png", "masks/{rater}/case_00{case}.png")
    assert found(raterseg.scan(tmp_path).data, tmp_path) == expected


@pytest.mark.parametrize("mask", ["masks/rater_{rater}/{case}.png", "masks/{case}_{rater}.png"])
def test_a_mask_without_its_image_does_not_go_to_the_one_with_its_raters_number(tmp_path, mask):
    build(tmp_path, "images/{case}.png", mask, raters="12", cases="1234")
    (tmp_path / "images/4.png").unlink()
    result = raterseg.scan(tmp_path)
    assert [len(case.annotations) for case in result.data.cases] == [2, 2, 2]
    assert len(result.unplaced) == 2


@pytest.mark.parametrize(("here", "missing"), [("patient1", "patient2"), ("train", "test")])
@pytest.mark.parametrize("patterns", [(), "masks/*/{case}.png"])
def test_masks_whose_whole_folder_of_images_is_missing_go_to_no_other(tmp_path, here, missing, patterns):
    expected = build(tmp_path, f"images/{here}/{{case}}.png", f"masks/{here}/{{case}}.png", raters=(None,))
    save(tmp_path / f"masks/{missing}/1.png", grey(disc()))
    result = raterseg.scan(tmp_path, patterns=patterns)
    assert (found(result.data, tmp_path), list(result.unplaced)) == (expected, [f"masks/{missing}/1.png"])


def test_a_broken_mask_is_an_error_whatever_its_name(tmp_path):
    build(tmp_path, "{case}.png", "{case}_{rater}.png")
    (tmp_path / "10_ann.png").write_bytes(b"")
    with pytest.raises(RatersegError, match=r"10_ann\.png: the file is empty"):
        raterseg.scan(tmp_path)


def test_one_image_is_enough(tmp_path):
    expected = build(tmp_path, "image.png", "{rater}.png", cases=["x"])
    assert found(raterseg.scan(tmp_path).data, tmp_path) == expected


def test_splits_and_patients_come_from_folders_and_equal_names_stay_apart(tmp_path):
    expected = build(tmp_path, "train/images/patient7/{case}.png", "train/masks/{rater}/patient7/{case}.png")
    expected |= build(tmp_path, "test/images/patient8/{case}.png", "test/masks/{rater}/patient8/{case}.png", cases="21")
    save(tmp_path / "test/masks/ann/patient8/10.png", grey(disc()))
    result = raterseg.scan(tmp_path)
    assert found(result.data, tmp_path) == expected
    assert {(case.split, case.group) for case in result.data.cases} == {("train", "patient7"), ("test", "patient8")}
    assert result.unplaced == {"test/masks/ann/patient8/10.png": "a mask without an image"}


def test_a_patient_in_the_file_name_is_the_group(tmp_path):
    build(tmp_path, "images/{case}.png", "{rater}/{case}.png", cases=("pat1_s1", "pat1_s2", "pat10_s1"))
    assert sorted(case.group for case in raterseg.scan(tmp_path).data.cases) == ["pat1", "pat1", "pat10"]


def test_every_file_that_is_not_placed_is_printed(cli, tmp_path):
    build(tmp_path, "images/{case}.png", "masks/{rater}/{case}.png")
    save(tmp_path / "images/3.png", noise(9))
    save(tmp_path / "masks/ann/4.png", grey(disc()))
    for name in ("notes.txt", "Thumbs.db", "images/._1.png", ".DS_Store"):
        (tmp_path / name).write_text("x")
    done = cli("scan", tmp_path)
    assert "Masks by rater: ann 3, bob 3" in done.out
    assert [line[4:].partition(":")[0] for line in done.out.splitlines() if line.startswith("  - ")] == [
        "images/3.png",
        "masks/ann/4.png",
        "notes.txt",
    ]
    assert not (tmp_path / "manifest.csv").exists()
    with pytest.warns(RatersegWarning, match="has no manifest.*Not used: 3 files"):
        assert raterseg.audit_dataset(tmp_path).data.raters == ["ann", "bob"]


def test_two_readings_ask_for_a_pattern(tmp_path):
    expected = build(tmp_path, "images/{case}.png", "masks/{rater}/{case}.png", raters="12", cases="12")
    with pytest.raises(RatersegError, match="could be a mask of any of") as question:
        raterseg.scan(tmp_path)
    offered = [option.patterns for option in question.value.options]
    assert (offered[0], offered[1][0][:13]) == (["masks/{rater}/{case}.png"], "masks/{case}/")
    assert found(raterseg.scan(tmp_path, patterns=offered[0]).data, tmp_path) == expected


def test_raters_crossed_with_structures_ask_for_a_pattern(tmp_path):
    for structure in ("liver", "spleen"):
        build(tmp_path, "images/{case}.png", f"masks/{{rater}}/{structure}/{{case}}.png")
    with pytest.raises(RatersegError, match="either 'ann' or 'liver' could be the rater"):
        raterseg.scan(tmp_path)
    data = raterseg.scan(tmp_path, patterns=["masks\\{annotator}\\{structure}\\{case}.PNG"]).data
    assert (data.raters, data.structures.names) == (["ann", "bob"], ("liver", "spleen"))


def test_patterns_take_the_case_that_has_an_image(tmp_path):
    expected = build(tmp_path, "{case}.png", "{case}_{rater}.png", ("dr_a", "dr_b"), ("x_1", "x_2"))
    assert found(raterseg.scan(tmp_path, patterns="{case}_{rater}.png").data, tmp_path) == expected


def test_a_pattern_picks_one_of_several_images(tmp_path):
    expected = build(tmp_path, "site/{case}/t2.png", "site/{case}/seg_{rater}.png")
    build(tmp_path, "site/{case}/t1.png", "", raters=())
    with pytest.raises(RatersegError, match=r"(?s)could be a mask of any of.*channels t1, t2.*/t2.png"):
        raterseg.scan(tmp_path)
    result = raterseg.scan(tmp_path, patterns="{place}/{case}/seg_{rater}.*", images="**/{case}/t2.png")
    assert found(result.data, tmp_path) == expected
    assert (result.data.attributes, len(result.unplaced)) == (["place"], 3)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("masks/{rater}/x.png", "lacks {case}"),
        ("masks/{rator}/{case}.png", "has {rator}"),
        ("{case}.png", "no file fits"),
    ],
)
def test_a_bad_pattern_is_explained(tmp_path, pattern, message):
    build(tmp_path, "images/{case}.png", "masks/{rater}/{case}.png")
    with pytest.raises(RatersegError, match=message):
        raterseg.scan(tmp_path, patterns=pattern)


def test_inverted_and_resized_masks_are_reported_together_and_the_flags_are_saved(cli, tmp_path):
    save(tmp_path / "in/images/1.png", noise())
    save(tmp_path / "in/ann/1.png", grey(~disc()))
    save(tmp_path / "in/bob/1.png", grey(~disc().repeat(2, axis=0).repeat(2, axis=1)))
    manifest = tmp_path / "work/manifest.csv"
    done = cli("scan", tmp_path / "in", "-o", manifest)
    assert (done.code, "--invert-masks" in done.err, "--resize-masks" in done.err) == (1, True, True)
    assert not manifest.parent.exists()
    assert cli("scan", tmp_path / "in", "-o", manifest, "--invert-masks", "--resize-masks").code == 0
    data = raterseg.load_dataset(manifest)
    assert (data.read_masks(data.cases[0]) == disc()).all()
    assert read_csv(manifest)[0]["image"] == "../in/images/1.png"


def test_earlier_results_in_the_folder_are_no_rater(tmp_path):
    expected = build(tmp_path, "images/{case}.png", "{rater}/{case}.png")
    raterseg.fuse(raterseg.scan(tmp_path).data, tmp_path / "fused")
    result = raterseg.scan(tmp_path)
    assert found(result.data, tmp_path) == expected
    assert result.unplaced == {"fused": "a folder that raterseg wrote"}


def test_nothing_is_overwritten(tmp_path):
    build(tmp_path / "in", "images/{case}.png", "masks/{rater}/{case}.png")
    (tmp_path / "mine.csv").write_text("mine")
    (tmp_path / "dataset.toml").write_text("[masks]\ninvert = true")
    with pytest.raises(RatersegError, match=r"must be a new \.csv"):
        raterseg.scan(tmp_path / "in", tmp_path / "mine.csv")
    with pytest.raises(RatersegError, match="differs from the settings"):
        raterseg.scan(tmp_path / "in", tmp_path / "new.csv")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dataset.toml", "in", "mine.csv"]


def test_linked_folders_are_followed_without_looping(tmp_path):
    expected = build(tmp_path / "in", "images/{case}.png", "../store/{rater}/{case}.png")
    (tmp_path / "in/masks").symlink_to(tmp_path / "store")
    (tmp_path / "in/images/loop").symlink_to(tmp_path / "in")
    assert found(raterseg.scan(tmp_path / "in").data, tmp_path / "in") == expected


def test_dicom_series_go_with_the_segmentations_that_name_them(tmp_path):
    for number in range(2):
        slices = save_series(tmp_path / f"1.2.{number}", noise(number, SHAPE).astype(np.int16), PatientID=f"p{number}")
        for index, creator in enumerate(("Ann", "Bob")):
            save_segmentation(
                tmp_path / f"export/{'wxyz'[2 * number + index]}.dcm",
                slices,
                {"liver": ball(3 + 2 * number + index)},
                creator,
            )
    raterseg.scan(tmp_path, tmp_path / "manifest.csv")
    data = raterseg.load_dataset(tmp_path)
    assert (data.structures.names, len({case.group for case in data.cases})) == (("liver",), 2)
    radii = {("1.2.0", "Ann"): 3, ("1.2.0", "Bob"): 4, ("1.2.1", "Ann"): 5, ("1.2.1", "Bob"): 6}
    assert found(data, tmp_path) == {(*key, ball(radius).sum()) for key, radius in radii.items()}


def test_volumes_in_a_folder_per_case(tmp_path):
    for case in "ab":
        save_nifti(tmp_path / case / "ct.nii.gz", noise(ord(case), SHAPE))
        for rater in ("ann", "bob"):
            save_nifti(tmp_path / case / f"{rater}.nii.gz", ball())
    assert found(raterseg.scan(tmp_path).data, tmp_path) == {
        (f"{case}/ct.nii.gz", rater, ball().sum()) for case in "ab" for rater in ("ann", "bob")
    }


def test_a_number_that_could_be_the_rater_could_count_pieces_too(tmp_path):
    for case in "ab":
        save(tmp_path / f"{case}/photo.png", noise(ord(case)))
        for rater in ("ann", "bob"):
            for piece in (1, 2):
                save(tmp_path / f"{case}/{rater}_kidney_{piece}.png", grey(disc(4, (24, 16 * piece))))
    with pytest.raises(RatersegError, match=r"\{piece\}"):
        raterseg.scan(tmp_path)
