"""Augmentation of a whole batch at once, on the batch's device."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.methods.batch import Batch, shares_of_judged
from raterseg.nn.losses import per_pixel
from raterseg.nn.transfers import sent

_LOG_STRETCH = 0.07
_LOG_CONTRAST = 0.3
_BRIGHTNESS = 0.4
_TINT = 0.15


class Reach(NamedTuple):
    """How far an image may be turned, zoomed, shifted and warped."""

    degrees: float
    log_zoom: float
    shift: float
    warp: float


IN_2D, IN_3D = Reach(25, 0.2, 0.12, 0), Reach(20, 0.15, 0.08, 0.08)
"""Volumes come in one pose, but a network from random weights soon learns their shapes by heart unless they warp."""


@dataclass(frozen=True)
class Augmentation:
    """Moves each standardised image and all its masks alike, and varies its contrast, brightness and tint."""

    mirrored: tuple[bool, ...]
    """For each spatial axis, whether it may be flipped."""
    pivots: tuple[int, ...] = (0,)
    """The axes that a volume may turn about. A batch takes one, as sampling in two axes is several times quicker."""
    may_ignore: bool = True
    """Whether a mask may have ignored pixels. Looking for them waits for a GPU."""

    def __call__(self, batch: Batch) -> Batch:
        move = _moved if batch.images.ndim == 4 else self._moved_in_3d
        # A NaN would spread to its neighbours, and wipe out a single drawn slice.
        if self.may_ignore and (ignored := batch.masks.isnan()).any():
            both = torch.cat([batch.masks.nan_to_num(), (~ignored).float()], dim=1)
            images, both = move(batch.images, both, batch.image_index, self.mirrored)
            masks = shares_of_judged(*both.chunk(2, dim=1))
        else:
            images, masks = move(batch.images, batch.masks, batch.image_index, self.mirrored)
        per_image, per_channel = (len(images), 1), images.shape[:2]
        gain = (_uniform(images, per_image, _LOG_CONTRAST) + _uniform(images, per_channel, _TINT / 2)).exp()
        offset = _uniform(images, per_image, _BRIGHTNESS) + _uniform(images, per_channel, _TINT)
        return replace(batch, images=images * per_pixel(gain, images) + per_pixel(offset, images), masks=masks)

    def _moved_in_3d(
        self, images: Tensor, masks: Tensor, image_index: Tensor, mirrored: tuple[bool, ...]
    ) -> tuple[Tensor, Tensor]:
        pivot = self.pivots[int(torch.randint(len(self.pivots), ()))]
        stacks = [maps.movedim(2 + pivot, 2) for maps in (images, masks)]
        if mirrored[pivot] and torch.rand(()) < 0.5:
            stacks = [stack.flip(2) for stack in stacks]
        others = mirrored[:pivot] + mirrored[pivot + 1 :]
        moved = _moved(stacks[0].flatten(1, 2), stacks[1].flatten(1, 2), image_index, others, IN_3D)
        images, masks = (
            maps.view(stack.shape).movedim(2, 2 + pivot).contiguous() for maps, stack in zip(moved, stacks, strict=True)
        )
        return images, masks


def _moved(
    images: Tensor, masks: Tensor, image_index: Tensor, mirrored: tuple[bool, ...], reach: Reach = IN_2D
) -> tuple[Tensor, Tensor]:
    grid = F.affine_grid(_random_affines(images, mirrored, reach), list(images.shape), align_corners=False)
    if reach.warp:
        warp = F.interpolate(_uniform(images, (len(images), 2, 5, 5), reach.warp), images.shape[2:], mode="bicubic")
        grid = grid + warp.movedim(1, -1)
    # Reflected, so that what enters at the border is as well labelled as the rest.
    return (
        F.grid_sample(images, grid, padding_mode="reflection", align_corners=False),
        F.grid_sample(masks, grid[image_index], padding_mode="reflection", align_corners=False),
    )


def _random_affines(images: Tensor, mirrored: tuple[bool, ...], reach: Reach) -> Tensor:
    """Affine maps `[B, 2, 3]`."""
    count, _, rows, columns = images.shape
    angle = _uniform(images, (count,), math.radians(reach.degrees))
    scale = (_uniform(images, (count, 1), reach.log_zoom) + _uniform(images, (count, 2), _LOG_STRETCH)).exp()
    if any(mirrored):
        allowed = sent(torch.tensor(mirrored[::-1]), images.device)  # the grid has the columns first
        scale = torch.where((_uniform(images, (count, 2), 1) < 0) & allowed, -scale, scale)
    # The grid runs from -1 to 1 along both sides, so a true rotation needs the aspect ratio.
    cos, sin = angle.cos(), angle.sin()
    rotation = torch.stack([cos, -sin * rows / columns, sin * columns / rows, cos], dim=1)
    return torch.cat([rotation.view(count, 2, 2) * scale[:, None], _uniform(images, (count, 2, 1), reach.shift)], dim=2)


def _uniform(like: Tensor, shape: tuple[int, ...], limit: float) -> Tensor:
    return like.new_empty(shape).uniform_(-limit, limit)
