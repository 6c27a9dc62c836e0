"""What the release 472bf09 stored still opens, and gives what it gave."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import raterseg
from raterseg.comparison import compare as comparing
from raterseg.methods.levelling import best_level
from raterseg.model.calibration.blend import Blend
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

RELEASE = Path(__file__).with_name("472bf09")
EXPECTED = RELEASE / "expected"
UNLEVELLED = 0.05
"""prism's level now leaves faint blobs as they are, where it made objects of them. The masks must stay."""
RENAMED = "longest_diameter", "longest_in_slice_diameter"
"""In a volume, where it was always taken within a slice."""


@pytest.fixture
def restore(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *names: restore_into_cwd(RELEASE, names)


def assert_gives(model, name):
    image = {channel: f"volumes/13_{channel}.nii.gz" for channel in model.channels} or "pictures/13.png"
    assert list(model.variants) == np.load(EXPECTED / f"{name}.npz")["variants"].tolist()
    assert_outputs(outputs(model, image), EXPECTED / f"{name}.npz", UNLEVELLED * (model.method == "prism"))
    if not model.is_volumetric:  # that release took a picture to have the training pictures' spacing
        image = raterseg.Image.from_array(np.moveaxis(np.atleast_3d(pixels(Path(image))), -1, 0), spacing=(0.5, 0.5))
    said, result = document(EXPECTED / f"{name}.json"), model.predict(image)
    assert result.unfamiliar == said["unfamiliar"]
    for structure, sizes in said["measurements"].items():
        for column, size in sizes.items():
            found = result.measurements[structure][column.replace(*RENAMED) if model.is_volumetric else column]
            assert vars(found) == pytest.approx(size, rel=0.02, abs=0.01, nan_ok=True)
    return said


def assert_same_pictures(folder, expected):
    files = list(expected.rglob("*.png"))
    assert files
    for file in files:
        assert np.mean(pixels(Path(folder) / file.relative_to(expected)) != pixels(file)) < 2e-3


@pytest.mark.parametrize("name", ["prism", "styles", "volumes", "personalised", "prob-unet", "d-persona"])
def test_a_model_gives_its_outputs_also_when_saved_again(name, restore):
    restore(f"models/{name}")
    model = raterseg.load_model(f"models/{name}")
    model.save("again")
    again = raterseg.load_model("again")
    said = assert_gives(again, name)
    assert (habit_figures(again.describe()), again.fingerprint) == (habit_figures(said["text"]), said["fingerprint"])
    assert (again.card, again.history) == (model.card, model.history)


def test_the_recorded_models_use_each_adjustment(restore):
    restore("models/prism", "models/styles", "models/volumes")
    prism, styles, volumes = (raterseg.load_model(f"models/{name}") for name in ("prism", "styles", "volumes"))
    assert prism.predict("pictures/13.png").measurements["cup"]["cup_to_disc"].high > 0
    assert prism.network.trust.min() < 1
    assert prism.network.grain.min() > 0
    assert prism.network.seen[0].min() > 0 == prism.network.seen[1].max()
    assert styles.network.cut_share > 0
    assert (volumes.card.network.dimensions, volumes.channels) == (3, ("t1", "t2"))
    assert list(volumes.card.calibration.cuts) == [0.4]


def test_an_interrupted_training_with_muon_ends_as_it_would_have(restore, monkeypatch):
    """All that this short run finds is what that release's level made, so its checkpoint is chosen with that level."""
    monkeypatch.setattr("raterseg.methods.prism.method.levelled", lambda logits, _: logits + best_level(logits))
    restore("unfinished/training")
    model = raterseg.train("pictures", "unfinished/training", resume=True, verbose=False)
    assert (model.history[-1].step, model.card.finished) == (27, True)
    assert_outputs(outputs(raterseg.load_model("unfinished/training"), "pictures/13.png"), EXPECTED / "resumed.npz")


def test_predictions_of_volumes_go_on(restore):
    restore("models/volumes", "predictions", "unfinished/predictions")
    model, asked = raterseg.load_model("models/volumes"), {"only": ["consensus"], "resume": True}
    assert raterseg.predict_folder(model, "volumes", "predictions", **asked) == 0
    assert raterseg.predict_folder(model, "volumes", "unfinished/predictions", **asked) == 7
    assert_holds(document("unfinished/predictions/predictions.json"), document("predictions/predictions.json"))
    now, before = (
        sorted(document(f"{folder}/summary.csv"), key=lambda row: row["image"])
        for folder in ("unfinished/predictions", "predictions")
    )
    before = [{name.replace(*RENAMED): x for name, x in row.items()} for row in before]
    assert_holds(now, before, but=["mm3"])  # `volume_ml` has taken their place


def test_scores_and_an_audit_keep_their_figures(restore):
    restore("models/prism")
    raterseg.evaluate(raterseg.load_model("models/prism"), "pictures").write_data(Path("evaluation"))
    raterseg.audit_dataset("pictures").write_data(Path("audit"))
    for name in ("evaluation/metrics.json", "evaluation/masks.csv", "audit/audit.json", "audit/pairs.csv"):
        # Mean Voting also counts faint probabilities: see UNLEVELLED.
        assert_holds(document(name), document(EXPECTED / name), but=[*CORRECTED, "cup/mean_voting"])
    now, before = (document(folder / "evaluation/metrics.json")["structures"]["cup"] for folder in (Path(), EXPECTED))
    assert now["mean_voting"]["value"] == pytest.approx(before["mean_voting"]["value"], abs=0.005)


def test_a_fusion_opens_and_a_model_refines_it_alike(restore):
    restore("fused", "models/prism")
    raterseg.fuse("pictures", "fused", resume=True)
    assert raterseg.load_dataset("fused").structures.names == ("disc", "cup")
    # The weights are now chosen on a consensus that splits ties, and by a stricter test. So it is given the old ones.
    model, chosen = (
        raterseg.load_model("models/prism"),
        document(EXPECTED / "refined/provenance.json")["model"]["blends"],
    )
    model = replace(model, card=model.card.calibrated(blends=tuple(Blend(**blend) for blend in chosen.values())))
    raterseg.fuse("pictures", "refined", method="majority", model=model)
    assert_same_pictures("refined", EXPECTED / "refined")


def test_a_comparison_trains_and_scores_nothing_again(restore, monkeypatch):
    restore("comparison")
    monkeypatch.delattr(comparing, "train")
    result = raterseg.compare("pictures", "comparison", methods=["prism", "mv-unet"], steps=40, **SMALL)
    raterseg.write_report(result, "comparison")
    for name in ("metrics.json", "table.csv", "masks.csv"):
        assert_holds(document(f"comparison/{name}"), document(RELEASE / "comparison" / name), but=CORRECTED)


@pytest.mark.parametrize("name", ["data-review", "model-review"])
def test_a_review_keeps_its_decisions_and_edits(name, restore):
    restore(name, "models/prism")
    model = raterseg.load_model("models/prism") if name == "model-review" else None
    expected = document(EXPECTED / f"{name}.json")
    with client_of(Path("pictures"), Path(name), model) as client:
        for mark in expected["marks"].values():
            mark.pop("edits", None)  # those of one run of the server
        assert_holds(client.marks(), expected["marks"])
        for index, draft in zip((1, 3), expected["drafts"], strict=True):
            assert client.get(f"/api/images/{index}/outlines?source=draft").json()["outlines"] == draft["outlines"]
        assert client.details(3)["draft"]["can_redo"]
        client.download(Path("accepted"))
        if model:
            style = client.get("/api/state").json()["changes"]["style"]
            assert_holds(style, {key: expected["style"][key] for key in ("questions", "picks", "preference")})
            assert raterseg.load_model(f"{name}/models/mine").variants[-1] == style["saved"][0]["name"] == "mine"
    assert_same_pictures("accepted", EXPECTED / name)


def test_a_fusion_applies_the_stored_decisions(restore):
    restore("data-review")
    raterseg.fuse("pictures", "decided", method="majority", decisions="data-review")
    assert_same_pictures("decided", EXPECTED / "decided")
    decisions = [row["decision"] for row in document("decided/manifest.csv")]
    assert decisions == [row["decision"] for row in document(EXPECTED / "decided/manifest.csv")]
