"""The images and patients that a model was made from, as salted checksums, so that its file names nobody."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from raterseg.core.digest import digest
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.manifest import SPLITS


@dataclass(frozen=True)
class KnownImage:
    pixels: str
    """As they were stored."""
    keys: tuple[str, ...]
    """See `Case.keys`."""
    split: Literal["train", "val", "test"]
    masks: str
    grid: str | None = None
    """Formats 1 and 2 did not keep it."""


@dataclass(frozen=True)
class KnownImages:
    salt: str
    images: tuple[KnownImage, ...] = ()

    @classmethod
    def of(cls, data: Dataset) -> "KnownImages":
        return cls(salt_of(case.digest for case in data.cases)).including(data)

    def __len__(self) -> int:
        return len(self.images)

    def count(self, split: str) -> int:
        return sum(image.split == split for image in self.images)

    def including(self, data: Dataset) -> "KnownImages":
        """With these images first, in their splits, in place of what was known of them."""
        new = tuple(map(self.record, data.cases))
        pixels = {image.pixels for image in new}
        return replace(self, images=(*new, *(image for image in self.images if image.pixels not in pixels)))

    def record(self, case: Case) -> KnownImage:
        split: Any = case.split
        keys = tuple(salted(self.salt, key) for key in case.keys)
        pixels, masks = (salted(self.salt, each) for each in (case.digest, case.masks_digest))
        return KnownImage(pixels, keys, split, masks, salted(self.salt, case.grid_digest))

    def splits(self, data: Dataset) -> dict[str, str]:
        """By `Case.unit`, the split in which the model had those images or patients. Of several, the least held-out."""
        found = ((case.unit, self._by_key.get(salted(self.salt, key))) for case in data.cases for key in case.keys)
        return _least_held_out((unit, split) for unit, split in found if split)

    def among(self, data: Dataset, *splits: str) -> list[Case]:
        """The cases that the model had in these splits, with their copies and their patients' other images."""
        known = self.splits(data)
        return [case for case in data.cases if known.get(case.unit) in splits]

    def is_source(self, data: Dataset) -> bool:
        """Whether this is the data set that the model came from, and not one that shares a few images with it."""
        shared = sum(salted(self.salt, case.identity) in self._by_key or self._has(case) for case in data.cases)
        return 2 * shared >= min(len(self), len(data))

    def _has(self, case: Case) -> bool:
        return salted(self.salt, case.digest) in self._pixels

    @cached_property
    def _pixels(self) -> set[str]:
        return {image.pixels for image in self.images}

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return _least_held_out((key, image.split) for image in self.images for key in image.keys)


def salt_of(pixel_digests: Iterable[str]) -> str:
    """It differs between data sets, and one data set always gives the same model file."""
    return digest(sorted(pixel_digests))


def salted(salt: str, value: str) -> str:
    return hmac.new(salt.encode(), value.encode(errors="surrogatepass"), "sha256").hexdigest()[:16]


def _least_held_out(splits: Iterable[tuple[str, str]]) -> dict[str, str]:
    return dict(sorted(splits, key=lambda pair: -SPLITS.index(pair[1])))
