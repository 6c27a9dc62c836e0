"""What a data set's masks mean, settled once for all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from raterseg.core.errors import counted, listed, warn
from raterseg.data.config import DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.reading import Reading
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.data.meaning.conventions import UnusableMasksError, choose_reader, shared_on_label, with_chosen_structures
from raterseg.data.meaning.ignored import split_ignored
from raterseg.data.meaning.named_values import settle_names
from raterseg.data.meaning.opinions import absent_structures, check_settings, unused_structure_notes
from raterseg.data.meaning.palettes import settle_palettes
from raterseg.data.meaning.rater_values import Who, settle_rater_values
from raterseg.io.pictures.legends import Legend


@dataclass(frozen=True)
class Meaning:
    reader: MaskReader
    masks: dict[Row, MaskFacts]
    """The usable ones, in the data set's labels."""
    ignored: dict[Row, Reading]
    """How to read the ignored pixels, for each row that has some."""
    absent: dict[str | None, frozenset[int]]
    """The structures on which each rater's label maps give no opinion."""
    on_label: int
    notes: list[str]
    skipped: dict[Row, str]
    """The masks that do not fit the rest, with the reason."""
    departing: set[Who]
    """The raters whose values a note is about."""

    def is_as_drawn(self, row: Row) -> bool:
        """Whether the mask is used in its file's own labels, and nothing has been said of them."""
        return row in self.masks and not self.masks[row].reading.values and row.rater not in self.departing


def settle_meaning(
    origin: str,
    rows: Sequence[Row],
    masks: Surveyed,
    legend_of: Callable[[Row], Legend],
    config: DatasetConfig,
    skip_bad: bool,
) -> Meaning:
    """`rows` are all that were given, and `masks` those that could be read."""
    masks, palette_notes = settle_palettes(masks)
    masks, ignored = split_ignored(masks, legend_of, config)
    masks, value_names, name_notes = settle_names(origin, masks, legend_of, config)
    masks, value_notes, departing = settle_rater_values(masks, config, value_names.names)
    notes = [*palette_notes, *name_notes, *value_notes]
    for note in notes:  # before any refusal, as they may name its cause
        warn(note)
    skipped: dict[Row, str] = {}
    while True:
        try:
            reader = choose_reader(origin, masks, config, value_names.names)
            break
        except UnusableMasksError as error:
            masks = [(row, facts) for row, facts in masks if row not in error.rows]
            if not (skip_bad and masks):
                raise
            skipped |= error.rows
            warn(str(listed(f"Skipped {counted(len(error.lines), 'mask')}:", error.lines)))
    check_settings(origin, rows, reader.structures.names, config)
    reader = with_chosen_structures(reader, config)
    absent, later = absent_structures(dict.fromkeys(row.rater for row, _ in masks), reader, value_names, config)
    later += unused_structure_notes(masks, reader, absent, config)
    for note in later:
        warn(note)
    on_label = shared_on_label(masks, reader)
    return Meaning(reader, dict(masks), ignored, absent, on_label, notes + later, skipped, departing)
