"""Which image each mask belongs to, and what else its path says."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from raterseg.data.layouts.matching import ImageIndex, Match, path_parts
from raterseg.data.layouts.words import are_apart, patient_in, split_in, token_spans, tokens, without_numbers
from raterseg.errors import RatersegError, some
from raterseg.io.listing import Listing

SEPARATORS = " _-.,()[]"


def image_columns(listing: Listing, index: ImageIndex, image: Path) -> dict[str, str | None]:
    """The split and the patient, as far as the image's path or its DICOM header name them."""
    header = listing.headers.get(image)
    *folders, name = path_parts(listing, image)
    return {"split": split_in(folders), "group": (header and header.patient) or patient_in(index.folders[image], name)}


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
            patterns = " or ".join(f"--pattern '{_as_pattern(listing, mask, match)}'" for match in best[:2])
            raise RatersegError(
                f"{listing.root}: {listing.relative(mask)} could be a mask of any of "
                f"{some(map(listing.relative, rivals))}. Say which with `raterseg scan` and {patterns}, "
                "and if need be --images with the images' pattern."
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
    below = defaultdict(list)
    for image in images:
        for folder in image.parents:
            below[folder].append(image)
    nearest = {mask: next((below[folder] for folder in mask.parents if folder in below), []) for mask in masks}
    return {
        mask: found[0]
        for mask, found in nearest.items()
        if len(found) == 1 and not are_apart(*(tuple(path_parts(listing, path)[:-1]) for path in (mask, found[0])))
    }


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
