"""Names of segments that hold their rater too, as `GTV_obsA` does."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from raterseg.core.errors import RatersegError
from raterseg.data.config import CONFIG_NAME
from raterseg.data.words import is_side, is_structure_like, token_spans

_PERSON = "(?:obs(?:erver)?|rater|reader|annotator|reviewer|expert|physician|radiologist|oncologist|resident|student)"
_GAP = r"[\s_.#-]"
_NUMBERED = rf"{_PERSON}(?:{_GAP}*\d+|[a-z]|{_GAP}+(?![lr](?![a-z]))[a-z])?"
_DOCTOR = rf"dr{_GAP}+[^\W_]+|(?-i:Dr[A-Z])[^\W_]*"
_FIELDS = {"{structure}": "(?P<structure>.+)", "{rater}": "(?P<rater>.+?)", "*": ".*"}
_ONLY_STRUCTURE = "foreground"


def split_name(name: str, pattern: str | None = None, raters: frozenset[str] = frozenset()) -> tuple[str, str | None]:
    """The structure and the rater. Without a pattern, a rater is one of `raters`, or has a word such as `reader`."""
    for form in _pattern_forms(pattern) if pattern else _usual_forms(raters):
        if match := form.fullmatch(name):
            parts = match.groupdict()
            return parts.get("structure", _ONLY_STRUCTURE).strip(), parts.get("rater", "").strip() or None
    return name, None


def likely_pattern(names: Iterable[str]) -> tuple[str, list[str]] | None:
    """A pattern by which several of a file's names would be one structure by several raters, and those names."""
    alike = defaultdict(list)
    for name in names:
        if len(spans := token_spans(name)) < 2:
            continue
        (_, head), (second, _), (_, before), (tail, _) = spans[0], spans[1], spans[-2], spans[-1]
        for pattern, structure, rater in (
            (f"{{structure}}{name[before:tail]}{{rater}}{name[spans[-1][1] :]}", name[:before], name[tail:]),
            (f"{{rater}}{name[head:second]}{{structure}}", name[second:], name[:head]),
        ):
            if is_structure_like(structure) and not (is_side(rater) or is_structure_like(rater)):
                alike[pattern, structure].append(name)
    return next(((pattern, found) for (pattern, _), found in alike.items() if len(found) > 1), None)


@lru_cache(1)
def _pattern_forms(pattern: str) -> list[re.Pattern[str]]:
    parts = re.split(r"(\{.*?\}|\*)", pattern)
    fields = [part for part in parts[1::2] if part != "*"]
    if not fields or len(fields) != len(set(fields) & set(_FIELDS)):
        raise RatersegError(
            f"segment_names in {CONFIG_NAME} is '{pattern}'. Write it with {{structure}} and {{rater}}, each at most "
            'once, as in "{structure}_{rater}".'
        )
    return [re.compile("".join(_FIELDS.get(part) or re.escape(part) for part in parts), re.IGNORECASE)]


@lru_cache(1)
def _usual_forms(raters: frozenset[str]) -> list[re.Pattern[str]]:
    # `GTV_2` and `Lung_L` are structures, even if a rater is called 2 or L.
    known = (rater for rater in raters if not (rater.isdecimal() or is_side(rater) or is_structure_like(rater)))
    rater = "|".join([*map(re.escape, sorted(known, key=len, reverse=True)), _NUMBERED, _DOCTOR])
    forms = (
        rf"(?P<rater>{_PERSON}(?:{_GAP}*\d+|{_GAP}*[a-z])?)",
        rf"(?P<structure>.+?)[\s_.(\[-]+(?P<rater>{rater})[)\]]?",
        rf"(?P<rater>{rater})[\s_.:-]+(?P<structure>.+)",
    )
    return [re.compile(form, re.IGNORECASE) for form in forms]
