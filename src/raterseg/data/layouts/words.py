"""What the words in a path say about a file."""

import re
from collections.abc import Iterable

from raterseg.data.manifest import split_name
from raterseg.io.names import folded

IMAGE_WORDS = frozenset(
    {"image", "images", "img", "imgs", "raw", "photo", "photos", "orig", "original", "originals", "scan", "scans"}
)
MASK_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "seg", "segs", "segmentation", "segmentations", "gt", "groundtruth", "truth"}
    | {"annotation", "annotations", "contour", "contours", "lesion", "manual"}
)
RATER_WORDS = frozenset({"rater", "annotator", "reader", "observer", "expert"})
PLAIN_WORDS = IMAGE_WORDS | MASK_WORDS
_GLUED = re.compile(rf"({'|'.join(PLAIN_WORDS)})(\d+)", re.IGNORECASE)
_PATIENT = re.compile(r"(patient|pat|pt|p|subject|subj|sub|case)[\W_]*\d+", re.IGNORECASE)
_PATIENT_FIRST = re.compile(r"(patient|pat|subject|subj|sub)[\W_]*\d+(?=[\W_]\w)", re.IGNORECASE)


def token_spans(name: str) -> list[tuple[int, int]]:
    """Where the parts of a name are: between separators, and on both sides of the join in `img001`."""
    spans = []
    for match in re.finditer(r"[^\s_\-.,()\[\]]+", name):
        middle = match.start() + glued.end(1) if (glued := _GLUED.fullmatch(match[0])) else None
        spans += [(match.start(), middle), (middle, match.end())] if middle else [match.span()]
    return spans


def tokens(name: str) -> tuple[str, ...]:
    return tuple(folded(name[start:end]) for start, end in token_spans(name))


def words(name: str) -> set[str]:
    """The runs of letters, with `RawImages` as two."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def split_in(names: Iterable[str]) -> str | None:
    """The one split that these folder names speak of."""
    found = {split for name in names for word in words(name) if (split := split_name(word))}
    return found.pop() if len(found) == 1 else None


def patient_in(folders: Iterable[str], name: str) -> str | None:
    """A folder such as `patient7`, or the beginning of a name such as `subject7_slice2`."""
    beginning = _PATIENT_FIRST.match(name)
    return next(filter(_PATIENT.fullmatch, folders), beginning[0] if beginning else None)
