"""Putting each drawing of a project's export on its image, and never on another image of the same name."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from raterseg.core.errors import argument, counted, some
from raterseg.core.names import PathFinder, folded
from raterseg.core.sources import split_suffix
from raterseg.data.config import CONFIG_NAME, DatasetConfig, read_config
from raterseg.data.questions import Question, ask
from raterseg.data.words import are_apart, are_siblings, is_filler, is_rater_like, patient_in, split_in, tokens
from raterseg.discovery.exports.finder import ImageFinder
from raterseg.discovery.exports.namesakes import are_one_image_each
from raterseg.discovery.files import folders_and_name, is_upload, likeness
from raterseg.discovery.layout import Columns, Layout
from raterseg.io.tools.drawing import Drawing
from raterseg.io.tools.exports import Export

Folders = tuple[str, ...]
_APART = "put each image in the folder under the name that the export gives it"


@dataclass(eq=False)
class Placed:
    export: Export
    drawing: Drawing
    image: Path
    columns: Columns = field(default_factory=dict)
    """What the export's path says: the rater, the split and so on."""


def declared_config(layout: Layout) -> DatasetConfig:
    return read_config(PathFinder(layout.root).find(CONFIG_NAME))


def place_drawings(layout: Layout, finder: ImageFinder, exports: Sequence[Export]) -> list[Placed]:
    placed: list[Placed] = []
    assumed, refused = list[Path](), list[Path]()
    for export in exports:
        for image, entries in _claims(layout, finder, export).items():
            is_drawn = any(drawing.is_opinion for entry in entries for drawing in entry)
            kept = entries if len(entries) == 1 or _are_one_image(entries, image) else _best(entries, image)
            assumed += [image] * (len(kept) > 1 and is_drawn)
            refused += [image] * (not kept and is_drawn)
            for drawing in (entry[0] for entry in entries if entry not in kept):
                _not_found(layout, export, drawing, f"{layout.listing.relative(image)} fits another entry too")
            placed += [Placed(export, drawing, image) for entry in kept for drawing in entry if drawing.is_opinion]
    if len(exports) > 1:
        placed = _between_exports(layout, placed, assumed, refused)
    layout.broken += [
        f"{image}: several entries fit it, and nothing tells whose it is. To have them read, {_APART}"
        for image in dict.fromkeys(refused)
    ]
    if assumed:
        _check_namesakes(layout, placed, list(dict.fromkeys(assumed)))
    return placed


def _check_namesakes(layout: Layout, placed: Sequence[Placed], images: Sequence[Path]) -> None:
    entries = defaultdict(list)
    for item in placed:
        entries[item.image].append((item.export, item.drawing))
    if declared_config(layout).one_per_name or are_one_image_each([entries[image] for image in images]):
        return
    found = (
        f"Entries of different raters fit one file ({counted(len(images), 'file')}: "
        f"{some(image.name for image in images)}), and their marks do not show whether they are of one image."
    )
    answers: dict[str, dict[str, Any] | str] = {
        "If each was added once for each rater": {"images": {"one_per_name": True}},
        "If they are different images": _APART,
    }
    ask(str(layout.root), [Question(found, answers)])


def _between_exports(layout: Layout, placed: list[Placed], assumed: list[Path], refused: list[Path]) -> list[Placed]:
    """Several exports may each have one `001.png`, in folders that show them to be different images."""
    claims: dict[Path, dict[Folders, list[Placed]]] = defaultdict(lambda: defaultdict(list))
    for item in placed:
        folders = [] if is_upload(item.drawing.image) else folders_and_name(item.drawing.image)[0]
        split = split_in([item.drawing.subset])
        claims[item.image][*([split] if split else []), *folders].append(item)
    dropped = set()
    for image, places in claims.items():
        if len(places) < 2 or len({item.export.path for items in places.values() for item in items}) < 2:
            continue
        actual = tuple(layout.listing.relative(image).split("/")[:-1])
        for first, second in combinations(places, 2):
            if are_apart(first, second) or (first and second and are_siblings(first[-1], second[-1])):
                wrong = [place for place in (first, second) if not _fits_better(place, (first, second), actual)]
                # Where the file's own path does not decide, two splits share it, and that is for an audit to report.
                if len(wrong) == 1 or split_in(first) == split_in(second):
                    refused += [image] * (len(wrong) == 2)
                    dropped |= {item for place in wrong for item in places[place]}
            elif _differ_in_one_name(first, second) and actual[-1:] in (first[-1:], second[-1:]):
                assumed.append(image)
    for item in dropped:
        _not_found(layout, item.export, item.drawing, f"{layout.listing.relative(item.image)} fits another entry too")
    return [item for item in placed if item not in dropped]


def _fits_better(place: Folders, rivals: tuple[Folders, Folders], actual: Folders) -> bool:
    scores = {rival: (not are_apart(rival, actual), len(set(rival) & set(actual))) for rival in rivals}
    return scores[place] > min(scores.values())


