"""The plan of a run: the user's settings, completed from the recipe, the data and the machine."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from raterseg.core.errors import RatersegError, argument, counted, some, unknown, warn
from raterseg.core.names import natural_order
from raterseg.core.processes import Processes
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.exclusions import chosen_masks
from raterseg.data.structures import Structures
from raterseg.inference.model import Model
from raterseg.inference.precision import uses_bfloat16
from raterseg.methods.base import Recipe, TrainingSubsets, VariantKind
from raterseg.methods.options import parse_options
from raterseg.methods.registry import DEFAULT_METHOD, find_method, methods_without_names
from raterseg.model.card import ModelCard, ObjectKind
from raterseg.model.preprocessor import Preprocessor
from raterseg.model.settings import Settings
from raterseg.nn.encoder import Pretraining
from raterseg.nn.unet import NetworkSpec
from raterseg.training.augment import Augmentation
from raterseg.training.plan import continuing, volumes
from raterseg.training.plan.budget import Budget
from raterseg.training.plan.drawings import Drawings, object_kind, one_sided, some_drawings
from raterseg.training.plan.encoders import choose_encoder, for_the_input
from raterseg.training.plan.preprocessing import check_units, for_a_2d_network, for_the_images
from raterseg.training.plan.splitting import split_as_begun, split_for_training

_DEFAULT_STYLES = 3
_MOST_CHOSEN_STYLES = 6
_DEFAULT_EPOCHS = 100
_FEWEST_DEFAULT_STEPS = {2: 1000, 3: 20_000}
_DEFAULT_MINUTES = {False: 10, True: 30}
_CONTINUING_SHARE = 0.25
"""Of the default budget, when going on from a model."""
_CONTINUING_MUON_SHARE = 1 / 3
"""Muon's steps are as long at an optimum as far from one, so at full length they undo what a model has learned."""
_FEW_MASKS = 3


@dataclass(frozen=True)
class Plan:
    data: Dataset
    """With every image in a split."""
    settings: Settings
    method: str
    options: Any
    recipe: Recipe
    network: NetworkSpec
    raters: tuple[str, ...]
    styles: int
    chooses_styles: bool
    """If so, `styles` is the most that training may choose."""
    subsets: TrainingSubsets
    preprocessor: Preprocessor
    budget: Budget
    device: torch.device
    processes: Processes
    base: Model | None
    """The model that it goes on from."""
    augmentation: Augmentation | None
    one_sided: tuple[str | None, ...]
    """For each of the network's axes, a structure that a flip would put on the wrong side."""
    why_dimensions: str
    why_encoder: str
    objects: ObjectKind

    @property
    def absent_raters(self) -> list[str]:
        """Those of the base model who have no training mask now."""
        present = set(self.data.subset("train").raters)
        return [rater for rater in self.raters if rater not in present]

    @property
    def structures(self) -> Structures:
        return self.base.card.structures if self.base else self.data.structures

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def is_mixed(self) -> bool:
        return uses_bfloat16(self.device, self.network.dimensions)

    @property
    def reuses_views(self) -> bool:
        return self.network.is_frozen and self.device.type == "cpu"

    @property
    def pretraining(self) -> Pretraining:
        return Path(self.settings.encoder_weights) if self.settings.encoder_weights else self.settings.pretrained


