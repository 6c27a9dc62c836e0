"""An image, and the masks that were drawn on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from raterseg.core.arrays import Mask, Shape
from raterseg.core.digest import digest
from raterseg.core.grids import Grid
from raterseg.core.sources import Source, bare_case, file_of, shapes_in
from raterseg.data.masks.reading import Reading
from raterseg.data.masks.settled import SettledSource

UNKNOWN = "(unknown)"


@dataclass(frozen=True, eq=False, slots=True)
class Annotation:
    """One mask: a row of the manifest, or several that are its pieces."""

    name: str
    """The mask as the manifest spells it."""
    source: Source
    rater: str | None
    structure: int | None
    """The one structure that the mask is about, or None for a label map."""
    attributes: Mapping[str, str]
    reading: Reading
    not_drawn: frozenset[int] = frozenset()
    """The structures on which a label map gives no opinion."""
    piece: str | None = None
    further_pieces: tuple["Annotation", ...] = ()
    ignored: tuple["Annotation", ...] = ()
    """Masks of the pixels on which this one gives no opinion. One that is a value in its own file has its source."""

    @property
    def pieces(self) -> tuple["Annotation", ...]:
        return self, *self.further_pieces

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(filter(None, (file_of(part.source) for part in (*self.pieces, *self.ignored)))))

    @property
    def has_object_files(self) -> bool:
        """Whether each of its pieces is a file of its own. Those within one file are spellings of one structure."""
        return self.piece is not None and len({file_of(piece.source) for piece in self.pieces}) == len(self.pieces)

    @property
    def shapes(self) -> int:
        """How many objects it lists, as shapes or as files."""
        return sum(shapes_in(piece.source) for piece in self.pieces) or len(self.pieces) * self.has_object_files

    @property
    def digest(self) -> str:
        """Of its labels. For a large volume this takes a moment, the first time."""
        checksums = [piece.reading.digest for piece in self.pieces] + [f"not {part.digest}" for part in self.ignored]
        return digest((checksums, sorted(self.not_drawn)), 24) if checksums[1:] or self.not_drawn else checksums[0]

    @property
    def settled(self) -> SettledSource | None:
        """Its masks, if a review accepted it. It is then the only mask of its structures on its image."""
        return self.source if isinstance(self.source, SettledSource) else None

    def covers(self, structure: int) -> bool:
        """Whether it gives an opinion on the structure."""
        return self.structure in (None, structure) and structure not in self.not_drawn


@dataclass(frozen=True, slots=True)
class UnusedMask:
    """A mask that was given, and is not in the data set."""

    case: str
    name: str
    files: tuple[Path, ...]
    rater: str | None
    structure: str | None
    reason: str


@dataclass(frozen=True, eq=False, slots=True)
class Case:
    """One image with all its masks."""

    name: str
    """Distinct within the data set, and safe as a relative path."""
    source: Source
    grid: Grid
    channels: int
    dtype: str
    digest: str
    """Of the pixels as they are stored, for whatever is kept as indices into them."""
    group: str | None
    split: str | None
    annotations: tuple[Annotation, ...]
    other_splits: tuple[str, ...] = ()
    """Further splits that the manifest puts this image in. An audit reports that; training refuses it."""
    channel_names: tuple[str, ...] = ()
    identity: str = ""
    """Of the pixels in any order, by which a copy is recognised. Empty for a blank image, or without one."""
    patient: str | None = field(default=None, repr=False)
    """The ID in a DICOM header. No output may hold it."""
    linked_to: str | None = field(default=None, repr=False)
    """The `unit` that it shares with its copies and its patient's other images."""

    @property
    def shape(self) -> Shape:
        return self.grid.shape

    @property
    def has_image(self) -> bool:
        return bare_case(self.source) is None

    def annotated(self, structures: int) -> Mask:
        """`[N, K]`: which structures each mask gives an opinion on."""
        return np.array([[mask.covers(index) for index in range(structures)] for mask in self.annotations])

    def describe(self, mask: Annotation, columns: Sequence[str]) -> str:
        """What the manifest says of one of its masks in these columns."""
        values = {**mask.attributes, "rater": mask.rater, "split": self.split, "group": self.group}
        return " + ".join(values[column] or UNKNOWN for column in columns)

    @property
    def masks_digest(self) -> str:
        """Changes with any mask's pixels, rater or structure."""
        return digest([(mask.digest, mask.rater, mask.structure) for mask in self.annotations])

    @property
    def grid_digest(self) -> str:
        """Changes with the image's spacing, its position and the names of its channels."""
        return digest([self.shape, [round(float(value), 3) + 0.0 for value in self.grid.matrix], self.channel_names])

    @property
    def keys(self) -> list[str]:
        """What it is known by: its patient, and its pixels. Cases that share a key are not independent."""
        people = [f"group {name}" for name in (self.group, self.patient) if name is not None]
        if self.identity:
            return [*people, self.digest, self.identity]
        return people or [self.digest]

    @property
    def unit(self) -> str:
        """What is never divided between splits or resamples. It can hold a patient's ID, so it is never written."""
        return self.linked_to or self.keys[0]


def rater_indices(annotations: Sequence[Annotation]) -> list[int]:
    """A number for who drew each mask: equal for one rater's repeats, and its own for each unnamed mask."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault(mask.rater or mask, len(numbers)) for mask in annotations]
