"""Whether palette files mean their indices or their colours. One file may not show it; the data set does."""

from collections import defaultdict

from raterseg.core.errors import some
from raterseg.data.config import DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.data.meaning.conventions import default_name
from raterseg.data.questions import Question, Settings, ask
from raterseg.io.pictures.labels import NEAR_BLACK, IndexedColours, is_colour, label_text


def settle_palettes(origin: str, masks: Surveyed, config: DatasetConfig) -> Surveyed:
    files = [(row, facts.palette) for row, facts in masks if facts.palette]
    if not files:
        return masks
    indexed = [(row, palette) for row, palette in files if not palette.by_look]
    unindexed = {label for _, facts in masks if not facts.palette for label in facts.classes if is_colour(label)}
    if _colours_matter(indexed, unindexed):
        return [(row, _read_as(facts, by_look=True)) for row, facts in masks]
    shared: dict[bytes, set[bool]] = defaultdict(set)
    for _, palette in files:
        shared[palette.colours] |= {palette.by_look} if _is_telling(palette) else set()
    backgrounds = {palette.looks.get(0) for _, palette in indexed if len(palette.looks) > 1}

    def settled(facts: MaskFacts) -> MaskFacts:
        palette = facts.palette
        looks = list(palette.looks.values() if palette else facts.classes)
        # An optimiser may have taken an empty file's palette away.
        if len(looks) == 1 and looks[0] in backgrounds:
            return facts.translated(dict.fromkeys(facts.classes, 0))
        if not palette:
            return facts
        # An index in colour outweighs two in black and white.
        return _read_as(facts, all(shared[palette.colours])) if shared[palette.colours] else facts

    ask(origin, [] if config.structures else _on_colours(indexed))
    return [(row, settled(facts)) for row, facts in masks]


def _colours_matter(indexed: list[tuple[Row, IndexedColours]], unindexed: set[int]) -> bool:
    """Optimisers number a file's colours as they come, so that one rater's colour has several indices."""
    if any(len(set(palette.looks.values())) < len(palette.looks) for _, palette in indexed):
        return False
    indices = defaultdict(set)
    for row, palette in indexed:
        for index, look in palette.looks.items():
            indices[row.rater, look].add(index)
    return any(len(found) > 1 or look in unindexed for (_, look), found in indices.items())


def _is_telling(palette: IndexedColours) -> bool:
    """Whether the file's own pixels show what its palette means."""
    looks = palette.looks.values()
    return any(map(is_colour, looks)) or (palette.by_look and len(looks) > 1 and max(looks) >= NEAR_BLACK)


def _read_as(facts: MaskFacts, by_look: bool) -> MaskFacts:
    if not facts.palette or facts.palette.by_look == by_look:
        return facts
    looks = facts.palette.looks
    return facts.translated(looks if by_look else {look: index for index, look in reversed(looks.items())})


def _on_colours(indexed: list[tuple[Row, IndexedColours]]) -> list[Question]:
    looks: dict[tuple[str | None, int], dict[int, str]] = defaultdict(dict)
    for row, palette in indexed:
        for index, look in palette.looks.items():
            if row.structure is None and index:
                looks[row.rater, index].setdefault(look, row.mask_name)
    if not (mixed := next(((index, found) for (_, index), found in looks.items() if len(found) > 1), None)):
        return []

    def declared(labels: set[int]) -> Settings:
        return {"structures": {default_name(label): [label_text(label)] for label in sorted(labels)}}

    by_colour = declared({look for found in looks.values() for look in found})
    if backgrounds := {palette.looks.get(0, 0) for _, palette in indexed} - {0}:
        by_colour["masks"] = {"background": [0, *map(label_text, sorted(backgrounds))]}
    colours = some(f"{label_text(look)} in {name}" for look, name in mixed[1].items())
    return [
        Question(
            f"The palette index {mixed[0]} has several colours: {colours}.",
            {
                "If the colours are the classes": by_colour,
                "If the indices are": declared({index for _, index in looks}),
            },
        )
    ]
