"""A case's masks, gathered into one opinion for each rater and attempt."""

from collections import Counter
from dataclasses import dataclass

from raterseg.data.cases import Case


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


def _labels(case: Case, firsts: list[int]) -> list[str]:
    """A rater's attempts are told apart by the columns in which they differ, such as a tool, or else by number."""
    masks, labels = [case.annotations[index] for index in firsts], []
    for mask in masks:
        attempts = [other.attributes for other in masks if other.rater == mask.rater]
        telling = [value for name, value in mask.attributes.items() if any(a[name] != value for a in attempts)]
        about = ", ".join(filter(None, telling))
        labels.append(f"{mask.rater} ({about})" if mask.rater and about else mask.rater or "mask")
    uses, seen = Counter(labels), Counter[str]()
    for index, label in enumerate(labels):
        seen[label] += 1
        labels[index] = f"{label} {seen[label]}" if uses[label] > 1 else label
    return labels
