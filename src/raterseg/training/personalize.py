"""`personalize`: a new style from a few masks, with every other output left as it is."""

import os
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch

from raterseg.core.errors import RatersegError, argument, counted, some, unknown, warn
from raterseg.core.names import respelt
from raterseg.data.dataset import Dataset
from raterseg.data.masks.reader import MaskReader
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.inference.model import Model, ModelLike, as_model
from raterseg.methods.batch import Batch
from raterseg.nn.losses import dice_table
from raterseg.storage.output import check_output_folder
from raterseg.training.cache.batches import Batches
from raterseg.training.cache.cache import Cache

MOST_MASKS = 10
_PATCHES = 32


def personalize(
    model: ModelLike,
    data: DataLike,
    output: str | os.PathLike[str] | None = None,
    *,
    name: str,
    rater: str | None = None,
    masks: int = MOST_MASKS,
) -> Model:
    """Make a variant that draws like a few masks, and leave every other output as it is.

    prism fits a new style. Other methods take their closest variant.

    Args:
        model: The model to start from, or its path. It is not changed.
        data: A `Dataset`, or a path that `load_dataset` takes. Validation and test images are never used.
        output: A new or empty folder to save the result in.
        name: What to call the variant. A name that the model already has is updated.
        rater: Whose masks to learn from, where the data set has several raters and `name` is not one of them.
        masks: The most images to learn from.

    Returns:
        The new model.

    Example:
        >>> model = raterseg.personalize(raterseg.load_model("model"), "study", name="Ada", rater="loose")
        >>> model.variants[-1]
        'Ada'
    """
    model = as_model(model)
    [name] = respelt([name], model.variants)
    if name not in model.variants:
        model.check_new_name(name)
    if output is not None:
        check_output_folder(Path(output))
    if not (model.network.can_fit_styles or model.variants):
        raise RatersegError(f"{model.method} has a single output, so it has no style to offer. Train with prism.")
    examples = _examples(_not_held_out(model, as_dataset(data)).spelt_like([rater or name]), name, rater, masks)
    model.check_suits(examples)
    batches = list(_batches(model, examples))
    if model.network.can_fit_styles:
        network = deepcopy(model.network).eval()
        with torch.enable_grad():
            network.fit_style(batches)
        result = model.with_personal_style(name, None, network)
    else:
        result = model.with_personal_style(name, model.variants[int(_dice(model, batches)[1:].argmax())])

    habits = result.predictor.measure_habits(batch.images for batch in batches)
    kept = (habit for habit in model.card.calibration.habits if habit.variant != name)
    result.card = replace(result.card, known=model.card.known.including(examples)).calibrated(
        habits=(*kept, *(x for x in habits if x.variant == name))
    )
    if output is not None:
        result.save(output)
    return result


def _not_held_out(model: Model, data: Dataset) -> Dataset:
    """Neither by the data's own splits nor by the model's."""
    held_out = set(model.card.known.among(data, "val", "test"))
    units = {case.unit for case in data.cases if case.split not in (None, "train") or case in held_out}
    if not (cases := [replace(case, split="train") for case in data.cases if case.unit not in units]):
        raise RatersegError(
            f"{data.origin}: all its images are held out to validate or test the model. Give masks of training "
            "images, or of new patients."
        )
    return data.with_cases(cases)


def _examples(data: Dataset, name: str, rater: str | None, most: int) -> Dataset:
    if most < 1:
        raise RatersegError(f"{argument('masks')} is {most}. Give 1 or more.")
    if rater is not None and rater not in data.raters:
        raise unknown("rater", rater, data.raters)
    if rater := rater or (name if name in data.raters else None):
        data = data.only(mask for mask in data.annotations if mask.rater == rater)
    elif len(data.raters) > 1:
        fix = f"Say whose to learn with {argument('rater')}."
        raise RatersegError(f"{data.origin}: has masks by {some(data.raters, 6)}. {fix}")
    if len(data) > most:
        warn(f"Of {counted(len(data), 'image')}, the first {most} were used. {argument('masks')} sets how many.")
    return data.with_cases(data.cases[:most])


def _batches(model: Model, data: Dataset) -> Iterator[Batch]:
    """The examples as the network sees them, with their masks in the model's structures."""
    preprocessing, structures = model.card.preprocessing, model.card.structures
    is_in_its_labels = structures.labels and set(data.structures.all_labels) <= set(structures.all_labels)
    if is_in_its_labels and len(structures) > 1 and not set(data.structures.names) & set(structures.names):
        data = replace(data, reader=MaskReader.for_outputs(structures, data.reader.apply_exif))
    batches = Batches(Cache(data, preprocessing, False, model.card.objects), (), _PATCHES, 0, structures.names)
    for batch in batches.fixed(max(_PATCHES, len(data))):
        yield replace(batch, images=preprocessing.standardise(batch.images)).to(model.network.order.device)


def _dice(model: Model, batches: list[Batch]) -> torch.Tensor:
    """The masks' mean Dice with the consensus and each variant."""
    tables = []
    for batch in batches:
        with torch.no_grad():
            drawn = (model.predictor.logits(batch.images) > 0).float()
        tables.append(dice_table(drawn, batch.masks.round(), batch.image_index, batch.annotated))
    return torch.cat(tables).mean(dim=0)
