"""Time `raterseg audit` where every one of many synthetic raters draws every image.

python benchmarks/audit_raters.py --raters 30 100
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import measure

from raterseg.io.pictures.files import write_png
from raterseg.storage.tables import write_table


def write_study(folder: Path, images: int, raters: int, size: int = 128) -> None:
    rng, rows = np.random.default_rng(0), []
    down, across = np.indices((size, size)) / size - 0.5
    angle, radius = np.arctan2(down, across), np.hypot(down, across)
    for image in range(images):
        edge = 0.28 + 0.04 * np.sin(3 * angle + image)
        write_png(
            folder / f"images/{image}.png",
            (radius < edge) * np.uint8(128) + rng.integers(99, size=edge.shape, dtype=np.uint8),
        )
        for rater in range(raters):
            wobble = rng.normal(0, 0.015) + 0.015 * np.sin(rng.integers(2, 7) * angle + rng.uniform(0, 7))
            write_png(folder / f"masks/{rater}/{image}.png", (radius < edge + wobble) * np.uint8(255))
            rows.append([f"images/{image}.png", f"masks/{rater}/{image}.png", f"rater-{rater}"])
    write_table(folder / "manifest.csv", ["image", "mask", "rater"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--raters", type=int, nargs="+", default=[30, 100])
    parser.add_argument("--images", type=int, default=20)
    arguments = parser.parse_args()
    for raters in arguments.raters:
        with tempfile.TemporaryDirectory() as folder:
            write_study(Path(folder, "study"), arguments.images, raters)
            command = [sys.executable, "-m", "raterseg", "audit", f"{folder}/study", "-o", f"{folder}/audit"]
            print(f"{raters} raters, {raters * (raters - 1) // 2:,} pairs an image: {measure(command, quiet=True)}")


if __name__ == "__main__":
    main()
