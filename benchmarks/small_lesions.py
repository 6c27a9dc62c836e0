"""Write a data set of few whole brains with small synthetic lesions, outlined by three synthetic raters.

    python benchmarks/small_lesions.py BRATS DIR
    raterseg train DIR -o MODEL
    raterseg evaluate MODEL DIR -o REPORT

The brains are the six FLAIR volumes of `brats`, enlarged to 1 mm. Four are for training and validation. Their real
tumours stay, unmarked, as a trap. The lesions have 10 to 1,000 voxels, and faint ones are overlooked by some raters.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

import raterseg
from raterseg.io.formats import write_map
from raterseg.storage.tables import write_table

LESIONS = 25
REACH = 12
CUTS = {"wide": 0.4, "middle": 0.5, "tight": 0.6}
"""The share of a lesion's peak at which each rater draws."""


def smooth_noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.normal(size=(2 * REACH,) * 3), sigma)
    return noise / noise.std()


def with_lesions(brain: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    inside = np.abs(brain - brain[0, 0, 0]) > 1
    usual, spread = np.median(brain[inside]), brain[inside].std()
    places = np.argwhere(ndimage.minimum_filter(inside, 15) & (np.abs(brain - usual) < 0.5 * spread))
    places = places[((places >= REACH) & (places < np.array(brain.shape) - REACH)).all(axis=1)]
    image, masks = brain.copy(), {rater: np.zeros(brain.shape, np.uint8) for rater in CUTS}
    offsets = np.indices((2 * REACH,) * 3) - REACH
    for centre in rng.choice(places, LESIONS):
        box = tuple(slice(middle - REACH, middle + REACH) for middle in centre)
        radii = np.exp(rng.uniform(np.log(1.5), np.log(5))) * rng.uniform(0.75, 1.3, (3, 1, 1, 1))
        profile = 0.5 ** ((np.linalg.norm(offsets / radii, axis=0) * np.exp(0.12 * smooth_noise(rng, 2.5))) ** 3)
        contrast = rng.uniform(0.6, 2.0)
        image[box] += contrast * spread * profile
        for rater, cut in CUTS.items():
            if contrast > rng.uniform(0.4, 1.0):
                masks[rater][box] |= profile > (cut + 0.1 * smooth_noise(rng, 2)).clip(0.1)
    return (image + inside * rng.normal(0, 0.15 * spread, image.shape)).astype(np.int16), masks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("brats")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    rng, rows = np.random.default_rng(0), []
    for index, item in enumerate(raterseg.load_dataset(arguments.brats)):
        image, masks = with_lesions(ndimage.zoom(item.image.values[0].astype(np.float32), 2, order=1), rng)
        grid = raterseg.Image.from_array(image, spacing=(1, 1, 1)).grid
        file = write_map(arguments.folder / "images", item.name, image - image.min(), grid)
        for rater, mask in masks.items():
            drawn = write_map(arguments.folder / rater, item.name, mask, grid)
            paths = (path.relative_to(arguments.folder).as_posix() for path in (file, drawn))
            rows.append((*paths, rater, "train" if index < 4 else "test"))
    write_table(arguments.folder / "manifest.csv", ("image", "mask", "rater", "split"), rows)


if __name__ == "__main__":
    main()
