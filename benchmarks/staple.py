"""Time per-image STAPLE beside SimpleITK's on generated volumes, and compare the results.

python benchmarks/staple.py
"""

import argparse
import statistics
import time

import numpy as np
import SimpleITK

from raterseg.core.arrays import Mask
from raterseg.fusion.staple import staple


def ellipsoids(raters: int, shape: list[int]) -> Mask:
    """The same organ, about an eighth of the volume, with each rater's own centre and radii."""
    rng = np.random.default_rng(0)
    axes = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape))
    return np.stack(
        [sum(((axis - rng.normal(0, 0.02)) / rng.normal(0.6, 0.03)) ** 2 for axis in axes) < 1 for _ in range(raters)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--raters", type=int, default=6)
    parser.add_argument("--shape", type=int, nargs=3, default=[128, 512, 512])
    arguments = parser.parse_args()
    masks = ellipsoids(arguments.raters, arguments.shape)
    images = [SimpleITK.GetImageFromArray(mask.astype(np.uint8)) for mask in masks]
    ours, theirs = [], []
    for _ in range(3):
        start = time.perf_counter()
        fused = staple(masks)
        middle = time.perf_counter()
        reference = SimpleITK.STAPLE(images, 1.0, 1.0)
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
    mine, other = statistics.median(ours), statistics.median(theirs)
    print(f"raterseg {mine:.3f} s, SimpleITK {other:.2f} s: {other / mine:.0f} times faster (medians of 3)")
    print(f"Largest difference: {np.abs(fused - SimpleITK.GetArrayViewFromImage(reference)).max():.1e}")


if __name__ == "__main__":
    main()
