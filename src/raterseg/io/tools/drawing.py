"""What all tools' exports are read into."""

from dataclasses import dataclass, field

from raterseg.arrays import Floats, Shape
from raterseg.io.regions import Polygon, Region


def name_of(value: object) -> str:
    """A label or a person, as the export has it, without padding. The number 1 is the same as 1.0."""
    text = "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if not (name := text.strip(" \t\n\0")):
        raise ValueError("a label or a rater has no name")
    return name


@dataclass
class Drawing:
    """All that one person marked on one image at one time."""

    image: str
    """The file name, path or address that the tool knows the image by."""
    shape: Shape | None
    rater: str | None = None
    regions: list[tuple[str | None, Region]] = field(default_factory=list)
    """From back to front, each with its label. A region without one erases those behind it."""
    skipped: list[str] = field(default_factory=list)
    """The kinds of mark that enclose no outlined area."""
    confirmed: bool = False
    """Whether the person is known to have finished the image, so that no region means "nothing is here"."""

    def add_polygon(self, label: str | None, points: Floats) -> None:
        if len(points) < 3:
            self.skipped.append("polygon with fewer than three points")
        else:
            self.regions.append((label, Polygon(points)))
