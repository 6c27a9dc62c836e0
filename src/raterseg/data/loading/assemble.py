"""From rows to a Dataset: every file is opened once, and all problems are reported in one go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from raterseg.core.errors import RatersegError, warn
from raterseg.core.grids import Grid
from raterseg.core.names import result_names, safe_names, without_folders
from raterseg.core.progress import tracked
from raterseg.core.sources import bare_case, files_of, named_after
from raterseg.data.cases import Annotation, Case, UnusedMask
from raterseg.data.config import CONFIG_NAME, IGNORED, DatasetConfig
from raterseg.data.dataset import Dataset
from raterseg.data.loading.channels import background_channel, unequal_channels
from raterseg.data.loading.checking import CheckedCase, FileCheck
from raterseg.data.loading.patients import with_patients
from raterseg.data.loading.pieces import as_pieces, pieces_or_repeats, whole_masks, with_spellings
from raterseg.data.loading.problems import Problems
from raterseg.data.loading.relations import with_observed_relations
from raterseg.data.loading.segments import raters_in_names, with_segments
from raterseg.data.manifest import Row
from raterseg.data.meaning.ignored import ignoring_rows
from raterseg.data.meaning.instances import with_instances
from raterseg.data.meaning.opinions import check_settings, is_asked_for
from raterseg.data.meaning.outlines import OutlineCheck
from raterseg.data.meaning.settle import Evidence, Meaning, settle_meaning
from raterseg.data.questions import ask
from raterseg.data.ratios import check_ratios
from raterseg.data.splits import settle_groups_and_splits
from raterseg.io.on_grid import is_volume_case

BadFiles = Literal["refuse", "skip", "defer"]
"""`defer` leaves out each image that has an unreadable file, and notes it in `Dataset.unreadable`."""


def assemble(
    rows: list[Row],
    config: DatasetConfig,
    location: Path | None,
    bad_files: BadFiles,
    verbose: bool,
    broken: Sequence[str] = (),
) -> Dataset:
    """`broken` says what is wrong with the input that gave no row."""
    origin = str(location or "The data set")
    rows, segment_notes = with_segments(rows, config)
    rows = with_spellings(as_pieces(rows) if config.pieces else rows, config)
    images = _by_image(rows)
    placed = settle_groups_and_splits(origin, list(images.values()))
    # By majority, so that the odd one out is the one that is reported.
    volumes = sum(is_volume_case(first.image, first.mask) for first, *_ in images.values())
    check = FileCheck(
        config, 3 if 2 * volumes > len(images) else 2, Problems(config, list(broken)), OutlineCheck(config)
    )
    checked, notes = _check_files(check, images, verbose)
    rows += check.unused + [row for case in checked.values() for row in case.rows]
    masks = [pair for case in checked.values() for pair in case.masks]

    problems, deferred = check.problems, []
    opened = checked
    whole = {name: case for name, case in checked.items() if len(case.masks) == len(case.rows) > 0}
    # Input that gave no row could belong to any image, so none could be called whole.
    if bad_files == "defer" and whole and not (problems.mismatches or broken):
        checked, deferred, problems.broken = whole, list(dict.fromkeys(problems.broken)), []
    problems.report(origin, bad_files == "skip" and bool(masks))
    if not masks:
        check_settings(origin, rows, config.structures, config)
    questions = [*unequal_channels(check.channel_counts, config), *raters_in_names(check.matches, config)]
    questions += problems.channel_names_question()
    ask(origin, [*questions, *check.outlines.questions(), *pieces_or_repeats(check.repeats)])
    evidence = Evidence(origin, rows, check.matches, check.legend)
    meaning, skipped = settle_meaning(masks, evidence, config, bad_files == "skip")

    cases, dropped = {}, problems.reasons | skipped
    for name, (group, splits) in zip(images, placed, strict=True):
        if name in checked and (case := _case(name, checked[name], meaning, group, splits, dropped)):
            cases[name] = case
        else:
            dropped |= {row: dropped.get(row, "its image is left out") for row in opened[name].rows}
    if not cases:
        raise RatersegError(
            f"{origin}: no whole mask is left. Mend the skipped files, or leave out less in {CONFIG_NAME}."
        )
    if check.dimensions == 3 and config.spacing:
        warn(f"The spacing in {CONFIG_NAME} is for 2D pictures. The volumes' own is used.")
    if len({case.grid.unit for case in cases.values()}) > 1 and check.dimensions == 2:
        cases = {name: replace(case, grid=Grid.of_picture(case.shape)) for name, case in cases.items()}
        notes.append(f"Only some pictures hold a spacing, so sizes are in pixels. Give the rest one in {CONFIG_NAME}.")
    check_ratios(config.ratios, meaning.reader.structures.names, check.dimensions == 3)
    data = Dataset(
        with_patients(list(cases.values())),
        with_instances(meaning.reader, list(cases.values()), config),
        None if check.dimensions == 3 else config.spacing,
        location,
        config.modality,
        tuple(deferred),
        {name: _why_left_out(checked.get(name)) for name in images if name not in cases},
        ratios=config.ratios,
        spellings=config.spellings,
        on_label=meaning.on_label,
        unused=tuple(
            UnusedMask(name, row.mask_name, files_of(row.mask), row.rater, row.structure, without_folders(dropped[row]))
            for name in images
            for row in dict.fromkeys([*images[name], *opened[name].rows])
            if row in dropped
        ),
        skipped=tuple(map(without_folders, broken)),
    )
    notes = [*meaning.notes, *notes, *segment_notes, *check.placing_notes()]
    for note in notes:
        warn(note)
    return with_observed_relations(replace(data, notes=tuple(map(without_folders, notes))))


def _by_image(rows: list[Row]) -> dict[str, list[Row]]:
    """Each image's rows, under the name of its case."""
    groups: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.case_key].append(row)
    firsts = [first for first, *_ in groups.values()]
    files = {row: file for row in firsts if (file := named_after(row.image))}
    names = dict(zip(files, result_names(list(files.values())) if files else (), strict=True))
    given = {row: case for row in firsts if (case := bare_case(row.image))}
    safe = safe_names(given.values(), names.values())
    names |= {row: safe[case] for row, case in given.items()}
    return {names.get(group[0]) or group[0].where.replace(" ", "-"): group for group in groups.values()}


