"""Who draws which image, and in which order."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raterseg.core.arrays import Array, Mask

Kind = Literal["first", "repeat", "practice"]
_SHARED_BY = 3
"""Two people show that they differ, and a third which of them is off."""
_IMAGES_PER_PAIR = 5
_REPEAT_GAP = 10
"""Images between an image and its repeat, in a queue that is long enough, so that it is not drawn from memory."""


@dataclass(frozen=True)
class Turn:
    image: int
    kind: Kind = "first"
    is_done: bool = False


def plan_queues(
    images: int, fixed: Mapping[int, Sequence[Turn]], active: Sequence[int], overlap: float, repeats: float
) -> dict[int, list[Turn]]:
    """For each active rater, what follows the `fixed` start of their queue. Images are numbered from 0.

    Shared images are spread evenly from the first on, and every queue keeps that order, so agreement shows early.
    """
    raters = [*active, *(rater for rater in fixed if rater not in active)]
    had, practised = np.zeros((2, images, len(raters)), bool)
    for column, rater in enumerate(raters):
        for turn in fixed.get(rater, ()):
            (practised if turn.kind == "practice" else had)[turn.image, column] = True
    is_free = ~practised & (np.arange(len(raters)) < len(active))
    load = np.array([sum(not turn.is_done for turn in fixed.get(rater, ())) for rater in raters])
    is_shared = np.diff(np.ceil(np.round(overlap * np.arange(images + 1), 6))) > 0
    draws = had.copy()
    draws[is_shared] = _shared(had[is_shared], is_free[is_shared], len(active))
    load += (draws & ~had).sum(axis=0)
    for image in np.flatnonzero(~draws.any(axis=1) & is_free.any(axis=1)):
        column = int(np.where(is_free[image], load, math.inf).argmin())
        draws[image, column], load[column] = True, load[column] + 1
    return {
        rater: _with_repeats(
            fixed.get(rater, ()), np.flatnonzero((draws & ~had)[:, column]).tolist(), is_shared, repeats, rater
        )
        for column, rater in enumerate(active)
    }


def _shared(had: Mask, is_free: Mask, active: int) -> Mask:
    """`[images, raters]`. Each image goes to those who have met least, and more join until all pairs have met."""
    draws = had.copy()
    met: Array = draws.T.astype(int) @ draws

    def add(image: int, rater: int) -> None:
        met[rater] += draws[image]
        draws[image, rater] = True
        met[:, rater] += draws[image]

    for image, (row, free) in enumerate(zip(draws, is_free, strict=True)):
        while row.sum() < _SHARED_BY and len(choice := np.flatnonzero(free & ~row).tolist()):
            add(image, min(choice, key=lambda rater: (met[rater, row].sum(), met[rater, rater])))
    while draws.size:
        is_lacking = (met < _IMAGES_PER_PAIR) & ~np.eye(len(met), dtype=bool)
        gains = (draws[:, :active].astype(int) @ is_lacking[:active]) * (is_free & ~draws)
        if not gains.any():
            break
        add(*divmod(int(gains.argmax()), len(met)))
    return draws


def _with_repeats(fixed: Sequence[Turn], images: list[int], is_shared: Mask, share: float, seed: int) -> list[Turn]:
    """Shared images are repeated first, as they get no proposals anyway."""
    queue, rng = [*fixed, *map(Turn, images)], np.random.default_rng(seed)
    firsts, repeated = sum(turn.kind == "first" for turn in queue), {t.image for t in fixed if t.kind == "repeat"}
    gap, wanted = max(min(_REPEAT_GAP, firsts // 2), 1), max(round(share * firsts), share > 0) - len(repeated)
    early = [
        turn
        for place, turn in enumerate(queue[:-gap])
        if turn.kind == "first" and turn.image not in repeated and (place >= len(fixed) or is_shared[turn.image])
    ]
    for turn in sorted(early, key=lambda turn: (not is_shared[turn.image], rng.random()))[: max(wanted, 0)]:
        earliest = max(queue.index(turn) + gap + 1, len(fixed))
        queue.insert(int(rng.integers(earliest, len(queue) + 1)), Turn(turn.image, "repeat"))
    return queue[len(fixed) :]
