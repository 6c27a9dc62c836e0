"""Running a network over a stack larger than its input, by overlapping tiles."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from raterseg.core.arrays import Box, Shape
from raterseg.core.crops import Crop, box_around, box_shape, whole_box
from raterseg.inference.stacks import NOTHING, SparseStacks, Stacks, WholeStacks

TILES_AT_ONCE = 8
_VALUES_AT_ONCE = 1 << 23
_OVERLAP = 0.25
_MOST_WHOLE_VALUES = 1 << 26
_MANY_TILES = 64
_FOUND = -3.0
"""The logit of a probability of 5%."""
_MARGIN = 3

TileRunner = Callable[[Sequence[Box]], Tensor]
"""From some windows to their logits `[B, outputs, K, *input_shape]`."""


def windows(shape: Shape, tile: Shape, overlap: float = _OVERLAP) -> list[Box]:
    """They cover the shape, and are smaller than a tile only where it is."""
    return list(product(*(_spans(length, side, overlap) for length, side in zip(shape, tile, strict=True))))


def inputs_at_once(maps: int, tile: Shape) -> int:
    return min(max(_VALUES_AT_ONCE // (maps * math.prod(tile)), 1), TILES_AT_ONCE)


def tile_weight(tile: Shape) -> Tensor:
    return torch.einsum("d,h,w->dhw", *(torch.hann_window(side + 2, periodic=False)[1:-1] for side in tile))


def run_tiled(network: TileRunner, shape: Shape, tile: Shape, device: torch.device | str = "cpu") -> Stacks:
    """Blend the tiles into logits of the shape `[outputs, K, D, h, w]`, trusting each most at its centre.

    The tiles come on `device`, and the result is on the CPU.
    """
    weight, weights = tile_weight(tile).to(device), torch.zeros(shape[2:], device=device)
    is_whole = shape[2] == 1 or math.prod(shape) <= _MOST_WHOLE_VALUES
    total, pieces = torch.zeros(shape if is_whole else 0, device=device), []
    for window, logits in _tiles(network, shape, tile):
        weights[window] += (trust := weight[whole_box(box_shape(window))])
        if is_whole:
            _within(total, window).addcmul_(logits, trust)
        else:
            pieces += [(k, window, box, _within(logits[:, k], box).half()) for k, box in _found(logits).items()]
    if is_whole:
        return WholeStacks(total.div_(weights).cpu())
    blended: dict[int, list[tuple[Box, Tensor]]] = defaultdict(list)
    for structure, window, box, values in pieces:
        share = weight[box] / weights[place := _shifted(box, window)]
        blended[structure].append((place, values.copy_((values.float() - NOTHING) * share).cpu()))
    return SparseStacks(shape, blended)


def _tiles(network: TileRunner, shape: Shape, tile: Shape) -> Iterator[tuple[Box, Tensor]]:
    """A large volume is first searched with as few 3D tiles as cover it, and then refined where they find anything."""
    wanted = windows(shape[2:], tile)
    if tile[0] > 1 and len(wanted) > _MANY_TILES:
        is_near = np.zeros(len(wanted), bool)
        starts = np.array([[span.start for span in window] for window in wanted])
        for window, logits in _run(network, windows(shape[2:], tile, overlap=0), shape, tile):
            yield window, logits
            for box in _found(logits).values():
                first, last = np.array([[span.start, span.stop] for span in _shifted(box, window)]).T
                is_near |= ((starts < last) & (starts + tile > first)).all(axis=1)
        wanted = [wanted[index] for index in np.flatnonzero(is_near)]
    yield from _run(network, wanted, shape, tile)


def _run(network: TileRunner, wanted: list[Box], shape: Shape, tile: Shape) -> Iterator[tuple[Box, Tensor]]:
    count = inputs_at_once(math.prod(shape[:2]), tile)
    for start in range(0, len(wanted), count):
        part = wanted[start : start + count]
        for window, logits in zip(part, network(part).reshape(-1, *shape[:2], *tile), strict=True):
            yield window, _within(logits, whole_box(box_shape(window)))


def _found(logits: Tensor) -> dict[int, Box]:
    """By structure, the box of a tile around all that any output suspects."""
    is_found = (logits.amax(dim=0) > _FOUND).cpu()
    return {
        structure: box_around([Crop.of(is_found[structure].numpy()).tight()], logits.shape[2:], _MARGIN)
        for structure in is_found.flatten(1).any(dim=1).nonzero()[:, 0].tolist()
    }


def _within(maps: Tensor, box: Box) -> Tensor:
    slices, rows, columns = box
    return maps[..., slices, rows, columns]


def _shifted(box: Box, window: Box) -> Box:
    return tuple(slice(by.start + span.start, by.start + span.stop) for span, by in zip(box, window, strict=True))


def _spans(length: int, side: int, overlap: float) -> list[slice]:
    spare = max(length - side, 0)
    steps = math.ceil(spare / (side * (1 - overlap))) if side > 1 else spare
    starts = [round(step * spare / max(steps, 1)) for step in range(steps + 1)]
    return [slice(start, min(start + side, length)) for start in starts]
