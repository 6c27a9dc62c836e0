"""Time `audit` and `fuse` on one image with more and more touching cells, and score the fusion against the truth.

    python benchmarks/many_objects.py [--objects 5000 20000] [--raters 4]

Each synthetic rater shifts the cells by up to a pixel, misses a tenth of them, and merges a twentieth with a neighbour.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

import raterseg
from raterseg.core.arrays import Array
from raterseg.storage.tables import write_table

_SIDE = 14


def true_cells(count: int, rng: np.random.Generator) -> Array:
    """Numbered row by row, so that the next number is a neighbour."""
    across = math.isqrt(count - 1) + 1
    places = np.indices((across, across)).reshape(2, -1)[:, :count] * _SIDE + rng.integers(3, _SIDE - 3, (2, count))
    seeds = np.zeros((across * _SIDE,) * 2, np.uint16)
    seeds[*places] = np.arange(1, count + 1)
    distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    return seeds[*nearest] * (distances < 0.55 * _SIDE)


def drawn(truth: Array, rng: np.random.Generator) -> Array:
    numbers, luck = np.arange(truth.max() + 1), rng.random(truth.max() + 1)
    numbers = np.where(luck < 0.1, 0, numbers - (luck > 0.95) * (numbers > 1))
    return np.roll(numbers[truth], rng.integers(-1, 2, 2), (0, 1)).astype(np.uint16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--objects", type=int, nargs="+", default=[5000, 20000])
    parser.add_argument("--raters", type=int, default=4)
    asked, rng = parser.parse_args(), np.random.default_rng(0)
    print("| Objects | `audit`, CPU s | `fuse`, CPU s | A rater's object F1 with the truth | The fusion's |")
    for count in asked.objects:
        with tempfile.TemporaryDirectory() as temporary:
            folder, truth = Path(temporary), true_cells(count, rng)
            maps = {f"rater-{number}": drawn(truth, rng) for number in range(asked.raters)}
            for name, pixels in {"image": (truth % 200).astype(np.uint8), **maps}.items():
                Image.fromarray(pixels).save(folder / f"{name}.png")
            rows = [["image.png", f"{name}.png", name] for name in maps]
            write_table(manifest := folder / "manifest.csv", ["image", "mask", "rater"], rows)
            audit, write_report, fuse = raterseg.audit_dataset, raterseg.write_report, raterseg.fuse  # imports them
            started = time.process_time()
            write_report(audit(manifest), folder / "audit")
            audited = time.process_time()
            fuse(manifest, folder / "fused")
            seconds = f"{audited - started:.1f} | {time.process_time() - audited:.1f}"
            results = maps["rater-0"], np.asarray(Image.open(folder / "fused/image.png"))
            scores = (f"{raterseg.measures.match_objects(each, truth).object_f1:.3f}" for each in results)
            print(f"| {count:,} | {seconds} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
