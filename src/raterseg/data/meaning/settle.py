"""What a data set's masks mean, settled once for all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from raterseg.core.errors import counted, listed, warn
from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.reading import Reading
from raterseg.data.masks.survey import MaskFacts, Surveyed
from raterseg.data.meaning.conflicts import conflict_questions, departures
from raterseg.data.meaning.conventions import (
    UnusableMasksError,
    choose_reader,
    report_edges,
    shared_on_label,
    with_chosen_structures,
)
from raterseg.data.meaning.crossings import Crossings
from raterseg.data.meaning.ignored import split_ignored
from raterseg.data.meaning.instances import settle_instances
from raterseg.data.meaning.matches import Match
from raterseg.data.meaning.named_values import settle_names
from raterseg.data.meaning.opinions import absent_structures, check_settings, empty_or_absent
from raterseg.data.meaning.palettes import settle_palettes
from raterseg.data.meaning.polarity import check_polarity
from raterseg.data.questions import UnsettledError, ask, first_few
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


@dataclass(frozen=True)
class Evidence:
    """What opening the files has shown, besides each mask's facts."""

    origin: str
    rows: Sequence[Row]
    """All that were given, usable or not."""
    matches: Sequence[list[Match]]
    legend_of: Callable[[Row], Legend]


def settle_meaning(
    masks: Surveyed, evidence: Evidence, config: DatasetConfig, skip_bad: bool
) -> tuple[Meaning, dict[Row, str]]:
    """Also gives the masks that were skipped because they do not fit the rest, with the reason."""
    skipped: dict[Row, str] = {}
    while True:
        try:
            return _meaning(masks, evidence, config), skipped
        except (UnusableMasksError, UnsettledError) as error:
            masks = [(row, facts) for row, facts in masks if row not in error.rows]
            if not (skip_bad and error.rows and masks):
                raise
            skipped |= error.rows
            lines = [f"{row.where}: {row.mask_name} {why}" for row, why in error.rows.items()]
            warn(str(listed(f"Skipped {counted(len(lines), 'mask')}:", lines)))


def _meaning(masks: Surveyed, evidence: Evidence, config: DatasetConfig) -> Meaning:
    origin = evidence.origin
    named = {row for row, _ in masks if evidence.legend_of(row)}
    masks = settle_instances(origin, masks, evidence.matches, named, config)
    masks = settle_palettes(origin, masks, config)
    masks, ignored = split_ignored(masks, evidence.legend_of, config)
    masks, value_names, notes = settle_names(origin, masks, evidence.legend_of, config)
    masks = [(row, facts.translated(config.of_rater(row.rater).values)) for row, facts in masks]
    crossings = Crossings(masks, evidence.matches, value_names.names, config)
    if proven := {found.rater: found for found in departures(crossings) if found.is_proven}:
        notes.append(
            f"{first_few([found.text for found in proven.values()])}, on the same pixels, so they are read as the "
            f"same. If they are different things, declare each under [structures] in {CONFIG_NAME}."
        )
        masks = [
            (row, facts.translated(proven[row.rater].values) if row.rater in proven and not row.structure else facts)
            for row, facts in masks
        ]
        crossings = Crossings(masks, evidence.matches, value_names.names, config)
    check_polarity(origin, masks, config)
    ask(origin, conflict_questions(crossings))
    reader = choose_reader(origin, masks, config, value_names.names)
    check_settings(origin, evidence.rows, reader.structures.names, config)
    reader = with_chosen_structures(reader, config)
    absent, absent_notes = absent_structures(dict.fromkeys(row.rater for row, _ in masks), reader, value_names, config)
    disputed = {crossing.region.row for crossing in crossings.each if crossing.is_mutual}
    ask(origin, empty_or_absent(masks, reader, absent, disputed, config))
    report_edges(masks, reader)
    return Meaning(reader, dict(masks), ignored, absent, shared_on_label(masks, reader), notes + absent_notes)
