"""Which image each mask belongs to, and what else its path says."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, some, warn
from raterseg.core.grids import Grid
from raterseg.core.lattices import locate
from raterseg.core.names import folded
from raterseg.core.sources import VOLUME_SUFFIXES, UnreadableError
from raterseg.data.words import (
    MASK_WORDS,
    are_apart,
    are_siblings,
    is_filler,
    is_rater_like,
    patient_in,
    split_in,
    token_spans,
    tokens,
    without_numbers,
    words,
)
from raterseg.discovery.folders.matching import ImageIndex, Match, path_parts
from raterseg.io.listing import Listing
from raterseg.io.on_grid import read_volume
from raterseg.io.volumes.files import read_grid

SEPARATORS = " _-.,()[]"


def image_columns(listing: Listing, index: ImageIndex, image: Path) -> dict[str, str | None]:
    """The split and the patient, as far as the image's path names them. Loading groups by a header's ID."""
    header = listing.headers.get(image)
    *folders, name = path_parts(listing, image)
    group = None if header and header.patient else patient_in(index.folders[image], name)
    return {"split": split_in(folders), "group": group}


def by_name(listing: Listing, index: ImageIndex, masks: Sequence[Path]) -> dict[Path, Match]:
    """Where a path names several images, as `2_1.png` does, the reading that reaches more images holds."""
    options = {mask: found for mask in masks if (found := index.matches(path_parts(listing, mask)))}
    reached = defaultdict(set)
    for match in (match for found in options.values() for match in found):
        reached[match.spot].add(match.images)
    chosen = {}
    for mask, found in options.items():
        most = max(len(reached[match.spot]) for match in found)
        best = [match for match in found if len(reached[match.spot]) == most]
        rivals = sorted({image for match in best for image in match.images})
        if len(rivals) > 1:
            patterns = " or ".join(argument("patterns", [_as_pattern(listing, mask, match)]) for match in best[:2])
            raise RatersegError(
                f"{listing.root}: {listing.relative(mask)} could be a mask of any of "
                f"{some(map(listing.relative, rivals))}. Say which with `raterseg scan` and {patterns}, "
                f"and if need be {argument('images')} with the images' pattern."
            )
        chosen[mask] = best[-1]
    chosen = _consistent(listing, chosen)
    # In `7/7_ann.png` the case stands twice, and the second is no part of the rater's name.
    again = {mask: index.in_file_name(path_parts(listing, mask), match.images) for mask, match in chosen.items()}
    return {mask: match for mask, match in again.items() if match} if all(again.values()) else chosen


def _consistent(listing: Listing, matches: dict[Path, Match]) -> dict[Path, Match]:
    """Similar paths name their image in the same place. Else `rater_1/5.png`, without an image 5, would go to 1."""

    def kind(mask: Path) -> tuple[str, int]:
        *folders, name = path_parts(listing, mask)
        return without_numbers("/".join(folders)), len(tokens(name))

    spots: dict[object, Counter[object]] = defaultdict(Counter)
    for mask, match in matches.items():
        spots[kind(mask)][match.spot] += 1
    return {mask: match for mask, match in matches.items() if match.spot == spots[kind(mask)].most_common(1)[0][0]}


def by_folder(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    """Each mask goes with the only image in the nearest folder that has any."""
    below = _images_below(images)
    nearest = {mask: next((below[folder] for folder in mask.parents if folder in below), []) for mask in masks}
    return {
        mask: found[0]
        for mask, found in nearest.items()
        if len(found) == 1 and not are_apart(*(tuple(path_parts(listing, path)[:-1]) for path in (mask, found[0])))
    }


def by_grid(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    """Slicer's files do not name their image. Of the nearest ones, it is the only one whose voxels they lie on."""
    grids, below, pairs = cache(_grid), _images_below(images), {}
    for mask in masks:
        grid, (*folders, name) = grids(mask), path_parts(listing, mask)
        nearest = next((below[folder] for folder in mask.parents if folder in below), [])
        found = [image for image in nearest if grid and _lies_on(grid, grids(image))]
        if len(found) == 1:
            *above, image_name = path_parts(listing, found[0])
            if not (are_apart(tuple(folders), tuple(above)) or are_siblings(name, image_name)):
                pairs[mask] = found[0]
    return pairs


