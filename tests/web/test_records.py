"""A decision is used only for what it was made on, and a download keeps what its data set knew."""

import gzip
import json

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.data.decisions.verdicts import with_decisions
from tests.helpers import TINY, contents, disc, grey, noise, pixels, read_csv, save, write_csv
from tests.volumes import ball, save_segmentation, save_series
from tests.web.reviewing import client_of, write_eyes

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
ORGANS = {"liver": disc(6, (12, 12)), "spleen": disc(6, (34, 34))}


def write_organs(folder, drawn):
    """`drawn` has each rater's masks by structure."""
    rows = [
        ["0.png", save(folder / f"{rater}-{name}.png", grey(mask)).name, rater, name]
        for rater, masks in drawn.items()
        for name, mask in masks.items()
    ]
    save(folder / "0.png", noise())
    write_csv(folder / "manifest.csv", [["image", "mask", "rater", "structure"], *rows])
    return folder


def settled(study, review):
    return [mask for mask in with_decisions(raterseg.load_dataset(study), review).annotations if mask.settled]


def as_format_2(review):
    document = json.loads((review / "review.json").read_text()) | {"format_version": 2}
    del document["structures"]
    for verdict in document["verdicts"].values():
        del verdict["grid"]
    (review / "review.json").write_text(json.dumps(document))


@pytest.mark.parametrize("is_old", [False, True])
def test_a_decision_counts_only_for_its_structure(tmp_path, is_old):
    study = write_organs(tmp_path / "study", {"ann": ORGANS, "bob": ORGANS})
    for review, only in (("both", list(ORGANS)), ("liver", ["liver"])):
        (study / "dataset.toml").write_text(f"[masks]\nonly = {only}\n")
        with client_of(study, tmp_path / review) as client:
            client.accept(0, "rater-0")
        if is_old:
            as_format_2(tmp_path / review)
    (study / "dataset.toml").write_text("[masks]\nonly = ['spleen']\n")
    with pytest.warns(RatersegWarning, match="about liver, and not spleen"):
        assert not settled(study, tmp_path / "liver")
    [mask] = settled(study, tmp_path / "both")
    assert np.array_equal(mask.settled.channel(0), ORGANS["spleen"])
    with pytest.raises(RatersegError, match="a review of liver, and this"), client_of(study, tmp_path / "both"):
        pass


def test_a_lone_structure_may_get_its_name_later(tmp_path):
    study = write_organs(tmp_path / "study", {"ann": {"": disc(9)}})
    with client_of(study, tmp_path / "review") as client:
        client.fill(0, "rater-0", 0, (0, 0, 4, 4))
        client.accept(0, "draft")
    (study / "dataset.toml").write_text("[structures]\nlesion = [255]\n")
    assert settled(study, tmp_path / "review")
    with client_of(study, tmp_path / "review") as client:
        client.fill(0, "draft", 0, (4, 0, 8, 4))
        client.accept(0, "draft")
        assert np.count_nonzero(pixels(client.download(tmp_path / "zip") / "masks/0.png")) == disc(9).sum() + 32


@pytest.mark.parametrize(
    ("source", "is_old"), [("rater-0", True), ("fusion-majority", True), ("rater-0", False), ("draft", False)]
)
def test_masks_without_an_image_never_move_with_the_grid(tmp_path, source, is_old):
    import nibabel

    def cube(rater, left):
        affine = np.eye(4)
        affine[0, 3] = 20 + left
        nibabel.save(nibabel.Nifti1Image(np.pad(np.ones((6, 6, 6), "u1"), 3), affine), tmp_path / f"{rater}.nii.gz")
        return ["k", f"{rater}.nii.gz", rater]

    rows = [cube("ann", 0), cube("bob", 0), cube("cy", -4)]
    study, review = write_csv(tmp_path / "manifest.csv", [["case", "mask", "rater"], *rows]), tmp_path / "review"
    with client_of(study, review) as client:
        client.fill(0, "rater-0", 0, (0, 0, 2, 2), slice=5)
        client.accept(0, source)
    if is_old:
        as_format_2(review)
    cube("cy", 4)
    with pytest.warns(RatersegWarning, match="grid or spacing has changed"):
        assert not settled(study, review)
    with client_of(study, review) as client:
        assert (client.marks()["0"]["status"], client.details(0)["chosen"]) == ("changed", None)
        assert "draft" not in [source["key"] for source in client.details(0)["sources"]]
    cube("cy", -4)
    assert settled(study, review)


def test_a_decision_holds_when_a_spacing_is_added_and_not_when_it_is_changed(tmp_path):
    study, review = write_eyes(tmp_path / "study", 2), tmp_path / "review"
    config = (study / "dataset.toml").read_text()
    for index, spacing in enumerate(("", "spacing = 0.5\n")):
        (study / "dataset.toml").write_text(spacing + config)
        with client_of(study, review) as client:
            client.accept(index, "rater-0")
    assert len(settled(study, review)) == 2
    (study / "dataset.toml").write_text("spacing = 0.25\n" + config)
    assert len(settled(study, review)) == 1
    with client_of(study, review) as client:
        assert [mark["status"] for mark in client.marks().values()] == ["accepted", "changed"]


