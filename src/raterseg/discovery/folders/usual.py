"""A folder of images and masks: propose readings from its paths, check them on its pixels, and take one or ask."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from raterseg.core.errors import argument, counted, listed, some
from raterseg.core.sources import Source, split_suffix
from raterseg.data.words import is_filler, token_spans, tokens, without_numbers
from raterseg.discovery.doubt import Doubt, Reading
from raterseg.discovery.folders import dicom_references as dicom
from raterseg.discovery.folders import pairing
from raterseg.discovery.folders.copies import find_copies
from raterseg.discovery.folders.evidence import CLEARLY, Samples
from raterseg.discovery.folders.imageless import imageless_layout
from raterseg.discovery.folders.matching import ImageIndex, Match, path_parts
from raterseg.discovery.folders.raters import Outcome, interpret
from raterseg.discovery.folders.roles import find_masks, has_one_channel, is_slicer, shape_of
from raterseg.discovery.layout import Layout
from raterseg.io.channel_files import ChannelFiles
from raterseg.io.formats import why_unread
from raterseg.io.listing import Listing

_MOST_CHANNELS, _SHOWN = 8, 5


@dataclass(frozen=True)
class Link:
    """From a mask to the images that its path could mean."""

    images: Sequence[Path]
    rest: list[str]
    case: str | None = None


Links = dict[Path, Link]


def usual_layout(listing: Listing) -> Layout:
    layout = Layout(listing, "images and masks")
    roles = dicom.settled_roles(layout)
    found = find_masks(listing, [path for path in listing.pictures if path not in roles])
    roles = {path: path in found for path in listing.pictures} | roles
    images, masks = ([path for path in listing.pictures if roles[path] is is_mask] for is_mask in (False, True))
    if not (masks or layout.broken):
        others = [f"{listing.relative(path)}: {why_unread(path) or 'not read'}" for path in listing.others[:_SHOWN]]
        heading = f"{listing.root}: holds no masks. Its pictures have many values, as images do."
        raise listed(heading, others, f"If some are masks, give them to `raterseg scan` with {argument('patterns')}.")
    if not images:
        return imageless_layout(listing, masks)
    index, samples = ImageIndex(listing, images), Samples()
    layout.leave_out(images, "an image without a mask")
    layout.leave_out(masks, "a mask without an image")
    drawn = dicom.by_reference(layout, images, masks)
    known = {mask: Link([drawn[mask]], rest) for mask, rest in dicom.beside_image(listing, drawn).items()}
    ways = link_masks(listing, index, images, [mask for mask in masks if mask not in known], bool(known))
    ways = [_of_their_size(listing, known | links) for links in ways]
    if ways[1:] or any(link.images[1:] for link in ways[0].values()):
        reason = pairing.rivalry(listing, [{mask: link.images for mask, link in way.items()} for way in ways])
        raise Doubt(listing, reason, _rival_readings(layout, ways, samples))
    links = ways[0]
    pairs, outcome = _read(layout, links, samples, guessed=[mask for mask in links if mask not in known])
    outcome.doubt = outcome.doubt or _unaccounted(listing, [] if known else masks, links)
    if outcome.doubt:
        raise Doubt(listing, outcome.doubt, outcome.with_images(pairs, _cases(links)))
    layout.reasons |= outcome.left_out
    columns = {image: pairing.image_columns(listing, index, image) for image in set(pairs.values())}
    for mask, values in sorted(outcome.readings[0].items(), key=lambda item: (pairs[item[0]].parts, item[0].parts)):
        layout.add(pairs[mask], mask, {**columns[pairs[mask]], **values})
    layout.give_example()
    return layout


def link_masks(
    listing: Listing, index: ImageIndex, images: Sequence[Path], masks: Sequence[Path], by_name_only: bool = False
) -> list[Links]:
    """Each way to give the masks their images: by an image's name, else by a part of it, else by the folder."""

    def linked(matches: Mapping[Path, Match]) -> Links:
        rests, cases = pairing.rests_and_cases(listing, index, matches)
        return {mask: Link(match.images, rests[mask], cases[mask]) for mask, match in matches.items()}

    def beside(found: Mapping[Path, Sequence[Path]]) -> Links:
        return {mask: Link(near, pairing.beyond(listing, mask, near[0])) for mask, near in found.items()}

    ways = list(map(linked, pairing.name_matches(listing, index, masks)))
    on_grids = {}
    if not any(map(is_slicer, ways[0])):
        on_grids = pairing.by_grid(listing, images, [mask for mask in masks if is_slicer(mask)])
    placed = beside({mask: [image] for mask, image in on_grids.items()})
    if by_name_only or ways[1:]:
        return [way | placed for way in ways]
    masks = [mask for mask in masks if mask not in placed]
    if left := _unlike(listing, masks, ways[0]):
        by_stem = pairing.name_matches(listing, ImageIndex(listing, images, by_stem=True), left)
        if len({match.images for match in by_stem[0].values()}) > 1:
            ways = [ways[0] | linked(matches) for matches in by_stem]
    near = pairing.nearest_images(listing, images, _unlike(listing, masks, ways[0]))
    most = min(_MOST_CHANNELS, len(images) - bool(ways[0]))
    return [way | placed | beside({mask: found for mask, found in near.items() if len(found) <= most}) for way in ways]


