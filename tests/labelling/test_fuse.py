import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import raterseg
from raterseg.metrics.overlap import dice
from raterseg.model.calibration.blend import Blend
from tests.helpers import read_csv


def _with_blend(model, blend):
    return replace(model, card=model.card.calibrated(blends=(blend,)))


def _loose_masks(synthetic):
    data = raterseg.load_dataset(synthetic).subset("test")
    return data, data.only(mask for mask in data.annotations if mask.rater == "loose")


def test_a_loose_raters_masks_come_closer_to_the_others_and_are_marked(trained, synthetic, tmp_path):
    (data, loose), model = _loose_masks(synthetic), _with_blend(trained("prism")[1], Blend(1, 0.35, 0.05, 9))
    with pytest.warns(raterseg.RatersegWarning, match="100% of each rater's bias is taken out"):
        fused = raterseg.load_dataset(raterseg.fuse(loose, tmp_path, model=model))
    gains = []
    for before, after, everyone in zip(loose, fused, data, strict=True):
        others = everyone.masks[[rater != "loose" for rater in everyone.raters]].mean(axis=0) > 0.5
        gains.append(dice(after.masks[0], others) - dice(before.masks[0], others))
    assert np.mean(gains) > 0.03
    assert "model-labelled" in {row["origin"] for row in read_csv(tmp_path / "manifest.csv")}
    assert json.loads((tmp_path / "provenance.json").read_text())["model"]["fingerprint"] == model.fingerprint


@pytest.mark.parametrize(
    ("blend", "told"),
    [(Blend(), "not used, as it has only 0 held-out images"), (Blend(1, 1, 0.1, 9, least_dice=2), "counts as 1 of")],
    ids=["no held-out masks", "masks that it fits half as well as those"],
)
def test_a_model_changes_nothing_where_it_has_earned_nothing(blend, told, trained, synthetic, tmp_path):
    loose = _loose_masks(synthetic)[1]
    with pytest.warns(raterseg.RatersegWarning, match=told):
        raterseg.fuse(loose, tmp_path / "with", model=_with_blend(trained("prism")[1], blend))
    raterseg.fuse(loose, tmp_path / "without")
    assert (
        [path.read_bytes() for path in sorted(tmp_path.glob("with/*.png"))]
        == [path.read_bytes() for path in sorted(tmp_path.glob("without/*.png"))]
        != []
    )
    assert "model-labelled" not in (tmp_path / "with/manifest.csv").read_text()


def test_the_weight_is_earned_on_the_given_images_that_the_model_did_not_learn_from(trained, synthetic, tmp_path, cli):
    data = raterseg.load_dataset(synthetic)
    assert cli("fuse", synthetic, "-o", tmp_path, "--model", trained("prism")[0]).code == 0
    blend = json.loads((tmp_path / "provenance.json").read_text())["model"]["blends"]["foreground"]
    assert blend["groups"] == len(data) - len(data.subset("train"))


def test_a_rule_that_seeks_no_consensus_takes_no_model(trained, synthetic, tmp_path, cli):
    result = cli("fuse", synthetic, "-o", tmp_path / "fused", "--model", trained("prism")[0], "--method", "union")
    assert (result.code, "--method union does not seek" in " ".join(result.err.split())) == (1, True)


def test_without_a_model_it_needs_no_torch():
    program = "import raterseg, sys; raterseg.fuse; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
