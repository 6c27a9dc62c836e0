"""prism: one pass gives the consensus, and each rater or style is an offset from it, steered by a short vector.

The vectors are the named raters', then the styles'. To choose the number of styles, it trains a bank of one style,
one of two, and so on side by side, and goes on with the bank that fits held-out masks best.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from raterseg.methods.base import DiceOptions, Logits, Method, Task
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.methods.matching import assign_styles
from raterseg.methods.style_count import best_count
from raterseg.nn.backbone import Backbone
from raterseg.nn.losses import bce, covered_mean, dice_table, mask_losses, probabilities, share_mismatch
from raterseg.nn.offsets import OffsetBranch

_BRANCH_STRIDE = 4
_DECIDE_AT = 0.75
_TEMPERATURES = torch.linspace(-1.1, 0.7, 19).exp()
_HALF_TRUSTED = 30
"""With this many held-out inputs, the temperature goes halfway to the one that fits them."""
_SAMPLE_JITTER = 0.5
_FIT_STEPS, _FIT_RATE, _FIT_PULL = 60, 0.15, 1e-3


@dataclass(frozen=True)
class PrismOptions(DiceOptions):
    vector_size: int = 16
    width: int = 24
    crowding: float = 1.5
    """See `assign_styles`."""
    consensus_weight: float = 2.0
    """Of its BCE."""
    consensus_dice_weight: float = 2.0
    """Without it the variants' Dice terms drown the consensus, and the offsets make up for a poor one."""


class _Seen(NamedTuple):
    consensus: Tensor
    described: Tensor


