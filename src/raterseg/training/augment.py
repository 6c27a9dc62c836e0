"""Augmentation of a whole batch at once, on the batch's device."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from raterseg.methods.batch import Batch

_ROTATION = math.radians(25)
_LOG_ZOOM = 0.2
_LOG_STRETCH = 0.07
_SHIFT = 0.12
_LOG_CONTRAST = 0.3
_BRIGHTNESS = 0.4
_TINT = 0.15


def augment(batch: Batch, flips: bool) -> Batch:
    """Move each standardised image and all its masks alike, and vary its contrast, brightness and tint."""
    images = batch.images
    grid = F.affine_grid(_random_affines(images, flips), list(images.shape), align_corners=False)
    # Reflected, so that what enters at the border is as well labelled as the rest.
    images = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    masks = F.grid_sample(batch.masks, grid[batch.image_index], padding_mode="reflection", align_corners=False)

    per_image, per_channel = (len(images), 1, 1, 1), (*images.shape[:2], 1, 1)
    gain = (_uniform(images, per_image, _LOG_CONTRAST) + _uniform(images, per_channel, _TINT / 2)).exp()
    offset = _uniform(images, per_image, _BRIGHTNESS) + _uniform(images, per_channel, _TINT)
    return replace(batch, images=images * gain + offset, masks=masks)


def _random_affines(images: Tensor, flips: bool) -> Tensor:
    """Affine maps `[B, 2, 3]`."""
    count, _, rows, columns = images.shape
    angle = _uniform(images, (count,), _ROTATION)
    scale = (_uniform(images, (count, 1), _LOG_ZOOM) + _uniform(images, (count, 2), _LOG_STRETCH)).exp()
    if flips:
        scale = torch.where(_uniform(images, (count, 2), 1) < 0, -scale, scale)
    # The grid runs from -1 to 1 along both sides, so a true rotation needs the aspect ratio.
    cos, sin = angle.cos(), angle.sin()
    rotation = torch.stack([cos, -sin * rows / columns, sin * columns / rows, cos], dim=1)
    return torch.cat([rotation.view(count, 2, 2) * scale[:, None], _uniform(images, (count, 2, 1), _SHIFT)], dim=2)


def _uniform(like: Tensor, shape: tuple[int, ...], limit: float) -> Tensor:
    return like.new_empty(shape).uniform_(-limit, limit)
