"""The plan in words, as `train` prints it."""

from collections.abc import Iterator

import torch

from raterseg.core.channels import numbered_channels
from raterseg.core.errors import argument, counted, some
from raterseg.data.masks.reader import size_text
from raterseg.data.splits import SPLITS
from raterseg.model.card import style_names
from raterseg.model.intensities import Intensities, TissueWindow
from raterseg.training.plan.plan import Plan

_OBJECTS = {"connected": "counted", "numbered": "counted, and kept apart where they touch"}
_PLANES = ("axial", "coronal", "sagittal")
_UP, _FORWARD, _SIDEWAYS = "top to bottom", "front to back", "left to right"
_DIRECTIONS = ((_UP, _FORWARD, _SIDEWAYS), (_FORWARD, _UP, _SIDEWAYS), (_SIDEWAYS, _UP, _FORWARD))
"""Of the axes of each plane's slices."""


def describe_plan(plan: Plan) -> list[str]:
    sizes = ", ".join(f"{len(plan.data.subset(split)):,} {split}" for split in SPLITS)
    is_pretrained = plan.pretraining and plan.network.dimensions == 2
    weights = plan.settings.encoder_weights or ("pretrained" if is_pretrained else "random weights")
    weights = f"fine-tuning {plan.settings.from_model or 'the given model'}" if plan.base else weights
    absent = [f"Kept      {some(plan.absent_raters, 6)}, from the model's own masks"] if plan.absent_raters else []
    threads = f" ({counted(torch.get_num_threads(), 'thread')})" if plan.device.type == "cpu" else ""
    chosen = [f"1 to {plan.styles} styles, as many as the held-out masks support"]
    styles = chosen if plan.chooses_styles else style_names(plan.styles, plan.raters)
    members = f", shared by {len(plan.subsets)} members in turn" if len(plan.subsets) > 1 else ""
    group = f", in each of {plan.processes.count} processes" if plan.processes.count > 1 else ""
    return [
        f"Data      {plan.data!r}",
        f"Split     {sizes}{_why_no_validation(plan)}",
        f"Method    {plan.method}, {plan.settings.recipe} recipe",
        f"Encoder   {plan.network.encoder} ({weights}){f': {plan.why_encoder}' * bool(plan.why_encoder)}",
        f"Outputs   {', '.join([some(['consensus', *plan.raters], 9), *styles])}",
        *absent,
        *([f"Objects   {_OBJECTS[plan.objects]}"] if plan.objects in _OBJECTS else []),
        f"Input     {_input(plan)}, batches of {plan.recipe.batch_size}, augmentation: {plan.recipe.augment}",
        *_volumes(plan),
        *_channels(plan),
        *_flips(plan),
        f"Budget    {plan.budget} on {plan.device}{threads}{' in bfloat16' * plan.is_mixed}{group}{members}",
    ]


def _why_no_validation(plan: Plan) -> str:
    if plan.data.subset("val").cases:
        return ""
    shared = ". Series with one PatientID are one case, unless a `group` column tells them apart"
    return "; the cases are too few to hold any out for validation" + shared * any(x.patient for x in plan.data.cases)


def _input(plan: Plan) -> str:
    size, scale = size_text(plan.preprocessor.input_shape), plan.preprocessor.patch_scale
    return f"whole images at {size}" if scale is None else f"{size} patches at {scale:.0%} of full resolution"


def _volumes(plan: Plan) -> Iterator[str]:
    stored, levels = plan.preprocessor, plan.network.levels
    if levels:
        spacing = "×".join(f"{step:.3g}" for step in reversed(stored.working_spacing))
        strides = ", ".join(size_text(level.stride) for level in levels)
        yield f"3D        {plan.why_dimensions}"
        yield f"Spacing   {spacing} mm in {_PLANES[stored.plane]} slices, the coarsest that keeps the masks"
        yield f"Network   widths {', '.join(str(level.width) for level in levels)}, for this budget; strides {strides}"
    elif stored.spacing:
        yield f"Slices    {_PLANES[stored.plane]}, neighbours {stored.spacing[0]:.3g} mm away; {plan.why_dimensions}"


def _channels(plan: Plan) -> Iterator[str]:
    stored = plan.preprocessor
    names = stored.channel_names or numbered_channels(stored.channels)
    if stored.is_windowed:
        for name, intensities in zip(names, stored.intensities, strict=True):
            yield f"Channel   {f'{name}: ' * (len(names) > 1)}intensities from {_scale(intensities)}"
    elif stored.channel_names or stored.channels not in (1, 3):
        yield f"Channels  {some(names, 8)}, each standardised by itself"


def _scale(intensities: Intensities) -> str:
    if isinstance(intensities, TissueWindow):
        low, high = intensities.in_tissue_units
        return f"{low:.2f} to {high:.2f} times each volume's typical tissue, as the structures are small and faint"
    return "each volume's usual range" if isinstance(intensities, str) else "{:.4g} to {:.4g}".format(*intensities)


def _flips(plan: Plan) -> Iterator[str]:
    directions = _DIRECTIONS[plan.preprocessor.plane] if plan.preprocessor.spacing else (_UP, _SIDEWAYS)
    pairs = zip(directions[-len(plan.one_sided) :], plan.one_sided, strict=True)
    if plan.recipe.augment == "full" and (kept := {direction: name for direction, name in pairs if name}):
        yield (
            f"Flips     not {' or '.join(kept)}, where {some(dict.fromkeys(kept.values()))} keeps to one side "
            f"({argument('augment', 'full')} flips anyway)"
        )