def _grid(path: Path) -> Grid | None:
    try:
        return read_grid(path) if path.name.lower().endswith(VOLUME_SUFFIXES) else read_volume(path).grid
    except UnreadableError:
        return None


def _lies_on(grid: Grid, target: Grid | None) -> bool:
    return bool(target and (location := locate(grid, target)) and location.overlap(target.shape))


def _images_below(images: Sequence[Path]) -> dict[Path, list[Path]]:
    below = defaultdict(list)
    for image in images:
        for folder in image.parents:
            below[folder].append(image)
    return below


def strays(listing: Listing, pairs: Mapping[Path, Path], raters: Collection[str | None] = ()) -> set[Path]:
    """The masks in a folder whose images are all missing, and that found a namesake in the folder beside it.

    If `masks/north` goes with `images/north`, then `masks/south` needs `images/south`, and is no rater's folder.
    """
    by_folders = defaultdict(list)
    for mask, image in pairs.items():
        by_folders[listing.relative(mask).rpartition("/")[0], listing.relative(image).rpartition("/")[0]].append(mask)
    paths = {key: (key[0].split("/"), key[1].split("/")) for key in by_folders}
    homes = defaultdict(set)
    for of_mask, of_image in paths.values():
        for depth, folder in enumerate(of_mask):
            if folder in of_image and not (is_filler(folder) or is_rater_like(folder) or split_in([folder])):
                homes[*of_mask[:depth]].add(folder)
    found, doubtful = set(), {}
    for key, (of_mask, of_image) in paths.items():
        for depth, folder in enumerate(of_mask):
            beside = homes.get(tuple(of_mask[:depth]), set())
            home = next((name for name in of_image if name in beside and name not in of_mask), None)
            if not home or folder in raters or is_filler(folder) or is_rater_like(folder) or words(folder) & MASK_WORDS:
                continue
            masks = [mask for mask in by_folders[key] if folded(home) not in folded(mask.name) or home.isdecimal()]
            if are_siblings(folder, home) or of_image[: of_image.index(home)] != of_mask[:depth]:
                found.update(masks)
            elif masks:
                doubtful["/".join(of_mask[: depth + 1])] = home
    if doubtful:
        warn(
            f"The folder {some(doubtful)} has no images, so its masks were taken for another rater's masks of those in "
            f"{some(dict.fromkeys(doubtful.values()))}. If they are of other images, add those or move the folder away."
        )
    return found


def beyond(listing: Listing, mask: Path, image: Path) -> list[str]:
    """The parts of a mask's path that its image's lacks."""
    image_parts = path_parts(listing, image)
    return [part for part in path_parts(listing, mask) if part not in image_parts]


def beside_name(parts: list[str], match: Match, index: ImageIndex) -> list[str]:
    """What a mask's path says besides which image it belongs to."""
    name, rest = parts[match.part], []
    start, end = _name_span(name, match)
    for index_from_end, part in enumerate(parts, -len(parts)):
        if index_from_end == match.part:
            rest += [name[:start].strip(SEPARATORS), name[end:].strip(SEPARATORS)]
        elif tokens(part) != tokens(name[start:end]) or index_from_end > match.part:
            rest += [] if index.is_folder_of(match.images[0], part) else [part]
    return [part for part in rest if part]


def _name_span(part: str, match: Match) -> tuple[int, int]:
    spans = token_spans(part)
    return spans[match.start][0], spans[match.end - 1][1]


def _as_pattern(listing: Listing, mask: Path, match: Match) -> str:
    parts = path_parts(listing, mask)
    start, end = _name_span(parts[match.part], match)
    parts[match.part] = parts[match.part][:start] + "{case}" + parts[match.part][end:]
    return "/".join(parts) + mask.name.removeprefix(path_parts(listing, mask)[-1])
