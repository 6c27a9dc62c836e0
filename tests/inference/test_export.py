import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch

import raterseg
from raterseg import RatersegError
from raterseg.inference.predictor import Predictor
from raterseg.methods.prism.method import Prism
from raterseg.methods.registry import METHODS
from tests.helpers import pixels

# Methods that differ only in how they train have one graph.
GRAPHS = {(kind.forward, getattr(kind, "pairs", None)): name for name, kind in reversed(METHODS.items())}


@pytest.mark.parametrize(
    "method", [pytest.param(name, marks=[pytest.mark.slow] * (name != "prism")) for name in sorted(GRAPHS.values())]
)
def test_onnx_runtime_gives_the_same_probabilities(method, trained, synthetic, tmp_path):
    model = trained(method)[1]
    if method == "prism":
        model = raterseg.personalize(model, synthetic, name="mé", rater="tight", masks=3).with_spread(0.5)
    raterseg.export(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", providers=["CPUExecutionProvider"])
    images = [pixels(synthetic / f"images/03{number}.png") for number in range(5)]
    [found] = session.run(None, {"images": np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / 255})
    expected = [
        [prediction.probabilities(name) for name in (None, *model.variants)]
        for prediction in map(model.predict, images)
    ]
    assert np.abs(found - expected).max() < 1e-4
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata["structures"], metadata["variants"]) == (["foreground"], list(model.variants))
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.slow
def test_predict_runs_an_export_of_the_same_model(cli, trained, synthetic, tmp_path, monkeypatch):
    folder = shutil.copytree(trained("mv-unet")[0], tmp_path / "model")
    assert cli("predict", folder, synthetic / "images", "-o", tmp_path / "torch").code == 0
    assert cli("export", folder, "-o", folder / "model.onnx").code == 0
    assert "is not used" in cli("predict", folder, synthetic / "images", "-o", tmp_path / "other", "--spread", 2).err
    monkeypatch.delattr(Predictor, "logits")
    assert cli("predict", folder, synthetic / "images", "-o", tmp_path / "onnx").code == 0
    for path in (tmp_path / "torch/consensus").iterdir():
        assert np.count_nonzero(pixels(path) != pixels(tmp_path / "onnx/consensus" / path.name)) <= 1


def test_a_file_is_never_overwritten(cli, trained, tmp_path):
    (tmp_path / "model.onnx").write_text("mine")
    assert "already exists" in cli("export", trained("prism")[0], "-o", tmp_path / "model.onnx").err
    assert (tmp_path / "model.onnx").read_text() == "mine"


def test_what_cannot_be_exported_says_why(trained, tmp_path, monkeypatch):
    model = trained("prism")[1]
    monkeypatch.setattr(Prism, "forward", lambda self, images, variants: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RatersegError, match=r"prism with the encoder test_resnet cannot be put into ONNX \(.*size"):
        raterseg.export(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
