import lightning
import pytest
import torch

import raterseg
from raterseg.training.precision import VARIABLE, trains_in_bfloat16
from tests.helpers import TINY


@pytest.mark.parametrize(("has_it", "dimensions", "expected"), [(True, 2, True), (True, 3, False), (False, 2, False)])
def test_it_follows_the_processor(monkeypatch, has_it, dimensions, expected):
    monkeypatch.delenv(VARIABLE)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)
    assert trains_in_bfloat16(torch.device("cpu"), dimensions) == expected


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv(VARIABLE, "half")
    with pytest.raises(raterseg.RatersegError, match=f"{VARIABLE}.*half"):
        trains_in_bfloat16(torch.device("cpu"), 2)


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
