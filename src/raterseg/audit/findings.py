"""The audit in plain sentences. Of several that are alike, all but one are minor."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean

from raterseg.audit.figures import Finding, LesionAgreement, RankedMask, StructureAudit
from raterseg.audit.reference import Reference
from raterseg.core.errors import argument, counted, some
from raterseg.data.dataset import Dataset
from raterseg.metrics.intervals import FEWEST_GROUPS
from raterseg.metrics.sizes import COUNT, in_words

FEWEST_IMAGES = 3
FEW_GROUPS = 10
_MOST_ALIKE = 3
_NOTABLE_DICE = 0.02
_NOTABLE_DETECTION = 0.2
KINDS = {
    "empty": "empty",
    "full": "full",
    "inverted": "inverted",
    "other-object": "on another object",
    "far": "far from the others",
    "conflict": "in conflict with the only other mask",
    "size": "of unusual size",
    "split": "with objects split or merged",
    "copy": "copied",
    "missed": "with a part missed",
    "shifted": "shifted",
    "too-large": "too large",
    "too-small": "too small",
    "other-shape": "of another shape",
}
_CAUSES = {
    "missed": ("which objects they find", "missed by the other"),
    "split": ("where they divide objects", "split or merged"),
    "outlined": ("how they outline objects", "outlined too differently"),
}
Structures = Mapping[str, StructureAudit]


def importance(finding: Finding) -> tuple[bool, bool]:
    """A key to sort by: the main findings, then the minor ones, and last those that only repeat a table's row."""
    return finding.minor, finding.minor and finding.kind in ("agreement", "empty", "measurement")


def worst_first(structures: Structures) -> dict[str, StructureAudit]:
    """By their Dice, and last those that have none."""
    return dict(sorted(structures.items(), key=lambda item: (not item[1].agreement.images, item[1].mean_pairwise_dice)))


def agreement_findings(structures: Structures) -> Iterator[Finding]:
    is_minor = len(structures) > _MOST_ALIKE
    if is_minor:
        yield from _overview(structures)
    for name, audit in worst_first(structures).items():
        agreement, where = audit.agreement, _where(name, structures)
        if agreement.images:
            text = f"Two masks of the same image agree{where} with a Dice of {agreement.mean_pairwise_dice.told('.3f')}"
            text += f" and an object F1 of {agreement.object_f1.told('.3f')}" * audit.is_countable
            text += f", over {counted(agreement.images, 'image')}."
            if audit.empty_pairs and agreement.images_where_marked:
                text += (
                    f" That counts {counted(audit.empty_pairs, 'pair')} of empty masks as full agreement. Without "
                    f"them, Dice is {agreement.dice_where_marked.told('.3f')}, over "
                    f"{counted(agreement.images_where_marked, 'image')}."
                )
        else:
            text = f"No image has two masks{where}, so agreement cannot be measured. Have some images drawn twice."
        yield Finding("agreement", text, None, name, is_minor)
        if audit.empty_masks:
            share = f"{audit.empty_masks:,} of {counted(audit.masks, 'mask')} ({audit.empty_masks / audit.masks:.0%})"
            yield Finding("empty", f"Nothing is marked{where} in {share}.", None, name, is_minor)


def _overview(structures: Structures) -> Iterator[Finding]:
    dice = {name: audit.mean_pairwise_dice for name, audit in structures.items() if audit.agreement.images}
    if ranked := [f"{name} ({dice[name]:.2f})" for name in sorted(dice, key=dice.__getitem__)]:
        yield Finding(
            "agreement",
            f"Over {counted(len(dice), 'structure')}, two masks of the same image agree with a mean Dice of "
            f"{fmean(dice.values()):.3f}. They agree least on {', '.join(ranked[:3])}, and most on {ranked[-1]}.",
        )
    if alone := [name for name in structures if name not in dice]:
        yield Finding("agreement", f"No image has two masks of {some(alone, 6)}, so agreement cannot be measured.")


