"""The fast forms of the networks' parts, against the textbook forms."""

import math

import pytest
import safetensors.torch
import timm
import torch
from monai.losses import DiceLoss
from torch.nn import functional as F

from raterseg import RatersegError
from raterseg.nn.encoder import Encoder
from raterseg.nn.gaussian import LARGEST_DEVIATION, GaussianHead
from raterseg.nn.losses import (
    dice_semimetric_loss,
    dice_table,
    mask_losses,
    probabilities,
    sample_likelihood_loss,
    smooth_dice,
)
from raterseg.nn.queries import QueryAttention
from raterseg.nn.query_decoder import Quadtree, QueryDecoder

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def scrambled(module):
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand_like(tensor) + 0.5 if "var" in name else 0.4 * torch.randn_like(tensor))
    return module.eval()


def decoder_inputs():
    skips = [torch.randn(2, 3 + level, 32 >> level, 48 >> level) for level in range(4)]
    return torch.randn(2, 10, 2, 3), skips, torch.tensor([1, 0, 1]), torch.randn(3, 8, 2, 3)


def decode(decoder, tree, features, skips, image_index, maps):
    return decoder(tree, decoder.share(tree, features, skips), image_index, maps.flatten(2).mT).mT


def test_the_query_decoder_equals_its_convolutions():
    decoder = scrambled(QueryDecoder(10, 8, [3, 4, 5, 6], width=7, outputs=5))
    features, skips, image_index, maps = decoder_inputs()

    def normalise(values, *norms):
        parts = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(values, *(torch.cat([getattr(norm, part) for norm in norms]).detach() for part in parts))

    expected = torch.cat([maps, features[image_index]], dim=1)
    for level, (query, shared) in enumerate(zip(decoder.query_ups, decoder.shared_ups, strict=True)):
        kernel = torch.cat([query.weight, shared.weight], dim=1).unflatten(0, (2, 2, -1)).permute(3, 2, 0, 1)
        up = F.conv_transpose2d(expected, kernel, stride=2)
        up = up + shared.bias.view(2, 2, -1).permute(2, 0, 1).tile(expected.shape[2:])
        if level == 4:
            expected = normalise(up, decoder.norms[level]).relu()
        else:
            conv = decoder.skips[level]
            side = F.conv2d(skips[3 - level][image_index], conv.weight[..., None, None], conv.bias)
            expected = normalise(torch.cat([up, side], dim=1).relu(), decoder.norms[level], decoder.skip_norms[level])

    tree = Quadtree(64, 96, CPU)
    found = tree.picture(decode(decoder, tree, features, skips, image_index, maps))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_thinned_tree_decodes_a_quarter_of_the_same_pixels():
    decoder, inputs = scrambled(QueryDecoder(10, 8, [3, 4, 5, 6], width=7, outputs=5)), decoder_inputs()
    whole, thinned = Quadtree(64, 96, CPU), Quadtree(64, 96, CPU, thinned=True)
    part = decode(decoder, thinned, *inputs)
    assert part.shape[-1] == 64 * 96 // 4
    torch.testing.assert_close(
        part, thinned.pixels(whole.picture(decode(decoder, whole, *inputs))), atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("rank", "mean_prior"), [(3, True), (3, False), (0, False)])
def test_samples_have_the_low_rank_covariance(rank, mean_prior):
    head, features, draws = scrambled(GaussianHead(4, 2, rank, mean_prior)), torch.randn(1, 3, 4), 200_000
    mean = head(features)[0]
    seen = torch.cat([mean, features[0]], dim=1) if mean_prior else features[0]
    maps = (head.spread_weight @ seen.T + head.spread_bias[..., None]).flatten(1)
    covariance = maps[1:].T @ maps[1:] + torch.diag((LARGEST_DEVIATION * maps[0].sigmoid()) ** 2)
    samples = head.sample(features, torch.randn(1, draws, rank), torch.randn(1, draws, 2, 3))[0].flatten(1)
    torch.testing.assert_close(samples.mean(dim=0), mean.T.flatten(), atol=0.03, rtol=0)
    torch.testing.assert_close(samples.T.cov(), covariance, atol=0.08, rtol=0.02)


