"""The things that raters outline, and how they relate to the labels in mask files."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Annotated, Any

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.digest import Plain, named
from raterseg.io.pictures.labels import label_pixels, label_text, parse_label


class _AsText:
    """Has pydantic spell a label as `dataset.toml` does."""

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        from pydantic_core import core_schema

        spelt = core_schema.plain_serializer_function_ser_schema(label_text)
        return core_schema.no_info_before_validator_function(parse_label, handler(source), serialization=spelt)


Label = Annotated[int, _AsText()]


@dataclass(frozen=True)
class Structures:
    """K structures, each its own channel, so that they may nest, exclude each other or overlap."""

    names: tuple[str, ...]
    labels: tuple[tuple[Label, ...], ...] = ()
    """Each structure's labels in a mask file. Empty where each structure has its own files."""
    background: tuple[Label, ...] = (0,)
    nested: tuple[tuple[int, int], ...] = ()
    """(inner, outer) pairs, as seen in the masks. Only needed without `labels`, which imply them."""
    exclusive: tuple[tuple[int, int], ...] = ()

    def __len__(self) -> int:
        return len(self.names)

    @property
    def all_labels(self) -> list[int]:
        return sorted({*self.background, *(label for labels in self.labels for label in labels)})

    @property
    def fit_one_picture(self) -> bool:
        """Whether one label per pixel says it all: any two structures are nested or apart."""
        pairs = permutations(map(set, self.labels), 2)
        return len(self) == 1 or (bool(self.labels) and all(a <= b or b <= a or not a & b for a, b in pairs))

    @property
    def has_rivals(self) -> bool:
        """Whether some two structures never share a pixel."""
        return bool(self.exclusive) or any(not a & b for a, b in permutations(map(set, self.labels), 2))

    @property
    def nested_pairs(self) -> list[tuple[int, int]]:
        """(inner, outer), whether the label values say so or the masks did."""
        values = list(enumerate(map(set, self.labels)))
        return [*self.nested, *((inner, outer) for inner, few in values for outer, many in values if few < many)]

    def select(self, labels: Array, structure: int) -> Mask:
        """Where the labels are those of a structure."""
        members = self.labels[structure]
        return labels == members[0] if len(members) == 1 else np.isin(labels, members)

    def to_picture(self, masks: Mask) -> Array:
        """`[K, H, W]` masks as one picture in the labels of the training masks; 0 and 255 for one structure."""
        if len(self) == 1:
            return masks[0] * np.uint8(255)
        labels, patterns = self._patterns()
        numbers, fits = _exact_pattern(masks, patterns)
        if not fits.all():
            numbers[~fits] = _best_pattern(masks[:, ~fits].astype(np.float32), patterns)
        return label_pixels(numbers, labels)

    def decide(self, scores: Floats, cuts: Sequence[float] = ()) -> Mask:
        """`[K, ...]` scores to masks: above its cut, or 0.5, is inside, as far as nesting and exclusion allow.

        A structure whose scores are NaN is unknown: it constrains no other.
        """
        if any(cut != 0.5 for cut in cuts):
            scores = scores + (0.5 - np.array(cuts, np.float32)).reshape(-1, *[1] * (scores.ndim - 1))
        known = ~np.isnan(scores.reshape(len(self), -1)[:, 0])
        masks = scores > 0.5
        if len(self) > 1 and self.labels:
            patterns = self._patterns()[1]
            torn = ~_exact_pattern(masks, patterns)[1] if known.all() else np.ones(masks.shape[1:], bool)
            if torn.any():
                masks[:, torn] = patterns.T[:, _best_pattern(scores[:, torn], patterns & known)]
            return masks
        for first, second in self.exclusive:
            both = masks[first] & masks[second]
            masks[first] &= ~both | (scores[first] >= scores[second])
            masks[second] &= ~(both & masks[first])
        for _ in self.nested:  # repeated, so that a cut passes down a whole chain
            for inner, outer in self.nested:
                masks[inner] &= masks[outer] | ~known[outer]
        return masks

    @property
    def content(self) -> Plain:
        """For stored checksums."""
        relations = {"nested": self.nested, "exclusive": self.exclusive}
        return named("Structures", names=self.names, labels=self.labels, background=self.background, **relations)

    def _patterns(self) -> tuple[list[int], Mask]:
        """A label for each combination of structures, and that combination: `[labels, K]`, the emptiest first."""
        inside = dict.fromkeys(label for labels in self.labels for label in labels)
        first: dict[tuple[bool, ...], int] = {}
        for label in (self.background[0], *inside):
            first.setdefault(tuple(label in members for members in self.labels), label)
        patterns = sorted(first, key=sum)
        return [first[pattern] for pattern in patterns], np.array(patterns)


def _exact_pattern(masks: Mask, patterns: Mask) -> tuple[Array, Mask]:
    """Per pixel, the number of the pattern that the masks form, and whether they form any. Nearly all pixels do."""
    numbers, count = np.zeros((2, *masks.shape[1:]), np.min_scalar_type(max(patterns.shape)))
    for mask in masks:
        count += mask.view(np.uint8)  # a view spares numpy a cast
    fits = count == 0
    for number, pattern in enumerate(patterns[1:], start=1):
        is_it = count == int(pattern.sum())
        for structure in np.flatnonzero(pattern):
            is_it &= masks[structure]
        numbers += is_it.view(np.uint8) * numbers.dtype.type(number)
        fits |= is_it
    return numbers, fits


def _best_pattern(scores: Floats, patterns: Mask) -> Array:
    """Per pixel, the pattern that the scores support most; a tie goes to the earlier one."""
    best = np.zeros(scores.shape[1:], np.uint16)
    best_support = np.zeros(scores.shape[1:], scores.dtype)
    for index, pattern in enumerate(patterns[1:], start=1):
        support = (scores[pattern] - 0.5).sum(axis=0)
        best[support > best_support] = index
        np.maximum(best_support, support, out=best_support)
    return best
