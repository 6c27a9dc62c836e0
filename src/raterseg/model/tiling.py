"""Running a network over an image larger than its input, by overlapping tiles."""

import math
from collections.abc import Callable, Iterator
from itertools import product

import torch
from torch import Tensor

from raterseg.arrays import Shape
from raterseg.model.preprocessing import pad_to

_OVERLAP = 0.25
TILES_AT_ONCE = 8

Place = tuple[int, slice, slice]


def tile_batches(images: Tensor, tile: Shape) -> Iterator[tuple[list[Place], Tensor]]:
    """Tiles `[B, C, h, w]` that cover `images` `[N, C, H, W]`, with the place of each."""
    images = pad_to(images, tile)
    places = list(product(range(len(images)), _spans(images.shape[2], tile[0]), _spans(images.shape[3], tile[1])))
    for start in range(0, len(places), TILES_AT_ONCE):
        part = places[start : start + TILES_AT_ONCE]
        yield part, torch.stack([images[number, :, rows, columns] for number, rows, columns in part])


def run_tiled(network: Callable[[Tensor], Tensor], images: Tensor, tile: Shape) -> Tensor:
    """Blend the outputs `[B, ..., h, w]` of the tiles into `[N, ..., H, W]`, trusting each most at its centre."""
    height, width = images.shape[2:]
    shape = max(height, tile[0]), max(width, tile[1])
    weight = torch.outer(*(torch.hann_window(side + 2, periodic=False)[1:-1] for side in tile))
    total, weights = torch.empty(0), torch.zeros(shape)
    for places, tiles in tile_batches(images, tile):
        outputs = network(tiles)
        if not total.numel():
            total = torch.zeros(len(images), *outputs.shape[1:-2], *shape)
        for (number, rows, columns), output in zip(places, outputs, strict=True):
            total[number, ..., rows, columns] += weight * output
            if number == 0:
                weights[rows, columns] += weight
    return total.div_(weights)[..., :height, :width]


def _spans(length: int, side: int) -> list[slice]:
    steps = math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = [round(step * (length - side) / max(steps, 1)) for step in range(steps + 1)]
    return [slice(start, start + side) for start in starts]
