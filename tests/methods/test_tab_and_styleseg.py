"""What makes TAB and StyleSeg what they are."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F

from raterseg import RatersegError
from raterseg.methods.base import Task
from raterseg.methods.named.tab import Tab, TabOptions
from raterseg.methods.options import parse_options
from raterseg.methods.registry import build_method
from raterseg.methods.unnamed.styleseg import style_losses
from raterseg.nn.losses import smooth_dice
from raterseg.training.contract import ragged_batch
from tests.networks import build


def test_tab_has_the_papers_loss():
    network = build("tab", ablation="no-stochastic", thin=False, dice_weight=0).eval()
    batch = ragged_batch().select(torch.tensor([2, 3]))
    consensus, variants = network(batch.images, network.order)
    outputs = (consensus, variants[batch.image_index, batch.rater_index])
    expected = sum(F.binary_cross_entropy_with_logits(logits, batch.masks) for logits in outputs)
    torch.testing.assert_close(network.loss(batch), expected)


def test_the_paper_recipe_has_the_published_size():
    recipe = Tab.recipes(accelerated=False)["paper"]
    assert (recipe.encoder, recipe.square_size, recipe.epochs, recipe.lr) == ("resnet34.tv_in1k", 256, 300, 5e-5)
    with torch.device("meta"):
        options = parse_options(TabOptions, recipe.options)
        network = build_method("tab", Task(2, 6, 0), options, Tab.network_spec(recipe.encoder, 3))
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(23.5e6, rel=0.01)


def test_styleseg_has_the_papers_three_losses():
    batch = replace(ragged_batch(), annotated=torch.ones(5, 2))
    styles, logits = torch.rand(2, 4, 2, 64, 96), torch.randn(5, 4)
    terms = []
    for mask, image, p in zip(batch.masks, batch.image_index, logits.softmax(dim=1), strict=True):
        best, winner = smooth_dice(styles[image], mask[None]).mean(dim=1).max(dim=0)
        mixture = (p.view(4, 1, 1, 1) * styles[image]).sum(dim=0)
        terms.append(torch.stack([1 - best, 1 - smooth_dice(mixture[None], mask[None]).mean(), -p[winner].log()]))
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
