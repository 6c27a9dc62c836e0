"""What the masks of a few images show: which are of one thing, which are apart, and which are nobody's drawing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from itertools import combinations
from math import log, prod
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from raterseg.core.arrays import Array, border_values
from raterseg.core.crops import Crop, box_around
from raterseg.core.grids import Grid
from raterseg.core.sources import PICTURE_SUFFIXES, VOLUME_SUFFIXES, UnreadableError
from raterseg.discovery.folders.roles import FEW_VALUES, is_slicer
from raterseg.io.on_grid import OnGrid, common_grid, is_volume
from raterseg.io.pictures.labels import distinct, read_labels, to_rgb

Name = tuple[str, ...]
"""The parts of a mask's path that tell it from the other masks of its image."""
CLEARLY = 0.15
"""By this much in kappa, one pairing of masks is better than another."""
_MOST_FILES = 40
"""Of one image."""
_MOST_PIXELS = 1 << 18
_TOUCHING, _HELD, _UNEQUAL, _LEAST_KAPPA = 0.02, 0.9, -log(0.55), 0.25
_UNEXPLAINED, _FEWEST_EXPLAINED = 0.02, 20


class Relation(Enum):
    ALIKE = "overlap as raters' do"
    NESTED = "lie one inside the other"
    APART = "do not overlap"
    UNCLEAR = "hardly overlap"


@dataclass(frozen=True, eq=False)
class Drawn:
    labels: Crop
    inside: Crop
    area: int
    values: int
    """Besides the background."""

    @classmethod
    def of(cls, labels: Crop) -> "Drawn":
        inside = Crop(labels.values != 0, labels.box, labels.shape)
        values = len(set(distinct(labels.values)) - {0})
        return cls(labels, inside, int(np.count_nonzero(inside.values)), values)

    @property
    def share(self) -> float:
        return self.area / prod(self.labels.shape)


class Overlap(NamedTuple):
    kappa: float
    """Cohen's, which is the Dice of small masks and nothing for large ones that meet by chance."""
    held: float
    """The share of the smaller mask that is in the larger."""
    log_ratio: float
    """Of their areas, or for volumes of their sections, so that a margin counts alike in both."""


def overlap(first: Drawn, second: Drawn) -> Overlap | None:
    """None if they cannot be compared, as when one is empty or all of the image is labelled."""
    if first.labels.shape != second.labels.shape or not (0 < first.share < 0.95 and 0 < second.share < 0.95):
        return None
    shared, by_chance = first.inside.overlap(second.inside), first.share * second.area
    kappa = (shared - by_chance) / ((first.area + second.area) / 2 - by_chance)
    dimensions = max(sum(side > 1 for side in first.labels.shape), 2)
    return Overlap(kappa, shared / min(first.area, second.area), log(first.area / second.area) * 2 / dimensions)


def relation(overlaps: Sequence[Overlap]) -> Relation:
    kappa, held, log_ratio = map(fmean, zip(*overlaps, strict=True))
    if held < _TOUCHING:
        return Relation.APART
    if held > _HELD and abs(log_ratio) > _UNEQUAL:
        return Relation.NESTED
    return Relation.ALIKE if kappa >= _LEAST_KAPPA else Relation.UNCLEAR


class Samples:
    """Opens each mask file at most once."""

    def __init__(self, paint: Callable[[Path], Array | None] | None = None) -> None:
        """`paint` gives the pixels of files that hold outlines."""
        self._read, self._paint = cache(_read), paint and cache(paint)

    def of_image(self, files: Sequence[Path]) -> dict[Path, Drawn]:
        if self._paint:
            painted = {path: mask for path in files[:_MOST_FILES] if (mask := self._paint(path)) is not None}
            return {path: Drawn.of(Crop.of(mask.view(np.uint8)).tight()) for path, mask in painted.items()}
        plain = [path for path in files if path.name.lower().endswith(PICTURE_SUFFIXES + VOLUME_SUFFIXES)]
        plain = [path for path in plain if not is_slicer(path)][:_MOST_FILES]
        try:
            grid = common_grid(plain) if plain and is_volume(plain[0], is_image=True) else None
        except UnreadableError:
            return {}
        return {path: drawn for path in plain if (drawn := self._read(path, grid))}


