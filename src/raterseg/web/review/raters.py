"""A case's masks, gathered into one opinion for each rater and attempt."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from raterseg.core.sources import UnreadableError
from raterseg.data.cases import Annotation, Case
from raterseg.io.on_grid import OnGrid
from raterseg.io.segmentations.reading import read_contents


@dataclass(frozen=True)
class Opinion:
    label: str
    """Distinct within the case."""
    who: str
    masks: tuple[int, ...]
    """Their indices in the case: one, or one for each structure that has a file to itself."""


def opinions(case: Case) -> list[Opinion]:
    masks = case.annotations
    groups: list[list[int]] = []
    for index, mask in enumerate(masks):
        for group in groups if mask.structure is not None else ():
            if all(masks[i].rater == mask.rater and masks[i].structure not in (None, mask.structure) for i in group):
                group.append(index)
                break
        else:
            groups.append([index])
    labels = _labels(case, [group[0] for group in groups])
    return [
        Opinion(label, masks[group[0]].rater or label, tuple(group))
        for label, group in zip(labels, groups, strict=True)
    ]


def segment_name(mask: Annotation) -> str | None:
    """What its file calls a mask whose structure has no name in the data set."""
    source = mask.source
    if mask.structure is not None or not (isinstance(source, OnGrid) and source.segment):
        return None
    return _segment_names(source.path).get(source.segment.numbers)


@lru_cache(1024)
def _segment_names(file: Path) -> dict[tuple[int, ...], str]:
    with suppress(UnreadableError):
        if contents := read_contents(file):
            return {(segment.number,): segment.name for segment in contents.segments}
    return {}


def _labels(case: Case, firsts: list[int]) -> list[str]:
    """A rater's attempts are told apart by the columns in which they differ, such as a tool, or else by number."""
    masks, labels = [case.annotations[index] for index in firsts], []
    for mask in masks:
        attempts = [other.attributes for other in masks if other.rater == mask.rater]
        telling = [value for name, value in mask.attributes.items() if any(a[name] != value for a in attempts)]
        about = ", ".join(filter(None, telling))
        labels.append(f"{mask.rater} ({about})" if mask.rater and about else mask.rater or segment_name(mask) or "mask")
    uses, seen = Counter(labels), Counter[str]()
    for index, label in enumerate(labels):
        seen[label] += 1
        labels[index] = f"{label} {seen[label]}" if uses[label] > 1 else label
    return labels
