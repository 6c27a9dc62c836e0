"""Finding the files that are the channels of one image."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from raterseg.core.names import folded
from raterseg.core.sources import split_suffix
from raterseg.discovery.folders.roles import has_one_channel
from raterseg.io.channel_files import ChannelFiles, ImageFiles
from raterseg.io.nnunet import NUMBERED


def with_channels_joined(paths: Sequence[Path], names: Sequence[str]) -> list[ImageFiles]:
    """A case's files end in nnU-Net's `_0000`, `_0001` and so on, or in their channels' names."""
    cases: dict[Path, dict[Path, tuple[int, str]]] = defaultdict(dict)
    for path in paths:
        case, channel = _case_and_channel(split_suffix(path.name)[0], names) or (path.name, (-1, ""))
        cases[path.parent / case][path] = channel
    images: list[ImageFiles] = []
    for channels in cases.values():
        files = sorted(channels, key=channels.__getitem__)
        # Whole images can be numbered in the same way.
        if channels[files[0]][0] >= 0 and len(set(channels.values())) == len(files) and has_one_channel(files[0]):
            images.append(ChannelFiles(tuple(files), tuple(channels[file][1] for file in files)))
        else:
            images += files
    return images


def _case_and_channel(stem: str, names: Sequence[str]) -> tuple[str, tuple[int, str]] | None:
    for number, name in sorted(enumerate(names), key=lambda pair: -len(pair[1])):
        if match := re.fullmatch(rf"(?:(.+)[_.\- ])?{re.escape(folded(name))}", folded(stem)):
            return match[1] or "", (number, name)
    if match := NUMBERED.fullmatch(stem):
        number = int(match[2])
        return match[1], (number, names[number] if number < len(names) else f"channel-{number + 1}")
    return None
