"""Going on from a model: its settings, its outputs and its splits carry over to the new data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from raterseg.core.errors import RatersegError, argument, counted, some, warn
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.data.splits import with_splits, with_whole_units
from raterseg.inference.model import Model
from raterseg.methods.options import parse_options
from raterseg.model.card import ModelCard, PersonalStyle
from raterseg.model.settings import Settings


def inherited_settings(model: Model, settings: Settings) -> Settings:
    """With the model's recipe and options. What shaped its network and outputs cannot change."""
    card, asked = model.card, settings.given()
    kept = {"method": card.method, "encoder": card.network.encoder, "styles": card.styles}
    kept |= {
        "recipe": card.training.asked.recipe,
        "size": card.training.asked.size or max(card.preprocessing.input_shape),
    }
    kept |= {"patches": card.preprocessing.patch_scale is not None, "dimensions": card.network.dimensions}
    changed = [argument(name) for name, value in kept.items() if asked.get(name, value) not in (value, "auto")]
    options = {name: str(value) for name, value in card.options.items() if name not in model.network.retired_options}
    parsed = partial(parse_options, type(card.method_options))
    if changed := changed + [argument("options")] * (parsed(options | asked.get("options", {})) != parsed(options)):
        raise RatersegError(
            f"{argument('from_model')} keeps the model's network and outputs, which {some(changed)} would change. "
            "Drop that, or train afresh."
        )
    augment = settings.augment or card.training.asked.augment
    return replace(settings, recipe=card.training.asked.recipe, options=options, augment=augment)


def in_the_models_terms(data: Dataset, model: Model) -> Dataset:
    """With raters spelt as the model spells them."""
    model.check_suits(data)
    if strays := set(range(len(data.structures))) - set(match_structures(data, model.structures)):
        names = some(data.structures.names[index] for index in sorted(strays))
        raise RatersegError(
            f"{data.origin}: has the structure {names}, which the model lacks. Leave it out with `only` in "
            "dataset.toml, or train afresh."
        )
    return data.spelt_like(model.variants)


def raters_to_keep(card: ModelCard) -> set[str]:
    """A style that was fitted to someone's masks goes on as that rater."""
    fitted = {style.name for style in card.personal if style.same_as is None}
    return {*card.raters, *fitted - set(card.trained_variants)}


def aliases(card: ModelCard, raters: Sequence[str]) -> tuple[PersonalStyle, ...]:
    """The personal styles that are other names for a variant, unless their own masks have come."""
    return tuple(style for style in card.personal if style.same_as and style.name not in raters)


def with_inherited_splits(data: Dataset, card: ModelCard, seed: int, validation_share: float) -> Dataset:
    """What the model learned from stays in `train`, what tests it stays in `test`, and what chose it never tests it."""
    data, earlier = with_whole_units(data), card.known.splits(data)
    if data.cases[0].split is None:
        new = data.with_cases(case for case in data.cases if case.unit not in earlier)
        drawn = {
            case.unit: case.split for case in (with_splits(new, seed, validation_share) if new.cases else new).cases
        }
        cases = [replace(case, split=earlier.get(case.unit) or drawn[case.unit]) for case in data.cases]
    else:
        cases = [replace(case, split=_kept(case.split, earlier.get(case.unit))) for case in data.cases]
        if moved := [now.name for now, given in zip(cases, data.cases, strict=True) if now.split != given.split]:
            warn(
                f"The model has already seen {counted(len(moved), 'image')} ({some(moved)}) or their patients, so "
                "they stay in the split that it had them in."
            )
    result = data.with_cases(cases)
    if not result.subset("train").cases:
        raise RatersegError(f"{data.origin}: all its images are held out. Add a `split` column with some in train.")
    # Images that the model has learned from cannot validate it, so a missing `val` comes from the new ones alone.
    unseen = result.with_cases(case for case in cases if case.split == "train" and earlier.get(case.unit) != "train")
    if result.subset("val").cases or not unseen.cases:
        return result
    held_out = {case.unit for case in with_splits(unseen, seed, validation_share).subset("val").cases}
    return result.with_cases(replace(case, split="val") if case.unit in held_out else case for case in cases)


def _kept(given: str | None, earlier: str | None) -> str | None:
    return given if earlier is None or (given, earlier) == ("train", "val") else earlier
