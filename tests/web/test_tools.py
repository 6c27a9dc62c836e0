"""Clicks, filling between slices, smoothing and removing islands."""

import numpy as np
import pytest
from playwright.sync_api import expect

from raterseg import RatersegError
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.metrics.overlap import dice
from raterseg.web.editor.shaping import reshaped
from raterseg.web.viewer.planes import Plane, planes_of
from tests.helpers import disc, grey, save, write_study
from tests.inference.clicks.stand_in import use_stand_in
from tests.web.reviewing import drag, in_thread, ready, saved, shows, sign_in, square, tab

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
PICTURE = Plane(Grid.of_picture((48, 48)), 0)


def after(tool, mask, plane=PICTURE, radius=3):
    wanted, where = reshaped(tool, plane, radius, Crop.of(mask))
    return np.where(where.whole(), wanted.whole(), mask)


@pytest.mark.parametrize("seed", range(3))
def test_filling_makes_a_ball_of_three_slices_in_any_plane_and_joins_nothing_apart(seed):
    rng, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3, :3] = rng.permutation(np.diag(rng.choice([-1.0, 1], 3)))
    plane, mask = planes_of(Grid((48, 48, 48), tuple(affine.ravel())))[seed], np.zeros((48, 48, 48), bool)
    slices = plane.grid.slices(mask, plane.number)
    ball = np.linalg.norm(np.indices(mask.shape) - 24, axis=0) < 11
    slices[[14, 24, 34]] = ball[[14, 24, 34]]
    slices[14, 4, 4] = slices[24, 43, 43] = True
    filled = plane.grid.slices(after("fill", mask, plane), plane.number)
    assert dice(filled, ball) > 0.97
    assert (filled & ~disc(12)).sum() == 2
    assert np.array_equal(filled[[*range(15), 24, *range(34, 48)]], slices[[*range(15), 24, *range(34, 48)]])


def test_smoothing_evens_an_outline_and_keeps_its_size():
    rough = disc(12) | (disc(14) & (np.random.default_rng(0).random((48, 48)) < 0.5))
    smooth = after("smooth", rough, radius=4)
    assert smooth.sum() == pytest.approx(rough.sum(), rel=0.02)
    assert dice(smooth, disc(13)) > dice(rough, disc(13)) + 0.03


def test_islands_go_by_the_brush_or_all_but_the_largest():
    mask = disc(9) | disc(4, (6, 6)) | disc(2, (42, 42))
    assert np.array_equal(after("specks", mask), disc(9) | disc(4, (6, 6)))
    assert np.array_equal(after("largest", mask), disc(9))


def test_clicks_correct_a_contour_and_without_the_weights_the_brush_still_does(browser, tmp_path, monkeypatch):
    left, right, missed, boxed = disc(6, (12, 12)), disc(3, (12, 36)), disc(4, (38, 12)), disc(4, (38, 38))
    study, folder = write_study(tmp_path / "study", [{"ann": left | right}], "spacing = 0.5\n"), tmp_path / "review"
    save(study / "images/0.png", grey(left | missed | boxed))

    def missing():
        raise RatersegError("The weights are not there.")

    with in_thread(study, folder) as address, tab(browser) as page:
        sign_in(page, "Ada")
        page.goto(address)
        shows(page, "0")
        monkeypatch.setattr("raterseg.inference.clicks.sam.load_sam", missing)
        page.keyboard.press("w")
        expect(page.locator("#problem")).to_have_text("The weights are not there.")
        page.keyboard.press("b")
        page.locator("#size").fill("2")
        expect(page.locator("#size-name")).to_have_text("2 mm")
        drag(page, [[24, 24]])
        use_stand_in(monkeypatch)
        page.keyboard.press("w")
        for points in ([[36.5, 12.5]], [[12.5, 38.5]], square(31, 31, 45, 45)[::2]):
            ready(page)
            drag(page, points)
        page.keyboard.press("g")
        page.get_by_role("button", name="Remove small islands").click()
        page.keyboard.press("a")
        expect(page.locator("#download")).to_contain_text("(1)")
    assert np.array_equal(saved(study, folder), [left | missed | boxed])
