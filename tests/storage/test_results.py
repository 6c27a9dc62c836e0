"""raterseg's own output is never input, unless it is named."""

import shutil

import pytest

import raterseg
from raterseg.io.listing import list_folder
from tests.exports import write_coco, write_images
from tests.helpers import disc, grey, noise, save


@pytest.fixture
def study(tmp_path):
    for case in "12":
        save(tmp_path / f"images/{case}.png", noise(int(case)))
        for rater in ("ann", "bob"):
            save(tmp_path / f"masks/{rater}/{case}.png", grey(disc()))
    return tmp_path


def killed_at_second_image(monkeypatch):
    def add(self, *_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr("raterseg.storage.journal.Journal.add", add)
    return pytest.raises(KeyboardInterrupt)


def test_a_killed_fusion_is_no_rater_unless_a_pattern_names_it(study, monkeypatch):
    with killed_at_second_image(monkeypatch):
        raterseg.fuse(raterseg.scan(study).data, study / "masks/fused")
    assert (study / "masks/fused/1.png").is_file()
    for patterns in ((), "masks/{rater}/{case}.png"):
        result = raterseg.scan(study, patterns=patterns)
        assert (result.data.raters, result.unplaced) == (
            ["ann", "bob"],
            {"masks/fused": "a folder that raterseg wrote"},
        )
    assert len(raterseg.scan(study, patterns="masks/fused/{case}.png").data) == 1


def test_a_killed_prediction_inside_its_input_does_not_predict_its_own_masks(trained, study, monkeypatch):
    model, images = trained("tab")[1], study / "images"
    with killed_at_second_image(monkeypatch):
        raterseg.predict_folder(model, images, images / "out")
    assert raterseg.predict_folder(model, images, images / "out", resume=True) == 2
    assert raterseg.predict_folder(model, images, images / "again") == 2


def test_scans_derived_files_are_no_input_without_their_manifest_either(tmp_path):
    write_images(tmp_path, "a.png")
    write_coco(tmp_path / "ann.json", {"a.png": {"lesion": 10}})
    raterseg.scan(tmp_path, tmp_path / "mine.csv")
    (tmp_path / "mine.csv").unlink()
    assert list_folder(tmp_path).pictures == [tmp_path / "a.png"]


def test_a_reviews_download_is_no_input_and_a_users_lookalikes_are(study):
    shutil.copytree(study / "masks/ann", study / "accepted/masks")
    (study / "accepted/flagged.csv").write_text("image,reason\n", "utf-8-sig")
    (study / "accepted/manifest.csv").write_text("image,mask\n")
    (study / "masks/ann/predictions.json").write_text("[]")
    (study / "images").rename(study / "raw-files")
    listing = list_folder(study)
    assert (listing.results, len(listing.pictures)) == ([study / "accepted"], 6)


def test_a_folder_of_fused_masks_is_scanned_by_its_manifest(study):
    raterseg.fuse(raterseg.scan(study).data, study / "out", coco=True)
    data = raterseg.scan(study / "out").data
    assert [(case.source, len(case.annotations)) for case in data.cases] == [
        (study / f"images/{n}.png", 1) for n in "12"
    ]


def test_the_masks_beside_our_coco_file_are_not_its_images(study):
    raterseg.fuse(raterseg.scan(study).data, study / "out", coco=True)
    assert [case.has_image for case in raterseg.scan(study / "out/coco.json").data.cases] == [False, False]
    data = raterseg.scan(study / "out/coco.json", images=study).data
    assert [case.source for case in data.cases] == [study / f"images/{n}.png" for n in "12"]


def test_a_predicted_folder_is_its_outputs_masks_and_its_uncertainty_is_no_image(trained, study, monkeypatch):
    model = trained("tab")[1]
    with killed_at_second_image(monkeypatch):
        raterseg.predict_folder(model, study / "images", study / "out")
    with pytest.raises(raterseg.RatersegError, match="unfinished"):
        raterseg.scan(study / "out")
    raterseg.predict_folder(model, study / "images", study / "out", resume=True)
    data = raterseg.scan(study / "out").data
    assert [(case.name, case.has_image) for case in data.cases] == [("1", False), ("2", False)]
    assert set(data.raters) == {"consensus", *model.variants}
    consensus = [mask.rater for mask in data.cases[0].annotations].index("consensus")
    assert (data.read_masks(data.cases[0])[consensus] == model.predict(study / "images/1.png").masks()).all()
