from dataclasses import replace

import numpy as np
import pytest
import torch

import raterseg
from raterseg.methods.base import Recipe
from raterseg.model.settings import Settings
from raterseg.training.loop.optimizer import build_optimizer, orthogonalised
from raterseg.training.plan.plan import choose_recipe
from tests.helpers import TINY, disc, noise
from tests.networks import build


@pytest.mark.parametrize("size", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize("shape", [(24, 216), (96, 32), (16, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape, size):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = left * np.geomspace(size, size / 50, min(shape)) @ right
    values = left.T @ orthogonalised(torch.from_numpy(matrix).float()).numpy() @ right.T
    assert np.abs(values - np.diag(values.diagonal())).max() < 0.01
    assert 0.65 < values.diagonal().min() <= values.diagonal().max() < 1.25


def test_a_gradient_of_few_directions_gains_none():
    assert not orthogonalised(torch.zeros(8, 72)).any()
    generator = torch.Generator().manual_seed(0)
    matrix = torch.randn(256, 2, generator=generator) @ torch.randn(2, 2304, generator=generator)
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert values[1] > 0.65
    assert values[2] < 0.01


def test_a_step_is_a_share_of_the_layers_size_whatever_its_gradient():
    network, recipe = build("prism"), Recipe(weight_decay=0)
    layers = {network.unet.blocks[0][0].weight: recipe.muon_lr}
    layers |= {weight: recipe.muon_lr / 2 for weight in network.slow_parameters() if weight.shape[1:] == (16, 3, 3)}
    assert len(layers) > 1
    before = {weight: weight.detach().clone() for weight in network.parameters()}
    for number, weight in enumerate(network.parameters()):
        weight.grad = 10.0 ** (number % 4 - 3) * torch.randn_like(weight)
    build_optimizer(network, recipe).step()
    for weight, share in layers.items():
        assert ((weight - before[weight]).norm() / before[weight].norm()).item() == pytest.approx(share, rel=0.3)
    detail = network.head.detail.weight
    assert (detail - before[detail]).abs().max().item() == pytest.approx(recipe.lr, rel=0.01)
    assert not any(group["muon"] for group in build_optimizer(network, replace(recipe, muon_lr=0)).param_groups)


def test_the_learning_rate_scales_muons_and_a_recipe_turns_it_off():
    def chosen(**asked):
        return choose_recipe("prism", Settings(**asked), accelerated=False)[0].muon_lr

    assert chosen(learning_rate=Recipe().lr / 4) == pytest.approx(Recipe().muon_lr / 4)
    assert chosen(recipe="adamw") == 0


@pytest.mark.slow
def test_a_short_run_with_many_held_out_images_validates_seldom():
    def validated_at(held_out):
        count, splits = 4 + held_out, ["train"] * 4 + ["val"] * held_out
        data = raterseg.dataset_from_arrays([noise(x) for x in range(count)], [{"a": disc()}] * count, splits=splits)
        return [entry.step for entry in raterseg.train(data, steps=40, batch_size=2, **TINY).history]

    assert validated_at(2) == [10, 25, 35, 40]
    assert validated_at(8) == [10, 30, 40]
