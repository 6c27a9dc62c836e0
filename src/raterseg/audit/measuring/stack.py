"""The masks of one structure on one image, cut to the box around them, and what they share."""

import hashlib
import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from raterseg.audit.reference import Reference
from raterseg.core.arrays import Array, Floats, Mask
from raterseg.core.crops import Crop
from raterseg.core.objects import connected_parts
from raterseg.data.cases import Case, rater_indices
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.data.outputs import CONSENSUS
from raterseg.fusion.midway import consensus_mask
from raterseg.fusion.objects import consensus_objects
from raterseg.metrics.agreement import Overlaps
from raterseg.metrics.objects import Objects
from raterseg.metrics.overlap import ratio
from raterseg.metrics.spread import LocalOffsets
from raterseg.metrics.surface import Surface, bounding_box

MARGIN = 1
"""Around the box, so that a structure on one slice is not taken for a volume of one slice."""
_SHORTEST_TELLING_EDGE = 40
"""Two people can fill in a smaller shape identically by chance."""
COPY_DICE, _COPY_CHANGES = 0.995, 0.2
"""A large organ has such a Dice when it is drawn anew, but then most of its edge differs."""


def is_telling(edge: Array, area: Array, pixels: Array | int) -> Mask:
    """Whether another mask that is the same must be a copy."""
    return (edge >= _SHORTEST_TELLING_EDGE) & (area < pixels)