def _check_files(
    check: FileCheck, images: Mapping[str, list[Row]], verbose: bool
) -> tuple[dict[str, CheckedCase], list[str]]:
    config, checked = check.config, {}
    for name, rows in tracked(images.items(), "Checking files", len(images), verbose):
        wanted = [row for row in rows if is_asked_for(row, config)]
        check.problems.reasons |= dict.fromkeys(set(rows) - set(wanted), f"{CONFIG_NAME} leaves out its structure")
        checked[name] = check.case(wanted) if wanted else CheckedCase(None, [], [])
    for case in checked.values():
        check.reopen_as_channels(case)
    odd = check.problems.odd_channels(check.dimensions)
    background, notes = background_channel(check.filling, config)
    for case in checked.values():
        # Only now are the structures of a file with several channels known.
        unwanted = {
            row
            for row, facts in case.masks
            if facts.reading.channel is not None and (row.structure == background or not is_asked_for(row, config))
        }
        check.unused += unwanted
        case.rows = [row for row in case.rows if row not in unwanted]
        case.masks = [(row, facts) for row, facts in case.masks if row not in unwanted and row.case_key not in odd]
    return checked, notes


def _case(
    name: str, checked: CheckedCase, meaning: Meaning, group: str | None, splits: list[str], dropped: dict[Row, str]
) -> Case | None:
    """Adds to `dropped` why a row is not among its masks."""
    if not (image := checked.image):
        return None
    masks, reasons = [], dict[Row, str]()
    has_regions = any(row.structure == IGNORED for row in checked.rows)
    for rows in whole_masks(row for row in checked.rows if row.structure != IGNORED):
        regions = ignoring_rows(rows, checked.rows) if has_regions else []
        # A mask that lacks a piece is nobody's opinion.
        if not (all(row in meaning.masks for row in rows) and all(row in meaning.ignored for row in regions)):
            reasons |= dict.fromkeys(rows, "another piece of its mask cannot be used")
        elif len((mask := _annotation(rows, meaning, regions)).not_drawn) == len(meaning.reader.structures):
            reasons |= dict.fromkeys(rows, "its rater drew none of the structures")
        else:
            masks.append(mask)
    if not masks:
        return None
    dropped |= {row: reason for row, reason in reasons.items() if row not in dropped}
    return Case(
        name=name,
        source=checked.rows[0].image,
        grid=image.grid,
        channels=image.channels,
        dtype=image.dtype,
        digest=image.digest,
        group=group,
        split=next(iter(splits), None),
        annotations=tuple(masks),
        other_splits=tuple(splits[1:]),
        channel_names=image.channel_names,
        identity=image.identity,
    )


def _annotation(pieces: Sequence[Row], meaning: Meaning, regions: Sequence[Row] = ()) -> Annotation:
    row = pieces[0]
    return Annotation(
        row.mask_name,
        row.mask,
        row.rater,
        meaning.reader.structures.names.index(row.structure) if row.structure else None,
        row.attributes,
        meaning.masks[row].reading,
        frozenset() if row.structure else meaning.absent[row.rater],
        row.piece,
        tuple(_annotation([piece], meaning) for piece in pieces[1:]),
        tuple(
            Annotation(part.mask_name, part.mask, part.rater, None, part.attributes, meaning.ignored[part])
            for part in (*pieces, *regions)
            if part in meaning.ignored
        ),
    )


def _why_left_out(case: CheckedCase | None) -> str:
    if case is None:
        return "one of its files cannot be read"
    if not case.rows:
        return "it has no mask of the chosen structures"
    return "none of its masks can be used" if case.image else "its image, or every mask, cannot be read"
