"""Strokes, their effect on other structures, and outlines, against plain geometry."""

import re

import numpy as np
import pytest
from matplotlib.path import Path

from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.data.structures import Structures
from raterseg.web.editor.brush import brush, changes
from raterseg.web.viewer.outlines import outline
from raterseg.web.viewer.planes import Plane, planes_of
from tests.helpers import blobs
from tests.web.reviewing import swept


@pytest.mark.parametrize("seed", range(12))
def test_a_brush_covers_the_pixels_within_its_radius(seed):
    rng = np.random.default_rng(seed)
    points, radius = rng.uniform(-10, 60, (1 + seed % 5, 2)), rng.uniform(0.8, 9)
    points[-1, seed % 2] = points[0, seed % 2]
    assert np.array_equal(brush(points, (radius, radius), (40, 56)).whole(), swept(points.tolist(), radius, (40, 56)))


def test_the_finest_brush_marks_the_pixel_under_it_even_on_thick_slices():
    assert np.argwhere(brush(np.array([[3.95, 2.05]]), (0.5, 0.1), (6, 6)).whole()).tolist() == [[2, 3]]


NAMES = ("organ", "tumour", "core", "vessel")
CHAINS = [
    Structures(NAMES, labels=((1, 2, 3), (2, 3), (3,), (4,))),
    Structures(NAMES, nested=((2, 1), (1, 0)), exclusive=((0, 3), (1, 3), (2, 3))),
]


def from_labels(digits):
    return np.array([[[int(digit) in labels for digit in digits]] for labels in CHAINS[0].labels])


@pytest.mark.parametrize("structures", CHAINS, ids=["labels", "files"])
@pytest.mark.parametrize(
    ("edited", "adds", "expected"),
    [
        (0, True, "11231"),
        (1, True, "22232"),
        (2, True, "33333"),
        (3, True, "44444"),
        (0, False, "00004"),
        (1, False, "01114"),
        (2, False, "01224"),
        (3, False, "01230"),
    ],
)
def test_a_stroke_keeps_structures_nested_and_apart(structures, edited, adds, expected):
    before = from_labels("01234")
    everywhere, wanted = Crop.of(np.ones((1, 5), bool)), Crop.of(np.full((1, 5), adds))
    flips = changes(dict(enumerate(map(Crop.of, before))), structures, edited, wanted, everywhere)
    after = before ^ np.stack([flips[structure].whole() for structure in range(4)])
    assert np.array_equal(after, from_labels(expected))


@pytest.mark.parametrize("structures", CHAINS, ids=["labels", "files"])
def test_a_structure_that_was_not_drawn_stays_unknown(structures):
    nothing, everywhere = Crop.of(np.zeros((1, 2), bool)), Crop.of(np.ones((1, 2), bool))
    flips = changes({1: nothing, 2: nothing}, structures, 2, everywhere, everywhere)
    assert {structure: mask.whole().all() for structure, mask in flips.items()} == {1: True, 2: True}


def test_an_exact_outline_encloses_just_the_pixels_of_its_mask():
    mask = blobs(np.random.default_rng(0), 1)[0] ^ (np.random.default_rng(1).random((40, 56)) < 0.1)
    path = outline(mask, Plane(Grid.of_picture(mask.shape), 0), exact=True).path
    centres, inside = np.argwhere(np.ones(mask.shape))[:, ::-1] + 0.5, np.zeros(mask.size, bool)
    for ring in path.split("Z")[:-1]:
        corners = np.array(re.findall(r"([\d.]+),([\d.]+)", ring), float)
        assert np.array_equal(corners, corners.round())
        inside ^= Path(corners).contains_points(centres)
    assert np.array_equal(inside.reshape(mask.shape), mask)


@pytest.mark.parametrize("seed", range(6))
def test_slices_are_cut_and_put_back_in_any_orientation(seed):
    rng, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3, :3] = rng.permutation(np.diag(rng.choice([-2.0, -1, 1, 3], 3)))
    grid, mask = Grid((5, 6, 7), tuple(affine.ravel())), np.pad(rng.random((3, 4, 4)) < 0.5, ((0, 2), (1, 1), (3, 0)))
    for plane in planes_of(grid):
        stack, crop = grid.slices(mask, plane.number), Crop.of(mask).tight()
        cuts = [plane.cut(crop, index) for index in range(plane.slices)]
        assert np.array_equal(cuts, stack)
        assert np.array_equal(plane.areas(crop), stack.sum(axis=(1, 2)))
        assert np.array_equal(sum(plane.place(Crop.of(cut), index).whole() for index, cut in enumerate(cuts)), mask)
