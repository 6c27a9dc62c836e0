"""A data set for a training loop of one's own, in the form that MONAI's dictionary transforms take."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raterseg.core.errors import RatersegError, some
from raterseg.core.grids import Grid
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.methods.batch import UNNAMED, Batch

Item = dict[str, Any]


class TorchDataset(torch.utils.data.Dataset[Any]):
    """A torch data set whose items are dicts, for pictures and volumes. Put them into batches with `collate`.

    An item with N masks of K structures has these keys:

    - `image`: floats `[C, *spatial]`, in the file's own units and axis order.
    - `masks`: floats `[N·K, *spatial]` from 0 to 1, mask after mask, so that a transform moves them all alike. An
      ignored pixel is NaN, which the losses skip.
    - `rater_index`: `[N]`, each mask's place in `raters`, or -1 if it is unnamed.
    - `annotated`: `[N, K]`, 1 where the mask gives an opinion on the structure.
    - `name`: the image's name in the data set.

    If MONAI is installed, `image` and `masks` are its `MetaTensor`s and carry the affine, which `Spacingd` and
    `Orientationd` need. Files are read each time an item is asked for.

    Args:
        data: A data set, or its path.
        transform: A function from an item to an item, or to a list of them, such as MONAI's `Compose`.
        split: `train`, `val` or `test`. By default it has all images.

    Attributes:
        raters: The raters of the whole data set, so that their numbers are the same in every split.
        structures: The names of the K structures.

    Example:
        >>> items = raterseg.TorchDataset("study/", split="train")
        >>> items.raters, items[0]["masks"].shape
        (('careless', 'jagged', 'loose', 'tight'), torch.Size([4, 64, 64]))
    """

    def __init__(
        self, data: DataLike, transform: Callable[[Item], Any] | None = None, *, split: str | None = None
    ) -> None:
        whole = as_dataset(data)
        whole.require_images("TorchDataset")
        self._data, self._transform = whole if split is None else whole.subset(split), transform
        if not self._data.cases:
            splits = sorted({case.split for case in whole.cases if case.split})
            fix = f"Choose from: {some(splits)}." if splits else "Give the data set splits, or leave out `split`."
            raise RatersegError(f"{whole.origin}: no image is in the split {split!r}. {fix}")
        self.raters, self.structures = tuple(whole.raters), whole.structures.names
        self._rater_numbers: dict[str | None, int] = {rater: number for number, rater in enumerate(self.raters)}
        self._channels = max(case.channels for case in whole.cases)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: int) -> Any:
        case = self._data.cases[index]
        image = self._data.read_image(case)
        # Grey pictures among coloured ones get three channels.
        values = np.broadcast_to(image.values, (self._channels, *case.shape))
        item = {
            "image": _placed(np.array(values, np.float32, order="C"), image.grid),
            "masks": _placed(np.concatenate(list(self._data.read_targets(case)), dtype=np.float32), image.grid),
            "rater_index": torch.tensor([self._rater_numbers.get(mask.rater, UNNAMED) for mask in case.annotations]),
            "annotated": torch.from_numpy(self._data.annotated(case)).float(),
            "name": case.name,
        }
        return self._transform(item) if self._transform else item


def collate(items: Sequence[Item | Sequence[Item]]) -> Batch:
    """Put items of a `TorchDataset` into one batch. Give this to a `DataLoader` as `collate_fn`.

    Args:
        items: Items whose images have one size. They may have any number of masks. A list among them, as from a
            transform that cuts several patches, counts as its items.

    Returns:
        A batch of plain tensors, which the functions in `raterseg.losses` take.

    Example:
        >>> loader = torch.utils.data.DataLoader(raterseg.TorchDataset("study/"), 2, collate_fn=raterseg.collate)
        >>> next(iter(loader)).masks.shape
        torch.Size([8, 1, 64, 64])
    """
    flat = [each for item in items for each in (item if isinstance(item, Sequence) else [item])]
    images, masks, raters, annotated = (
        [torch.as_tensor(item[key]).as_subclass(Tensor) for item in flat]
        for key in ("image", "masks", "rater_index", "annotated")
    )
    for item, image, drawn, covered in zip(flat, images, masks, annotated, strict=True):
        name = item.get("name", "An item")
        if drawn.shape != (covered.numel(), *image.shape[1:]):
            raise RatersegError(
                f"{name}: its masks are {list(drawn.shape)}, and should be {[covered.numel(), *image.shape[1:]]}. "
                "Give each spatial transform the keys 'image' and 'masks', and keep the masks' channels."
            )
        if image.shape != images[0].shape:
            raise RatersegError(
                f"{name}: is {list(image.shape)}, and another image of its batch is {list(images[0].shape)}. "
                "Resize, pad or crop them to one size in the transform."
            )
    return Batch(
        torch.stack(images).float(),
        torch.cat(masks).float().clamp_(0, 1).unflatten(0, (-1, annotated[0].shape[1])),  # cubic resampling overshoots
        torch.repeat_interleave(torch.tensor([len(each) for each in raters])),
        torch.cat(raters).long(),
        torch.cat(annotated).float(),
    )


def _placed(values: np.typing.NDArray[np.float32], grid: Grid) -> Tensor:
    """Without the affine, MONAI would silently take every voxel for a cube of one millimetre."""
    if not find_spec("monai"):
        return torch.from_numpy(values)
    from monai.data.meta_tensor import MetaTensor

    affine = grid.affine if grid.dimensions == 3 else np.diag([*grid.spacing, 1, 1])
    return MetaTensor(torch.from_numpy(values), torch.from_numpy(affine))
