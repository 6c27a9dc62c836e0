"""What every method promises, and what makes TAB and StyleSeg what they are."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import raterseg
from raterseg import RatersegError
from raterseg.methods.base import Task
from raterseg.methods.batch import UNNAMED
from raterseg.methods.options import parse_options
from raterseg.methods.registry import METHODS
from raterseg.methods.styleseg import style_losses
from raterseg.methods.tab import Tab, TabOptions
from raterseg.nn.encoder import EncoderChoice
from raterseg.nn.losses import soft_dice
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


@every_setup
def test_every_parameter_gets_a_gradient(name, given):
    network = build(name, **given)
    for member in range(network.task.members):
        seeded_loss(network, replace(ragged_batch(), member=member)).backward()
    for label, weight in network.named_parameters():
        assert not weight.requires_grad or (weight.grad is not None and weight.grad.isfinite().all()), label


@every_setup
def test_an_absent_structure_is_ignored_and_an_empty_one_is_not(name, given):
    network, batch = build(name, **given), ragged_batch().select(torch.tensor([0, 2, 4]))
    batch = replace(batch, rater_index=torch.arange(3))
    other = batch.masks.clone()
    other[2, 1] = 0
    assert seeded_loss(network, batch) == seeded_loss(network, replace(batch, masks=other))
    assert seeded_loss(network, batch) != seeded_loss(network, replace(batch, masks=other, covers=torch.ones(3, 2)))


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
    votes, covers = batch.mean_masks()
    torch.testing.assert_close(votes[0], (batch.masks[:2].mean(dim=0) + batch.masks[2]) / 2)
    torch.testing.assert_close(votes[1], torch.stack([batch.masks[3:, 0].mean(dim=0), batch.masks[3, 1]]))
    assert covers.all()


def test_tab_has_the_papers_loss():
    network = build("tab", ablation="no-stochastic", thin=False, dice_weight=0).eval()
    batch = ragged_batch().select(torch.tensor([2, 3]))
    consensus, variants = network(batch.images, network.order)
    outputs = (consensus, variants[batch.image_index, batch.rater_index])
    expected = sum(F.binary_cross_entropy_with_logits(logits, batch.masks) for logits in outputs)
    torch.testing.assert_close(network.loss(batch), expected)


def test_the_paper_recipe_has_the_published_size():
    recipe = Tab.recipes(accelerated=False)["paper"]
    assert (recipe.encoder, recipe.square_size, recipe.epochs, recipe.rate) == ("resnet34.tv_in1k", 256, 300, 5e-5)
    with torch.device("meta"):
        network = Tab(Task(3, 2, 6, 0, EncoderChoice(recipe.encoder)), parse_options(TabOptions, recipe.options))
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(23.5e6, rel=0.01)


def test_styleseg_has_the_papers_three_losses():
    batch = replace(ragged_batch(), covers=torch.ones(5, 2))
    styles, logits = torch.rand(2, 4, 2, 64, 96), torch.randn(5, 4)
    terms = []
    for mask, image, p in zip(batch.masks, batch.image_index, logits.softmax(dim=1), strict=True):
        best, winner = soft_dice(styles[image], mask).mean(dim=1).max(dim=0)
        mixture = (p.view(4, 1, 1, 1) * styles[image]).sum(dim=0)
        terms.append(torch.stack([1 - best, 1 - soft_dice(mixture, mask).mean(), -p[winner].log()]))
    torch.testing.assert_close(style_losses(styles, logits, batch), torch.stack(terms).mean(dim=0))


def test_styleseg_finds_the_styles_in_order_and_classifies_masks(trained, synthetic):
    model, image = trained("styleseg")[1], synthetic / "images/039.png"
    areas = [mask.sum() for mask in model.predict(image).variants.values()]
    assert model.variants == ("style-1", "style-2", "style-3")
    assert areas == sorted(areas)
    assert areas[0] * 1.4 < areas[2]
    for rater, style in (("tight", "style-1"), ("loose", "style-3")):
        found = model.classify_style(image, synthetic / f"masks/{rater}/039.png")
        assert max(found, key=found.get) == style
    with pytest.raises(RatersegError, match="no style classifier"):
        trained("tab")[1].classify_style(image, synthetic / "masks/tight/039.png")


@pytest.mark.parametrize(
    ("given", "message"),
    [({"rnak": 3}, "Did you mean 'rank'"), ({"rank": "x"}, "whole number"), ({"ablation": "all"}, "Choose from: none")],
)
def test_a_bad_option_is_named(given, message):
    with pytest.raises(RatersegError, match=message):
        parse_options(TabOptions, given)
