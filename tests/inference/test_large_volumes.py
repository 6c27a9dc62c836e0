"""A volume that is too large to hold whole gives the same results as one that is held."""

import numpy as np
import pytest
import torch

from raterseg.core import crops
from raterseg.core.crops import Crop
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.structures import Structures
from raterseg.inference import tiling
from raterseg.inference.enlarging import Enlarger
from raterseg.inference.stacks import SparseStacks, WholeStacks
from raterseg.io.on_grid import read_volume
from tests.volumes import ball, oblique, save_nifti

SHAPE, TILE = (40, 44, 48), (8, 8, 8)
LESIONS = np.stack([ball(4, SHAPE, centre, (1, 1, 1)) for centre in ((8, 9, 30), (30, 35, 7))])
LOGITS = torch.from_numpy(np.stack([14.0 * LESIONS - 7, 14.0 * np.roll(LESIONS, 2, axis=1) - 7])).float()


def tiled(seen):
    def network(windows):
        seen.extend(windows)
        return torch.stack([LOGITS[:, :, *window] for window in windows])

    return tiling.run_tiled(network, LOGITS.shape, TILE)


def test_tiles_overlap_only_where_the_first_pass_finds_something():
    seen = []
    torch.testing.assert_close(tiled(seen).logits, LOGITS)
    first_pass, everywhere = (len(tiling.windows(SHAPE, TILE, overlap)) for overlap in (0, 0.25))
    assert first_pass < len(seen) < first_pass + everywhere / 3


@pytest.mark.parametrize("seed", range(3))
def test_sparse_logits_give_the_masks_of_whole_ones_in_any_orientation(seed, tmp_path, monkeypatch):
    rng, structures = np.random.default_rng(seed), Structures(("a", "b"), ((1,), (2,)))
    affine = oblique(rng.choice([-1, 1], 3), rng.uniform(-180, 180, 3))
    grid = read_volume(save_nifti(tmp_path / "a.nii", np.zeros((50, 57, 61), np.uint8), affine)).grid
    whole = Enlarger(WholeStacks(LOGITS), grid, seed)
    expected, probabilities = whole.masks(1, structures).whole(), whole.probabilities(1)
    monkeypatch.setattr(tiling, "_MOST_WHOLE_VALUES", 0)
    monkeypatch.setattr(crops, "_VALUES_IN_A_SLAB", 30_000)
    sparse = Enlarger(tiled([]), grid, seed)
    assert isinstance(sparse.stacks, SparseStacks)
    masks = sparse.masks(1, structures)
    assert np.count_nonzero(masks.whole() != expected) <= 0.01 * expected.sum()
    assert masks.areas == masks.whole().sum(axis=(1, 2, 3)).tolist()
    np.testing.assert_allclose(sparse.probabilities(1), probabilities, atol=0.03)
    assert sparse.probability(1, 0).values.size < 0.2 * expected[0].size
    np.testing.assert_allclose(sparse.probability(1, 0).whole(), probabilities[0], atol=0.03)


def test_masks_in_slabs_come_back_whole_as_crops_and_as_a_label_map(monkeypatch):
    monkeypatch.setattr(crops, "_VALUES_IN_A_SLAB", 5000)
    masks = SlabMasks.of({0: Crop.of(LESIONS[0]), 2: Crop.of(LESIONS[1]).tight()}, 3, SHAPE)
    expected = np.stack([LESIONS[0], np.zeros(SHAPE, bool), LESIONS[1]])
    np.testing.assert_array_equal(masks.whole(), expected)
    np.testing.assert_array_equal([crop.whole() for crop in masks], expected)
    labels = masks.label_map(Structures(("a", "b", "c"), ((4,), (5,), (9,))))
    np.testing.assert_array_equal(labels, 4 * LESIONS[0] + 9 * LESIONS[1])
