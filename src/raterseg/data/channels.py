"""A picture with a channel for each class is a mask for each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.manifest import Row
from raterseg.data.pieces import with_spellings
from raterseg.errors import unknown
from raterseg.io.labels import ChannelsError
from raterseg.io.names import folded
from raterseg.io.pictures import numbered_channels
from raterseg.io.sources import UnreadableError


def channel_rows(row: Row, file: ChannelsError, config: DatasetConfig) -> dict[int, Row]:
    """A row for each channel, or for the one that the row's structure names."""
    rows = dict(enumerate(with_spellings([replace(row, structure=name) for name in file.names], config)))
    if row.structure is None:
        return {channel: found for channel, found in rows.items() if folded(str(found.structure)) != "background"}
    named = {channel: found for channel, found in rows.items() if folded(str(found.structure)) == folded(row.structure)}
    if not named:
        choice = str(unknown("channel", row.structure, file.names)).rstrip(".")
        raise UnreadableError(row.mask, f"has a channel for each class. {choice}, or leave the structure blank")
    return {channel: replace(found, structure=row.structure) for channel, found in named.items()}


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
