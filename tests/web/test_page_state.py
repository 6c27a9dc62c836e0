"""In a browser, nobody's work is lost or changed unasked, however fast the keys come and whoever else is there."""

import json
import random

import numpy as np
import pytest
from playwright.sync_api import expect

import raterseg
from raterseg.data.decisions.verdicts import with_decisions
from tests.web.reviewing import (
    ON_SCREEN,
    drag,
    enclosed,
    in_thread,
    introduce,
    ready,
    saved,
    shows,
    sign_in,
    square,
    tab,
    write_eyes,
    write_volumes,
)

pytestmark = pytest.mark.filterwarnings("ignore::raterseg.RatersegWarning")
WATCH = """
window.decided = [];
const send = fetch;
window.fetch = async (address, options) => {
  const lines = [...document.querySelectorAll("#viewer .chosen")];
  const paths = Object.fromEntries(lines.map((line) => [line.dataset.structure, line.firstChild.getAttribute("d")]));
  const seen = { image: viewer.dataset.image, paths, ...JSON.parse(options?.body ?? "{}") };
  await new Promise((resume) => setTimeout(resume, 20));
  const response = await send(address, options);
  if (response.ok && address.includes("/decision?")) decided.push(seen);
  return response;
};
window.asked = 0;
HTMLDialogElement.prototype.showModal = function () {
  asked += 1;
  setTimeout(() => Object.assign(this, { returnValue: "yes" }).onclose());
};"""


def verdicts(tmp_path):
    return json.loads((tmp_path / "review/review.json").read_text())["verdicts"]


def test_random_keys_and_strokes_save_what_was_on_screen_and_none_is_dropped(browser, tmp_path):
    """The server answers slowly, nothing waits for it, and every question is answered with yes."""
    study, rng, pressed = write_eyes(tmp_path / "study", 4), random.Random(0), []
    with in_thread(study, tmp_path / "review") as address, tab(browser) as page:
        sign_in(page, "Ada")
        page.add_init_script(WATCH)
        page.goto(f"{address}#image=0")
        page.get_by_label("Sort").select_option("name")
        ready(page)
        page.keyboard.press("l")
        image = 0
        moves = ["n", "2", "s", "ArrowLeft", "ArrowLeft", "ArrowRight"]
        rounds = [[*rng.choices(moves, k=rng.randrange(1, 3)), rng.choice("aaaf")] for _ in range(9)]
        for keys in [*rounds, ["ArrowLeft"] * 3, ["a"], ["a"]]:
            if keys == ["a"] or rng.random() < 0.5:
                ready(page)
                left, top = rng.randrange(36), rng.randrange(36)
                drag(page, square(left, top, left + 10, top + 10))
            for key in keys:
                page.keyboard.press(key)
                pressed += [(str(image), key)] * (key in "af")
                image = min(max(image + (key in ("a", "f", "ArrowRight")) - (key == "ArrowLeft"), 0), 3)
            if rng.random() < 0.6:
                page.wait_for_function(f"() => decided.length === {len(pressed)}")
        page.wait_for_function(f"() => decided.length === {len(pressed)}")
        decided, asked = page.evaluate("[decided, asked]")
    assert [(seen["image"], seen["status"][0]) for seen in decided] == pressed
    last = {seen["image"]: seen for seen in decided}
    accepted = {name: seen for name, seen in last.items() if seen["status"] == "accepted"}
    assert (asked > 0, any(seen.get("source") == "draft" for seen in decided), len(accepted) > 1) == (True,) * 3
    data = with_decisions(raterseg.load_dataset(study), tmp_path / "review")
    for name, seen in accepted.items():
        assert np.array_equal(data[name].masks, [enclosed(seen["paths"])])


