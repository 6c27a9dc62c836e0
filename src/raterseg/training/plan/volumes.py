"""The plan for volumes: slices or 3D, and for 3D the spacing, the patch and the network."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raterseg.core.arrays import Floats, Mask, Shape
from raterseg.core.errors import RatersegError, argument, warn
from raterseg.data.dataset import Dataset
from raterseg.methods.base import Method, Recipe
from raterseg.model.preprocessor import Preprocessor
from raterseg.model.settings import Settings
from raterseg.nn.unet import NetworkSpec
from raterseg.nn.volume_encoder import VOLUME_ENCODER, Level
from raterseg.training.plan.drawings import Drawings
from raterseg.training.plan.preprocessing import first_that_keeps

_SCALES = (0.125, 0.25, 0.35, 0.5, 0.7, 1.0)
_FEWEST_SLICES = 16
_THICKEST = 5
"""Slices that are this many pixels apart have little in common."""
LEAST_BUDGET = {"minutes": 1.5, "steps": 1000, "epochs": 30}
_THICK = 1.5
_STEP = 8
_FEW_PATCHES = 4
"""A volume of more patches is cut into smaller ones, and a batch holds more. Two would be so unlike each other that
batch normalisation hid what is in them."""
_MANY_VOLUMES = 40
_LONG_MINUTES, _LONG_STEPS = 45, 50_000


class _Size(NamedTuple):
    voxels: int
    """Of a patch, at most."""
    encoder: tuple[int, ...]
    decoder: tuple[int, ...]
    blocks: tuple[int, ...]


_SMALL = _Size(52_000, (16, 32, 64, 96), (16, 32, 48, 64), (1, 1, 1, 1))
_MEDIUM = _Size(270_000, (32, 64, 96, 128), (24, 48, 64, 96), (1, 1, 2, 2))
_LARGE = _Size(900_000, (48, 96, 160, 256, 320), (32, 64, 128, 192, 256), (1, 2, 2, 2, 2))


def choose_dimensions(
    data: Dataset, base: Preprocessor, settings: Settings, name: str, method: type[Method], begun: int | None
) -> tuple[int, str]:
    """Of the network, with the reason. `begun` are those of the run that is resumed."""
    asked, flag = settings.dimensions, argument("dimensions", settings.dimensions)
    encoders = [key for key in ("encoder", "encoder_weights") if getattr(settings, key) not in (None, VOLUME_ENCODER)]
    if not base.spacing:
        if asked == 3:
            raise RatersegError(f"{data.origin}: holds 2D pictures, and {flag} is for volumes. Drop it.")
        return 2, ""
    if not method.works_in_3d:
        if asked == 3:
            warn(f"{name} has no 3D network, so it trains slice by slice.")
        return 2, f"{name} has no 3D network"
    if asked == 3 and encoders:
        raise RatersegError(f"{argument(encoders[0])} is for 2D networks, and {flag} has its own encoder. Drop one.")
    if asked or begun:
        return asked or begun or 2, "as asked" if asked else "as the run began"
    if for_2d := [*encoders, *(key for key in ("size", "patches") if getattr(settings, key) is not None)]:
        return 2, f"{argument(for_2d[0])} was given without {argument('dimensions', 3)}"
    slices = np.median([case.grid.slice_shape(base.plane)[0] for case in data.cases])
    thickness = base.spacing[0] / min(base.spacing[1:])
    if slices < _FEWEST_SLICES:
        return 2, f"the volumes have only about {slices:.0f} slices"
    if thickness > _THICKEST and slices < 2 * _FEWEST_SLICES:
        return 2, f"the volumes have about {slices:.0f} slices, which lie {thickness:.0f} pixels apart"
    if settings.pretrained and any((getattr(settings, key) or least) < least for key, least in LEAST_BUDGET.items()):
        return 2, "on so short a budget a pretrained 2D encoder learns more"
    return 3, f"the volumes have about {slices:.0f} slices, {base.spacing[0]:.3g} mm apart, and the budget suffices"


def for_a_3d_network(
    base: Preprocessor, drawings: Drawings, data: Dataset, settings: Settings, accelerated: bool
) -> tuple[Preprocessor, NetworkSpec]:
    """The coarsest spacing that keeps the structures, and as much of a typical volume as a step can afford."""
    assert base.spacing
    is_long = (settings.minutes or 0) >= _LONG_MINUTES or (settings.steps or 0) >= _LONG_STEPS
    size, spacing = _LARGE if accelerated else _MEDIUM if is_long else _SMALL, base.spacing

    def scaled(scale: float) -> Preprocessor:
        distance = max(spacing[0], min(spacing[1:]) / scale)
        return replace(base, neighbours=0, input_shape=(_STEP,) * 3, patch_scale=scale, slice_distance=distance)

    def typical(candidate: Preprocessor) -> Floats:
        return np.median([candidate.working_shape(case.grid) for case in data.cases], axis=0)

    def fits(candidate: Preprocessor) -> bool:
        shape = typical(candidate)
        return bool(shape.max() <= settings.size if settings.size else shape.prod() <= size.voxels)

    candidates = list(map(scaled, _SCALES))
    # Once a volume fits in a patch, shrinking it further gains no context.
    finest_whole = max((index for index, each in enumerate(candidates) if fits(each)), default=0)
    allowed = candidates[finest_whole : finest_whole + 1 if settings.patches is False else None]
    chosen = first_that_keeps(drawings, allowed)
    voxels = size.voxels if typical(chosen).prod() <= _FEW_PATCHES * size.voxels else size.voxels // 2
    patch = _patch(typical(chosen), np.array(chosen.working_spacing), voxels, settings.size)
    return replace(chosen, input_shape=patch), _network(patch, np.array(chosen.working_spacing), size, base.channels)


def recipe_in_3d(recipe: Recipe, settings: Settings, data: Dataset, preprocessor: Preprocessor) -> Recipe:
    """Few patches and many steps. Nothing is pretrained, so the rate and the weight decay are higher.

    Anatomy is never upside down, so flips only slow the learning unless the volumes are few.
    """
    voxels = np.median([math.prod(preprocessor.working_shape(case.grid)) for case in data.cases])
    batch_size = 2 if voxels <= _FEW_PATCHES * math.prod(preprocessor.input_shape) else 6
    is_plenty = recipe.augment == "full" and not settings.augment and len(data) >= _MANY_VOLUMES
    return replace(
        recipe,
        batch_size=settings.batch_size or batch_size,
        lr=settings.learning_rate or 2 * recipe.lr,
        muon_lr=0.0,
        weight_decay=5 * recipe.weight_decay,
        augment="no-flips" if is_plenty else recipe.augment,
    )


def pivots(preprocessor: Preprocessor) -> tuple[int, ...]:
    """Thick slices turn only within themselves."""
    return (0, 1, 2) if preprocessor.slice_distance and _is_fine(np.array(preprocessor.working_spacing)).all() else (0,)


def _patch(shape: Floats, spacing: Floats, voxels: int, longest: int | None) -> Shape:
    sides = np.maximum(np.rint(shape / _STEP), 1).astype(int) * _STEP
    if longest:
        return tuple(np.minimum(sides, longest).tolist())
    while sides.prod() > voxels:
        sides[np.argmax(sides * spacing * (sides > _STEP))] -= _STEP
    return tuple(sides.tolist())


def _network(patch: Shape, spacing: Floats, size: _Size, channels: int) -> NetworkSpec:
    """An axis is halved once it is about as fine as the finest, so the coarse levels are about cubic."""
    sides, levels = np.array(patch), []
    for width, blocks in zip(size.encoder, size.blocks, strict=True):
        strides = np.where(_is_fine(spacing) & (sides % 2 == 0) & (sides >= 4), 2, 1)
        sides, spacing = sides // strides, spacing * strides
        kernel = np.where(spacing <= 2 * spacing.min(), 3, 1)
        levels.append(Level(tuple(strides.tolist()), tuple(kernel.tolist()), width, blocks))
    strides_in_slices = tuple(2 ** (number + 1) for number in range(len(levels)))
    return NetworkSpec(3, channels, VOLUME_ENCODER, strides_in_slices, size.decoder, levels=tuple(levels))


def _is_fine(spacing: Floats) -> Mask:
    return spacing < _THICK * spacing.min()
