"""How raterseg tells its user that something is wrong."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from shlex import quote

_PROBLEMS_SHOWN = 40
_OUT_OF_MEMORY = ("out of memory", "allocate memory", "not enough memory", "bad_alloc", "could not create a primitive")
_IRREGULAR_FLAGS = {
    "only": "as",
    "options": "option",
    "exclude_raters": "exclude-rater",
    "patterns": "pattern",
    "from_model": "from",
}
_names_flags = False


class RatersegError(Exception):
    """A problem that the user can fix. The message names the file, the cause and the fix."""


class StoppedError(RatersegError):
    """A signal ended the work early, and what was done is saved."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


class RatersegWarning(UserWarning):
    """Work goes on, but the user should know how the input was read."""


def warn(message: str) -> None:
    warnings.warn(message, RatersegWarning, stacklevel=3)


def flag(name: str) -> str:
    """The command's flag for an argument of the library."""
    return "--" + _IRREGULAR_FLAGS.get(name, name.replace("_", "-"))


def argument(name: str, value: object = None) -> str:
    """An argument as its user writes it, for a message: `--batch-size 4` in the command, `batch_size=4` in Python."""
    if not _names_flags:
        return name if value is None else f"{name}={value!r}"
    if value is None or isinstance(value, bool):
        return flag(f"no_{name}" if value is False else name)
    if isinstance(value, dict):
        value = [f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in value.items()]
    return " ".join(f"{flag(name)} {quote(str(item))}" for item in (value if isinstance(value, list) else [value]))


@contextmanager
def flags_in_messages() -> Iterator[None]:
    """Within this, `argument` names flags, in every thread."""
    global _names_flags
    _names_flags = True
    try:
        yield
    finally:
        _names_flags = False


@contextmanager
def memory_explained(fix: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:  # torch raises the latter
        if not (isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _OUT_OF_MEMORY)):
            raise
        raise RatersegError(f"There is not enough memory. What was saved so far is whole. {fix}") from error


def brief(error: BaseException, last_line: bool = False) -> str:
    """Another library's complaint in one line. ITK and pydicom put the cause last, and the others first."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return lines[-1 if last_line else 0].strip()[:200]


def counted(count: int, noun: str) -> str:
    """`1 mask`, `2,750 masks`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some(names: Iterable[object], limit: int = 3) -> str:
    """The first few names, and how many more there are."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def listed(heading: str, problems: Sequence[str], fix: str = "") -> RatersegError:
    """One error for many problems, so that they can all be fixed in one go."""
    lines = [heading, *(f"  - {problem}" for problem in problems[:_PROBLEMS_SHOWN])]
    if len(problems) > _PROBLEMS_SHOWN:
        lines.append(f"  ... and {len(problems) - _PROBLEMS_SHOWN:,} more")
    return RatersegError("\n".join([*lines, fix] if fix else lines))


def unknown(kind: str, name: str, choices: Iterable[str]) -> RatersegError:
    """The error for a name that is not among the choices."""
    known = list(choices)
    if not known:
        return RatersegError(f"Unknown {kind} '{name}': there are none to choose from.")
    close = get_close_matches(name, known, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return RatersegError(f"Unknown {kind} '{name}'.{hint} Choose from: {some(known, 20)}.")
