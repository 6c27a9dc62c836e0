"""The edits of one image: a log with a line for each step, undo and redo, which is only ever appended to."""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, Protocol

from raterseg.core.crops import Crop, box_around, common_box
from raterseg.core.errors import RatersegError
from raterseg.core.grids import Grid
from raterseg.data.decisions.identity import StoredGrid, same_structures
from raterseg.data.decisions.verdicts import Origin
from raterseg.data.masks.settled import PackedMask
from raterseg.storage.output import append_line, write_text
from raterseg.storage.stored import StoredFormat
from raterseg.web.editor.people import Person

Masks = dict[int, Crop]
"""By structure. One that is left out was not drawn, which is not the same as drawn empty."""


@dataclass(frozen=True)
class Clicked:
    structure: str
    points: tuple[tuple[int, int], ...] = ()
    """Rows and columns on the slice: a click, or a box's corners. None for boxes that were carried."""
    adds: bool = True


@dataclass(frozen=True)
class Step:
    action: Literal["change", "undo", "redo"] = "change"
    flips: dict[str, PackedMask] = field(default_factory=dict)
    """The pixels that change, so that making a step again takes it back."""
    structures: tuple[str, ...] = ()
    """Those that the draft is about after this step: none if it is discarded. The next two are as of then, too."""
    origins: tuple[Origin, ...] = ()
    edited: bool = False
    slice: tuple[int, int] | None = None
    """The plane and the slice on which a stroke was drawn."""
    by: Person = field(default_factory=Person)
    grid: StoredGrid | None = None
    """On a step that starts afresh."""
    taken: str | None = None
    """The structure that it took from another contour."""
    clicked: Clicked | None = None
    """If the model for clicks drew it."""


STEP = StoredFormat(Step, (dict,), fix="Restore it from a copy, or delete it to drop these edits.")


class Log(Protocol):
    @property
    def file(self) -> Path: ...

    def read(self) -> Iterable[Step]: ...

    def append(self, step: Step) -> None: ...


@dataclass(frozen=True)
class FileLog:
    file: Path

    def read(self) -> Iterator[Step]:
        for line in self.file.read_bytes().splitlines() if self.file.is_file() else ():
            try:
                document = json.loads(line)
            except ValueError:  # the server was killed while it wrote this line
                continue
            yield STEP.parse(document if isinstance(document, dict) else {}, self.file)

    def append(self, step: Step) -> None:
        if not self.file.is_file():
            write_text(self.file, "")
        append_line(self.file, "\n" + json.dumps(STEP.document(step)))