def _unlike(listing: Listing, masks: Sequence[Path], links: Links) -> list[Path]:
    """Those without an image whose paths are unlike the paths of all that have one."""
    left = [mask for mask in masks if mask not in links]
    kinds = {pairing.kind(path_parts(listing, mask)) for mask in links} if left else set()
    return [mask for mask in left if pairing.kind(path_parts(listing, mask)) not in kinds]


def _unaccounted(listing: Listing, masks: Sequence[Path], links: Links) -> str:
    """A mask that is named like the others only lacks its image. Any other may be the one that matters."""
    left, unread = _unlike(listing, masks, links), [path for path in listing.others if why_unread(path)]
    used = {file for mask, link in links.items() for file in (mask, *link.images)} if left or unread else ()
    stems = {path.with_name(split_suffix(path.name)[0]) for path in used}
    names = {(len(stem.parts), without_numbers(stem.name)) for stem in stems}
    lost = [mask for mask in left if (len(mask.parts), without_numbers(split_suffix(mask.name)[0])) not in names]
    if links and lost[1:]:
        return f"no image goes with {counted(len(lost), 'mask')} ({some(map(listing.relative, lost))})"
    # A file in another format is only the source of one that has its name and is beside it.
    for path in unread:
        if path.with_suffix("") not in stems and (len(path.parts), without_numbers(path.stem)) in names:
            return f"{listing.relative(path)} is named like the images or masks, but {why_unread(path)}"
    return ""


def _cases(links: Links) -> dict[Path, str]:
    return {mask: link.case for mask, link in links.items() if link.case}


def _read(layout: Layout, links: Links, samples: Samples, guessed: Sequence[Path]) -> tuple[dict[Path, Path], Outcome]:
    """Each mask's image, and what its path says besides."""
    listing, pairs = layout.listing, {mask: link.images[0] for mask, link in links.items()}
    by_path = {mask: pairs[mask] for mask in guessed}
    strays, borrowing = pairing.without_own_images(listing, by_path)
    unwanted = strays | dicom.of_other_patients(listing, by_path)
    pairs = dicom.without_structure_sets(layout, {mask: pairs[mask] for mask in pairs if mask not in unwanted})
    rests = {mask: links[mask].rest for mask in pairs}
    if dicom.drawn_files(listing).intersection(pairs):
        return pairs, Outcome([dicom.find_raters(listing, rests, pairs)])
    copies = find_copies(listing, set(pairs.values()))
    for image, (first, _) in copies.items():
        layout.leave_out([image] * (image != first), f"a copy of {listing.relative(first)}")
    if copies:
        rests = {mask: [copies[pairs[mask]][1], *rests[mask]] for mask in pairs}
        pairs = {mask: copies[image][0] for mask, image in pairs.items()}
    if borrowing:  # the folder that has the images is a rater's too
        depth = min(borrowing.values())
        rests = {mask: list(dict.fromkeys([*path_parts(listing, mask)[depth:-1][:1], *rests[mask]])) for mask in pairs}
    outcome = interpret(rests, pairs, samples, trusted=bool(copies))
    if borrowing:
        # They are of these images if they fit them better than they fit the next ones.
        images = sorted({pairs[mask] for mask in borrowing})
        following = dict(zip(images, [*images[1:], images[0]], strict=True))
        shifted = interpret(rests, pairs | {mask: following[pairs[mask]] for mask in borrowing}, samples)
        if outcome.doubt or outcome.agreement < shifted.agreement + CLEARLY:
            own = interpret({mask: rests[mask] for mask in pairs if mask not in borrowing}, pairs, samples)
            outcome = Outcome(outcome.readings[:2] + own.readings[:1], pairing.borrowed(listing, min(borrowing), pairs))
    return pairs, outcome


