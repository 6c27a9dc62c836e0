"""All that is measured of a model after training, as `model.json` keeps it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from raterseg.model.calibration.blend import Blend
from raterseg.model.calibration.familiarity import Familiarity
from raterseg.model.calibration.habits import Habit, StyleWorth, habit_lines
from raterseg.model.calibration.quality import Quality, poor_lines, quality_lines
from raterseg.model.calibration.ranges import Ranges


@dataclass(frozen=True)
class Calibration:
    habits: tuple[Habit, ...] = ()
    style_worth: StyleWorth | None = None
    ranges: Ranges = field(default_factory=Ranges)
    blends: tuple[Blend, ...] = ()
    """For each structure. Only 0.2.0 stored them, as `fuse` now measures them on the data that it is given."""
    cuts: tuple[float, ...] = ()
    """For each structure, the probability at which the consensus is cut. Empty if all are at 0.5."""
    levelled: tuple[bool, ...] = ()
    """For each structure, whether the consensus is `levelled` after the network. Empty if none is."""
    specks: tuple[float, ...] = ()
    """For each structure of many objects, the size at the network's scale below which a part is dropped."""
    quality: tuple[Quality, ...] = ()
    familiar: tuple[Familiarity, ...] = ()
    """The images of each training that led to it. Empty if it cannot tell what is unfamiliar."""

    def lines(self, structures: Sequence[str], style_count: Iterable[str], most: int | None = None) -> Iterator[str]:
        """In words, with at `most` so many lines on the variants. Those are not described where the model is poor."""
        poor = {each.structure for each in self.quality if each.is_poor}
        yield from poor_lines(self.quality)
        if len(poor) < len(structures):
            yield from style_count
            yield from [str(self.style_worth)] if self.style_worth else []
            habits = [habit for habit in self.habits if habit.structure not in poor]
            yield from habit_lines(habits, len(structures) > 1, most)
        yield from quality_lines(self.quality)
        for name, cut in zip(structures, self.cuts, strict=False):
            if cut != 0.5:
                yield f"The consensus of {name} has a threshold of {cut:g}, which fits those masks best."