def _read(path: Path, grid: Grid | None) -> Drawn | None:
    try:
        image = read_labels(OnGrid(path, grid) if grid else path)
    except UnreadableError:  # reported with the other files
        return None
    labels = image.labels
    if not grid and (image.lossy or (labels.max() == image.white and len(distinct(labels)) > FEW_VALUES)):
        labels = (to_rgb(labels).max(axis=-1) > image.white / 2).view(np.uint8)
    border = border_values(labels)
    if border[0] and np.mean(border == border[0]) > _HELD and np.any(labels != border[0]):
        labels = labels ^ border[0]  # dark objects on white
    return Drawn.of(Crop.of(labels).tight())


class Evidence:
    """From as many images as it takes to compare each name `times` over."""

    def __init__(self, samples: Samples, images: Iterable[Mapping[Path, Name]], times: int) -> None:
        self.images: list[dict[Name, Drawn]] = []
        self.overlaps: dict[tuple[Name, Name], list[Overlap]] = defaultdict(list)
        """A name is paired with itself where an image has several files of it."""
        self.compared = 0
        """The images on which two masks could be compared."""
        seen: Counter[Name] = Counter()
        for files in _spread([files for files in images if len(files) > 1]):
            if len(self.images) < 2 * times + 6 and any(seen[name] < times for name in files.values()):
                seen.update(self._add(files, samples.of_image(list(files))))
        self.relations = {pair: relation(found) for pair, found in self.overlaps.items()}

    def _add(self, names: Mapping[Path, Name], masks: Mapping[Path, Drawn]) -> set[Name]:
        files = defaultdict(list)
        for path, drawn in masks.items():
            files[names[path]].append(drawn)
        wholes = {name: found[0] if len(found) == 1 else _union(found) for name, found in sorted(files.items())}
        pairs = [((name, name), both) for name, found in files.items() for both in combinations(found, 2)]
        pairs += [((one, other), (wholes[one], wholes[other])) for one, other in combinations(wholes, 2)]
        found = [(pair, result) for pair, both in pairs if (result := overlap(*both))]
        for pair, result in found:
            self.overlaps[pair].append(result)
        self.images.append(wholes)
        self.compared += bool(found)
        return {name for pair, _ in found for name in pair}

    @property
    def take_turns(self) -> bool:
        """Whether, wherever one name marks anything, all others are empty."""
        marked = [[name for name, drawn in masks.items() if drawn.area] for masks in self.images if len(masks) > 1]
        return max(map(len, marked), default=0) == 1 and len(set(map(tuple, filter(None, marked)))) > 1

    def kappa(self, pairs: Iterable[tuple[Name, Name]]) -> float:
        return fmean([found.kappa for pair in pairs for found in self.overlaps[pair]] or [0])

    def values(self, name: Name) -> int:
        return max((masks[name].values for masks in self.images if name in masks), default=0)

    def alike(self, names: Collection[Name]) -> list[set[Name]]:
        """Those that are of one thing, the largest set first. Two raters may be alike only through a third."""
        groups = {name: {name} for name in names}
        for (one, other), found in self.relations.items():
            if found is Relation.ALIKE and one in groups and other in groups:
                groups |= dict.fromkeys(joined := groups[one] | groups[other], joined)
        return sorted({min(group): group for group in groups.values()}.values(), key=len, reverse=True)

    def is_field_of_view(self, name: Name) -> bool:
        """It is much the same large area on every image, and holds the other masks, which are far smaller."""
        images = [masks for masks in self.images if name in masks]
        others = [(masks[name], drawn) for masks in images for other, drawn in masks.items() if other != name]
        return (
            bool(others)
            and is_fixed_area([masks[name] for masks in images])
            and all(
                drawn.area < 0.7 * field.area and drawn.labels.shape == field.labels.shape for field, drawn in others
            )
            and sum(field.inside.overlap(drawn.inside) - _HELD * drawn.area for field, drawn in others) >= 0
        )

    def origin(self, name: Name, others: Collection[Name]) -> str | None:
        """How it follows from the others, if it does: as their `fusion`, a `copy` of one, or both (`majority`)."""
        unexplained, differences, outvoted = 0, Counter[Name](), 0
        for masks in self.images:
            known = [other for other in masks if other in others and name in masks and _fit(masks[other], masks[name])]
            if not known:
                continue
            rows, counts = _combinations([masks[each].labels for each in (name, *known)])
            unexplained += _unexplained(rows[0], rows[1:], counts)
            differences.update({other: _unexplained(rows[0], rows[[at]], counts) for at, other in enumerate(known, 1)})
            outvoted += counts[(rows[0] > 0) != (2 * (rows[1:] > 0).sum(axis=0) > len(known))].sum()
        if not differences or not self.values(name):
            return None
        if not (nearest := min(differences.values())):
            return "majority" if len(differences) > 2 and not outvoted and max(differences.values()) else "copy"
        return "fusion" if nearest >= _FEWEST_EXPLAINED and unexplained <= _UNEXPLAINED * nearest else None


