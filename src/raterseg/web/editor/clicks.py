"""A click or a box that corrects a contour. Its model, and torch, are loaded only when they are first asked for."""

from dataclasses import dataclass

import numpy as np
import scipy

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError
from raterseg.core.objects import connected_parts
from raterseg.web.viewer.planes import Plane

_MOST_BOXES = 12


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


@dataclass(frozen=True)
class Click:
    adds: bool
    points: Floats
    """`[n, 2]` of x and y on the page: the click, or two corners of a box."""
    picture: Array
    """The slice as the person sees it."""
    plane: Plane
    slice: int

    def __call__(self, mask: Crop) -> tuple[Crop, Crop]:
        """What the mask should be, and where that differs."""
        from raterseg.inference.clicks.outline import Prompt, outline

        plane = self.plane
        points = np.floor(self.points[:, ::-1] / (plane.stretch, 1))
        if len(points) == 2:
            box = np.clip([points.min(axis=0), points.max(axis=0) + 1], 0, plane.shape)
            prompt = Prompt.checked(plane.shape, box, (), ()) if (box[0] < box[1]).all() else None
        elif ((points >= 0) & (points < plane.shape)).all():
            prompt = Prompt.checked(plane.shape, None, *((points, ()) if self.adds else ((), points)))
        else:
            prompt = None
        before = plane.cut(mask, self.slice)
        after = outline(self.picture, prompt, before) if prompt else before
        return plane.place(Crop.of(after), self.slice), plane.place(Crop.of(after != before), self.slice)
