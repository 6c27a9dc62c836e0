"""`scan`: how a folder is understood, and that reading as a manifest."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from raterseg.core.errors import RatersegError, counted, some
from raterseg.core.names import natural_order, safe_names, shown_path
from raterseg.core.sources import Source, bare_case, files_of, is_stored
from raterseg.data.cases import UNKNOWN, Annotation, Case
from raterseg.data.config import CONFIG_NAME, IGNORED, DatasetConfig, read_config, write_config
from raterseg.data.dataset import Dataset
from raterseg.data.loading.assemble import assemble
from raterseg.data.loading.pieces import whole_masks
from raterseg.data.loading.segments import with_segments
from raterseg.data.manifest import Row, image_columns, path_text, write_manifest
from raterseg.data.outputs import derived_folder
from raterseg.data.splits import check_splits
from raterseg.discovery.detect import find_layout
from raterseg.discovery.layout import Layout
from raterseg.io.held import save_source
from raterseg.storage.output import check_output_folder
from raterseg.storage.results import mark_as_results

PathLike = str | os.PathLike[str]
_MOST_NAMED, _MOST_REASONS = 12, 8


@dataclass(frozen=True, eq=False)
class Scan:
    """What `scan` found.

    Example:
        >>> raterseg.scan("study").reading
        'images and masks, ...'
    """

    data: Dataset
    """The images and their masks."""
    reading: str
    """What the folder was taken for, in words."""
    unplaced: dict[str, str]
    """Each file that is not used, with the reason."""


def scan(
    paths: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    patterns: Sequence[str] = (),
    images: PathLike | None = None,
    skip_unmarked: bool = False,
    skip_bad: bool = False,
    invert_masks: bool = False,
    resize_masks: bool = False,
    verbose: bool = False,
) -> Scan:
    """Find the images, masks and raters in a folder or in annotation tools' exports, and check every file.

    Args:
        paths: A folder, a manifest, or the exports of annotation tools, such as one per rater.
        output: A new `.csv` file to write the manifest to.
        patterns: The masks' paths, such as `labels/{rater}/{case}.png`.
        images: With `patterns`, the images' pattern. With exports, the folder of the images.
        skip_unmarked: Whether an export's image without marks counts as not annotated, and not as empty.
        skip_bad: Whether to leave out, with a warning, the files that cannot be used.
        invert_masks: Whether the masks are dark objects on white.
        resize_masks: Whether to resample the masks that are not on their image's grid.
        verbose: Whether to show progress.

    Returns:
        The data set, how it was understood, and the files that were not used.

    Example:
        >>> raterseg.scan("study", patterns=["masks/{rater}/{case}.png"]).data.raters
        ['careless', 'jagged', 'loose', 'tight']
    """
    layout = read_layout(paths, output, patterns, images, skip_unmarked)
    return accept(layout, output, skip_bad, invert_masks, resize_masks, verbose)


def read_layout(
    paths: PathLike | Sequence[PathLike],
    output: PathLike | None,
    patterns: Sequence[str],
    images: PathLike | None,
    skip_unmarked: bool,
) -> Layout:
    if output is not None and (Path(output).exists() or Path(output).suffix.lower() != ".csv"):
        raise RatersegError(
            f"{output}: the manifest must be a new .csv file. Choose another name, or move the old one."
        )
    return find_layout(
        [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths],
        [patterns] if isinstance(patterns, str) else patterns,
        None if images is None else str(images),
        skip_unmarked,
    )


def describe(layout: Layout, in_full: bool) -> list[str]:
    """In a few lines, unless all names and files are asked for."""
    unplaced, most = layout.unplaced, sys.maxsize if in_full else _MOST_NAMED
    cases: dict[object, list[Row]] = defaultdict(list)
    parts, _ = with_segments(layout.rows, layout.config)
    for row in parts:
        cases[row.case_key].append(row)
    rows = [pieces[0] for case in cases.values() for pieces in whole_masks(case)]
    bare = sum(bool(bare_case(case[0].image)) for case in cases.values())
    size = f"{counted(len(cases), 'case' if bare else 'image')} with {counted(len(rows), 'mask')}"
    size += f" in {len(parts):,} pieces" * (len(rows) < len(parts))
    size += f", and no image for {'any' if bare == len(cases) else bare}" * (bare > 0)
    lines = [f"Found {size}.", f"{shown_path(layout.root)} is read as {layout.reading}."]
    for column in ("rater", "structure", "split", *rows[0].attributes):
        counts = Counter(row.attributes[column] if column in row.attributes else getattr(row, column) for row in rows)
        if any(counts) or column == "rater":
            named = {name or UNKNOWN: count for name, count in counts.items()}
            lines.append(
                f"Masks by {column}: " + some((f"{name} {named[name]:,}" for name in natural_order(named)), most)
            )
    if groups := {row.group for row in rows} - {None}:
        lines.append(f"The images are in {counted(len(groups), 'group')}.")
    lines.append(f"Not used: {counted(len(unplaced), 'file')}" if unplaced else "Every file is used.")
    if len(unplaced) <= most:
        return lines + [f"  - {name}: {reason}" for name, reason in unplaced.items()]
    by_reason = defaultdict(list)
    for name, reason in unplaced.items():
        by_reason[reason].append(name)
    commonest = sorted(by_reason.items(), key=lambda item: -len(item[1]))[:_MOST_REASONS]
    return [*lines, *(f"  - {some(names, 1)}: {reason}" for reason, names in commonest), "  --verbose lists each."]


def accept(layout: Layout, output: PathLike | None, skip_bad: bool, invert: bool, resize: bool, verbose: bool) -> Scan:
    """Check the files as every other command will, and only then write."""
    config = layout.config.with_flags(invert, resize)
    data = assemble(layout.rows, config, layout.root, "skip" if skip_bad else "refuse", verbose, layout.broken)
    check_splits(data)
    if output is not None:
        save_manifest(Path(output), data, config)
    return Scan(data, layout.reading, layout.unplaced)


def save_manifest(manifest: Path, data: Dataset, config: DatasetConfig) -> None:
    settings = manifest.parent / CONFIG_NAME
    if settings.exists() and read_config(settings) not in (config, replace(config, instances=data.instances)):
        raise RatersegError(
            f"{settings}: would apply to the new manifest, and differs from the settings of this scan. "
            "Put the manifest in another folder, or give these settings in that file instead of as flags."
        )
    derived = derived_folder(manifest)
    masks = [part.source for mask in data.annotations for part, _ in _parts(data, mask)]
    if not all(map(is_stored, (*masks, *(case.source for case in data.cases)))):
        check_output_folder(derived)
        mark_as_results(derived)
    folders = safe_names([*data.raters, *data.structures.names, IGNORED])
    rows = [row for case in data.cases for row in _case_rows(manifest, data, case, folders)]
    config = replace(config, instances=True) if data.instances else config
    if config != DatasetConfig() and not settings.exists():
        write_config(settings, config)
    write_manifest(manifest, rows)


def _parts(data: Dataset, mask: Annotation) -> list[tuple[Annotation, str | None]]:
    """Each file of a mask, with its structure."""
    structure = None if mask.structure is None else data.structures.names[mask.structure]
    regions = [region for region in mask.ignored if not any(region.source is piece.source for piece in mask.pieces)]
    return [*((piece, structure) for piece in mask.pieces), *((region, IGNORED) for region in regions)]


def _case_rows(manifest: Path, data: Dataset, case: Case, folders: dict[str, str]) -> list[dict[str, str | None]]:
    def stored(source: Source, name: str) -> Source:
        """What is worked out from a file, such as a filled polygon, gets a file of its own."""
        return source if is_stored(source) else save_source(derived_folder(manifest) / name, source, data.instances)

    spelt, bare = partial(path_text, folder=manifest.parent), bare_case(case.source)
    image = image_columns(stored(case.source, f"images/{case.name}"), spelt)
    rows: dict[tuple[str | None, ...], dict[str, str | None]] = {}
    repeats = Counter[str]()
    parts = {
        (part.name if name == IGNORED else part, part.rater, name): part
        for whole in case.annotations
        for part, name in _parts(data, whole)
    }
    for (_, _, structure), mask in parts.items():
        name = "/".join(["masks", *(folders[part] for part in (mask.rater, structure) if part)])
        repeats[name] += 1
        name += f"/{case.name}" if repeats[name] == 1 else f"+{repeats[name]}/{case.name}"
        row = {
            **image,
            "mask": spelt(files_of(stored(mask.source, name))[0]),
            "rater": mask.rater,
            "structure": structure,
            "piece": None,
        }
        row |= {"split": case.split, "group": case.group, **mask.attributes} | ({"case": bare} if bare else {})
        # One row stands for all the channels of a file that are its structure's.
        rows.setdefault(tuple(row.values()), row | {"piece": mask.piece})
    return list(rows.values())
