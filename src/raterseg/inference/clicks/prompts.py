"""What a person says about an object: a box around it, and clicks inside and outside it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from raterseg.core.arrays import Box, Shape
from raterseg.core.errors import RatersegError

Point = tuple[int, ...]
MOST_CLICKS = 200


@dataclass(frozen=True)
class Prompt:
    """In array indices. The box is its first corner and the one just past its last."""

    box: tuple[Point, Point] | None = None
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()

    @classmethod
    def checked(cls, shape: Shape, box: ArrayLike | None, inside: ArrayLike, outside: ArrayLike) -> "Prompt":
        """From what a user gave. A box may reach past the image's edge."""
        ins, outs = _points(inside, "inside", shape), _points(outside, "outside", shape)
        if len(ins) + len(outs) > MOST_CLICKS:
            raise RatersegError(f"There are {len(ins) + len(outs):,} clicks. Give at most {MOST_CLICKS}.")
        for point in ins + outs:
            if not all(0 <= index < side for index, side in zip(point, shape, strict=True)):
                raise RatersegError(f"The click {point} is not in the image, whose shape is {shape}. {_form(shape)}")
        if both := set(ins) & set(outs):
            raise RatersegError(f"The click {both.pop()} is both inside and outside. Remove one of the two.")
        if box is None:
            return cls(None, ins, outs)
        corners = np.array(_points(box, "box", shape))
        if len(corners) != 2 or (corners.clip(0, shape)[0] >= corners.clip(0, shape)[1]).any():
            raise RatersegError(
                f"The box {corners.tolist()} holds nothing of the image, whose shape is {shape}. "
                f"Give its first corner and the one just past its last. {_form(shape)}"
            )
        first, last = corners.clip(0, shape).tolist()
        return cls((tuple(first), tuple(last)), ins, outs)

    @property
    def spans(self) -> Box:
        """The box, to index with."""
        return tuple(map(slice, *self.box)) if self.box else ()

    def on_slice(self, axis: int, index: int) -> "Prompt":
        """What of a volume's prompt lies on one slice."""

        def flat(points: Iterable[Point]) -> tuple[Point, ...]:
            return tuple(point[:axis] + point[axis + 1 :] for point in points)

        corners = flat(self.box) if self.box and self.box[0][axis] <= index < self.box[1][axis] else None
        inside, outside = (flat(p for p in points if p[axis] == index) for points in (self.inside, self.outside))
        return Prompt((corners[0], corners[1]) if corners else None, inside, outside)


def _points(value: ArrayLike, name: str, shape: Shape) -> tuple[Point, ...]:
    try:
        points = np.array(value, float, ndmin=2)
        is_usable = not points.size or (points.shape[1:] == (len(shape),) and (abs(points) < 2**31).all())
    except (TypeError, ValueError):
        is_usable = False
    if not is_usable:
        raise RatersegError(f"{name} is {value!r:.80}, and not a list of points. {_form(shape)}")
    return tuple(map(tuple, points.reshape(-1, len(shape)).round().astype(int).tolist()))


def _form(shape: Shape) -> str:
    return f"A point is ({', '.join(('slice', 'row', 'column')[-len(shape) :])})."
