"""The review page in Chromium: how fast it is, and what a scripted user gains from it.

    python benchmarks/review_page.py speed MODEL DATA --images 5000
    python benchmarks/review_page.py style MODEL DATA --rater rater4
    python benchmarks/review_page.py stroke --side 4000

`speed` fills a folder with copies of DATA's images. In `style`, the user sees DATA's training images, and always
clicks the contour that is nearest to the rater's mask. `stroke` paints on a synthetic image with three raters.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import raterseg
from raterseg.data.cases import Case
from raterseg.metrics.overlap import dice

NEXT_IMAGE = """() => new Promise((done) => {
  const viewer = document.getElementById("viewer"), before = viewer.dataset.image, start = performance.now();
  const look = () => viewer.dataset.image === before ? requestAnimationFrame(look)
    : requestAnimationFrame(() => done(performance.now() - start));
  document.getElementById("next").click();
  look();
})"""
TIME_STROKES = """() => {
  window.seen = { painted: [], gaps: [], saved: [] };
  let frame;
  // A message that is posted in a frame's callback arrives once that frame has been painted.
  const afterPaint = (work) => requestAnimationFrame(() => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = work;
    port2.postMessage(0);
  });
  addEventListener("pointermove", ({ buttons }) => {
    const start = performance.now();
    if (buttons) afterPaint(() => seen.painted.push(performance.now() - start));
  }, true);
  addEventListener("pointerdown", () => {
    const tick = (now, before) => {
      if (before) seen.gaps.push(now - before);
      frame = requestAnimationFrame((next) => tick(next, now));
    };
    frame = requestAnimationFrame(tick);
  });
  addEventListener("pointerup", () => {
    cancelAnimationFrame(frame);
    const lifted = performance.now();
    const done = () => seen.saved.push(performance.now() - lifted);
    const look = () => (accept.ariaDisabled === "true" ? setTimeout(look, 5) : done());
    look();
  });
}"""
WATCH_INK = """() => {
  window.inked = [];
  addEventListener("pointermove", ({ buttons, clientX, clientY }) => {
    const { left, top } = ink.getBoundingClientRect();
    const isInked = () => ink.getContext("2d").getImageData(clientX - left, clientY - top, 1, 1).data[3] > 0;
    if (buttons && !isInked()) requestAnimationFrame(() => inked.push(isInked()));
  }, true);
}"""


@contextmanager
def opened(*arguments: object) -> Iterator[Page]:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = [sys.executable, "-m", "raterseg", "review", *arguments, "--port", "0"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
                page.wait_for_selector("#viewer[data-image]", timeout=120_000)
                print(f"The first image shows {time.perf_counter() - start:.1f} s after the command starts.")
                yield page
            finally:
                server.terminate()


@contextmanager
def reviewing(model: Path, cases: dict[str, Case]) -> Iterator[tuple[Page, Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        images, choices = Path(scratch, "images"), Path(scratch, "choices")
        images.mkdir()
        for name, case in cases.items():
            shutil.copy(case.source, images / f"{name}{case.source.suffix}")
        with opened(model, images, "-o", choices) as page:
            yield page, choices


def write_large(folder: Path, side: int) -> None:
    distance = np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    grain = np.random.default_rng(0).integers(0, 40, (side, side, 3), np.uint8)
    Image.fromarray(grain + (120 * (distance < 0.5)).astype(np.uint8)[..., None]).save(folder / "image.jpg")
    for rater, radius in enumerate((0.48, 0.5, 0.53)):
        labels = np.uint8(128) * (distance < radius) + np.uint8(127) * (distance < radius / 2)
        Image.fromarray(labels).save(folder / f"{rater}.png")
    (folder / "manifest.csv").write_text("image,mask,rater\n" + "".join(f"image.jpg,{n}.png,r{n}\n" for n in range(3)))
    (folder / "dataset.toml").write_text("[structures]\ndisc = [128, 255]\ncup = [255]\n")


def paint(page: Page, angles: Iterable[float], steps: int) -> None:
    """Rays out of the masks, each saved before the next."""
    box = page.locator("#viewer").bounding_box()
    centre = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    for angle in angles:
        reach, count = box["height"] / 2 * np.array([np.cos(angle), np.sin(angle)]), page.evaluate("seen.saved.length")
        page.mouse.move(*(centre + 0.45 * reach))
        page.mouse.down()
        page.mouse.move(*(centre + 0.95 * reach), steps=steps)
        page.mouse.up()
        page.wait_for_function(f"() => seen.saved.length > {count}", timeout=120_000)


def stroke(side: int) -> None:
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    with tempfile.TemporaryDirectory() as scratch:
        write_large(Path(scratch), side)
        with opened(scratch, "-o", Path(scratch, "review")) as page:
            expect(page.locator("#progress")).to_contain_text("decided", timeout=120_000)
            page.keyboard.press("b")
            page.wait_for_timeout(3000)
            page.evaluate(TIME_STROKES)
            paint(page, angles[::2], 40)
            seen = page.evaluate("seen")
            page.evaluate(WATCH_INK)  # apart from the timing, as reading a canvas back slows it
            paint(page, angles[1::2], 8)
            inked = page.evaluate("inked")
    what = {
        "painted": "From a move until its frame is painted",
        "gaps": "Between frames while drawing",
        "saved": "From lifting until saved and outlined",
    }
    for key, text in what.items():
        median, high = np.percentile(seen[key], [50, 95])
        print(f"{text}: median {median:.1f} ms, 95th percentile {high:.1f} ms, of {len(seen[key])}")
    print(f"Of {len(inked)} moves onto a blank pixel, {sum(inked)} had inked it in the very next frame.")
    if not (inked and all(inked)):
        raise SystemExit("A stroke did not show within a frame.")


def speed(model: Path, data: raterseg.Dataset, count: int) -> None:
    with reviewing(model, {f"{n:05}": case for n, case in enumerate(islice(cycle(data.cases), count))}) as (page, _):
        for pause in (1, 0):
            waits = []
            for _ in range(min(30, (count - 1) // 2)):
                time.sleep(pause)
                waits.append(page.evaluate(NEXT_IMAGE))
            figures = f"median {statistics.median(waits):.0f} ms, longest {max(waits):.0f} ms"
            print(f"Next image after {pause} s on each: {figures}. {page.inner_text('#progress')}")


def style(folder: Path, data: raterseg.Dataset, rater: str) -> None:
    model, cases = raterseg.load_model(folder), {str(n): case for n, case in enumerate(data.subset("train").cases)}
    with reviewing(folder, cases) as (page, choices):
        page.get_by_role("button", name="Find my style").click()
        for number in range(1, 6):
            expect(page.locator("#hint")).to_contain_text(f"Image {number} of 5", timeout=60_000)
            case = cases[page.get_attribute("#cards", "data-image")]
            drawn = data.read_masks(case)[[mask.rater for mask in case.annotations].index(rater)]
            contours = model.predict(case.source).variants
            nearest = max(contours, key=lambda key: sum(map(dice, contours[key], drawn)))
            page.locator(f'.card[data-variant="{nearest}"]').click()
        page.get_by_label("Save this style as").fill(rater)
        page.get_by_role("button", name="Save").click()
        page.wait_for_selector("#saved code")
        print(page.inner_text("#consistency"))
        for name, scores in raterseg.evaluate(raterseg.load_model(choices / "models" / rater), data).structures.items():
            row = next(row for row in scores.raters if row.rater == rater)
            print(f"{name}: Dice {row.dice:.3f} on the test split, against {row.consensus_dice:.3f} for the consensus")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "style", "stroke"])
    parser.add_argument("model", type=Path, nargs="?")
    parser.add_argument("data", type=raterseg.load_dataset, nargs="?")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--rater", default="rater4")
    parser.add_argument("--side", type=int, default=4000)
    arguments = parser.parse_args()
    if arguments.what == "stroke":
        stroke(arguments.side)
    elif arguments.data is None:
        parser.error(f"{arguments.what} needs MODEL and DATA")
    elif arguments.what == "speed":
        speed(arguments.model, arguments.data, arguments.images)
    else:
        style(arguments.model, arguments.data, arguments.rater)


if __name__ == "__main__":
    main()
