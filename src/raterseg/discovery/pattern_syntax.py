"""The syntax of `--pattern 'labels/{rater}/{case}.png'`."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache

from raterseg.core.errors import RatersegError, some
from raterseg.data.manifest import column_name

Fields = dict[str, str]
_ELEMENT = re.compile(r"(\{[^{}]*\}|\*\*/|\*)")
_KNOWN = ("case", "rater", "structure", "split", "group", "piece")


class Pattern:
    """`{name}` and `*` stand for any text within one part of a path, `{name=a|b}` for these, and `**/` for folders."""

    def __init__(self, text: str) -> None:
        self.text = text
        clean = unicodedata.normalize("NFC", text.strip()).replace("\\", "/").removeprefix("./").rstrip("/")
        self._elements = [element for element in _ELEMENT.split(clean) if element]
        self.fields = {_field(element) for element in self._elements if element.startswith("{")}
        self.named_folders = [part for part in clean.split("/")[:-1] if not _ELEMENT.search(part)]
        if "case" not in self.fields:
            raise RatersegError(f"The pattern '{text}' lacks {{case}}. Put it where the path names the image.")
        for name in self.fields - set(_KNOWN):
            if name in ("", "image", "mask") or get_close_matches(name, _KNOWN, cutoff=0.79):
                raise RatersegError(
                    f"The pattern '{text}' has {{{name}}}. Use {some(_KNOWN, 6)} or an attribute's name."
                )

    def readings(self, path: str) -> list[Fields]:
        """Each way in which the path fits."""
        return list(_fit(self._elements, unicodedata.normalize("NFC", path), {}))


@cache
def _field(element: str) -> str:
    return column_name(element[1:-1].partition("=")[0])


def _fit(elements: list[str], text: str, fields: Fields) -> Iterator[Fields]:
    if not elements:
        yield from [] if text else [fields]
        return
    element, rest = elements[0], elements[1:]
    within = len(text.partition("/")[0])
    if element == "**/":
        for start in (0, *(match.end() for match in re.finditer("/", text))):
            yield from _fit(rest, text[start:], fields)
    elif element == "*":
        for end in range(within + 1):
            yield from _fit(rest, text[end:], fields)
    elif element.startswith("{") and _field(element) not in fields:
        name, allowed = _field(element), element[1:-1].partition("=")[2].lower()
        for end in range(1, within + 1):
            if not allowed or text[:end].lower() in allowed.split("|"):
                yield from _fit(rest, text[end:], {**fields, name: text[:end]})
    else:
        literal = fields[_field(element)] if element.startswith("{") else element
        if text[: len(literal)].lower() == literal.lower():
            yield from _fit(rest, text[len(literal) :], fields)