@pytest.mark.parametrize("status", ["accepted", "flagged", None])
def test_a_page_that_has_not_seen_a_decision_cannot_replace_it(tmp_path, status):
    with client_of(write_eyes(tmp_path / "study", 1), tmp_path / "review") as client:
        seen = client.details(0)
        client.accept(0, "rater-0")
        before = contents(tmp_path / "review")
        late = client.post("/api/images/0/decision", json=seen | {"status": status, "source": "rater-1", "by": "Bo"})
        assert (late.status_code, contents(tmp_path / "review")) == (409, before)


def test_a_structure_that_is_taken_leaves_the_others_and_names_its_own_origin(tmp_path):
    """Each rater keeps the two apart, but bob's liver reaches into ann's spleen."""
    bob = {"liver": disc(6, (28, 28)), "spleen": disc(3, (42, 42))}
    study = write_organs(tmp_path / "study", {"ann": ORGANS, "bob": bob, "cy": ORGANS})
    with client_of(study, tmp_path / "review") as client:
        for source, other in (("rater-0", "rater-1"), ("draft", "rater-2"), ("draft", "rater-1")):
            assert client.act(0, "take", source=source, structure=0, other=other).json() == {"changed": [0]}
        client.accept(0, "draft")
        rows = read_csv(client.download(tmp_path / "zip") / "manifest.csv")
        assert [(row["structure"], row["decided_from"]) for row in rows] == [("liver", "bob"), ("spleen", "ann")]
        masks = [pixels(tmp_path / "zip" / row["mask"]) > 0 for row in rows]
        assert np.array_equal(masks, [bob["liver"], ORGANS["spleen"]])
        client.act(0, "take", source="draft", structure=0, other="rater-0")
        client.accept(0, "draft")
        assert (client.marks()["0"]["source"], client.marks()["0"]["edited"]) == ("ann", False)


def test_in_one_picture_the_others_give_way_and_get_it_back(tmp_path):
    with client_of(write_eyes(tmp_path / "study", 1), tmp_path / "review") as client:
        client.fill(0, "rater-0", 0, (40, 40, 44, 44))
        before = client.get("/api/images/0/outlines?source=draft").json()
        for other in ("rater-2", "rater-1", "rater-2", "rater-0"):  # cat's cup is outside ann's disc
            assert client.act(0, "take", source="draft", structure=1, other=other).json() == {"changed": [0, 1]}
        assert client.get("/api/images/0/outlines?source=draft").json() == before


@pytest.mark.parametrize("with_model", [False, True])
def test_a_download_keeps_the_split_and_the_spacing_and_stands_alone(tmp_path, with_model):
    study = write_eyes(tmp_path / "study", 3)
    (study / "dataset.toml").write_text("spacing = 0.25\n" + (study / "dataset.toml").read_text())
    rows = [
        [study / row["image"], study / row["mask"], row["rater"], "test" if row["image"].endswith("0.png") else "train"]
        for row in read_csv(study / "manifest.csv")
    ]
    write_csv(study / "manifest.csv", [["image", "mask", "rater", "split"], *rows])
    model = raterseg.train(study, steps=1, **TINY) if with_model else None
    with client_of(study / "images" if model else study, tmp_path / "review", model) as client:
        for index in range(2):
            client.accept(index, "output-0" if model else "rater-0")
        client.fill(1, "blank", 0, (0, 0, 4, 4))
        client.act(2, "decision", status="flagged")
        if not model:
            client.act(2, "exclusions", masks=[2], excluded=True)
        folder = client.download(tmp_path / "zip")
    data, original = raterseg.load_dataset(folder), raterseg.load_dataset(study)
    assert [(case.digest, case.grid) for case in data.cases] == [(c.digest, c.grid) for c in original.cases[:2]]
    assert (data.cases[0].split, data.cases[1].split in ("train", "val")) == ("test", True)
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in folder.rglob("*.*"))
    notices = [(row["image"], row["reason"].partition(":")[0]) for row in read_csv(folder / "flagged.csv")]
    assert notices == [("1", "edited, not accepted"), ("2", "flagged")]
    if not model:
        with pytest.warns(RatersegWarning, match="Left out 1 mask"):
            raterseg.fuse(study, tmp_path / "fused", exclude=folder / "excluded.csv")


def test_only_the_dicom_files_of_a_download_name_the_patient(tmp_path):
    slices = save_series(tmp_path / "ct", 100 * ball().astype(np.uint16))
    save_segmentation(tmp_path / "seg.dcm", slices, {"organ": ball()})
    manifest = write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["ct", "seg.dcm"]])
    with client_of(manifest, tmp_path / "review") as client:
        client.accept(0, "rater-0")
        assert client.get("/api/formats").json()[0] == "dicom-seg"
        folder = client.download(tmp_path / "zip", format="dicom-seg")
    patient, files = slices[0].PatientID.encode(), list(folder.rglob("*.*"))
    naming = [file for file in files if patient in (gzip.open if file.suffix == ".gz" else open)(file, "rb").read()]
    assert naming == [folder / "dicom-seg/ct.dcm"]
    again = write_csv(tmp_path / "again.csv", [["image", "mask"], ["ct", naming[0]]])
    for data in map(raterseg.load_dataset, (folder, again)):
        assert (data.structures.names, np.array_equal(data[0].masks, [[ball()]])) == (("organ",), True)
        assert data.cases[0].identity == raterseg.load_dataset(manifest).cases[0].identity
