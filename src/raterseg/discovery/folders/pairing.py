"""Which image each mask belongs to, and what else its path says."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

from raterseg.core.errors import some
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
    tokens,
    without_numbers,
    words,
)
from raterseg.discovery.doubt import Doubt, Reading
from raterseg.discovery.folders.matching import ImageIndex, Match, path_parts
from raterseg.discovery.folders.raters import interpret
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
    """For files that have no pixels to tell by, if their names leave no doubt."""
    ways = name_matches(listing, index, masks)
    if ways[1:] or any(match.images[1:] for match in ways[0].values()):
        readings = []
        for way in ways:
            rests, cases = rests_and_cases(listing, index, way)
            pairs = {mask: match.images[0] for mask, match in way.items()}
            readings += interpret(rests, pairs, None).with_images(pairs, cases)[:1]
        raise Doubt(
            listing, rivalry(listing, [{m: match.images for m, match in way.items()} for way in ways]), readings
        )
    return ways[0]


def name_matches(listing: Listing, index: ImageIndex, masks: Sequence[Path]) -> list[dict[Path, Match]]:
    """Where a path names several images, as `2_1.png` does, the place that reaches more holds. Ties give a way each."""
    parts = {mask: path_parts(listing, mask) for mask in masks}
    options = {mask: found for mask in masks if (found := index.matches(parts[mask]))}
    reached = defaultdict(set)
    for match in (match for found in options.values() for match in found):
        reached[match.spot].add(match.images)
    for mask, found in options.items():
        most = max(len(reached[match.spot]) for match in found)
        options[mask] = [match for match in found if len(reached[match.spot]) == most]
    tied = {match.spot for found in options.values() if len({each.images for each in found}) > 1 for match in found}
    ways = []
    for spot in sorted(tied, reverse=True) or [(0, False, False)]:
        chosen = {mask: max(found[::-1], key=lambda match: match.spot == spot) for mask, found in options.items()}
        # Like paths name their image in the same place. Else `rater_1/5.png`, without an image 5, would go to 1.
        kinds = {mask: kind(parts[mask]) for mask in chosen}
        counts = Counter((kinds[mask], match.spot) for mask, match in chosen.items())
        usual = dict(pair for pair, _ in reversed(counts.most_common()))
        chosen = {mask: match for mask, match in chosen.items() if match.spot == usual[kinds[mask]]}
        # In `7/7_ann.png` the case stands twice, and the second is no part of the rater's name.
        again = {
            mask: match if match.part == -1 and any(match.spot[1:]) else index.in_file_name(parts[mask], match.images)
            for mask, match in chosen.items()
        }
        is_twice = all(again.values()) and not tied
        ways.append({mask: match for mask, match in again.items() if match} if is_twice else chosen)
    return ways


def kind(parts: Sequence[str]) -> tuple[str, int]:
    """Equal for like paths."""
    return without_numbers("/".join(parts[:-1])), len(tokens(parts[-1]))


def _case_text(parts: Sequence[str], match: Match) -> str:
    """With the bracket that ends `scan (1)`."""
    part, (start, end) = parts[match.part], match.span
    return part[start : end + (part[end : end + 1] == ")" and "(" in part[start:end])]


def rivalry(listing: Listing, ways: Sequence[Mapping[Path, Sequence[Path]]]) -> str:
    rivals = {mask: sorted({image for way in ways for image in way.get(mask, ())}) for mask in ways[0]}
    mask = max(rivals, key=lambda mask: len(rivals[mask]))
    return f"{listing.relative(mask)} could be a mask of any of {some(map(listing.relative, rivals[mask]), 4)}"


def by_folder(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    return {mask: found[0] for mask, found in nearest_images(listing, images, masks).items() if len(found) == 1}


def nearest_images(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, list[Path]]:
    """For each mask, the images in the nearest folder that has any, unless they are another patient's or split's."""
    below = _images_below(images) if masks else {}
    nearest = {mask: next((below[folder] for folder in mask.parents if folder in below), []) for mask in masks}
    return {
        mask: found
        for mask, found in nearest.items()
        if found and not are_apart(*(tuple(path_parts(listing, path)[:-1]) for path in (mask, found[0])))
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
    """Those of `without_own_images`, for files that have no pixels to settle a doubt."""
    found, doubtful = without_own_images(listing, pairs, raters)
    if doubtful:
        depth = min(doubtful.values())
        folders = {mask: path_parts(listing, mask)[depth:][0] for mask in pairs if mask not in found}
        as_raters: Reading = {mask: (pairs[mask], {"rater": folder}) for mask, folder in folders.items()}
        without: Reading = {mask: (pairs[mask], {}) for mask in folders if mask not in doubtful}
        raise Doubt(listing, borrowed(listing, next(iter(doubtful)), pairs), [as_raters, without])
    return found


def borrowed(listing: Listing, mask: Path, pairs: Mapping[Path, Path]) -> str:
    file, image = listing.relative(mask), listing.relative(pairs[mask])
    return f"{file} has no image in its own folder. It could be another rater's mask of {image}, or of a missing image"


def without_own_images(
    listing: Listing, pairs: Mapping[Path, Path], raters: Collection[str | None] = ()
) -> tuple[set[Path], dict[Path, int]]:
    """The masks in a folder whose images are all missing, and that found a namesake in the folder beside it.

    If `masks/north` goes with `images/north`, then `masks/south` needs `images/south`. But `bob` beside `ann`, which
    has the images, may be a rater's folder: such masks are given apart, with the depth of that folder.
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
    found, doubtful = set(), dict[Path, int]()
    for key, (of_mask, of_image) in paths.items():
        for depth, folder in enumerate(of_mask):
            beside = homes.get(tuple(of_mask[:depth]), set())
            home = next((name for name in of_image if name in beside and name not in of_mask), None)
            if not home or folder in raters or is_filler(folder) or is_rater_like(folder) or words(folder) & MASK_WORDS:
                continue
            masks = [mask for mask in by_folders[key] if folded(home) not in folded(mask.name) or home.isdecimal()]
            if are_siblings(folder, home) or of_image[: of_image.index(home)] != of_mask[:depth]:
                found.update(masks)
            else:
                doubtful |= dict.fromkeys(masks, depth)
    return found, {mask: depth for mask, depth in doubtful.items() if mask not in found}


