"""The audit in plain sentences, the most important first."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from raterseg.audit.results import Finding, Habits, RankedMask, StructureAudit
from raterseg.data.dataset import Dataset
from raterseg.errors import counted, some
from raterseg.metrics.intervals import Estimate

_FEWEST_IMAGES = 3
_NOTABLE = {"area": math.log(1.05), "jaggedness": math.log(1.03), "empty": 0.05, "dice": 0.05}
_KINDS = {
    "empty": "empty",
    "full": "full",
    "inverted": "inverted",
    "other-object": "on another object",
    "far": "far from the others",
    "size": "of unusual size",
    "copy": "copied",
}


def agreement_findings(data: Dataset, structures: dict[str, StructureAudit]) -> Iterator[Finding]:
    for name, audit in structures.items():
        agreement, where = audit.agreement, f" on the {name}" if len(structures) > 1 else ""
        if agreement.images:
            yield Finding(
                "agreement",
                f"Two masks of the same image agree{where} with a Dice of {agreement.mean_pairwise_dice:.3f}; "
                f"Fleiss' kappa is {agreement.fleiss_kappa:.3f}, over {counted(agreement.images, 'image')}.",
                structure=name,
            )
        else:
            text = f"No image has two masks{where}, so agreement cannot be measured. Have some images drawn twice."
            yield Finding("agreement", text, structure=name)
        if audit.empty_masks:
            share = f"{audit.empty_masks:,} of {counted(audit.masks, 'mask')} ({audit.empty_masks / audit.masks:.0%})"
            yield Finding("empty", f"Nothing is marked{where} in {share}.", structure=name)
    if not data.raters:
        yield Finding(
            "unnamed", "No mask has a rater's name, so habits cannot be told. A `rater` column would show them."
        )


def habit_findings(structures: dict[str, StructureAudit], reference: str | None, unit: str) -> list[Finding]:
    """Differences that are both large enough to matter and outside their interval, the largest first."""
    sized = []
    for name, audit in structures.items():
        thing = f"the {name}" if len(structures) > 1 or name != "foreground" else "the object"
        compared = [habits for habits in audit.raters.values() if habits.shared_images >= _FEWEST_IMAGES]
        for habits in compared:
            rest = [other.dice.value for other in compared if other is not habits]
            for size, kind, text in _habits(habits, thing, reference or "the others", unit, rest):
                sized.append((size, Finding(kind, f"{habits.name} {text}.", habits.name, name)))
    return [finding for _, finding in sorted(sized, key=lambda pair: -pair[0])]


def suspect_findings(ranking: Sequence[RankedMask]) -> Iterator[Finding]:
    kinds = Counter(mask.kind for mask in ranking if mask.kind)
    if kinds:
        listing = ", ".join(f"{count:,} {_KINDS[kind]}" for kind, count in kinds.most_common())
        yield Finding(
            "suspicious", f"Worth a second look: {kinds.total():,} of {counted(len(ranking), 'mask')} ({listing})."
        )
    else:
        yield Finding("suspicious", "No mask stands out as suspicious.")


def comparison_findings(
    data: Dataset, structures: dict[str, StructureAudit], reference: str | None
) -> Iterator[Finding]:
    """Who cannot be compared with whom."""
    audits = structures.values()
    shared = {
        name: max(audit.raters[name].shared_images for audit in audits if name in audit.raters) for name in data.raters
    }
    shared.pop(reference or "", None)
    others = reference or "any other rater"
    if alone := [name for name, count in shared.items() if not count]:
        yield Finding("not-comparable", f"{some(alone, 10)} cannot be compared: no image is shared with {others}.")
    if few := [name for name, count in shared.items() if 0 < count < _FEWEST_IMAGES]:
        text = f"{some(few, 10)}: fewer than {_FEWEST_IMAGES} images are shared with {others}, too few to tell a habit."
        yield Finding("not-comparable", text)
    met = {pair.raters for audit in audits for pair in audit.pairs}
    linked = [name for name, count in shared.items() if count]
    if strangers := [f"{a} and {b}" for a, b in combinations(linked, 2) if (a, b) not in met]:
        yield Finding(
            "not-comparable", f"These share no image, so they cannot be compared directly: {some(strangers, 6)}."
        )


def _habits(habits: Habits, thing: str, others: str, unit: str, rest: list[float]) -> Iterator[tuple[float, str, str]]:
    """The size of each notable habit, its kind, and the sentence after the rater's name."""
    area, jaggedness, gap, dice = habits.area_ratio, habits.jaggedness, habits.empty_gap, habits.dice
    if area.excludes(1) and (size := abs(math.log(area.value))) >= _NOTABLE["area"]:
        offset, manner = habits.boundary_offset.value, "larger" if area.value > 1 else "smaller"
        distance = f"{abs(offset):.{1 if abs(offset) >= 1 else 2}f} {unit}"
        edge = f"the edge lies {distance} further {'out' if offset > 0 else 'in'}"
        yield (size, "area", f"draws {thing} {manner} than {others}, by {_change(area, 1)}; {edge}")
    if jaggedness.excludes(1) and (size := abs(math.log(jaggedness.value))) >= _NOTABLE["jaggedness"]:
        manner = "more jagged" if jaggedness.value > 1 else "smoother"
        yield (size, "jaggedness", f"draws {thing} with a {manner} outline than {others}, by {_change(jaggedness, 1)}")
    if gap.excludes(0) and abs(gap.value) >= _NOTABLE["empty"]:
        often = "more" if gap.value > 0 else "less"
        yield (
            abs(gap.value),
            "presence",
            f"leaves {thing} out {often} often than {others}, by {_change(gap, 0)} of the images",
        )
    if len(rest) > 1 and dice.high < (usual := sum(rest) / len(rest)) and usual - dice.value >= _NOTABLE["dice"]:
        text = f"agrees less with {others} on {thing}: Dice {dice:.2f}, where the rest have {usual:.2f}"
        yield usual - dice.value, "dice", text
    if not math.isnan(habits.repeat_dice.value):
        text = f"repeats their own mask of {thing} with a Dice of {habits.repeat_dice:.2f}"
        yield 0, "repeats", f"{text}, and matches {others} with {dice.value:.2f}"


def _change(estimate: Estimate, neutral: float) -> str:
    low, high = sorted(abs(end - neutral) for end in (estimate.low, estimate.high))
    return f"{abs(estimate.value - neutral):.0%} ({low:.0%} to {high:.0%})"
