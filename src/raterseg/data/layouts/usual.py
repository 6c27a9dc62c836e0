"""The usual layouts: a folder per rater or per case, a rater in the file's name, or just images and masks."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from raterseg.data.layouts.layout import Layout
from raterseg.data.layouts.matching import ImageIndex, Match, path_parts
from raterseg.data.layouts.roles import find_masks
from raterseg.data.layouts.words import MASK_WORDS, patient_in, split_in, token_spans, tokens, words
from raterseg.errors import RatersegError, some
from raterseg.io.listing import Listing
from raterseg.io.sources import split_suffix

_SEPARATORS = " _-.,()[]"
_FEWEST_PER_RATER = 1.5
"""Masks per name, on average, below which the names are only the masks' own numbers."""


def usual_layout(listing: Listing) -> Layout:
    found = find_masks(listing, listing.pictures)
    images, masks = [path for path in listing.pictures if path not in found], sorted(found)
    layout, index = Layout(listing, "images and masks"), ImageIndex(listing, images)
    layout.leave_out(images, "an image without a mask")
    layout.leave_out(masks, "a mask without an image")
    pairs = _by_reference(listing, images, masks)
    rests = {mask: _beyond(listing, mask, image) for mask, image in pairs.items()}
    matches = _by_name(listing, index, [mask for mask in masks if mask not in pairs])
    for mask, match in matches.items():
        pairs[mask] = match.images[0]
        rests[mask] = _beside_name(path_parts(listing, mask), match, index)
    if not pairs:
        pairs = _by_folder(listing, images, masks)
        rests = {mask: _beyond(listing, mask, image) for mask, image in pairs.items()}

    raters = _creators(listing, pairs) or _raters(listing, rests, pairs)
    for mask in sorted(pairs, key=lambda mask: (pairs[mask], mask)):
        layout.add(pairs[mask], mask, {**image_columns(listing, index, pairs[mask]), **raters[mask]})
    if example := next((row for row in layout.rows if row.rater), next(iter(layout.rows), None)):
        by = f" by {example.rater}" if example.rater else ""
        layout.reading += f", where {example.mask_name} is a mask{by} of {example.where}"
    return layout


def image_columns(listing: Listing, index: ImageIndex, image: Path) -> dict[str, str | None]:
    """The split and the patient, as far as the image's path or its DICOM header name them."""
    header = listing.headers.get(image)
    *folders, name = path_parts(listing, image)
    return {"split": split_in(folders), "group": (header and header.patient) or patient_in(index.folders[image], name)}


