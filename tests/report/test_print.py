"""The reports on a tablet and on A4, as Chromium prints them by default: without backgrounds."""

import re
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

import raterseg
from raterseg.report.pages import write_demo_page
from raterseg.report.palette import COLOURS
from tests.helpers import disc, pixels, write_study

POINTS_PER_MM = 72 / 25.4
NAMES = ["Dr Annabel Fairweather", "radiographer", "oncologist", "trainee 1", "trainee 2", "resident"]


@pytest.fixture(scope="module", params=["demo", "many structures"])
def page(request, browser, synthetic, trained, tmp_path_factory):
    """The demo's page has an audit and an evaluation. Many structures and long names make the widest tables."""
    folder = tmp_path_factory.mktemp("page")
    if request.param == "demo":
        evaluation = raterseg.evaluate(trained("prism")[1], synthetic)
        path = write_demo_page(folder, raterseg.audit_dataset(synthetic), evaluation)
    else:
        rng = np.random.default_rng(0)
        centres = list(enumerate([(12, 12), (12, 36), (36, 12), (36, 36)], 1))
        cases = [
            {
                name: sum(disc(rng.uniform(5, 11), centre) * np.uint8(label) for label, centre in centres)
                for name in NAMES
            }
            for _ in range(2)
        ]
        config = "[structures]\n" + "".join(f"Submandibular-{label} = [{label}]\n" for label, _ in centres)
        path = raterseg.write_report(raterseg.audit_dataset(write_study(folder, cases, config)), folder / "out")
    page = browser.new_page(viewport={"width": 768, "height": 1024}, offline=True)
    page.goto(path.as_uri())
    yield page
    page.close()


@pytest.fixture(scope="module")
def pdf(page, tmp_path_factory):
    if not (shutil.which("pdftotext") and shutil.which("pdftoppm")):
        pytest.skip("Poppler's tools are not on PATH.")
    path = tmp_path_factory.mktemp("pdf") / "report.pdf"
    page.pdf(path=path, format="A4")
    return path


def text_of(pdf, option):
    return subprocess.run(["pdftotext", option, pdf, "-"], capture_output=True, check=True, encoding="utf-8").stdout


def test_every_figure_is_printed_whole_and_within_the_margins(page, pdf):
    sheets = ElementTree.fromstring(text_of(pdf, "-bbox")).findall(".//{*}page")
    words = [word for sheet in sheets for word in sheet]
    assert max(float(word.get("xMax")) for word in words) < (210 - 13) * POINTS_PER_MM
    figures = re.compile(r"\d+\.\d+")
    in_tables = Counter(figures.findall(" ".join(page.locator("td:not(.minor td)").all_text_contents())))
    assert in_tables.total() > 200
    assert not in_tables - Counter(figures.findall(" ".join(word.text for word in words)))


def test_no_heading_is_stranded_at_the_foot_of_a_sheet(page, pdf):
    leads = page.locator("h1, h2, h3, summary, .note:not(.under)").all_text_contents()
    sheets = [" ".join(sheet.split()) for sheet in text_of(pdf, "-layout").split("\f")[:-1]]
    assert len(sheets) > 4
    assert not [lead for lead in leads for sheet in sheets if sheet.endswith(" ".join(lead.split()))]


def test_the_matrix_keeps_its_shading_and_the_legends_their_swatches(page, pdf):
    sheets = [" ".join(sheet.split()) for sheet in text_of(pdf, "-layout").split("\f")]

    def count(colour, text):
        number = str(1 + next(index for index, sheet in enumerate(sheets) if text in sheet))
        command = ["pdftoppm", "-r", "72", "-f", number, "-l", number, "-singlefile", pdf, pdf.with_suffix("")]
        subprocess.run(command, check=True)
        return (np.abs(pixels(pdf.with_suffix(".ppm")).astype(int) - colour).max(axis=2) < 2).sum()

    shade = page.locator(".matrix td[style]").first.evaluate("cell => getComputedStyle(cell).backgroundColor")
    assert count(list(map(int, re.findall(r"\d+", shade))), "Who agrees with whom") > 200
    hidden = page.add_style_tag(content=".overlay { visibility: hidden }")  # so that only a swatch has a pen's colour
    page.pdf(path=(pdf := pdf.with_name("legends.pdf")), format="A4")
    hidden.evaluate("style => style.remove()")
    assert count(list(bytes.fromhex(COLOURS[1][1:])), "this mask") > 10


def test_a_tablet_hides_no_column(page):
    page.locator("details").evaluate_all("parts => parts.forEach(part => part.open = true)")
    hidden = page.locator(".scroll").evaluate_all("boxes => boxes.map(box => box.scrollWidth - box.clientWidth)")
    sizes = page.locator("table").evaluate_all("all => all.map(table => parseFloat(getComputedStyle(table).fontSize))")
    page.locator("details").evaluate_all("parts => parts.forEach(part => part.open = false)")
    assert (max(hidden), page.evaluate("document.documentElement.scrollWidth")) == (0, 768)
    assert min(sizes) >= 9
