"""Write a data set of few whole brains with small, faint, synthetic lesions, outlined by three synthetic raters.

    python benchmarks/small_lesions.py BRATS DIR
    raterseg train DIR -o MODEL
    raterseg evaluate MODEL DIR -o REPORT

The brains are the six FLAIR volumes of `brats`, with pixels of 1 mm and slices of 4 mm. Four are for training. Their
real tumours stay, unmarked, as a trap. The lesions are about 1.3 times as bright as the brain, as in MS.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

import raterseg
from raterseg.io.formats import write_map
from raterseg.storage.tables import write_table

LESIONS = 25
REACH = 16
THICKNESS = 4
CUTS = {"wide": 0.42, "middle": 0.5, "tight": 0.58}
"""The share of a lesion's peak at which each rater draws."""


def smooth_noise(rng: np.random.Generator, sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.normal(size=(2 * REACH,) * 3), sigma)
    return noise / noise.std()


def thick(volume: np.ndarray) -> np.ndarray:
    return volume[: len(volume) // THICKNESS * THICKNESS].reshape(-1, THICKNESS, *volume.shape[1:]).mean(axis=1)


def with_lesions(brain: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """From a brain of 1 mm, with 0 around it."""
    usual = np.median(brain[brain > 0])
    places = np.argwhere(ndimage.minimum_filter(brain > 0, 15) & (np.abs(brain / usual - 1) < 0.1))
    places = places[((places >= REACH) & (places < np.array(brain.shape) - REACH)).all(axis=1)]
    image, seen = brain.copy(), {rater: np.zeros(brain.shape) for rater in CUTS}
    offsets = np.indices((2 * REACH,) * 3) - REACH
    for centre in rng.choice(places, LESIONS):
        box = tuple(slice(middle - REACH, middle + REACH) for middle in centre)
        radii = np.exp(rng.uniform(np.log(2), np.log(7))) * rng.uniform(0.75, 1.3, (3, 1, 1, 1))
        profile = 0.5 ** ((np.linalg.norm(offsets / radii, axis=0) * np.exp(0.12 * smooth_noise(rng, 2.5))) ** 3)
        image[box] += rng.uniform(0.2, 0.45) * usual * profile
        for rater, cut in CUTS.items():
            seen[rater][box] += profile * np.exp(0.12 * smooth_noise(rng, 2)) / cut
    image = thick(image)
    image += (image > 0) * rng.normal(0, 0.04 * usual, image.shape)
    return image.clip(0).astype(np.int16), {rater: (thick(each) > 1).astype(np.uint8) for rater, each in seen.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("brats")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, rows = np.random.default_rng(arguments.seed), []
    for index, item in enumerate(raterseg.load_dataset(arguments.brats)):
        axial = item.image.grid.slices(item.image.values, 0)[0].astype(np.float32)
        image, masks = with_lesions(ndimage.zoom(axial - axial.min(), 2, order=1), rng)
        grid = raterseg.Image.from_array(image, spacing=(THICKNESS, 1, 1)).grid
        file = write_map(arguments.folder / "images", item.name, image, grid)
        for rater, mask in masks.items():
            drawn = write_map(arguments.folder / rater, item.name, mask, grid)
            paths = (path.relative_to(arguments.folder).as_posix() for path in (file, drawn))
            rows.append((*paths, rater, "train" if index < 4 else "test"))
    write_table(arguments.folder / "manifest.csv", ("image", "mask", "rater", "split"), rows)


if __name__ == "__main__":
    main()
