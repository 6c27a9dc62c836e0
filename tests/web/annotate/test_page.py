"""Two people draw at once in a browser, and the lead follows."""

import numpy as np
import pytest
from playwright.sync_api import expect

import raterseg
from tests.web.annotate.annotating import annotating, block, write_images
from tests.web.reviewing import HOSTILE, SECRET, drag, ready, shows, square, tab

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True}


def test_two_people_draw_blind_and_the_lead_settles_their_conflict(browser, tmp_path):
    images, folder = write_images(tmp_path / "images", 3), tmp_path / "project"
    with (
        annotating(images, folder, listens=True, raters=f"ann,{HOSTILE}", overlap=1, repeats=0) as running,
        tab(browser) as ann,
        tab(browser, **TABLET) as bob,
    ):
        lead = ann.context.new_page()  # in one browser, each link still acts as its own person
        lead.goto(f"{running.address}?token={SECRET}")
        lead.get_by_label("Guidelines").fill(HOSTILE)
        lead.get_by_role("button", name="Save").click()
        expect(lead.locator("#said")).to_be_visible()
        for page, name in ((ann, "ann"), (bob, HOSTILE)):
            page.goto(running.link(name))
            ready(page)
            expect(page.locator("#guidelines")).to_have_text(HOSTILE)
        drag(ann, square(10, 10, 30, 30))
        bob.keyboard.press("i")
        for point in square(10, 10, 40, 30):
            drag(bob, [point])
        drag(bob, [[40, 10], [37, 10], [34, 10]])
        drag(bob, [[40, 30], [37, 30], [34, 30]])
        expect(ann.locator("#area")).to_have_text("400 pixels")
        expect(bob.locator("#viewer g")).to_have_count(0)
        for page in (ann, bob):
            page.get_by_role("button", name="Done").click()  # which closes the polygon
            shows(page, "Image 2")
        ann.get_by_role("button", name="Nothing here").click()
        shows(ann, "Image 3")
        ann.get_by_role("button", name="Cannot judge").click()
        expect(ann.locator("#note")).to_contain_text("That was the last one")
        bob.reload()
        shows(bob, "Image 2")

        expect(lead.locator("#people")).to_contain_text("3 of 3")
        lead.get_by_role("button", name="Update").click()
        expect(lead.locator("#agreement")).to_contain_text("Dice 0.91 between people")
        lead.on("dialog", lambda dialog: dialog.accept())
        lead.get_by_label(f"Revoke: {HOSTILE}").click()
        expect(bob.locator("#offline")).to_contain_text("This link no longer works")
        lead.get_by_role("button", name="Settle conflicts").click()
        ready(lead)
        lead.get_by_label("Search by name").fill(name := running.queue("ann")[0])
        lead.keyboard.press("Enter")
        expect(lead.locator("#raters .source")).to_have_count(2)
        assert lead.locator("img").count() == 0
    assert np.array_equal(
        raterseg.load_dataset(folder)[name].masks[:, 0], [block(10, 10, 30, 30), block(10, 10, 34, 30)]
    )