class Stack:
    """`masks` is `[N, *box]` in the canonical orientation, so that its last two axes are those drawn in."""

    def __init__(self, case: Case, drawn: StructureMasks, reference: Reference, numbers: Array | None = None) -> None:
        """`numbers` are those of the masks' objects, if the files have them."""
        self._case, self.grid, self.drawn, self._numbers = case, case.grid, drawn, numbers
        self.orientation = self.grid.canonical(self.grid.plane)
        order, flips = self.orientation.order, self.orientation.flips
        self.masks = np.ascontiguousarray(self.orientation.apply(drawn.masks))
        self.shape = tuple(self.grid.shape[axis] for axis in order)
        self.steps = self.grid.affine[:-1, order] * [-1 if axis in flips else 1 for axis in range(len(order))]
        self.spacing = tuple(np.linalg.norm(self.steps, axis=0).tolist())
        self.overlaps = Overlaps(Overlaps.of(self.masks).shared, drawn.pixels)
        self._ignored = self.orientation.apply(drawn.ignored.within(drawn.box)) if drawn.ignored else None
        self.surfaces = [self._surface(mask) for mask in self.masks]
        self.raters = np.array(rater_indices(drawn.annotations))
        self.copies = self._near_copies()
        """`[N, N]`: whether two masks are the same, or nearly."""
        linked = self.copies | (self.raters[:, None] == self.raters)
        self.opinions = connected_components(linked)[1] if self.copies.any() else self.raters
        """A number for each mask, which a rater's repeats share, and so do near copies."""
        trusted = np.array([mask.rater in reference.raters for mask in drawn.annotations])
        compared = (self.raters[:, None] != self.raters) & ((trusted > trusted[:, None]) if reference else True)
        self.weights = ratio(compared, compared @ (self.opinions[:, None] == self.opinions).astype(float), 0.0)
        """`[N, N]`: what each mask is compared with. Each other opinion counts once, or only the reference's do."""

    def with_consensus(self) -> "Stack":
        """With one more mask, which is the reference of the rest, unless they are all by one rater."""
        drawn, votes, numbers = self.drawn, self._votes(np.arange(len(self))), self._numbers
        if numbers is None:
            fused = consensus_mask(drawn.crops(), votes, self.grid.spacing).within(drawn.box)
        else:
            numbers = np.concatenate([numbers, consensus_objects(numbers, votes, self.grid.spacing)[None]])
            fused = numbers[-1] > 0
        annotations = (*drawn.annotations, replace(drawn.annotations[0], rater=CONSENSUS))
        more = replace(drawn, annotations=annotations, masks=np.concatenate([drawn.masks, fused[None]]))
        stack = Stack(self._case, more, Reference((CONSENSUS,)), numbers)
        stack.weights *= self.raters.any()
        return stack

    def __len__(self) -> int:
        return len(self.masks)

    def mean_of_others(self, values: Floats) -> Floats:
        """`[..., N]`, from values `[..., 1 or N, N]`, leaving out those that are NaN."""
        known = ~np.isnan(values)
        return ratio(
            (self.weights * np.where(known, values, 0)).sum(axis=-1), (self.weights * known).sum(axis=-1), np.nan
        )

    @cached_property
    def objects(self) -> Objects:
        if self._numbers is None:
            return Objects(np.stack([connected_parts(mask) for mask in self.masks]))
        return Objects(self.orientation.apply(self._numbers))

    @cached_property
    def local(self) -> tuple[Array, LocalOffsets] | None:
        """Which masks are not empty, and their offsets from their consensus, on the objects that all of them found."""
        drawn = np.flatnonzero(self.overlaps.areas)
        if len(set(raters := self.raters[drawn].tolist())) < 2:
            return None
        common = self.objects.common_part()
        masks = (self.masks if common is None else common)[drawn]
        consensus = consensus_mask([Crop.of(mask) for mask in masks], raters, self.spacing).whole()
        if not consensus.any():
            return None
        surfaces = [self.surfaces[index] for index in drawn] if common is None else list(map(self._surface, masks))
        return drawn, LocalOffsets.of(consensus, surfaces, self.steps)

    def local_spread(self) -> Floats | None:
        """At each edge pixel of the consensus, the standard deviation of the raters' offsets."""
        if self.local is None:
            return None
        drawn, local = self.local
        members = np.unique(votes := self._votes(drawn))[:, None] == votes
        return (members / members.sum(axis=1, keepdims=True) @ local.offsets).std(axis=0, ddof=1)

    def in_file(self, indices: Floats) -> Floats:
        """From indices `[n, dimensions]` into `masks`, to those into the image as its file stores it."""
        found = np.empty_like(indices)
        for axis, original in enumerate(self.orientation.order):
            span, is_flipped = self.drawn.box[original], axis in self.orientation.flips
            found[:, original] = span.stop - 1 - indices[:, axis] if is_flipped else span.start + indices[:, axis]
        return found

    def border_shares(self) -> Floats:
        """How much of the image's edges or faces each mask covers."""
        covered, border = np.zeros(len(self)), 0
        for axis, (span, side) in enumerate(zip(self.drawn.box, self.grid.shape, strict=True)):
            border += 2 * math.prod(self.shape) // side * (side > 1)
            for end, touches in ((0, span.start == 0), (-1, span.stop == side)):
                if touches and side > 1:
                    covered += self.drawn.masks.take(end, axis + 1).reshape(len(self), -1).sum(axis=1)
        return covered / border if border else self.overlaps.areas

    def fingerprint(self, index: int) -> int:
        """Equal for equal masks, in the 52 bits that a float holds exactly."""
        mask = self.drawn.masks[index]
        box = bounding_box(mask)
        corner = [int(outer.start + inner.start) for outer, inner in zip(self.drawn.box, box, strict=True)]
        where = repr((self.grid.shape, corner, mask[box].shape)).encode()
        numbers = b"" if self._numbers is None else self._numbers[index][mask].tobytes()
        return int.from_bytes(hashlib.sha256(where + np.packbits(mask[box]).tobytes() + numbers).digest()[:7]) >> 4

    def _surface(self, mask: Mask) -> Surface:
        return Surface(mask, self.spacing, self.shape, ignored=self._ignored)

    def _near_copies(self) -> Mask:
        areas, edges = self.overlaps.areas, np.array([len(surface) for surface in self.surfaces])
        telling = is_telling(edges, areas, self.drawn.pixels)
        alike = (self.overlaps.dice() >= COPY_DICE) & np.outer(telling, telling) & ~np.eye(len(self), dtype=bool)
        changes = areas[:, None] + areas - 2 * self.overlaps.shared
        if self._numbers is not None:  # a copy has its original's numbers too
            changes[alike] = [np.count_nonzero(self._numbers[a] != self._numbers[b]) for a, b in np.argwhere(alike)]
        return alike & (changes <= _COPY_CHANGES * np.minimum.outer(edges, edges))

    def _votes(self, rows: Array) -> list[int]:
        """The opinions of these masks. If that is just one, their raters, who then have no spread."""
        opinions = self.opinions[rows].tolist()
        return opinions if len(set(opinions)) > 1 else self.raters[rows].tolist()
