"""Named channels: an image that has a file for each, and matching an image's channels to a model's."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from raterseg.arrays import Array
from raterseg.errors import RatersegError, counted, some
from raterseg.io.names import folded
from raterseg.io.pictures import numbered_channels
from raterseg.io.sources import Derived, Source, UnreadableError, file_of, split_suffix

NUMBERED = re.compile(r"(.+)_(\d{4})")
"""nnU-Net's stem for a case's channel."""


class ChannelError(RatersegError):
    """An image's channels are not a model's."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The image {cause}.")
        self.cause = cause


@dataclass(frozen=True)
class ChannelFiles(Derived):
    files: tuple[Path, ...]
    names: tuple[str, ...]

    @property
    def path(self) -> Path:  # type: ignore[override]
        return self.files[0]

    def render(self) -> Array:
        raise UnreadableError(self, "is one of an image's several files, and a single picture is needed here")


ImageFiles = Path | ChannelFiles


def files_of(source: Source) -> tuple[Path, ...]:
    return source.files if isinstance(source, ChannelFiles) else tuple(filter(None, [file_of(source)]))


def named_after(source: Source) -> Path | None:
    """The file that an image's results take their name from, less what marks it as one channel."""
    if not isinstance(source, ChannelFiles):
        return file_of(source)
    stem, suffix = split_suffix(source.path.name)
    match = NUMBERED.fullmatch(stem) or re.fullmatch(rf"(.+)[_.\- ]{re.escape(source.names[0])}", stem, re.IGNORECASE)
    return source.path.with_name(match[1] + suffix) if match else source.path


def checked_names(names: Sequence[str]) -> tuple[str, ...]:
    stripped = tuple(str(name).strip() for name in names)
    if repeated := [name for name, count in Counter(map(folded, stripped)).items() if count > 1 or not name]:
        raise RatersegError(f"The channel name '{repeated[0]}' is blank or used twice. Give each channel its own.")
    return stripped


def channel_order(names: Sequence[str], count: int, wanted: Sequence[str], wanted_count: int) -> list[int]:
    """For each wanted channel, its place among an image's: by name if both have names, and else by order."""
    takes = f"the model takes {counted(wanted_count, 'channel')}" + f" ({some(wanted, 12)})" * bool(wanted)
    if not wanted and names and set(names) <= set(numbered_channels(count + wanted_count)):
        wanted = numbered_channels(wanted_count)
    if names and wanted:
        places = {folded(name): index for index, name in enumerate(names)}
        missing = [name for name in wanted if folded(name) not in places]
        extra = [name for name in names if folded(name) not in map(folded, wanted)]
        if not (missing or extra):
            return [places[folded(name)] for name in wanted]
        faults = [f"lacks the channel {some(missing, 12)}"] * bool(missing)
        faults += [f"has the extra channel {some(extra, 12)}"] * bool(extra)
        raise ChannelError(f"{' and '.join(faults)}; {takes}. Give exactly those")
    if count < wanted_count:
        missing = list(wanted or numbered_channels(wanted_count))[count:]
        raise ChannelError(
            f"has {counted(count, 'channel')}, and {takes}. By their order, it lacks {some(missing, 12)}"
        )
    if count > wanted_count:
        extra = list(names or numbered_channels(count))[wanted_count:]
        raise ChannelError(f"has {counted(count, 'channel')}, and {takes}. By their order, {some(extra, 12)} is extra")
    return list(range(count))
