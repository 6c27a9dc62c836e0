"""Masks that began as a model's proposal. They agree because the model does, so the figures do without them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from raterseg.audit.figures import Finding
from raterseg.audit.measuring.records import Measurements
from raterseg.core.errors import counted
from raterseg.data.cases import Annotation
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.verdicts import MODEL_LABELLED
from raterseg.data.masks.structure_masks import StructureMasks


def is_proposed(mask: Annotation) -> bool:
    return mask.attributes.get("origin") == MODEL_LABELLED


def can_spare_proposals(data: Dataset) -> bool:
    """Whether any is compared with another mask, and some image still has two masks without them."""
    shared = [list(map(is_proposed, case.annotations)) for case in data.cases if len(case.annotations) > 1]
    return any(map(any, shared)) and any(flags.count(False) > 1 for flags in shared)


def by_hand(drawn: StructureMasks) -> StructureMasks:
    """Where all were proposed, the first stays, with nothing to be compared with."""
    rows = [row for row, mask in enumerate(drawn.annotations) if not is_proposed(mask)] or [0]
    indices, annotations = (tuple(each[row] for row in rows) for each in (drawn.indices, drawn.annotations))
    return replace(drawn, indices=indices, annotations=annotations, masks=drawn.masks[rows])  # type: ignore[arg-type]


def proposal_findings(data: Dataset, measurements: Sequence[Measurements], are_left_out: bool) -> Iterator[Finding]:
    """`measurements` are of all masks."""
    annotations = data.annotations
    if not (proposed := np.array(list(map(is_proposed, annotations)), int)).any():
        return
    unedited = sum(is_proposed(mask) and mask.attributes.get("edited") == "no" for mask in annotations)
    text = f"{proposed.sum():,} of {counted(len(annotations), 'mask')} began as a model's output"
    text += f", and {unedited:,} of those were not edited" * bool(unedited) + "."
    pairs = [measured.pairs[["first", "second", "dice"]] for measured in measurements if len(measured.pairs)]
    rows = np.concatenate(pairs) if pairs else np.zeros(0, [("first", int), ("second", int), ("dice", float)])
    kinds = proposed[rows["first"]] + proposed[rows["second"]]
    partners = enumerate(("with masks drawn by hand", "with each other"), start=1)
    if dice := [f"{rows['dice'][kinds == kind].mean():.2f} {whom}" for kind, whom in partners if kind in kinds]:
        effect = "The figures leave them out" if are_left_out else "They count in the figures, which flatters those"
        text += f" {effect}: their Dice is {' and '.join(dice)}."
    yield Finding("proposals", text, minor=not dice)
