"""Making sure that a folder's work goes on as it was started."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, listed


def unfinished(folder: Path) -> RatersegError:
    fix = f"Go on with {argument('resume', True)}, or choose a new folder."
    return RatersegError(f"{folder}: holds an unfinished run. {fix}")


def check_same_run(
    heading: str, before: Mapping[str, object], now: Mapping[str, object], changes: Iterable[str], fix: str
) -> None:
    """Refuse if a setting differs, or if the caller has found `changes` of the input. Settings go by their labels."""
    differences = [
        f"{label} was {_shown(before.get(label))}, and is now {_shown(now.get(label))}"
        for label in {**before, **now}
        if before.get(label) != now.get(label)
    ]
    if differences := [*differences, *changes]:
        raise listed(heading, differences, fix)


def _shown(value: object) -> str:
    return "not set" if value is None else str(value)
