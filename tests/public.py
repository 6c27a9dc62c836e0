"""What is public in Python. `surface.py` pins it, and `python_reference.py` describes it."""

import dataclasses
import inspect
import typing

import raterseg

_MEMBERS = {
    "Batch": "images masks image_index rater_index annotated to named mean_masks random_masks",
    "Dataset": "raters subset",
    "Estimate": "value low high",
    "Image": "values spacing affine channel_names from_array",
    "Logits": "consensus variants single",
    "Method": "task options outputs options_type works_in_3d forward loss sample recipes slow_parameters "
    "fast_parameters",
    "Model": "method structures variants channels is_volumetric predict classify_style with_spread describe save "
    "module",
    "ModelModule": "forward",
    "Prediction": "structures consensus variants probabilities labels uncertainty disagreement area_range sample "
    "objects measurements unfamiliar shape spacing affine save plot",
    "Recipe": "encoder batch_size encoder_lr lr weight_decay muon_lr",
    "Task": "structures raters styles variants",
    "TorchDataset": "raters structures",
    "UNetMethod": "unet maps",
}
"""For classes that also have members for internal use. In the others, all without an underscore are public."""
_FOR_REPORTS = {"write_data", "mask_rows"}


def public_names():
    """Each module, class and function, with its name below `raterseg`."""
    for name in raterseg.__all__:
        yield name, (public := getattr(raterseg, name))
        if inspect.ismodule(public):
            yield from ((f"{name}.{inner}", getattr(public, inner)) for inner in public.__all__)


def result_parts():
    """The classes that users meet as attributes of a result."""
    public, found = [each for _, each in public_names()], {}

    def visit(kind):
        if dataclasses.is_dataclass(kind) and kind not in found and kind is not raterseg.Dataset:
            found[kind], hints = None, typing.get_type_hints(kind)
            inner = [hints[field.name] for field in dataclasses.fields(kind) if field.repr]
        else:
            inner = typing.get_args(kind)
        for each in inner:
            visit(each)

    for name in ("Audit", "Evaluation", "Comparison"):
        visit(getattr(raterseg, name))
    return [kind for kind in found if kind not in public]


def members(kind):
    """A class's public members by name: the function, property or default, or None for a plain attribute."""
    if kind.__name__ in _MEMBERS:
        names = _MEMBERS[kind.__name__].split()
    else:
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        hidden = _FOR_REPORTS | {field.name for field in fields if not field.repr}
        names = [name for name in (*(field.name for field in fields), *vars(kind)) if name not in hidden]
    found = {name: getattr(kind, name, None) for name in names if not name.startswith("_")}
    return {name: getattr(member, "__func__", member) for name, member in found.items()}


def parameters(function):
    given = inspect.signature(function).parameters.values()
    return [each for each in given if each.name not in ("self", "cls") and not each.name.startswith("_")]
