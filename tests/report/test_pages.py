"""The reports, in a browser."""

import numpy as np
import pytest

import raterseg
from tests.helpers import disc, noise, read_csv, write_study


@pytest.fixture
def show(browser):
    """Open a page offline, and check that it needs no other file, raises no error and fits a tablet."""
    page = browser.new_page(viewport={"width": 768, "height": 900}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def open_page(path):
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert not complaints
        assert page.evaluate("document.documentElement.scrollWidth") <= 768
        return page

    yield open_page
    page.close()


def test_the_audit_page(show, synthetic, tmp_path):
    page = show(raterseg.write_report(raterseg.audit_dataset(synthetic), tmp_path))
    headings = ["Masks to look at first", "Findings", "How each rater differs", "Who agrees with whom"]
    assert page.locator("h2").all_inner_texts()[:4] == headings
    assert page.locator(".matrix td").count() >= 16
    contours = page.locator(".overlay").first.locator("path")
    assert len(set(contours.evaluate_all("paths => paths.map(path => path.getAttribute('d'))"))) == 4
    assert min(contours.evaluate_all("paths => paths.map(path => path.getBoundingClientRect().width)")) > 50


def test_the_evaluation_page(show, trained, synthetic, tmp_path):
    page = show(raterseg.write_report(raterseg.evaluate(trained("tab")[1], synthetic), tmp_path))
    verdict = page.locator("section").first
    assert "Dice is the overlap" in verdict.inner_text()
    assert (verdict.locator(".overlay").count(), page.locator(".pair .overlay").count()) == (2, 18)
    picture = verdict.locator(".overlay").first
    picture.click()
    assert picture.bounding_box()["width"] == 768
    page.mouse.click(300, 300)
    assert picture.bounding_box()["width"] < 384
    assert page.get_by_role("img", name="Training loss").is_visible()
    assert page.get_by_role("img", name="Validation score").is_visible()


def test_names_stay_text(show, tmp_path):
    names = ["<script>document.title='x'</script>", '"><img src=x>', "=1+1", "../x", "{{ 7*7 }}"]
    study = write_study(tmp_path / "in", [{name: disc(6 + 2 * size) for size, name in enumerate(names)}] * 3)
    page = show(raterseg.write_report(raterseg.audit_dataset(study), tmp_path / "out"))
    assert page.locator("script, img").count() == 0
    assert all(name in page.inner_text("main") for name in names)
    assert "'=1+1" in {row["rater"] for row in read_csv(tmp_path / "out/masks.csv")}
    assert len(list((tmp_path / "out/redo").iterdir())) == 5


def test_speckled_masks_of_many_raters_make_a_small_page(tmp_path):
    rng = np.random.default_rng(0)
    masks = [{f"rater {n}": rng.random((16, 16)) < 0.3 for n in range(13)} for _ in range(12)]
    for case in masks:
        case["rater 0"] = case["rater 1"]
    data = raterseg.dataset_from_arrays([noise(seed, (16, 16)) for seed in range(12)], masks)
    result = raterseg.audit_dataset(data)
    assert len(result.examples) >= 12
    assert raterseg.write_report(result, tmp_path).stat().st_size < 10e6
