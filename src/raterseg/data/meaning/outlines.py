"""Pictures that hold only the line around each object, and not its area."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import scipy  # loads ndimage, which is slow to import, only for the masks that need it

from raterseg.core.arrays import Array, Mask
from raterseg.core.errors import some
from raterseg.data.config import IGNORED, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts
from raterseg.data.meaning.matches import MOST_CLASSES
from raterseg.data.questions import Question
from raterseg.io.pictures.labels import is_flat

_MASKS_TRIED = 3
_WIDEST = 4
_LEAST_GAIN = 3
"""How many times larger than itself the area within an outline is."""
_NEARLY_ALL = 0.9


@dataclass
class OutlineCheck:
    """Looks at each rater's first masks of each structure, until one has an area."""

    config: DatasetConfig
    _found: dict[object, list[Row | None]] = field(default_factory=lambda: defaultdict(list))

    def look_at(self, row: Row, facts: MaskFacts, labels: Array) -> str | None:
        """Gives why the mask cannot be filled, if it is to be and has a gap."""
        found = self._found[row.rater, row.structure]
        # `invert = false` says that the masks are right as they are.
        is_wanted = (
            self.config.fill is None and self.config.invert is not False and all(found) and len(found) < _MASKS_TRIED
        )
        if not (is_wanted or self.config.fill) or row.structure == IGNORED or self.config.soft:
            return None
        classes = set(facts.classes) - {facts.border or 0, *self.config.ignore}
        is_classes = 1 < len(classes) <= MOST_CLASSES
        lines = [labels == label for label in classes] if is_classes else [labels != (facts.border or 0)]
        if not lines[0].any():
            return None
        if not self.config.fill:
            found.append(row if all(_is_thin(line) and _is_outline(line) for line in lines) else None)
        elif any(_is_thin(line) and np.array_equal(scipy.ndimage.binary_fill_holes(line), line) for line in lines):
            return "is a line with a gap, so it cannot be filled. Close the line"
        return None

    def questions(self) -> list[Question]:
        outlines = [row for found in self._found.values() if all(found) for row in found if row]
        if not outlines:
            return []
        raters = dict.fromkeys(row.rater for row in outlines if row.rater)
        whose = f"The masks of {some(raters)}" if raters else "The masks"
        return [
            Question(
                f"{whose} are thin closed outlines ({some(row.mask_name for row in outlines)}).",
                {
                    "If they stand for the area within": {"masks": {"fill": True}},
                    "If the line itself is the structure": {"masks": {"fill": False}},
                },
            )
        ]


def _is_thin(line: Mask) -> bool:
    return bool(2 * np.count_nonzero(is_flat(line) & line) <= np.count_nonzero(line))


def _is_outline(line: Mask) -> bool:
    """Vessels enclose little, and most of a net of membranes is far from the outside."""
    filled = scipy.ndimage.binary_fill_holes(line)
    if np.count_nonzero(filled) < _LEAST_GAIN * np.count_nonzero(line):
        return False
    sides = (scipy.ndimage.maximum_filter(side, 2 * _WIDEST + 1)[line] for side in (filled & ~line, ~filled))
    return bool(np.logical_and(*sides).mean() >= _NEARLY_ALL)
