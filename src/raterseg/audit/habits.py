"""The raters' biases in plain sentences: those that are large enough to matter and clear, the largest first."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

from raterseg.audit.figures import Finding, Habits, StructureAudit
from raterseg.audit.findings import FEW_GROUPS, FEWEST_IMAGES
from raterseg.audit.reference import Reference
from raterseg.core.errors import some
from raterseg.data.dataset import Dataset
from raterseg.metrics.bias import NOTABLE
from raterseg.metrics.intervals import Estimate
from raterseg.metrics.spread import DIRECTIONS
from raterseg.metrics.surface import distance_digits, typical_step

_NOTABLE = NOTABLE | {"presence": 0.05, "dice": 0.05, "count": NOTABLE["area"], "splitting": 0.05}
BIASES = ("count", "splitting", "area", "jaggedness", "presence", "direction")
"""The kinds of finding that say how a rater differs."""
_MOST_MAJOR, _MOST_OF_A_KIND = 5, 2
_MOST_POSSIBLE = 2
_ABOUT_AS_MUCH = 0.8
_TOWARDS = {"up": "upwards", "down": "downwards", "left": "to the left", "right": "to the right"}
_EDGES = {"up": "upper", "down": "lower"}


class _Habit(NamedTuple):
    size: float
    kind: str
    manner: str
    """Its sign, and then any direction. Habits of one kind and manner on one structure are alike."""
    text: str
    """What follows the rater's name."""
    is_clear: bool
    amount: str = ""


def only_two(data: Dataset) -> tuple[str, ...]:
    """The raters' names if just two drew every mask, so that "the others" has a name."""
    return tuple(data.raters) if len(data.raters) == 2 and all(mask.rater for mask in data.annotations) else ()


def habit_findings(data: Dataset, structures: Mapping[str, StructureAudit], reference: Reference) -> list[Finding]:
    found, step, two = [], typical_step(data), only_two(data)
    for name, audit in structures.items():
        thing = f"the {name}" if len(structures) > 1 or name != "foreground" else "the object"
        compared = [habits for habits in audit.raters.values() if habits.shared_images >= FEWEST_IMAGES]
        panel = _Panel(compared, thing, reference, two, data.distance_unit, step, data.dimensions, audit.is_countable)
        found += [(habit, habits.name, name, panel) for habits in compared for habit in panel.habits(habits)]
    found.sort(key=lambda item: (-round(item[0].size, 9), item[0].manner.startswith("-")))
    is_small = len({case.unit for case in data.cases}) < FEW_GROUPS
    found = [item for item in found if not item[3].mirrors(item[0])]
    possible = [f"{rater} {habit.text}" for habit, rater, _, _ in found if not habit.is_clear]
    found = [item for item in found if item[0].is_clear]
    keys = [(name, habit.kind, habit.manner) for habit, _, name, _ in found]
    alike = defaultdict(list)
    for key, (habit, rater, _, _) in zip(keys, found, strict=True):
        alike[key].append((rater, habit.amount))
    findings, major = [], Counter[str]()
    for key, (habit, rater, name, panel) in zip(keys, found, strict=True):
        (first, _), *rest = alike[key]
        has_room = major.total() < _MOST_MAJOR and major[habit.kind] < _MOST_OF_A_KIND
        is_major = rater == first and has_room and habit.kind != "dice"  # another finding says who differs most
        text = f"{rater} {habit.text}."
        if is_major and rest and habit.kind == "repeats":
            text += " No rater repeats less steadily."
        elif is_major and rest and not panel.is_pair:
            text += f" So {'do' if rest[1:] else 'does'} {some((f'{other} ({by})' for other, by in rest), 4)}."
        findings.append(Finding(habit.kind, text, rater, name, not is_major))
        major[habit.kind] += is_major
    for text in possible[:_MOST_POSSIBLE] if is_small else ():
        findings.append(Finding("possible-habit", f"On these few images, {text}. More images must confirm that."))
    return findings


