"""What every method promises."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import raterseg
from raterseg.methods.batch import UNNAMED
from raterseg.methods.registry import METHODS
from tests.helpers import TINY, disc, noise
from tests.networks import build, ragged_batch, seeded_loss

SETUPS = [
    *((name, {}) for name in METHODS),
    *(("tab", {"ablation": name}) for name in ("no-preference", "no-stochastic", "diagonal", "low-rank")),
    ("tab", {"loss": "ssn"}),
    ("tab", {"freeze": True, "thin": False, "scale_attention": False}),
    ("styleseg", {"classifier": "test_resnet"}),
]
every_setup = pytest.mark.parametrize(("name", "given"), SETUPS, ids=str)
every_method = pytest.mark.parametrize("name", METHODS)


def untrained_parameters(network):
    """Those with no gradient, or one of zero, in three steps. Behind a layer that starts at zero it takes two."""
    idle = {label: weight for label, weight in network.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.Adam(idle.values(), 1e-2)
    for _ in range(3):
        optimizer.zero_grad()
        for member in range(len(getattr(network, "members", [network]))):
            seeded_loss(network, replace(ragged_batch(), member=member)).backward()
        assert all(weight.grad.isfinite().all() for weight in network.parameters() if weight.grad is not None)
        idle = {label: weight for label, weight in idle.items() if weight.grad is None or not weight.grad.any()}
        optimizer.step()
    return list(idle)


@every_setup
def test_every_parameter_gets_a_gradient(name, given):
    assert untrained_parameters(build(name, **given)) == []


def test_a_gradient_of_zero_does_not_count():
    network = build("naive")
    network.head.detail.register_forward_hook(lambda module, inputs, output: 0 * output)
    assert untrained_parameters(network) == ["head.detail.weight"]


@every_setup
def test_an_absent_structure_is_ignored_and_an_empty_one_is_not(name, given):
    network, batch = build(name, **given), ragged_batch().select(torch.tensor([0, 2, 4]))
    batch = replace(batch, rater_index=torch.arange(3))
    other = batch.masks.clone()
    other[2, 1] = 0
    assert seeded_loss(network, batch) == seeded_loss(network, replace(batch, masks=other))
    assert seeded_loss(network, batch) != seeded_loss(network, replace(batch, masks=other, annotated=torch.ones(3, 2)))


@every_setup
def test_the_forward_pass_gives_the_variants_asked_for(name, given):
    network, images = build(name, **given).eval(), ragged_batch().images
    with torch.no_grad():
        everything, last = network(images, network.order), network(images[1:], network.order[-1:])
        samples = network.sample(images, 4, torch.Generator().manual_seed(0))
    assert everything.consensus.shape == (2, 2, 64, 96)
    assert everything.variants.shape == (2, len(network.order), 2, 64, 96)
    assert samples.shape == (2, 4, 2, 64, 96)
    torch.testing.assert_close(last.variants, everything.variants[1:, -1:], atol=1e-4, rtol=1e-4)


@every_method
def test_the_loss_works_in_mixed_precision(name):
    network = build(name)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = seeded_loss(network, ragged_batch())
    assert mixed.item() == pytest.approx(seeded_loss(network, ragged_batch()).item(), rel=0.05)


@every_method
def test_it_learns(name, trained, synthetic):
    assert raterseg.evaluate(trained(name)[1], synthetic).structures["foreground"].raters[0].consensus_dice.value > 0.75


@every_method
def test_it_predicts_the_same_after_saving_and_loading(name, tmp_path):
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(6)], [{"a": disc(9), "b": disc(11)}] * 6)
    model = raterseg.train(data, tmp_path, method=name, steps=1, batch_size=2, **TINY)
    before, after = (own.predict(noise()) for own in (model, raterseg.load_model(tmp_path)))
    for variant in (None, *model.variants):
        assert np.array_equal(before.probabilities(variant), after.probabilities(variant))
    assert np.array_equal(before.sample(3), after.sample(3))


@pytest.mark.parametrize("name", ["prism", "tab", "styleseg", "mv-unet", "ssn", "avap"])
def test_a_very_small_object_is_found(name):
    rng = np.random.default_rng(0)
    masks = [disc(3, tuple(rng.integers(10, 54, 2)), (64, 64)) for _ in range(20)]
    images = [noise(seed, (64, 64)) // 2 + np.uint8(120) * mask for seed, mask in enumerate(masks)]
    data = raterseg.dataset_from_arrays(images, [{"a": mask} for mask in masks])
    model = raterseg.train(data, method=name, steps=120, **TINY)
    assert raterseg.evaluate(model, data).structures["foreground"].raters[0].consensus_dice.value > 0.5


@every_method
def test_a_batch_without_a_named_mask_has_a_loss(name):
    loss = seeded_loss(build(name), replace(ragged_batch(), rater_index=torch.full((5,), UNNAMED)))
    loss.backward()
    assert loss.isfinite()


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.outputs in ("raters", "both")])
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
