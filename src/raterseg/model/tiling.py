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

Window = tuple[slice, slice]


def tile_batches(image: Tensor, tile: Shape) -> Iterator[tuple[list[Window], Tensor]]:
    """Tiles `[B, C, h, w]` that cover `image` `[C, H, W]`, with the place of each."""
    image = pad_to(image, tile)
    windows = list(product(_spans(image.shape[1], tile[0]), _spans(image.shape[2], tile[1])))
    for start in range(0, len(windows), TILES_AT_ONCE):
        part = windows[start : start + TILES_AT_ONCE]
        yield part, torch.stack([image[:, rows, columns] for rows, columns in part])


def run_tiled(network: Callable[[Tensor], Tensor], image: Tensor, tile: Shape) -> Tensor:
    """Blend the outputs `[B, ..., h, w]` of the tiles into `[..., H, W]`, trusting each most at its centre."""
    shape = max(image.shape[1], tile[0]), max(image.shape[2], tile[1])
    weight = torch.outer(*(torch.hann_window(side + 2, periodic=False)[1:-1] for side in tile))
    total, weights = torch.empty(0), torch.zeros(shape)
    for windows, tiles in tile_batches(image, tile):
        outputs = network(tiles)
        if not total.numel():
            total = torch.zeros(*outputs.shape[1:-2], *shape)
        for (rows, columns), output in zip(windows, outputs, strict=True):
            total[..., rows, columns] += weight * output
            weights[rows, columns] += weight
    return total.div_(weights)[..., : image.shape[1], : image.shape[2]]


def _spans(length: int, side: int) -> list[slice]:
    steps = math.ceil((length - side) / (side * (1 - _OVERLAP)))
    starts = [round(step * (length - side) / max(steps, 1)) for step in range(steps + 1)]
    return [slice(start, start + side) for start in starts]
