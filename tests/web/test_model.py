"""A review of a model, through its routes."""

import json
import re
import shutil

import numpy as np
import pytest

import raterseg
from raterseg import RatersegError
from raterseg.data.decisions.verdicts import with_decisions
from raterseg.web.review.choices import Pick
from raterseg.web.review.preference import preference
from raterseg.web.review.session import Session
from tests.helpers import TINY, noise, pixels, read_csv, save, write_csv
from tests.web.reviewing import client_of, write_eyes, write_volumes


@pytest.fixture
def model(trained):
    return trained("prism")[1]


@pytest.fixture
def study(synthetic, tmp_path):
    """Seven of the images."""
    study = shutil.copytree(synthetic, tmp_path / "study")
    rows = [[row["image"], row["mask"], row["rater"]] for row in read_csv(study / "manifest.csv")]
    write_csv(study / "manifest.csv", [["image", "mask", "rater"], *(row for row in rows if row[0] < "images/007")])
    return study


@pytest.fixture
def client(model, study, tmp_path):
    with client_of(study, tmp_path / "review", model) as client:
        yield client


def style(client, what, **body):
    return client.post(f"/api/style/{what}", json=body).raise_for_status().json()


def test_contours_follow_the_masks(client, model, study):
    key = next(s["key"] for s in client.details(3)["sources"] if (s["kind"], s["label"]) == ("rater", "loose"))
    outlines = client.get(f"/api/images/3/outlines?source=output-4&source={key}").json()["outlines"]
    predicted, loose = (
        model.predict(study / "images/003.png").variants["tight"][0],
        pixels(study / "masks/loose/003.png"),
    )
    paths = outlines["output-4"]["0"], outlines[key]["0"]
    for path, mask in zip(paths, (predicted, loose), strict=True):
        points, inside = np.array(re.findall(r"([\d.]+),([\d.]+)", path), float), np.argwhere(mask)[:, ::-1]
        assert np.array_equal([points.min(axis=0), points.max(axis=0)], [inside.min(axis=0), inside.max(axis=0) + 1])


@pytest.mark.parametrize("looseness", [-2, 1.5])
def test_the_slider_moves_the_cut_of_the_probabilities(client, model, study, tmp_path, looseness):
    client.accept(0, f"output-0~{looseness}")
    saved, result = pixels(client.download(tmp_path / "zip") / "masks/000.png"), model.predict(study / "images/000.png")
    assert np.array_equal(saved > 0, result.probabilities()[0] > 1 / (1 + np.exp(looseness)))
    assert np.sign(np.count_nonzero(saved) - result.consensus.sum()) == np.sign(looseness)
    assert client.details(0)["chosen"] == f"output-0~{looseness}"


def test_only_what_started_from_the_model_is_model_labelled(client, tmp_path):
    client.fill(0, "output-1", 0, (0, 0, 4, 4))
    client.accept(0, "draft")
    client.accept(1, "fusion-majority")
    rows = read_csv(client.download(tmp_path / "zip") / "manifest.csv")
    said = [(row["origin"], row["decided_from"], row["edited"]) for row in rows]
    assert said == [("model-labelled", "model: careless", "yes"), ("", "majority", "no")]


@pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
def test_decisions_made_beside_a_model_apply_to_its_data_set(client, model, study, tmp_path):
    client.accept(0, "output-4")
    client.act(1, "exclusions", masks=[0], excluded=True)
    data = raterseg.load_dataset(study)
    decided = with_decisions(data, tmp_path / "review")
    assert np.array_equal(decided.read_masks(decided.cases[0]), [model.predict(data.cases[0].source).variants["tight"]])
    assert [mask.name for mask in decided.cases[1].annotations] == [mask.name for mask in data.cases[1].annotations[1:]]


@pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
def test_a_review_of_format_1_gains_its_masks(model, study, tmp_path):
    folder, data = tmp_path / "review", raterseg.load_dataset(study)
    verdicts = {case.name: {"status": "accepted", "variant": "tight", "pixels": case.digest} for case in data.cases[:2]}
    stored = {"model": model.fingerprint, "spread": 1, "images": str(study.resolve()), "verdicts": verdicts}
    folder.mkdir()
    (folder / "review.json").write_text(
        json.dumps({"format_version": 1, **stored, "questions": [], "picks": [], "saved": {}})
    )
    with pytest.raises(RatersegError, match="Open it once"):
        with_decisions(data, folder)
    save(study / "images/001.png", noise(1, (64, 64)))
    with client_of(study, folder, model) as client:
        assert client.details(0)["chosen"] == "output-4"
        assert client.marks()["1"]["status"] == "changed"
    decided = with_decisions(raterseg.load_dataset(study), folder)
    assert np.array_equal(
        decided.read_masks(decided.cases[0])[0], model.predict(study / "images/000.png").variants["tight"]
    )


def test_torn_choices_give_the_style_between_them():
    picks = [
        Pick("x", "small", {"small": 1, "middle": 0.9, "large": 0.7}),
        Pick("y", "large", {"small": 0.7, "middle": 0.9, "large": 1}),
    ]
    assert (preference(picks).variant, preference(picks).agreeing) == ("middle", 0)
    assert (preference(picks[:1]).variant, preference(picks[:1]).agreeing) == ("small", 1)


