"""Images of any kind go to the network's input and back."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import raterseg
from raterseg.io.grids import Grid
from raterseg.io.image import Image
from raterseg.io.volumes import read_volume
from raterseg.metrics.overlap import dice
from raterseg.training.cache import Cache
from raterseg.training.preprocessing import choose_preprocessor
from tests.helpers import disc, noise
from tests.networks import preprocessor
from tests.volumes import ball, oblique, save_nifti, write_volumes


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    return raterseg.load_dataset(write_volumes(tmp_path_factory.mktemp("volumes"), 3))


@pytest.mark.parametrize("seed", range(4))
def test_a_mask_comes_back_on_its_grid_from_any_orientation(seed, tmp_path):
    rng, mask = np.random.default_rng(seed), ball(9, (14, 30, 34))
    affine = oblique(rng.uniform(0.8, 1.2, 3) * rng.choice([-1, 1], 3), rng.uniform(-180, 180, 3))
    grid = read_volume(save_nifti(tmp_path / "a.nii", mask, affine)).grid
    chosen = preprocessor(patch_scale=1.0, dimensions=3, plane=seed % 3, spacing=(1, 0.7, 0.6))
    assert dice(chosen.restore(20 * chosen.resample(mask[None], grid) - 10, grid)[0] > 0.5, mask) > 0.99


def test_a_picture_is_a_stack_of_one_slice():
    mask, grid = disc(20, (30, 50), (70, 90)), Grid.of_picture((70, 90))
    stack = preprocessor().resample(mask[None], grid)
    assert stack.shape == (1, 1, 64, 64)
    assert dice(preprocessor().restore(20 * stack - 10, grid)[0] > 0.5, mask) > 0.99


def test_each_channel_of_a_volume_has_its_range_and_its_neighbours(volumes):
    grid = volumes.cases[0].grid
    first = np.random.default_rng(0).normal(size=grid.shape)
    chosen = preprocessor(patch_scale=1.0, dimensions=3, channels=2, neighbours=1, intensities="percentiles")
    chosen = replace(chosen, mean=(0,) * 6, std=(1,) * 6)
    [inputs] = chosen.inputs(chosen.stack(Image(np.stack([first, 50 + 7 * first]), grid)), grid, [4])
    torch.testing.assert_close(inputs[:3], inputs[3:], atol=1e-3, rtol=0)
    assert not torch.equal(inputs[0], inputs[1])


def test_training_and_prediction_see_the_same_slices_at_a_common_spacing(volumes):
    cache = Cache(volumes, choose_preprocessor(volumes, None, None, False), False)
    chosen, case = cache.with_statistics(), volumes.cases[1]
    assert (chosen.plane, chosen.spacing) == (0, (3, 1, 1))
    assert {chosen.working_shape(each.grid)[1:] for each in volumes.cases} == {(60, 56)}
    assert (chosen.context(case.grid, 5), chosen.context(case.grid, 0)) == ([3, 5, 7], [0, 0, 2])
    [predicted] = chosen.inputs(chosen.stack(volumes.read_image(case)), case.grid, [5])
    assert torch.equal(chosen.standardise(cache.image(1, (5, slice(None), slice(None)))), predicted)


def test_ct_gets_one_window_and_mr_the_range_of_each_volume(volumes, tmp_path):
    def intensities(data):
        return choose_preprocessor(data, None, None, False).intensities

    low, high = intensities(volumes)
    assert low < -1000 < -100 < high
    assert intensities(raterseg.load_dataset(write_volumes(tmp_path, 3, offset=200))) == "percentiles"
    (tmp_path / "dataset.toml").write_text('[images]\nmodality = "CT"')
    assert intensities(raterseg.load_dataset(tmp_path)) != "percentiles"


def test_only_thin_structures_get_patches():
    lines, image = np.zeros((512, 384), bool), noise(0, (512, 384))
    lines[::31] = True
    for mask, expected in ((lines, ((128, 128), 1.0)), (disc(90, shape=(512, 384)), ((128, 96), None))):
        chosen = choose_preprocessor(raterseg.dataset_from_arrays([image], [mask]), None, None, False)
        assert (chosen.input_shape, chosen.patch_scale) == expected