def _by_label(listing: Listing, images: Sequence[Path]) -> dict[str, Path]:
    """Each of a mask's several images, by what tells its path from the others."""
    for parts in zip(*(listing.relative(image).split("/")[::-1] for image in images), strict=False):
        if len(set(parts)) == len(images):
            head, tail = (
                [len(set(column)) > 1 for column in zip(*(tokens(part)[::way] for part in parts), strict=False)]
                for way in (1, -1)
            )
            first, last = [*head, True].index(True), [*tail, True].index(True)
            spans = [token_spans(part)[first : len(tokens(part)) - last] for part in parts]
            texts = [part[at[0][0] : at[-1][1]] if at else "" for part, at in zip(parts, spans, strict=True)]
            return dict(zip(texts, images, strict=True))
    return {without_numbers(listing.relative(image)): image for image in images}


def _of_their_size(listing: Listing, links: Links) -> Links:
    """Without the kinds of image that lack the masks' size, if others have it."""
    several = {
        mask: _by_label(listing, link.images) for mask, link in links.items() if 1 < len(link.images) <= _MOST_CHANNELS
    }
    for mask, images in list(several.items())[:1]:
        shape = shape_of(mask)
        unfit = {label for label, image in images.items() if shape_of(image) not in (shape, None)}
        for other, found in several.items():
            kept = [image for label, image in found.items() if label not in unfit]
            links[other] = replace(links[other], images=kept or links[other].images)
    return links


def _rival_readings(layout: Layout, ways: Sequence[Links], samples: Samples) -> list[Reading]:
    """With a mask's images as channels, and with each kind of them alone. The best that passes comes first."""
    found: list[tuple[Outcome, Reading]] = []
    for links in ways:
        for images in _choices(layout.listing, links):
            firsts = {m: replace(links[m], images=[i if isinstance(i, Path) else i.path]) for m, i in images.items()}
            pairs, outcome = _read(layout, firsts, samples, ())
            for reading in outcome.with_images(pairs, _cases(links))[:1]:
                whole: dict[Path, Source] = {**pairs, **{m: i for m, i in images.items() if not isinstance(i, Path)}}
                found.append((outcome, {mask: (whole[mask], columns) for mask, (_, columns) in reading.items()}))
    return [reading for _, reading in sorted(found, key=lambda pair: (bool(pair[0].doubt), -pair[0].agreement))]


def _choices(listing: Listing, links: Links) -> Iterator[Mapping[Path, Path | ChannelFiles]]:
    single = {mask: link.images[0] for mask, link in links.items() if len(link.images) == 1}
    several = {mask: _by_label(listing, link.images) for mask, link in links.items() if link.images[1:]}
    labels = sorted({label for found in several.values() for label in found})
    if not several:
        yield single
    elif len(labels) <= _MOST_CHANNELS:
        whole = {mask: found for mask, found in several.items() if len(found) == len(labels)}
        if whole and all(labels) and all(map(has_one_channel, next(iter(whole.values())).values())):
            yield {
                mask: ChannelFiles(tuple(map(found.__getitem__, labels)), tuple(labels))
                for mask, found in whole.items()
            }
        for label in sorted(labels, key=lambda label: not is_filler(label)):
            yield single | {mask: found[label] for mask, found in several.items() if label in found}
