"""What the values and channels of another tool's predictions stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from raterseg.core.arrays import Array, Floats, Mask, Shape
from raterseg.core.errors import RatersegError, argument, counted, some, unknown, warn
from raterseg.core.names import folded
from raterseg.data.structures import Structures
from raterseg.evaluation.sources.numbering import is_numbered
from raterseg.io.pictures.labels import distinct, label_text, parse_label

Labels = Mapping[str, int | str | Sequence[int | str]]
"""From a structure's name to its values in the predicted masks."""

_ROUNDING = 0.02
"""How far a softmax that was stored in half precision may be from adding up to 1."""


class CodingError(ValueError):
    """The cause alone. Whoever knows where the values came from adds that."""


@dataclass
class Coding:
    structures: Structures
    is_declared: bool = False
    """Whether the user or the tool gave the values. Any other value is then background, and not a mistake."""
    _ignored: set[int] = field(default_factory=set)
    _has_warned: bool = False

    @classmethod
    def declared(cls, labels: Mapping[str, Sequence[int]], drawn: Structures) -> "Coding":
        """A structure also takes the values of those that lie inside it in the `drawn` masks, as a cup in its disc."""
        spellings = {folded(name): name for name in drawn.names}
        values = {spellings.get(folded(name), name): set(given) for name, given in labels.items()}
        for inner, outer in drawn.nested_pairs:
            if drawn.names[outer] in values:
                values[drawn.names[outer]] |= values.get(drawn.names[inner], set())
        return cls(Structures(tuple(values), tuple(tuple(sorted(found)) for found in values.values())), True)

    @classmethod
    def asked(cls, labels: Labels, drawn: Structures) -> "Coding":
        parsed = {}
        for name, given in labels.items():
            if folded(name) not in map(folded, drawn.names):
                raise unknown(f"structure in {argument('labels')}:", name, drawn.names)
            values = [
                parse_label(value)
                for value in (given.split(",") if isinstance(given, str) else np.ravel(given).tolist())
            ]
            if not values or not all(values):
                example = argument("labels", {name: "1,2"})
                raise RatersegError(f"The values of {name} are '{given}'. Give whole numbers above 0, as in {example}.")
            parsed[name] = [value for value in values if value]
        return cls.declared(parsed, drawn)

    def read(self, values: Array, shape: Shape, has_objects: bool) -> tuple[Array, Floats | None]:
        """The masks or numbered maps `[K, *shape]` in an array of any kind, and their probabilities if it has any."""
        channels = as_channels(values, shape)
        is_hard = channels.dtype.kind != "f" or np.array_equal(channels, np.rint(channels))
        if is_hard and has_objects and not self.is_declared and len(channels) == len(self.structures):
            maps = channels.astype(np.int32)
            numbered = [is_numbered(each) for each in maps]
            if any(numbered) and np.isin(maps[np.logical_not(numbered)], (0, 1)).all():
                return maps, None
        if is_hard and len(channels) == 1 and channels.min() >= 0:
            return self.from_label_map(channels[0].astype(np.int32)), None
        masks, probabilities = self.from_probabilities(channels)
        return masks, None if is_hard else probabilities

    def from_label_map(self, labels: Array) -> Mask:
        structures, present = self.structures, set(distinct(labels))
        if not self.is_declared and len(structures) == 1 and (present <= {0, 1} or present <= {0, 255}):
            return labels[None] > 0
        if not structures.labels and len(structures) > 1:
            raise CodingError(f"is one label map, and the structures have no values. {self.hint}")
        strays = present - set(structures.all_labels)
        if strays and not self.is_declared:
            expected = some(map(label_text, structures.all_labels), 9) if structures.labels else "just on and off"
            raise CodingError(f"has the value {label_text(max(strays))}; the masks should be {expected}. {self.hint}")
        self._ignored |= strays
        if not structures.labels:
            return labels[None] > 0
        return np.stack([structures.select(labels, structure) for structure in range(len(structures))])

    def from_probabilities(self, channels: Array) -> tuple[Mask, Floats]:
        """From a channel per structure, or from a softmax with a channel per label value."""
        if not (channels.min() >= 0 and channels.max() <= 1 + _ROUNDING):
            raise CodingError(
                f"has values from {channels.min():.3g} to {channels.max():.3g}, so they are neither probabilities nor "
                "one label map. If they are logits, apply a sigmoid or a softmax"
            )
        channels, structures = channels.astype(np.float32, copy=False), self.structures
        members, total = self._softmax_channels(len(channels)), channels.sum(axis=0)
        if len(channels) == len(structures) and not (members and np.abs(total - 1).max() < _ROUNDING):
            return structures.decide(channels), channels
        if not members or total.max() > 1 + _ROUNDING:
            raise CodingError(
                f"has {counted(len(channels), 'channel')}. Give one for each structure ({some(structures.names, 6)}), "
                "or a softmax with one for each label value, the background first"
            )
        winners = channels.argmax(axis=0)
        masks = np.stack([np.isin(winners, numbers) for numbers in members])
        return masks, np.stack([channels[numbers].sum(axis=0).clip(0, 1) for numbers in members])

    def warn_of_ignored_values(self) -> None:
        if self._ignored and not self._has_warned:
            values = some(map(label_text, sorted(self._ignored)), 9)
            warn(f"These values in the predictions belong to no structure, so they count as background: {values}.")
            self._has_warned = True

    @property
    def hint(self) -> str:
        return f"Say what the values stand for, as in {argument('labels', {self.structures.names[0]: '1,2'})}"

    def _softmax_channels(self, count: int) -> list[list[int]] | None:
        """Each structure's channels, if a softmax over its label values can have this many."""
        structures = self.structures
        values = structures.all_labels
        if structures.labels and max(values) < count and (self.is_declared or count == max(values) + 1):
            return [list(labels) for labels in structures.labels]
        if structures.labels and len(values) == count:
            return [[values.index(label) for label in labels] for labels in structures.labels]
        return [[number] for number in range(1, count)] if count == len(structures) + 1 else None


def as_channels(values: Array, shape: Shape) -> Array:
    """`[C, *shape]`. Further axes of length 1 are dropped, such as a batch's or the depth of nnU-Net's pictures."""
    leading = values.shape[: -len(shape)]
    if values.dtype.kind not in "buif":
        raise CodingError(f"holds values of type {values.dtype}. Give numbers")
    if values.shape[-len(shape) :] != shape or sum(side != 1 for side in leading) > 1 or not values.size:
        raise CodingError(
            f"has the shape {values.shape}, and its image {shape}. Give that shape, with any channels first"
        )
    return values.reshape(-1, *shape)
