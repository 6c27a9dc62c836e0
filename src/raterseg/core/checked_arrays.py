"""Arrays and tensors that users hand to the public functions, checked and turned into NumPy arrays."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.errors import RatersegError
from raterseg.core.objects import connected_parts, renumbered


def as_mask(value: ArrayLike, name: str) -> Mask:
    """`[*spatial]`"""
    return _binary(_array(value, name, stacked=False), name)


def as_masks(value: ArrayLike, name: str) -> Mask:
    """`[N, *spatial]`"""
    return _binary(_array(value, name, stacked=True), name)


def as_objects(value: ArrayLike, name: str, stacked: bool = False) -> Array:
    """`[N, *spatial]` numbered maps, from one or `stacked` ones. A map of one value gives its connected parts."""
    array = _array(value, name, stacked)
    if (other := array[(array < 0) | (array % 1 != 0)]).size:
        raise RatersegError(f"{name} holds the value {other[0]:g}. Give a mask, or whole numbers with 0 as background.")
    maps = map(renumbered, array if stacked else array[None])
    return np.stack([connected_parts(numbers > 0) if numbers.max() == 1 else numbers for numbers in maps])


def as_shares(value: ArrayLike, name: str) -> Floats:
    """`[*spatial]`, from 0 to 1."""
    array = _array(value, name, stacked=False)
    if not 0 <= array.min() <= array.max() <= 1:
        raise RatersegError(
            f"{name} runs from {array.min():g} to {array.max():g}. Give values from 0 to 1; logits need a sigmoid."
        )
    return array if array.dtype.kind == "f" else array.astype(np.float32)


def as_spacing(spacing: Sequence[float] | None, axes: int) -> list[float]:
    steps = np.ones(axes) if spacing is None else np.asarray(spacing, float)
    if steps.shape != (axes,) or not (np.isfinite(steps) & (steps > 0)).all():
        raise RatersegError(f"spacing is {spacing}. Give a size above 0 for each of the masks' {axes} axes.")
    return steps.tolist()


def check_same_size(**shapes: tuple[int, ...]) -> None:
    if len(set(shapes.values())) > 1:
        sizes = " and ".join(f"{name} has {list(shape)}" for name, shape in shapes.items())
        raise RatersegError(f"The sizes differ: {sizes} pixels. Put them on one grid.")


def rater_numbers(raters: Sequence[Hashable] | None, masks: int) -> list[int]:
    """A number for who drew each mask: equal for one rater's repeats, and its own for each unnamed mask."""
    if raters is None:
        return list(range(masks))
    names = raters.tolist() if hasattr(raters, "tolist") else raters  # a tensor's items hash by identity
    if isinstance(names, str) or len(names) != masks:
        raise RatersegError(f"There are {masks} masks, and raters is {names!r}. Give a list with one name per mask.")
    numbers: dict[object, int] = {}
    # -1 is how a Batch spells an unnamed mask.
    return [numbers.setdefault(object() if name in (None, -1) else name, len(numbers)) for name in names]


def _array(value: Any, name: str, stacked: bool) -> Array:
    try:
        array = np.asarray(without_torch(value))
    except ValueError as error:
        raise RatersegError(f"The items of {name} differ in size. Put them on one grid.") from error
    if array.dtype.kind not in "biuf":
        raise RatersegError(f"{name} is a {type(value).__name__} that holds no numbers. Give an array or a tensor.")
    if array.ndim - stacked not in (2, 3) or not array.size:
        wanted = "[N, H, W] or [N, D, H, W]" if stacked else "[H, W] or [D, H, W]"
        raise RatersegError(f"{name} has the shape {list(array.shape)}. Give one structure of one image, as {wanted}.")
    return array


def without_torch(value: Any) -> Any:
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor).numpy()
    return [without_torch(item) for item in value] if isinstance(value, list | tuple) else value


def _binary(array: Array, name: str) -> Mask:
    if array.dtype == bool:
        return array
    mask = array == 1
    if (other := array[~mask & (array != 0)]).size:
        raise RatersegError(
            f"{name} holds the value {other[0]:g}, and a mask has only 0 and 1. "
            "Choose the structure, as in `labels == 255`, or cut probabilities, as in `probabilities > 0.5`."
        )
    return mask
