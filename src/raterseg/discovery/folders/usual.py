"""The usual layouts: a folder per rater or per case, a rater in the file's name, or just images and masks."""

from raterseg.discovery.folders.dicom_references import (
    beside_image,
    by_reference,
    find_raters,
    of_other_patients,
    settled_roles,
    without_structure_sets,
)
from raterseg.discovery.folders.imageless import imageless_layout
from raterseg.discovery.folders.matching import ImageIndex, path_parts
from raterseg.discovery.folders.pairing import beside_name, beyond, by_folder, by_grid, by_name, image_columns, strays
from raterseg.discovery.folders.roles import find_masks, is_slicer
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing


def usual_layout(listing: Listing) -> Layout:
    layout = Layout(listing, "images and masks")
    roles = settled_roles(layout)
    found = find_masks(listing, [path for path in listing.pictures if path not in roles])
    roles = {path: path in found for path in listing.pictures} | roles
    images, masks = ([path for path in listing.pictures if roles[path] is is_mask] for is_mask in (False, True))
    if not images:
        return imageless_layout(listing, masks)
    index = ImageIndex(listing, images)
    layout.leave_out(images, "an image without a mask")
    layout.leave_out(masks, "a mask without an image")
    pairs = by_reference(layout, images, masks)
    rests = beside_image(listing, pairs)
    matches = by_name(listing, index, [mask for mask in masks if mask not in pairs])
    guessed = {mask: match.images[0] for mask, match in matches.items()}
    if not (pairs or guessed):
        guessed = by_folder(listing, images, masks)
    if not any(map(is_slicer, matches)):
        guessed |= by_grid(listing, images, [mask for mask in masks if is_slicer(mask) and mask not in guessed])
    unwanted = strays(listing, guessed) | of_other_patients(listing, guessed)
    for mask, image in guessed.items():
        if mask not in unwanted:
            pairs[mask], match = image, matches.get(mask)
            rests[mask] = (
                beside_name(path_parts(listing, mask), match, index) if match else beyond(listing, mask, image)
            )

    pairs = without_structure_sets(layout, pairs)
    raters = find_raters(listing, {mask: rests[mask] for mask in pairs}, pairs)
    for mask in sorted(pairs, key=lambda mask: (pairs[mask], mask)):
        layout.add(pairs[mask], mask, {**image_columns(listing, index, pairs[mask]), **raters[mask]})
    layout.give_example()
    return layout
