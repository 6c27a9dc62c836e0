"""The review page in Chromium: how fast it is, and what a scripted user gains from it.

    python benchmarks/review_page.py speed MODEL DATA --images 5000
    python benchmarks/review_page.py style MODEL DATA --rater rater4

`speed` fills a folder with copies of DATA's images. In `style`, the user sees DATA's training images, and always
clicks the contour that is nearest to the rater's mask.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

import raterseg
from raterseg.data.dataset import Case
from raterseg.metrics.overlap import dice

NEXT_IMAGE = """() => new Promise((done) => {
  const viewer = document.getElementById("viewer"), before = viewer.dataset.image, start = performance.now();
  const look = () => viewer.dataset.image === before ? requestAnimationFrame(look)
    : requestAnimationFrame(() => done(performance.now() - start));
  document.getElementById("next").click();
  look();
})"""


@contextmanager
def reviewing(model: Path, cases: dict[str, Case]) -> Iterator[tuple[Page, Path]]:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        images, choices = Path(scratch, "images"), Path(scratch, "choices")
        images.mkdir()
        for name, case in cases.items():
            shutil.copy(case.source, images / f"{name}{case.source.suffix}")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = [sys.executable, "-m", "raterseg", "review", model, images, "-o", choices, "--port", "0"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
                page.wait_for_selector("#viewer[data-image]")
                print(f"The first image shows {time.perf_counter() - start:.1f} s after the command starts.")
                yield page, choices
            finally:
                server.terminate()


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
            page.locator(".card", has_text=max(contours, key=lambda own: sum(map(dice, contours[own], drawn)))).click()
        page.get_by_label("Save this style as").fill(rater)
        page.get_by_role("button", name="Save").click()
        page.wait_for_selector("#saved code")
        print(page.inner_text("#consistency"))
        for name, scores in raterseg.evaluate(raterseg.load_model(choices / "models" / rater), data).structures.items():
            own = next(own for own in scores.raters if own.rater == rater)
            print(f"{name}: Dice {own.dice:.3f} on the test split, against {own.consensus_dice:.3f} for the consensus")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "style"])
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=raterseg.load_dataset)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--rater", default="rater4")
    arguments = parser.parse_args()
    if arguments.what == "speed":
        speed(arguments.model, arguments.data, arguments.images)
    else:
        style(arguments.model, arguments.data, arguments.rater)


if __name__ == "__main__":
    main()
