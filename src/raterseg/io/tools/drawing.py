"""What all tools' exports are read into."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from raterseg.core.arrays import Floats, Shape
from raterseg.io.regions import Group, Polygon, Region, parts_of

DAMAGE = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError, SyntaxError)
"""What reading raises where a document is not as its tool writes it."""
UNNAMED, UNCLASSIFIED = "foreground", "unclassified"


def cause_of(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def name_of(value: object) -> str:
    """A label or a person, as the export has it, without padding. The number 1 is the same as 1.0."""
    text = "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not (name := text.strip(" \t\n\0")):
        raise ValueError("a label or a rater has no name")
    return name


class Skipped(NamedTuple):
    """A mark that is not filled."""

    kind: str
    label: str | None
    is_outline: bool = False
    """Whether it does outline an area, so that the label's other regions are only part of the person's mask."""


@dataclass(eq=False)
class Drawing:
    """All that one person marked on one image at one time."""

    image: str
    """The file name, path or address that the tool knows the image by. Empty if only the export's name tells."""
    shape: Shape | None
    rater: str | None = None
    regions: list[tuple[str | None, Region]] = field(default_factory=list)
    """From back to front, each with its label. A region without one erases those behind it."""
    skipped: list[Skipped] = field(default_factory=list)
    confirmed: bool = False
    """Whether the person is known to have finished the image, so that no region means "nothing is here"."""
    offered: frozenset[str] | None = None
    """The labels that the person could choose from, if the export lists them."""
    subset: str = ""
    """The part of the project, which is also the folder that the tool exports the image to."""
    task: str | None = None
    originals: Sequence[str] = ()
    """The names that the image may have had before the tool renamed it, the likeliest first."""
    checksum: str | None = None
    """Of the image's file, if the export has a copy of it."""
    is_opinion: bool = True
    """False for an entry that nobody finished or that is damaged. It still keeps others' marks off its image."""
    damage: str | None = None
    _objects: dict[object, int] = field(default_factory=dict)

    @property
    def is_blank(self) -> bool:
        return not (self.regions or self.skipped)

    def reject(self, cause: str) -> None:
        self.is_opinion, self.damage, self.regions, self.skipped = False, self.damage or cause, [], []

    @contextmanager
    def rejected_if_damaged(self) -> Iterator[None]:
        """So that one bad mark costs one person's work on one image, and not the whole export."""
        try:
            yield
        except DAMAGE as error:
            self.reject(cause_of(error))

    @contextmanager
    def one_object(self, group: object = None) -> Iterator[None]:
        """What is added within is one object, together with the earlier regions of its label and `group`."""
        start = len(self.regions)
        yield
        added, self.regions[start:] = self.regions[start:], []
        for label, region in added:
            place = self._objects.setdefault((label, (start,) if group is None else str(group)), len(self.regions))
            if label is None or place == len(self.regions):
                self.regions.append((label, region))
            else:
                self.regions[place] = label, Group((*parts_of(self.regions[place][1]), region))

    def add_polygon(self, label: str | None, points: Floats, holes: tuple[Floats, ...] = ()) -> None:
        """The points are x and y in turn, in any shape."""
        if points.size % 2:
            raise ValueError("a polygon has an odd number of coordinates")
        if len(points := points.reshape(-1, 2)) < 3:
            self.skipped.append(Skipped("polygon with fewer than three points", label))
        else:
            self.regions.append((label, Polygon(points, holes)))
