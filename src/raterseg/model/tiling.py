"""Running a network over an image larger than its input, by overlapping tiles."""

import math
from collections.abc import Callable, Iterator
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.arrays import Shape

_OVERLAP = 0.25
TILES_AT_ONCE = 8

Window = tuple[int, slice, slice]


def tile_batches(images: Tensor, tile: Shape) -> Iterator[tuple[list[Window], Tensor]]:
    """Tiles `[B, C, h, w]` that cover `images` `[N, C, H, W]`, with the window of each."""
    images = pad_to(images, tile)
    windows = list(product(range(len(images)), _spans(images.shape[2], tile[0]), _spans(images.shape[3], tile[1])))
    for start in range(0, len(windows), TILES_AT_ONCE):
        part = windows[start : start + TILES_AT_ONCE]
        yield part, torch.stack([images[number, :, rows, columns] for number, rows, columns in part])


def run_tiled(network: Callable[[Tensor], Tensor], images: Tensor, tile: Shape) -> Tensor:
    """Blend the outputs `[B, ..., h, w]` of the tiles into `[N, ..., H, W]`, trusting each most at its centre."""
    height, width = images.shape[2:]
    shape = max(height, tile[0]), max(width, tile[1])
    weight = torch.outer(*(torch.hann_window(side + 2, periodic=False)[1:-1] for side in tile))
    total, weights = torch.empty(0), torch.zeros(shape)
    for windows, tiles in tile_batches(images, tile):
        outputs = network(tiles)
        if not total.numel():
            total = torch.zeros(len(images), *outputs.shape[1:-2], *shape)
        for (number, rows, columns), output in zip(windows, outputs, strict=True):
            total[number, ..., rows, columns] += weight * output
            if number == 0:
                weights[rows, columns] += weight
    return total.div_(weights)[..., :height, :width]


def pad_to(maps: Tensor, shape: Shape) -> Tensor:
    """Repeat the last row and column of `[..., H, W]` until it is at least `shape`."""
    rows, columns = max(shape[0] - maps.shape[-2], 0), max(shape[1] - maps.shape[-1], 0)
    return F.pad(maps, (0, columns, 0, rows), "replicate") if rows or columns else maps


def _spans(length: int, side: int) -> list[slice]:
    steps = math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = [round(step * (length - side) / max(steps, 1)) for step in range(steps + 1)]
    return [slice(start, start + side) for start in starts]
