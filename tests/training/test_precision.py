import math

import lightning
import numpy as np
import pytest
import torch

import raterseg
from raterseg.inference.precision import VARIABLE, uses_bfloat16
from raterseg.methods.registry import METHODS
from tests.helpers import TINY

TWO_STEPS = TINY | {"steps": 2, "batch_size": 2}


@pytest.mark.parametrize(("has_it", "dimensions", "expected"), [(True, 2, True), (True, 3, False), (False, 2, False)])
def test_it_follows_the_processor(monkeypatch, has_it, dimensions, expected):
    monkeypatch.delenv(VARIABLE)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)
    assert uses_bfloat16(torch.device("cpu"), dimensions) == expected


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv(VARIABLE, "half")
    with pytest.raises(raterseg.RatersegError, match=f"{VARIABLE}.*half"):
        uses_bfloat16(torch.device("cpu"), 2)


def test_bfloat16_trains_as_float32_does_and_stores_float32(monkeypatch, synthetic):
    class Watch(lightning.Callback):
        def on_train_start(self, trainer, learner):
            learner.network.head.smooth.register_forward_hook(
                lambda layer, _, maps: types.add((layer.training, maps.dtype))
            )

    losses = []
    for precision in (torch.float32, torch.bfloat16):
        monkeypatch.setenv(VARIABLE, str(precision).removeprefix("torch."))
        types = set()
        model = raterseg.train(synthetic, steps=6, batch_size=2, callbacks=[Watch()], **TINY)
        assert types == {(True, precision), (False, torch.float32)}
        assert {weight.dtype for weight in model.network.parameters()} == {torch.float32}
        losses.append(model.history[-1].loss)
    assert losses[1] == pytest.approx(losses[0], rel=0.03)


@pytest.fixture
def bfloat16(monkeypatch):
    monkeypatch.setenv(VARIABLE, "bfloat16")


@pytest.mark.usefixtures("bfloat16")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ("prism", "styleseg"))) for name in METHODS]
)
def test_a_method_trains_in_bfloat16(name, synthetic):
    nameless = METHODS[name].outputs != "raters"
    model = raterseg.train(raterseg.load_dataset(synthetic)[:6], method=name, ignore_raters=nameless, **TWO_STEPS)
    assert math.isfinite(model.history[-1].loss)
    assert np.isfinite(model.predict(synthetic / "images/039.png").probabilities()).all()


@pytest.mark.usefixtures("bfloat16")
def test_fine_tuning_in_bfloat16_keeps_an_absent_rater(trained, synthetic):
    before, image = trained("prism")[1], synthetic / "images/039.png"
    data = raterseg.load_dataset(synthetic)[:6].without_raters(["loose"])
    after = raterseg.train(data, from_model=before, steps=2, batch_size=2, verbose=False)
    assert raterseg.measures.dice(*(model.predict(image).masks("loose")[0] for model in (before, after))) > 0.9


def test_predict_in_bfloat16_moves_only_a_few_pixels(monkeypatch, trained, synthetic, tmp_path, cli):
    found = []
    for precision in ("float32", "bfloat16"):
        monkeypatch.setenv(VARIABLE, precision)
        flags = "-o", tmp_path / precision, "--probabilities"
        assert cli("predict", trained("prism")[0], synthetic / "images/039.png", *flags).code == 0
        found.append(np.vstack([np.load(path) for path in sorted(tmp_path.glob(f"{precision}/**/*.npy"))]))
    assert not np.array_equal(*found)
    assert raterseg.measures.dice(found[0] > 0.5, found[1] > 0.5) > 0.995
