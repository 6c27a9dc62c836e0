"""DICOM segmentations and structure sets say themselves what they were drawn on, and often by whom."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from raterseg.core.errors import some
from raterseg.core.sources import DICOM_SUFFIXES, SLICER_SUFFIX, UnreadableError
from raterseg.data.loading.segment_names import split_name
from raterseg.discovery.folders.matching import path_parts
from raterseg.discovery.folders.raters import rater_columns, telling_parts
from raterseg.discovery.layout import Columns, Layout
from raterseg.io.dicom.files import is_dicom, read_header
from raterseg.io.dicom.series import is_series, series_among
from raterseg.io.listing import Listing

_UID = re.compile(r"\d+(\.\d+){4}")
_KIND = re.compile(r"^(rs|rtss|rtstruct)[\W_]+|[\W_]+(rs|rtss|rtstruct)$", re.IGNORECASE)


def drawn_files(listing: Listing) -> set[Path]:
    return {path for path, header in listing.headers.items() if header.segments or header.is_structure_set}


def settled_roles(layout: Layout) -> dict[Path, bool | None]:
    """Beside a file that was drawn, each DICOM file is a mask, an image or neither (None), whatever its path says."""
    listing = layout.listing
    drawn = drawn_files(listing)
    headers = {path: listing.headers[path] for path in listing.pictures if drawn and path in listing.headers}
    roles = {path: path in drawn or (False if header.is_image else None) for path, header in headers.items()}
    layout.leave_out((path for path, role in roles.items() if role is None), "a dose or another part of a plan")
    for path in listing.pictures if drawn else ():
        if path not in listing.headers and (path.name.lower().endswith(DICOM_SUFFIXES) or is_dicom(path)):
            try:
                read_header(path)
            except UnreadableError as error:  # it may well be a rater's
                roles[path] = None
                layout.broken.append(str(error))
                layout.leave_out([path], error.cause)
    return roles


def by_reference(layout: Layout, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    """By the slices that a file refers to, or else its series, or else its frame of reference."""
    listing = layout.listing
    known, originals = _index(listing, images)
    pairs = {}
    for mask in sorted(drawn_files(listing).intersection(masks)):
        header = listing.headers[mask]
        named = header.drawn_on
        by_slices, by_series, by_space = (
            {image for uid in uids for image in known.get(uid, ())}
            for uids in (named.instances, named.series, named.frames_of_reference)
        )
        # Anonymisers may give every patient the same frame of reference.
        by_space = {image for image in by_space if not _differ(header.patient, listing.headers[image].patient)}
        found = by_slices or by_series or by_space
        found = {image for image in found if listing.headers[image].patient == header.patient} or found
        depths = {image: len(Path(os.path.commonpath([image, mask])).parts) for image in found}
        nearest = sorted({originals[image] for image, depth in depths.items() if depth == max(depths.values())})
        if len(nearest) == 1:
            pairs[mask] = nearest[0]
        elif nearest:
            rivals = some(map(listing.relative, nearest))
            layout.leave_out([mask], f"it fits each of {rivals}; give its image in a manifest")
        else:
            layout.leave_out([mask], "the series that it was drawn on is not here")
    for copy, original in originals.items():
        layout.leave_out([copy] * (copy != original), f"a copy of {listing.relative(original)}")
    return pairs


def beside_image(listing: Listing, pairs: Mapping[Path, Path]) -> dict[Path, list[str]]:
    """What each mask's path says besides its image. A rater's folder counts even if the image is in it."""
    parts = {path: path_parts(listing, path) for path in (*pairs, *pairs.values())}
    telling = telling_parts((image, parts[mask]) for mask, image in pairs.items())
    return {
        mask: [part for part in parts[mask] if part in telling or part not in parts[image]]
        for mask, image in pairs.items()
    }


def of_other_patients(listing: Listing, pairs: Mapping[Path, Path]) -> set[Path]:
    """The masks whose headers name another patient than their image's do, however well their paths agree."""
    patients = {path: header.patient for path, header in listing.headers.items()}
    return {mask for mask, image in pairs.items() if _differ(patients.get(mask, ""), patients.get(image, ""))}


def cases_by_header(listing: Listing, masks: Sequence[Path]) -> dict[Path, str]:
    """For files without images: a case is a patient's frame of reference. Empty unless each file names its patient."""
    if not (drawn_files(listing).issuperset(masks) and all(listing.headers[mask].patient for mask in masks)):
        return {}
    spaces: dict[str, dict[frozenset[str], list[Path]]] = defaultdict(lambda: defaultdict(list))
    for mask in masks:
        spaces[listing.headers[mask].patient][listing.headers[mask].drawn_on.frames_of_reference].append(mask)
    return {
        mask: patient + f"-{number}" * (len(found) > 1)
        for patient, found in spaces.items()
        for number, files in enumerate(found.values(), start=1)
        for mask in files
    }


