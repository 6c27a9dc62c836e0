"""The review page: its server, and the whole flow in a browser."""

import io
import re
import shutil
import subprocess
import zipfile
from contextlib import contextmanager

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

import raterseg
from raterseg import RatersegError
from raterseg.review.choices import Pick
from raterseg.review.preference import preference
from raterseg.review.routes import make_app
from raterseg.review.session import Session
from tests.helpers import NESTED, TINY, command, disc, noise, pixels, read_csv, save, write_csv, write_study
from tests.volumes import ball, save_nifti

HOSTILE = "<img src=x onerror=alert(1)>"
LATE_RANKS = """async () => {
  const list = new (await import("./list.js")).ImageList({ images: [..."abcd"], verdicts: {} });
  Object.assign(list, { visited: new Set([0]), loadedAhead: 1 }).addRanks([[0, 0.1], [1, 0.2], [2, 0.3], [3, 0.4]]);
  return list.order;
}"""


@contextmanager
def client_of(model, images, folder):
    with Session(model, images, folder) as session:
        for worker in session.images._workers:
            worker.join()
        yield TestClient(make_app(session), base_url="http://127.0.0.1:8765")


@pytest.fixture
def client(trained, synthetic, tmp_path):
    with client_of(trained("prism")[1], synthetic, tmp_path / "review") as own:
        yield own


@contextmanager
def served(model, images, folder):
    """The command itself, which is killed at the end."""
    server = subprocess.Popen(command("review", model, images, "-o", folder, "--port", 0), stdout=subprocess.PIPE)
    try:
        yield re.search(r"http://127\.0\.0\.1:\d+/", server.stdout.readline().decode())[0]
    finally:
        server.kill()
        server.communicate()


def unpacked(content, folder):
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    return folder


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.invalid:8765"},
        {"Host": "127.0.0.1.elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:9000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate"},
    ],
    ids=str,
)
def test_other_origins_and_host_names_are_refused(client, headers):
    assert client.get("/api/images/0", headers=headers).status_code == 403
    assert client.post("/api/images/0/verdict", json={"status": "flagged"}, headers=headers).status_code == 403
    assert client.get("/api/review").json()["verdicts"] == {}


def test_only_the_page_and_the_images_are_served(client):
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    for path in (
        "/routes.py",
        "/..%2froutes.py",
        "/docs",
        "/api/images/40",
        "/api/images/-1",
        "/api/images/0?output=9",
    ):
        assert client.get(path).status_code == 404, path


def test_contours_follow_the_masks(client, trained, synthetic):
    frame = client.get("/api/images/3?output=0&output=4&drawn=true").json()
    drawn = next(own["path"] for own in frame["drawn"] if own["rater"] == "loose")
    predicted = trained("prism")[1].predict(synthetic / "images/003.png").variants["tight"][0]
    for path, mask in ((frame["outputs"]["4"], predicted), (drawn, pixels(synthetic / "masks/loose/003.png"))):
        points, inside = np.array(re.findall(r"([\d.]+),([\d.]+)", path), float), np.argwhere(mask)[:, ::-1]
        assert np.array_equal([points.min(axis=0), points.max(axis=0)], [inside.min(axis=0), inside.max(axis=0) + 1])


def test_torn_choices_give_the_style_between_them():
    picks = [
        Pick("x", "small", {"small": 1, "middle": 0.9, "large": 0.7}),
        Pick("y", "large", {"small": 0.7, "middle": 0.9, "large": 1}),
    ]
    assert (preference(picks).variant, preference(picks).agreeing) == ("middle", 0)
    assert (preference(picks[:1]).variant, preference(picks[:1]).agreeing) == ("small", 1)


def test_a_folder_serves_one_review_of_one_model(client, trained, synthetic, tmp_path):
    with pytest.raises(RatersegError, match="another review is using it"):
        Session(trained("prism")[1], synthetic, tmp_path / "review").__enter__()
    with pytest.raises(RatersegError, match="choices made with another model"):
        Session(trained("tab")[1], synthetic, tmp_path / "review")


@pytest.mark.filterwarnings("ignore:4 is left unranked")
def test_accepted_masks_keep_their_structures_and_changed_images_are_held_back(tmp_path):
    study = write_study(tmp_path / "in", [{"a": np.where(disc(5), 255, 128 * disc(12)).astype(np.uint8)}] * 5, NESTED)
    model = raterseg.train(study, steps=1, **TINY)
    (study / "images/4.png").write_bytes(b"broken")
    with client_of(model, study / "images", tmp_path / "out") as client:
        assert "4.png" in client.get("/api/images/4").json()["detail"]
        for index, status in enumerate(["accepted", "accepted", "flagged"]):
            client.post(f"/api/images/{index}/verdict", json={"status": status, "output": 1})
        save(study / "images/1.png", noise(9))
        folder = unpacked(client.get("/api/accepted.zip").content, tmp_path / "accepted")
    data = raterseg.load_dataset(folder)
    assert (len(data), data.structures.names) == (1, ("disc", "cup"))
    assert data.annotations[0].attributes["origin"] == "model-labelled"
    assert [row["reason"] for row in read_csv(folder / "flagged.csv")] == ["changed since it was accepted", "flagged"]


