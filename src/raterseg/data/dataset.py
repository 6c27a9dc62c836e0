"""Dataset, Case and Annotation."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from raterseg.arrays import Array, Mask, Shape
from raterseg.data.manifest import column_name
from raterseg.data.masks import MaskReader
from raterseg.data.structures import Structures
from raterseg.errors import RatersegError, counted, some, unknown
from raterseg.io.digest import digest
from raterseg.io.formats import load_image
from raterseg.io.grids import Grid
from raterseg.io.image import Image
from raterseg.io.names import respelt
from raterseg.io.sources import Source

UNKNOWN = "(unknown)"


@dataclass(frozen=True, eq=False, slots=True)
class Annotation:
    """One mask: a row of the manifest."""

    name: str
    """The mask as the manifest spells it."""
    source: Source
    rater: str | None
    structure: int | None
    """The one structure that the mask is about, or None if it covers all."""
    attributes: Mapping[str, str]
    digest: str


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
    """Of the pixels, so that the image is recognised under another name or lossless format."""
    group: str | None
    split: str | None
    annotations: tuple[Annotation, ...]
    other_splits: tuple[str, ...] = ()
    """Further splits that the manifest puts this image in. An audit reports that; training refuses it."""

    @property
    def shape(self) -> Shape:
        return self.grid.shape

    def describe(self, mask: Annotation, columns: Sequence[str]) -> str:
        """What the manifest says of one of its masks in these columns."""
        values = {**mask.attributes, "rater": mask.rater, "split": self.split, "group": self.group}
        return " + ".join(values[column] or UNKNOWN for column in columns)

    @property
    def masks_digest(self) -> str:
        """Changes with any mask's pixels, rater or structure."""
        return digest([(mask.digest, mask.rater, mask.structure) for mask in self.annotations])

    @property
    def unit(self) -> str:
        """What is never divided between splits or resamples: the group, or else the image."""
        return f"group {self.group}" if self.group is not None else self.digest


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images and their masks, checked and ready to read. Make one with `load_dataset` or `dataset_from_arrays`."""

    cases: tuple[Case, ...]
    reader: MaskReader
    spacing: tuple[float, float] | None = None
    location: Path | None = None
    """The manifest, or the folder that was scanned."""
    modality: str | None = None
    unreadable: tuple[str, ...] = ()
    """What is wrong with the files whose images were left out, for a command that reports them at its end."""

    def __len__(self) -> int:
        return len(self.cases)

    def __repr__(self) -> str:
        unnamed = sum(annotation.rater is None for annotation in self.annotations)
        raters = f"{counted(len(self.raters), 'rater')} ({some(self.raters, 6)})" if self.raters else "no rater names"
        images = counted(len(self), "volume" if self.dimensions == 3 else "image")
        return (
            f"{images}, {counted(len(self.annotations), 'mask')}"
            f"{f' ({unnamed:,} unnamed)' if unnamed and self.raters else ''}, {raters}, "
            f"structures: {some(self.structures.names, 6)}"
        )

    @property
    def structures(self) -> Structures:
        return self.reader.structures

    @property
    def origin(self) -> str:
        """What to call the data set in a message."""
        return str(self.location or "The data set")

    @property
    def dimensions(self) -> int:
        return self.cases[0].grid.dimensions if self.cases else 2

    @property
    def distance_unit(self) -> str:
        return self.cases[0].grid.unit

    @property
    def annotations(self) -> list[Annotation]:
        return [annotation for case in self.cases for annotation in case.annotations]

    @property
    def raters(self) -> list[str]:
        return natural_order({annotation.rater for annotation in self.annotations if annotation.rater})

    @property
    def most_masks(self) -> int:
        """The most that one structure has on one image."""
        return max(int(self.annotated(case).sum(axis=0).max()) for case in self.cases)

    @property
    def attributes(self) -> list[str]:
        return list(self.cases[0].annotations[0].attributes) if self.cases else []

    @property
    def known_columns(self) -> list[str]:
        return ["rater", "split", "group", *self.attributes]

    def read_image(self, case: Case) -> Image:
        return load_image(case.source, case.grid.dimensions, self.reader.apply_exif, self.spacing)

    def read_masks(self, case: Case) -> Mask:
        """`[N, K, *spatial]`. A structure that a mask does not cover is all False: see `annotated`."""
        return np.stack([self.reader.read(mask.source, mask.structure, case.shape) for mask in case.annotations])

    def read_targets(self, case: Case) -> Iterator[Array]:
        """Each mask as `[K, *spatial]` floats for training, which keep the fractions of soft masks."""
        return (self.reader.read_shares(mask.source, mask.structure, case.shape) for mask in case.annotations)

    def labelled_masks(self, case: Case, structure: int) -> dict[Annotation, tuple[str, Mask]]:
        """The masks of one structure, each with its rater's name or else its file's."""
        return {
            annotation: (annotation.rater or PurePosixPath(annotation.name.replace("\\", "/")).name, mask[structure])
            for annotation, mask in zip(case.annotations, self.read_masks(case), strict=True)
            if annotation.structure in (None, structure)
        }

    def annotated(self, case: Case) -> Mask:
        """`[N, K]`: which structures each mask gives an opinion on."""
        structures = range(len(self.structures))
        return np.array([[mask.structure in (None, index) for index in structures] for mask in case.annotations])

    def columns(self, names: Sequence[str]) -> list[str]:
        """The columns that `--by` names, one at a time or with commas between."""
        known = self.known_columns
        names = [names] if isinstance(names, str) else names
        asked = [part.strip() for name in names for part in ([name] if name in known else name.split(","))]
        columns = [name.lower() if name.lower() in known else column_name(name) for name in asked]
        for name, column in zip(asked, columns, strict=True):
            if column not in known:
                raise unknown("column to group by", name, known)
        return list(dict.fromkeys(columns))

    def with_cases(self, cases: Iterable[Case]) -> "Dataset":
        return replace(self, cases=tuple(cases))

    def subset(self, split: str) -> "Dataset":
        return self.with_cases(case for case in self.cases if case.split == split)

    def without(self, annotations: Iterable[Annotation]) -> "Dataset":
        """Leave out these masks, and the images that then have none."""
        gone = set(annotations)
        kept = (
            replace(case, annotations=tuple(mask for mask in case.annotations if mask not in gone))
            for case in self.cases
        )
        result = self.with_cases(case for case in kept if case.annotations)
        if self.cases and not result.cases:
            raise RatersegError(f"{self.origin}: every mask is excluded. Exclude fewer.")
        return result

    def only(self, annotations: Iterable[Annotation]) -> "Dataset":
        return self.without(set(self.annotations) - set(annotations))

    def without_raters(self, raters: Sequence[str]) -> "Dataset":
        for rater in raters:
            if rater not in self.raters:
                raise unknown("rater", rater, self.raters)
        return self.without(mask for mask in self.annotations if mask.rater in raters)

    def anonymous(self) -> "Dataset":
        return self._renamed({})

    def spelt_like(self, variants: Sequence[str]) -> "Dataset":
        """With the accents in raters' names encoded as in these."""
        names = respelt(self.raters, variants)
        return self if names == self.raters else self._renamed(dict(zip(self.raters, names, strict=True)))

    def _renamed(self, raters: Mapping[str | None, str]) -> "Dataset":
        return self.with_cases(
            replace(case, annotations=tuple(replace(mask, rater=raters.get(mask.rater)) for mask in case.annotations))
            for case in self.cases
        )


def natural_order(names: Iterable[str]) -> list[str]:
    """`rater2` before `rater10`."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(12), name.casefold()), name))


def rater_indices(annotations: Sequence[Annotation]) -> list[int]:
    """A number for who drew each mask: equal for one rater's repeats, and its own for each unnamed mask."""
    numbers: dict[object, int] = {}
    return [numbers.setdefault(mask.rater or mask, len(numbers)) for mask in annotations]
