"""The public measures and fusion rules, against other libraries, on pictures and volumes."""

import subprocess
import sys
from itertools import combinations, permutations

import numpy as np
import pytest
import SimpleITK
import torch
from monai import metrics as monai_metrics
from scipy.spatial.distance import cdist
from sklearn import metrics as sklearn_metrics
from statsmodels.stats import inter_rater

import raterseg
from raterseg import RatersegError, consensus, measures
from tests.helpers import blobs, noise, pixels

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:monai")


@pytest.fixture(params=[(40, 56), (12, 24, 28)], ids=["picture", "volume"])
def masks(request):
    stack = blobs(np.random.default_rng(1), 5, request.param)
    assert all(0.05 < mask.mean() < 0.9 for mask in stack)
    return stack


def test_overlap_equals_scikit_learns(masks):
    first, second = masks[:2].reshape(2, -1)
    assert measures.dice(*masks[:2]) == pytest.approx(sklearn_metrics.f1_score(first, second))
    assert measures.iou(*masks[:2]) == pytest.approx(sklearn_metrics.jaccard_score(first, second))
    maps = masks[:3].mean(axis=0), masks[2:].mean(axis=0)
    each = [sklearn_metrics.f1_score(*(map_.ravel() > cut for map_ in maps)) for cut in (0.1, 0.3, 0.5, 0.7, 0.9)]
    assert measures.soft_dice(*maps) == pytest.approx(np.mean(each))


def test_surface_distances_equal_monais(masks):
    spacing = (2.5, 0.7, 1.1)[-masks.ndim + 1 :]
    first, second = torch.from_numpy(masks[:2, None, None]).float()
    found = measures.surface_distances(*masks[:2], spacing=spacing, tolerance=1.5)
    same = {"include_background": True, "spacing": spacing}
    expected = (
        monai_metrics.compute_hausdorff_distance(first, second, percentile=95, **same),
        monai_metrics.compute_average_surface_distance(first, second, symmetric=True, **same),
        monai_metrics.compute_surface_dice(first, second, [1.5], use_subvoxels=True, **same),
    )
    assert [found.hd95, found.mean_distance, found.surface_dice] == pytest.approx([x.item() for x in expected], 1e-5)
    by_default = measures.surface_distances(*masks[:2], spacing=spacing)
    assert by_default == measures.surface_distances(*masks[:2], spacing=spacing, tolerance=2.2)


def test_a_missed_object_is_as_far_as_the_diagonal():
    assert measures.surface_distances(np.eye(3, 4), np.zeros((3, 4)), spacing=(2, 2)).hd95 == 10
    assert measures.dice(np.zeros((3, 4)), np.zeros((3, 4))) == 1


def test_agreement_equals_scikit_learns_and_statsmodels(masks):
    found, flat = measures.agreement(masks), masks.reshape(len(masks), -1)
    pairs = list(combinations(flat, 2))
    assert found.mean_pairwise_dice == pytest.approx(np.mean([sklearn_metrics.f1_score(*pair) for pair in pairs]))
    assert found.conformity_index == pytest.approx(
        sum(a & b for a, b in pairs).sum() / sum(a | b for a, b in pairs).sum()
    )
    assert found.cohen_kappa[1, 3] == pytest.approx(sklearn_metrics.cohen_kappa_score(flat[1], flat[3]))
    assert found.fleiss_kappa == pytest.approx(inter_rater.fleiss_kappa(np.stack([flat.sum(0), (~flat).sum(0)], 1)))


def test_measures_of_samples_follow_their_definitions(masks):
    samples, drawn = masks[:3].reshape(3, -1), masks[3:].reshape(2, -1)
    across, *among = (cdist(*pair, "jaccard").mean() for pair in ((samples, drawn), (samples,) * 2, (drawn,) * 2))
    assert measures.generalised_energy_distance(masks[:3], masks[3:]) == pytest.approx(2 * across - sum(among))
    dice = 1 - cdist(drawn, samples, "dice")
    best = max(dice[[0, 1], list(chosen)].mean() for chosen in permutations(range(3), 2))
    assert measures.dice_match(masks[:3], masks[3:]) == pytest.approx(best)
    assert np.isnan(measures.dice_match(masks[3:], masks[:3]))


