"""A review without a model, through its routes, and what `--decisions` makes of it."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.data.decisions.verdicts import with_decisions
from raterseg.storage.journal import file_stamp
from raterseg.web.review.session import Session
from tests.helpers import TINY, TINY_FLAGS, contents, disc, grey, noise, pixels, read_csv, save, write_csv, write_study
from tests.volumes import ball, save_segmentation, save_series
from tests.web.reviewing import client_of, eye, write_eyes

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")


@pytest.fixture
def study(tmp_path):
    return write_eyes(tmp_path / "study", 4)


@pytest.fixture
def client(study, tmp_path):
    with client_of(study, tmp_path / "review") as client:
        yield client


def decided(study, tmp_path):
    return with_decisions(raterseg.load_dataset(study), tmp_path / "review")


def test_the_audits_worst_case_comes_first_with_its_reason(client):
    index, _, reason, _ = max(client.get("/api/state").json()["ranks"], key=lambda rank: rank[1])
    assert (index, reason[:24]) == (3, "⚠ cat: on another object")
    assert client.details(3)["reasons"][0]["text"].startswith("⚠ cat, disc: on another object")


def test_it_never_loads_torch(study, tmp_path):
    script = f"""
import os, sys, raterseg.web.server as server
from fastapi.testclient import TestClient
from raterseg.cli import app
def run(self):
    client = TestClient(self._config.app, self.address, headers={{"Authorization": "Bearer s"}})
    while not client.get("/api/state").json()["ranks"]:
        pass
    for route in ("page", "state", "images/0/details", "images/0/outlines?source=fusion-staple", "accepted.zip"):
        client.get("/api/" + route).raise_for_status()
    print("torch" in sys.modules)
server.Server.run, os.environ["RATERSEG_TOKEN"] = run, "s"
app(["review", {str(study)!r}])"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.endswith("False\n")
    assert (tmp_path / "study-review/review.json").is_file()


@pytest.mark.parametrize("method", ["majority", "mean", "union", "staple", "staple-pooled"])
def test_fuse_gives_what_was_decided_and_says_how(client, cli, study, tmp_path, method):
    client.accept(0, "rater-2")
    client.fill(1, "rater-0", 1, (2, 2, 6, 5))
    client.accept(1, "draft")
    client.act(2, "decision", status="flagged", by="=Bo")
    client.act(3, "exclusions", masks=[0, 2], excluded=True)
    assert (
        cli("fuse", study, "-o", tmp_path / "fused", "--method", method, "--decisions", tmp_path / "review").code == 0
    )
    fused, edited = raterseg.load_dataset(tmp_path / "fused"), eye(13, 5, (24, 25))
    edited[2:5, 2:6] = 255
    for index, labels in {0: eye(16, 8), 1: edited, 3: eye(14, 6, (24, 27))}.items():
        assert np.array_equal(fused.read_masks(fused.cases[index]).any(axis=0), [labels > 0, labels == 255])
    rows = {row["image"][-5]: row for row in read_csv(tmp_path / "fused/manifest.csv")}
    said = [[row[column] for column in ("decision", "decided_from", "edited", "decided_by")] for row in rows.values()]
    assert said[:2] == [["settled", "cat", "no", "Ada"], ["settled", "ann", "yes", "Ada"]]
    assert [said[2][0], said[2][3].lstrip("'"), said[3][0]] == ["second opinion asked", "=Bo", "2 masks excluded"]


def test_train_learns_from_what_was_decided(client, cli, study, tmp_path):
    for index in range(4):
        client.act(index, "exclusions", masks=[2], excluded=True)
    client.accept(0, "fusion-union")
    model = raterseg.train(study, decisions=tmp_path / "review", steps=1, **TINY)
    assert model.card.raters == ("ann", "bob")
    for index in range(1, 4):
        client.accept(index, "rater-0")
    flags = ("--decisions", tmp_path / "review", "--steps", 1, *TINY_FLAGS)
    assert cli("train", study, "-o", tmp_path / "model", *flags).code == 0
    assert raterseg.load_model(tmp_path / "model").card.raters == ()


