"""One reading of a folder."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from raterseg.core.sources import Source, file_of, files_of, named_after, split_suffix
from raterseg.data.config import DatasetConfig
from raterseg.data.manifest import Row
from raterseg.io.formats import why_unread
from raterseg.io.listing import Listing
from raterseg.io.tools.exports import EXPORT_SUFFIXES, KNOWN_EXPORTS

Columns = dict[str, str | None]
_COLUMNS = ("rater", "split", "group", "structure", "piece")
_LABEL_NAMES = ("label_names.txt", "class_names.txt", "labelmap.txt")
_UNREAD = {
    ".csv": "a table; if it is a manifest, give its path",
    ".zip": "an archive; unpack it to have it read",
    **dict.fromkeys(set(EXPORT_SUFFIXES) - {".txt", ".zip"}, f"not {KNOWN_EXPORTS}"),
}


@dataclass
class Layout:
    listing: Listing
    reading: str
    """What it was taken for, to follow "read as"."""
    rows: list[Row] = field(default_factory=list)
    config: DatasetConfig = field(default_factory=DatasetConfig)
    reasons: dict[Path, str] = field(default_factory=dict)
    """Why files are not used, where that is known."""
    tables: set[Path] = field(default_factory=set)
    """Files that are used, though no row names them."""
    broken: list[str] = field(default_factory=list)
    """Each file that should have given rows and cannot, with the cause and the fix."""

    @property
    def root(self) -> Path:
        return self.listing.root

    @property
    def unplaced(self) -> dict[str, str]:
        """Each file that no row uses, with the reason."""
        used = {file for row in self.rows for source in (row.image, row.mask) for file in files_of(source)}
        used |= self.tables
        used |= {path for path in self.listing.others if path.name.lower() in _LABEL_NAMES}
        found = dict.fromkeys(self.listing.pictures, "no mask or image goes with it")
        others = (path for path in self.listing.others if path not in used)
        found |= {path: why_unread(path) or _UNREAD.get(path.suffix.lower(), "no image or mask") for path in others}
        found |= dict.fromkeys(self.listing.results, "a folder that raterseg wrote")
        found |= self.reasons
        return {
            self.listing.relative(path): why
            for path, why in sorted(item for item in found.items() if item[0] not in used)
        }

    def add(self, image: Source, mask: Source, values: Mapping[str, str | None], name: str | None = None) -> None:
        """`values` are the row's further columns."""
        image_file = self.listing.relative(named_after(image) or file_of(image) or self.root)
        name = name or self.listing.relative(file_of(mask) or self.root)
        attributes = {column: value or "" for column, value in values.items() if column not in _COLUMNS}
        rater, split, group, structure, piece = (values.get(column) or None for column in _COLUMNS)
        where = f"case {self.root.name if image_file == '.' else split_suffix(image_file)[0]}"
        row = Row(where, image, mask, name, rater, split, group, structure, attributes, piece=piece)
        self.rows.append(row)

    def give_example(self) -> None:
        """Add to the reading how one file was understood."""
        if example := next((row for row in self.rows if row.rater), next(iter(self.rows), None)):
            kind = f"the {example.structure}" if example.structure else "a mask"
            by = f" by {example.rater}" if example.rater else ""
            self.reading += f", where {example.mask_name} is {kind}{by} of {example.where}"

    def leave_out(self, paths: Iterable[Path], reason: str) -> None:
        self.reasons |= dict.fromkeys(paths, reason)

    def even_out(self) -> None:
        """Give all rows the same attributes, and drop splits that only some images have."""
        columns = dict.fromkeys((column for row in self.rows for column in row.attributes), "")
        has_splits = all(row.split for row in self.rows) and len({row.split for row in self.rows}) > 1
        self.rows = [
            replace(row, attributes={**columns, **row.attributes}, split=row.split if has_splits else None)
            for row in self.rows
        ]
