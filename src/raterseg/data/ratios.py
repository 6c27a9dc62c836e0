"""Ratios between two structures' measurements, as `[ratios]` in `dataset.toml` declares them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from raterseg.core.errors import RatersegError, unknown

PICTURE_MEASURES = ("area", "longest_diameter", "vertical_diameter", "horizontal_diameter")
VOLUME_MEASURES = (
    "volume",
    "longest_diameter",
    "left_right_diameter",
    "anterior_posterior_diameter",
    "superior_inferior_diameter",
)
_MEASURES = tuple(dict.fromkeys(PICTURE_MEASURES + VOLUME_MEASURES))
_KEYS = ("numerator", "denominator", "measure")
_SIZES = "|".join([*_MEASURES, "longest_in_slice_diameter"])
_TAKEN = re.compile(rf"mask|image|rater|structure|lesions|({_SIZES})_(px|mm|mm2|ml)|.*_(low|high)")
_EXAMPLE = 'cup_to_disc = { numerator = "cup", denominator = "disc", measure = "vertical_diameter" }'


@dataclass(frozen=True)
class Ratio:
    name: str
    numerator: str
    denominator: str
    measure: str


def parse_ratios(section: Mapping[str, object]) -> tuple[Ratio, ...]:
    ratios = []
    for name, entry in section.items():
        if not (isinstance(entry, Mapping) and set(entry) == set(_KEYS) and name.strip()):
            raise RatersegError(f"the ratio '{name}' is {entry!r}. Under [ratios], write it like `{_EXAMPLE}`.")
        ratio = Ratio(name.strip(), *(str(entry[key]).strip() for key in _KEYS))
        if _TAKEN.fullmatch(ratio.name):
            raise RatersegError(f"the ratio '{name}' is named like another column of the results. Rename it.")
        if ratio.measure not in _MEASURES:
            raise unknown(f"measure of the ratio '{name}':", ratio.measure, _MEASURES)
        ratios.append(ratio)
    return tuple(ratios)


def check_ratios(ratios: Iterable[Ratio], structures: Sequence[str], is_volumetric: bool) -> None:
    """Refuse a ratio that this data set cannot give."""
    measures, kind = (VOLUME_MEASURES, "volumes") if is_volumetric else (PICTURE_MEASURES, "pictures")
    for ratio in ratios:
        for structure in (ratio.numerator, ratio.denominator):
            if structure not in structures:
                raise unknown(f"structure in the ratio '{ratio.name}':", structure, structures)
        if ratio.measure not in measures:
            raise RatersegError(
                f"The ratio '{ratio.name}' is of {ratio.measure}, which {kind} do not have. "
                f"Choose from: {', '.join(measures)}."
            )
