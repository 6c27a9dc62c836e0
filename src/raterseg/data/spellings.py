"""Several spellings of one structure's name."""

import re
from collections.abc import Mapping, Sequence

from raterseg.io.names import folded


def spelt_as(spelling: str, spellings: Mapping[str, Sequence[str]]) -> str:
    """The structure that a name stands for, whatever its case. A name that is written out beats one with a `*`."""
    text = folded(spelling).strip()
    for name, others in spellings.items():
        if text in map(folded, (name, *others)):
            return name
    fitting = (
        name
        for name, others in spellings.items()
        if any(re.fullmatch(".*".join(map(re.escape, folded(other).split("*"))), text) for other in others)
    )
    return next(fitting, spelling)