def test_starting_again_and_more_images_can_be_undone(client):
    first = style(client, "questions")
    picked = style(client, "pick", index=first["questions"][0]["index"], output=3)
    more = style(client, "questions", more=True)
    assert (len(more["questions"]), style(client, "restart")["picks"]) == (7, 0)
    assert [style(client, "back") for _ in range(4)] == [more, picked, first, first]


def test_each_person_has_their_own_picks(client):
    first = style(client, "questions?browser=1")["questions"][0]["index"]
    style(client, "pick?browser=1", index=first, output=3)
    assert style(client, "questions?browser=2")["picks"] == 0
    style(client, "questions?browser=1&by=Ada", more=True)
    assert [style(client, f"questions?browser=3&by={name}")["picks"] for name in ("Ada", "Bo")] == [1, 0]


def test_a_question_whose_image_has_become_unreadable_is_passed_over(client, study):
    first, *others = style(client, "questions")["questions"]
    before = client.get("/api/state").json()["revision"]
    (study / f"images/00{first['index']}.png").write_bytes(b"broken")
    assert client.get(f"/api/images/{first['index']}/details").status_code == 400
    assert client.get(f"/api/state?revision={before}").json()["changes"]["style"]["questions"] == others


def test_styles_with_names_alike_are_saved_replaced_and_deleted(client, tmp_path):
    index, models = style(client, "questions")["questions"][0]["index"], tmp_path / "review/models"
    style(client, "pick", index=index, output=3)
    for name in ("प्रिया", "प्रीया"):
        before = style(client, "save", name=name)["saved"]
    style(client, "pick", index=index, output=4)
    assert client.post("/api/style/save", json={"name": "प्रिया"}).status_code == 400
    after = style(client, "save", name="प्रिया", replace=True)["saved"]
    assert after == [before[1], before[0] | {"output": 4}]
    styles = {raterseg.load_model(folder).card.personal[0] for folder in models.iterdir()}
    assert {(saved.name, saved.same_as) for saved in styles} == {("प्रिया", "tight"), ("प्रीया", "loose")}
    assert style(client, "delete", name="प्रीया")["saved"] == after[1:]
    assert [raterseg.load_model(folder).variants[-1] for folder in models.iterdir()] == ["प्रिया"]


def test_a_folder_serves_one_review_of_one_model(client, cli, model, trained, study, tmp_path):
    with pytest.raises(RatersegError, match="another review is using it"):
        Session(model, study, tmp_path / "review").__enter__()
    with pytest.raises(RatersegError, match="it was another model"):
        Session(model.with_personal_style("other", "tight"), study, tmp_path / "review")
    assert "it had a model" in cli("review", study, "-o", tmp_path / "review").err
    assert "is a model" in cli("review", trained("prism")[0]).err


@pytest.mark.filterwarnings("ignore:4 is left unranked")
def test_accepted_masks_keep_their_structures_and_changed_images_are_held_back(tmp_path):
    study = write_eyes(tmp_path / "in", 5)
    model = raterseg.train(study, steps=1, **TINY)
    (study / "images/4.png").write_bytes(b"broken")
    with client_of(study / "images", tmp_path / "out", model) as client:
        assert "4.png" in client.details(4)["detail"]
        for index, status in enumerate(["accepted", "accepted", "flagged"]):
            client.act(index, "decision", status=status, source="output-1")
        save(study / "images/1.png", noise(9))
        assert [mark["status"] for mark in client.marks().values()] == ["accepted", "changed", "flagged"]
        folder = client.download(tmp_path / "accepted")
    data = raterseg.load_dataset(folder)
    assert (len(data), data.structures.names) == (1, ("disc", "cup"))
    assert data.annotations[0].attributes["origin"] == "model-labelled"
    assert [row["reason"] for row in read_csv(folder / "flagged.csv")] == ["changed since it was accepted", "flagged"]


def test_a_models_volume_is_shown_in_every_plane(tmp_path):
    manifest = write_volumes(tmp_path / "study", 3)
    with client_of(manifest, tmp_path / "review", raterseg.train(manifest, steps=2, **TINY)) as client:
        assert client.get("/api/images/0/outlines?slice=2&source=rater-0").json()["outlines"]["rater-0"]["0"]
        assert [plane["slices"] for plane in client.details(0)["planes"]] == [6, 20, 24]
        for plane in range(3):
            shown = client.get(f"/api/images/0/outlines?plane={plane}&source=output-1&uncertainty=true").json()
            assert shown["uncertainty"].startswith("data:image/png")


def test_the_command_reviews_a_model_in_one_file(cli, trained, synthetic, tmp_path, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda self, sockets: None)
    assert cli("export", trained("prism")[0], "-o", tmp_path / "eye.raterseg").code == 0
    assert "is a model" in cli("review", tmp_path / "eye.raterseg").err
    assert cli("review", tmp_path / "eye.raterseg", synthetic / "images/000.png", "--port", 0).code == 0
    assert (tmp_path / "eye-review/review.json").is_file()
