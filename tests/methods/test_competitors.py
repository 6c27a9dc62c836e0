"""What makes each published competitor that method."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.func import functional_call
from torch.nn import functional as F

import raterseg
from raterseg import RatersegError, RatersegWarning
from raterseg.methods.batch import Batch
from raterseg.methods.registry import METHODS
from raterseg.methods.unnamed.less_is_more import cleaned
from raterseg.methods.unnamed.naive import every_pair_loss
from raterseg.methods.unnamed.thresholds import best_levels
from raterseg.nn.gaussian import DiagonalGaussian
from raterseg.nn.losses import sample_likelihood_loss, smooth_dice
from raterseg.training.contract import ragged_batch, seeded_loss
from tests.helpers import TINY, blobs, disc, noise
from tests.networks import build


def shares(name, masks, **options):
    data = raterseg.dataset_from_arrays([noise(seed) for seed in range(len(masks))], masks)
    return data, METHODS[name].training_subsets(data, METHODS[name].options_type(**options), seed=0)


def discs(count, seed=0):
    masks = [disc(14, tuple(np.random.default_rng([seed, n]).integers(20, 44, 2)), (64, 64)) for n in range(count)]
    return [noise(n, (64, 64)) // 2 + np.uint8(120) * mask for n, mask in enumerate(masks)], masks


def inputs(model, images):
    return model.card.preprocessing.standardise(torch.from_numpy(np.stack(images))[:, None] / 255)


def test_naive_counts_every_mask_and_mv_unet_every_rater():
    batch = ragged_batch().select(torch.arange(3))
    batch = replace(batch, images=batch.images[:1])
    for name, weights in (("naive", [1 / 3] * 3), ("mv-unet", [0.25, 0.25, 0.5])):
        network = build(name, dice_weight=0).eval()
        target = (batch.masks * torch.tensor(weights).view(3, 1, 1, 1)).sum(dim=0, keepdim=True)
        expected = F.binary_cross_entropy_with_logits(network(batch.images, network.order).consensus, target)
        torch.testing.assert_close(network.loss(batch), expected)


def test_mhp_gives_the_winner_all_but_epsilon():
    network, batch = build("mhp", epsilon=0.2).eval(), replace(ragged_batch(), annotated=torch.ones(5, 2))
    styles = network(batch.images, network.order).variants.sigmoid()[batch.image_index]
    losses = (
        (1 - torch.stack([smooth_dice(each, batch.masks).mean(dim=1) for each in styles.unbind(1)], dim=1))
        .sort(dim=1)
        .values
    )
    torch.testing.assert_close(network.loss(batch), (losses @ torch.tensor([0.8, 0.1, 0.1])).mean())


def test_thresholds_are_cuts_of_one_map_at_levels_that_suit_the_masks(trained, synthetic):
    dice = torch.tensor([[0.9, 0.7, 0.1, 0.0], [0.0, 0.7, 0.8, 0.1], [0.0, 0.6, 0.9, 0.2]])
    assert (best_levels(dice, 1), best_levels(dice, 2)) == ([1], [2, 0])
    model = trained("thresholds")[1]
    result = model.predict(synthetic / "images/039.png")
    for mask in result.variants.values():
        assert result.probabilities()[mask].min() >= result.probabilities()[~mask].max()
    groups = raterseg.evaluate(model, synthetic).structures["foreground"].styles.groups
    assert [group.style for group in groups if group.name in ("loose", "tight")] == ["style-3", "style-1"]


def test_less_is_more_drops_the_disputed_images():
    agreed, disputed = [disc(10), disc(11)], [disc(8, (12, 12)), disc(8, (34, 34))]
    data, [(kept,)] = shares("less-is-more", [agreed, disputed, [disc(5)]])
    assert kept.cases == (data.cases[0], data.cases[2])
    with pytest.raises(RatersegError, match="no training image's masks agree"):
        shares("less-is-more", [disputed])


def test_less_is_more_cleans_masks_by_opening_and_hull():
    masks = np.pad(blobs(np.random.default_rng(0), 2), [(0, 0), (6, 6), (6, 6)])
    opened, hull = (cleaned(torch.from_numpy(masks[None]).float(), how)[0] > 0 for how in ("opening", "convex-hull"))
    assert np.array_equal(opened, ndimage.binary_opening(masks, np.ones((1, 5, 5))))
    assert (hull >= opened).all()
    assert [ndimage.label(mask)[1] for mask in hull] == [1, 1]


@pytest.mark.parametrize("name", ["less-is-more", "d-lema"])
def test_single_masks_make_some_methods_degenerate(name):
    with pytest.warns(RatersegWarning, match="degenerate on this data: with one mask per image"):
        raterseg.train(raterseg.dataset_from_arrays(*discs(6)), method=name, steps=1, **TINY)


def test_rand_annot_id_deals_each_mask_to_one_of_four():
    data, members = shares("rand-annot-id", [{"a": disc(), "b": disc()}] * 8)
    assert [len(subset.annotations) for (subset,) in members] == [4] * 4
    assert {mask for (subset,) in members for mask in subset.annotations} == set(data.annotations)
    assert any(len(subset.raters) == 2 for (subset,) in members)


@pytest.mark.slow
def test_multi_net_trains_each_raters_network_alone_for_all_its_steps(trained):
    _, members = shares("multi-net", [{"a": disc(), "b": disc()}, {"b": disc()}])
    assert [(subset.raters, len(subset)) for (subset,) in members] == [(["a"], 1), (["b"], 2)]
    network = build("multi-net")
    network.loss(replace(ragged_batch(), member=1)).backward()
    assert [next(member.parameters()).grad is not None for member in network.members] == [False, True, False]
    assert trained("multi-net")[1].history[-1].step == 4 * 30


@pytest.mark.parametrize("name", [pytest.param("multi-net", marks=pytest.mark.slow), "mh-unet"])
def test_the_consensus_is_the_mean_of_the_raters(name, trained, synthetic):
    model = trained(name)[1]
    result = replace(model, card=model.card.calibrated(levelled=())).predict(synthetic / "images/039.png")
    mean = np.mean([result.probabilities(rater) for rater in result.variants], axis=0)
    assert result.probabilities() == pytest.approx(mean, abs=1e-5)


def test_d_lemas_subsets_have_one_mask_per_image():
    data, members = shares("d-lema", [[disc(5), disc(6), disc(7)], [disc(5), disc(6)], [disc(5)]])
    assert [(everything is data, subset.most_masks) for everything, subset in members] == [(True, 1)] * 3
    assert sum(len(subset.annotations) for _, subset in members) == 6


def test_d_lemas_weights_are_the_gradient_through_a_virtual_step():
    network = build("d-lema", dropout=0).double()
    batch = ragged_batch()
    noisy, trusted = replace(batch, images=batch.images.double(), masks=batch.masks.double()).halves()
    member = network.members[0]
    weights = torch.zeros_like(noisy.masks, requires_grad=True)
    logits = member(noisy.images, member.draw(1, 1))[noisy.image_index, 0]
    loss = (weights * F.binary_cross_entropy_with_logits(logits, noisy.masks, reduction="none")).sum()
    slopes = torch.autograd.grad(loss, list(member.parameters()), create_graph=True)
    moved = {name: weight - slope for (name, weight), slope in zip(member.named_parameters(), slopes, strict=True)}
    after = every_pair_loss(functional_call(member, moved, (trusted.images, member.draw(1, 1)))[:, 0], trusted, 1)
    expected = (-torch.autograd.grad(after, weights)[0]).clamp(min=0)
    assert (network.weighed_pixels(noisy, trusted)[1] - expected / expected.sum()).abs().sum() < 0.1


def test_d_lema_weighs_corrupted_pixels_down():
    images, masks = discs(12)
    data = raterseg.dataset_from_arrays(images, [[mask, mask] for mask in masks])
    model = raterseg.train(data, method="d-lema", steps=12, options={"members": 1}, **TINY)
    truth = torch.from_numpy(np.stack(masks[:8])).float()[:, None]
    spoiled = torch.rand(truth.shape, generator=torch.Generator().manual_seed(0)) < 0.2
    spoiled[4:] = False
    batch = Batch(
        inputs(model, images[:8]), (truth - spoiled.float()).abs(), torch.arange(8), torch.zeros(8), torch.ones(8, 1)
    )
    torch.manual_seed(0)
    weights = model.network.train().weighed_pixels(*batch.halves())[1]
    assert weights[spoiled[:4]].mean() < 0.5 * weights[~spoiled[:4]].mean()


def test_ssn_has_the_papers_loss():
    network, batch = build("ssn", mean_weight=0).eval(), ragged_batch()
    torch.manual_seed(1)
    mean, scatter = network._draw(batch.images, 2, 10, None)
    samples = torch.cat([mean + scatter, mean - scatter], dim=1)[batch.image_index]
    torch.testing.assert_close(
        seeded_loss(network, batch), sample_likelihood_loss(samples, batch.masks, batch.annotated).mean()
    )


@pytest.mark.slow
def test_ssns_mean_draws_the_object():
    """On the likelihood alone, its Dice stays under 0.2."""
    rng = np.random.default_rng(0)
    masks = [blobs(rng, 1, (64, 64))[0] for _ in range(20)]
    images = [noise(seed, (64, 64)) // 4 * 3 + np.uint8(50) * mask for seed, mask in enumerate(masks)]
    data = raterseg.dataset_from_arrays(images, [{"a": mask} for mask in masks])
    model = raterseg.train(data, method="ssn", steps=50, batch_size=4, **TINY)
    assert raterseg.evaluate(model, data).structures["foreground"].raters[0].consensus_dice.value > 0.45


@pytest.mark.slow
def test_ssns_samples_are_spatially_coherent(trained, synthetic):
    samples = trained("ssn")[1].predict(synthetic / "images/039.png").sample(32)[:, 0]
    rng = np.random.default_rng(0)
    independent = rng.random(samples.shape) < samples.mean(axis=0)
    assert samples.sum(axis=(1, 2)).std() > 3 * independent.sum(axis=(1, 2)).std()


@pytest.mark.slow
def test_cm_net_recovers_a_planted_confusion_matrix():
    images, masks = discs(20)
    rng = np.random.default_rng(0)
    drawn = [{"exact": mask, "misses": mask & (rng.random(mask.shape) < 0.6)} for mask in masks]
    options = {"dice_weight": 0, "trace_weight": 0.05}
    model = raterseg.train(
        raterseg.dataset_from_arrays(images, drawn), method="cm-net", steps=100, options=options, **TINY
    )
    with torch.no_grad():
        truth, *matrices = model.network.matrices(inputs(model, images[:1]), torch.zeros(2).long(), torch.arange(2))
    specificity, sensitivity = (matrix[:, 0].numpy() for matrix in matrices)
    inside, outside = ndimage.binary_erosion(masks[0], iterations=3), ~ndimage.binary_dilation(masks[0], iterations=3)
    assert truth[0, 0][inside].min() > 0 > truth[0, 0][outside].max()
    assert sensitivity[:, inside].mean(axis=1) == pytest.approx([1, 0.6], abs=0.1)
    assert specificity[:, outside].mean(axis=1) == pytest.approx([1, 1], abs=0.05)


@pytest.mark.parametrize(("dominance_weight", "swapping_pays"), [(0, True), (4, False)])
def test_cm_net_gains_nothing_by_swapping_the_classes(dominance_weight, swapping_pays):
    network, batch = build("cm-net").eval(), ragged_batch()
    network.options = replace(network.options, dominance_weight=dominance_weight)
    with torch.no_grad():
        entries = network.confusion[-1]
        entries.weight.zero_()
        entries.bias.view(-1, 4)[:] = torch.tensor([3.0, -3.0, -3.0, 3.0])
        loss, raters = network.loss(batch), network(batch.images, network.order).variants
        entries.bias.neg_()
        network.head.register_forward_hook(lambda module, inputs, logits: -logits)
        torch.testing.assert_close(network(batch.images, network.order).variants, raters, atol=1e-4, rtol=0)
        assert (network.loss(batch) < loss) == swapping_pays


def test_padl_adds_a_preference_to_the_mean_and_noise_only_in_training():
    network, batch = build("padl").eval(), ragged_batch()
    assert network.loss(batch) != network.loss(batch)
    with torch.no_grad():
        network.preference.weight[1] = 0
        network.preference.bias[1] = 2
        consensus, raters = network(batch.images, network.order)
    torch.testing.assert_close(raters[:, 1], consensus + 2)
    assert not torch.allclose(raters[:, 0], consensus + 2)


def test_avaps_consensus_is_the_expected_count_of_votes():
    network = build("avap").eval()
    with torch.no_grad():
        network.head.smooth.weight.zero_()
        network.head.smooth.bias.copy_(torch.tensor([0.1, 0.2, 0.3, 0.4]).log().repeat_interleave(2))
        consensus = network(ragged_batch().images, network.order).consensus
    torch.testing.assert_close(consensus.sigmoid(), torch.full_like(consensus, (0.2 + 0.6 + 1.2) / 3))


def test_mr_net_is_conditioned_on_weights_over_the_raters_who_are_there():
    network, named = build("mr-net"), ragged_batch().one_per_rater().named()
    weights, target, _ = network._condition(named, alone=False)
    assert (weights > 0).tolist() == [[True, True, False], [False, False, True]]
    torch.testing.assert_close(target[0], weights[0, 0] * named.masks[0] + weights[0, 1] * named.masks[1])
    assert network._condition(named, alone=True)[0].sort(dim=1).values.tolist() == [[0, 0, 1]] * 2


def test_the_divergence_of_the_codes_is_torchs():
    first, second = map(DiagonalGaussian.of, torch.randn(2, 3, 12, generator=torch.Generator().manual_seed(0)))
    normals = (torch.distributions.Normal(each.mean, each.log_deviation.exp()) for each in (first, second))
    torch.testing.assert_close(first.divergence_from(second), torch.distributions.kl_divergence(*normals).sum(dim=1))
    wild = DiagonalGaussian.of(torch.tensor([[0.0, 1e4]]))
    assert wild.divergence_from(DiagonalGaussian.of(torch.tensor([[0.0, -1e4]]))).isfinite().all()


@pytest.mark.slow
def test_d_personas_second_stage_changes_only_the_raters_heads(trained):
    network = deepcopy(trained("d-persona")[1].network).train()
    assert network.is_second_stage
    before, batch = deepcopy(network.state_dict()), ragged_batch()
    network.zero_grad()
    network.loss(replace(batch, masks=batch.masks[:, :1], annotated=batch.annotated[:, :1])).backward()
    moved = [name for name, weight in network.named_parameters() if weight.grad is not None]
    moved += [name for name, tensor in network.state_dict().items() if not tensor.equal(before[name])]
    assert {name.split(".")[0] for name in moved} == {"heads", "query_weight", "query_bias"}
