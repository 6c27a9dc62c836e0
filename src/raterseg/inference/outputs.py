"""All that can be worked out from a model's logits for one image. `Prediction` is its public face."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.special import logit

from raterseg.core.arrays import Array, Box, Floats, Shape
from raterseg.core.crops import Crop
from raterseg.core.grids import Grid
from raterseg.core.objects import connected_parts, parted, without_gaps, without_specks
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.outputs import Output, find_output
from raterseg.inference.enlarging import Enlarger
from raterseg.inference.stacks import NOTHING, Stacks, WholeStacks, in_parts
from raterseg.metrics.agreement import Overlaps, mean_over_pairs
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.overlap import intersections
from raterseg.metrics.sizes import Sizes, measure_structures
from raterseg.model.card import ModelCard

_STAND_IN_CUTS = (0.25, 0.5, 0.75)


class ImageOutputs:
    """Masks are enlarged when they are asked for, and a large volume's structures are never held all at once."""

    def __init__(
        self,
        stacks: Stacks,
        card: ModelCard,
        grid: Grid,
        sampler: Callable[[int, int], Stacks],
        novelty: Callable[[], float | None] = lambda: None,
        spread: float = 1,
        device: torch.device | str = "cpu",
    ) -> None:
        """`stacks` has the card's outputs."""
        self._stacks, self.card, self.grid, self._sampler = stacks, card, grid, sampler
        self._enlarger = Enlarger(stacks, grid, card.preprocessing.plane, device)
        self._measure_novelty, self._spread = novelty, spread
        self.structures, self._trained = card.structures.names, card.outputs[1 : 1 + len(card.trained_variants)]
        self._areas: dict[Output, list[int]] = {}
        self._last_drawn: dict[Output, SlabMasks] = {}

    @cached_property
    def novelty(self) -> float | None:
        return self._measure_novelty()

    @property
    def unfamiliar(self) -> bool | None:
        return None if self.novelty is None else self.novelty > 0

    @cached_property
    def measurements(self) -> dict[str, dict[str, Estimate]]:
        ranges = (
            self.card.calibration.ranges if self._spread == 1 else replace(self.card.calibration.ranges, margins={})
        )
        return ranges.apply(self.sizes(), self.area_range, self.grid)

    def sizes(self, variant: Output | None = None) -> dict[str, Sizes]:
        ratios = self.card.calibration.ranges.ratios
        return measure_structures(self.masks(variant), self.structures, self.grid, ratios)

    @cached_property
    def disagreement(self) -> float:
        return 1 - min(mean_over_pairs(Overlaps(shared, 0).dice()) for shared in self._shared)

    @cached_property
    def _shared(self) -> Floats:
        """`[K, n, n]`: the pixels that each pair of the masks of `disagreement` shares, at the working size."""
        has_several = len(self._trained) > 1
        count = len(self._trained) if has_several else len(_STAND_IN_CUTS)
        cuts = 0 if has_several else logit(_STAND_IN_CUTS).astype(np.float32)[:, None, None, None]
        shared = np.zeros((len(self.structures), count, count))
        for _, structure, logits in in_parts(self._stacks, slice(1, 1 + count) if has_several else slice(1)):
            masks = logits.numpy() > cuts
            shared[structure] += intersections(masks, masks)
        return shared

    @cached_property
    def area_range(self) -> Array:
        if len(self._trained) > 1:
            # With hundreds of raters, enlarging them all just for this would take most of the time.
            order = np.argsort(self._shared.diagonal(axis1=1, axis2=2).T, axis=0)
            extremes = {self._trained[number] for number in order[[0, -1]].ravel()}
            areas = [self.areas(output) for output in self._trained if output in extremes or output in self._areas]
        else:
            counts = np.zeros((len(_STAND_IN_CUTS), len(self.structures)), int)
            for _, inside in self._enlarger.slabs(0):
                counts += [[np.count_nonzero(each > cut) for each in inside] for cut in _STAND_IN_CUTS]
            areas = counts.tolist()
        areas.append(self.areas())
        return np.stack([np.min(areas, axis=0), np.max(areas, axis=0)], axis=1)

    @property
    def is_empty(self) -> bool:
        """Whether the consensus finds nothing."""
        cuts = logit(self.card.calibration.cuts or [0.5] * len(self.structures))
        return not any((logits > cuts[structure]).any() for _, structure, logits in in_parts(self._stacks, slice(1)))

    @cached_property
    def most_disputed_slice(self) -> int:
        """Counted in the canonical orientation. Where the outputs all agree, it is the slice with most on it."""
        disputed, drawn = np.zeros((2, self._stacks.shape[2]))
        for span, _, logits in in_parts(self._stacks):
            inside = logits.numpy() > 0
            disputed[span] += (inside.any(axis=0) & ~inside.all(axis=0)).sum(axis=(1, 2))
            drawn[span] += inside[0].sum(axis=(1, 2))
        share = ((disputed if disputed.any() else drawn).argmax() + 0.5) / len(drawn)
        return int(share * self.grid.slice_shape(self._enlarger.plane)[0])

    def preview(self, shape: Shape, index: int) -> "ImageOutputs":
        """One slice, as a picture of any size. It has no samples."""
        logits = torch.full((*self._stacks.shape[:2], 1, *self._stacks.shape[3:]), NOTHING)
        shown = self._enlarger.on_slices(slice(None), slice(index, index + 1), range(len(self.structures)))
        for structure, found in shown.items():
            logits[:, structure] = found
        return ImageOutputs(WholeStacks(logits), self.card, Grid.of_picture(shape), self._sampler)

    def areas(self, variant: Output | str | None = None) -> list[int]:
        if (output := find_output(self.card.outputs, variant)) not in self._areas:
            self.masks(output)
        return self._areas[output]

    def masks(self, variant: Output | str | None = None) -> SlabMasks:
        output = find_output(self.card.outputs, variant)
        return self._enlarge(output) if output.number else self._consensus

    def objects(self, variant: Output | str | None, structure: int) -> Crop:
        """Numbered from 1."""
        return self._numbered(self._drawn(find_output(self.card.outputs, variant)).crop(structure))

    def count_range(self, structure: int) -> tuple[int, int]:
        """The fewest and the most objects, over the consensus and the masks of `disagreement`."""
        if len(self._trained) > 1:
            masks = (self._drawn(output).crop(structure) for output in self._trained)
        else:
            shares = self.probability(0, structure)
            masks = (replace(shares, values=shares.values > cut) for cut in _STAND_IN_CUTS)
        counts = [
            int(each.values.max(initial=0)) for each in (*map(self._numbered, masks), self.objects(None, structure))
        ]
        return min(counts), max(counts)

    def probabilities(self, variant: Output | str | None = None) -> Floats:
        return self._enlarger.probabilities(find_output(self.card.outputs, variant).number)

    def probability(self, output: int, structure: int) -> Crop:
        return self._enlarger.probability(output, structure)

    def samples(self, count: int, seed: int) -> Iterator[SlabMasks]:
        enlarger = replace(self._enlarger, stacks=self._sampler(count, seed))
        return (self._closed(self._cleaned(enlarger, number)) for number in range(count))

    def uncertainty_in_slabs(self) -> Iterator[tuple[Box, Floats]]:
        for box, inside in self._enlarger.slabs(0):
            bits = np.zeros(inside.shape[1:], np.float32)
            for each in filter(np.any, inside):
                np.maximum(bits, _entropy_term(each) + _entropy_term(1 - each), out=bits)
            yield box, bits.clip(0, 1, out=bits)

    def uncertainty(self) -> Floats:
        bits = np.zeros(self.grid.shape, np.float32)
        for box, part in self.uncertainty_in_slabs():
            bits[box] = part
        return bits

    @cached_property
    def _consensus(self) -> SlabMasks:
        return self._enlarge(self.card.outputs[0])

    def _enlarge(self, output: Output) -> SlabMasks:
        masks = self._closed(self._drawn(output))
        self._areas[output] = masks.areas
        return masks

    def _drawn(self, output: Output) -> SlabMasks:
        """With any gaps between objects."""
        if (drawn := self._last_drawn.get(output)) is None:
            cuts = () if output.number else self.card.calibration.cuts
            drawn = self._cleaned(self._enlarger, output.number, cuts)
            self._last_drawn = {output: drawn}
        return drawn

    def _cleaned(self, enlarger: Enlarger, output: int, cuts: tuple[float, ...] = ()) -> SlabMasks:
        """An output's masks without specks, and with gaps where objects touch."""
        drawn, share = (
            enlarger.masks(output, self.card.structures, cuts),
            self.card.preprocessing.working_share(self.grid),
        )
        least = [size / share for size in self.card.calibration.specks] or [0] * len(self.structures)
        if self.card.objects != "numbered" and max(least) <= 1:
            return drawn
        crops = {k: crop.tight() for k, crop in enumerate(drawn) if drawn.areas[k]}
        for k, crop in crops.items():
            mask = parted(crop.values, enlarger.probability(output, k).within(crop.box), least[k])
            crops[k] = replace(crop, values=without_specks(mask, least[k]))
        return SlabMasks.of(crops, len(self.structures), self.grid.shape)

    def _closed(self, drawn: SlabMasks) -> SlabMasks:
        if self.card.objects != "numbered":
            return drawn
        crops = {k: replace(crop, values=crop.values > 0) for k, crop in enumerate(map(self._numbered, drawn))}
        return SlabMasks.of(crops, len(self.structures), self.grid.shape)

    def _numbered(self, drawn: Crop) -> Crop:
        if not (drawn := drawn.tight()).values.size:
            return replace(drawn, values=drawn.values.astype(np.int32))
        if self.card.objects == "numbered":
            return replace(drawn, values=without_gaps(drawn.values, self.grid.spacing))
        return replace(drawn, values=connected_parts(drawn.values))


def _entropy_term(shares: Floats) -> Floats:
    return -shares * np.log2(shares + np.float32(1e-30))
