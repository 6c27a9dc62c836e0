"""A folder that can be read in several ways, or in none that the pixels bear out."""

from collections.abc import Sequence
from pathlib import Path

from raterseg.core.errors import RatersegError
from raterseg.core.sources import Source
from raterseg.discovery.layout import Columns
from raterseg.io.listing import Listing

Reading = dict[Path, tuple[Source, Columns]]
"""Each mask's image and columns. The column `case` is the text in its path that names the image."""


class Doubt(RatersegError):
    """`readings` are those that passed the checks, the best first. `find_layout` makes a question of them."""

    def __init__(self, listing: Listing, reason: str, readings: Sequence[Reading]) -> None:
        super().__init__(f"{listing.root}: {reason}.")
        self.listing, self.readings = listing, readings
