import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.core.names import without_folders
from raterseg.io.formats import load_image, write_map
from tests.helpers import contents, disc, grey, pixels, read_csv, write_csv, write_study
from tests.volumes import ball, save_series, write_volumes

THREE = {"a": disc(6), "b": disc(9), "c": disc(12)}


def test_a_rater_is_left_out_and_the_record_says_so(cli, tmp_path):
    study = write_study(tmp_path / "in", [THREE])
    assert cli("fuse", study, "-o", tmp_path / "out", "--exclude-rater", "a", "--exclude-rater", "b").code == 0
    assert np.array_equal(pixels(tmp_path / "out/0.png"), grey(disc(12)))
    record = json.loads((tmp_path / "out/provenance.json").read_text())["images"]["0"]
    assert [mask["rater"] for mask in record["masks_left_out"]] == ["a", "b"]
    with pytest.raises(RatersegError, match=r"rater.*'ab'"):
        raterseg.fuse(study, tmp_path / "other", exclude_raters="ab")


@pytest.mark.parametrize("are_volumes", [False, True])
def test_with_its_images_a_set_stands_alone(tmp_path, are_volumes):
    study = tmp_path / "private" / "in"
    write_volumes(study, 3) if are_volumes else write_study(study, [THREE] * 3, "spacing = 0.5", group=list("ppq"))
    given = raterseg.load_dataset(study)
    images = [given.read_image(case) for case in given.cases]
    raterseg.fuse(study, tmp_path / "out", with_images=True)
    shutil.rmtree(study)
    alone = raterseg.load_dataset((tmp_path / "out").rename(tmp_path / "moved"))
    for before, after, image in zip(given.cases, alone.cases, images, strict=True):
        assert np.array_equal(alone.read_image(after).values, image.values)
        assert after.grid.affine == pytest.approx(before.grid.affine, abs=1e-4)
        assert (after.split, after.group) == (before.split, before.group)
    assert f"Masks per image: {3 - are_volumes} on 3 images" in (tmp_path / "moved/README.md").read_text()
    assert not any(b"private" in content for content in contents(tmp_path / "moved").values())


def test_copies_of_dicom_lose_the_patients_id_and_stay_together(tmp_path):
    rows = [["image", "mask"]]
    for number in range(2):
        save_series(tmp_path / f"in/{number}", (100 * ball() + number).astype(np.int16), PatientID="MRN-4711")
        grid = load_image(tmp_path / f"in/{number}", 3).grid
        rows.append([number, write_map(tmp_path / "in", f"m{number}", grey(ball()), grid).name])
    manifest = raterseg.fuse(write_csv(tmp_path / "in/manifest.csv", rows), tmp_path / "out", with_images=True)
    assert len({case.unit for case in raterseg.load_dataset(manifest).cases}) == 1
    raterseg.write_report(raterseg.audit_dataset(tmp_path / "in/manifest.csv", by="group"), tmp_path / "out/audit")
    assert not any(b"MRN-4711" in content for content in contents(tmp_path / "out").values())


def test_no_absolute_path_is_written(tmp_path):
    study = tmp_path / "my study"
    write_study(study, [THREE] * 3)
    rows = [[study / row["image"], study / row["mask"], row["rater"]] for row in read_csv(study / "manifest.csv")]
    write_csv(study / "manifest.csv", [["image", "mask", "rater"], *rows])
    (study / "masks/0-0.png").write_bytes(b"")
    Path(rows[-1][0]).unlink()
    (study / "redo.txt").write_text(str(rows[3][1]))
    with pytest.warns(RatersegWarning):
        raterseg.fuse(raterseg.load_dataset(study, skip_bad=True), tmp_path / "out", exclude=study / "redo.txt")
    assert not any(str(tmp_path.parent).encode() in content for content in contents(tmp_path / "out").values())
    assert without_folders(f"{study}/a.png and '{study}/masks/b.png': 1/2") == "my study/a.png and 'masks/b.png': 1/2"
    with pytest.warns(RatersegWarning):
        raterseg.write_report(raterseg.audit_dataset(raterseg.load_dataset(study, skip_bad=True)), tmp_path / "audit")
    assert not any(str(tmp_path.parent).encode() in content for content in contents(tmp_path / "audit").values())


def test_a_resumed_run_does_not_keep_masks_of_another_spacing(tmp_path):
    study = write_study(tmp_path / "in", [THREE], "spacing = 0.5")
    raterseg.fuse(study, tmp_path / "out", method="union")
    raterseg.fuse(study, tmp_path / "out", resume=True)
    (tmp_path / "in/dataset.toml").write_text("spacing = [0.5, 2]")
    with pytest.raises(RatersegError, match="the input has changed"):
        raterseg.fuse(study, tmp_path / "out", resume=True)


def test_a_rater_has_no_vote_where_they_ignore_and_what_all_ignore_stays_ignored(tmp_path):
    ann, bob = disc(9).astype(np.uint8), disc(15).astype(np.uint8)
    ann[:24], bob[:4] = 9, 9
    study = write_study(tmp_path / "in", [{"ann": ann, "bob": bob}], "[masks]\nignore = [9]")
    fused = raterseg.load_dataset(raterseg.fuse(study, tmp_path / "out"))
    assert np.array_equal(fused[0].masks[0, 0, :24], disc(15)[:24])
    assert fused[0].masks[0, 0, 24:].sum() < disc(13)[24:].sum()
    assert np.array_equal(fused.ignored_by_all(fused.cases[0]).whole(), bob == 9)


def test_the_result_is_a_path_that_a_notebook_shows(tmp_path):
    manifest = raterseg.fuse(write_study(tmp_path / "in", [THREE]), tmp_path / "out")
    assert manifest == pickle.loads(pickle.dumps(manifest)) == tmp_path / "out/manifest.csv"
    assert repr(manifest) == repr(tmp_path / "out/manifest.csv")
    assert manifest._repr_png_().startswith(b"\x89PNG")
    assert manifest.parent._repr_png_() is None
