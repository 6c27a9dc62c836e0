"""What prism sets after the network has spoken, and what the masks let it say of itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage.measure import perimeter_crofton

import raterseg
from raterseg.methods.base import Logits, Method, Task
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.methods.levelling import levelled
from raterseg.methods.prism.stored import roughened
from raterseg.model.calibration.habits import Habit
from raterseg.nn.losses import dice_table
from raterseg.training.calibration.support import style_worth, with_support
from tests.helpers import TINY, disc, noise
from tests.networks import build

ROWS, COLUMNS = np.indices((48, 48)) - 24
RADIUS = torch.from_numpy(np.hypot(ROWS, COLUMNS)).float()


def batch_of(masks, raters):
    """Each mask is alone on its image."""
    masks = torch.stack(list(masks))[:, None].float()
    return Batch(masks, masks, torch.arange(len(masks)), torch.tensor(raters), torch.ones(len(masks), 1))


def jaggedness(mask):
    return perimeter_crofton(mask) / np.sqrt(4 * np.pi * mask.sum())


@pytest.mark.parametrize("peak", [0.5, 2.0, 8.0])
def test_the_level_has_the_highest_expected_dice_of_all_cuts(peak):
    logits = (peak * (1 - RADIUS / 10) - 3 * (RADIUS / 14) ** 4 + 0.01 * torch.from_numpy(noise(0, (48, 48))) / 255)[
        None, None
    ]
    shares = np.sort((logits / 1.3).sigmoid().numpy().ravel())[::-1]
    expected = 2 * shares.cumsum() / (np.arange(1, len(shares) + 1) + shares.sum())
    area = int((levelled(logits, torch.tensor([True])) > 0).sum())
    assert expected[area - 1] == pytest.approx(expected.max(), abs=1e-4)
    assert area > (logits > 0).sum()


@pytest.mark.parametrize("peak", [-9, 1.0])
def test_the_level_leaves_a_faint_blob_as_it_is_also_beside_an_object(peak):
    beside = (np.log(0.2 / 0.8) - (RADIUS / 8) ** 4).clamp(min=-6)
    logits = torch.cat([(peak - RADIUS / 6).clamp(min=-6), beside], dim=1)[None, None]
    raised = levelled(logits, torch.tensor([True]))
    assert raised[..., 48:].sigmoid().max() == pytest.approx(0.2)
    assert bool((raised > 0).sum() > (logits > 0).sum()) == (peak > 0)


@pytest.mark.parametrize("shape", [(64, 64), (12, 32, 32)])
@pytest.mark.parametrize("seed", range(6))
def test_every_levelled_object_holds_one_that_was_found(seed, shape):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    logits = torch.from_numpy(1.2 * field / field.std() - 1.5 - seed / 3).float()[None, None]
    objects, count = ndimage.label(levelled(logits, torch.tensor([True]))[0, 0] > 0, np.ones([3] * len(shape)))
    assert set(objects[logits[0, 0] > 0]) == set(range(1, count + 1))


@pytest.mark.parametrize(("empty", "patches", "is_levelled"), [(0, False, True), (4, False, False), (0, True, True)])
def test_a_structure_that_may_be_absent_is_not_levelled(empty, patches, is_levelled):
    masks = [disc(12 * (index >= empty), (32, 32), (64, 64)) for index in range(12)]
    data = raterseg.dataset_from_arrays([noise(seed, (64, 64)) for seed in range(12)], [{"a": mask} for mask in masks])
    network = raterseg.train(data, steps=3, **TINY | {"patches": patches}).network
    network.head.register_forward_hook(lambda *_: (1 - RADIUS / 6)[None, None, 8:40, 8:40].repeat(1, 1, 2, 2))
    images = torch.zeros(1, 1, 64, 64)
    raised = network(images, network.order).consensus
    network.options = replace(network.options, levelling=False)
    assert bool((raised > network(images, network.order).consensus).any()) == is_levelled


@pytest.mark.parametrize(("empty", "is_levelled"), [(0, True), (4, False)])
def test_another_methods_consensus_gets_the_same_level(empty, is_levelled, tmp_path):
    masks = [{"a": disc(12 * (index >= empty), (32, 32), (64, 64))} for index in range(12)]
    data = raterseg.dataset_from_arrays([noise(seed, (64, 64)) for seed in range(12)], masks)
    raterseg.train(data, tmp_path, method="mv-unet", steps=1, **TINY)
    model, logits = raterseg.load_model(tmp_path), (1 - RADIUS / 6)[None, None, 8:40, 8:40].repeat(1, 1, 2, 2)
    model.network.eval().head.register_forward_hook(lambda *_: logits)
    expected = levelled(logits, torch.tensor([True])) if is_levelled else logits
    assert torch.equal(model.predictor.logits(torch.zeros(1, 1, 64, 64))[:, 0], expected)


def test_an_adjustment_that_training_no_longer_makes_is_refused(synthetic):
    with pytest.raises(raterseg.RatersegError, match="no longer trains with fit_raters"):
        raterseg.train(synthetic, steps=1, options={"fit_raters": True}, **TINY)


def test_styles_that_are_all_cuts_are_the_consensus_at_even_levels():
    network = build("prism", blend_styles=True).eval()
    network.cut_share.fill_(1)
    network.fitted, network.task = torch.ones(1, 16), replace(network.task, fitted=1)
    images = torch.randn(2, 3, 64, 64)
    consensus, blended = network(images, torch.arange(6))
    network.cut_share.fill_(0)
    assert torch.equal(blended[:, [0, 1, 2, 5]], network(images, torch.tensor([0, 1, 2, 5])).variants)
    for style, level in zip(blended[:, 3:5].unbind(dim=1), (3 / 4, 1 / 4), strict=True):
        assert torch.allclose(style, 2 * (consensus - np.log(level / (1 - level))), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_grain_lengthens_an_outline_and_keeps_it_whole(seed):
    rough = roughened((14 - RADIUS)[None, None], 0.6, torch.Generator().manual_seed(seed)) > 0
    assert ndimage.label(rough[0, 0], np.ones((3, 3)))[1] == 1
    assert rough.sum() == pytest.approx(disc(14).sum(), rel=0.15)
    assert jaggedness(rough[0, 0].numpy()) > 1.1


class Fixed(Method):
    """Gives a disc of radius 12 as the consensus, and these variants."""

    def __init__(self, task, variants):
        super().__init__(task, None)
        self.drawn = torch.stack(variants)[:, None]

    def forward(self, images, variants):
        return Logits(
            (12 - RADIUS).expand(len(images), 1, -1, -1), self.drawn[variants].expand(len(images), -1, -1, -1, -1)
        )

    def loss(self, batch):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("styles", "is_more"), [([10 - RADIUS, 14 - RADIUS], False), ([(12 - RADIUS).roll(by, 0) for by in (-3, 3)], True)]
)
def test_styles_are_set_against_cuts_of_the_consensus(styles, is_more):
    worth = style_worth(Fixed(Task(1, 0, 2), styles), [batch_of([style > 0 for style in styles * 3], [UNNAMED] * 6)])
    assert (worth.styles, worth.is_more_than_cuts) == (1, is_more)
    assert ("levels of doubt" in str(worth)) != is_more


def test_only_habits_that_the_masks_show_are_named():
    teeth = torch.from_numpy(2 * np.sin(12 * np.arctan2(ROWS, COLUMNS)))
    edges = {"wide": 2, "narrow": -2, "plain": 0, "rough": teeth}
    masks = [12 + edge + wobble > RADIUS for edge in edges.values() for wobble in (-0.4, -0.2, 0, 0.2, 0.4)]
    claims = [Habit(name, "x", 1.3, 1.1 if name == "plain" else 1, 0.9, None, None) for name in edges]
    network, batch = Fixed(Task(1, 4, 0), [RADIUS] * 4), batch_of(masks, np.repeat(range(4), 5))
    said = [str(habit).split(" (")[0] for habit in with_support(claims, network, [batch], list(edges), ["x"])]
    assert [each.split(",")[0] for each in said] == ["larger", "smaller", *["no clear difference in size"] * 2]
    assert ["rougher" in each for each in said] == [False, False, False, True]


def test_a_score_in_3d_forgives_nothing_on_an_empty_mask():
    found, empty = torch.zeros(1, 1, 1, 10, 10, 10), torch.zeros(1, 1, 10, 10, 10)
    found[..., 0, 0, :9] = 1
    scores = [
        dice_table(found, empty, torch.tensor([0]), torch.ones(1, 1), as_loss).item() for as_loss in (False, True)
    ]
    assert scores == pytest.approx([1 / 10, 11 / 20])