def _differ_in_one_name(first: Folders, second: Folders) -> bool:
    """As `north/` and `south/` do, and unlike the folders of two raters' machines."""
    if len(first) != len(second) or first[:-1] != second[:-1]:
        return False
    return not any(is_filler(place[-1]) or is_rater_like(place[-1]) for place in (first, second))


def _claims(layout: Layout, finder: ImageFinder, export: Export) -> dict[Path, list[list[Drawing]]]:
    """For each file, the drawings of each of the export's entries that lead to it."""
    entries = defaultdict(list)
    for drawing in export.drawings:
        folders, name = folders_and_name(drawing.image)
        entries[drawing.subset, *folders, name].append(drawing)
    listed = {folded(folder) for *folders, _ in entries for folder in folders}
    claims, unclear = defaultdict(list), []
    for drawings in entries.values():
        drawings.sort(key=lambda drawing: not drawing.is_opinion)
        first = drawings[0]
        options = (finder.find(export, first, name, listed) for name in (first.image, *first.originals) if name)
        found = next(filter(None, options), [])
        if len(found) == 1:
            claims[found[0]].append(drawings)
        elif found and first.is_opinion:
            unclear.append(f"{first.image} could be any of {some(map(layout.listing.relative, found))}")
        else:
            _not_found(layout, export, first)
    if unclear:
        others = f" (so with {counted(len(unclear) - 1, 'other image')})" * (len(unclear) > 1)
        layout.broken.append(
            f"{export.path}: its image {unclear[0]}{others}. "
            f"Run `raterseg scan` on the exports with the images' folder as {argument('images')}, or give each file "
            "the name that it has in the export"
        )
    return claims


def _not_found(layout: Layout, export: Export, drawing: Drawing, because: str = "") -> None:
    if not drawing.is_opinion:
        return
    folders, name = folders_and_name(drawing.image)
    subset = [drawing.subset] * (drawing.subset not in ("", "default"))
    path = layout.root.joinpath(*([] if is_upload(drawing.image) else [*subset, *folders]), name)
    layout.leave_out(
        [path], f"in {layout.listing.relative(export.path)}, but not found" + f" ({because})" * bool(because)
    )


def _best(entries: list[list[Drawing]], image: Path) -> list[list[Drawing]]:
    """The one entry that fits the file better than all others do, or none."""
    fits = [_fit(entry[0], image) for entry in entries]
    return [entries[fits.index(max(fits))]] if fits.count(max(fits)) == 1 else []


def _fit(drawing: Drawing, image: Path) -> tuple[int, ...]:
    folders = set(map(tokens, image.parent.parts))
    in_line, in_all, *by_name = likeness(f"{drawing.subset}/{drawing.image}", image)
    is_whole = likeness(drawing.image, image)[0] == len(folders_and_name(drawing.image)[0])
    return in_line, in_all, tokens(drawing.task or "") in folders, *by_name, is_whole


def _are_one_image(entries: list[list[Drawing]], image: Path) -> bool:
    """Whether it was added to the project once for each rater, which is how some tools are made to take several."""
    raters = [rater for entry in entries for rater in {drawing.rater for drawing in entry if drawing.is_opinion}]
    firsts = [entry[0] for entry in entries]
    folders = {
        tuple(folder for folder in folders_and_name(first.image)[0] if tokens(folder) != tokens(first.rater or ""))
        * (not is_upload(first.image))
        for first in firsts
    }
    return (
        all(raters)
        and len(set(raters)) == len(raters)
        and len({drawing.shape for entry in entries for drawing in entry} - {None}) <= 1
        and len({(_fit(first, image)[:4], split_in([first.subset])) for first in firsts}) == len(folders) == 1
    )


def join_copies(layout: Layout, finder: ImageFinder, placed: Iterable[Placed]) -> list[list[Path]]:
    """Each rater's task or folder may have its own copy of an image. Gives the sets of files that are one."""
    namesakes: dict[tuple[str | None, ...], dict[Path, list[Placed]]] = defaultdict(lambda: defaultdict(list))
    for item in placed:
        *folders, _ = layout.listing.relative(item.image).split("/")
        split = split_in([item.drawing.subset]) or split_in(folders)
        for name in {item.image.name, *(folders_and_name(original)[1] for original in item.drawing.originals)}:
            namesakes[folded(split_suffix(name)[0]), split, patient_in(folders, "")][item.image].append(item)
    copies = []
    for files in namesakes.values():
        alike = defaultdict(list)
        if len(files) > 1 and len({_author(item) for items in files.values() for item in items}) > 1:
            for path in sorted(files):
                alike[finder.checksum(path)].append(path)
        for first, *others in (paths for paths in alike.values() if len(paths) > 1):
            copies.append([first, *others])
            layout.leave_out(filter(Path.exists, others), f"a copy of {layout.listing.relative(first)}")
            for item in (item for path in others for item in files[path]):
                item.image = first
    return copies


def _author(item: Placed) -> tuple[object, ...]:
    drawing = item.drawing
    return item.export.path, drawing.rater, drawing.task or (drawing.image if drawing.originals else None)
