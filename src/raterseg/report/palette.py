"""A look for each contour that a colour-blind reader can tell from the others."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from raterseg.data.outputs import CONSENSUS

# Okabe and Ito's colours. Beyond them the dashes differ.
COLOURS = ("#56B4E9", "#F0E442", "#009E73", "#D55E00", "#CC79A7", "#0072B2", "#E69F00")
_DASHES: tuple[tuple[int, ...], ...] = ((), (6, 4), (2, 3))


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: tuple[int, ...] = ()


STANDOUT = Pen("#FFFFFF")


class Palette:
    """Gives each of a few names one pen throughout a page; with too many, pens go by place in each picture."""

    def __init__(self, names: Iterable[str]) -> None:
        distinct = [name for name in dict.fromkeys(names) if name != CONSENSUS]
        fits = len(distinct) <= 2 * len(COLOURS)
        self._numbers = {name: number for number, name in enumerate(distinct)} if fits else {}

    def pens(self, labels: Sequence[str]) -> list[Pen]:
        indices = {label: index for index, label in enumerate(dict.fromkeys(labels))}
        numbers = self._numbers if set(labels) - {CONSENSUS} <= set(self._numbers) else indices
        return [STANDOUT if label == CONSENSUS else _pen(numbers[label]) for label in labels]


def _pen(number: int) -> Pen:
    lap, index = divmod(number, len(COLOURS))
    return Pen(COLOURS[index], _DASHES[lap % len(_DASHES)])
