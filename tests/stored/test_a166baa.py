"""What the release a166baa stored still opens, and gives what it gave."""

import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import raterseg
from raterseg.comparison import compare as comparing
from tests.helpers import pixels
from tests.stored.recorded import (
    CORRECTED,
    SMALL,
    assert_holds,
    assert_outputs,
    document,
    habit_figures,
    outputs,
    restore_into_cwd,
)
from tests.web.reviewing import client_of

RELEASE = Path(__file__).with_name("a166baa")
MODELS = (
    *("prism", "tab", "multi-net", "mh-unet", "mr-net", "cm-net", "padl", "avap", "styleseg", "mhp", "thresholds"),
    *("mv-unet", "naive", "less-is-more", "rand-annot-id", "d-lema", "ssn"),
    *("patches", "volumes", "volume-styles", "personalised", "renamed"),
)


@pytest.fixture
def restore(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *names: restore_into_cwd(RELEASE, names)


def assert_gives(model, name):
    file = RELEASE / f"expected/{name}.npz"
    assert list(model.variants) == np.load(file)["variants"].tolist()
    folder, suffix = ("volumes", "nii.gz") if model.is_volumetric else ("pictures", "png")
    assert_outputs(outputs(model, f"{folder}/5.{suffix}", f"{folder}/5-ann.{suffix}"), file)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_outputs_also_when_saved_again(name, restore):
    restore(f"models/{name}")
    model = raterseg.load_model(f"models/{name}")
    model.save("again")
    again = raterseg.load_model("again")
    assert_gives(again, name)
    before = habit_figures(str(np.load(RELEASE / f"expected/{name}.npz")["text"]))
    assert habit_figures(again.describe()) == [line for line in before if float(line[1]) < 1e5]  # of no empty consensus
    assert (again.card, again.history, again.fingerprint) == (model.card, model.history, model.fingerprint)
    assert len(model.history) == len(document(f"models/{name}/training-log.json")["entries"]) > 0


def test_a_model_keeps_its_network_when_the_default_changes(restore, monkeypatch):
    restore("models/prism")
    monkeypatch.setattr("raterseg.nn.unet._WIDTH_AT_STRIDE", {})
    raterseg.load_model("models/prism").save("again")
    assert_gives(raterseg.load_model("again"), "prism")


def test_an_interrupted_training_ends_as_it_would_have(restore):
    restore("unfinished/training")
    model = raterseg.train("pictures", "unfinished/training", resume=True)
    assert (model.history[-1].step, model.card.finished) == (27, True)
    assert_gives(raterseg.load_model("unfinished/training"), "resumed")


def test_a_finished_training_is_not_done_again(restore):
    restore("models/volumes")
    assert_gives(raterseg.train("volumes", "models/volumes", steps=50, resume=True, **SMALL), "volumes")


def test_predictions_go_on_and_are_scored_alike(restore):
    restore("models/prism", "predictions", "unfinished/predictions")
    model = raterseg.load_model("models/prism")
    assert raterseg.predict_folder(model, "pictures", "predictions", coco=True, resume=True) == 0
    assert raterseg.predict_folder(model, "pictures", "unfinished/predictions", coco=True, resume=True) == 3
    for path in Path("predictions").rglob("*.png"):
        assert np.mean(pixels(path) != pixels("unfinished" / path)) < 5e-3
    for name in ("predictions.json", "summary.csv"):
        assert_holds(document(f"unfinished/predictions/{name}"), document(f"predictions/{name}"))
    raterseg.evaluate_predictions("predictions", "pictures").write_data(Path("scores"))
    for name in ("metrics.json", "masks.csv"):
        assert_holds(document(f"scores/{name}"), document(RELEASE / "expected/evaluation" / name), but=CORRECTED)


def test_a_fusion_opens_and_goes_on(restore):
    restore("fused", "unfinished/fused")
    done = Path("unfinished/fused/0.png").stat().st_mtime
    for folder in ("fused", "unfinished/fused"):
        raterseg.fuse("pictures", folder, resume=True)
    assert Path("unfinished/fused/0.png").stat().st_mtime == done
    assert np.array_equal(pixels(Path("fused/3.png")), pixels(Path("unfinished/fused/3.png")))
    assert raterseg.load_dataset("fused").structures.names == ("disc", "cup")


def test_an_audit_keeps_its_figures(restore):
    restore()
    raterseg.audit_dataset("pictures").write_data(Path("audit"))
    assert_holds(document("audit/audit.json"), document(RELEASE / "expected/audit/audit.json"), but=CORRECTED)
    assert_holds(document("audit/images.csv"), document(RELEASE / "expected/audit/images.csv"))


def test_a_comparison_trains_and_scores_nothing_again(restore, monkeypatch):
    restore("comparison")
    monkeypatch.delattr(comparing, "train")
    result = raterseg.compare("pictures", "comparison", methods=["mhp", "naive"], steps=40, **SMALL)
    raterseg.write_report(result, "comparison")
    for name in ("metrics.json", "table.csv", "masks.csv"):
        assert_holds(document(f"comparison/{name}"), document(RELEASE / "comparison" / name))


def overview(images):
    """In the form in which that release answered."""
    with client_of(Path(images), Path("review"), raterseg.load_model("models/prism")) as client:
        found, verdicts = client.get("/api/page").json(), {}
        for index, mark in client.marks().items():
            chosen = client.details(index)["chosen"] or "output-0"
            verdicts[index] = {"status": mark["status"], "output": int(chosen.removeprefix("output-"))}
    return {key: found[key] for key in ("method", "structures", "offered", "images", "style")} | {"verdicts": verdicts}


def test_a_review_keeps_its_choices_and_its_saved_style(restore):
    restore("models/prism", "review")
    expected, found = document(RELEASE / "expected/review.json"), overview("pictures")
    assert "--as mine" in found["style"]["saved"][0]["command"]
    del expected["style"]["saved"][0]["command"]
    assert_holds(found, {key: expected[key] for key in found})
    assert raterseg.load_model("review/models/mine").variants == ("ann", "bob", "mine")


@pytest.mark.parametrize("stored_as", ["NFC", "NFD"])
def test_a_review_of_file_names_from_a_mac_keeps_its_choices(restore, stored_as):
    restore("models/prism", "review")
    images = Path(unicodedata.normalize("NFD", "études"))
    images.mkdir()
    for number in range(6):
        shutil.copy(f"pictures/{number}.png", images / unicodedata.normalize("NFD", f"é{number}.png"))
    stored = Path("review/review.json").read_text().replace("pictures", "études")
    for number in range(6):
        stored = stored.replace(f'"{number}"', f'"é{number}"')
    Path("review/review.json").write_text(unicodedata.normalize(stored_as, stored), encoding="utf-8")
    expected, found = document(RELEASE / "expected/review.json"), overview(images)
    assert_holds(found["verdicts"], expected["verdicts"])
    assert_holds(found["style"]["questions"], expected["style"]["questions"])