class Prism(Method):
    options_type = PrismOptions
    outputs = "both"
    can_choose_styles = can_fit_styles = True
    fitted: Tensor
    temperature: Tensor
    bank_errors: Tensor
    is_decided: Tensor

    def __init__(self, task: Task, options: PrismOptions) -> None:
        super().__init__(task, options)
        self.backbone = Backbone(task.encoder, task.channels, task.structures)
        self.level = max(level for level, stride in enumerate(self.backbone.strides) if stride >= _BRANCH_STRIDE)
        inputs = self.backbone.widths[self.level]
        self.branch = OffsetBranch(inputs, task.structures, options.width, options.vector_size)
        self.banks: dict[int, slice] = {}
        end = task.raters
        for count in range(1 if task.chooses_styles else max(task.styles, 1), task.styles + 1):
            self.banks[count], end = slice(end, end + count), end + count
        # Styles start from tight to loose. From random offsets, two of them swap roles from image to image.
        self.vectors = nn.Parameter(0.5 * torch.randn(end, options.vector_size))
        self.vectors.detach()[:, 0] = 0
        for count, bank in self.banks.items():
            self.vectors.detach()[bank, 0] = torch.linspace(-1, 1, count) * (count > 1)
        self.register_buffer("fitted", torch.zeros(task.fitted, options.vector_size))
        self.register_buffer("temperature", torch.ones(task.structures, 1, 1))
        if task.chooses_styles:
            self.register_buffer("bank_errors", torch.zeros(task.styles))
            self.register_buffer("is_decided", torch.tensor(False))

    def fast_parameters(self) -> list[nn.Parameter]:
        return [self.vectors]

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        seen = self._see(images)
        vectors = torch.cat([self.vectors, self.fitted])[variants]
        return Logits(seen.consensus / self.temperature, self._in_styles(seen, vectors))

    def loss(self, batch: Batch) -> Tensor:
        seen = self._see(batch.images)
        votes, covers = batch.mean_masks()
        misfit = self.options.consensus_weight * bce(seen.consensus, votes)
        misfit = misfit + self.options.consensus_dice_weight * share_mismatch(probabilities(seen.consensus), votes)
        consensus_loss = covered_mean(misfit, covers).mean()

        # Offsets are smooth, so every other row and column is enough to score them.
        top, left = torch.randint(2, (2,)).tolist()
        seen = seen._replace(consensus=seen.consensus[..., top::2, left::2].contiguous())
        batch = replace(batch, masks=batch.masks[..., top::2, left::2].contiguous())
        named = batch.named()
        total, count = self._pair_losses(seen, named, self.vectors[named.rater_index]).sum(), len(named.masks)
        free = self._free(batch)
        if len(free.masks) and (banks := self._banks_in_training()):
            for bank in banks:
                with torch.no_grad():
                    errors = self._errors(probabilities(self._in_styles(seen, self.vectors[bank])), free)
                styles = assign_styles(errors, free.image_index, free.covers, self.options.crowding, strict=True)
                total = total + self._pair_losses(seen, free, self.vectors[bank][styles]).sum() / len(banks)
            count += len(free.masks)
        return consensus_loss + total / max(count, 1)

    def calibrate(self, held_out: Iterable[Batch], progress: float) -> None:
        """Pick each structure's temperature and, until `_DECIDE_AT` of the budget is spent, the number of styles."""
        is_choosing = self.task.chooses_styles and not self.is_decided
        misfit, errors = self.vectors.new_zeros(len(_TEMPERATURES), self.task.structures), []
        batches = list(held_out)
        any_free = any(len(self._free(batch).masks) for batch in batches)
        for batch in batches:
            seen, (votes, covers) = self._see(batch.images), batch.mean_masks()
            misfit += torch.stack([(bce(seen.consensus / own, votes) * covers).sum(dim=0) for own in _TEMPERATURES])
            if is_choosing and len((free := self._free(batch) if any_free else batch).masks):
                errors.append(torch.stack([self._matched_errors(seen, free, bank) for bank in self.banks.values()]))
        inputs = sum(len(batch.images) for batch in batches)
        fitting = _TEMPERATURES.to(misfit.device)[misfit.argmin(dim=0)] ** (inputs / (inputs + _HALF_TRUSTED))
        self.temperature.copy_(fitting.where(misfit.any(dim=0), 1).view(-1, 1, 1))
        if is_choosing:
            self.bank_errors.copy_(torch.cat(errors, dim=1).mean(dim=1))
            self.is_decided.fill_(progress >= _DECIDE_AT)

    def style_errors(self) -> dict[int, float]:
        return dict(enumerate(self.bank_errors.tolist(), start=1)) if self.task.chooses_styles else {}

    def finished(self) -> Method:
        copy = super().finished()
        if self.task.chooses_styles:
            count, raters = best_count(self.style_errors()), self.task.raters
            assert isinstance(copy, Prism)
            copy.vectors = nn.Parameter(torch.cat([self.vectors[:raters], self.vectors[self.banks[count]]]).detach())
            copy.task = replace(self.task, styles=count, chooses_styles=False)
            copy.order, copy.banks = copy.order[: raters + count], {count: slice(raters, raters + count)}
            del copy.bank_errors, copy.is_decided
        return copy

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Each sample draws a vector near a variant's, along the directions in which the variants differ."""
        if self.task.variants < 2:
            return super().sample(images, count, generator)
        directions = (self.vectors - self.vectors.mean(dim=0)) / len(self.vectors) ** 0.5
        steps = torch.randn(count, len(directions), generator=generator).to(images.device) @ directions
        vectors = self.vectors[self.drawn_variants(count, generator)] + _SAMPLE_JITTER * steps
        return self._in_styles(self._see(images), vectors)

    def fit_style(self, examples: Sequence[Batch]) -> None:
        with torch.no_grad():
            parts = [(self._see(batch.images), batch) for batch in examples]

        def misfit(vector: Tensor) -> Tensor:
            return torch.cat([self._pair_losses(seen, batch, vector[None]) for seen, batch in parts]).mean()

        with torch.no_grad():
            start = min([*self.vectors, *self.fitted], key=lambda vector: float(misfit(vector))).clone()
        vector = start.clone().requires_grad_()
        pace = torch.zeros_like(start)
        for step in range(_FIT_STEPS):
            (slope,) = torch.autograd.grad(misfit(vector) + _FIT_PULL * (vector - start).square().mean(), vector)
            pace = 0.7 * pace + slope / slope.norm().clamp(min=1e-9)
            vector.detach().sub_(_FIT_RATE * (1 - step / _FIT_STEPS) * pace)
        self.fitted = torch.cat([self.fitted, vector.detach()[None]])
        self.task = replace(self.task, fitted=len(self.fitted))

    def _see(self, images: Tensor) -> _Seen:
        levels = self.backbone.decode(self.backbone.encode(images))
        consensus = self.backbone.readout(levels[-1])
        return _Seen(consensus, self.branch.describe(levels[self.level], consensus))

    def _in_styles(self, seen: _Seen, vectors: Tensor) -> Tensor:
        """Logits `[B, V, K, H, W]`. One style at a time stays in the cache, and never depends on the others."""
        styles = [self.branch(seen.described, seen.consensus, vector[None]) for vector in vectors]
        return torch.stack(styles, dim=1) if styles else Logits.single(seen.consensus).variants

    def _pair_losses(self, seen: _Seen, batch: Batch, vectors: Tensor) -> Tensor:
        # index_select, as its gradient is several times quicker than that of indexing.
        described = seen.described.permute(0, 2, 3, 1).index_select(0, batch.image_index).permute(0, 3, 1, 2)
        logits = self.branch(described, seen.consensus.index_select(0, batch.image_index), vectors)
        return mask_losses(logits, batch.masks, batch.covers, self.options.dice_weight)

    def _free(self, batch: Batch) -> Batch:
        """The masks that teach the styles: the unnamed ones, or all if the data set has none."""
        return batch.select(batch.rater_index == UNNAMED) if self.task.has_unnamed else batch

    def _banks_in_training(self) -> list[slice]:
        if self.task.chooses_styles and self.is_decided:
            return [self.banks[best_count(self.style_errors())]]
        return list(self.banks.values())

    def _errors(self, maps: Tensor, batch: Batch) -> Tensor:
        return 1 - dice_table(maps, batch.masks, batch.image_index, batch.covers)

    def _matched_errors(self, seen: _Seen, batch: Batch, bank: slice) -> Tensor:
        cut = (self._in_styles(seen, self.vectors[bank]) > 0).float()
        errors = self._errors(cut, replace(batch, masks=batch.masks.round()))
        styles = assign_styles(errors, batch.image_index, batch.covers, self.options.crowding, strict=False)
        return errors.gather(1, styles[:, None])[:, 0]
