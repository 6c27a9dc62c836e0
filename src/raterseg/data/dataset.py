"""`Dataset`: images and their masks, checked and ready to read."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import SupportsIndex, overload

import numpy as np

from raterseg.core.arrays import Array, Mask
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError, counted, some, unknown, warn
from raterseg.core.image import Image
from raterseg.core.names import folded, natural_order, respelt, shown_path
from raterseg.data.cases import Annotation, Case, UnusedMask
from raterseg.data.items import AnnotatedImage
from raterseg.data.manifest import SPLITS, column_name
from raterseg.data.masks.reader import MaskReader, union
from raterseg.data.masks.structure_masks import StructureMasks, read_structures
from raterseg.data.ratios import Ratio
from raterseg.data.structures import Structures
from raterseg.io.formats import load_image


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images and their masks, checked and ready to read. Make one with `load_dataset` or `dataset_from_arrays`.

    It is a sequence of `AnnotatedImage`. An image is taken by its number or its name, and a slice is a data set.

    Example:
        >>> data = raterseg.dataset_from_arrays(np.zeros((2, 4, 4)), [{"ann": np.eye(4)}, {"bob": np.tri(4)}])
        >>> [(item.name, item.raters, int(item.masks.sum())) for item in data]
        [('image-0', ('ann',), 4), ('image-1', ('bob',), 10)]
    """

    cases: tuple[Case, ...]
    reader: MaskReader
    spacing: tuple[float, float] | None = None
    location: Path | None = None
    """The manifest, or the folder that was scanned."""
    modality: str | None = None
    unreadable: tuple[str, ...] = ()
    """What is wrong with the files whose images were left out, for a command that reports them at its end."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Each image that was given and is not among the cases, with the reason."""
    notes: tuple[str, ...] = ()
    """What loading warned of about the masks' meaning, for a report to repeat."""
    ratios: tuple[Ratio, ...] = ()
    spellings: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Other names of the structures, which predictions may use too."""
    on_label: int = 255
    """The label that the masks use for inside, where each file holds one structure."""
    unused: tuple[UnusedMask, ...] = ()
    skipped: tuple[str, ...] = ()
    """What is wrong with the skipped input that belongs to no known image, such as a damaged export."""

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[AnnotatedImage]:
        return (AnnotatedImage(case, self.reader, self.read_image) for case in self.cases)

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> AnnotatedImage: ...

    @overload
    def __getitem__(self, key: slice) -> "Dataset": ...

    def __getitem__(self, key: SupportsIndex | str | slice) -> "AnnotatedImage | Dataset":
        if isinstance(key, slice):
            return self.with_cases(self.cases[key])
        if isinstance(key, str):
            names = [case.name for case in self.cases]
            if (name := respelt([key], names)[0]) not in names:
                raise KeyError(str(unknown("image", key, names)))
            key = names.index(name)
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"There is no image {key}: the data set has {counted(len(self), 'image')}.")
        return AnnotatedImage(self.cases[key], self.reader, self.read_image)

    def __repr__(self) -> str:
        unnamed = sum(annotation.rater is None for annotation in self.annotations)
        raters = f"{counted(len(self.raters), 'rater')} ({some(self.raters, 6)})" if self.raters else "no rater names"
        images = counted(len(self), "volume" if self.dimensions == 3 else "image")
        images += "" if self.has_images else f" ({sum(not case.has_image for case in self.cases):,} as masks alone)"
        return (
            f"{images}, {counted(len(self.annotations), 'mask')}"
            f"{f' ({unnamed:,} unnamed)' if unnamed and self.raters else ''}, {raters}, "
            f"structures: {some(self.structures.names, 6)}{', as separate objects' * self.instances}"
        )

    @property
    def structures(self) -> Structures:
        return self.reader.structures

    @property
    def instances(self) -> bool:
        """Whether the masks number or list their objects, so that touching ones are apart."""
        return bool(self.reader.instances)

    @property
    def origin(self) -> str:
        """What to call the data set in a message."""
        return str(self.location or "The data set")

    @property
    def title(self) -> str:
        """What to call it in a report."""
        return shown_path(self.location) if self.location else self.origin

    @property
    def dimensions(self) -> int:
        return self.cases[0].grid.dimensions if self.cases else 2

    @property
    def is_volumetric(self) -> bool:
        return self.dimensions == 3

    @property
    def channel_names(self) -> tuple[str, ...]:
        """Empty unless all images have the same ones, in any order."""
        is_shared = len({frozenset(map(folded, case.channel_names)) for case in self.cases}) == 1
        return self.cases[0].channel_names if is_shared else ()

    @property
    def has_images(self) -> bool:
        return all(case.has_image for case in self.cases)

    @cached_property
    def has_ignored(self) -> bool:
        """Whether any mask leaves pixels unjudged."""
        return any(mask.ignored for mask in self.annotations)

    @property
    def distance_unit(self) -> str:
        return self.cases[0].grid.unit

    @property
    def annotations(self) -> list[Annotation]:
        return [annotation for case in self.cases for annotation in case.annotations]

    @property
    def raters(self) -> list[str]:
        """The raters' names, in order."""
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

    def require_images(self, purpose: str) -> None:
        if lacking := [case.name for case in self.cases if not case.has_image]:
            raise RatersegError(
                f"{self.origin}: {purpose} needs the images, and {counted(len(lacking), 'case')} ({some(lacking)}) "
                "came as masks alone. Add the images to the folder, or to the manifest's `image` column."
            )

    def read_image(self, case: Case) -> Image:
        if not case.has_image:
            self.require_images("this")
        image = load_image(case.source, case.grid.dimensions, self.reader.apply_exif, self.spacing)
        grid = image.grid if image.grid.unit == case.grid.unit else case.grid
        return replace(image, grid=grid, channel_names=case.channel_names)

    def structure_masks(
        self, case: Case, structures: Iterable[int] | None = None, margin: int = 0
    ) -> Iterator[StructureMasks]:
        """The masks of each structure that has any, cropped to a box around them with `margin` pixels to spare."""
        wanted = range(len(self.structures)) if structures is None else structures
        return read_structures(self.reader, case, wanted, margin)

    def read_mask(self, case: Case, mask: Annotation, structure: int) -> Mask:
        """`[*spatial]`, for a structure that the mask covers."""
        return next(self.reader.crops(mask, [structure], case.shape)).whole()

    def read_masks(self, case: Case) -> Mask:
        """`[N, K, *spatial]`. A structure that a mask does not cover is all False: see `annotated`."""
        return self.reader.read_all(case)

    def read_targets(self, case: Case) -> Iterator[Array]:
        """Each mask as `[K, *spatial]` floats for training, with soft masks' fractions, and NaN where ignored."""
        return (self.reader.read_shares(mask, case.shape) for mask in case.annotations)

    def target_crops(self, case: Case, mask: Annotation) -> Iterator[tuple[int, Crop]]:
        """As one of `read_targets`, a structure at a time, and with zeros where it is ignored."""
        covered = list(filter(mask.covers, range(len(self.structures))))
        if self.reader.soft:
            shares = np.nan_to_num(self.reader.read_shares(mask, case.shape)[covered])
            return zip(covered, map(Crop.of, shares), strict=True)
        return zip(covered, self.reader.crops(mask, covered, case.shape), strict=True)

    def ignored_by_all(self, case: Case) -> Crop | None:
        """The pixels that every mask of some structure ignores, if there are any."""
        regions = [self.reader.ignored(mask, case.shape) for mask in case.annotations]
        shared = []
        for covering in np.unique(self.annotated(case).T, axis=0) if any(regions) else ():
            theirs = [regions[index] for index in np.flatnonzero(covering)]
            if theirs and all(theirs) and (first := theirs[0]):
                values = np.all([region.within(first.box) for region in theirs if region], axis=0)
                shared += [replace(first, values=values)] * bool(values.any())
        return union(shared)

    def annotated(self, case: Case) -> Mask:
        """`[N, K]`: which structures each mask gives an opinion on."""
        return case.annotated(len(self.structures))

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
        """Take the images of one split.

        Args:
            split: train, val or test. Any other name gives a warning.

        Returns:
            A data set, which is empty if no image is in that split.

        Example:
            >>> data = raterseg.dataset_from_arrays(np.zeros((1, 4, 4)), [np.eye(4)], splits=["train"])
            >>> len(data.subset("train")), len(data.subset("val"))
            (1, 0)
        """
        if split not in (*SPLITS, None):
            sizes = ", ".join(f"{sum(case.split == name for case in self.cases):,} in {name}" for name in SPLITS)
            warn(f"{unknown('split', str(split), SPLITS)} The subset is empty. Of the images, there are {sizes}.")
        return self.with_cases(case for case in self.cases if case.split == split)

    def unused_mask(self, case: Case, mask: Annotation, reason: str) -> UnusedMask:
        structure = None if mask.structure is None else self.structures.names[mask.structure]
        return UnusedMask(case.name, mask.name, mask.files, mask.rater, structure, reason)

    def without(self, annotations: Iterable[Annotation], reason: str = "it was excluded") -> "Dataset":
        """Leave out these masks, and the images that then have none."""
        gone = set(annotations)
        unused = [
            self.unused_mask(case, mask, reason) for case in self.cases for mask in case.annotations if mask in gone
        ]
        kept = [
            replace(case, annotations=tuple(mask for mask in case.annotations if mask not in gone))
            for case in self.cases
        ]
        result = self.with_cases(case for case in kept if case.annotations)
        if self.cases and not result.cases:
            raise RatersegError(f"{self.origin}: every mask is excluded. Exclude fewer.")
        emptied = {case.name: "all its masks are excluded" for case in kept if not case.annotations}
        return replace(result, left_out={**self.left_out, **emptied}, unused=(*self.unused, *unused))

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
