"""Two people draw at once in a browser, and the lead follows."""

import numpy as np
import pytest
from playwright.sync_api import expect

import raterseg
from raterseg.core.crops import Crop
from raterseg.data.masks.settled import SettledMasks
from tests.web.annotate.annotating import annotating, block, draw, write_images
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


def test_a_practice_stays_on_show_beside_the_settled_contour_and_a_proposal_is_corrected(browser, tmp_path):
    images, folder = write_images(tmp_path / "images", 4), tmp_path / "project"
    with annotating(images, folder, listens=True, raters="ann", overlap=0, repeats=0) as running, tab(browser) as page:
        draw(running.rater("ann"), 0, (10, 10, 30, 30))
        running.lead.post("/api/settle")
        running.client("settle/", SECRET).accept(0, "rater-0")
        for change, name in (("add", "cat"), ("revoke", "ann"), ("practise", "cat")):
            running.change(change, name)
        database, task = running.team.project.database, running.team.project.tasks(2)[1]
        proposed = database.packed(SettledMasks.of({0: Crop.of(block(20, 20, 30, 30))}, ["foreground"]))
        database.run("INSERT INTO proposals VALUES (1, ?, 5, 'consensus', ?, ?)", task["id"], task["pixels"], proposed)
        page.goto(running.link("cat"))
        ready(page)
        drag(page, square(10, 10, 34, 30))
        page.keyboard.press("a")
        expect(page.locator("#reasons")).to_contain_text("20% larger")
        expect(page.locator("#viewer [data-key=settled]")).to_have_count(1)
        page.keyboard.press("ArrowRight")
        expect(page.locator("#viewer .chosen")).to_have_attribute("data-key", "proposal-1")
        ready(page)
        drag(page, square(0, 0, 5, 5))
        page.keyboard.press("a")
        shows(page, "Image 3")
    assert np.array_equal(
        raterseg.load_dataset(folder)[task["name"]].masks, [[block(20, 20, 30, 30) | block(0, 0, 5, 5)]]
    )
