"""What held-out masks say about prism's output for each named rater."""

from collections import defaultdict

import torch
from torch import Tensor

from raterseg.methods.batch import Batch
from raterseg.methods.prism.grain import roughened
from raterseg.metrics.bias import NOTABLE, traits
from raterseg.metrics.intervals import lower_bound
from raterseg.metrics.trials import sure_gains
from raterseg.nn.losses import smooth_dice

_TRUSTS = (1.0, 0.5, 0.0)
_GRAINS = torch.linspace(0, 1.5, 11).tolist()
_MASKS_TRACED = 16
"""Of each rater."""
_OUTPUTS_KEPT = 4


class RaterFit:
    """Gathers each mask beside its rater's output. A rater without any keeps what they had."""

    def __init__(self) -> None:
        self._raters: list[Tensor] = []
        self._dice: list[Tensor] = []
        self._jagged: dict[int, list[Tensor]] = defaultdict(list)
        self._outputs: Tensor | None = None

    def add(self, named: Batch, consensus: Tensor, own: Tensor) -> None:
        """The logits have a row for each mask, and are equally sharp."""
        masks, unknown = named.masks.round(), named.annotated.where(named.annotated > 0, torch.nan)
        drawn = [(consensus.lerp(own, trust) > 0).float() for trust in _TRUSTS]
        self._raters.append(named.rater_index.cpu())
        self._dice.append(torch.stack([smooth_dice(each, masks) * unknown for each in drawn], dim=2).cpu())
        for rater, mask, output, known in zip(self._raters[-1].tolist(), masks, drawn[0], unknown.cpu(), strict=True):
            if len(self._jagged[rater]) < _MASKS_TRACED and not mask.isnan().any():
                self._jagged[rater].append(((_log_jaggedness(mask) - _log_jaggedness(output)) * known).nanmean())
        if self._outputs is None and (found := drawn[-1].flatten(1).any(dim=1)).any():
            self._outputs = consensus[found][:_OUTPUTS_KEPT].cpu()

    def trust(self, before: Tensor) -> Tensor:
        """`[R, K]`: the share of each offset to keep. It is less than 1 where the consensus is clearly the better."""
        trust = before.clone()
        for rater, dice in self._dice_by_rater().items():
            for structure, rows in enumerate(dice.unbind(dim=1)):
                does_harm = sure_gains(rows.numpy())[-1] > 0
                trust[rater, structure] = _TRUSTS[int(rows.nanmean(dim=0).argmax())] if does_harm else 1
        return trust

    def grain(self, before: Tensor) -> Tensor:
        """`[R]`: how far to roughen the samples of a rater whose outlines are clearly more jagged than most raters'."""
        grain, longer = before.clone(), {rater: torch.stack(logs) for rater, logs in self._jagged.items() if logs}
        grain[list(longer)] = 0
        if self._outputs is None or not longer:
            return grain
        usual = torch.stack([logs.nanmean() for logs in longer.values()]).nanmedian()
        jagged = {
            rater: (logs - usual).nanmean()
            for rater, logs in longer.items()
            if lower_bound((logs - usual).numpy()) > 0 and (logs - usual).nanmean() > NOTABLE["jaggedness"]
        }
        if jagged:
            trials = [roughened(self._outputs, each, torch.Generator().manual_seed(0)) for each in _GRAINS]
            lengths = torch.stack([_log_jaggedness((trial > 0).flatten(0, 1)) for trial in trials])
            gains = (lengths - lengths[0]).nanmean(dim=1)
            for rater, excess in jagged.items():
                grain[rater] = _GRAINS[int((gains - excess).abs().argmin())]
        return grain

    def _dice_by_rater(self) -> dict[int, Tensor]:
        if not self._dice:
            return {}
        raters, rows = torch.cat(self._raters), torch.cat(self._dice)
        return {rater: rows[raters == rater] for rater in raters.unique().tolist()}


def _log_jaggedness(masks: Tensor) -> Tensor:
    return torch.from_numpy(traits(masks.bool().cpu().numpy())[:, 1])
