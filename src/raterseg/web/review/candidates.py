"""The contours that can be shown, edited and accepted on one image, by the keys that the page knows them by."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError
from raterseg.data.cases import rater_indices
from raterseg.data.decisions.identity import same_structures
from raterseg.data.decisions.verdicts import Origin, Verdict, find_excluded
from raterseg.data.masks.settled import SettledMasks, masks_file
from raterseg.fusion.merging import fused_masks, fused_objects
from raterseg.fusion.rules import DEFAULT_METHOD
from raterseg.web.editor.drafts import Draft, Drafts, Masks
from raterseg.web.editor.objects import parted
from raterseg.web.guard import NotFoundError
from raterseg.web.review.choices import Store
from raterseg.web.review.images import Images
from raterseg.web.review.raters import Opinion, opinions
from raterseg.web.viewer.outlines import SvgOutline, outline
from raterseg.web.viewer.planes import Plane, reduced

DRAFT, SAVED, BLANK = "draft", "saved", "blank"
FUSIONS = (DEFAULT_METHOD, "majority", "staple", "union", "intersection")
_OUTPUT = re.compile(r"output-(\d{1,6})(?:~(-?\d(?:\.\d{1,2})?))?")
"""With the looseness, if there is any."""


class Candidate:
    """Its masks are worked out when they are first needed."""

    def __init__(self, load: Callable[[], Masks], *origins: Origin, edited: bool = False, exact: bool = False) -> None:
        self._load, self.origins, self.edited, self._exact = load, origins, edited, exact
        self.sketch: Callable[[], Mask] | None = None
        """A quicker way to `[K, h, w]`, to show a large picture's."""
        self._outlines: dict[tuple[int, int], dict[int, SvgOutline]] = {}

    @cached_property
    def masks(self) -> Masks:
        return self._load()

    def outlines(self, plane: Plane, index: int) -> dict[int, SvgOutline]:
        if (plane.number, index) not in self._outlines:
            cuts = (
                enumerate(self.sketch()) if self.sketch else ((k, plane.cut(m, index)) for k, m in self.masks.items())
            )
            traced = {structure: outline(mask, plane, self._exact) for structure, mask in cuts}
            self._outlines[plane.number, index] = {structure: found for structure, found in traced.items() if found}
        return self._outlines[plane.number, index]