def is_fixed_area(masks: Sequence[Drawn]) -> bool:
    """Whether these masks of different images all cover the same large part of them."""
    if not all(drawn.share > 0.45 and drawn.values == 1 for drawn in masks):
        return False
    wholes = [drawn.inside.whole() for drawn in masks]
    small = [whole[np.ix_(*(np.linspace(0, side - 1, 24).astype(int) for side in whole.shape))] for whole in wholes]
    return all(each.shape == small[0].shape and np.mean(each == small[0]) > _HELD for each in small)


def _spread(images: list[Mapping[Path, Name]]) -> list[Mapping[Path, Name]]:
    """Those with the most names first, and among them not neighbours, which are often slices of one case."""
    order = sorted(range(len(images)), key=lambda at: (-len(set(images[at].values())), at * 0.618 % 1))
    return [images[at] for at in order]


def _fit(first: Drawn, second: Drawn) -> bool:
    return first.labels.shape == second.labels.shape


def _union(masks: Sequence[Drawn]) -> Drawn:
    crops = [drawn.inside for drawn in masks if _fit(drawn, masks[0])]
    box = box_around(crops, crops[0].shape)
    return Drawn.of(Crop(np.any([crop.within(box) for crop in crops], axis=0).view(np.uint8), box, crops[0].shape))


def _combinations(masks: Sequence[Crop]) -> tuple[Array, Array]:
    """The distinct combinations of labels `[masks, n]`, and the pixels of each. The background counts for many."""
    box = box_around(masks, masks[0].shape)
    step = prod(span.stop - span.start for span in box) // _MOST_PIXELS | 1
    rows = np.array([crop.within(box).ravel()[::step] for crop in masks])
    rows = rows[:, rows.any(axis=0)]
    _, firsts, counts = np.unique(_keys(rows), return_index=True, return_counts=True)
    return np.pad(rows[:, firsts], [(0, 0), (0, 1)]), np.append(counts, 2 * _MOST_PIXELS)


def _keys(rows: Array) -> Array:
    """One number for each column, which is equal only for equal columns, but for a chance of one in 2⁶⁴."""
    return np.random.default_rng(0).integers(1 << 63, size=len(rows), dtype=np.uint64) @ rows.astype(np.uint64)


def _unexplained(labels: Array, others: Array, counts: Array) -> int:
    """The pixels that the best function of the others' labels gets wrong."""
    _, firsts, places = np.unique(_keys(np.vstack([others, labels])), return_index=True, return_inverse=True)
    _, groups = np.unique(_keys(others[:, firsts]), return_inverse=True)
    best = np.zeros(len(firsts))
    np.maximum.at(best, groups, np.bincount(places, counts))
    return int(counts.sum() - best.sum())
