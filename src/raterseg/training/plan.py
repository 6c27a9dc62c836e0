"""The plan of a run: the user's settings, completed from the recipe, the data and the machine."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import torch

from raterseg.data.dataset import Dataset
from raterseg.data.masks import size_text
from raterseg.data.splits import SPLITS, with_splits
from raterseg.errors import RatersegError, counted, some, unknown, warn
from raterseg.methods.base import Recipe, VariantKind
from raterseg.methods.options import parse_options
from raterseg.methods.registry import default_method, find_method, methods_without_names
from raterseg.model.device import choose_device
from raterseg.model.preprocessing import Geometry
from raterseg.model.slicing import CONTEXT
from raterseg.nn.encoder import EncoderChoice
from raterseg.training.budget import Budget
from raterseg.training.geometry import choose_geometry
from raterseg.training.settings import Settings

_DEFAULT_STYLES = 3
_DEFAULT_EPOCHS = 100
_FEWEST_DEFAULT_STEPS = 1000
_DEFAULT_MINUTES = {False: 10, True: 30}
_FEW_MASKS = 3


@dataclass(frozen=True)
class Plan:
    data: Dataset
    """With every image in a split."""
    method: str
    options: Any
    recipe_name: str
    recipe: Recipe
    encoder: EncoderChoice
    variants: tuple[str, ...]
    geometry: Geometry
    channels: int
    budget: Budget
    device: torch.device
    seed: int

    def describe(self) -> list[str]:
        sizes = ", ".join(f"{len(self.data.subset(split)):,} {split}" for split in SPLITS)
        size, scale = size_text(self.geometry.input_shape), self.geometry.patch_scale
        shape = f"whole images at {size}" if scale is None else f"{size} patches at {scale:.0%} of full resolution"
        weights = self.encoder.weights_file or ("pretrained" if self.encoder.pretrained else "random weights")
        threads = f" ({counted(torch.get_num_threads(), 'thread')})" if self.device.type == "cpu" else ""
        return [
            f"Data      {self.data!r}",
            f"Split     {sizes}",
            f"Method    {self.method}, {self.recipe_name} recipe, encoder {self.encoder.name} ({weights})",
            f"Outputs   {some(['consensus', *self.variants], 9)}",
            f"Input     {shape}, batches of {self.recipe.batch_size}, augmentation: {self.recipe.augment}",
            *([f"Slices    {self.geometry.slicing}"] if self.geometry.slicing else []),
            f"Budget    {self.budget} on {self.device}{threads}",
        ]


def make_plan(data: Dataset, settings: Settings) -> Plan:
    device = choose_device(settings.device)
    accelerated = device.type != "cpu"
    training_masks = with_splits(data, settings.seed, Recipe.validation_share).subset("train").annotations
    name = settings.method or default_method(all(mask.rater for mask in training_masks) and settings.styles is None)
    method = find_method(name)
    recipes = method.recipes(accelerated)
    if settings.recipe not in recipes:
        raise unknown(f"recipe of {name}", settings.recipe, recipes)
    recipe = recipes[settings.recipe]
    recipe = replace(
        recipe, batch_size=settings.batch_size or recipe.batch_size, augment=settings.augment or recipe.augment
    )
    options = parse_options(method.options_type, {**recipe.options, **settings.options})

    data = with_splits(data, settings.seed, recipe.validation_share)
    training = data.subset("train")
    variants = _variants(name, method.variant_kind(options), data, settings.styles)
    _point_out_pitfalls(data)
    if recipe.square_size and not (settings.patches or data.is_volumetric):
        geometry = Geometry((settings.size or recipe.square_size,) * 2)
    else:
        geometry = choose_geometry(training, settings.size or recipe.square_size, settings.patches, accelerated)
    return Plan(
        data,
        name,
        options,
        settings.recipe,
        recipe,
        EncoderChoice(settings.encoder or recipe.encoder, settings.pretrained, settings.encoder_weights),
        variants,
        geometry,
        CONTEXT if data.is_volumetric else max(case.channels for case in training.cases),
        _budget(settings, recipe, _inputs_per_epoch(training, geometry), accelerated),
        device,
        settings.seed,
    )


def _variants(method: str, kind: VariantKind, data: Dataset, styles: int | None) -> tuple[str, ...]:
    if kind == "styles":
        return tuple(f"style-{number + 1}" for number in range(styles or _DEFAULT_STYLES))
    if styles is not None:
        raise RatersegError(f"{method} discovers no styles. Drop --styles, or use --method styleseg.")
    if kind == "none":
        return ()
    training = data.subset("train")
    counts = Counter(mask.rater for mask in training.annotations)
    if not training.raters:
        raise RatersegError(
            f"{method} needs to know who drew the masks, and no training mask has a rater. Add a rater column "
            f"(and drop --ignore-raters), or use a method that needs none: {', '.join(methods_without_names())}."
        )
    if counts[None]:
        warn(f"{method} learns only the consensus from the {counted(counts[None], 'training mask')} without a rater.")
    if untrained := [rater for rater in data.raters if not counts[rater]]:
        warn(f"No training mask is by {some(untrained)}, so they get no output of their own.")
    if rare := [f"{rater} ({counts[rater]})" for rater in training.raters if counts[rater] < _FEW_MASKS]:
        warn(f"Very few training masks are by {some(rare)}, so their outputs will say little about them.")
    return tuple(training.raters)


def _point_out_pitfalls(data: Dataset) -> None:
    trained = {case.digest for case in data.subset("train").cases}
    if leaks := [case.name for case in data.cases if case.split != "train" and case.digest in trained]:
        warn(f"The train split has copies of {counted(len(leaks), 'image')} held out elsewhere ({some(leaks)}).")
    if not data.subset("val").cases:
        warn("There are too few images or groups to hold any out for validation, so the last weights are kept.")
    types = {case.dtype for case in data.cases}
    if len(types) > 1 and not types <= {"uint8", "uint16"} and not data.is_volumetric:
        warn(
            f"The images mix the types {some(sorted(types))}. 8 and 16 bits are scaled to 1 and the others are "
            "taken as they are, so check that the units agree."
        )


def _inputs_per_epoch(training: Dataset, geometry: Geometry) -> float:
    """An epoch shows each image once, or as many patches as would cover it."""
    pixels = math.prod(geometry.input_shape)
    return sum(max(1, math.prod(geometry.working_shape(case.shape, case.grid)) / pixels) for case in training.cases)


def _budget(settings: Settings, recipe: Recipe, inputs: float, accelerated: bool) -> Budget:
    if settings.minutes is not None or settings.steps is not None:
        return Budget(settings.steps, settings.minutes)
    if epochs := settings.epochs or recipe.epochs:
        return Budget(math.ceil(epochs * inputs / recipe.batch_size), None)
    steps = max(math.ceil(_DEFAULT_EPOCHS * inputs / recipe.batch_size), _FEWEST_DEFAULT_STEPS)
    return Budget(steps, _DEFAULT_MINUTES[accelerated])
