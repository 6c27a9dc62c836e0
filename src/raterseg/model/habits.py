"""How each of a model's variants draws, relative to its consensus, in numbers and in words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from raterseg.errors import counted
from raterseg.methods.style_count import best_count, priced_error
from raterseg.metrics.shape import roughness

_NOTABLE_AREA, _NOTABLE_EDGE, _NOTABLE_DICE = 0.04, 0.02, 0.95
_SAME = 0.015
_SMOOTHING = 2.0
_EMPTY = 0.005


@dataclass(frozen=True)
class Habit:
    variant: str
    structure: str
    area: float | None
    """Relative to the consensus; None if that is empty."""
    jaggedness: float
    """The outline's length over its length when smoothed, relative to the consensus."""
    consensus_dice: float
    alike: str | None
    """The variant nearest to it, if they are much nearer than most pairs."""
    alike_dice: float | None

    def __str__(self) -> str:
        if self.area is None:
            return "cannot be described, as the consensus is empty"
        if self.area < _EMPTY:
            return "empty"
        words = []
        if abs(self.area - 1) >= _NOTABLE_AREA:
            words.append("larger" if self.area > 1 else "smaller")
        if abs(self.jaggedness - 1) >= _NOTABLE_EDGE:
            words.append("more jagged" if self.jaggedness > 1 else "smoother")
        said = " and ".join(words) or ("another shape" if self.consensus_dice < _NOTABLE_DICE else "like the consensus")
        numbers = f"area ×{self.area:.2f}, jaggedness ×{self.jaggedness:.2f}, Dice {self.consensus_dice:.2f} with it"
        alike = f"; draws like {self.alike} (Dice {self.alike_dice:.2f})" if self.alike else ""
        return f"{said} ({numbers}){alike}"


def measure_habits(outputs: Iterable[Tensor], variants: Sequence[str], structures: Sequence[str]) -> tuple[Habit, ...]:
    """From the logits `[1 + V, K, *spatial]` of some images. Areas and Dice pool their pixels."""
    if not variants:
        return ()
    shared, outlines = torch.zeros(()), []
    for logits in outputs:
        masks = (logits > 0).transpose(0, 1).contiguous()
        shared = shared + masks.flatten(2).float() @ masks.flatten(2).float().mT
        outlines.append(torch.tensor([[roughness(mask.numpy(), _SMOOTHING) for mask in stack] for stack in masks]))
    jaggedness = torch.stack([table / table[:, :1] for table in outlines]).nanmean(dim=0).nan_to_num(1)
    areas = shared.diagonal(dim1=1, dim2=2) + 1e-6
    dice = (2 * shared + 2e-6) / (areas[:, None] + areas[..., None])
    habits = []
    for channel, structure in enumerate(structures):
        apart = (1 - dice[channel, 1:, 1:]).fill_diagonal_(torch.nan)
        near = max(_SAME, float(apart.nanmedian().nan_to_num()) / 3)
        for number, variant in enumerate(variants, start=1):
            distance, other = apart[number - 1].nan_to_num(2).min(dim=0)
            relative = (float(table[channel, number] / table[channel, 0]) for table in (areas, jaggedness))
            alike = (variants[int(other)], round(1 - float(distance), 4)) if distance <= near else (None, None)
            area, jagged, overlap = (round(value, 4) for value in (*relative, float(dice[channel, 0, number])))
            habits.append(Habit(variant, structure, area if shared[channel, 0, 0] else None, jagged, overlap, *alike))
    return tuple(habits)


def habit_lines(habits: Sequence[Habit], several: bool) -> Iterator[str]:
    """With `several`, each line names its structure."""
    if habits:
        yield "Compared with the consensus:"
    for habit in habits:
        yield f"  {habit.variant}{f', {habit.structure}' if several else ''}: {habit}"


def style_count_lines(errors: Mapping[int, float] | None) -> Iterator[str]:
    if not errors:
        return
    chosen = best_count(errors)
    yield f"The held-out masks support {counted(chosen, 'style')}. Their error (1 - Dice), and with a price per style:"
    for count, error in errors.items():
        mark = "  <- lowest" if count == chosen else ""
        yield f"  {counted(count, 'style'):<9} {error:.4f}  {priced_error(count, error):.4f}{mark}"
