"""prism: one pass gives the consensus, and each rater or style is an offset from it, steered by a short vector.

The vectors are the named raters', then the styles'. To choose the number of styles, it trains a bank of one style,
one of two, and so on side by side, and goes on with the bank that fits held-out masks best.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from raterseg.methods.base import LAST_STAGE_AT, DiceOptions, Logits, Method, Task, UNetMethod
from raterseg.methods.batch import Batch
from raterseg.methods.levelling import count_masks, is_always_there, levelled
from raterseg.methods.matching import CROWDING, assign_styles
from raterseg.methods.prism.offsets import OffsetBranch
from raterseg.methods.prism.stored import blended, even_cuts, roughened
from raterseg.methods.prism.style_count import best_count
from raterseg.nn.losses import (
    annotated_mean,
    bce,
    dice_semimetric_loss,
    dice_table,
    mask_losses,
    per_pixel,
    probabilities,
)
from raterseg.nn.unet import UNet

_BRANCH_STRIDE = 4
_TEMPERATURES = torch.linspace(-1.1, 0.7, 19).exp()
_HALF_TRUSTED = 30
"""With this many held-out inputs, the temperature goes halfway to the one that fits them."""
_SAMPLE_JITTER = 0.5
_FIT_STEPS, _FIT_LR, _FIT_PENALTY = 60, 0.15, 1e-3


@dataclass(frozen=True)
class PrismOptions(DiceOptions):
    vector_size: int = 16
    width: int = 24
    crowding: float = CROWDING
    """See `assign_styles`."""
    consensus_weight: float = 2.0
    """Of its BCE."""
    consensus_dice_weight: float = 2.0
    """Without it the variants' Dice terms drown the consensus, and the offsets make up for a poor one."""
    style_margin: float = 0.05
    """See `best_count`."""
    levelling: bool = True
    """Whether the objects in each input are `levelled`, for the structures that nearly every training mask has."""
    plausibility: float = 0.0
    """The weight that a stored model's training gave to every style's Dice with every mask."""
    fit_raters: bool = False
    """Whether a stored model has shrunk offsets, and rough samples."""
    blend_styles: bool = False
    """Whether a stored model has styles that were moved towards cuts of the consensus."""


class _Encoded(NamedTuple):
    consensus: Tensor
    described: Tensor