def detection_findings(structures: Structures) -> Iterator[Finding]:
    """Whether the raters differ in finding or in outlining."""
    told = 0
    for name, audit in worst_first(structures).items():
        if not (objects := audit.lesions):
            continue
        where, share = _where(name, structures), objects.detection_share
        if audit.is_countable and audit.object_f1 < 1:
            text, is_slight = _mismatches(objects, where), audit.object_f1 > 1 - _NOTABLE_DICE
        elif share.value >= _NOTABLE_DETECTION:
            text = (
                f"{share.told('.0%')} of the disagreement{where} is about whether an object is there at all: all "
                f"raters found {objects.share_found_by_all.value:.0%} of the {counted(objects.lesions, 'object')}."
            )
            is_slight = audit.mean_pairwise_dice > 1 - _NOTABLE_DICE / share.value or share.low < _NOTABLE_DETECTION / 2
        else:
            continue
        if not math.isnan(objects.outline_dice.value):
            text += f" On the objects that two raters both found, their Dice is {objects.outline_dice.told('.3f')}."
        yield Finding("detection", text, None, name, told > 0 or is_slight)
        told += not is_slight


def _mismatches(objects: LesionAgreement, where: str) -> str:
    shares = sorted(((share.value, cause) for cause, share in objects.mismatches.items()), reverse=True)
    parts = ", ".join(f"{share:.0%} {_CAUSES[cause][1]}" for share, cause in shares if share >= 0.005)
    return f"The raters differ{where} mostly in {_CAUSES[shares[0][1]][0]} (of those without a match: {parts})."


def outlier_findings(data: Dataset, structures: Structures, reference: Reference) -> Iterator[Finding]:
    """Who differs most."""
    if len(data.raters) == 2 and not reference and all(_shared_images(structures, name) for name in data.raters):
        text = f"Of two raters, neither differs more than the other. If one is trusted, set {argument('reference')}."
        yield Finding("agreement", text)
    rest: dict[str, dict[str, float]] = defaultdict(dict)
    for name, audit in structures.items():
        dice = {rater: habits.dice.value for rater, habits in audit.raters.items() if habits.shared_images}
        for rater in dice if len(dice) > (1 if reference else 2) else ():
            rest[rater][name] = (sum(dice.values()) - dice[rater]) / (len(dice) - 1)
    gaps = {
        rater: {name: usual - structures[name].raters[rater].dice.value for name, usual in usuals.items()}
        for rater, usuals in rest.items()
    }
    if not gaps:
        return
    rater = max(
        gaps, key=lambda rater: (_shared_images(structures, rater) >= FEWEST_IMAGES, fmean(gaps[rater].values()))
    )
    name = max(gaps[rater], key=gaps[rater].__getitem__)
    lowest, usual, where = structures[name].raters[rater].dice, rest[rater][name], _where(name, structures)
    figures = f"Dice {lowest.told('.2f')}, where the rest have {usual:.2f}"
    if gaps[rater][name] >= _NOTABLE_DICE and structures[name].raters[rater].is_clear("dice"):
        text = f"{rater} differs most from {reference or 'the others'}{where and ', above all'}{where}: {figures}."
        yield Finding("differs-most", text, structure=name)
    else:
        text = f"{rater} differs most from {reference or 'the others'}, but not clearly{where}: {figures}."
        yield Finding("agreement", text, structure=name)


def suspect_findings(ranking: Sequence[RankedMask], redo: Mapping[str, int]) -> Iterator[Finding]:
    kinds = Counter(mask.kind for mask in ranking if mask.kind)
    if not kinds:
        is_compared = any(not (math.isnan(mask.dice) and math.isnan(mask.model_dice)) for mask in ranking)
        caveat = "" if is_compared else ", but without a second rater's masks only gross faults can show"
        none = ", so nobody has any to redo" if redo else ""
        yield Finding("suspicious", f"No mask stands out as suspicious{caveat or none}.")
        return
    listing = ", ".join(f"{count:,} {KINDS[kind]}" for kind, count in kinds.most_common())
    yield Finding(
        "suspicious", f"Worth a second look: {kinds.total():,} of {counted(len(ranking), 'mask')} ({listing})."
    )
    drawn = Counter(mask.annotation.rater for mask in ranking)
    if counts := [f"{rater} ({count:,} of {drawn[rater]:,})" for rater, count in Counter(redo).most_common() if count]:
        spared = [rater for rater, count in redo.items() if not count]
        none = f"; none for {some(spared, 6)}" if spared else ""
        yield Finding("redo", f"Masks for each rater to check or redo: {some(counts, 12)}{none}.")


