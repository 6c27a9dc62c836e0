"""Editing in a browser. Each test compares the saved mask pixel by pixel."""

import itertools
import time

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.helpers import disc, pixels, write_study
from tests.volumes import ball
from tests.web.reviewing import (
    ON_SCREEN,
    PHONE,
    as_command,
    drag,
    eye,
    in_thread,
    introduce,
    ready,
    saved,
    shows,
    square,
    swept,
    tab,
    unpacked,
    write_eyes,
    write_volumes,
)

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
INKED = """([x, y]) => {
  const { left, top } = ink.getBoundingClientRect();
  return ink.getContext("2d").getImageData(x - left, y - top, 1, 1).data[3] > 0;
}"""
ALT = 1


def accept(page):
    ready(page)
    page.get_by_role("button", name="Accept", exact=True).click()
    introduce(page)
    expect(page.locator("#download")).to_contain_text("(1)")


def set_size(page, diameter):
    page.locator("#size").fill(f"{np.log2(diameter):.4f}")
    expect(page.locator("#size-name")).to_have_text(f"{diameter} px")


def test_mouse_edits_stay_nested_and_survive_a_reload_and_a_killed_server(browser, tmp_path):
    study, folder = write_eyes(tmp_path / "study"), tmp_path / "review"
    brushed, erased = [[24.5, 24.5], [24.5, 4.5], [40.5, 4.5]], [[4.5, 27.5], [44.5, 27.5]]
    with tab(browser) as page:
        with as_command(study, "-o", folder) as address:
            page.goto(f"{address}#image=0")
            shows(page, "0")
            page.get_by_role("button", name="ann", exact=True).click()
            page.get_by_label("The structure to edit").select_option("cup")
            page.get_by_role("button", name="Brush").click()
            set_size(page, 5)
            drag(page, brushed)
            page.keyboard.press("k")
            drag(page, square(0, 0, 48, 48))
            page.keyboard.press("Control+z")
            expect(page.locator("#edit-redo")).to_be_enabled()
            ready(page)
            page.reload()
            expect(page.locator("#verdict")).to_have_text("✎ Edited, not accepted yet")
            expect(page.locator("#edit-redo")).to_be_enabled()
            shows(page, "0")
        page.keyboard.press("e")
        set_size(page, 3)
        drag(page, erased)
        expect(page.locator("#offline")).to_be_visible()
        assert [page.evaluate(INKED, at) for at in page.evaluate(ON_SCREEN, [[24, 27.5], [24, 32]])] == [False, True]
        with as_command(study, "-o", folder, port=address.split(":")[2].split("/")[0]):
            expect(page.locator("#offline")).to_be_hidden()
            page.keyboard.press("l")
            drag(page, square(2, 40, 9, 45))
            page.get_by_label("Undo the last edit").click()
            page.get_by_label("Redo the edit").click()
            accept(page)
    outer, inner = ((disc(radius) | swept(brushed, 2.5)) & ~swept(erased, 1.5) for radius in (13, 5))
    outer[40:45, 2:9] = True
    assert np.array_equal(saved(study, folder), [outer, inner])