def make_plan(
    data: Dataset,
    settings: Settings,
    device: torch.device,
    processes: Processes,
    base: Model | None = None,
    begun: ModelCard | None = None,
) -> Plan:
    """`begun` is the card of the run that is resumed."""
    accelerated, name = device.type != "cpu", base.method if base else settings.method or DEFAULT_METHOD
    method = find_method(name)
    data.require_images("training")
    data = chosen_masks(data, settings.exclude, settings.decisions).without_raters(settings.exclude_raters)
    data = data.anonymous() if settings.ignore_raters else data
    if base:
        recipe, options = choose_recipe(name, continuing.inherited_settings(base, settings), accelerated)
        recipe = replace(recipe, muon_lr=_CONTINUING_MUON_SHARE * recipe.muon_lr)
        data = continuing.in_the_models_terms(split_as_begun(data, settings.seed, begun), base)
        data = continuing.with_inherited_splits(data, base.card, settings.seed, recipe.validation_share)
    else:
        recipe, options = choose_recipe(name, settings, accelerated)
        data = split_for_training(data, settings.seed, recipe.validation_share, begun)
    if begun and begun.method == name:  # a default may have changed since
        asked = {key.replace("-", "_") for each in (begun.training.asked, settings) for key in each.options or ()}
        options = replace(options, **{key: value for key, value in begun.options.items() if key not in asked})
        recipe = recipe if begun.training.chosen["muon_lr"] else replace(recipe, muon_lr=0.0)
    elif retired := [key for key in method.retired_options if getattr(options, key)]:
        raise RatersegError(f"{name} no longer trains with {some(retired)}, which brought no gain. Drop the option.")
    training, kind = data.subset("train"), method.variant_kind(options)
    raters = _raters(name, kind, data, continuing.raters_to_keep(base.card) if base else set())
    styles, drawings = (
        base.card.styles if base else _styles(name, kind, training, settings.styles),
        some_drawings(training),
    )
    if base:
        preprocessor, network, why = base.card.preprocessing, base.card.network, ("as the model",) * 2
    else:
        preprocessor, network, why = _input_and_network(training, drawings, settings, name, recipe, accelerated, begun)
    if network.dimensions == 3:
        recipe = volumes.recipe_in_3d(recipe, settings, training, preprocessor)
    sided = [None] * 3 if settings.augment else one_sided(drawings, preprocessor.plane)
    sides = tuple(None if k is None else data.structures.names[k] for k in sided[-network.dimensions :])
    mirrored = tuple(recipe.augment == "full" and side is None for side in sides)
    if network.adapter != "none" and settings.pretrained:  # the rate that suits a ResNet undoes a Swin or a ViT
        recipe = replace(recipe, encoder_lr=recipe.encoder_lr / 10)
    check_units(data, preprocessor)
    if caveat := method.caveat(training):
        warn(f"{name} is degenerate on this data: {caveat}.")
    subsets = method.training_subsets(training, options, settings.seed)
    steps_per_epoch = _inputs_per_epoch(training, preprocessor) / (recipe.batch_size * processes.count)
    budget = _budget(
        settings,
        recipe,
        steps_per_epoch,
        len(subsets),
        accelerated,
        _CONTINUING_SHARE if base else 1,
        network.dimensions,
    )
    plan = Plan(
        data,
        settings,
        name,
        options,
        recipe,
        network,
        raters,
        _MOST_CHOSEN_STYLES if styles is None else styles,
        styles is None,
        subsets,
        preprocessor,
        budget,
        device,
        processes,
        base,
        None if recipe.augment == "none" else Augmentation(mirrored, volumes.pivots(preprocessor), data.has_ignored),
        sides,
        *why,
        earlier.objects if (earlier := begun or (base and base.card)) else object_kind(training, drawings),
    )
    if plan.absent_raters and base and max(base.card.members, len(subsets)) > 1:
        raise RatersegError(
            f"{data.origin}: has no training mask by {some(plan.absent_raters)}, and {name} trains a network for each "
            "rater. Add their masks, or train afresh."
        )
    return plan


def _input_and_network(
    training: Dataset,
    drawings: Drawings,
    settings: Settings,
    name: str,
    recipe: Recipe,
    accelerated: bool,
    begun: ModelCard | None,
) -> tuple[Preprocessor, NetworkSpec, tuple[str, str]]:
    """With the reasons for slices or 3D, and for the encoder."""
    base, method = for_the_images(training), find_method(name)
    if begun and begun.preprocessing.channels == base.channels:  # the way to choose them may have changed since
        base = replace(base, intensities=begun.preprocessing.intensities)
    earlier = begun.network.dimensions if begun else None
    dimensions, why = volumes.choose_dimensions(training, base, settings, name, method, earlier)
    if dimensions == 3:
        return *volumes.for_a_3d_network(base, drawings, training, settings, accelerated), (why, "")
    size, is_square = settings.size or recipe.square_size, bool(recipe.square_size)
    preprocessor = for_a_2d_network(base, drawings, training, size, settings.patches, accelerated, is_square)
    kept = begun.network.encoder if begun and not begun.network.levels else None
    encoder, reason = choose_encoder(training, drawings, preprocessor, settings, name, recipe, kept)
    network = method.network_spec(encoder, preprocessor.network_channels)
    return preprocessor, for_the_input(network, preprocessor, accelerated), (why, reason)


