"""What a fusion records of its masks, how reviews and models take part, and its formats."""

import hashlib
import json

import numpy as np
import pydicom
import pytest

import raterseg
from raterseg import RatersegError
from raterseg.core.crops import Crop
from raterseg.fusion.fuse import run_fusion
from raterseg.fusion.refinement import Refinement
from raterseg.io.on_grid import read_volume
from raterseg.storage.output import sole_writer
from tests.helpers import NESTED, disc, grey, noise, pixels, read_csv, save, write_csv, write_study
from tests.volumes import ball, save_nifti, save_series
from tests.web.reviewing import client_of, eye

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
THREE = {"a": disc(6), "b": disc(9), "c": disc(12)}


def record_of(folder):
    return json.loads((folder / "provenance.json").read_text(encoding="utf-8"))


def reasons(image):
    return {mask["mask"]: mask["reason"] for mask in image["masks_left_out"]}


def model(scores, fingerprint="one"):
    """Gives these scores on the first image, and keeps the rule's on the others."""

    def refine(case, drawn, _):
        return Crop.of(scores.astype(np.float32)) if case.name == data_names[0] else None

    def prepare(data):
        data_names.append(data.cases[0].name)
        return Refinement(refine, fingerprint, {"weight": 0.25})

    data_names = []
    return prepare


def test_the_record_accounts_for_every_mask_with_its_checksum(tmp_path, cli):
    study = write_study(tmp_path / "in", [THREE] * 4, "[structures]\nx = [255]")
    (study / "masks/0-0.png").write_bytes(b"")
    save(study / "masks/1-0.png", disc() * np.uint8(77))
    save(study / "masks/1-1.png", grey(disc(shape=(24, 24))))
    (study / "images/3.png").unlink()
    with (study / "manifest.csv").open("a") as manifest:
        manifest.write("images/0.png,masks/0-1.png,Smith, Ann\n")
    (study / "redo.txt").write_text("masks/2-2.png")
    assert cli("fuse", study, "-o", tmp_path / "out", "--skip-bad", "--exclude", study / "redo.txt").code == 0

    record = record_of(tmp_path / "out")
    images = record["images"]
    assert (record["format_version"], record["method"], record["model"]) == (1, "midway", None)
    assert [[mask["rater"] for mask in image["masks_used"]] for image in images.values()] == [
        ["b", "c"],
        ["c"],
        ["a", "b"],
    ]
    assert list(map(reasons, images.values())) == [
        {"masks/0-0.png": "the file is empty (0 bytes)"},
        {"masks/1-0.png": "has the value 77", "masks/1-1.png": "is 24×24, and its image is 48×48"},
        {"masks/2-2.png": "it is listed in redo.txt"},
    ]
    assert len(reasons(record["images_left_out"]["3"])) == 3
    assert "line 14: 4 cells" in record["skipped_input"][0]
    for image in images.values():
        masks = [file for mask in image["masks_used"] + image["masks_left_out"] for file in mask["files"]]
        assert len(masks) == 3
        for file in (image["image"], *masks, *image["results"]):
            assert file["sha256"] == hashlib.sha256((tmp_path / "out" / file["file"]).read_bytes()).hexdigest()


def test_a_review_and_a_list_go_together_and_a_model_leaves_what_was_settled(tmp_path):
    study = write_study(tmp_path / "in", [THREE] * 2)
    with client_of(study, tmp_path / "review") as client:
        client.accept(0, "rater-2")
        client.act(1, "exclusions", masks=[0], excluded=True)
    (study / "redo.txt").write_text("masks/0-0.png\nmasks/0-1.png\nmasks/0-2.png\nmasks/1-1.png")
    run_fusion(
        study,
        tmp_path / "out",
        "majority",
        exclude=study / "redo.txt",
        decisions=tmp_path / "review",
        refinement=model(disc(3)),
    )
    assert np.array_equal([pixels(tmp_path / f"out/{name}.png") for name in "01"], [grey(disc(12))] * 2)
    settled, other = record_of(tmp_path / "out")["images"].values()
    assert settled["review"] == {"decision": "settled", "decided_from": "c", "edited": "no", "decided_by": "Ada"}
    assert list(reasons(settled).values()) == ["the review settled on another mask in its place"] * 3
    assert reasons(other) == {
        "masks/1-0.png": "it was excluded in the review",
        "masks/1-1.png": "it is listed in redo.txt",
    }


