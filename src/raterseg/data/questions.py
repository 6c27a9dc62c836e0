"""Where the files show a conflict and cannot settle it, loading stops and offers the lines for `dataset.toml`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raterseg.core.errors import RatersegError
from raterseg.data.config import CONFIG_NAME, settings_text


@dataclass(frozen=True)
class Question:
    found: str
    """What the files show, in whole sentences."""
    answers: dict[str, dict[str, Any] | str]
    """From a condition, such as "If they are one structure", to the settings that say so, or else to a step."""

    def __str__(self) -> str:
        lines = [self.found]
        for condition, answer in self.answers.items():
            if isinstance(answer, str):
                lines.append(f"{condition}, {answer}.")
            else:
                lines.append(f"{condition}, put this in {CONFIG_NAME}:")
                lines += [f"    {line}" for line in settings_text(answer).splitlines() if line]
        return "\n".join(lines)


class UnsettledError(RatersegError):
    def __init__(self, origin: str, questions: Sequence[Question]) -> None:
        self.questions = questions
        super().__init__(f"{origin}: " + "\n\n".join(map(str, questions)))


def ask(origin: str, questions: Sequence[Question]) -> None:
    """Stop if there are any."""
    if questions:
        raise UnsettledError(origin, questions)