class Prism(UNetMethod):
    works_in_3d = True
    options_type = PrismOptions
    outputs = "both"
    can_choose_styles = can_fit_styles = levels_itself = True
    retired_options = ("plausibility", "fit_raters", "blend_styles")
    fitted: Tensor
    temperature: Tensor
    bank_errors: Tensor
    is_decided: Tensor
    seen: Tensor
    """`count_masks` of all training batches."""
    trust: Tensor
    grain: Tensor
    cut_share: Tensor

    def __init__(self, task: Task, options: PrismOptions, unet: UNet) -> None:
        super().__init__(task, options, unet)
        self.level = sum(stride >= _BRANCH_STRIDE for stride in unet.spec.strides) - 1
        inputs = unet.spec.widths[::-1][self.level]
        self.branch = OffsetBranch(inputs, task.structures, options.width, options.vector_size, unet.spec.dimensions)
        self.banks: dict[int, slice] = {}
        self._banks_left: list[slice] | None = None
        """Known from the first step after each calibration on, so that no other step reads it from a GPU."""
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
        if options.levelling:
            self.register_buffer("seen", torch.zeros(2, task.structures, dtype=torch.long))
        if options.fit_raters:
            self.register_buffer("trust", torch.ones(task.raters, task.structures))
            self.register_buffer("grain", torch.zeros(task.raters))
        if options.blend_styles:
            self.register_buffer("cut_share", torch.zeros(()))
        if task.chooses_styles:
            self.register_buffer("bank_errors", torch.zeros(task.styles))
            self.register_buffer("is_decided", torch.tensor(False))

    def fast_parameters(self) -> list[nn.Parameter]:
        return [self.vectors]

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        encoded = self._encode(images)
        vectors = torch.cat([self.vectors, self.fitted])[variants]
        return Logits(
            encoded.consensus / per_pixel(self.temperature.view(1, -1), encoded.consensus),
            self._as_fitted(encoded, vectors, variants),
        )

    def loss(self, batch: Batch) -> Tensor:
        encoded = self._encode(batch.images)
        votes, annotated = batch.mean_masks()
        if self.options.levelling:
            self.seen += count_masks(batch)
        losses = self.options.consensus_weight * bce(encoded.consensus, votes)
        losses = losses + self.options.consensus_dice_weight * dice_semimetric_loss(
            probabilities(encoded.consensus), votes
        )
        consensus_loss = annotated_mean(losses, annotated).mean()

        # Offsets are smooth, so every other pixel along each axis is enough to score them.
        sparse: Any = (..., *(slice(start, None, 2) for start in torch.randint(2, (batch.masks.ndim - 2,)).tolist()))
        encoded = encoded._replace(consensus=encoded.consensus[sparse].contiguous())
        batch = replace(batch, masks=batch.masks[sparse].contiguous())
        named = batch.named()
        total, count = self._pair_losses(encoded, named, self.vectors[named.rater_index]).sum(), len(named.masks)
        unnamed = self._style_masks(batch)
        if len(unnamed.masks) and (banks := self._banks_in_training()):
            total = total + sum(each.sum() for each in self._style_losses(encoded, unnamed, banks)) / len(banks)
            count += len(unnamed.masks)
        return consensus_loss + total / max(count, 1)

    def calibrate(self, held_out: Iterable[Batch], progress: float) -> None:
        """Pick the temperatures and, until the last stage, choose how many styles there are."""
        is_choosing = self.task.chooses_styles and not self.is_decided
        losses, errors = self.vectors.new_zeros(len(_TEMPERATURES), self.task.structures), []
        batches = list(held_out)
        any_unnamed = any(len(self._style_masks(batch).masks) for batch in batches)
        for batch in batches:
            encoded, (votes, annotated) = self._encode(batch.images), batch.mean_masks()
            losses += torch.stack([(bce(encoded.consensus / t, votes) * annotated).sum(dim=0) for t in _TEMPERATURES])
            if is_choosing and len((unnamed := self._style_masks(batch) if any_unnamed else batch).masks):
                styles = (self._in_styles(encoded, self.vectors[bank]) for bank in self.banks.values())
                errors.append(torch.stack([self._matched_errors(logits, unnamed) for logits in styles]))
        inputs = sum(len(batch.images) for batch in batches)
        fitting = _TEMPERATURES.to(losses.device)[losses.argmin(dim=0)] ** (inputs / (inputs + _HALF_TRUSTED))
        self.temperature.copy_(fitting.where(losses.any(dim=0), 1).view(-1, 1, 1))
        if is_choosing:
            self.bank_errors.copy_(torch.cat(errors, dim=1).mean(dim=1))
            self.is_decided.fill_(progress >= LAST_STAGE_AT)
            self._banks_left = None

    def _as_teacher(self) -> Method:
        unlevelled = copy(self)
        unlevelled.options = replace(self.options, levelling=False)
        return unlevelled

    def style_errors(self) -> dict[int, float]:
        return dict(enumerate(self.bank_errors.tolist(), start=1)) if self.task.chooses_styles else {}

    def finished(self) -> Method:
        kept = super().finished()
        if self.task.chooses_styles:
            count, raters = self._best_count(), self.task.raters
            assert isinstance(kept, Prism)
            kept.vectors = nn.Parameter(torch.cat([self.vectors[:raters], self.vectors[self.banks[count]]]).detach())
            kept.task = replace(self.task, styles=count, chooses_styles=False)
            kept.order, kept.banks = kept.order[: raters + count], {count: slice(raters, raters + count)}
            kept._banks_left = None
            del kept.bank_errors, kept.is_decided
        return kept

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Each sample draws a vector near a variant's, along the directions in which the variants differ."""
        if self.task.variants < 2:
            return super().sample(images, count, generator)
        directions = (self.vectors - self.vectors.mean(dim=0)) / len(self.vectors) ** 0.5
        steps = torch.randn(count, len(directions), generator=generator).to(images.device) @ directions
        drawn = self.drawn_variants(count, generator)
        samples = self._as_fitted(self._encode(images), self.vectors[drawn] + _SAMPLE_JITTER * steps, drawn)
        for number, rater in enumerate(drawn.tolist() if self.options.fit_raters else ()):
            if rater < self.task.raters and self.grain[rater] > 0:
                samples[:, number] = roughened(samples[:, number], float(self.grain[rater]), generator)
        return samples

    def fit_style(self, examples: Sequence[Batch]) -> None:
        with torch.no_grad():
            parts = [(self._encode(batch.images), batch) for batch in examples]

        def loss(vector: Tensor) -> Tensor:
            return torch.cat([self._pair_losses(encoded, batch, vector[None]) for encoded, batch in parts]).mean()

        with torch.no_grad():
            start = min([*self.vectors, *self.fitted], key=lambda vector: float(loss(vector))).clone()
        vector = start.clone().requires_grad_()
        momentum = torch.zeros_like(start)
        for step in range(_FIT_STEPS):
            (gradient,) = torch.autograd.grad(loss(vector) + _FIT_PENALTY * (vector - start).square().mean(), vector)
            momentum = 0.7 * momentum + gradient / gradient.norm().clamp(min=1e-9)
            vector.detach().sub_(_FIT_LR * (1 - step / _FIT_STEPS) * momentum)
        self.fitted = torch.cat([self.fitted, vector.detach()[None]])
        self.task = replace(self.task, fitted=len(self.fitted))

    def _adopt_style(self, variant: int, earlier: Method, fitted: int) -> None:
        self.vectors.detach()[variant] = earlier.get_buffer("fitted")[fitted]

    def _encode(self, images: Tensor) -> _Encoded:
        levels = self.unet.decode(self.unet.encode(images))
        consensus = self.head(levels[-1])
        described = self.branch.describe(levels[self.level], consensus)
        if self.options.levelling and not self.training:
            consensus = levelled(consensus, is_always_there(self.seen))
        return _Encoded(consensus, described)

    def _as_fitted(self, encoded: _Encoded, vectors: Tensor, variants: Tensor) -> Tensor:
        """`_in_styles`, with what a stored model has adjusted for the variant that each vector stands for."""
        logits = self._in_styles(encoded, vectors, self._trust_in(variants))
        if not self.options.blend_styles or self.task.styles < 2:
            return logits
        parts = [torch.zeros(self.task.raters), *map(even_cuts, self.banks), torch.zeros(self.task.fitted)]
        is_style = (variants >= self.task.raters) & (variants < len(self.vectors))
        return blended(
            logits, encoded.consensus, torch.cat(parts).to(logits.device)[variants], self.cut_share * is_style
        )

    def _trust_in(self, variants: Tensor) -> Tensor | None:
        if not self.options.fit_raters:
            return None
        return torch.cat([self.trust, self.trust.new_ones(1, self.task.structures)])[
            variants.clamp(max=self.task.raters)
        ]

    def _in_styles(self, encoded: _Encoded, vectors: Tensor, trust: Tensor | None = None) -> Tensor:
        """Logits `[B, V, K, *spatial]`. One style at a time stays in the cache, and never depends on the others."""
        styles = [
            self.branch(encoded.described, encoded.consensus, vector[None], None if trust is None else trust[number])
            for number, vector in enumerate(vectors)
        ]
        return torch.stack(styles, dim=1) if styles else Logits.single(encoded.consensus).variants

    def _pair_losses(self, encoded: _Encoded, batch: Batch, vectors: Tensor) -> Tensor:
        # index_select, as its gradient is several times quicker than that of indexing.
        described = encoded.described.movedim(1, -1).index_select(0, batch.image_index).movedim(-1, 1)
        logits = self.branch(described, encoded.consensus.index_select(0, batch.image_index), vectors)
        return mask_losses(logits, batch.masks, batch.annotated, self.options.dice_weight)

    def _style_losses(self, encoded: _Encoded, batch: Batch, banks: list[slice]) -> Iterator[Tensor]:
        """For each bank, `[N]`: each mask's with its matched style."""
        outputs = [self._in_styles(encoded, self.vectors[bank]) for bank in banks]
        every = probabilities(torch.cat(outputs, dim=1).detach())
        # The one place where a step waits for a GPU.
        errors = 1 - dice_table(every, batch.masks, batch.image_index, batch.annotated, as_loss=True).cpu()
        for logits, table in zip(outputs, errors.split([each.shape[1] for each in outputs], dim=1), strict=True):
            styles = assign_styles(table, batch.image_index, batch.annotated, self.options.crowding, strict=True)
            matched = logits.flatten(0, 1).index_select(0, batch.image_index * logits.shape[1] + styles)
            yield mask_losses(matched, batch.masks, batch.annotated, self.options.dice_weight)

    def _best_count(self) -> int:
        if not self.task.chooses_styles:
            return self.task.styles
        return best_count(self.style_errors(), self.options.style_margin)

    def _style_masks(self, batch: Batch) -> Batch:
        """The masks that teach the styles: the unnamed ones, or all if the data set has none."""
        return batch.unnamed() if self.task.has_unnamed else batch

    def _banks_in_training(self) -> list[slice]:
        if self._banks_left is None:
            is_decided = self.task.chooses_styles and self.is_decided
            self._banks_left = [self.banks[self._best_count()]] if is_decided else list(self.banks.values())
        banks = self._banks_left
        # A 3D network makes many small steps, so the banks can take turns.
        return [banks[int(torch.randint(len(banks), ()))]] if self.unet.spec.dimensions == 3 and banks else banks

    def _matched_errors(self, styles: Tensor, batch: Batch) -> Tensor:
        errors = 1 - dice_table((styles > 0).float(), batch.masks.round(), batch.image_index, batch.annotated)
        styles = assign_styles(errors, batch.image_index, batch.annotated, self.options.crowding, strict=False)
        return errors.gather(1, styles[:, None])[:, 0]
