"""Finding, seeing and deciding on images in a browser."""

import base64
import io
import json
import re
import shutil

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect

import raterseg
from tests.helpers import TINY, disc, noise, pixels, save, write_csv, write_study
from tests.web.reviewing import (
    HOSTILE,
    ON_SCREEN,
    PHONE,
    drag,
    in_thread,
    introduce,
    ready,
    session_of,
    shows,
    sign_in,
    tab,
    unpacked,
    write_eyes,
)

LATE_RANKS = """async () => {
  const list = new (await import("./list.js")).ImageList({ images: [..."abcd"], marks: {}, words: {} });
  Object.assign(list, { visited: new Set([0]), loadedAhead: 1 }).addRanks([[1, 0.2], [2, 0.3], [3, 0.4]]);
  return list.order;
}"""
DISTINCT_PENS = """() => {
  const lines = [...document.querySelectorAll("#viewer .other")], colour = (line) => line.getAttribute("color");
  return [lines.map((line) => colour(line) + line.children.length), lines.map(colour)].map((all) => new Set(all).size);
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
        sign_in(page, "Ada")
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


def pick(page, styles):
    """By the question's number. Each style's key differs from image to image."""
    for number, style in styles.items():
        expect(page.locator("#hint")).to_contain_text(f"Image {number} of 5")
        expect(page.locator(".card").first).to_be_enabled()
        page.keyboard.press(page.text_content(f"[data-variant=style-{style}] kbd") if style != "u" else "u")


def test_a_double_click_or_a_held_key_decides_one_image(page, tmp_path):
    twice(page, page.locator("#accept"))
    ready(page)
    page.locator("#flag").dblclick(delay=60)
    ready(page)
    for _ in range(2):
        page.keyboard.down("a")  # the second is the held key's repeat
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
    ready(page)
    show.press("A")  # as with Caps Lock; the drop-down must then let go of the arrows
    shows(page, "1")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#verdict")).to_contain_text("Accepted")
    page.keyboard.press("X")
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
    page.get_by_label("The contour to accept").press("Shift+C")
    expect(page.get_by_label("Show majority")).to_be_checked()
    shows(page, "2")
    names = [f"{site}_a_very_long_name_of_a_study_{n}_left_eye_before_treatment" for site in "AB" for n in (17, 18)]
    short = page.evaluate(SHORTENED, names)
    assert [(name[0], name.count("17"), len(name) <= 20) for name in short] == [
        (s, n, True) for s in "AB" for n in (1, 0)
    ]
    assert page.evaluate(LATE_RANKS) == [0, 1, 3, 2]


def test_a_reason_leads_to_its_structure_and_the_view_pans(page):
    viewer, lines = page.locator("#viewer"), page.locator("#viewer g")
    page.locator(".row", has_text="on another object").click()
    page.get_by_role("button", name="cat, disc: on another object").click()
    expect(page.locator("#viewer g[data-structure='0']")).to_have_count(4)
    expect(lines).to_have_count(4)
    page.get_by_role("button", name="Exclude cat").click()
    page.get_by_role("checkbox", name="Show cat").uncheck()
    page.get_by_role("button", name="Only cup").click()
    expect(viewer).to_have_attribute("viewBox", re.compile(" 24 24$"))
    expect(page.get_by_label("The structure to edit")).to_have_value("1")
    before = float(viewer.get_attribute("viewBox").split()[0])
    drag(page, [[20, 20], [24, 20]])
    assert float(viewer.get_attribute("viewBox").split()[0]) == pytest.approx(before - 4, abs=0.1)
    page.get_by_role("button", name="Show all").click()
    page.keyboard.press("n")
    expect(page.locator("#viewer .chosen[data-key=fusion-staple]")).to_have_count(2)
    expect(lines).to_have_count(6)


def test_a_phone_shows_long_names_and_no_two_raters_of_an_image_alike(browser, tmp_path):
    """The first and the eighth rater have the same usual colour."""
    people = [f"a_rater_with_a_very_long_name_from_the_department_{number}" for number in range(8)]
    study = write_study(tmp_path / "study", [dict.fromkeys(people, disc(9)), {people[0]: disc(9), people[7]: disc(12)}])
    long = "a_very_long_name_of_a_study_" * 4
    for number in range(2):
        (study / f"images/{number}.png").rename(study / f"images/{long}{number}_left.png")
    manifest = study / "manifest.csv"
    manifest.write_text(re.sub(r"images/(\d)", rf"images/{long}\1_left", manifest.read_text()))
    with in_thread(study, tmp_path / "review") as address, tab(browser, **PHONE) as page:
        page.goto(f"{address}#0")
        shows(page, f"{long}0_left")
        assert page.evaluate(DISTINCT_PENS) == [8, 7]
        page.locator(".row", has=page.locator("span", has_text="1")).tap()
        shows(page, f"{long}1_left")
        assert page.evaluate(DISTINCT_PENS) == [2, 2]
        assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 390]


def test_a_channel_is_chosen(browser, tmp_path):
    study = write_study(tmp_path / "study", [{"ann": disc(9)}])
    colours = np.stack([noise(seed) for seed in range(3)], axis=-1)
    save(study / "images/0.png", colours)
    with in_thread(study, tmp_path / "review") as address, tab(browser) as page:
        page.goto(address)
        picture = page.locator("#viewer image")
        before = picture.get_attribute("href")
        page.get_by_label("Channel").select_option("Green")
        expect(picture).not_to_have_attribute("href", before)
        shown = PIL.Image.open(io.BytesIO(base64.b64decode(picture.get_attribute("href").split(",")[1])))
    assert np.array_equal(shown.convert("L"), colours[..., 1])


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


def test_an_unfamiliar_image_comes_first_and_is_marked(browser, trained, synthetic, tmp_path):
    """Its score is no help, as the model's contours agree on a black image."""
    for name in ("000", "001"):
        image = pixels(save(tmp_path / f"new/{name}.png", pixels(synthetic / f"images/{name}.png")))
    save(tmp_path / "new/black.png", 0 * image)
    with session_of(tmp_path / "new", tmp_path / "review", trained("prism")[1]):
        pass  # the page then gets its ranks from the review's folder
    with in_thread(tmp_path / "new", tmp_path / "review", trained("prism")[1]) as address, tab(browser) as page:
        page.goto(address)
        shows(page, "black")
        expect(page.locator(".row").first).to_contain_text("unfamiliar")
        expect(page.locator("#reasons")).to_contain_text("unlike those that the model was trained on")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#reasons")).to_be_empty()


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
        titles = [row.get_attribute("title") for row in page.locator(".row").all()]
        ranks = [("unfamiliar" in title, score) for title, score in zip(titles, scores, strict=True)]
        order = [title.splitlines()[0] for title in titles]
        assert (ranks, sorted(order)) == (sorted(ranks, reverse=True), names)
        shows(page, order[0])
        expect(contours).to_have_count(5)
        for key in ("Shift+2", "Shift+1", "u", "m"):
            page.keyboard.press(key)
        expect(contours).to_have_count(4)
        expect(page.locator("#viewer image")).to_have_count(2)
        expect(page.locator("#accept-as")).to_contain_text("as drawn")
        expect(page.locator("#doubt-legend")).to_be_visible()
        page.get_by_label("Tight to loose").press("ArrowRight")
        ready(page)
        page.keyboard.press("a")
        introduce(page, HOSTILE)
        shows(page, order[1])
        assert verdicts(tmp_path)[order[0]]["key"] == "output-0~0.25"
        ready(page)
        page.wait_for_timeout(400)  # or it would be the second half of a double press
        page.keyboard.press("a")

        page.get_by_role("button", name="Find my style").click()
        expect(hint).to_contain_text("Image 1 of 5")
        page.locator("[data-variant=style-3]").dblclick(delay=60)
        pick(page, {2: "1", 3: "u"})
        pick(page, {2: "3"})
        expect(hint).to_contain_text("Image 3 of 5")

    with in_thread(study, folder, model) as address, tab(browser, **PHONE) as page:
        sign_in(page, HOSTILE)
        page.goto(f"{address}#style")
        assert page.locator(".card svg").first.bounding_box()["width"] > 350
        pick(page, {3: "3", 4: "2", 5: "3"})
        expect(page.get_by_label("Save this style as")).to_be_focused()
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
        expect(page.locator("#undo")).to_be_enabled()
        page.locator("#undo").tap()
        for name in ("dr. a/b", "Dr. A/B"):
            page.get_by_label("Save this style as").fill(name)
            page.get_by_role("button", name="Save").tap()
            page.get_by_role("button", name="Replace").tap()
            expect(page.locator("#saved p")).to_have_text([re.compile(f"“{name}”")])
            expect(page.get_by_label("Save this style as")).to_have_value("")
        page.get_by_label("Save this style as").fill("spare")
        page.get_by_role("button", name="Save").tap()
        page.get_by_role("button", name="Delete spare").tap()
        page.get_by_role("dialog").get_by_role("button", name="Delete").tap()
        expect(page.locator("#saved p")).to_have_count(1)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download (2)").click()
        accepted = unpacked(download.value.path().read_bytes(), tmp_path / "accepted")

    flags = ("-o", tmp_path / "masks", "--as", "Dr. A/B", "--as", "style-3")
    assert cli("predict", folder / "models/Dr. A_B", study / "images/020.png", *flags).code == 0
    assert np.array_equal(*(pixels(tmp_path / f"masks/{name}/020.png") for name in ("Dr. A_B", "style-3")))
    assert cli("personalize", trained("styleseg")[0], accepted, "--name", "me", "-o", tmp_path / "mine").code == 0
    assert len(raterseg.train(accepted, steps=1, **TINY).card.known) == 2