def beyond(listing: Listing, mask: Path, image: Path) -> list[str]:
    """The parts of a mask's path that its image's lacks."""
    image_parts = path_parts(listing, image)
    return [part for part in path_parts(listing, mask) if part not in image_parts]


def beside_name(parts: list[str], match: Match, index: ImageIndex, may_repeat: bool = True) -> list[str]:
    """What a mask's path says besides which image it belongs to. A folder above `may_repeat` the image's name."""
    name, rest, (start, end) = parts[match.part], [], match.span
    for index_from_end, part in enumerate(parts, -len(parts)):
        if index_from_end == match.part:
            rest += [name[:start].strip(SEPARATORS), name[end:].strip(SEPARATORS)]
        elif index_from_end > match.part or not may_repeat or tokens(part) != tokens(name[start:end]):
            rest += [] if index.is_folder_of(match.images[0], part) else [part]
    return [part for part in rest if part]


def rests_and_cases(
    listing: Listing, index: ImageIndex, matches: Mapping[Path, Match]
) -> tuple[dict[Path, list[str]], dict[Path, str]]:
    """In `1/1.png` the folder is the case again only if that holds for all like paths, and not beside `1/2.png`."""
    parts = {mask: path_parts(listing, mask) for mask in matches}
    cases = {mask: _case_text(parts[mask], match) for mask, match in matches.items()}
    repeating = {mask for mask in matches if tokens(cases[mask]) in map(tokens, parts[mask][:-1])}
    plain = {kind(parts[mask]) for mask in matches if mask not in repeating} if repeating else set()
    repeating = {mask for mask in repeating if kind(parts[mask]) not in plain}
    return {mask: beside_name(parts[mask], match, index, mask in repeating) for mask, match in matches.items()}, cases