def test_calibration_equals_scikit_learns_and_torchmetrics(masks):
    from torchmetrics.functional.classification import binary_calibration_error

    guess = 0.3 * masks[0] + 0.7 * np.random.default_rng(0).random(masks[0].shape)
    brier = sklearn_metrics.brier_score_loss(masks[0].ravel(), guess.ravel())
    assert measures.brier_score(guess, masks[0]) == pytest.approx(brier)
    error = binary_calibration_error(torch.from_numpy(guess), torch.from_numpy(masks[0]).long(), n_bins=10)
    assert measures.calibration_error(guess, masks[0]) == pytest.approx(error.item(), abs=1e-6)


def test_voting_and_staple_equal_itks(masks):
    images = [SimpleITK.GetImageFromArray(mask.astype(np.uint8)) for mask in masks]
    assert np.array_equal(
        consensus.majority_vote(masks[:4]), SimpleITK.GetArrayFromImage(SimpleITK.LabelVoting(images[:4], 0))
    )
    itk = SimpleITK.STAPLEImageFilter()
    expected = SimpleITK.GetArrayFromImage(itk.Execute(images))
    assert np.abs(consensus.staple(masks) - expected).max() < 1e-4
    pooled = consensus.pooled_staple([dict(zip("abcde", masks, strict=True))])
    assert np.abs(pooled.probabilities[0] - expected).max() < 1e-4
    assert [*pooled.sensitivity.values()] == pytest.approx(itk.GetSensitivity(), abs=1e-4)
    assert [*pooled.specificity.values()] == pytest.approx(itk.GetSpecificity(), abs=1e-4)


def test_pooled_staple_with_absent_raters_gives_what_fuse_writes(tmp_path):
    stacks = [blobs(np.random.default_rng(seed), 3) for seed in range(3)]
    drawn = [dict(zip(raters, stack, strict=True)) for raters, stack in zip(("abc", "dba", "cda"), stacks, strict=True)]
    data = raterseg.dataset_from_arrays([noise(seed, (40, 56)) for seed in range(3)], drawn)
    raterseg.fuse(data, tmp_path, method="staple-pooled")
    written = [pixels(path) > 0 for path in sorted(tmp_path.glob("*.png"))]
    assert np.array_equal(written, np.array(consensus.pooled_staple(drawn).probabilities) > 0.5)


@pytest.mark.parametrize("raters", [["a", "a", None, None], torch.tensor([0, 0, -1, -1])])
def test_repeats_count_once_and_unnamed_masks_each(raters):
    share = consensus.vote_share(np.eye(4)[:, None], raters=raters)
    assert share[0] == pytest.approx([1 / 6, 1 / 6, 1 / 3, 1 / 3])


def test_tensors_and_lists_read_like_arrays(masks):
    tensors = [torch.from_numpy(mask).bfloat16().requires_grad_() for mask in masks]
    assert measures.dice(*tensors[:2]) == measures.dice(*masks[:2])
    assert np.array_equal(consensus.staple(tensors), consensus.staple(masks))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda eye: measures.dice(eye, 255 * eye), "second holds the value 255"),
        (lambda eye: measures.dice(eye * np.nan, eye), "first holds the value nan"),
        (lambda eye: measures.iou(eye, eye[:1]), r"first has \[3, 3\] and second has \[1, 3\]"),
        (lambda eye: measures.dice(eye[None, None], eye), "one structure of one image"),
        (lambda eye: measures.dice("mask.png", eye), "first is a str"),
        (lambda eye: measures.brier_score(eye - 0.5, eye), "logits need a sigmoid"),
        (lambda eye: measures.soft_dice(eye * np.nan, eye), "from nan"),
        (lambda eye: measures.surface_distances(eye, eye, spacing=(1, 1, 1)), "each of the masks' 2 axes"),
        (lambda eye: measures.surface_distances(eye, eye, tolerance=-1), "0 or more"),
        (lambda eye: measures.agreement([eye]), "only one mask"),
        (lambda eye: consensus.staple(eye), r"\[N, H, W\]"),
        (lambda eye: consensus.staple([]), r"\[N, H, W\]"),
        (lambda eye: consensus.majority_vote([eye, eye[:2]]), "differ in size"),
        (lambda eye: consensus.vote_share([eye, eye], raters="ab"), "one name per mask"),
        (lambda eye: consensus.pooled_staple({"ann": eye}), "a dict from rater to mask for each image"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(RatersegError, match=message):
        call(np.eye(3))


def test_they_do_not_import_torch():
    program = "import sys, raterseg; raterseg.measures, raterseg.consensus; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
