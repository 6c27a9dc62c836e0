"""Reviews to test on: through their routes, in a browser, and as the command."""

import io
import os
import re
import socket
import subprocess
import threading
import zipfile
from contextlib import contextmanager

import numpy as np
import uvicorn
from fastapi.testclient import TestClient
from matplotlib.path import Path
from playwright.sync_api import expect

import raterseg
from raterseg.data.decisions.verdicts import with_decisions
from raterseg.web.review.routes import make_app
from raterseg.web.review.session import Session
from tests.helpers import NESTED, command, disc, noise, write_csv, write_study
from tests.volumes import ball, save_nifti

PATIENCE = 30_000
"""In milliseconds, for a busy machine."""
expect.set_options(timeout=PATIENCE)
SECRET = "open-sesame"
HOSTILE = "<img src=x onerror=alert(1)>"
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
ON_SCREEN = """(points) => points.map(([x, y]) => {
  const at = new DOMPoint(x, y).matrixTransform(document.getElementById("viewer").getScreenCTM());
  return [at.x, at.y];
})"""


def eye(outer=14, inner=6, centre=None):
    return np.where(disc(inner, centre), 255, 128 * disc(outer, centre)).astype(np.uint8)


def write_eyes(folder, count=3):
    """A disc with its cup from ann, bob and cat. On the last image, cat drew elsewhere."""
    cases = [
        {"ann": eye(13, 5, at), "bob": eye(14, 6, at), "cat": eye(16, 8, at)}
        for at in [(24, 24 + n) for n in range(count)]
    ]
    cases[-1]["cat"] = eye(5, 2, (6, 6))
    return write_study(folder, cases, NESTED)


def write_volumes(folder, count=1):
    """Bob adds a block on the second and the fifth slice."""
    rows, more = [["image", "mask", "rater"]], ball().copy()
    more[[1, 4], 2:6, 2:6] = 1
    folder.mkdir(exist_ok=True)
    for number in range(count):
        save_nifti(folder / f"{number}.nii.gz", 900 * ball().astype(np.int16) - 1000 + noise(number, ball().shape))
        for rater, mask in (("ann", ball()), ("bob", more)):
            rows.append([f"{number}.nii.gz", save_nifti(folder / f"{number}-{rater}.nii.gz", mask).name, rater])
    return write_csv(folder / "manifest.csv", rows)


@contextmanager
def session_of(data, folder, model=None, opens_on=None):
    with Session(model or raterseg.load_dataset(data), data, folder, opens_on) as session:
        for worker in session.workers:
            worker.join()
        yield session


class Client(TestClient):
    """Asks as the page does."""

    def details(self, index):
        return self.get(f"/api/images/{index}/details").json()

    def marks(self):
        return self.get("/api/state").json()["changes"]["marks"]

    def attempt(self, index, route, **body):
        seen = self.details(index)
        body = {"pixels": seen["pixels"], "revision": seen["revision"], "by": "Ada"} | body
        return self.post(f"/api/images/{index}/{route}", json=body)

    def act(self, index, route, **body):
        """As if every question had been answered with yes."""
        return self.attempt(index, route, **body).raise_for_status()

    def question(self, index, route, **body):
        return self.attempt(index, route, asks=True, **body).json()["question"]["text"]

    def accept(self, index, source):
        self.act(index, "decision", status="accepted", source=source)

    def fill(self, index, source, structure, box, adds=True, **where):
        points = square(*box)
        self.act(index, "strokes", source=source, structure=structure, shape="lasso", adds=adds, points=points, **where)

    def download(self, folder, **asked):
        return unpacked(self.get("/api/accepted.zip", params=asked).raise_for_status().content, folder)


@contextmanager
def client_of(data, folder, model=None):
    with session_of(data, folder, model) as session:
        yield Client(make_app(session, SECRET), "http://127.0.0.1:8765", headers={"Authorization": f"Bearer {SECRET}"})


@contextmanager
def in_thread(data, folder, model=None, opens_on=None):
    """Gives its address."""
    with session_of(data, folder, model, opens_on) as session, socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(make_app(session, SECRET), log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/?token={SECRET}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def as_command(*arguments, port=0, secret=SECRET):
    """It is killed at the end."""
    environment = os.environ | {"RATERSEG_TOKEN": secret}
    server = subprocess.Popen(command("review", *arguments, "--port", port), stdout=subprocess.PIPE, env=environment)
    try:
        yield re.search(r"http://127\.0\.0\.1:\d+/\S+", server.stdout.readline().decode())[0]
    finally:
        server.kill()
        server.communicate()


@contextmanager
def tab(browser, **options):
    """A page that must throw no error, and fetch nothing from elsewhere."""
    context = browser.new_context(**{"viewport": {"width": 1280, "height": 720}} | options)
    page, complaints = context.new_page(), []
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda sent: sent.url.startswith(("http://127.0.0.1:", "data:")) or complaints.append(sent))
    page.set_default_timeout(PATIENCE)
    try:
        yield page
        assert (complaints, page.locator("img").count()) == ([], 0)
    finally:
        context.close()


def shows(page, name):
    expect(page.locator("#viewer")).to_have_attribute("data-image", name)


def ready(page):
    """Every key has had its turn, and the chosen contour is on show."""
    expect(page.locator('body:has(#viewer[aria-busy="false"]) #accept')).to_have_attribute("aria-disabled", "false")


def introduce(page, name="Ada"):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def sign_in(page, name):
    page.context.add_init_script(f"if (location.port) localStorage.person ??= {name!r}")


def drag(page, points):
    """With the mouse, through points of the image."""
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    first, *others = page.evaluate(ON_SCREEN, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point)
    page.mouse.up()


def square(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def saved(study, folder):
    """The first image's accepted mask, as `fuse` and `train` get it."""
    data = with_decisions(raterseg.load_dataset(study), folder)
    return data.read_masks(data.cases[0])[0]


def unpacked(content, folder):
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    return folder


def enclosed(paths):
    """The masks that outlines show."""
    centres, masks = np.argwhere(np.ones((48, 48)))[:, ::-1] + 0.5, np.zeros((2, 48 * 48), bool)
    for structure, path in paths.items():
        for ring in path.split("Z")[:-1]:
            masks[int(structure)] ^= Path(np.array(re.findall(r"([-\d.]+),([-\d.]+)", ring), float)).contains_points(
                centres
            )
    return masks.reshape(2, 48, 48)


def swept(points, radius, shape=(48, 48)):
    """The pixels whose centres lie within `radius` of a line, by plain geometry."""
    centres, inside = np.stack(np.indices(shape)[::-1], axis=-1) + 0.5, np.zeros(shape, bool)
    for start, end in zip(np.array(points), np.array([*points[1:], points[-1]]), strict=True):
        along = ((centres - start) @ (end - start) / max((end - start) @ (end - start), 1e-12)).clip(0, 1)
        inside |= np.linalg.norm(centres - start - along[..., None] * (end - start), axis=-1) <= radius
    return inside