class Candidates:
    def __init__(self, images: Images, index: int, store: Store, drafts: Drafts) -> None:
        self.images, self.index, self.opened, self._store = images, index, images.open(index), store
        self.name, self._drafts, self._changing, choices = images.names[index], drafts, store.changing, store.choices
        self.names, self.shape = images.structures.names, self.opened.image.grid.shape
        self.verdict, exclusions = choices.verdicts.get(self.name), choices.exclusions.get(self.name, ())
        self.accepted = self.verdict if self.verdict and images.is_current(self.verdict, self.opened) else None
        self.is_waiting = self.name in choices.unaccepted
        case = images.case(index) if images.data and images.pairs else None
        self.case = case if case and case.shape == self.shape else None
        self.opinions = opinions(self.case) if self.case else []
        self.excluded = find_excluded(images.data, self.case, exclusions) if images.data and self.case else {}

    def refreshed(self) -> "Candidates":
        """After a decision."""
        return type(self)(self.images, self.index, self._store, self._drafts)

    @property
    def start(self) -> str:
        """The contour to draw on, where there is neither a model nor a rater's."""
        return BLANK

    def further_sources(self) -> Iterator[dict[str, Any]]:
        return iter(())

    def remarks(self) -> Iterator[dict[str, Any]]:
        return iter(())

    def doubts(self, key: str) -> list[str]:
        """What to ask about before this contour is accepted."""
        return []

    @property
    def draft(self) -> Draft:
        with self._changing:
            return self._drafts.open(self.name, self.opened.pixels, self.opened.image.grid)

    @property
    def counted(self) -> list[int]:
        """The opinions that are not wholly excluded."""
        return [number for number, opinion in enumerate(self.opinions) if set(opinion.masks) - set(self.excluded)]

    @property
    def fusions(self) -> tuple[str, ...]:
        """Those on offer, the usual one first. Where no vote can be tied, the default one is the majority."""
        if not self.case or len(self.counted) < 2:
            return ()
        masks = [mask for index, mask in enumerate(self.case.annotations) if index not in self.excluded]
        voters = (rater_indices([mask for mask in masks if mask.covers(theirs)]) for theirs in self.images.pairs)
        can_tie = any(len(votes) % 2 == 0 or len(set(votes)) < len(votes) for votes in voters if votes)
        return FUSIONS if can_tie else FUSIONS[1:]

    def get(self, key: str) -> Candidate:
        kind, _, name = key.partition("-")
        if key == DRAFT:
            return self._draft()
        state = tuple(sorted(self.excluded)) if kind == "fusion" else self.accepted if key == SAVED else None
        return self.opened.remember((key, state), lambda: self._make(key, kind, name))

    def _make(self, key: str, kind: str, name: str) -> Candidate:
        if (output := _OUTPUT.fullmatch(key)) and self.images.model and int(output[1]) < len(self.images.model.names):
            return self._output(int(output[1]), float(output[2] or 0))
        if kind == "rater" and name in map(str, range(len(self.opinions))):
            opinion = self.opinions[int(name)]
            return Candidate(lambda: self._drawn(opinion), Origin("rater", opinion.label))
        if kind == "fusion" and name in FUSIONS and self.fusions:
            return Candidate(lambda: self._fused(name, self.excluded), Origin("fusion", name))
        if key == SAVED and (verdict := self.accepted) and verdict.masks:
            return Candidate(
                lambda: self._saved(verdict), *verdict.origins, edited=verdict.edited, exact=verdict.edited
            )
        if key == BLANK:
            nothing = Crop(np.zeros((0,) * len(self.shape), bool), (slice(0, 0),) * len(self.shape), self.shape)
            return Candidate(lambda: dict.fromkeys(range(len(self.names)), nothing), Origin("blank", "nothing"))
        raise NotFoundError("There is no such contour on this image. Reload the page.")

    def _draft(self) -> Candidate:
        with self._changing:
            draft = self.draft
            masks, last, revision = draft.masks, draft.last, draft.revision
        if not last:
            raise NotFoundError("This image has no edits. Reload the page.")
        self.opened.forget((DRAFT, revision - 1), (DRAFT, revision - 2))
        candidate = Candidate(lambda: masks, *last.origins, edited=last.edited, exact=True)
        return self.opened.remember((DRAFT, revision), lambda: candidate)

    def _output(self, number: int, looseness: float) -> Candidate:
        assert self.images.model
        opened, name = self.opened, self.images.model.names[number]
        about = f", {'loosened' if looseness > 0 else 'tightened'} by {abs(looseness):g}" if looseness else ""
        candidate = Candidate(
            lambda: {k: Crop.of(mask).tight() for k, mask in enumerate(opened.predicted.masks(number, looseness))},
            Origin("model", name + about),
        )
        if len(self.shape) == 2 and (small := reduced(self.shape)) != self.shape:
            candidate.sketch = lambda: opened.predicted.preview(small, 0).masks(number, looseness)
        return candidate

    def _drawn(self, opinion: Opinion) -> Masks:
        data, case = self.images.data, self.case
        assert data
        assert case
        return {
            ours: _apart(data.reader.objects(mask, theirs, case.shape))
            if data.instances
            else Crop.of(data.read_mask(case, mask, theirs)).tight()
            for mask in (case.annotations[index] for index in opinion.masks)
            for theirs, ours in self.images.pairs.items()
            if mask.covers(theirs)
        }

    def _fused(self, method: str, excluded: Collection[int]) -> Masks:
        assert self.images.data
        assert self.case
        data = self.images.data.with_cases([self.case]).without(self.case.annotations[index] for index in excluded)
        if data.instances:
            fused = {k: _apart(objects) for k, objects in fused_objects(data, data.cases[0], method).items()}
        else:
            fused = fused_masks(data, data.cases[0], method)
        return {ours: fused[theirs].tight() for theirs, ours in self.images.pairs.items() if theirs in fused}

    def _saved(self, verdict: Verdict) -> Masks:
        return read_accepted(self._store, verdict, self.names, self.shape)


def _apart(objects: Crop) -> Crop:
    return Crop(parted(objects.values), objects.box, objects.shape).tight()


def read_accepted(store: Store, verdict: Verdict, names: tuple[str, ...], shape: tuple[int, ...]) -> Masks:
    return unpacked_masks(store.read_masks(verdict.masks), names, shape, masks_file(store.folder, verdict.masks))


def unpacked_masks(masks: SettledMasks, names: tuple[str, ...], shape: tuple[int, ...], file: Path) -> Masks:
    pairs = same_structures(stored := masks.structures, names)
    if strange := set(stored) - set(pairs):
        raise RatersegError(f"{file}: has a mask of '{min(strange)}', which is no structure now. Accept it again.")
    return {structure: stored[name].unpack(shape, file) for name, structure in pairs.items()}