def test_an_acceptance_and_an_exclusion_never_contradict_each_other(client, study, tmp_path):
    client.accept(0, "fusion-union")
    seen = client.details(0)
    assert "acceptance of union rests on it" in client.question(0, "exclusions", masks=[2], excluded=True)
    assert client.details(0)["chosen"] == "fusion-union"
    client.act(0, "exclusions", masks=[2], excluded=True)
    assert client.marks()["0"] == {"excluded": ["masks/0-2.png"]}
    assert not list((tmp_path / "review/masks").iterdir())
    late = client.post("/api/images/0/decision", json=seen | {"status": "accepted", "source": "fusion-union"})
    assert late.status_code == 409
    client.act(0, "take", source="rater-0", structure=1, other="rater-2")
    for source, cause in (("rater-2", "disc of cat is excluded"), ("draft", "cup of cat is excluded")):
        assert cause in client.attempt(0, "decision", status="accepted", source=source).json()["detail"]
    client.accept(0, "rater-0")
    client.act(0, "exclusions", masks=[1], excluded=True)
    assert np.array_equal(pixels(client.download(tmp_path / "zip") / "masks/0.png"), eye(13, 5))
    assert [row["mask"] for row in read_csv(tmp_path / "zip/excluded.csv")] == ["masks/0-1.png", "masks/0-2.png"]


def test_edits_and_their_history_survive_a_restart_and_half_a_line(study, tmp_path):
    with client_of(study, tmp_path / "review") as client:
        client.fill(0, "rater-0", 0, (0, 0, 48, 24), adds=False)
        client.fill(0, "draft", 1, (0, 0, 3, 3))
        client.act(0, "undo")
    with next((tmp_path / "review/edits").iterdir()).open("a") as file:
        file.write('\n{"format_version": 1, "action": "cha')
    with client_of(study, tmp_path / "review") as client:
        assert (client.details(0)["chosen"], client.marks()["0"]) == ("draft", {"unaccepted": True})
        with pytest.warns(RatersegWarning, match="never accepted"):
            decided(study, tmp_path)
        client.act(0, "redo")
        client.fill(0, "rater-2", 0, (0, 0, 9, 9))
        client.act(0, "undo")
        client.act(0, "undo")
        client.accept(0, "draft")
        expected = eye(13, 5) * (np.arange(48) >= 24)[:, None]
        expected[:3, :3] = 255
        assert np.array_equal(pixels(client.download(tmp_path / "zip") / "masks/0.png"), expected)
        assert client.marks()["0"]["source"] == "ann"


def test_one_structure_is_taken_from_another_rater(client, tmp_path):
    client.act(0, "take", source="rater-0", structure=1, other="rater-2")
    client.accept(0, "draft")
    assert np.array_equal(pixels(client.download(tmp_path / "zip") / "masks/0.png"), eye(13, 8))
    assert read_csv(tmp_path / "zip/manifest.csv")[0]["decided_from"] == "ann; cup from cat"


def test_a_structure_that_the_chosen_rater_did_not_draw_is_left_to_the_others(tmp_path):
    drawn = {("ann", "disc"): disc(12), ("bob", "disc"): disc(14), ("bob", "cup"): disc(5)}
    rows = [["0.png", save(tmp_path / f"{r}-{s}.png", grey(mask)).name, r, s] for (r, s), mask in drawn.items()]
    save(tmp_path / "0.png", noise())
    manifest = write_csv(tmp_path / "manifest.csv", [["image", "mask", "rater", "structure"], *rows])
    with client_of(manifest, tmp_path / "review") as client:
        assert [source["label"] for source in client.details(0)["sources"]][:3] == ["ann", "bob", "midway"]
        client.accept(0, "rater-0")
        assert [row["structure"] for row in read_csv(client.download(tmp_path / "zip") / "manifest.csv")] == ["disc"]
    fused = read_csv(raterseg.fuse(manifest, tmp_path / "fused", decisions=tmp_path / "review"))
    masks = {row["structure"]: pixels(tmp_path / "fused" / row["mask"]) > 0 for row in fused}
    assert np.array_equal([masks["disc"], masks["cup"]], [disc(12), disc(5)])
    assert fused[0]["decision"] == "settled: disc"


def test_accepted_masks_are_not_inverted_with_the_raters(tmp_path):
    study = write_study(tmp_path / "study", [{"ann": ~disc(9), "bob": ~disc(12)}], "[masks]\ninvert = true\n")
    with client_of(study, tmp_path / "review") as client:
        client.accept(0, "rater-0")
    data = decided(study, tmp_path)
    assert np.array_equal(data.read_masks(data.cases[0]), [[disc(9)]])


def test_one_of_several_equal_unnamed_masks_is_excluded(tmp_path):
    study = write_study(tmp_path / "study", [{"": disc(0), " ": disc(0), "  ": disc(9)}])
    with client_of(study, tmp_path / "review") as client:
        client.act(0, "exclusions", masks=[1], excluded=True)
    assert [mask.name for mask in decided(study, tmp_path).annotations] == ["masks/0-0.png", "masks/0-2.png"]