@pytest.mark.parametrize("by_value", [False, True])
def test_a_settled_structure_is_not_cut_by_the_fusion_of_the_one_around_it(tmp_path, by_value):
    if by_value:
        cases = [{"ann": disc(8) * np.uint8(128), "bob": disc(9) * np.uint8(128), "cy": eye(10, 10)}]
        declared = (
            '[raters.ann]\nnot_drawn = ["cup"]\n[raters.bob]\nnot_drawn = ["cup"]\n[raters.cy]\nnot_drawn = ["disc"]'
        )
        study = write_study(tmp_path, cases, NESTED + declared)
    else:
        drawn = [("ann", "disc", 8), ("ann", "cup", 3), ("bob", "disc", 9), ("cy", "cup", 10)]
        rows = [["0.png", save(tmp_path / f"m{size}.png", grey(disc(size))).name, *who] for *who, size in drawn]
        save(tmp_path / "0.png", noise())
        study = write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater", "structure"], *rows])
    with client_of(study, tmp_path / "review") as client:
        client.accept(0, next(source["key"] for source in client.details(0)["sources"] if source["label"] == "cy"))
    [item] = raterseg.load_dataset(raterseg.fuse(study, tmp_path / "out", decisions=tmp_path / "review"))
    assert np.array_equal(item.masks.any(axis=0), [disc(10), disc(10)])


def test_a_models_masks_are_marked_and_stay_so_when_fused_again(tmp_path):
    study = write_study(tmp_path / "in", [THREE] * 2)
    run_fusion(study, tmp_path / "out", refinement=model(0.6 * disc(20)))
    manifest = tmp_path / "out/manifest.csv"
    assert np.array_equal([pixels(tmp_path / f"out/{name}.png") for name in "01"], [grey(disc(20)), grey(disc(9))])
    assert record_of(tmp_path / "out")["model"] == {"fingerprint": "one", "weight": 0.25}
    for result in (manifest, raterseg.fuse(manifest, tmp_path / "again")):
        assert [row["origin"] for row in read_csv(result)] == ["model-labelled", ""]
        assert [image["model_labelled"] for image in record_of(result.parent)["images"].values()] == [
            ["foreground"],
            [],
        ]
    with pytest.raises(RatersegError, match="the model is another one"):
        run_fusion(study, tmp_path / "out", resume=True, refinement=model(disc(20), "two"))


def test_a_second_writer_is_kept_out(tmp_path):
    study = write_study(tmp_path / "in", [THREE])
    with sole_writer(tmp_path / "out"), pytest.raises(RatersegError, match="another run is writing there"):
        raterseg.fuse(study, tmp_path / "out", resume=True)


@pytest.fixture
def series(tmp_path):
    """Three raters' GTV on a DICOM series, and a node that they find empty."""
    save_series(tmp_path / "ct", noise(0, ball().shape).astype(np.int16))
    affine = read_volume(tmp_path / "ct").grid.affine[:, [2, 1, 0, 3]]
    drawn = [(rater, "GTV", size) for rater, size in zip("abc", (5, 6, 7), strict=True)] + [("a", "Knoten ä", 0)]
    rows = [["ct", save_nifti(tmp_path / f"{size}.nii.gz", ball(size), affine).name, *who] for *who, size in drawn]
    return write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater", "structure"], *rows])


@pytest.mark.parametrize(
    ("format", "file"), [("rtstruct", "ct.dcm"), ("dicom-seg", "ct.dcm"), ("seg.nrrd", "ct.seg.nrrd")]
)
def test_each_format_reads_back_as_a_data_set(series, tmp_path, cli, format, file):
    assert cli("fuse", series, "-o", tmp_path / "out", "--format", format).code == 0
    assert {row["mask"] for row in read_csv(tmp_path / "out/manifest.csv")} == {file}
    [item] = raterseg.load_dataset(tmp_path / "out")
    assert item.structures == ("GTV", "Knoten ä")
    assert np.array_equal(item.masks[item.annotated], [ball(6), ball(0)])


@pytest.mark.parametrize(("refinement", "kind"), [(None, "SEMIAUTOMATIC"), (model(ball(4)), "AUTOMATIC")])
def test_dicom_says_whether_a_model_had_a_say(series, tmp_path, refinement, kind):
    run_fusion(series, tmp_path / "out", format="rtstruct", refinement=refinement)
    regions = pydicom.dcmread(tmp_path / "out/ct.dcm").StructureSetROISequence
    assert {region.ROIGenerationAlgorithm for region in regions} == {kind}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"format": "rtstruct"}, "is for volumes"), ({"format": "dicom-seg", "method": "mean"}, "no soft masks")],
)
def test_a_format_that_cannot_hold_the_result_is_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(RatersegError, match=message):
        raterseg.fuse(write_study(tmp_path, [THREE]), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