class Draft:
    def __init__(self, log: Log, lines: Sequence[Step], names: Sequence[str], grid: Grid) -> None:
        self._log, self._file, self._names, self._grid = log, log.file, names, grid
        self._steps: list[Step] = []
        self._done = 0
        self._masks: Masks = {}
        self.authors: list[Person] = []
        """Of each line."""
        for step in lines:
            self._follow(step)
        self._masks = self._flip({}, self._steps[: self._done])

    @property
    def revision(self) -> int:
        return len(self.authors)

    @property
    def last(self) -> Step | None:
        """None while there is no draft."""
        return self._steps[self._done - 1] if self._done and self._steps[self._done - 1].structures else None

    @property
    def masks(self) -> Masks:
        return {number: self._masks[number] for number in map(self._number, self.last.structures)} if self.last else {}

    def can(self, action: str) -> bool:
        """The first step, which copies a contour, stays."""
        return self._done > 1 if action == "undo" else self._done < len(self._steps)

    def start_from(self, masks: Masks, origins: tuple[Origin, ...], edited: bool, by: Person) -> None:
        """With no masks, this discards the draft. It is a step like any other, so undo leads back."""
        self._change(masks, Step(origins=origins, edited=edited, by=by, grid=StoredGrid.of(self._grid)))

    def edit(self, flips: Masks, by: Person, at: tuple[int, int] | None, clicked: Clicked | None = None) -> None:
        """One that changes nothing is no step."""
        assert self.last
        masks = self.masks
        if any(mask.values.any() or structure not in masks for structure, mask in flips.items()):
            step = Step(origins=self.last.origins, edited=True, slice=at, by=by, clicked=clicked)
            self._add(flips, {*masks, *flips}, step)

    def take(self, masks: Masks, structure: int, origin: Origin, by: Person) -> None:
        """Become `masks`, in which one structure is now that of `origin`."""
        assert self.last
        name, (whole, *parts) = self._names[structure], self.last.origins
        parts = [part for part in parts if part.structure != name]
        parts += [replace(origin, structure=name)] * (origin != whole)
        start, *later = self._since_start()
        is_as_started = not parts and not differences(self._flip(self.masks, later), masks)
        edited = start.edited or not is_as_started
        self._change(masks, Step(origins=(whole, *parts), edited=edited, by=by, taken=name))

    def before_taking(self, structure: int) -> Masks:
        """The masks without what taking this structure did to them, except where other steps have worked since."""
        masks, later = self.masks, list[PackedMask]()
        for step in reversed(self._since_start()[1:]):
            if step.taken != self._names[structure]:
                later += step.flips.values()
                continue
            worked = [self._unpacked(packed) for packed in later]
            for name, packed in step.flips.items():
                flips = self._unpacked(packed)
                for other in worked:
                    if box := common_box(flips.box, other.box):
                        flips.part(box)[other.part(box)] = False
                masks[self._number(name)] = flipped([masks[self._number(name)], flips])
        return masks

    def last_clicks(self, structure: int, at: tuple[int, int]) -> list[tuple[Clicked, Crop]]:
        """The clicks and boxes on this slice since anything else was done, each with the pixels that it flipped."""
        found = []
        for step in reversed(self._steps[: self._done]):
            clicked, name = step.clicked, self._names[structure]
            if not (clicked and clicked.points and (clicked.structure, step.slice) == (name, at)):
                break
            found.append((clicked, self._unpacked(step.flips[name])))
        return found[::-1]

    def move(self, action: Literal["undo", "redo"], by: Person) -> tuple[int, int] | None:
        """Gives the plane and the slice of the stroke that it was about."""
        if not self.can(action):
            return None
        self._write(Step(action, by=by))
        return self._steps[self._done if action == "undo" else self._done - 1].slice

    def _since_start(self) -> list[Step]:
        """Beginning with the step that copied a contour, or that came back to it."""
        done = self._steps[: self._done]
        return done[max((place for place, step in enumerate(done) if step.grid or not step.edited), default=0) :]

    def _change(self, masks: Masks, step: Step) -> None:
        self._add(differences(self.masks, masks), masks, step)

    def _add(self, flips: Masks, structures: Iterable[int], step: Step) -> None:
        packed = {self._names[structure]: PackedMask.of(mask) for structure, mask in flips.items()}
        self._write(replace(step, flips=packed, structures=tuple(self._names[k] for k in sorted(structures))))

    def _write(self, step: Step) -> None:
        self._log.append(step)
        self._masks = self._flip(self._masks, self._follow(step))

    def _follow(self, step: Step) -> list[Step]:
        """Gives the step that is made or taken back."""
        self.authors.append(step.by)
        if step.action == "change":
            self._steps[self._done :] = [step]
        elif not self.can(step.action):
            return []
        self._done += -1 if step.action == "undo" else 1
        return [self._steps[self._done if step.action == "undo" else self._done - 1]]

    def _flip(self, masks: Masks, steps: Iterable[Step]) -> Masks:
        flips: dict[int, list[Crop]] = defaultdict(list)
        for step in steps:
            for name, packed in step.flips.items():
                flips[self._number(name)].append(self._unpacked(packed))
        return masks | {k: flipped([masks[k], *parts] if k in masks else parts) for k, parts in flips.items()}

    def _unpacked(self, packed: PackedMask) -> Crop:
        return packed.unpack(self._grid.shape, self._file)

    def _number(self, name: str) -> int:
        if not (found := same_structures([name], self._names)):
            raise RatersegError(f"{self._file}: holds edits of '{name}', which is no structure now. {STEP.fix}")
        return found[name]


class Drafts:
    """Use them only while the store's `changing` is held."""

    def __init__(self, log: Callable[[str, str, int], Log], names: Sequence[str]) -> None:
        """`log` takes an image, its checksum, and a number that counts the grids which it has had."""
        self._log, self._names = log, names
        self.open = lru_cache(4)(self._read)

    def _read(self, image: str, pixels: str, grid: Grid) -> Draft:
        """The edits on other pixels or on another grid are kept, but not shown."""
        for number in itertools.count():
            lines = list((log := self._log(image, pixels, number)).read())
            if all(step.grid.fits(grid) for step in lines if step.grid):
                break
        return Draft(log, lines, self._names, grid)


def flipped(masks: Sequence[Crop]) -> Crop:
    """The pixels that are in an odd number of them."""
    first, *others = [mask for mask in masks if mask.values.size] or masks[:1]
    if not others:
        return first
    box = box_around([first, *others], first.shape)
    result = Crop(first.within(box).copy(), box, first.shape)
    for mask in others:
        result.part(mask.box)[...] ^= mask.values
    return result


def differences(before: Mapping[int, Crop], after: Mapping[int, Crop]) -> Masks:
    """The pixels that differ, for each structure that has any or that is new."""
    flips = {k: flipped([masks[k] for masks in (before, after) if k in masks]) for k in {*before, *after}}
    return {structure: mask for structure, mask in flips.items() if mask.values.any() or structure not in before}
