"""Named channels, and matching an image's to a model's."""

import re
from collections import Counter
from collections.abc import Sequence

from raterseg.core.errors import RatersegError, counted, some
from raterseg.core.names import folded


class ChannelError(RatersegError):
    """An image's channels are not a model's."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The image {cause}.")
        self.cause = cause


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


def is_ct(name: str) -> bool:
    """`CT`, or one of several, as in `CT-2`."""
    return bool(re.fullmatch(r"ct(-\d+)?", folded(name)))


def numbered_channels(count: int) -> tuple[str, ...]:
    return tuple(f"channel-{number}" for number in range(1, count + 1))
