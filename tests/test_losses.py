"""The public losses, against torch's and MONAI's own, on pictures and volumes."""

from itertools import permutations

import pytest
import torch
from monai.losses import DiceLoss
from torch.nn import functional as F

from raterseg import Batch, RatersegError, losses

DICE_LOSS = DiceLoss(sigmoid=True, smooth_nr=1, smooth_dr=1)


@pytest.fixture(params=[(6, 10), (3, 4, 5)], ids=["picture", "volume"])
def pair(request):
    """Logits and masks for two images, three raters and two structures."""
    torch.manual_seed(0)
    return torch.randn(2, 3, 2, *request.param), torch.rand(2, 3, 2, *request.param).round()


def plain_loss(logits, mask):
    return F.binary_cross_entropy_with_logits(logits, mask) + DICE_LOSS(logits[None], mask[None])


def test_the_consensus_is_trained_on_the_raters_who_are_there(pair):
    logits, masks = pair
    masks[0, 1], masks[1, 2, 0] = torch.nan, torch.nan
    expected = F.binary_cross_entropy_with_logits(logits[:, 0], masks.nanmean(dim=1))
    torch.testing.assert_close(losses.consensus_loss(logits[:, 0], masks, dice_weight=0), expected)
    masks[0], masks[1, 1:] = torch.nan, torch.nan
    torch.testing.assert_close(losses.consensus_loss(logits[:, 0], masks), plain_loss(logits[1, 0], masks[1, 0]))


def test_each_rater_is_trained_on_their_own_masks(pair):
    logits, masks = pair
    masks[0, 1], masks[1, 2, 0] = torch.nan, torch.nan
    present = [(0, 0), (0, 2), (1, 0), (1, 1), (1, 2, slice(1, 2))]
    loss = losses.rater_loss(logits.requires_grad_(), masks)
    torch.testing.assert_close(loss, sum(plain_loss(logits[at], masks[at]) for at in present) / 5)
    loss.backward()
    assert torch.equal(logits.grad == 0, masks.isnan())


def test_a_batch_has_repeats_and_unnamed_masks(pair):
    logits, masks = pair[0][:1], pair[1][0]
    batch = Batch(torch.zeros(1), masks, torch.zeros(3).long(), torch.tensor([1, 1, -1]), torch.ones(3, 2))
    expected = (plain_loss(logits[0, 1], masks[0]) + plain_loss(logits[0, 1], masks[1])) / 2
    torch.testing.assert_close(losses.rater_loss(logits, batch), expected)
    share = (masks[:2].mean(dim=0) + masks[2]) / 2
    expected = F.binary_cross_entropy_with_logits(logits[0, 0], share)
    torch.testing.assert_close(losses.consensus_loss(logits[:, 0], batch, dice_weight=0), expected)


def test_styles_get_the_best_one_to_one_assignment(pair):
    expected = []
    for logits, masks in zip(*pair, strict=True):
        best = min(map(list, permutations(range(3))), key=lambda order: DICE_LOSS(logits[order], masks))
        expected += [plain_loss(*each) for each in zip(logits[best], masks, strict=True)]
    torch.testing.assert_close(losses.style_loss(*pair), torch.stack(expected).mean())


def test_the_likelihood_is_that_of_a_mixture_of_the_samples(pair):
    logits, masks = (each.flatten(2) for each in pair)
    samples = torch.distributions.Independent(torch.distributions.Bernoulli(logits=logits), 1)
    mixture = torch.distributions.MixtureSameFamily(torch.distributions.Categorical(torch.ones(2, 3)), samples)
    expected = -mixture.log_prob(masks.transpose(0, 1)).mean() / masks.shape[2]
    torch.testing.assert_close(losses.sample_likelihood_loss(*pair), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda masks: losses.consensus_loss(masks, masks), r"give \[2, 1, 4, 4\]"),
        (lambda masks: losses.style_loss(masks[:1], masks), r"give \[2, M, 1, 4, 4\]"),
        (lambda masks: losses.rater_loss(masks[:, :2], masks), "outputs for 2 raters"),
        (lambda masks: losses.rater_loss(torch.cat([masks] * 2, 1), masks), "outputs for 6 raters"),
        (lambda masks: losses.rater_loss(masks, masks[:, :, 0]), r"Give \[B, R, K, H, W\]"),
        (lambda masks: losses.rater_loss(masks, 255 * masks), "outside 0 to 1"),
        (lambda masks: losses.rater_loss(masks, masks * torch.nan), "all are NaN"),
        (lambda masks: losses.rater_loss(masks, masks.numpy()), "Tensor and ndarray"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(RatersegError, match=message):
        call(torch.ones(2, 3, 1, 4, 4))


@pytest.mark.parametrize("name", losses.__all__)
def test_ignored_pixels_count_as_if_they_were_cut_off(name):
    generator = torch.Generator().manual_seed(0)
    masks = torch.rand(2, 3, 2, 6, 8, generator=generator).round()
    logits = torch.randn(2, *[3] * (name != "consensus_loss"), 2, 6, 8, generator=generator, requires_grad=True)
    expected = getattr(losses, name)(logits[..., :5], masks[..., :5])
    masks[..., 5:] = torch.nan
    found = getattr(losses, name)(logits, masks)
    found.backward()
    torch.testing.assert_close(found, expected)
    assert not logits.grad[..., 5:].any()


def test_a_rater_has_no_vote_on_the_pixels_that_they_ignore():
    masks = torch.tensor([[1, 1, 0, torch.nan], [0, torch.nan, torch.nan, torch.nan]]).view(1, 2, 1, 1, 4)
    logits = torch.tensor([0.3, -1, 2, 5]).view(1, 1, 1, 4)
    expected = F.binary_cross_entropy_with_logits(logits.flatten()[:3], torch.tensor([0.5, 1, 0]))
    torch.testing.assert_close(losses.consensus_loss(logits, masks, dice_weight=0), expected)
