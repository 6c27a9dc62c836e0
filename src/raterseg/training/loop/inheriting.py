"""Starting from an earlier model's weights, and keeping the raters whom the new data lacks."""

import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from raterseg.inference.model import Model
from raterseg.inference.predictor import Predictor
from raterseg.methods.base import Method
from raterseg.methods.batch import Batch

_RATERS_RECALLED = 6
"""In one step, so that a step does not grow with the number of raters."""

_MEMBER = re.compile(r"^members\.(\d+)\.")


def inherit_weights(network: Method, raters: Sequence[str], model: Model) -> None:
    """A tensor that grew has a block for each variant at its end. A new rater's starts as the mean of the others'."""
    old_raters, old = model.card.raters, model.network.state_dict()
    sources = [old_raters.index(rater) if rater in old_raters else None for rater in raters]
    styles = range(len(old_raters), model.network.task.variants)
    has_a_member_each = model.card.members == len(old_raters) and len(raters) > len(old_raters)
    weights = network.state_dict()
    for name, fresh in weights.items():
        member = _MEMBER.match(name) if has_a_member_each else None
        stored = old.get(_MEMBER.sub(f"members.{sources[int(member[1])] or 0}.", name) if member else name)
        if stored is not None and name != "order":
            weights[name] = _grown(stored.cpu(), fresh, [*sources, *styles], len(old_raters))
    # Styles keep their names, which go by their order.
    weights["order"][len(raters) :] = old["order"][len(old_raters) :].cpu() - len(old_raters) + len(raters)
    network.load_state_dict(weights)
    for name, index in zip(model.variants, model.card.variant_indices, strict=True):
        if name in raters and name not in old_raters and index >= model.network.task.variants:
            network._adopt_style(raters.index(name), model.network, index - model.network.task.variants)


def _grown(stored: Tensor, fresh: Tensor, sources: list[int | None], old_raters: int) -> Tensor:
    added, kept = sources.count(None), len(sources) - sources.count(None)
    for axis, (before, now) in enumerate(zip(stored.shape, fresh.shape, strict=True)):
        if before == now:
            continue
        block, rest = divmod(now - before, added or 1)
        if rest or not added or not 0 < block * kept <= before:
            return fresh
        shared, per_variant = stored.movedim(axis, 0).split([before - block * kept, block * kept])
        blocks = per_variant.unflatten(0, (kept, block))
        usual = blocks[: old_raters or kept].float().mean(dim=0).to(stored.dtype)
        stored = torch.cat([shared, *(usual if index is None else blocks[index] for index in sources)]).movedim(0, axis)
    return stored


class Rehearsal:
    """Adds the earlier model's masks for the raters whom the new data lacks, or they would drift to the others."""

    def __init__(self, model: Model, raters: Sequence[str], absent: Sequence[str]) -> None:
        self._predictor = Predictor(model.card, model.network._as_teacher(), spread=1)
        self._raters = torch.tensor([raters.index(name) for name in absent])
        self._outputs = torch.tensor([1 + model.variants.index(name) for name in absent])

    def __call__(self, batch: Batch) -> Batch:
        chosen, device = torch.randperm(len(self._raters))[:_RATERS_RECALLED], batch.images.device
        self._predictor.network.to(device).eval()
        with torch.no_grad():
            masks = (self._predictor.logits(batch.images)[:, self._outputs[chosen]] > 0).flatten(0, 1).float()
        images = torch.arange(len(batch.images), device=device)
        return replace(
            batch,
            masks=torch.cat([batch.masks, masks]),
            image_index=torch.cat([batch.image_index, images.repeat_interleave(len(chosen))]),
            rater_index=torch.cat([batch.rater_index, self._raters[chosen].to(device).repeat(len(images))]),
            annotated=torch.cat([batch.annotated, masks.new_ones(masks.shape[:2])]),
        )
