"""Generated cells that touch, with two synthetic raters who number them differently."""

import numpy as np
from scipy import ndimage

from raterseg.core.objects import renumbered
from tests.helpers import save, write_csv


def touching_cells(rng, side, radius=9):
    """A picture in which only a slightly darker rim parts neighbours, and its numbered map."""
    centres = []
    for point in rng.uniform(radius / 2, side - radius / 2, (side**2 // 200, 2)):
        if all(np.hypot(*(point - other)) > 1.5 * radius for other in centres):
            centres.append(point)
    offsets = np.indices((side, side))[None] - np.array(centres)[..., None, None]
    distances = np.hypot(offsets[:, 0], offsets[:, 1]) / rng.uniform(0.85 * radius, 1.2 * radius, (len(centres), 1, 1))
    nearest, depth = distances.argmin(axis=0), distances.min(axis=0)
    brightness = rng.uniform(140, 220, len(centres))[nearest] * (1 - 0.35 * depth**2) * (depth < 1)
    picture = ndimage.gaussian_filter(brightness, 0.8) + rng.normal(20, 8, (side, side))
    return picture.clip(0, 255).astype(np.uint8), renumbered((nearest + 1) * (depth < 1))


def write_touching_cells(folder, count, side, seed=0):
    rng, rows = np.random.default_rng(seed), [["image", "mask", "rater", "split"]]
    for index in range(count):
        picture, numbers = touching_cells(rng, side)
        save(folder / f"images/{index}.png", picture)
        split = "train" if index < 0.7 * count else "val" if index < 0.8 * count else "test"
        for number, rater in enumerate(("first", "second")):
            order = np.append(0, 1 + rng.permutation(numbers.max()))
            save(folder / f"masks/{index}-{number}.png", order[np.roll(numbers, number, 1)].astype(np.uint16))
            rows.append([f"images/{index}.png", f"masks/{index}-{number}.png", rater, split])
    write_csv(folder / "manifest.csv", rows)
    return folder
