"""A person's edits of one image: a file with a line for each step, undo and redo, which is only ever appended to."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from raterseg.core.arrays import Shape
from raterseg.core.crops import Crop, box_around
from raterseg.core.digest import digest
from raterseg.core.errors import RatersegError
from raterseg.data.decisions.verdicts import Origin
from raterseg.data.masks.settled import PackedMask
from raterseg.storage.output import append_line, write_text
from raterseg.storage.stored import StoredFormat


@dataclass(frozen=True)
class Step:
    action: Literal["change", "undo", "redo"] = "change"
    flips: dict[str, PackedMask] = field(default_factory=dict)
    """The pixels that change, so that making a step again takes it back."""
    structures: tuple[str, ...] = ()
    """Those that the draft is about after this step. The fields below are as of then, too."""
    origins: tuple[Origin, ...] = ()
    edited: bool = False
    slice: tuple[int, int] | None = None
    """The plane and the slice on which a stroke was drawn."""


_FORMAT = StoredFormat(Step, fix="Restore it from a copy, or delete it to drop these edits.")


class Draft:
    def __init__(self, file: Path, names: Sequence[str], shape: Shape) -> None:
        self._file, self._names, self._shape = file, names, shape
        self._steps: list[Step] = []
        self._done = self.revision = 0
        self._masks: dict[str, Crop] = {}
        for line in file.read_bytes().splitlines() if file.is_file() else ():
            try:
                document = json.loads(line)
            except ValueError:  # the server was killed while it wrote this line
                continue
            self._follow(_FORMAT.parse(document if isinstance(document, dict) else {}, file))
        if strange := {name for step in self._steps for name in step.structures} - set(names):
            raise RatersegError(f"{file}: holds edits of '{min(strange)}', which is no structure now. {_FORMAT.fix}")
        self._flip(self._steps[: self._done])

    @property
    def last(self) -> Step | None:
        return self._steps[self._done - 1] if self._done else None

    @property
    def masks(self) -> dict[int, Crop]:
        return {self._names.index(name): self._masks[name] for name in self.last.structures} if self.last else {}

    def can(self, action: str) -> bool:
        """The first step, which copies a contour, stays."""
        return self._done > 1 if action == "undo" else self._done < len(self._steps)

    def start_from(self, masks: Mapping[int, Crop], origins: tuple[Origin, ...], edited: bool) -> None:
        before = self.masks
        flips = {k: _flipped([m[k] for m in (before, masks) if k in m], self._shape) for k in {*before, *masks}}
        self._add(Step("change", self._packed(flips), tuple(self._names[k] for k in sorted(masks)), origins, edited))

    def edit(
        self, flips: Mapping[int, Crop], taken: tuple[Origin, ...] = (), at: tuple[int, int] | None = None
    ) -> None:
        """One that changes nothing is no step."""
        assert self.last
        if any(mask.values.any() or structure not in self.masks for structure, mask in flips.items()):
            structures = tuple(self._names[structure] for structure in sorted({*self.masks, *flips}))
            origins = tuple(dict.fromkeys((*self.last.origins, *taken)))
            self._add(Step("change", self._packed(flips), structures, origins, edited=True, slice=at))

    def move(self, action: Literal["undo", "redo"]) -> tuple[int, int] | None:
        """Gives the plane and the slice of the stroke that it was about."""
        if not self.can(action):
            return None
        self._add(Step(action))
        return self._steps[self._done if action == "undo" else self._done - 1].slice

    def _packed(self, flips: Mapping[int, Crop]) -> dict[str, PackedMask]:
        return {self._names[structure]: PackedMask.of(mask) for structure, mask in flips.items()}

    def _add(self, step: Step) -> None:
        if not self._file.is_file():
            write_text(self._file, "")
        append_line(self._file, "\n" + json.dumps(_FORMAT.document(step)))
        self._flip(self._follow(step))

    def _follow(self, step: Step) -> list[Step]:
        """Gives the step that is made or taken back."""
        self.revision += 1
        if step.action == "change":
            self._steps[self._done :] = [step]
        elif not self.can(step.action):
            return []
        self._done += -1 if step.action == "undo" else 1
        return [self._steps[self._done if step.action == "undo" else self._done - 1]]

    def _flip(self, steps: Iterable[Step]) -> None:
        flips: dict[str, list[PackedMask]] = defaultdict(list)
        for step in steps:
            for name, packed in step.flips.items():
                flips[name].append(packed)
        for name, parts in flips.items():
            masks = [packed.unpack(self._shape, self._file) for packed in parts]
            if name not in self._masks or any(mask.values.size for mask in masks):
                self._masks[name] = _flipped([*masks, *filter(None, [self._masks.get(name)])], self._shape)


class Drafts:
    """Use them only while the store's `changing` is held."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self._folder, self._names = folder / "edits", names
        self.open = lru_cache(4)(self._read)

    def _read(self, image: str, pixels: str, shape: Shape) -> Draft:
        """The edits of an image that has changed are kept, but not shown."""
        return Draft(self._folder / f"{digest([image, pixels], 24)}.jsonl", self._names, shape)


def _flipped(masks: Sequence[Crop], shape: Shape) -> Crop:
    """The pixels that are in an odd number of them."""
    box = box_around(masks, shape)
    result = Crop(masks[0].within(box).copy(), box, shape)
    for mask in masks[1:]:
        if mask.values.size:
            result.part(mask.box)[...] ^= mask.values
    return result
