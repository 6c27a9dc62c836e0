"""What every method promises."""

import numpy as np
import pytest
import torch

import raterseg
from raterseg.methods.registry import METHODS
from raterseg.training.contract import ragged_batch, seeded_loss
from tests.helpers import TINY, disc, noise
from tests.networks import build

SETUPS = [
    *((name, {}) for name in METHODS),
    *(("tab", {"ablation": name}) for name in ("no-preference", "no-stochastic", "diagonal", "low-rank")),
    ("tab", {"loss": "ssn"}),
    ("tab", {"freeze": True, "thin": False, "scale_attention": False}),
    pytest.param("d-persona", {"personal": False}, marks=pytest.mark.slow),
    ("styleseg", {"classifier": "test_resnet"}),
]
every_setup = pytest.mark.parametrize(("name", "given"), SETUPS, ids=str)
_SLOW_TO_LEARN = {
    "multi-net",
    "mr-net",
    "avap",
    "mh-unet",
    "d-persona",
    "rand-annot-id",
    "d-lema",
    "naive",
    "less-is-more",
    "padl",
    "cm-net",
    "ssn",
    "prob-unet",
}


def learners(names):
    return pytest.mark.parametrize(
        "name", [pytest.param(x, marks=[pytest.mark.slow] * (x in _SLOW_TO_LEARN)) for x in names]
    )


@every_setup
def test_it_keeps_the_contract(name, given):
    raterseg.check_method(name, options=given)


@pytest.mark.parametrize(("name", "given"), [*((name, {}) for name in METHODS), ("tab", {"loss": "ssn"})], ids=str)
def test_ignored_pixels_are_neither_inside_nor_outside(name, given):
    network, batch = build(name, **given), ragged_batch()
    losses = []
    for filling in (0.0, 1.0, torch.nan):
        batch.masks[..., 40:] = batch.masks[0, :, :9] = filling
        losses.append(seeded_loss(network, batch))
    losses[-1].backward()
    assert len({loss.item() for loss in losses}) == 3
    assert all(weight.grad.isfinite().all() for weight in network.parameters() if weight.grad is not None)


@learners(METHODS)
def test_it_learns(name, trained, synthetic):
    assert raterseg.evaluate(trained(name)[1], synthetic).structures["foreground"].raters[0].consensus_dice.value > 0.75


@pytest.mark.parametrize(
    "name", ["prism", *(pytest.param(x, marks=pytest.mark.slow) for x in ("tab", "styleseg", "mv-unet", "ssn", "avap"))]
)
def test_a_very_small_object_is_found(name):
    rng = np.random.default_rng(0)
    masks = [disc(3, tuple(rng.integers(10, 54, 2)), (64, 64)) for _ in range(20)]
    images = [noise(seed, (64, 64)) // 2 + np.uint8(120) * mask for seed, mask in enumerate(masks)]
    data = raterseg.dataset_from_arrays(images, [{"a": mask} for mask in masks])
    model = raterseg.train(data, method=name, steps=120 if name == "tab" else 70, batch_size=4, **TINY)
    assert raterseg.evaluate(model, data).structures["foreground"].raters[0].consensus_dice.value > 0.5


@learners(name for name, method in METHODS.items() if method.outputs in ("raters", "both"))
def test_raters_differ_as_they_drew(name, trained, synthetic):
    raters = raterseg.evaluate(trained(name)[1], synthetic).structures["foreground"].raters
    scores = {rater.rater: rater for rater in raters}
    assert scores["tight"].predicted_area * 1.3 < scores["loose"].predicted_area
    assert scores["tight"].dice.value > scores["tight"].consensus_dice.value + 0.01


def test_repeats_are_averaged_before_the_consensus():
    batch = ragged_batch()
    votes, annotated = batch.mean_masks()
    torch.testing.assert_close(votes[0], (batch.masks[:2].mean(dim=0) + batch.masks[2]) / 2)
    torch.testing.assert_close(votes[1], torch.stack([batch.masks[3:, 0].mean(dim=0), batch.masks[3, 1]]))
    assert annotated.all()
