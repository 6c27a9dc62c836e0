"""Finding, in a mask's path, the name of its image."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, takewhile
from pathlib import Path
from typing import NamedTuple

from raterseg.core.names import folded
from raterseg.core.sources import split_suffix
from raterseg.data.manifest import split_name
from raterseg.data.words import PLAIN_WORDS, are_apart, is_filler, token_spans, tokens
from raterseg.io.listing import Listing
from raterseg.io.tools.exports import EXPORT_SUFFIXES

Name = tuple[str, ...]
RUN = re.compile(r"\d+|[^\W\d_]+")
_LONGEST_END = 5
"""In runs of letters or digits."""
_SERIES = re.compile(r"(\.tiff?) - [^/]*$", re.IGNORECASE)
"""QuPath calls an image after its file and its series in that file."""


class Match(NamedTuple):
    """The tokens `start` to `end` of one part of a mask's path name an image."""

    images: tuple[Path, ...]
    part: int
    """From the end: -1 is the file's name."""
    start: int
    end: int
    length: int
    is_exact: bool
    span: tuple[int, int]
    """Of those tokens, in the text of the part."""

    @property
    def strength(self) -> tuple[bool, int, bool]:
        return self.is_exact, self.end - self.start, self.end - self.start == self.length

    @property
    def spot(self) -> tuple[int, bool, bool]:
        return self.part, self.start == 0, self.end == self.length


def path_parts(listing: Listing, path: Path) -> list[str]:
    """Without the suffix. An export may have its image's too, as `slide.tif.geojson` has."""
    text = listing.relative(path)
    if text.lower().endswith(EXPORT_SUFFIXES):
        text = _SERIES.sub(r"\1", text.rpartition(".")[0])
    return split_suffix(text)[0].split("/")


