"""nnU-Net's raw data sets, and the Medical Segmentation Decathlon's."""

import re
from collections import defaultdict
from pathlib import Path

from raterseg.core.channels import is_ct
from raterseg.core.errors import RatersegError, some
from raterseg.core.sources import split_suffix
from raterseg.data.config import DatasetConfig
from raterseg.discovery.layout import Layout
from raterseg.io.channel_files import ChannelFiles, ImageFiles
from raterseg.io.listing import Listing
from raterseg.io.nnunet import DESCRIPTION_NAME, channels_by_case, read_description, read_first_fold
from raterseg.io.on_grid import is_volume

_LABELS = re.compile(r"labels(Tr|Ts)(?:[_\-](.+))?")
"""What follows is a rater, as in `labelsTr_ann`."""
_SPLITS = {"Tr": "train", "Ts": "test"}


def nnunet(listing: Listing) -> Layout | None:
    """None for another folder."""
    folders: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in listing.pictures:
        if path.parent.parent == listing.root:
            folders[path.parent.name][split_suffix(path.name)[0]] = path
    labels = {match: files for name, files in folders.items() if (match := _LABELS.fullmatch(name))}
    if not (labels and "imagesTr" in folders and (description := read_description(listing.root))):
        return None
    names = description.channels
    layout = Layout(listing, f"an nnU-Net or Decathlon data set with the channels {some(names, 12)}")
    layout.tables.add(listing.root / DESCRIPTION_NAME)
    # nnU-Net, too, takes a channel for CT by its name alone.
    modality = None if any(map(is_ct, names)) else "mr"
    ignore = () if description.ignored is None else (description.ignored,)
    layout.config = DatasetConfig(description.labels, modality=modality, channels=names, ignore=ignore)
    splits = _first_fold(layout, {case for match, masks in labels.items() if match[1] == "Tr" for case in masks})
    images = {part: channels_by_case(folders[f"images{part}"]) for part in _SPLITS}
    for match, masks in labels.items():
        for case, mask in masks.items():
            found = folders[f"images{match[1]}"].get(case) or _image(layout, case, images[match[1]].get(case), names)
            if found:
                layout.add(found, mask, {"rater": match[2], "split": splits.get(case, _SPLITS[match[1]])})
    layout.leave_out(folders["imagesTs"].values(), "a test image without a mask")
    return layout


def _first_fold(layout: Layout, cases: set[str]) -> dict[str, str]:
    """A case that the fold leaves out is for testing, as nnU-Net never sees it."""
    if not (found := read_first_fold(layout.root)):
        return {}
    path, splits = found
    if not cases.intersection(splits):
        raise RatersegError(f"{path}: names none of the cases in labelsTr ({some(sorted(cases))}). Mend or delete it.")
    layout.tables.add(path)
    layout.reading += f", split as in the first fold of {path.name}"
    return {case: splits.get(case, "test") for case in cases}


def _image(layout: Layout, case: str, files: dict[int, Path] | None, names: tuple[str, ...]) -> ImageFiles | None:
    if not files:
        return None
    is_colour = len(names) == 3 and not is_volume(files.get(0, Path()), is_image=True)
    if set(files) == {0} and (len(names) == 1 or is_colour):
        return files[0]
    if set(files) == set(range(len(names))):
        return ChannelFiles(tuple(files[number] for number in range(len(names))), names)
    faults = [f"lacks the channel {name} ({case}_{n:04})" for n, name in enumerate(names) if n not in files]
    faults += [f"has {files[n].name}, which {DESCRIPTION_NAME} does not name" for n in files if n >= len(names)]
    layout.broken.append(f"case {case}: {' and '.join(faults)}. Give a file for each channel")
    return None