def test_decisions_follow_renamed_files_and_are_dropped_for_changed_ones(client, study, tmp_path):
    client.accept(0, "rater-0")
    client.accept(1, "rater-0")
    client.act(2, "exclusions", masks=[0], excluded=True)
    (study / "images/0.png").rename(study / "images/zero.png")
    (study / "manifest.csv").write_text((study / "manifest.csv").read_text().replace("images/0.png", "images/zero.png"))
    save(study / "images/1.png", noise(9))
    save(study / "masks/2-0.png", eye(12, 4))
    assert client.marks()["1"]["status"] == "changed"
    with pytest.warns(RatersegWarning) as warnings:
        data = decided(study, tmp_path)
    assert {case.name: len(case.annotations) for case in data.cases} == {"zero": 1, "1": 3, "2": 3, "3": 3}
    assert all(any(f"{what} that have changed" in str(w.message) for w in warnings) for what in ("images", "masks"))


def test_a_slice_overwritten_in_an_accepted_series_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("raterseg.web.review.images._SERIES_SECONDS", 1e-9)
    slices = save_series(tmp_path / "ct", 100 * ball().astype(np.uint16))
    save_segmentation(tmp_path / "seg.dcm", slices, {"organ": ball()})
    manifest = write_csv(tmp_path / "manifest.csv", [["image", "mask"], ["ct", "seg.dcm"]])
    with client_of(manifest, tmp_path / "review") as client:
        client.accept(0, "rater-0")
        assert client.marks()["0"]["status"] == "accepted"
        slices[2].PixelData = bytes(len(slices[2].PixelData))
        slices[2].save_as(tmp_path / f"ct/IM{slices[2].InstanceNumber}", enforce_file_format=True)
        assert client.marks()["0"]["status"] == "changed"


def test_a_review_moves_with_its_data(study, tmp_path):
    with client_of(study, tmp_path / "review") as client:
        client.accept(0, "rater-0")
    other = shutil.copytree(study, tmp_path / "other")
    with pytest.raises(RatersegError, match="the images' folder was"), client_of(other, tmp_path / "review"):
        pass
    shutil.rmtree(study)
    os.utime(other / "images/0.png", (1e9, 1e9))
    with client_of(other, tmp_path / "review") as client:
        assert client.marks()["0"]["status"] == "accepted"
    stored = json.loads((tmp_path / "review/review.json").read_text())
    assert stored["verdicts"]["0"]["stamp"] == file_stamp(other / "images/0.png")


def test_wrong_and_damaged_folders_are_explained(client, cli, study, tmp_path):
    client.accept(0, "rater-0")
    before, review = contents(study), tmp_path / "review"
    other = write_study(tmp_path / "other", [{"a": disc(5, shape=(20, 20))}])
    (other / "images/0.png").rename(other / "images/x.png")
    write_csv(other / "manifest.csv", [["image", "mask"], ["images/x.png", "masks/0-0.png"]])
    assert "holds no review.json" in cli("fuse", study, "-o", tmp_path / "a", "--decisions", study).err
    assert "decides on no image" in cli("fuse", other, "-o", tmp_path / "a", "--decisions", review).err
    file = next((review / "masks").iterdir())
    document = json.loads(file.read_text())
    document["structures"]["cup"]["size"] = [10**9, 10**9]
    file.write_text(json.dumps(document))
    assert f"{file.name}: damaged" in cli("fuse", study, "-o", tmp_path / "a", "--decisions", review).err
    assert contents(study) == before


def test_it_opens_on_the_suspects_of_an_earlier_audit(cli, study, tmp_path):
    assert cli("audit", study, "-o", tmp_path / "audit").code == 0
    rows = read_csv(tmp_path / "audit/masks.csv")
    rows.insert(0, rows.pop() | {"score": "99", "kind": "model", "reason": "the model draws it elsewhere"})
    write_csv(tmp_path / "audit/masks.csv", [list(rows[0]), *(row.values() for row in rows)])
    with Session(raterseg.load_dataset(study), study, tmp_path / "review", audit=tmp_path / "audit") as session:
        session.workers[0].join()
        worst = max(session.ranking.ranks, key=lambda rank: rank.score)
        assert (session.name(worst.index), worst.reason) == (
            rows[0]["image"],
            f"⚠ {rows[0]['rater']}: {rows[0]['reason']}",
        )
    assert "Give the folder that `raterseg audit` wrote" in cli("review", study, "--audit", study).err
