"""How each of a model's variants draws, relative to its consensus, in numbers and in words."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from raterseg.core.errors import counted
from raterseg.methods.prism.style_count import best_count, priced_error
from raterseg.metrics.bias import notable_sign
from raterseg.metrics.shape import jaggedness

_SAME, _UNLIKE = 0.015, 0.05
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
    in_masks: tuple[int, int] | None = None
    """Whether its masks are clearly larger, and clearly rougher, than the others: 1, -1 for the reverse, or 0."""

    def __str__(self) -> str:
        """The words are about the masks wherever those are known, and the numbers about the model's output."""
        if self.area is None or self.area < _EMPTY:
            return "cannot be described, as the consensus is empty" if self.area is None else "empty"
        shown = notable_sign(math.log(self.area), "area"), notable_sign(math.log(self.jaggedness), "jaggedness")
        size, outline = self.in_masks or shown
        said = "no clear difference in size" if shown[0] else "same size as the consensus"
        said = {1: "larger", -1: "smaller"}.get(size, said)
        if outline:
            said += f", with a {'rougher' if outline > 0 else 'smoother'} outline"
        if size and size != notable_sign(2 * math.log(self.area), "area"):  # each of two raters is half as far off
            said += "; the model has not learned this size yet"
        numbers = (
            f"its output: area ×{self.area:.2f}, jaggedness ×{self.jaggedness:.2f}, Dice {self.consensus_dice:.2f}"
        )
        alike = f"; draws like {self.alike} (Dice {self.alike_dice:.2f})" if self.alike else ""
        return f"{said} ({numbers}){alike}"


@dataclass(frozen=True)
class StyleWorth:
    """Held-out masks' mean Dice with their best style, and with the best of as many cuts of the consensus."""

    styles: float
    cuts: float
    is_more_than_cuts: bool

    def __str__(self) -> str:
        figures = (
            f"A held-out mask's best style has a Dice of {self.styles:.3f}, and the best of as many cuts of the "
            f"consensus {self.cuts:.3f}."
        )
        if self.is_more_than_cuts:
            return f"{figures} So the styles are more than thresholds."
        return f"{figures} So the styles may be only levels of doubt, and not ways of drawing."


def measure_habits(outputs: Iterable[Tensor], variants: Sequence[str], structures: Sequence[str]) -> tuple[Habit, ...]:
    """From the logits `[1 + V, K, *spatial]` of some images. Areas and Dice pool their pixels."""
    if not variants:
        return ()
    shared, outlines = torch.zeros(()), []
    for logits in outputs:
        masks = (logits > 0).transpose(0, 1).contiguous()
        shared = shared + masks.flatten(2).float() @ masks.flatten(2).float().mT
        outlines.append(torch.tensor([[jaggedness(mask.numpy()) for mask in stack] for stack in masks]))
    edges = torch.stack([table / table[:, :1] for table in outlines]).nanmean(dim=0).nan_to_num(1)
    areas = shared.diagonal(dim1=1, dim2=2) + 1e-6
    dice = (2 * shared + 2e-6) / (areas[:, None] + areas[..., None])
    habits = []
    for channel, structure in enumerate(structures):
        apart = (1 - dice[channel, 1:, 1:]).fill_diagonal_(torch.nan)
        near = min(max(_SAME, float(apart.nanmedian().nan_to_num()) / 3), _UNLIKE)
        for number, variant in enumerate(variants, start=1):
            distance, other = apart[number - 1].nan_to_num(2).min(dim=0)
            relative = (float(table[channel, number] / table[channel, 0]) for table in (areas, edges))
            alike = (variants[int(other)], round(1 - float(distance), 4)) if distance <= near else (None, None)
            area, jagged, overlap = (round(value, 4) for value in (*relative, float(dice[channel, 0, number])))
            habits.append(Habit(variant, structure, area if shared[channel, 0, 0] else None, jagged, overlap, *alike))
    return tuple(habits)


def habit_lines(habits: Sequence[Habit], several: bool, most: int | None = None) -> Iterator[str]:
    """With `several`, each line names its structure. The `most` that lie furthest from the consensus are kept."""
    shown = sorted(habits, key=lambda habit: habit.consensus_dice)[:most]
    if habits:
        yield "Compared with the consensus:"
    for habit in filter(shown.__contains__, habits):
        yield f"  {habit.variant}{f', {habit.structure}' if several else ''}: {habit}"
    if len(shown) < len(habits):
        yield f"  and {len(habits) - len(shown):,} more that lie nearer to it, which `describe` lists"


def style_count_lines(errors: Mapping[int, float] | None, chosen: int) -> Iterator[str]:
    if not errors:
        return
    lowest = best_count(errors, margin=0)
    yield f"The held-out masks support {counted(chosen, 'style')}. Their error (1 - Dice), and with a price per style:"
    for count, error in errors.items():
        mark = f"  <- {'lowest' if count == lowest else 'nearly as low, with fewer'}" if count == chosen else ""
        yield f"  {counted(count, 'style'):<9} {error:.4f}  {priced_error(count, error):.4f}{mark}"
