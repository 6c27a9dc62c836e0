"""The usual layouts: a folder per rater or per case, a rater in the file's name, or just images and masks."""

from collections.abc import Sequence
from pathlib import Path

from raterseg.data.layouts.imageless import imageless_layout
from raterseg.data.layouts.layout import Layout
from raterseg.data.layouts.matching import ImageIndex, path_parts
from raterseg.data.layouts.pairing import beside_name, beyond, by_folder, by_name, image_columns
from raterseg.data.layouts.raters import rater_columns
from raterseg.data.layouts.roles import find_masks
from raterseg.io.listing import Listing


def usual_layout(listing: Listing) -> Layout:
    found = find_masks(listing, listing.pictures)
    images, masks = [path for path in listing.pictures if path not in found], sorted(found)
    if not images:
        return imageless_layout(listing, masks)
    layout, index = Layout(listing, "images and masks"), ImageIndex(listing, images)
    layout.leave_out(images, "an image without a mask")
    layout.leave_out(masks, "a mask without an image")
    pairs = _by_reference(listing, images, masks)
    rests = {mask: beyond(listing, mask, image) for mask, image in pairs.items()}
    matches = by_name(listing, index, [mask for mask in masks if mask not in pairs])
    for mask, match in matches.items():
        pairs[mask] = match.images[0]
        rests[mask] = beside_name(path_parts(listing, mask), match, index)
    if not pairs:
        pairs = by_folder(listing, images, masks)
        rests = {mask: beyond(listing, mask, image) for mask, image in pairs.items()}

    raters = _creators(listing, pairs) or rater_columns(listing, rests, pairs)
    for mask in sorted(pairs, key=lambda mask: (pairs[mask], mask)):
        layout.add(pairs[mask], mask, {**image_columns(listing, index, pairs[mask]), **raters[mask]})
    layout.give_example()
    return layout


def _by_reference(listing: Listing, images: Sequence[Path], masks: Sequence[Path]) -> dict[Path, Path]:
    """A DICOM segmentation names its series."""
    series = {listing.headers[image].series: image for image in images if image in listing.headers}
    sources = {mask: listing.headers[mask].source_series for mask in masks if mask in listing.headers}
    return {mask: series[source] for mask, source in sources.items() if source and source in series}


def _creators(listing: Listing, pairs: dict[Path, Path]) -> dict[Path, dict[str, str | None]]:
    """The names in DICOM segmentations, unless they are all one, as a program's would be."""
    names = {mask: listing.headers[mask].creator if mask in listing.headers else "" for mask in pairs}
    return {mask: {"rater": name} for mask, name in names.items()} if len(set(names.values()) - {""}) > 1 else {}