def test_the_whole_flow(browser, cli, trained, synthetic, tmp_path):
    model, folder = tmp_path / "model", tmp_path / "review"
    trained("styleseg")[1].with_personal_style(HOSTILE, "style-2").save(model)
    study = shutil.copytree(synthetic, tmp_path / "study")
    names = ["000", "001", "002", "003", "004", "005", HOSTILE]
    shutil.copy(study / "images/006.png", study / f"images/{HOSTILE}.png")
    rows = [[f"images/{name}.png", f"masks/loose/00{n}.png", HOSTILE] for n, name in enumerate(names)]
    write_csv(study / "manifest.csv", [["image", "mask", "rater"], *rows])
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: complaints.append(error))
    viewer, contours = page.locator("#viewer"), page.locator("#viewer g")

    with served(model, study, folder) as address:
        page.goto(address)
        expect(page.locator("#progress")).to_contain_text("styleseg", timeout=30_000)
        scores = [float(text) for text in page.locator(".row small").all_inner_texts()]
        order = page.locator(".row span").all_inner_texts()
        assert (scores, sorted(order)) == (sorted(scores, reverse=True), names)
        expect(viewer).to_have_attribute("data-image", order[0])
        expect(contours).to_have_count(5)
        for key in "c1um":
            page.keyboard.press(key)
        expect(contours).to_have_count(4)
        expect(page.locator("#viewer image")).to_have_count(2)
        expect(page.locator("#raters")).to_have_text(HOSTILE)

        page.keyboard.press("+")
        zoomed = viewer.get_attribute("viewBox")
        viewer.drag_to(viewer, source_position={"x": 300, "y": 300}, target_position={"x": 350, "y": 300})
        assert float(viewer.get_attribute("viewBox").split()[0]) < float(zoomed.split()[0]) > 0
        for key, following in zip("afa", order[1:], strict=False):
            page.keyboard.press(key)
            expect(viewer).to_have_attribute("data-image", following)

        page.get_by_role("button", name="Find my style").click()
        for number, key in ((1, "3"), (2, "1"), (3, "u"), (2, "3")):
            expect(page.locator("#hint")).to_contain_text(f"Image {number} of 5")
            page.keyboard.press(key)
        expect(page.locator("#hint")).to_contain_text("Image 3 of 5")
        assert all(url.startswith((address, "data:")) for url in requests)

    with served(model, study, folder) as address:
        page.set_viewport_size({"width": 768, "height": 1024})
        page.goto(f"{address}#style")
        for number, card in ((3, 2), (4, 1), (5, 2)):
            expect(page.locator("#hint")).to_contain_text(f"Image {number} of 5", timeout=30_000)
            page.locator(".card").nth(card).click()
        expect(page.locator("#consistency")).to_contain_text("4 of 5 picks are style-3")
        for name, answer in (("style-1", "#problem"), ("Dr. A/B", "#saved code")):
            page.get_by_label("Save this style as").fill(name)
            page.keyboard.press("Enter")
            expect(page.locator(answer)).to_be_visible()
        page.get_by_role("button", name="Browse").click()
        expect(page.locator(".row .flagged")).to_have_count(1)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download accepted (2)").click()
        accepted = unpacked(download.value.path().read_bytes(), tmp_path / "accepted")
        assert page.evaluate("document.documentElement.scrollWidth") <= 768
        assert page.evaluate(LATE_RANKS) == [0, 1, 3, 2]
        assert (page.locator("img").count(), complaints) == (0, [])
        page.close()

    flags = ("-o", tmp_path / "masks", "--as", "Dr. A/B", "--as", "style-3")
    assert cli("predict", folder / "models/Dr. A_B", study / "images/020.png", *flags).code == 0
    assert np.array_equal(*(pixels(tmp_path / f"masks/{name}/020.png") for name in ("Dr. A_B", "style-3")))
    assert cli("personalize", model, accepted, "--name", "me", "-o", tmp_path / "mine").code == 0
    assert len(raterseg.train(accepted, steps=1, **TINY).card.split) == 2


def test_a_volume_is_stepped_through(browser, tmp_path):
    rows = [["image", "mask", "rater"]]
    for number in range(3):
        save_nifti(tmp_path / f"{number}.nii.gz", (100 * ball() + noise(number, (6, 20, 24)) // 4).astype(np.int16))
        rows.append([f"{number}.nii.gz", save_nifti(tmp_path / f"{number}-mask.nii.gz", ball()).name, "a"])
    manifest = write_csv(tmp_path / "manifest.csv", rows)
    raterseg.train(manifest, tmp_path / "model", steps=2, **TINY)
    page = browser.new_page()
    with served(tmp_path / "model", manifest, tmp_path / "review") as address:
        page.goto(f"{address}#0")
        page.get_by_label("Raters' masks").check()
        page.locator("#slice").fill("1")
        expect(page.locator("#slice-name")).to_have_text("Slice 2 of 6")
        before = page.locator("#viewer image").get_attribute("href")
        page.keyboard.press("ArrowUp")
        expect(page.locator("#slice-name")).to_have_text("Slice 3 of 6")
        assert page.locator("#viewer image").get_attribute("href") != before
        assert page.locator("#viewer g[stroke-dasharray='2 4'] path").first.get_attribute("d")
        page.close()