def test_an_edit_outlives_a_tap_a_flag_and_an_undone_decision(browser, tmp_path):
    manifest, folder = write_volumes(tmp_path / "study", 2), tmp_path / "review"
    with in_thread(manifest, folder, opens_on="bob") as address, tab(browser) as page:
        verdict, chosen = page.locator("#verdict"), page.get_by_label("The contour to accept")
        sign_in(page, "Ada")
        page.goto(f"{address}#image=1&plane=1&slice=10")
        expect(page.locator("#slice-name")).to_have_text("Slice 10 of 20")
        expect(chosen).to_have_value("rater-1")
        page.get_by_label("Sort").select_option("name")
        page.get_by_label("Search by name").fill(".NII")
        page.keyboard.press("Escape")
        page.keyboard.press("ArrowLeft")
        shows(page, "0")
        page.keyboard.press("l")
        drag(page, square(0, 0, 3, 3))
        page.keyboard.press("v")
        ready(page)
        line = page.locator("#viewer .other path").first
        page.mouse.click(
            *page.evaluate(ON_SCREEN, [line.evaluate("(line) => (({x, y}) => [x, y])(line.getPointAtLength(0))")])[0]
        )
        page.keyboard.press("a")
        expect(page.locator("#note")).to_contain_text("Accepted your edit on 0")
        page.keyboard.press("Control+z")
        expect(verdict).to_have_text("✎ Edited, not accepted yet")
        page.keyboard.press("2")
        page.keyboard.press("a")
        expect(page.get_by_role("dialog")).to_contain_text("Your edit is not part of this contour")
        page.keyboard.press("Escape")
        ready(page)
        chosen.select_option("draft")
        for key in ("a", "ArrowLeft", "f", "ArrowLeft", "x"):
            page.keyboard.press(key)
        expect(page.locator("#note")).to_contain_text("Cleared")
        expect(verdict).to_have_text("✎ Edited, not accepted yet")
        page.keyboard.press("a")
        shows(page, "1")
        page.go_back()
        expect(verdict).to_have_text("✓ Accepted: bob, edited · Ada")
        page.keyboard.press("Control+z")
        expect(verdict).to_have_text("✎ Edited since it was accepted")
        page.locator("#download").click()
        expect(page.get_by_role("dialog")).to_contain_text("not in the download: 0.")
        page.reload()
        expect(page.get_by_label("Sort")).to_have_value("name")
    assert saved(manifest, folder)[0, :, -1, -1].sum() == 1


def test_two_people_are_each_themselves(browser, trained, synthetic, tmp_path):
    rows = "".join(f"{synthetic}/images/00{n}.png,{synthetic}/masks/loose/00{n}.png\n" for n in range(2))
    (study := tmp_path / "manifest.csv").write_text(f"image,mask\n{rows}")
    with in_thread(study, tmp_path / "review", trained("prism")[1]) as address, tab(browser) as ada, tab(browser) as bo:
        ada.goto(f"{address}#image=000")
        ada.get_by_role("button", name="tight", exact=True).click()
        ada.keyboard.press("l")
        drag(ada, square(0, 0, 9, 9))
        ada.keyboard.press("a")
        introduce(ada, "Ada")
        expect(ada.locator("#download")).to_contain_text("(1)")
        ada.goto(f"{address}#image=001")
        shows(ada, "001")
        ada.keyboard.press("n")
        expect(ada.get_by_label("The contour to accept")).not_to_have_value("output-4")
        ada.reload()
        bo.goto(f"{address}#image=001")
        for page, key in ((ada, "output-4"), (bo, "output-0")):
            expect(page.get_by_label("The contour to accept")).to_have_value(key)
        bo.goto(f"{address}#image=000")
        expect(bo.locator("#verdict")).to_have_text("✓ Accepted: model: tight, edited · Ada")
        bo.keyboard.press("c")
        bo.keyboard.press("a")
        expect(bo.get_by_label("Your name")).to_have_value("")
        introduce(bo, "Bo")
        expect(bo.get_by_role("dialog")).to_contain_text("Ada has accepted model: tight, edited")
        bo.get_by_role("button", name="Cancel").click()
        ready(bo)
        bo.goto(f"{address}#image=001")
        shows(bo, "001")
        bo.keyboard.press("f")
        expect(ada.locator("#verdict")).to_have_text("⚑ Flagged · Bo")
    assert {name: verdict["by"] for name, verdict in verdicts(tmp_path).items()} == {"000": "Ada", "001": "Bo"}