def test_one_softmax_runs_over_heads_and_positions():
    maps = QueryAttention(16, queries=3, dropout=0)(torch.randn(2, 16, 4, 5))
    assert maps.shape == (2, 3, 20, 8)
    torch.testing.assert_close(maps.sum(dim=(2, 3)), torch.ones(2, 3))
    assert maps.sum(dim=2).std() > 0.01


def test_losses_match_their_formulas():
    assert smooth_dice(torch.tensor([[[0.5, 1.0, 0.0]]]), torch.ones(1, 1, 3)) == pytest.approx(4 / 5.5)
    samples, masks = torch.randn(1, 5, 2, 3, 4), torch.rand(1, 2, 3, 4).round()
    likelihoods = torch.distributions.Bernoulli(logits=samples[0, :, 0]).log_prob(masks[0, 0]).sum((1, 2)).exp()
    found = sample_likelihood_loss(samples, masks, torch.tensor([[1.0, 0.0]]))
    assert found.item() == pytest.approx(-math.log(likelihoods.mean()) / 12, 1e-5)


def test_the_semimetric_is_the_dice_loss_for_a_mask_and_least_at_the_share_of_votes():
    maps, shares = torch.rand(2, 20, 5, 6, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(dice_semimetric_loss(maps, shares.round()), 1 - smooth_dice(maps, shares.round()), atol=1e-6)
    assert not dice_semimetric_loss(shares, shares).any()
    assert dice_semimetric_loss(torch.tensor([[[1.0, 0.0]]]), torch.tensor([[[0.75, 0.25]]])) == pytest.approx(0.5 / 3)


@pytest.mark.parametrize("spatial", [(60,), (6, 10), (3, 4, 5)])
def test_losses_take_any_number_of_spatial_axes(spatial):
    logits, masks = torch.randn(3, 2, *spatial), torch.rand(3, 2, *spatial).round()
    dice = DiceLoss(sigmoid=True, smooth_nr=1, smooth_dr=1, reduction="none")(logits, masks).view(3, 2)
    entropy = -torch.distributions.Bernoulli(logits=logits).log_prob(masks).view(3, 2, 60).mean(dim=2)
    annotated = torch.tensor([[1.0, 1], [1, 0], [0, 1]])
    expected = ((entropy + 0.5 * dice) * annotated).sum(dim=1) / annotated.sum(dim=1)
    torch.testing.assert_close(mask_losses(logits, masks, annotated, 0.5), expected)
    torch.testing.assert_close(dice_semimetric_loss(logits.sigmoid(), masks), dice)
    table = dice_table(logits.sigmoid()[:, None], masks, torch.arange(3), torch.ones(3, 2))
    torch.testing.assert_close(table[:, 0], 1 - dice.mean(dim=1))
    torch.testing.assert_close(sample_likelihood_loss(logits[:, None], masks, torch.ones(3, 2)), entropy.mean(dim=1))


def test_saturated_logits_give_no_denormal_floats():
    assert probabilities(torch.tensor(-95.0)) ** 2 > torch.finfo().tiny


def test_freezing_fixes_the_stem_the_first_stage_and_all_norms():
    encoder = Encoder("resnet18", 3, (2, 4, 8, 16, 32), False)
    encoder.freeze_early_layers()
    trained = [name for name, weight in encoder.train().named_parameters() if weight.requires_grad]
    assert {name.split(".")[1] for name in trained} == {"layer2", "layer3", "layer4"}
    assert not any(".bn" in name for name in trained)
    assert not any(module.training for module in encoder.modules() if isinstance(module, torch.nn.BatchNorm2d))


def test_weights_come_from_a_local_file_of_the_right_network(tmp_path):
    stored, path = timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors"
    safetensors.torch.save_file(stored, path)
    loaded = Encoder("test_resnet", 3, (2, 4, 8, 16), path).features.state_dict()
    assert all(torch.equal(tensor, stored[name]) for name, tensor in loaded.items())
    with pytest.raises(RatersegError, match="does not hold plain weights of 'resnet18'"):
        Encoder("resnet18", 3, (2, 4, 8, 16), path)


def test_a_weights_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"conv1.weight": Trap()}, tmp_path / "weights.pth")
    with pytest.raises(RatersegError, match="plain weights"):
        Encoder("test_resnet", 3, (2, 4, 8, 16), tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists()
