"""Copied masks, raters who duplicate each other, and images in two splits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from raterseg.audit.figures import Finding, StructureAudit
from raterseg.audit.measuring.records import UNNAMED, Measurements, grouped
from raterseg.audit.measuring.stack import COPY_DICE, is_telling
from raterseg.core.arrays import Array
from raterseg.core.errors import counted, some
from raterseg.data.dataset import Dataset

_DUPLICATE_SHARE = 0.5
_FEWEST_DUPLICATES = 3


def copied_masks(data: Dataset, measured: Measurements) -> dict[int, str]:
    """The reason for each mask, by its number in the data set, that is identical to another, or nearly."""
    masks = measured.masks
    telling = masks[_is_telling(masks)]
    _, which, counts = np.unique(telling["fingerprint"], return_inverse=True, return_counts=True)
    annotations, reasons = data.annotations, {}
    for first, second in _copied_pairs(measured):
        for mask, original in ((first, second), (second, first)):
            reasons[mask] = f"nearly identical to {annotations[original].name}"
    for _, rows in grouped(telling[counts[which] > 1], "fingerprint"):
        twins = [(int(row["mask"]), data.cases[row["case"]]) for row in rows]
        for (number, case), is_confirmed in zip(twins, rows["dice"] >= COPY_DICE, strict=True):
            # An image that is listed twice brings its masks along, which is a finding about the image. And a mask
            # fits its image if the other raters drew the same there.
            others = (
                (twin, image)
                for twin, image in twins
                if twin != number and (image is case or not (is_confirmed or image.digest == case.digest))
            )
            if twin := next(others, None):
                where = "" if twin[1] is case else f", which belongs to the image {twin[1].name}"
                reasons[number] = f"identical to {annotations[twin[0]].name}{where}"
    return reasons


def copy_findings(
    data: Dataset, measurements: Sequence[Measurements], structures: Mapping[str, StructureAudit]
) -> Iterator[Finding]:
    annotations, told = data.annotations, 0
    for name, measured in zip(data.structures.names, measurements, strict=True):
        if pairs := [f"{annotations[a].name} and {annotations[b].name}" for a, b in _copied_pairs(measured)]:
            where, rest = f" of the {name}" * (len(structures) > 1), structures[name].agreement.dice_without_copies
            text = (
                f"In {counted(len(pairs), 'pair')} of masks{where}, one is a copy or near copy of the other "
                f"({some(pairs, 2)}). Each pair counts as one opinion when the other masks are judged."
            )
            text += "" if np.isnan(rest.value) else f" Without these pairs, the mean Dice is {rest.value:.3f}."
            yield Finding("copies", text, None, name, told > 0)
            told += 1


def duplicate_raters(data: Dataset, measurements: Sequence[Measurements]) -> Iterator[Finding]:
    raters, total = data.raters, len(data.annotations)
    found: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for structure, measured in zip(data.structures.names, measurements, strict=True):
        if not len(measured.pairs):
            continue
        telling = np.zeros(total, bool)
        telling[measured.masks["mask"]] = _is_telling(measured.masks)
        pairs = measured.pairs[telling[measured.pairs["first"]] | telling[measured.pairs["second"]]]
        for key, rows in grouped(pairs[pairs["first_rater"] != UNNAMED], "first_rater", "second_rater"):
            shared, same = (len(np.unique(part["case"])) for part in (rows, rows[rows["copy"] > 0]))
            if same >= max(_FEWEST_DUPLICATES, _DUPLICATE_SHARE * shared):
                found[key].append(f"{same:,} of {shared:,}" + (f" for {structure}" if len(measurements) > 1 else ""))
    for (first, second), counts in found.items():
        who = (
            f"{raters[first]} duplicates {raters[second]}: their masks"
            if first != second
            else f"{raters[first]}'s repeats"
        )
        text = f"{who} are the same on {' and '.join(counts)} shared images, which inflates the agreement."
        yield Finding("duplicate-raters", text, raters[first])


def repeated_images(data: Dataset) -> Iterator[Finding]:
    by_pixels = defaultdict(list)
    for case in data.cases:
        by_pixels[case.identity or case.digest].append(case)
    across, within = [], []
    for cases in by_pixels.values():
        listings = [(case.name, split) for case in cases for split in (case.split, *case.other_splits)]
        if len({split for _, split in listings}) > 1:
            across.append(" = ".join(f"{name} ({split})" for name, split in listings[:4]))
        elif len(cases) > 1:
            within.append(" = ".join(name for name, _ in listings[:4]))
    if across:
        text = f"The same picture is in more than one split, {counted(len(across), 'time')}: {some(across, 10)}."
        yield Finding("split-leak", f"{text} Keep each in one split, or the test scores will flatter a model.")
    if within:
        text = f"The same picture is listed under several names, {counted(len(within), 'time')}: {some(within, 10)}."
        yield Finding("repeated-image", text)


def _copied_pairs(measured: Measurements) -> list[tuple[int, int]]:
    pairs = measured.pairs
    return pairs[pairs["copy"] > 0][["first", "second"]].tolist() if len(pairs) else []


def _is_telling(masks: Array) -> Array:
    return is_telling(masks["edge"], masks["area"], masks["pixels"])
