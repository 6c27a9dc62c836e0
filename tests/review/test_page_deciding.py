"""Finding, seeing and deciding on images in a browser."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import raterseg
from tests.helpers import TINY, noise, pixels, save, write_csv
from tests.review.reviewing import HOSTILE, ON_SCREEN, in_thread, introduce, ready, shows, tab, unpacked, write_eyes

LATE_RANKS = """async () => {
  const list = new (await import("./list.js")).ImageList({ images: [..."abcd"], marks: {}, words: {} });
  Object.assign(list, { visited: new Set([0]), loadedAhead: 1 }).addRanks([[1, 0.2], [2, 0.3], [3, 0.4]]);
  return list.order;
}"""
SHORTENED = "async (names) => (await import('./names.js')).shorten(names, 20)"


@pytest.fixture
def address(tmp_path):
    with in_thread(write_eyes(tmp_path / "study", 5), tmp_path / "review") as address:
        yield address


@pytest.fixture
def page(browser, address):
    """On the first image by name."""
    with tab(browser) as page:
        page.request.post(f"{address}api/reviewer", data={"name": "Ada"})
        page.goto(f"{address}#image=0")
        page.get_by_label("Sort").select_option("name")
        shows(page, "0")
        yield page


def verdicts(tmp_path):
    return json.loads((tmp_path / "review/review.json").read_text())["verdicts"]


def twice(page, button):
    """Two taps, 150 ms apart, which the browser does not count as a double click."""
    expect(button).to_be_enabled()
    button.evaluate(
        "(button) => new Promise((done) => { button.click(); setTimeout(() => done(button.click()), 150); })"
    )


def test_a_double_click_or_a_held_key_decides_one_image(page, tmp_path):
    twice(page, page.locator("#accept"))
    ready(page)
    page.locator("#flag").dblclick(delay=60)
    ready(page)
    for _ in range(2):
        page.keyboard.down("a")
        shows(page, "3")
        ready(page)
    page.keyboard.up("a")
    found = {name: (verdict["status"], verdict["by"]) for name, verdict in verdicts(tmp_path).items()}
    assert found == {"0": ("accepted", "Ada"), "1": ("flagged", "Ada"), "2": ("accepted", "Ada")}


def test_what_is_saved_is_what_is_highlighted(page, tmp_path):
    chosen, at = page.locator("#viewer .chosen"), page.evaluate(ON_SCREEN, [[24.5, 9]])[0]
    page.mouse.move(*at)
    expect(page.locator("#hover")).to_have_text("cat · disc")
    page.mouse.click(*at)
    expect(chosen.first).to_have_attribute("data-key", "rater-2")
    assert len({line.get_attribute("stroke-dasharray") for line in chosen.all()}) == 2
    for hide, left in (("Show cat", 0), ("cup", 1)):
        page.get_by_role("checkbox", name=hide).uncheck()
        expect(chosen).to_have_count(left)
        page.get_by_role("button", name="Show, to accept").click()
        expect(chosen).to_have_count(2)
        page.get_by_role("button", name="cat", exact=True).click()
    assert verdicts(tmp_path) == {}
    page.get_by_role("button", name="Accept", exact=True).click()
    shows(page, "1")
    page.reload()
    shows(page, "1")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#verdict")).to_have_text("✓ Accepted: cat · Ada")
    expect(chosen.first).to_have_attribute("data-key", "rater-2")
    ready(page)
    page.keyboard.press("a")
    shows(page, "1")
    assert verdicts(tmp_path)["0"]["key"] == "rater-2"


def test_filters_search_and_the_way_back(page, address, tmp_path):
    rows, show = page.locator(".row span"), page.get_by_label("Show", exact=True)
    show.select_option("open")
    page.get_by_role("button", name="Second opinion").click()
    expect(rows).to_have_text(["1", "2", "3", "4"])
    page.keyboard.press("ArrowLeft")
    shows(page, "0")
    page.get_by_role("button", name="Clear").click()
    expect(rows).to_have_count(5)
    page.get_by_role("button", name="Exclude bob").click()
    expect(page.get_by_role("button", name="Restore bob")).to_be_visible()
    show.select_option("flagged")
    expect(rows).to_have_count(0)
    show.select_option("all")
    page.get_by_label("Sort").select_option("score")
    expect(page.locator(".row").first).to_contain_text("on another object")
    page.get_by_label("Search by name").fill("4")
    page.keyboard.press("Enter")
    expect(page.locator("#reasons")).to_contain_text("cat, disc: on another object")
    assert (page.url, rows.count()) == (f"{address}#image=4", 1)
    page.goto(f"{address}#2")
    shows(page, "2")
    page.get_by_label("The contour to accept").press("ArrowUp")
    expect(page.locator("#viewer .chosen").first).to_have_attribute("data-key", "rater-2")
    page.get_by_label("The contour to accept").press("C")  # as with Caps Lock
    expect(page.get_by_label("Show majority")).to_be_checked()
    shows(page, "2")
    names = [f"{site}_a_very_long_name_of_a_study_{n}_left_eye_before_treatment" for site in "AB" for n in (17, 18)]
    short = page.evaluate(SHORTENED, names)
    assert [(name[0], name.count("17"), len(name) <= 20) for name in short] == [
        (s, n, True) for s in "AB" for n in (1, 0)
    ]
    assert page.evaluate(LATE_RANKS) == [0, 1, 3, 2]


def test_the_page_follows_another_tab_and_the_files(page, address, tmp_path):
    other, file = page.context.new_page(), tmp_path / "study/images/0.png"
    other.goto(f"{address}#image=0")
    other.get_by_role("button", name="bob", exact=True).click()
    other.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator("#verdict")).to_have_text("✓ Accepted: bob · Ada")
    expect(page.locator("#viewer .chosen").first).to_have_attribute("data-key", "rater-1")
    other.close()
    file.write_bytes(b"broken")
    expect(page.locator("#failure")).to_contain_text("0.png")
    expect(page.locator("#accept")).to_be_disabled()
    save(file, noise(9))
    page.get_by_role("button", name="Try again").click()
    ready(page)
    expect(page.locator("#verdict")).to_contain_text("has changed")
    expect(page.locator("#download")).to_contain_text("(0)")


def test_the_whole_flow_with_a_model(browser, cli, trained, synthetic, tmp_path):
    model, folder = trained("styleseg")[1].with_personal_style(HOSTILE, "style-2"), tmp_path / "review"
    study = shutil.copytree(synthetic, tmp_path / "study")
    names = ["000", "001", "002", "003", "004", "005", HOSTILE]
    shutil.copy(study / "images/006.png", study / f"images/{HOSTILE}.png")
    rows = [[f"images/{name}.png", f"masks/loose/00{n}.png", HOSTILE] for n, name in enumerate(names)]
    write_csv(study / "manifest.csv", [["image", "mask", "rater"], *rows])

    with in_thread(study, folder, model) as address, tab(browser) as page:
        contours, hint = page.locator("#viewer g"), page.locator("#hint")
        page.goto(address)
        expect(page.locator("#progress")).to_contain_text("styleseg")
        scores = [float(text) for text in page.locator(".row small").all_inner_texts()]
        order = [row.get_attribute("title") for row in page.locator(".row").all()]
        assert (scores, sorted(order)) == (sorted(scores, reverse=True), names)
        shows(page, order[0])
        expect(contours).to_have_count(5)
        for key in "21um":
            page.keyboard.press(key)
        expect(contours).to_have_count(4)
        expect(page.locator("#viewer image")).to_have_count(2)
        expect(page.locator("#accept-as")).to_contain_text("as drawn")
        page.get_by_label("Tight to loose").press("ArrowRight")
        ready(page)
        page.keyboard.press("a")
        introduce(page, HOSTILE)
        shows(page, order[1])
        assert verdicts(tmp_path)[order[0]]["key"] == "output-0~0.25"
        ready(page)
        page.keyboard.press("a")

        page.get_by_role("button", name="Find my style").click()
        expect(hint).to_contain_text("Image 1 of 5")
        page.locator(".card").nth(2).dblclick(delay=60)
        for number, key in ((2, "1"), (3, "u"), (2, "3"), (3, "3"), (4, "2"), (5, "3")):
            expect(hint).to_contain_text(f"Image {number} of 5")
            expect(page.locator(".card").first).to_be_enabled()
            page.keyboard.press(key)
        page.set_viewport_size({"width": 390, "height": 844})
        page.get_by_label("Save this style as").fill("style-1")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#problem")).to_contain_text("already has an output")
        page.keyboard.press("Backspace")
        expect(page.get_by_label("Save this style as")).to_have_value("style-")
        page.get_by_label("Save this style as").fill("Dr. A/B")
        twice(page, page.get_by_role("button", name="Save"))
        expect(page.locator("#saved code var")).to_have_text("IMAGES")
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#consistency")).to_contain_text("4 of 5 picks are style-3")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.get_by_role("button", name="Start again").click()
        expect(page.locator("#earlier")).to_contain_text("draws as style-3")
        expect(page.locator("#saved")).to_be_empty()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download accepted (2)").click()
        accepted = unpacked(download.value.path().read_bytes(), tmp_path / "accepted")

    flags = ("-o", tmp_path / "masks", "--as", "Dr. A/B", "--as", "style-3")
    assert cli("predict", folder / "models/Dr. A_B", study / "images/020.png", *flags).code == 0
    assert np.array_equal(*(pixels(tmp_path / f"masks/{name}/020.png") for name in ("Dr. A_B", "style-3")))
    assert cli("personalize", trained("styleseg")[0], accepted, "--name", "me", "-o", tmp_path / "mine").code == 0
    assert len(raterseg.train(accepted, steps=1, **TINY).card.split) == 2
