"""`review.json`: what the person has decided so far."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from raterseg.io.output import write_json
from raterseg.io.text import read_versioned_json, stored_fields

FORMAT_VERSION = 1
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
        write_json(folder / CHOICES_NAME, {"format_version": FORMAT_VERSION, **asdict(self)}, None, durable=True)

    @classmethod
    def read(cls, folder: Path) -> "Choices":
        stored = read_versioned_json(folder / CHOICES_NAME, FORMAT_VERSION)
        with stored_fields(folder / CHOICES_NAME):
            return cls(
                stored["model"],
                stored["spread"],
                stored["images"],
                {name: Verdict(**verdict) for name, verdict in stored["verdicts"].items()},
                tuple(stored["questions"]),
                tuple(Pick(**pick) for pick in stored["picks"]),
                dict(stored["saved"]),
            )
