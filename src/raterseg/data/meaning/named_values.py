"""Label pictures whose tool names their values. The name counts, since the value differs from file to file."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from raterseg.core.errors import RatersegError, counted, some
from raterseg.core.names import first_spellings
from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import Surveyed
from raterseg.data.meaning.conventions import UnusableMasksError
from raterseg.io.pictures.labels import label_text
from raterseg.io.pictures.legends import Legend


@dataclass(frozen=True)
class ValueNames:
    names: dict[int, str] = field(default_factory=dict)
    """By the data set's label."""
    offered: dict[str | None, set[str]] = field(default_factory=dict)
    """For each rater all of whose files have a list, the names in those lists."""


def settle_names(
    origin: str, masks: Surveyed, legend_of: Callable[[Row], Legend], config: DatasetConfig
) -> tuple[Surveyed, ValueNames, list[str]]:
    listed = {row: legend for row, facts in masks if (legend := legend_of(row)) and set(facts.classes) <= set(legend)}
    if not listed:
        return masks, ValueNames(), []
    written = dict.fromkeys(name for legend in listed.values() for name in legend.values() if name)
    spelling = first_spellings([*config.structures, *map(config.structure_name, written)])
    names = {"": ""} | {name: spelling[config.structure_name(name)] for name in written}
    legends = {row: {label: names[name] for label, name in legend.items()} for row, legend in listed.items()}
    used = {row: [pair for pair in legends.get(row, {}).items() if pair[0] in facts.classes] for row, facts in masks}
    labels = _labels_by_name(origin, dict.fromkeys(pair for pairs in used.values() for pair in pairs), config)
    settled = [(row, facts.translated({label: labels[name] for label, name in used[row]})) for row, facts in masks]
    unlisted = dict.fromkeys(row for row, _ in masks if row not in legends and row.structure is None)
    offered: dict[str | None, set[str]] = defaultdict(set)
    for row, legend in legends.items():
        offered[row.rater].update(legend.values())
    for row in unlisted:
        offered.pop(row.rater, None)
    if unlisted and any(labels[name] != label for pairs in used.values() for label, name in pairs):
        heading = f"{origin}: the other masks' values are read by their lists of names, which number them differently."
        doubtful = {row: "has no such list" for row, facts in masks if row in unlisted and any(facts.classes)}
        if doubtful and not config.structures:
            raise UnusableMasksError(
                heading, doubtful, f"Give each its list, or declare [structures] in {CONFIG_NAME}."
            )
    meanings = {label: name for name, label in labels.items() if name}
    reading = some((f"{label_text(label)} = {name}" for label, name in meanings.items()), 6)
    notes = [
        f"No list names the values of {counted(len(unlisted), 'mask')} ({some(row.mask_name for row in unlisted)}), "
        f"though the others have one. They are read as {reading}."
    ]
    return settled, ValueNames(meanings, dict(offered)), notes if unlisted else []


def _labels_by_name(origin: str, pairs: dict[tuple[int, str], None], config: DatasetConfig) -> dict[str, int]:
    """A name keeps the first value that it has, as far as that is free and `[structures]` allows."""
    labels = {"": config.background[0]}
    for label, name in pairs:
        if name in labels:
            continue
        if declared := config.structures.get(name):
            # Of nested structures' values, the one that is in the fewest is this one's alone.
            depth = {value: sum(value in values for values in config.structures.values()) for value in declared}
            labels[name] = min(declared, key=lambda value: (depth[value], value != label))
        elif config.structures and sum(other == label or other_name == name for other, other_name in pairs) > 1:
            raise RatersegError(
                f"{origin}: the value of '{name}' differs from mask to mask, so it is read by name, and "
                f"[structures] in {CONFIG_NAME} lacks that name. Add it there, or delete that section."
            )
        elif label in labels.values() and not config.structures:
            taken = {*labels.values(), *config.ignore, *(other for other, _ in pairs)}
            labels[name] = next(value for value in count(1) if value not in taken)
        else:
            labels[name] = label
    return labels
