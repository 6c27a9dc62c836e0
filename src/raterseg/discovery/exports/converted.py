"""The folders of masks that tools write, where some of the pictures are neither images nor anyone's masks."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from raterseg.data.words import split_in
from raterseg.discovery.exports.finder import ImageFinder
from raterseg.discovery.folders.matching import path_parts
from raterseg.discovery.folders.raters import rater_columns, telling_parts
from raterseg.discovery.folders.usual import usual_layout
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing

_VOC_CLASSES = ("SegmentationClass", "SegmentationClassPNG")
_VOC_OTHERS = re.compile(r"Segmentation(Object(PNG)?|(Class|Object)Visualization)")


def voc_folders(listing: Listing) -> Layout | None:
    """Pascal VOC's layout, as CVAT and LabelMe write it, has each mask again by instance and as a preview."""
    others = {
        folder
        for parent in {path.parent for path in listing.pictures if "Segmentation" in str(path)}
        for folder in (parent, *parent.parents)
        if _VOC_OTHERS.fullmatch(folder.name) and any(folder.with_name(name).is_dir() for name in _VOC_CLASSES)
    }
    unused = {path for path in listing.pictures if others and not others.isdisjoint(path.parents)}
    if not 0 < len(unused) < len(listing.pictures):
        return None
    layout = usual_layout(replace(listing, pictures=[path for path in listing.pictures if path not in unused]))
    layout.leave_out(unused, "the mask in SegmentationClass again, by instance or as a preview")
    return layout


def labelme_folders(listing: Listing) -> Layout | None:
    """LabelMe's converter makes a folder of each JSON file, with `label.png`, `img.png` and `label_viz.png`."""
    pictures = set(listing.pictures)
    previews = [path for path in listing.pictures if path.name == "label_viz.png"]
    folders = [path.parent for path in previews if {path.with_name("label.png"), path.with_name("img.png")} <= pictures]
    if not folders:
        return None
    copies = [folder / "img.png" for folder in folders]
    layout = None
    if len(pictures) > 3 * len(folders):
        layout = usual_layout(replace(listing, pictures=sorted(pictures - {*previews, *copies})))
    if not (layout and layout.rows and all(isinstance(row.image, Path) for row in layout.rows)):
        layout = _on_copies(listing, folders)
    layout.leave_out(previews, "LabelMe's preview")
    layout.leave_out(copies, "LabelMe's copy of an image")
    return layout


def _on_copies(listing: Listing, folders: list[Path]) -> Layout:
    """Folders with equal images are of one case, and what differs between their paths is the rater."""
    layout = Layout(listing, "LabelMe's converted folders")
    finder, cases = ImageFinder(layout, []), defaultdict(list)
    for folder in folders:
        cases[finder.checksum(folder / "img.png")].append(folder)
    parts = {folder: path_parts(listing, folder / "label.png")[:-1] for folder in folders}
    of_raters = telling_parts((same[0], parts[folder]) for same in cases.values() for folder in same)
    pairs = {folder / "label.png": same[0] / "img.png" for same in cases.values() for folder in same}
    rests = {mask: [part for part in parts[mask.parent] if part in of_raters] for mask in pairs}
    columns = rater_columns(listing, rests, pairs)
    for mask, image in pairs.items():
        layout.add(image, mask, {"split": split_in(parts[image.parent]), **columns[mask]})
    return layout
