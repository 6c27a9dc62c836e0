"""Generated images with synthetic raters whose habits are known."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.grids import Grid
from raterseg.core.image import Image
from raterseg.data.manifest import MANIFEST_NAME
from raterseg.io.formats import write_map
from raterseg.storage.tables import write_table

Habit = Callable[[Floats, np.random.Generator], Floats]
"""From the angle of each pixel around the object, how far outside the true edge a rater draws, in image widths."""


def _waves(angle: Floats, rng: np.random.Generator, orders: range, height: float) -> Floats:
    waves = [rng.normal() * np.cos(order * angle + rng.uniform(0, 2 * np.pi)) for order in orders]
    return height * np.sum(waves, axis=0) / np.sqrt(len(orders))


HABITS: dict[str, Habit] = {
    "tight": lambda angle, rng: -0.04 + _waves(angle, rng, range(1, 4), 0.005),
    "loose": lambda angle, rng: 0.05 + _waves(angle, rng, range(1, 4), 0.005),
    "jagged": lambda angle, rng: 0.03 * np.sin(rng.integers(11, 15) * angle + rng.uniform(0, 2 * np.pi)),
    "careless": lambda angle, rng: rng.normal(0, 0.015) + _waves(angle, rng, range(1, 3), 0.04),
}


def draw_case(rng: np.random.Generator, size: int) -> tuple[Array, dict[str, Mask]]:
    """An RGB image of one blob with a soft edge, and each synthetic rater's mask of it."""
    rows, columns = np.mgrid[:size, :size] / size - rng.uniform(0.4, 0.6, (2, 1, 1))
    angle = np.arctan2(rows, columns)
    outside = np.hypot(rows, columns) - rng.uniform(0.17, 0.27) * (1 + _waves(angle, rng, range(2, 5), 0.1))
    blob = 1 / (1 + np.exp(outside / 0.015))
    texture = ndimage.gaussian_filter(rng.normal(size=(size, size)), size / 24)
    ground, ink = rng.uniform((190, 160, 140), (230, 190, 170)), rng.uniform((90, 55, 45), (140, 90, 80))
    image = ground + blob[..., None] * (ink - ground) + 9 * (texture / texture.std())[..., None]
    image += rng.normal(0, 4, image.shape)
    masks = {name: outside < habit(angle, rng) for name, habit in HABITS.items()}
    return image.clip(0, 255).astype(np.uint8), masks


_VOLUME = Image.from_array(np.zeros((24, 48, 48)), spacing=(2, 1, 1)).grid


def draw_volume(rng: np.random.Generator) -> tuple[Array, dict[str, Mask]]:
    """One blob with a soft edge in thick slices, and each synthetic rater's mask of it."""
    places = np.indices(_VOLUME.shape) / np.reshape(_VOLUME.shape, (3, 1, 1, 1)) - rng.uniform(0.42, 0.58, (3, 1, 1, 1))
    angle, distance = np.arctan2(*places[1:]), np.linalg.norm(places, axis=0)
    girth = np.hypot(*places[1:]) / (distance + 1e-6)  # so that the waves fade towards the poles
    outside = distance - rng.uniform(0.19, 0.28) * (1 + girth * _waves(angle, rng, range(2, 5), 0.1))
    texture = ndimage.gaussian_filter(rng.normal(size=_VOLUME.shape), (1, 2, 2))
    image = 300 + rng.uniform(150, 250) / (1 + np.exp(outside / 0.015)) + 20 * texture / texture.std()
    masks = {name: outside < habit(angle, rng) for name, habit in HABITS.items()}
    return (image + rng.normal(0, 10, image.shape)).astype(np.int16), masks


PLANTED = {1: ("whole",), 2: ("no-lobe", "no-rim"), 4: ("whole", "no-lobe", "no-rim", "core")}
"""Styles of `draw_lobed_case`, by their number."""


def draw_lobed_case(rng: np.random.Generator, size: int, styles: Sequence[str]) -> tuple[Array, list[Mask]]:
    """An image of a core with a rim and a lobe of about equal area, and a slightly shaky mask in each style."""
    rows, columns = np.mgrid[:size, :size] / size - rng.uniform(0.44, 0.56, (2, 1, 1))
    angle, radius, side = np.arctan2(rows, columns), rng.uniform(0.14, 0.19), rng.uniform(0, 2 * np.pi)
    core = np.hypot(rows, columns) - radius * (1 + _waves(angle, rng, range(2, 5), 0.06))
    lobe = np.hypot(rows - 1.3 * radius * np.sin(side), columns - 1.3 * radius * np.cos(side)) - 0.85 * radius
    rim = core - 0.3 * radius
    image = np.broadcast_to(rng.uniform(190, 230, 3), (size, size, 3))
    for outside, ink in ((rim, (170, 130, 120)), (lobe, (120, 130, 170)), (core, (90, 55, 45))):
        inside = 1 / (1 + np.exp(outside / 0.006))[..., None]
        image = image + inside * (rng.normal(ink, 8) - image)
    parts = {"whole": np.minimum(rim, lobe), "no-lobe": rim, "no-rim": np.minimum(core, lobe), "core": core}
    masks = [parts[style] < _waves(angle, rng, range(5), 0.008) for style in styles]
    return (image + rng.normal(0, 5, image.shape)).clip(0, 255).astype(np.uint8), masks


def write_synthetic_dataset(folder: Path, count: int, size: int, seed: int, volumes: bool = False) -> None:
    """Write images, masks and a manifest, with a 70/10/20 split. `size` is for pictures."""
    rng = np.random.default_rng(seed)
    rows = []
    for index in range(count):
        split = "train" if index < 0.7 * count else "val" if index < 0.8 * count else "test"
        image, masks = draw_volume(rng) if volumes else draw_case(rng, size)
        grid = _VOLUME if volumes else Grid.of_picture((size, size))
        image_file = write_map(folder / "images", f"{index:03}", image, grid)
        for rater, mask in masks.items():
            mask_file = write_map(folder / "masks" / rater, f"{index:03}", mask * np.uint8(255), grid)
            rows.append((*(file.relative_to(folder).as_posix() for file in (image_file, mask_file)), rater, split))
    write_table(folder / MANIFEST_NAME, ("image", "mask", "rater", "split"), rows)