@dataclass(frozen=True)
class _Panel:
    """The raters of one structure."""

    raters: list[Habits]
    thing: str
    reference: Reference
    only_two: tuple[str, ...]
    unit: str
    step: float
    dimensions: int
    is_countable: bool

    @property
    def is_pair(self) -> bool:
        """Each of two raters' habits mirrors one of the other's."""
        return len(self.raters) == 2 and not self.reference

    def mirrors(self, habit: _Habit) -> bool:
        return self.is_pair and habit.manner.startswith("-")

    def habits(self, habits: Habits) -> Iterator[_Habit]:
        partner = next((name for name in self.only_two if name != habits.name), "the others")
        thing, others, clear = self.thing, str(self.reference or partner), habits.is_clear
        if self.is_countable:
            yield from self._counting(habits, others)
        elif size := self._notable("area", habits, [math.log(rater.area_ratio.value) for rater in self.raters]):
            offset, manner = habits.boundary_offset.value, "larger" if size > 0 else "smaller"
            edge = f"the edge lies {self._distance(abs(offset))} further {'out' if offset > 0 else 'in'}"
            text = f"draws {thing} {manner} than {others}, by {_change(habits.area_ratio, 1)}; {edge}"
            yield _Habit(abs(size), "area", _sign(size), text, clear("area_ratio"), f"{abs(math.expm1(size)):.0%}")
        if size := self._notable("jaggedness", habits, [math.log(rater.jaggedness.value) for rater in self.raters]):
            manner = "more jagged" if size > 0 else "smoother"
            text = f"draws {thing} with a {manner} outline than {others}, by {_change(habits.jaggedness, 1)}"
            yield _Habit(
                abs(size), "jaggedness", _sign(size), text, clear("jaggedness"), f"{abs(math.expm1(size)):.0%}"
            )
        if size := self._notable("presence", habits, [rater.empty_gap.value for rater in self.raters]):
            text = f"leaves {thing} out {'more' if size > 0 else 'less'} often than {others}"
            text += f", by {_change(habits.empty_gap, 0)} of the images"
            yield _Habit(abs(size), "presence", _sign(size), text, clear("empty_gap"), f"{abs(size):.0%}")
        yield from self._directions(habits, others)
        rest, dice = [rater.dice.value for rater in self.raters if rater is not habits], habits.dice
        if len(rest) > 1 and clear("dice") and (usual := fmean(rest)) - dice.value >= _NOTABLE["dice"]:
            text = f"agrees less with {others} on {thing}: Dice {dice.told('.2f')}, where the rest have {usual:.2f}"
            yield _Habit(usual - dice.value, "dice", "", text, True)
        if not math.isnan(habits.repeat_dice.value):
            text = f"repeats their own mask of {thing} with a Dice of {habits.repeat_dice.told('.2f')}"
            text += f", and matches {others} with {dice.value:.2f}"
            yield _Habit((1 - habits.repeat_dice.value) / 100, "repeats", "", text, True)

    def _counting(self, habits: Habits, others: str) -> Iterator[_Habit]:
        """A rater who finds fewer objects marks less area, without drawing any of them smaller."""
        objects, clear = "objects" if self.thing == "the object" else f"objects of {self.thing}", habits.is_clear
        if size := self._notable("count", habits, [math.log(rater.count_ratio.value) for rater in self.raters]):
            text = (
                f"marks {'more' if size > 0 else 'fewer'} {objects} than {others}, by {_change(habits.count_ratio, 1)}"
            )
            yield _Habit(abs(size), "count", _sign(size), text, clear("count_ratio"), f"{abs(math.expm1(size)):.0%}")
        if size := self._notable("area", habits, [math.log(rater.size_ratio.value) for rater in self.raters]):
            text = f"draws the same {objects} {'larger' if size > 0 else 'smaller'} than {others}"
            text += f", by {_change(habits.size_ratio, 1)}"
            yield _Habit(abs(size), "area", _sign(size), text, clear("size_ratio"), f"{abs(math.expm1(size)):.0%}")
        if size := self._notable("splitting", habits, [rater.split_gap.value for rater in self.raters]):
            text = f"{'splits' if size > 0 else 'merges'} touching {objects} more often than {others}: "
            text += f"{habits.splits:.1f} splits and {habits.merges:.1f} merges on an image"
            yield _Habit(abs(size), "splitting", _sign(size), text, clear("split_gap"), f"{abs(size):.0%}")

    def _notable(self, kind: str, habits: Habits, everyone: list[float]) -> float:
        """The habit's size with its sign, or 0."""
        value = everyone[self.raters.index(habits)]
        return value if self._stands_out(value, everyone, _NOTABLE[kind]) else 0

    def _stands_out(self, value: float, everyone: list[float], least: float) -> bool:
        """One odd rater makes all the rest differ from "the others". So it must differ from the median rater too."""
        known = [other for other in everyone if not math.isnan(other)]
        typical = median(known) if len(known) > 2 and not self.reference else 0
        return min(math.copysign(1, value) * gap for gap in (value, value - typical)) >= least

    def _directions(self, habits: Habits, others: str) -> Iterator[_Habit]:
        """The one direction in which the edge lies furthest off, if it lies off much less in most."""
        offsets = {name: offset for name, offset in habits.offset_by_direction.items() if not math.isnan(offset.value)}
        if len(offsets) < 3:
            return
        name = max(offsets, key=lambda name: (round(abs(offsets[name].value), 1), offsets[name].value))
        offset, elsewhere = offsets[name], median(offset.value for key, offset in offsets.items() if key != name)
        everyone = [rater.offset_by_direction[name].value for rater in self.raters]
        is_uneven = abs(offset.value - elsewhere) >= max(self.step, abs(offset.value) / 3)
        if is_uneven and self._stands_out(offset.value, everyone, self.step):
            sides = DIRECTIONS[self.dimensions]
            spec = f".{distance_digits(self.step)}f"
            reach = f"{abs(offset.value):{spec}} {self.unit}{_interval(offset, 0, spec)}"
            if offset.value > 0:
                towards = _TOWARDS.get(name, f"{name}ly")
                towards = towards.replace("the", "the patient's") if self.dimensions == 3 else towards
                text = f"draws {self.thing} {reach} further {towards} than {others}"
            else:
                text = f"draws the {_EDGES.get(name, name)} edge of {self.thing} {reach} further in than {others}"
            opposite = habits.offset_by_direction[sides[sides.index(name) ^ 1]]
            text += ", and about as much on the opposite side" * (opposite.value / offset.value >= _ABOUT_AS_MUCH)
            # As a habit of area would count, but never for more than all of this rater's disagreement.
            size = _NOTABLE["area"] * abs(offset.value - elsewhere) / self.step
            size = min(size, abs(math.log(habits.dice.value or 1)))
            yield _Habit(
                size,
                "direction",
                _sign(offset.value) + name,
                text,
                habits.is_clear(name),
                self._distance(abs(offset.value)),
            )

    def _distance(self, length: float) -> str:
        return f"{length:.{distance_digits(self.step) + (length < self.step)}f} {self.unit}"


def _sign(value: float) -> str:
    return "+" if value > 0 else "-"


def _change(estimate: Estimate, neutral: float) -> str:
    return f"{abs(estimate.value - neutral):.0%}{_interval(estimate, neutral, '.0%')}"


def _interval(estimate: Estimate, neutral: float, spec: str) -> str:
    """Of the distance from `neutral`. One that reaches it, or would read "7% to 7%", is left out."""
    low, high = (f"{end:{spec}}" for end in sorted(abs(end - neutral) for end in (estimate.low, estimate.high)))
    return f" ({low} to {high})" if estimate.excludes(neutral) and low != high else ""
