"""Small inputs that many tests share."""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy import ndimage

import raterseg

TINY = {"encoder": "test_resnet", "pretrained": False, "size": 64, "patches": False, "verbose": False}
"""Arguments of `train` for a network that takes a step in a few hundredths of a second."""
TINY_FLAGS = ("--encoder", "test_resnet", "--no-pretrained", "--size", "64", "--no-patches")
NESTED = "[structures]\ndisc = [128, 255]\ncup = [255]\n"


def disc(radius=10, centre=None, shape=(48, 48)):
    rows, columns = np.indices(shape)
    row, column = centre or (shape[0] // 2, shape[1] // 2)
    return np.hypot(rows - row, columns - column) < radius


def blobs(rng, count, shape=(40, 56)):
    """Irregular masks that resemble each other."""
    common = ndimage.gaussian_filter(rng.normal(size=shape), 4)
    return np.stack([common + 0.5 * ndimage.gaussian_filter(rng.normal(size=shape), 3) > 0.02 for _ in range(count)])


def grey(mask):
    return mask * np.uint8(255)


def noise(seed=0, shape=(48, 48)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save(path: Path, picture, **options) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)
    return path


def pixels(path: Path):
    with Image.open(path) as picture:
        return np.asarray(picture)


def write_csv(path: Path, rows) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path: Path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_study(folder: Path, cases, config="", **columns) -> Path:
    """A data set from a dict of rater to mask per image. Each further column has a value per image."""
    rows = [["image", "mask", "rater", *columns]]
    for index, masks in enumerate(cases):
        shape = next(iter(masks.values())).shape[:2]
        save(folder / f"images/{index}.png", noise(index, shape))
        for number, (rater, mask) in enumerate(masks.items()):
            save(folder / f"masks/{index}-{number}.png", grey(mask) if mask.dtype == bool else mask)
            extra = [values[index] for values in columns.values()]
            rows.append([f"images/{index}.png", f"masks/{index}-{number}.png", rater, *extra])
    write_csv(folder / "manifest.csv", rows)
    if config:
        (folder / "dataset.toml").write_text(config)
    return folder


def weights(model):
    return torch.cat([tensor.flatten().float() for tensor in model.network.state_dict().values()])


def contents(folder: Path):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def command(*arguments):
    return [sys.executable, "-m", "raterseg", *map(str, arguments)]


def load_masks(folder: Path, names, config="", shape=(48, 48)):
    """The data set of one image with these mask files, and its masks `[N, K, H, W]`."""
    save(folder / "image.png", noise(0, shape))
    write_csv(folder / "manifest.csv", [["image", "mask"], *(["image.png", name] for name in names)])
    if config:
        (folder / "dataset.toml").write_text(config)
    data = raterseg.load_dataset(folder)
    return data, data.read_masks(data.cases[0])


def cells(count, seed=0, shape=(64, 64)):
    """A numbered map of touching cells, whose numbers are in no order."""
    rng = np.random.default_rng(seed)
    seeds = np.zeros(shape, np.uint16)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    distances, nearest = ndimage.distance_transform_edt(seeds == 0, return_indices=True)
    return seeds[tuple(nearest)] * (distances < 0.6 * (seeds.size / count) ** (1 / len(shape)))


def tiles(rows=5, columns=8, side=8):
    """A numbered map of touching squares, with a margin."""
    numbers = np.arange(1, rows * columns + 1, dtype=np.uint16).reshape(rows, columns)
    return np.pad(numbers.repeat(side, 0).repeat(side, 1), 4)


def shuffled(numbers, seed):
    """The same objects under other numbers."""
    present = np.unique(numbers[numbers > 0])
    table = np.zeros(numbers.max() + 1, numbers.dtype)
    table[present] = np.random.default_rng(seed).permutation(len(present)) + 1
    return table[numbers]


def merged(numbers, pairs):
    """With objects 1 and 2 as one, 3 and 4 as one, and so on."""
    return np.where((numbers > 0) & (numbers <= 2 * pairs), numbers + numbers % 2, numbers)
