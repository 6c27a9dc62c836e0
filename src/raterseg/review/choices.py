"""`review.json`: what the person has decided so far."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from raterseg.io.names import composed
from raterseg.io.stored import StoredFormat, read_document

CHOICES_NAME = "review.json"


@dataclass(frozen=True)
class Verdict:
    status: Literal["accepted", "flagged"]
    variant: str | None
    """Whose mask was accepted; None for the consensus's."""
    pixels: str
    """A digest of the image as it was seen."""


@dataclass(frozen=True)
class Pick:
    image: str
    variant: str
    dice: dict[str, float]
    """Of the picked contour with each variant's."""


@dataclass(frozen=True)
class Choices:
    model: str
    spread: float
    images: str
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    questions: tuple[str, ...] = ()
    """The images of "Find my style", in the order in which they are asked about."""
    picks: tuple[Pick, ...] = ()
    saved: dict[str, str] = field(default_factory=dict)
    """From each saved style's name to its variant."""

    def write(self, folder: Path) -> None:
        _FORMAT.write(folder / CHOICES_NAME, self, None, durable=True)

    @classmethod
    def read(cls, folder: Path, names: Collection[str]) -> "Choices":
        """Format 1 may hold names with their accents composed, so they are matched to the `names` of today."""
        spellings = {composed(name): name for name in names} | {name: name for name in names}

        def respelt(value: Any) -> Any:
            if isinstance(value, dict):
                return {respelt(key): respelt(item) for key, item in value.items()}
            return list(map(respelt, value)) if isinstance(value, list) else spellings.get(value, value)

        return _FORMAT.parse(respelt(read_document(folder / CHOICES_NAME)), folder / CHOICES_NAME)


_FORMAT = StoredFormat(Choices)
