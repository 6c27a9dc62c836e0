"""Images of any kind go to the network's input and back."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch

import raterseg
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.core.processes import Processes
from raterseg.inference.enlarging import Enlarger
from raterseg.inference.stacks import WholeStacks
from raterseg.io.on_grid import read_volume
from raterseg.metrics.overlap import dice
from raterseg.model.settings import Settings
from raterseg.training.cache.cache import Cache
from raterseg.training.plan.plan import make_plan
from tests.helpers import disc, noise
from tests.networks import preprocessor
from tests.volumes import ball, oblique, save_nifti, write_volumes


def choose_preprocessor(data):
    with warnings.catch_warnings(action="ignore"):
        return make_plan(data, Settings(encoder="test_resnet"), torch.device("cpu"), Processes()).preprocessor


def restored(chosen, mask, grid):
    logits = 20 * chosen.resample(mask[None], grid) - 10
    return Enlarger(WholeStacks(logits[None]), grid, chosen.plane).probabilities(0)[0] > 0.5


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    return raterseg.load_dataset(write_volumes(tmp_path_factory.mktemp("volumes"), 3))


@pytest.mark.parametrize("seed", range(4))
def test_a_mask_comes_back_on_its_grid_from_any_orientation(seed, tmp_path):
    rng, mask = np.random.default_rng(seed), ball(9, (14, 30, 34))
    affine = oblique(rng.uniform(0.8, 1.2, 3) * rng.choice([-1, 1], 3), rng.uniform(-180, 180, 3))
    grid = read_volume(save_nifti(tmp_path / "a.nii", mask, affine)).grid
    chosen = preprocessor(patch_scale=1.0, dimensions=3, plane=seed % 3, spacing=(1, 0.7, 0.6))
    in_3d = replace(chosen, input_shape=(8, 8, 8), slice_distance=0.45)
    assert in_3d.working_shape(grid)[0] > 1.7 * chosen.working_shape(grid)[0]
    for each in (chosen, in_3d):
        assert dice(restored(each, mask, grid), mask) > 0.99
        in_its_box = each.resample_mask(Crop.of(mask).tight(), grid).whole()
        np.testing.assert_allclose(in_its_box, 255 * each.resample(mask[None], grid)[0], atol=0.51)


def test_a_picture_is_a_stack_of_one_slice():
    mask, grid = disc(20, (30, 50), (70, 90)), Grid.of_picture((70, 90))
    stack = preprocessor().resample(mask[None], grid)
    assert stack.shape == (1, 1, 64, 64)
    assert dice(restored(preprocessor(), mask, grid), mask) > 0.99


def test_each_channel_of_a_volume_has_its_range_and_its_neighbours(volumes):
    grid = volumes.cases[0].grid
    first = np.random.default_rng(0).normal(size=grid.shape)
    chosen = preprocessor(patch_scale=1.0, dimensions=3, channels=2, neighbours=1, intensities=("percentiles",) * 2)
    chosen = replace(chosen, mean=(0,) * 6, std=(1,) * 6)
    inputs = chosen.cut(chosen.stack(Image(np.stack([first, 50 + 7 * first]), grid)), grid, np.s_[4:5, 0:60, 0:56])
    torch.testing.assert_close(inputs[:3], inputs[3:], atol=1e-3, rtol=0)
    assert not torch.equal(inputs[0], inputs[1])


def test_training_and_prediction_see_the_same_slices_at_a_common_spacing(volumes):
    cache = Cache(volumes, choose_preprocessor(volumes), False)
    chosen, case = cache.with_statistics(), volumes.cases[1]
    assert (chosen.plane, chosen.spacing) == (0, (3, 1, 1))
    assert {chosen.working_shape(each.grid)[1:] for each in volumes.cases} == {(60, 56)}
    assert (chosen.context(case.grid, 5), chosen.context(case.grid, 0)) == ([3, 5, 7], [0, 0, 2])
    window = np.s_[5:6, 0:60, 0:56]
    assert torch.equal(cache.image(1, window), chosen.cut(chosen.stack(volumes.read_image(case)), case.grid, window))


def test_ct_gets_one_window_and_mr_the_range_of_each_volume(volumes, tmp_path):
    def intensities(data):
        return choose_preprocessor(data).intensities[0]

    low, high = intensities(volumes)
    assert low < -1000 < -100 < high
    assert intensities(raterseg.load_dataset(write_volumes(tmp_path, 3, offset=200))) == "percentiles"
    (tmp_path / "dataset.toml").write_text('[images]\nmodality = "CT"')
    assert intensities(raterseg.load_dataset(tmp_path)) != "percentiles"


def brain(seed, gain, brightness, lesion=np.s_[10:12, 20:24, 20:24]):
    tissue, mask = np.zeros((24, 48, 48)), np.zeros((24, 48, 48), bool)
    tissue[4:20, 8:40, 8:40], mask[lesion] = 1 + 0.03 * np.random.default_rng(seed).normal(size=(16, 32, 32)), True
    return Image.from_array(gain * tissue * np.where(mask, brightness, 1), spacing=(1, 1, 1)), {"ann": mask}


def test_a_faint_lesion_stands_out_alike_whatever_the_scanners_gain():
    images, masks = zip(*(brain(seed, gain, 1.3) for seed, gain in enumerate((100, 3000))), strict=True)
    chosen = choose_preprocessor(raterseg.dataset_from_arrays(images, masks))
    with_tumour = brain(2, 40, 1.3)[0]
    with_tumour.values[0, 5:9, 10:20, 10:20] *= 3
    for image in (*images, with_tumour):
        shades = chosen.scaled(*[torch.tensor(image.values)] * 2)[0]
        lesion, tissue = shades[10:12, 20:24, 20:24].mean(), shades[14:20, 8:40, 8:40].mean()
        assert (lesion, tissue) == pytest.approx((0.61, 0.31), abs=0.03)


@pytest.mark.parametrize(("brightness", "lesion"), [(4, np.s_[10:12, 20:24, 20:24]), (1.3, np.s_[4:20, 8:40, 8:30])])
def test_a_bright_or_large_structure_keeps_the_whole_range(brightness, lesion):
    image, masks = brain(0, 100, brightness, lesion)
    assert choose_preprocessor(raterseg.dataset_from_arrays([image], [masks])).intensities == ("percentiles",)


def test_only_thin_structures_get_patches():
    lines, image = np.zeros((512, 384), bool), noise(0, (512, 384))
    lines[::31] = True
    for mask, expected in ((lines, ((128, 128), 1.0)), (disc(90, shape=(512, 384)), ((128, 96), None))):
        chosen = choose_preprocessor(raterseg.dataset_from_arrays([image], [mask]))
        assert (chosen.input_shape, chosen.patch_scale) == expected
