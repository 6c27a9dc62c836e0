"""Clicks, filling between slices, smoothing and removing islands."""

from dataclasses import astuple

import numpy as np
import pytest
from playwright.sync_api import expect

import raterseg
from raterseg import RatersegError
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.inference.clicks import outline
from raterseg.metrics.overlap import dice
from raterseg.web.editor.shaping import reshaped
from raterseg.web.viewer.planes import Plane, planes_of
from tests.helpers import disc, grey, save, write_study
from tests.inference.clicks.stand_in import use_stand_in
from tests.volumes import ball
from tests.web.reviewing import (
    ON_SCREEN,
    client_of,
    drag,
    in_thread,
    ready,
    saved,
    shows,
    sign_in,
    square,
    tab,
    write_volumes,
)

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


def test_a_contour_is_carried_on_beside_its_neighbour_and_measured(browser, tmp_path):
    manifest, folder = write_volumes(tmp_path / "study"), tmp_path / "review"
    with in_thread(manifest, folder) as address, tab(browser) as page:
        sign_in(page, "Ada")
        page.goto(f"{address}#image=0&plane=0&slice=2")
        ready(page)
        page.get_by_label("The contour to accept").select_option("blank")
        page.keyboard.press("l")
        ready(page)
        drag(page, square(2, 2, 8, 8))
        for key in "..":
            page.keyboard.press(key)
        expect(page.locator("#slice-name")).to_contain_text("Slice 4 of")
        page.keyboard.press("ArrowDown")
        expect(page.locator("#viewer .chosen")).to_have_count(0)
        expect(page.locator("#viewer .neighbour")).to_have_count(1)
        page.mouse.move(*page.evaluate(ON_SCREEN, [[0.5, 0.5]])[0])
        image = raterseg.load_dataset(manifest)[0].image
        expect(page.locator("#value")).to_have_text(f"value {image.grid.slices(image.values, 0)[0, 4, 0, 0]}")
        volume = page.text_content("#area")
        page.keyboard.press("a")
        expect(page.locator("#download")).to_contain_text("(1)")
    slices = image.grid.slices(saved(manifest, folder)[0], 0)
    assert slices.any(axis=(1, 2)).tolist() == [False, True, True, True, False, False]
    assert (slices[1] == slices[3]).all()
    assert float(volume.removesuffix(" ml")) == pytest.approx(slices.sum() * np.prod(image.spacing) / 1000, rel=0.01)


def test_a_box_is_carried_on_and_outlined_anew(tmp_path, monkeypatch):
    use_stand_in(monkeypatch)
    manifest, folder = write_volumes(tmp_path / "study"), tmp_path / "review"
    image = raterseg.load_dataset(manifest)[0].image
    with client_of(manifest, folder) as client:
        asked = {"source": "blank", "structure": 0, "slice": 1, "step": 1, "as_box": True, "low": -1000, "high": 155}
        assert "no contour on this slice" in client.attempt(0, "carry", **asked).json()["detail"]
        client.fill(0, "blank", 0, (0, 0, 99, 99), slice=1)
        assert client.act(0, "carry", **asked | {"source": "draft"}).json()["place"] == [0, 2]
        client.accept(0, "draft")
    assert np.array_equal(*(image.grid.slices(mask, 0)[2] for mask in (saved(manifest, folder)[0], ball() > 0)))


def test_clicks_by_a_box_go_with_it_and_others_remember_the_clicks_before(tmp_path, monkeypatch):
    use_stand_in(monkeypatch)
    asked, drawn = [], disc(4, (40, 40))
    monkeypatch.setattr(outline, "outline", lambda *given, real=outline.outline: asked.append(given) or real(*given))
    save(write_study(tmp_path / "study", [{"ann": drawn}]) / "images/0.png", grey(disc(8, (14, 14)) | drawn))
    with client_of(tmp_path / "study", tmp_path / "review") as client:
        client.act(0, "clicks", source="rater-0", structure=0, adds=True, points=[[4, 4], [23, 23]])
        for point, adds in (([14, 8], False), ([24, 14], True), ([40, 40], False)):
            client.act(0, "clicks", source="draft", structure=0, adds=adds, points=[point])
        client.act(0, "undo")
        client.fill(0, "draft", 0, (0, 0, 2, 2))
        client.act(0, "clicks", source="draft", structure=0, adds=False, points=[[14, 14]])
    box = ((4, 4), (24, 24))
    assert [astuple(prompt) for _, prompt, _ in asked] == [
        (box, (), ()),
        (box, (), ((8, 14),)),
        (box, ((14, 24),), ((8, 14),)),
        (None, ((14, 24),), ((8, 14), (40, 40))),
        (None, (), ((14, 14),)),
    ]
    assert [np.array_equal(start, drawn) for _, _, start in asked] == [True, True, True, False, False]
