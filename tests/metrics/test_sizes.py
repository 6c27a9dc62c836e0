import math
from itertools import permutations

import numpy as np
import pytest
import SimpleITK
from scipy.spatial.distance import pdist
from skimage.measure import find_contours, regionprops

from raterseg import RatersegError
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.data.ratios import Ratio, check_ratios, parse_ratios
from raterseg.metrics.sizes import measure_structures
from tests.helpers import blobs, disc

CUP_TO_DISC = {"numerator": "cup", "denominator": "disc", "measure": "vertical_diameter"}


def measure(mask, grid):
    return measure_structures([Crop.of(mask)], ["it"], grid)["it"]


@pytest.mark.parametrize("spacing", [None, (0.5, 0.5), (2.0, 0.7)])
def test_a_picture_is_measured_as_scikit_image_does(spacing):
    for mask in blobs(np.random.default_rng(0), 4):
        [region] = regionprops(mask.astype(int), spacing=spacing)
        top, left, bottom, right = region.bbox
        down, across = spacing or (1, 1)
        sizes = measure(mask, Grid.of_picture(mask.shape, spacing))
        assert next(iter(sizes)) == ("area_mm2" if spacing else "area_px")
        feret = pdist(np.concatenate(find_contours(np.pad(mask, 1), 0.5)) * (down, across)).max()
        expected = [region.area, feret, (bottom - top) * down, (right - left) * across]
        assert list(sizes.values()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_volume_measures_the_same_however_it_is_stored(order):
    mask = np.zeros((6, 20, 30), bool)
    mask[1:5, 3:8, 2:14] = True
    steps = np.array([[0, 0, 0.5], [0, -0.8, 0], [3, 0, 0]])
    stored = SimpleITK.GetImageFromArray(mask.astype(np.uint8))
    stored.SetSpacing((0.5, 0.8, 3))
    shapes = SimpleITK.LabelShapeStatisticsImageFilter()
    shapes.Execute(stored)
    turned, affine = mask.transpose(order), np.eye(4)
    affine[:3, :3] = steps[:, order]
    assert measure(turned, Grid(turned.shape, tuple(affine.ravel()))) == pytest.approx(
        {
            "volume_ml": shapes.GetPhysicalSize(1) / 1000,
            "longest_in_slice_diameter_mm": math.hypot(6 - 0.5, 4),  # within a slice, though the box is 12 mm tall
            "left_right_diameter_mm": 6,
            "anterior_posterior_diameter_mm": 4,
            "superior_inferior_diameter_mm": 12,
        },
        rel=1e-4,
    )


def test_a_ratio_stands_with_its_numerator_and_needs_a_denominator():
    ratios, nothing = parse_ratios({"vcdr": CUP_TO_DISC}), np.zeros((48, 48), bool)

    def measured(*masks):
        return measure_structures(map(Crop.of, masks), ["disc", "cup"], Grid.of_picture((48, 48)), ratios)

    assert measured(disc(10), disc(5))["cup"]["vcdr"] == 9 / 19
    assert "vcdr" not in measured(disc(10), disc(5))["disc"]
    assert set(measured(disc(10), nothing)["cup"].values()) == {0}
    assert math.isnan(measured(nothing, disc(5))["cup"]["vcdr"])


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"vcdr": "cup / disc"}, "write it like"),
        ({"vcdr": {"numerator": "cup", "denominator": "disc"}}, "write it like"),
        ({"area_px": CUP_TO_DISC}, "Rename it"),
        ({"vcdr": {**CUP_TO_DISC, "measure": "vertical diameter"}}, "Did you mean 'vertical_diameter'"),
        ({"vcdr": {**CUP_TO_DISC, "denominator": "disk"}}, "Did you mean 'disc'"),
        ({"vcdr": {**CUP_TO_DISC, "measure": "volume"}}, "pictures do not have"),
    ],
)
def test_a_wrong_ratio_is_refused(section, message):
    check_ratios([Ratio("vcdr", **CUP_TO_DISC)], ["disc", "cup"], False)
    with pytest.raises(RatersegError, match=message):
        check_ratios(parse_ratios(section), ["disc", "cup"], False)