def choose_recipe(name: str, settings: Settings, accelerated: bool) -> tuple[Recipe, Any]:
    """A method's recipe and options, with the user's changes."""
    method = find_method(name)
    recipes = method.recipes(accelerated)
    if settings.recipe not in recipes:
        raise unknown(f"recipe of {name}", settings.recipe, recipes)
    recipe = recipes[settings.recipe]
    recipe = replace(
        recipe, batch_size=settings.batch_size or recipe.batch_size, augment=settings.augment or recipe.augment
    )
    if settings.learning_rate:
        share = settings.learning_rate / recipe.lr
        recipe = replace(
            recipe, lr=settings.learning_rate, encoder_lr=share * recipe.encoder_lr, muon_lr=share * recipe.muon_lr
        )
    return recipe, parse_options(method.options_type, {**recipe.options, **(settings.options or {})})


def _styles(method: str, kind: VariantKind, training: Dataset, asked: int | str | None) -> int | None:
    """None leaves the number to training."""
    default = argument("method", DEFAULT_METHOD)
    if kind in ("raters", "none"):
        if asked is not None:
            raise RatersegError(f"{method} discovers no styles. Drop {argument('styles')}, or use {default}.")
        return 0
    if isinstance(asked, int):
        return asked
    if find_method(method).can_choose_styles:
        return None if asked or has_unnamed(training) else 0
    if asked:
        raise RatersegError(f"{method} cannot choose its number of styles. Give one, or use {default}.")
    return _DEFAULT_STYLES


def has_unnamed(data: Dataset) -> bool:
    """A mask that a review settled on is in nobody's style."""
    return any(mask.rater is None and not mask.settled for mask in data.annotations)


def _raters(method: str, kind: VariantKind, data: Dataset, kept: set[str]) -> tuple[str, ...]:
    if kind in ("styles", "none"):
        return ()
    training = data.subset("train")
    counts = Counter(mask.rater for mask in training.annotations if not mask.settled)
    if kind == "raters":
        if not (training.raters or kept):
            raise RatersegError(
                f"{method} needs to know who drew the masks, and no training mask has a rater. Add a rater column "
                f"(and drop {argument('ignore_raters', True)}), or use a method that needs none: "
                f"{', '.join(methods_without_names())}."
            )
        if counts[None]:
            warn(
                f"{method} learns at most the consensus from the {counted(counts[None], 'training mask')} "
                f"without a rater. {DEFAULT_METHOD} finds styles in them."
            )
    if untrained := [rater for rater in data.raters if not counts[rater] and rater not in kept]:
        warn(f"No training mask is by {some(untrained)}, so they get no output.")
    if rare := [
        f"{rater} ({counts[rater]})" for rater in training.raters if counts[rater] < _FEW_MASKS and rater not in kept
    ]:
        warn(f"Very few training masks are by {some(rare)}, so their outputs will say little about them.")
    return tuple(natural_order({*training.raters, *kept}))


def _inputs_per_epoch(training: Dataset, preprocessor: Preprocessor) -> float:
    """An epoch shows each image once, or as many patches as would cover it."""
    pixels = math.prod(preprocessor.input_shape)
    return sum(max(1, math.prod(preprocessor.working_shape(case.grid)) / pixels) for case in training.cases)


def _budget(
    settings: Settings,
    recipe: Recipe,
    steps_per_epoch: float,
    members: int,
    accelerated: bool,
    share: float,
    dimensions: int,
) -> Budget:
    """Steps and epochs are per member of an ensemble. `share` scales the default."""
    if settings.minutes is not None:
        return Budget(None, settings.minutes)
    if settings.steps is not None:
        return Budget(members * settings.steps, None)
    if epochs := settings.epochs or share * (recipe.epochs or 0):
        return Budget(members * math.ceil(epochs * steps_per_epoch), None)
    steps = max(math.ceil(_DEFAULT_EPOCHS * steps_per_epoch), _FEWEST_DEFAULT_STEPS[dimensions])
    return Budget(members * math.ceil(share * steps), share * _DEFAULT_MINUTES[accelerated])
