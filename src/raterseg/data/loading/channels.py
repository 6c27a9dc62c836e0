"""A picture with a channel for each class is a mask for each."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from raterseg.core.channels import numbered_channels
from raterseg.core.errors import some, unknown
from raterseg.core.names import folded
from raterseg.core.sources import Source, UnreadableError
from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.loading.pieces import with_spellings
from raterseg.data.manifest import Row
from raterseg.data.questions import ALLOW_CONFLICTS, Question
from raterseg.io.pictures.files import read_picture
from raterseg.io.pictures.labels import ChannelsError, distinct


def channel_rows(row: Row, names: Sequence[str], config: DatasetConfig) -> dict[int, Row]:
    """A row for each channel, or for the one that the row's structure names."""
    rows = dict(enumerate(with_spellings([replace(row, structure=name) for name in names], config)))
    if row.structure is None:
        return {channel: found for channel, found in rows.items() if folded(str(found.structure)) != "background"}
    named = {channel: found for channel, found in rows.items() if folded(str(found.structure)) == folded(row.structure)}
    if not named:
        choice = str(unknown("channel", row.structure, names)).rstrip(".")
        raise UnreadableError(row.mask, f"has a channel for each class. {choice}, or leave the structure blank")
    return {channel: replace(found, structure=row.structure) for channel, found in named.items()}


def as_channels(source: Source, counts: Container[int], apply_exif: bool) -> ChannelsError | None:
    """A file that was read as colours or as grey, if it has one of these numbers of channels, each on or off."""
    picture = read_picture(source, apply_exif, pages_are_channels=True)
    count = picture.pixels.shape[2]
    if count not in counts or picture.lossy or len(set(distinct(picture.pixels)) - {0}) > 1:
        return None
    return ChannelsError(source, picture, numbered_channels(count))


def unequal_channels(examples: Mapping[int, str], config: DatasetConfig) -> list[Question]:
    """`examples` has a file for each number of unnamed channels."""
    if len(examples) < 2 or config.allow_conflicts:
        return []
    found = some(f"{count} in {name}" for count, name in examples.items())
    return [
        Question(
            f"The masks have different numbers of channels ({found}), and no names for them.",
            {"If only the last ones are left off": ALLOW_CONFLICTS, "If not": "save all masks with the same channels"},
        )
    ]


def filling_channel(file: ChannelsError) -> str | None:
    """The first or last of unnamed channels, whichever is larger, if each pixel is on in exactly one channel."""
    on = file.picture.pixels > 0
    if file.names != numbered_channels(len(file.names)) or (on.sum(axis=-1, dtype=np.uint16) != 1).any():
        return None
    return file.names[0 if np.count_nonzero(on[..., 0]) >= np.count_nonzero(on[..., -1]) else -1]


def background_channel(filling: Sequence[str | None], config: DatasetConfig) -> tuple[str | None, list[str]]:
    """The channel that is the background of a one-hot encoding in the whole data set, and a note on it."""
    name = Counter(filling).most_common(1)[0][0] if filling and all(filling) else None
    if name is None or config.only or config.structure_name(name) != name:
        return None, []
    return name, [
        f"In the masks, {name} is on wherever no other channel is, so it is read as the background. "
        f"If it is a structure, give it a name under [spellings] in {CONFIG_NAME}."
    ]