def without_structure_sets(layout: Layout, pairs: dict[Path, Path]) -> dict[Path, Path]:
    """Beside plain masks, which are usually made from them and would count twice."""
    headers = layout.listing.headers
    sets = {mask for mask in pairs if mask in headers and headers[mask].is_structure_set}
    if all(mask in headers or mask.name.lower().endswith(SLICER_SUFFIX) for mask in pairs):
        return pairs
    layout.leave_out(sets, "a structure set beside masks in another format; to use both, write a manifest")
    return {mask: image for mask, image in pairs.items() if mask not in sets}


def find_raters(listing: Listing, rests: dict[Path, list[str]], pairs: dict[Path, Path]) -> dict[Path, Columns]:
    """From whatever tells an image's files apart: the people named in them, their paths, or their labels."""
    headers = {mask: listing.headers[mask] for mask in drawn_files(listing).intersection(pairs)}
    creators = {mask: headers[mask].creator if mask in headers else "" for mask in pairs}
    if not any(header.is_structure_set for header in headers.values()):
        # One name throughout is a program's.
        return _columns(creators) if len(set(creators.values()) - {""}) > 1 else rater_columns(listing, rests, pairs)
    names = {mask: [*header.roi_names, *header.segments.values()] for mask, header in headers.items()}
    if all(any(split_name(name)[1] for name in names.get(mask, ())) for mask in pairs):
        return {mask: {} for mask in pairs}
    if _tell_apart(creators, pairs):
        return _columns(creators)
    readable = {mask: [_KIND.sub("", part) for part in rest if not _UID.search(part)] for mask, rest in rests.items()}
    titles = {mask: headers[mask].title if mask in headers else "" for mask in pairs}
    if _tell_apart(titles, pairs) and not _tell_apart({m: "/".join(rest) for m, rest in readable.items()}, pairs):
        return _columns(titles)
    # Exported files have serial numbers for names, so folders go first.
    folders = {mask: [part for part in rest if part in mask.parent.parts] for mask, rest in readable.items()}
    is_enough = _tell_apart({mask: "/".join(rest) for mask, rest in folders.items()}, pairs)
    # A file in another case's folder goes by its references, and that folder is no rater.
    places = [set(path_parts(listing, image)) for image in set(pairs.values())]
    cases = set[str]().union(*places) - set.intersection(*places)
    unplaced = {mask: [part for part in rest if part not in cases] for mask, rest in readable.items()}
    if is_enough:
        readable = folders
    elif _tell_apart({mask: "/".join(rest) for mask, rest in unplaced.items()}, pairs):
        readable = unplaced
    if telling := telling_parts((image, readable[mask]) for mask, image in pairs.items()):
        readable = {mask: [part for part in rest if part in telling] for mask, rest in readable.items()}
    return rater_columns(listing, readable, pairs)


def _index(listing: Listing, images: Sequence[Path]) -> tuple[dict[str, set[Path]], dict[Path, Path]]:
    """The images by each of their UIDs, and for each the first that has the same slices."""
    slices: dict[Path, set[str]] = {image: set() for image in images if image in listing.headers}
    known, files = defaultdict(set), {path: header for path, header in listing.headers.items() if not is_series(path)}
    locations = {path: location for location, paths in series_among(files).items() for path in paths}
    for path, header in files.items():
        if header.is_image and (image := path if path in slices else locations.get(path)) in slices:
            slices[image].add(header.instance)
            for uid in filter(None, (header.instance, header.series, header.frame_of_reference)):
                known[uid].add(image)
    first: dict[object, Path] = {}
    keys = {image: (listing.headers[image].patient, frozenset(uids)) for image, uids in slices.items()}
    return known, {image: image if "" in key[1] else first.setdefault(key, image) for image, key in keys.items()}


def _differ(one: str, other: str) -> bool:
    return bool(one and other and one != other)


def _tell_apart(names: Mapping[Path, str], pairs: Mapping[Path, Path]) -> bool:
    """Whether an image has several files, and none has two of one name."""
    distinct = {(image, names[mask]) for mask, image in pairs.items() if names[mask]}
    return len(distinct) == len(pairs) > len(set(pairs.values()))


def _columns(raters: Mapping[Path, str]) -> dict[Path, Columns]:
    return {mask: {"rater": rater} for mask, rater in raters.items()}