def test_a_finger_draws_two_fingers_zoom_and_a_hand_beside_a_pen_does_nothing(browser, tmp_path):
    study, folder = write_eyes(tmp_path / "study"), tmp_path / "review"
    fingered, penned = [[4.5, 4.5], [14.5, 4.5]], [[20.5, 8.5], [30.5, 8.5]]
    rubbed = [[24.5, 20.5], [24.5, 28.5]]
    with in_thread(study, folder) as address, tab(browser, **PHONE) as page:
        device = page.context.new_cdp_session(page)

        def touch(*moments):
            """They are 10 ms apart, however busy the machine is."""
            kinds, times = ["Start", *["Move"] * (len(moments) - 1), "End"], itertools.count(time.time(), 0.01)
            for kind, points in zip(kinds, [*moments, []], strict=True):
                fingers = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
                event = {"type": f"touch{kind}", "touchPoints": fingers, "timestamp": next(times)}
                device.send("Input.dispatchTouchEvent", event)

        def pen(kind, point, modifiers=0):
            pressed = {"button": "left", "buttons": int(kind != "Released"), "clickCount": 1, "pointerType": "pen"}
            where = {"x": point[0], "y": point[1], "modifiers": modifiers}
            device.send("Input.dispatchMouseEvent", {"type": f"mouse{kind}", **where, **pressed})

        page.goto(f"{address}#image=0")
        shows(page, "0")
        page.get_by_role("button", name="Brush").tap()
        set_size(page, 3)
        page.get_by_role("button", name="Zoom out").tap()
        touch(*([point] for point in page.evaluate(ON_SCREEN, fingered)))
        touch(*([point] for point in page.evaluate(ON_SCREEN, [[x, 44] for x in range(2, 48, 6)])))
        page.get_by_label("Undo the last edit").tap()  # the browser must not take that flick for a fling
        before, (a, b, c, d) = page.get_attribute("#viewer", "viewBox"), page.evaluate(ON_SCREEN, square(8, 22, 40, 26))
        touch([a], [a, b], [d, [c[0] + 30, c[1]]])
        assert float(page.get_attribute("#viewer", "viewBox").split()[2]) < float(before.split()[2])
        start, end, palm, aside = page.evaluate(ON_SCREEN, [*penned, [40, 30], [42, 34]])
        pen("Pressed", start)
        touch([palm], [aside])
        pen("Moved", end)
        pen("Released", end)
        touch([palm], [aside])
        for kind, point in zip(
            ("Pressed", "Moved", "Released"), page.evaluate(ON_SCREEN, [*rubbed, rubbed[1]]), strict=True
        ):
            pen(kind, point, ALT)
        accept(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    drawn = np.array([(eye() > 0) | swept(fingered, 1.5) | swept(penned, 1.5), disc(6)])
    assert np.array_equal(saved(study, folder), drawn & ~swept(rubbed, 1.5))


def test_a_models_loosened_contour_is_corrected(browser, trained, synthetic, tmp_path):
    model, image = trained("prism")[1], synthetic / "images/000.png"
    with in_thread(image, tmp_path / "review", model) as address, tab(browser) as page:
        page.goto(address)
        shows(page, "000")
        page.get_by_role("button", name="tight", exact=True).click()
        ready(page)
        page.get_by_label("Tight to loose").fill("2")
        page.keyboard.press("k")
        drag(page, square(0, 0, 32, 64))
        accept(page)
        expect(page.locator("#verdict")).to_have_text("✓ Accepted: model: tight, loosened by 2, edited · Ada")
        folder = unpacked(page.request.get(address.replace("?", "api/accepted.zip?")).body(), tmp_path / "zip")
    loosened = model.predict(image).probabilities("tight")[0] > 1 / (1 + np.exp(2))
    assert loosened[:, :32].any()
    assert np.array_equal(pixels(folder / "masks/000.png") > 0, loosened & (np.arange(64) >= 32))


def test_a_large_image_is_shown_and_edited_at_full_resolution(browser, tmp_path):
    mask = np.zeros((300, 2600), bool)
    mask[140:160, 2001:2021] = True
    study, folder = write_study(tmp_path / "study", [{"ann": mask}]), tmp_path / "review"
    with in_thread(study, folder) as address, tab(browser) as page:
        page.goto(address)
        shows(page, "0")
        page.get_by_role("button", name="Contours").click()
        page.wait_for_function("() => [...viewer.querySelectorAll('image')].at(-1).width.baseVal.value < 100")
        page.keyboard.press("e")
        set_size(page, 1)
        drag(page, [[2005.5, 151.5]])
        accept(page)
    mask[151, 2005] = False
    assert np.array_equal(saved(study, folder), [mask])


def test_a_volume_is_walked_through_windowed_and_edited_in_another_plane(browser, tmp_path):
    manifest, folder = write_volumes(tmp_path / "study"), tmp_path / "review"
    with in_thread(manifest, folder) as address, tab(browser) as page:
        page.goto(f"{address}#image=0&plane=0&slice=3")
        name, picture = page.locator("#slice-name"), page.locator("#viewer image")
        expect(name).to_have_text("Slice 3 of 6")
        expect(page.locator("#sides figure")).to_have_count(2)
        for number in (5, 2, 5):
            page.get_by_role("button", name="Next disputed").click()
            expect(name).to_have_text(f"Slice {number} of 6")
        page.get_by_label("Slice", exact=True).press("ArrowLeft")
        expect(name).to_have_text("Slice 4 of 6")
        for change in (page.get_by_role("button", name="Lung").click, lambda: page.locator("#level").fill("-100")):
            before = picture.get_attribute("href")
            change()
            expect(picture).not_to_have_attribute("href", before)
        page.get_by_role("button", name="Coronal").click()
        expect(name).to_contain_text("of 20")
        expect(page.locator("#compass")).to_have_text("SLIR")
        page.get_by_label("Slice", exact=True).fill("0")
        expect(name).to_have_text("Slice 1 of 20")
        assert page.url.endswith("#image=0&plane=1&slice=1")
        page.keyboard.press("1")
        page.keyboard.press("l")
        drag(page, square(1, 0, 4, 2 * 2.5 / 0.7))
        page.mouse.wheel(0, 100)
        expect(name).to_have_text("Slice 2 of 20")
        drag(page, square(1, 0, 9, 9))
        page.keyboard.press("ArrowDown")
        expect(name).to_have_text("Slice 3 of 20")
        page.keyboard.press("Control+z")
        expect(name).to_have_text("Slice 2 of 20")
        accept(page)
    expected = ball()
    expected[-2:, -1, -4:-1] = True  # the page shows superior, anterior and right first, and the file stores them last
    assert np.array_equal(saved(manifest, folder), [expected])