class ImageIndex:
    """An image is known by the last part of its path that tells it from others, and the folders above that.

    `by_stem`, it is known by what is left of that without the ends that recur, as `21_training` is by `21`.
    """

    def __init__(self, listing: Listing, images: Sequence[Path], by_stem: bool = False) -> None:
        self._by_stem = by_stem
        parts = {image: path_parts(listing, image) for image in images}
        self._above = {image: tuple(names[:-1]) for image, names in parts.items()}
        common = set.intersection(*(set(map(tokens, names)) for names in parts.values())) if len(images) > 1 else set()
        telling = {
            image: [part for part in names if tokens(part) not in common and not is_filler(part)]
            for image, names in parts.items()
        }
        self.folders = {image: names[:-1] for image, names in telling.items()}
        self._contexts = {image: frozenset(map(_folder_key, names[:-1])) for image, names in telling.items()}
        self._all_contexts = frozenset().union(*self._contexts.values())
        image_names = {image: tokens(names[-1]) for image, names in telling.items() if names}
        self._exact: dict[Name, dict[frozenset[Name], list[Path]]] = defaultdict(lambda: defaultdict(list))
        self._short: dict[Name, dict[frozenset[Name], list[Path]]] = defaultdict(lambda: defaultdict(list))
        head, tail = (_shared_length({name[::way] for name in image_names.values()}) for way in (1, -1))
        for stem, image in _stems(image_names) if by_stem else ():
            self._short[stem][self._contexts[image]].append(image)
        for image, name in () if by_stem else image_names.items():
            self._exact[name][self._contexts[image]].append(image)
            shortened = (name, _without_plain_ends(name), name[head : len(name) - tail], name[: len(name) - tail])
            for short in set(map(loosely, shortened)) - {()}:
                self._short[short][self._contexts[image]].append(image)

    def matches(self, parts: Sequence[str]) -> list[Match]:
        """The strongest of the places where this path names an image."""
        found = list(self._all_matches(parts))
        strongest = max((match.strength for match in found), default=None)
        best = (match for match in found if match.strength == strongest)
        return [match._replace(images=images) for match in best if (images := self._near(match.images, parts[:-1]))]

    def in_file_name(self, parts: Sequence[str], images: tuple[Path, ...]) -> Match | None:
        """Where the last part of the path begins or ends with the name of these images, too."""
        found = (match for match in self._all_matches(parts) if match.part == -1 and match.images == images)
        return max((match for match in found if any(match.spot[1:])), key=lambda match: match.strength, default=None)

    def named(self, case: str, folders: Sequence[str]) -> tuple[Path, ...]:
        """The images that go by this name, for a file in these folders."""
        name, context = tokens(case), self._context(folders)
        found = (images for key in (name, _without_plain_ends(name)) for _, images in self._look_up(key, context))
        return self._near(next(found, ()), folders)

    def is_folder_of(self, image: Path, folder: str) -> bool:
        return _folder_key(folder) in self._contexts[image]

    def _near(self, images: tuple[Path, ...], folders: Sequence[str]) -> tuple[Path, ...]:
        """For a patient or a split whose images are all missing, which is why `_look_up` does not know its folder."""
        return tuple(image for image in images if not are_apart(tuple(folders), self._above[image]))

    def _context(self, folders: Iterable[str]) -> frozenset[Name]:
        return self._all_contexts.intersection(map(_folder_key, folders))

    def _all_matches(self, parts: Sequence[str]) -> Iterator[Match]:
        for part in range(-len(parts), 0):
            text, context = parts[part], self._context(parts[:part])
            spans = [run.span() for run in RUN.finditer(text)] if self._by_stem else token_spans(text)
            found = tuple(folded(text[start:end]) for start, end in spans) if self._by_stem else tokens(text)
            for start, end in combinations(range(len(found) + 1), 2):
                for is_exact, images in self._look_up(found[start:end], context):
                    yield Match(images, part, start, end, len(found), is_exact, (spans[start][0], spans[end - 1][1]))

    def _look_up(self, name: Name, context: frozenset[Name]) -> Iterator[tuple[bool, tuple[Path, ...]]]:
        """Exactly, then loosely. A mask in one patient's or split's folder never goes with an image in another's."""
        for is_exact, known in ((True, self._exact.get(name)), (False, self._short.get(loosely(name)))):
            if known and context in known:
                yield is_exact, tuple(dict.fromkeys(known[context]))
            elif known and (found := [image for key, images in known.items() if context <= key for image in images]):
                yield is_exact, tuple(dict.fromkeys(found))


def loosely(name: Name) -> Name:
    """Equal for `case_007` and `Case7`."""
    return tuple(run.lstrip("0") or "0" for token in name for run in re.findall(r"\d+|\D+", token))


def _stems(names: dict[Path, Name]) -> Iterator[tuple[Name, Path]]:
    """The digits of `t1` and `t2` in each patient's folder are no stems: they are few, and the same everywhere."""
    by_ends = defaultdict(list)
    for image, name in names.items():
        runs = loosely(name)
        for start in range(min(len(runs), _LONGEST_END)):
            for end in range(max(len(runs) - _LONGEST_END, start + 1), len(runs) + 1):
                by_ends[runs[:start], runs[end:]].append((runs[start:end], image))
    for found in by_ends.values():
        if (stems := len({stem for stem, _ in found})) > 2 or stems == len(found) == 2:
            yield from found


def _shared_length(names: set[Name]) -> int:
    """How many tokens all these names begin with, if there are several."""
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))) * (len(names) > 1)


def _folder_key(folder: str) -> Name:
    """Equal for `train_images` and `Training_masks`."""
    return tuple(split_name(token) or token for token in tokens(folder) if token not in PLAIN_WORDS)


def _without_plain_ends(name: Name) -> Name:
    telling = [index for index, token in enumerate(name) if token not in PLAIN_WORDS and not split_name(token)]
    return name[telling[0] : telling[-1] + 1] if telling else name
