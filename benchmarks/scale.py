"""Time and memory of whole commands as the images or the raters multiply. Each generated image has two masks.

    python benchmarks/scale.py

An epoch of `train` grows with the data, so each run has the same steps, and its set-up and its steps are timed apart.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
from measure import measure
from PIL import Image

from raterseg.data.synthetic import draw_case
from raterseg.storage.tables import write_table

SHAPES = 50


def write_files(folder: Path, count: int, size: int) -> None:
    """A few shapes, each image with its own noise."""
    rng = np.random.default_rng(0)
    shapes = [draw_case(rng, size) for _ in range(SHAPES)]
    for name in ("images", "tight", "loose"):
        (folder / name).mkdir()
    for index in range(count):
        image, masks = shapes[index % SHAPES]
        Image.fromarray(image ^ rng.integers(0, 4, image.shape, np.uint8)).save(
            folder / f"images/{index}.jpg", quality=90
        )
        for name in ("tight", "loose"):
            Image.fromarray(masks[name]).save(folder / f"{name}/{index}.png")


def write_manifest(folder: Path, count: int, raters: int) -> Path:
    rows = [
        (f"images/{index}.jpg", f"{name}/{index}.png", f"rater{(2 * index + turn) % raters}")
        for index in range(count)
        for turn, name in enumerate(("tight", "loose"))
    ]
    write_table(folder / f"{count}-{raters}.csv", ("image", "mask", "rater"), rows)
    return folder / f"{count}-{raters}.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[2000, 20000])
    parser.add_argument("--raters", type=int, nargs="+", default=[6, 30, 300])
    parser.add_argument("--size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--train-only", action="store_true")
    arguments = parser.parse_args()
    cases = [(arguments.images[0], raters) for raters in arguments.raters]
    cases += [(count, arguments.raters[0]) for count in arguments.images[1:]]
    print("| Images | Raters | train | A step, with validation | predict --as consensus |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, command = Path(scratch), [sys.executable, "-m", "raterseg"]
        write_files(folder, max(arguments.images), arguments.size)
        for count, raters in cases:
            manifest = write_manifest(folder, count, raters)
            model, flags = manifest.with_suffix(""), ["--steps", str(arguments.steps), "--size", str(arguments.size)]
            os.environ["RATERSEG_CACHE"] = f"{model}-cache"
            training = measure([*command, "train", str(manifest), "-o", str(model), "-q", *flags], quiet=True)
            log = json.loads((model / "training-log.json").read_text())["entries"]
            step = statistics.median((b["seconds"] - a["seconds"]) / (b["step"] - a["step"]) for a, b in pairwise(log))
            predicting = "-"
            if raters == arguments.raters[0] and not arguments.train_only:
                asked = ["predict", str(model), str(manifest), "-o", f"{model}-masks", "--as", "consensus", "-q"]
                predicting = measure([*command, *asked], quiet=True)
            print(f"| {count:,} | {raters} | {training} | {step:.2f} s | {predicting} |", flush=True)


if __name__ == "__main__":
    main()