def _by_reference(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    """A DICOM segmentation names its series."""
    series = {listing.headers[image].series: image for image in images if image in listing.headers}
    sources = {mask: listing.headers[mask].source_series for mask in masks if mask in listing.headers}
    return {mask: series[source] for mask, source in sources.items() if source and source in series}


def _by_name(listing: Listing, index: ImageIndex, masks: Sequence[Path]) -> dict[Path, Match]:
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
        return re.sub(r"\d+", "0", "/".join(folders)), len(tokens(name))

    spots: dict[object, Counter[object]] = defaultdict(Counter)
    for mask, match in matches.items():
        spots[kind(mask)][match.spot] += 1
    return {mask: match for mask, match in matches.items() if match.spot == spots[kind(mask)].most_common(1)[0][0]}


def _by_folder(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    """Each mask goes with the only image in the nearest folder that has any."""
    below = defaultdict(list)
    for image in images:
        for folder in image.parents:
            below[folder].append(image)
    nearest = {mask: next((below[folder] for folder in mask.parents if folder in below), []) for mask in masks}
    return {mask: found[0] for mask, found in nearest.items() if len(found) == 1}


def _beyond(listing: Listing, mask: Path, image: Path) -> list[str]:
    image_parts = path_parts(listing, image)
    return [part for part in path_parts(listing, mask) if part not in image_parts]


def _name_span(part: str, match: Match) -> tuple[int, int]:
    spans = token_spans(part)
    return spans[match.start][0], spans[match.end - 1][1]


def _beside_name(parts: list[str], match: Match, index: ImageIndex) -> list[str]:
    """What a mask's path says besides which image it belongs to."""
    name, rest = parts[match.part], []
    start, end = _name_span(name, match)
    for index_from_end, part in enumerate(parts, -len(parts)):
        if index_from_end == match.part:
            rest += [name[:start].strip(_SEPARATORS), name[end:].strip(_SEPARATORS)]
        elif tokens(part) != tokens(name[start:end]) or index_from_end > match.part:
            rest += [] if index.is_folder_of(match.images[0], part) else [part]
    return [part for part in rest if part]


def _as_pattern(listing: Listing, mask: Path, match: Match) -> str:
    parts = path_parts(listing, mask)
    start, end = _name_span(parts[match.part], match)
    parts[match.part] = parts[match.part][:start] + "{case}" + parts[match.part][end:]
    return "/".join(parts) + split_suffix(mask.name)[1]


def _creators(listing: Listing, pairs: dict[Path, Path]) -> dict[Path, dict[str, str | None]]:
    """The names in DICOM segmentations, unless they are all one, as a program's would be."""
    names = {mask: listing.headers[mask].creator if mask in listing.headers else "" for mask in pairs}
    return {mask: {"rater": name} for mask, name in names.items()} if len(set(names.values()) - {""}) > 1 else {}


def _raters(
    listing: Listing, rests: dict[Path, list[str]], pairs: dict[Path, Path]
) -> dict[Path, dict[str, str | None]]:
    """The rater is what still differs between the masks' paths. Folders that only group raters become a column."""
    if not rests:
        return {}
    names = _distinguishing_parts(rests)
    distinct = set(names.values())
    is_one_each = max(Counter(pairs.values()).values()) == 1
    is_numbering = len(set(pairs.values())) > 2 and len(names) < _FEWEST_PER_RATER * len(distinct)
    if len(distinct) == 1 or is_numbering or (is_one_each and not any(map(_names_a_person, distinct))):
        return {mask: {} for mask in names}
    spelling: dict[tuple[str, ...], str] = {}
    outer = defaultdict(set)
    for name in sorted(filter(None, distinct)):
        spelling.setdefault(tokens(name[-1]), name[-1])
        outer[tokens(name[-1])].add(tuple(map(tokens, name[:-1])))
    if crossed := next(
        (mask for mask, name in names.items() if len(name) > 1 and len(outer[tokens(name[-1])]) > 1), None
    ):
        raise RatersegError(
            f"{listing.root}: in {listing.relative(crossed)}, either '{names[crossed][-2]}' or '{names[crossed][-1]}' "
            "could be the rater. Say which with `raterseg scan` and a pattern such as "
            "--pattern 'masks/{rater}/{structure}/{case}.png'."
        )
    return {
        mask: {"rater": spelling[tokens(name[-1])], **({"folder": "/".join(name[:-1])} if name[:-1] else {})}
        if name
        else {}
        for mask, name in names.items()
    }


def _distinguishing_parts(rests: dict[Path, list[str]]) -> dict[Path, tuple[str, ...]]:
    """Of each path, without the parts and the words for "mask" that all of them have."""
    shared_parts = set.intersection(*(set(map(tokens, rest)) for rest in rests.values()))
    shared_words = MASK_WORDS.intersection(
        *({token for part in rest for token in tokens(part)} for rest in rests.values())
    )
    names = {}
    for mask, rest in rests.items():
        kept = [_without(part, shared_words) for part in rest if tokens(part) not in shared_parts]
        kept = [part for part in kept if part]
        names[mask] = tuple([part for part in kept if not set(tokens(part)) <= MASK_WORDS] or kept)
    return names


def _names_a_person(name: tuple[str, ...]) -> bool:
    """With one mask per image, a folder such as `labelsTr` is no rater."""
    return any(not words(part) & MASK_WORDS and not split_in([part]) for part in name)


def _without(part: str, unwanted: frozenset[str]) -> str:
    """Without these words at its ends."""
    kept = [span for span, token in zip(token_spans(part), tokens(part), strict=True) if token not in unwanted]
    return part[kept[0][0] : kept[-1][1]] if kept else ""
