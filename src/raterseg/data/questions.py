"""Where the files show a conflict and cannot settle it, loading stops and offers the lines for `dataset.toml`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raterseg.core.errors import RatersegError, argument
from raterseg.data.config import CONFIG_NAME, settings_text
from raterseg.data.manifest import Row

Settings = dict[str, Any]
"""Sections of `dataset.toml`."""
Answers = dict[str, Settings | str]
"""From a condition, such as "If they are one structure", to the settings that say so, or else to a step."""
ALLOW_CONFLICTS: Settings = {"masks": {"allow_conflicts": True}}
_SHOWN = 6


def _as_lines(settings: Settings) -> str:
    lines = (f"\n    {line}" for line in settings_text(settings).splitlines() if line)
    return f"put this in {CONFIG_NAME}:{''.join(lines)}"


@dataclass(frozen=True)
class Question:
    found: str
    """What the files show, in whole sentences."""
    answers: Answers
    doubtful: Mapping[Row, str] = field(default_factory=dict)
    """The masks without which there would be no question, and what is wrong with each."""

    def __str__(self) -> str:
        skip = f"\nTo leave those masks out, give {argument('skip_bad', True)}."
        return self.text(_as_lines) + skip * bool(self.doubtful)

    def text(self, step: Callable[[Settings], str]) -> str:
        steps = {when: f"{how}." if isinstance(how, str) else step(how) for when, how in self.answers.items()}
        return "\n".join([self.found, *(f"{when}, {how}" for when, how in steps.items())])


class UnsettledError(RatersegError):
    """The files can be read in several ways."""

    def __init__(self, origin: str, questions: Sequence[Question]) -> None:
        self.questions = questions
        self.rows = {row: why for question in questions for row, why in question.doubtful.items()}
        super().__init__(f"{origin}: " + "\n\n".join(map(str, questions)))


def ask(origin: str, questions: Sequence[Question]) -> None:
    """Stop if there are any."""
    if questions:
        raise UnsettledError(origin, questions)


def first_few(clauses: Sequence[str]) -> str:
    return "; ".join(clauses[:_SHOWN]) + f"; and {len(clauses) - _SHOWN:,} more" * (len(clauses) > _SHOWN)
