"""A click or a box that corrects a contour. Its model, and torch, are loaded only when they are first asked for."""

from dataclasses import dataclass

import numpy as np
import scipy

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError
from raterseg.core.objects import connected_parts
from raterseg.web.editor.drafts import Clicked, flipped
from raterseg.web.viewer.planes import Plane

_MOST_BOXES = 12
_MOST_REMEMBERED = 50
_BY_A_BOX = 0.25
"""A click within this share of a box's size from it is about the same object."""


def require(has_image: bool) -> None:
    """Load the model, or say why clicks cannot work."""
    if not has_image:
        raise RatersegError("Clicks follow the image, and these masks came without one. Use the other tools.")
    from raterseg.inference.clicks import sam

    sam.load_sam()


def boxed(picture: Array, mask: Mask) -> Mask:
    """What the model finds in the box around each of the mask's parts."""
    from raterseg.inference.clicks.outline import Prompt, outline

    boxes = scipy.ndimage.find_objects(connected_parts(mask))
    if len(boxes) > _MOST_BOXES:
        raise RatersegError(f"This slice has over {_MOST_BOXES} objects. Carry them with another tool than Click.")
    prompts = (Prompt(((rows.start, columns.start), (rows.stop, columns.stop))) for rows, columns in boxes)
    return np.any([outline(picture, prompt) for prompt in prompts], axis=0)


def encode(picture: Array) -> None:
    from raterseg.inference.clicks.outline import encode_ahead

    encode_ahead(picture)


def clicked_at(structure: str, points: Floats, adds: bool, plane: Plane) -> Clicked:
    """`points` are `[n, 2]` of x and y on the page: the click, or two corners of a box. Off the image, it has none."""
    indices = np.floor(points[:, ::-1] / (plane.stretch, 1)).astype(int)
    box = np.clip([indices.min(axis=0), indices.max(axis=0) + 1], 0, plane.shape)
    corners = box[: len(points)].tolist() if (box[0] < box[1]).all() else []
    return Clicked(structure, tuple((row, column) for row, column in corners), adds)


@dataclass(frozen=True)
class Click:
    clicked: Clicked
    earlier: list[tuple[Clicked, Crop]]
    """The clicks just before it, with what they flipped. By itself, a click would often undo the last one."""
    picture: Array
    """The slice as the person sees it."""
    plane: Plane
    slice: int

    def __call__(self, mask: Crop) -> tuple[Crop, Crop]:
        """What the mask should be, and where that differs."""
        plane, before = self.plane, self.plane.cut(mask, self.slice)
        after = self._outlined(mask, before) if self.clicked.points else before
        return plane.place(Crop.of(after), self.slice), plane.place(Crop.of(after != before), self.slice)

    def _outlined(self, mask: Crop, before: Mask) -> Mask:
        """Clicks in or by the last box outline its object anew. Any other changes the contour only where it is."""
        from raterseg.inference.clicks.outline import Prompt, outline

        series = [*(clicked for clicked, _ in self.earlier), self.clicked]
        last = max((place for place, clicked in enumerate(series) if len(clicked.points) == 2), default=-1)
        clicks = {clicked.points[0]: clicked.adds for clicked in series[last + 1 :][-_MOST_REMEMBERED:]}
        box, start = series[last].points if last >= 0 else None, before
        if box and all(_is_by(box, clicked.points[0]) for clicked in series[last + 1 :]):
            start = self.plane.cut(flipped([mask, *(flips for _, flips in self.earlier[last:])]), self.slice)
        else:
            box, new = None, self.clicked.points[0]
            clicks = {point: adds for point, adds in clicks.items() if before[point] == adds or point == new}
        inside, outside = ([point for point, adds in clicks.items() if adds == side] for side in (True, False))
        return outline(self.picture, Prompt.checked(before.shape, box, inside, outside), start)


def _is_by(box: tuple[tuple[int, int], ...], point: tuple[int, int]) -> bool:
    first, last = np.array(box)
    margin = _BY_A_BOX * (last - first)
    return bool(((first - margin <= point) & (point < last + margin)).all())
