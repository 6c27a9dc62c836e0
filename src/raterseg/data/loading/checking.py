"""Opening a data set's files, and collecting what is wrong with them."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from raterseg.core.channels import numbered_channels
from raterseg.core.crops import Crop
from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError, counted, some
from raterseg.core.grids import Grid
from raterseg.core.names import folded
from raterseg.core.sources import UnreadableError, known_as
from raterseg.data.config import DatasetConfig
from raterseg.data.loading.channels import as_channels, channel_rows, filling_channel
from raterseg.data.loading.pieces import repeats_apart
from raterseg.data.loading.problems import Problems
from raterseg.data.manifest import Row
from raterseg.data.masks.packed import PackedLabels
from raterseg.data.masks.survey import ImageFacts, MaskFacts, Surveyed, survey_image, survey_labels, survey_mask
from raterseg.data.meaning.matches import Match, find_matches
from raterseg.data.meaning.outlines import OutlineCheck
from raterseg.io.formats import load_image, with_names
from raterseg.io.on_grid import OnGrid, common_grid, is_volume, on_picture
from raterseg.io.pictures.labels import ChannelsError, channel_labels
from raterseg.io.pictures.legends import Legend, find_legend

_MOST_PACKED_BYTES = 200_000_000
_VOXELS_FOR_THREADS = range(1_000_000, 100_000_000)
"""Smaller files gain nothing, and several larger ones at once would take too much memory."""
_MOST_THREADS = 4

_Opened = tuple[Row, MaskFacts, Crop]


@dataclass
class CheckedCase:
    image: ImageFacts | None
    rows: list[Row]
    """Usable or not, and one for each channel of a file that has several."""
    masks: Surveyed


@dataclass
class FileCheck:
    config: DatasetConfig
    dimensions: int
    problems: Problems
    outlines: OutlineCheck
    repeats: list[str | None] = field(default_factory=list)
    filling: list[str | None] = field(default_factory=list)
    """For each file with a channel per class, the channel that could be its background."""
    unused: list[Row] = field(default_factory=list)
    """The channels that were not asked for."""
    matches: list[list[Match]] = field(default_factory=list)
    """For each image that has any."""
    channel_counts: dict[int, str] = field(default_factory=dict)
    """For each number of unnamed channels that mask files have, one such file."""
    _channel_names: dict[str, str] = field(default_factory=dict)
    _legends: dict[str, Legend] = field(default_factory=dict)
    _remarks: dict[str, dict[str, None]] = field(default_factory=dict)
    _packed_bytes: int = 0

    def case(self, rows: list[Row]) -> CheckedCase:
        image = self._image(rows)
        if self.dimensions == 3 and not image:
            return CheckedCase(None, rows, [])
        opened, failed = [], []
        for row, outcome in zip(rows, self._open_all(rows, image), strict=True):
            if isinstance(outcome, UnreadableError):
                self.problems.add_unreadable_mask(row, outcome, image)
                failed.append(row)
            else:
                opened += outcome
        if opened and image is None and (case := known_as(rows[0].image)):
            shape = Counter(facts.shape for _, facts, _ in opened).most_common(1)[0][0]
            image = _stand_in(case, Grid.of_picture(shape, self.config.spacing))
        for row, _, _ in opened:
            for remark in sorted(row.mask.remarks) if isinstance(row.mask, OnGrid) else ():
                self._remarks.setdefault(remark, {})[row.mask_name] = None
        self.repeats += repeats_apart(opened) if self.config.pieces is None else []
        self.matches += filter(None, [find_matches(opened, any(self.legend(row) for row, _, _ in opened))])
        masks = [(row, self._within_memory(facts)) for row, facts, _ in opened if self.problems.fits(row, facts, image)]
        return CheckedCase(image, [row for row, _, _ in opened] + failed, masks)

    def placing_notes(self) -> list[str]:
        """On how masks were put on their images' grids."""
        return [
            remark.format(masks=f"{counted(len(names), 'mask')} ({some(names)})")
            for remark, names in self._remarks.items()
        ]

    def reopen_as_channels(self, case: CheckedCase) -> None:
        """A file whose channels are alike, or empty, shows that they are classes only beside the other files."""
        names = {self.config.structure_name(name) for name in numbered_channels(min(self.channel_counts, default=0))}
        for row, facts in list(case.masks) if names else ():
            if row.structure not in (None, *names) or facts.reading.channel is not None:
                continue
            if file := as_channels(row.mask, self.channel_counts, self.config.apply_exif):
                opened = [(found, facts) for found, facts, _ in self._open_channels(row, file)]
                case.rows = [other for other in case.rows if other is not row] + [found for found, _ in opened]
                case.masks = [pair for pair in case.masks if pair[0] is not row] + opened

    def legend(self, row: Row) -> Legend:
        """The names of a label picture's values, where the tool that wrote it lists them."""
        if row.structure or not isinstance(row.mask, Path):
            return {}
        # As text, since a Path for each row would add a tenth to the time for small pictures.
        if (folder := str(row.mask).rpartition(os.sep)[0]) not in self._legends:
            try:
                self._legends[folder] = find_legend(row.mask.parent)
            except RatersegError as error:
                raise UnreadableError(row.mask, f"its list of names cannot be read: {error}".rstrip(".")) from error
        return self._legends[folder]

    def _image(self, rows: list[Row]) -> ImageFacts | None:
        source = rows[0].image
        if case := known_as(source):
            return self._grid_of_masks(case, rows) if self.dimensions == 3 else None
        try:
            rules = self.dimensions, self.config.apply_exif, self.config.spacing
            names = self.config.channels
            image = survey_image(with_names(load_image(source, *rules, "most of the data set is"), names, source))
        except UnreadableError as error:
            self.problems.add_unreadable_image(rows[0], error.cause)
            return None
        self.problems.note_image(rows[0], image)
        return image

    def _grid_of_masks(self, case: str, rows: list[Row]) -> ImageFacts | None:
        with suppress(UnreadableError):
            return _stand_in(case, common_grid(row.mask for row in rows))
        for row in rows:
            try:
                return _stand_in(case, common_grid([row.mask]))
            except UnreadableError as error:
                self.problems.add_unreadable_mask(row, error, None)
        return None

    def _open_all(self, rows: list[Row], image: ImageFacts | None) -> Iterator[list[_Opened] | UnreadableError]:
        def attempt(row: Row) -> list[_Opened] | UnreadableError:
            try:
                return self._open(row, image)
            except UnreadableError as error:
                return error.with_traceback(None)  # which would hold on to the file's pixels

        if image and self.dimensions == 3 and math.prod(image.grid.shape) in _VOXELS_FOR_THREADS:
            with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
                yield from pool.map(attempt, rows)
        else:
            yield from map(attempt, rows)

    def _open(self, row: Row, image: ImageFacts | None) -> list[_Opened]:
        config = self.config
        if row.problem:
            raise UnreadableError(row.mask, row.problem)
        if image and self.dimensions == 3 and isinstance(row.mask, Path):
            row = replace(row, mask=OnGrid(row.mask, image.grid, row.segment, config.resize, config.ignore_geometry))
        elif self.dimensions == 3 and not isinstance(row.mask, OnGrid):
            raise UnreadableError(row.mask, "is drawn on a 2D picture, and the image is a volume")
        elif self.dimensions == 2 and is_volume(row.mask):
            row = replace(row, mask=on_picture(row.mask, row.segment, image.grid if image else None))
        known = self._known_labels(row)
        try:
            opened = [(row, *survey_mask(row.mask, config.apply_exif, known, config.soft))]
        except ChannelsError as file:
            opened = self._open_channels(row, file)
        for found, facts, labels in opened if self.dimensions == 2 else ():
            if gap := self.outlines.look_at(found, facts, labels.values):
                raise UnreadableError(row.mask, gap)
        return opened

    def _open_channels(self, row: Row, file: ChannelsError) -> list[_Opened]:
        if not row.structure:
            self.filling.append(filling_channel(file))
        if file.names == numbered_channels(len(file.names)):
            self.channel_counts.setdefault(len(file.names), row.mask_name)
        names = tuple(self._channel_names.setdefault(folded(name), name) for name in file.names)
        known, soft = self._known_labels(row), self.config.soft
        return [
            (found, *survey_labels(row.mask, channel_labels(row.mask, file.picture, k), known, soft, k))
            for k, found in channel_rows(row, names, self.config).items()
        ]

    def _known_labels(self, row: Row) -> tuple[int, ...]:
        if legend := self.legend(row):
            return tuple(sorted(legend))
        declared, values = self.config.declared_labels, self.config.of_rater(row.rater).values
        theirs = {*values, *self.config.background, *set(declared) - set(values.values())} if values else declared
        return tuple(sorted({*theirs, *self.config.ignore}))

    def _within_memory(self, facts: MaskFacts) -> MaskFacts:
        """Past a budget, labels are not kept, and their file is read again when they are needed."""
        if isinstance(content := facts.reading.content, PackedLabels):
            self._packed_bytes += content.size
            if self._packed_bytes > _MOST_PACKED_BYTES:
                return replace(facts, reading=replace(facts.reading, content=content.digest))
        return facts


def _stand_in(case: str, grid: Grid) -> ImageFacts:
    return ImageFacts(grid, 1, "uint8", False, digest(("no image", case), 24))
