"""Published data sets, as their authors ship them. Each function gives None for a folder that is not its set."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from raterseg.core.errors import RatersegError, some
from raterseg.core.names import folded
from raterseg.data.words import split_in
from raterseg.discovery.files import FileIndex
from raterseg.discovery.folders.matching import path_parts
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing
from raterseg.storage.tables import read_table
from raterseg.storage.text import read_text

_FUSED = ("ST", "MV")
_IMA_COLUMNS = ("img_filename", "seg_filename", "annotator", "tool", "skill_level")
Fields = dict[str, str]


def matching(listing: Listing, expression: str) -> dict[Path, Fields]:
    """The pictures whose whole path ends like this, less its suffix. Whole, so that a part of a set is known too."""
    compiled = re.compile(f"(?:^|/){expression}$", re.IGNORECASE)
    found = ((path, compiled.search(stem)) for path, stem in listing.stems.items())
    return {path: match.groupdict() for path, match in found if match}


def pairs(layout: Layout, images: str, masks: str) -> Iterator[tuple[Path, Path, Fields]]:
    """Each image and mask with the same `case`, and the mask's other fields."""
    fitting, by_case = matching(layout.listing, masks), defaultdict(list)
    for image, fields in matching(layout.listing, images).items() if fitting else ():
        by_case[folded(fields["case"])].append(image)
    for mask, fields in fitting.items():
        found = by_case[folded(fields.pop("case"))]
        if len(found) == 1:
            yield found[0], mask, fields
        else:
            layout.leave_out([mask], f"{'several images go' if found else 'no image goes'} with it")


def _joined(listing: Listing, name: str, images: str, masks: str) -> Layout | None:
    layout = Layout(listing, name)
    for image, mask, fields in pairs(layout, images, masks):
        layout.add(image, mask, {"split": split_in(path_parts(listing, image)[:-1]), **fields})
    return layout if layout.rows else None


def isic_challenge(listing: Listing) -> Layout | None:
    layout = _joined(listing, "an ISIC challenge", r"(?P<case>ISIC_\d+)", r"(?P<case>ISIC_\d+)_segmentation")
    # The same names in a folder per rater are someone's own study.
    return layout if layout and len({row.where for row in layout.rows}) == len(layout.rows) else None


def ph2(listing: Listing) -> Layout | None:
    layout = _joined(listing, "PH²", r"IMD\d+_Dermoscopic_Image/(?P<case>IMD\d+)", r"(?P<case>IMD\d+)_lesion")
    if layout:
        layout.leave_out(matching(listing, r"IMD\d+_roi/[^/]+"), "a region of colour, not a lesion mask")
    return layout


def lidc(listing: Listing) -> Layout | None:
    """The four slots are not four people, so the masks stay unnamed."""
    layout = Layout(listing, "LIDC-IDRI slices, with unnamed masks, grouped by patient")
    slices = {(path.parent.parent, path.name): path for path in matching(listing, r"nodule-\d+/images/slice-\d+")}
    for mask, fields in matching(listing, r"(?P<group>[^/]+)/nodule-\d+/mask-\d+/slice-\d+").items():
        if image := slices.get((mask.parent.parent, mask.name)):
            layout.add(image, mask, fields)
    return layout if layout.rows else None


def qubiq(listing: Listing) -> Layout | None:
    masks = r"(?P<case>.*case\d+)/(?P<structure>task\d+)_(?P<rater>seg\d+)"
    layout = _joined(listing, "QUBIQ, with a structure per task", r"(?P<case>.*case\d+)/image", masks)
    sets = {
        next((part for part in row.mask_name.split("/")[-3::-1] if not split_in([part])), "")
        for row in (layout.rows if layout else ())
    }
    if len(sets) > 1:
        raise RatersegError(
            f"{listing.root}: holds several of QUBIQ's sets ({some(sorted(sets), 6)}), whose tasks are different "
            "structures. Give the folder of one."
        )
    return layout


def ima(listing: Listing) -> Layout | None:
    """IMA++ and ISIC-MultiAnnot: from the table if there is one, else from the masks' names."""
    layout = Layout(listing, "IMA++ (ISIC-MultiAnnot)")
    tables = [path for path in listing.others if path.suffix.lower() == ".csv" and _is_ima_table(path)]
    names = r"(?P<case>ISIC_\d+)_(?!attribute_)(?P<rater>[^_/]+)_(?P<tool>[^_/]+)_(?P<skill_level>[^_/]+)_[^_/]+"
    found = (
        _ima_table(layout, max(tables, key=lambda path: path.stat().st_size))
        if tables
        else pairs(layout, r"(?P<case>ISIC_\d+)", names)
    )
    for image, mask, fields in found:
        if fields["rater"] in _FUSED:
            layout.leave_out([mask], "a fused mask, not a rater's")
        else:
            layout.add(image, mask, fields)
    return layout if layout.rows else None


def _is_ima_table(path: Path) -> bool:
    try:
        beginning = read_text(path)[:2000]
    except RatersegError:
        return False
    return all(column in beginning for column in _IMA_COLUMNS[:3])


def _ima_table(layout: Layout, path: Path) -> Iterator[tuple[Path, Path, Fields]]:
    table = read_table(path, lambda cells: set(_IMA_COLUMNS[:3]) <= set(cells), some(_IMA_COLUMNS[:3]))
    index = FileIndex(layout.listing.pictures)
    layout.tables.add(path)
    for _, cells in table.rows:
        row = dict(zip(table.header, cells, strict=True))
        if files := listed_pair(layout, index, row["img_filename"], row["seg_filename"]):
            yield *files, {"rater": row["annotator"], **{name: row[name] for name in _IMA_COLUMNS[3:] if name in row}}


def listed_pair(layout: Layout, index: FileIndex, image: str, mask: str) -> tuple[Path, Path] | None:
    """The files that a table's row names. If one is not there, the layout says so."""
    found = {text: index.find(text) for text in (image, mask)}
    for text, files in found.items():
        if len(files) != 1:
            layout.leave_out(
                [layout.root / text], f"in the table, but {'several files match' if files else 'not found'}"
            )
            return None
    return found[image][0], found[mask][0]