def unchecked_findings(data: Dataset, count: int, tried_model: bool) -> Iterator[Finding]:
    if count:
        hint = (
            f" {argument('learn', True)} checks such masks with a model." if data.has_images and not tried_model else ""
        )
        text = (
            f"{count:,} of {counted(len(data.annotations), 'mask')} could barely be checked, as there is no other "
            f"rater's mask to compare with.{hint} second-opinion.csv says which images to have drawn again."
        )
        yield Finding("barely-checked", text)


def measurement_findings(data: Dataset, structures: Structures) -> Iterator[Finding]:
    """On each structure's area or volume, its number of objects, and the declared ratios."""
    ratios = [ratio.name for ratio in data.ratios]
    for name, audit in structures.items():
        for rank, (column, found) in enumerate(audit.measurements.items()):
            is_ratio, cv = column in ratios, found.coefficient_of_variation
            if (rank and not is_ratio and column != COUNT) or math.isnan(found.icc.value):
                continue
            what = column if is_ratio else f"the {in_words(column)[0]}" + f" ({name})" * (len(structures) > 1)
            text = (
                f"Between raters, {what} varies by {cv.told('.0%' if cv.value >= 0.01 else '.1%')} of its value, and "
                f"its intraclass correlation is {found.icc.told('z.2f')}, over {counted(found.images, 'image')}."
            )
            text += " The raters differ more than these images do." * (found.icc.value <= 0)
            biases = {rater: limits.bias for rater, limits in found.raters.items() if limits.bias.excludes(0)}
            if is_ratio and biases and len(found.raters) > 2:
                rater = max(biases, key=lambda rater: abs(biases[rater].value))
                text += f" {rater}'s is furthest off, by {biases[rater].told('+.2f')}."
            yield Finding("measurement", text, None, name, len(structures) > 1 and not is_ratio)


def comparison_findings(
    data: Dataset, structures: Structures, reference: Reference, has_model: bool
) -> Iterator[Finding]:
    """Who cannot be compared with whom."""
    if not data.raters:
        text = "No mask has a rater's name, so their biases cannot be measured. A `rater` column would show them."
        yield Finding("unnamed", text)
    shared = {name: _shared_images(structures, name) for name in data.raters if name not in reference.raters}
    others = reference or "any other rater"
    if alone := [name for name, count in shared.items() if not count]:
        verdict = "can be compared only through the model" if has_model else "cannot be compared"
        yield Finding("not-comparable", f"{some(alone, 10)} {verdict}: no image is shared with {others}.")
    if few := [name for name, count in shared.items() if 0 < count < FEWEST_IMAGES]:
        text = (
            f"{some(few, 10)}: fewer than {FEWEST_IMAGES} images are shared with {others}, too few to measure a bias."
        )
        yield Finding("not-comparable", text)
    met = {pair.raters for audit in structures.values() for pair in audit.pairs}
    linked = [name for name, count in shared.items() if count]
    if strangers := [f"{a} and {b}" for a, b in combinations(linked, 2) if (a, b) not in met]:
        yield Finding(
            "not-comparable", f"These share no image, so they cannot be compared directly: {some(strangers, 6)}."
        )
    if (units := len({case.unit for case in data.cases})) < FEW_GROUPS:
        effect = (
            "there are no intervals or tests" if units < FEWEST_GROUPS else "intervals are wide, and little is clear"
        )
        groups = counted(units, "independent group" if any(case.group for case in data.cases) else "independent image")
        yield Finding("few-images", f"With only {groups}, {effect}.")


def _shared_images(structures: Structures, rater: str) -> int:
    return max((audit.raters[rater].shared_images for audit in structures.values() if rater in audit.raters), default=0)


def _where(name: str, structures: Structures) -> str:
    return f" on the {name}" if len(structures) > 1 else ""
