"""Where one rater's class lies on another class of a peer's, and where it does so as a rule."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from raterseg.data.config import DatasetConfig
from raterseg.data.masks.survey import Surveyed
from raterseg.data.meaning.matches import Match, Region
from raterseg.io.pictures.labels import label_text

_LIKELY_DICE = 0.3
_LEAST_ODDS = 2
"""How many times more often than anything else a class must meet one other, for that to be a rule."""

Class = int | str
"""A label of the data set, or the name of a structure that has its own files."""


class Crossing(NamedTuple):
    """On one image, a class that does not meet its equal in the peer's mask."""

    region: Region
    peer: Region
    mine: Class
    theirs: Class
    dice: float
    is_swap: bool
    """Whether the rater's own `theirs` is crossed too."""
    is_mutual: bool


class Rule(NamedTuple):
    example: Crossing
    images: int
    dice: float


class Crossings:
    def __init__(
        self, masks: Surveyed, matches: Sequence[list[Match]], names: Mapping[int, str], config: DatasetConfig
    ) -> None:
        """`matches` has a list for each image, and `names` are those that the files give their labels."""
        self.names, self.config, self._masks = names, config, dict(masks)
        self._is_binary = len(names) < 2 and all(facts.on_off for row, facts in masks if not row.structure)
        self._is_binary |= bool(config.invert)
        # Values that [structures] puts in the same structures are one class.
        holders = {label: [label in each for each in config.structures.values()] for label in config.declared_labels}
        self._same = {label: min(x for x in holders if holders[x] == held) for label, held in holders.items()}
        self.drawn: dict[str | None, dict[Class, set[object]]] = defaultdict(dict)
        """For each rater and class, the images on which it is marked."""
        for row, facts in masks:
            classes: list[Class | None] = [row.structure] * (facts.lossy or any(facts.classes))
            for drawn in filter(None, classes if row.structure else map(self._label, facts.classes)):
                self.drawn[row.rater].setdefault(drawn, set()).add(row.case_key)
        self.each = [crossing for image in matches for crossing in self._on_image(image)]
        self.rules = list(self._rules())

    def labels(self, rater: str | None) -> set[int]:
        return {label for label in self.drawn.get(rater, ()) if isinstance(label, int)}

    def text(self, drawn: Class) -> str:
        return drawn if isinstance(drawn, str) else self.names.get(drawn) or str(label_text(drawn))

    def _label(self, label: int) -> int | None:
        return None if self._is_binary or label in self.config.background else self._same.get(label, label)

    def _class(self, region: Region) -> Class | None:
        if not (facts := self._masks.get(region.row)) or (facts.reading.numbered and region.label):
            return None
        if region.label is None:
            return region.row.structure
        return self._label(facts.reading.values.get(region.label, region.label))

    def _on_image(self, matches: list[Match]) -> Iterator[Crossing]:
        met: dict[tuple[object, object, Class], dict[Class, Match]] = defaultdict(dict)
        for first, second, dice in sorted(matches, key=lambda match: match.dice):
            for one, other in ((first, second), (second, first)):
                mine, theirs = self._class(one), self._class(other)
                if mine and theirs and type(mine) is type(theirs) and one.owner != other.owner:
                    met[one.owner, other.owner, mine][theirs] = Match(one, other, dice)
        best = {key: max(found, key=lambda name: found[name].dice) for key, found in met.items() if key[2] not in found}
        best = {key: theirs for key, theirs in best.items() if met[key][theirs].dice >= _LIKELY_DICE}
        for (owner, peer, mine), theirs in best.items():
            one, other, dice = met[owner, peer, mine][theirs]
            is_swap, is_mutual = (owner, peer, theirs) in best, best.get((peer, owner, theirs)) == mine
            yield Crossing(one, other, mine, theirs, dice, is_swap, is_mutual)

    def _rules(self) -> Iterator[Rule]:
        crossed: dict[tuple[str | None, str | None, Class], dict[object, Crossing]] = defaultdict(dict)
        for each in self.each:
            crossed[each.region.row.rater, each.peer.row.rater, each.mine][each.region.row.case_key] = each
        for (rater, peer, mine), images in crossed.items():
            [(theirs, count)] = Counter(each.theirs for each in images.values()).most_common(1)
            both = (self.drawn[rater].get(x, set()) & self.drawn[peer].get(x, set()) for x in (mine, theirs))
            agreed = set().union(*both).difference(images, crossed.get((peer, rater, theirs), ()))
            if count > _LEAST_ODDS * (len(agreed) + len(images) - count):
                usual = [each for each in images.values() if each.theirs == theirs]
                yield Rule(usual[0], count, fmean(each.dice for each in usual))
