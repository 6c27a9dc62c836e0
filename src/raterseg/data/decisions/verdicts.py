"""What a review has decided, and `--decisions`: a data set with those decisions applied."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from raterseg.core.errors import RatersegError, counted, some, warn
from raterseg.core.grids import Grid
from raterseg.core.names import respelt
from raterseg.data.cases import Annotation, Case
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.identity import StoredGrid, is_copy_of_drawn, same_structures
from raterseg.data.masks.reading import Reading
from raterseg.data.masks.settled import SettledMasks, SettledSource, masks_file
from raterseg.storage.stored import StoredFormat

REVIEW_NAME = "review.json"
MODEL_LABELLED = "model-labelled"
_COLUMNS = ("decision", "decided_from", "edited", "decided_by", "origin")


@dataclass(frozen=True)
class Origin:
    """Where a mask came from."""

    kind: Literal["rater", "fusion", "model", "blank"]
    name: str
    structure: str | None = None
    """If only this one was taken from there."""

    def __str__(self) -> str:
        source = f"model: {self.name}" if self.kind == "model" else self.name
        return f"{self.structure} from {source}" if self.structure else source


def origin_of(origins: Sequence[Origin], structure: str) -> Origin:
    """The first of `origins` is that of the whole contour."""
    taken = [origin for origin in origins if origin.structure == structure]
    return replace(taken[-1], structure=None) if taken else origins[0]


@dataclass(frozen=True)
class Verdict:
    status: Literal["accepted", "flagged"]
    """An image is flagged for a second opinion."""
    variant: str | None = None
    """The model's variant that was accepted, if it was one."""
    pixels: str = ""
    """The checksum of the image as it was seen."""
    masks: str = ""
    """The checksum of what was accepted. Format 1 kept no masks: the review adds them when it is next opened."""
    origins: tuple[Origin, ...] = ()
    edited: bool = False
    by: str = ""
    when: str = ""
    key: str = ""
    """What the page called the contour."""
    stamp: str = ""
    """Of the image's file, which spares reading it to see that it has not changed."""
    grid: StoredGrid | None = None
    """On which it was accepted. Formats 1 and 2 did not keep it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9a-f]*", self.masks):
            raise ValueError(f"{self.masks!r} is no checksum")

    def is_about(self, pixels: str, grid: Grid) -> bool:
        return self.pixels == pixels and (not self.grid or self.grid.fits(grid))

    def source(self, structure: str | None = None) -> str:
        """Where one structure came from, or all of them."""
        origins = self.origins or (Origin("model", self.variant or "consensus"),)
        if structure:
            return str(origin_of(origins, structure))
        taken = {origin.structure: origin for origin in origins if origin.structure}  # format 2 kept every step
        parts = [part for part in taken.values() if replace(part, structure=None) != origins[0]]
        return "; ".join(map(str, [origins[0], *parts]))

    @property
    def is_model_labelled(self) -> bool:
        return not self.origins or any(origin.kind == "model" for origin in self.origins)

    def columns(self, structure: str | None = None) -> dict[str, str]:
        """What a manifest says of the accepted mask."""
        edited = "yes" if self.edited else "no"
        about = {"decided_from": self.source(structure), "edited": edited, "decided_by": self.by}
        return about | ({"origin": MODEL_LABELLED} if self.is_model_labelled else {})


@dataclass(frozen=True)
class Exclusion:
    mask: str
    rater: str | None
    structure: str | None
    pixels: str
    """The mask's checksum: once it is drawn again, it counts again."""
    by: str


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """The part of `review.json` that other commands read. Images go by their names."""

    verdicts: dict[str, Verdict]
    exclusions: dict[str, tuple[Exclusion, ...]] = field(default_factory=dict)
    unaccepted: tuple[str, ...] = ()
    """The images with edits that have not been accepted."""
    structures: tuple[str, ...] = ()
    """Those under review. Formats 1 and 2 did not keep them."""


_FORMAT = StoredFormat(Decisions, migrations=(dict, dict))


def read_decisions(folder: Path) -> Decisions:
    if not (folder / REVIEW_NAME).is_file():
        raise RatersegError(f"{folder}: holds no {REVIEW_NAME}. Give the folder that `raterseg review` saves in.")
    return _FORMAT.read(folder / REVIEW_NAME)


def with_decisions(data: Dataset, review: str | os.PathLike[str] | None) -> Dataset:
    """Apply the decisions in a review's folder.

    Excluded masks are left out. An accepted mask takes the place of its image's masks, and has no rater. Every mask
    gets the attributes `decision`, `decided_from`, `edited`, `decided_by` and `origin`, alike within each image.
    """
    if review is None:
        return data
    folder = Path(review).parent if Path(review).name == REVIEW_NAME else Path(review)
    decisions = read_decisions(folder)
    names = _decided_names(data, decisions)
    if not names and (decisions.verdicts or decisions.exclusions):
        raise RatersegError(f"{folder}: decides on no image of {data.origin}. Give the review of this data set.")
    notes: dict[str, list[str]] = defaultdict(list)
    cases = [_decided(data, case, decisions, names.get(case.name), folder, notes) for case in data.cases]
    notes["about images that are not in the data set"] += sorted(
        {*decisions.verdicts, *decisions.exclusions} - set(names.values())
    )
    notes["edits that were never accepted"] += decisions.unaccepted
    result = data.with_cases(case for case in cases if case.annotations)
    if not result.cases:
        raise RatersegError(f"{folder}: excludes every mask. Restore some in the review.")
    emptied = {case.name: "all its masks are excluded" for case in cases if not case.annotations}
    _report(folder, notes, len(emptied))
    return replace(result, left_out={**data.left_out, **emptied})


def find_excluded(data: Dataset, case: Case, exclusions: Sequence[Exclusion]) -> dict[int, Exclusion]:
    """By the mask's index in its case. A mask that has only been renamed is still found."""
    found: dict[int, Exclusion] = {}
    names = {mask.name for mask in case.annotations}
    for exclusion in exclusions:
        for index, mask in enumerate(case.annotations):
            is_named = mask.name == exclusion.mask or exclusion.mask not in names
            now = exclusion_of(data, mask, exclusion.by)
            if index not in found and is_named and replace(now, mask=exclusion.mask) == exclusion:
                found[index] = exclusion
                break
    return found


def exclusion_of(data: Dataset, mask: Annotation, by: str) -> Exclusion:
    structure = None if mask.structure is None else data.structures.names[mask.structure]
    return Exclusion(mask.name, mask.rater, structure, mask.digest, by)


def has_moved(data: Dataset, case: Case, verdict: Verdict, folder: Path) -> bool:
    """Whether a verdict without a grid shows that it was made on another.

    An image's checksum fixes its indices. A case without one has the grid of its masks, which a new mask can move.
    """
    origin = verdict.origins[0] if verdict.origins and not (verdict.grid or verdict.edited or case.has_image) else None
    if not origin or (origin.kind != "rater" and origin.name not in ("majority", "union", "intersection")):
        return False
    stored, file = SettledMasks.read(folder, verdict.masks).structures, masks_file(folder, verdict.masks)
    pairs = same_structures(stored, data.structures.names)
    if not all(stored[name].fits(case.shape) for name in pairs):
        return True
    masks = {structure: stored[name].unpack(case.shape, file) for name, structure in pairs.items()}
    return not is_copy_of_drawn(data, case, masks, origin.name if origin.kind == "rater" else None)


def _decided_names(data: Dataset, decisions: Decisions) -> dict[str, str]:
    """From a case's name to the review's for it. An image that has been renamed is found by its pixels."""
    decided, cases = {*decisions.verdicts, *decisions.exclusions}, [case.name for case in data.cases]
    names = {case: name for case, name in zip(cases, respelt(cases, decided), strict=True) if name in decided}
    found = set(names.values())
    renamed = {verdict.pixels: name for name, verdict in decisions.verdicts.items() if name not in found}
    return {case.name: renamed[case.digest] for case in data.cases if case.digest in renamed} | names


def _decided(
    data: Dataset, case: Case, decisions: Decisions, name: str | None, folder: Path, notes: dict[str, list[str]]
) -> Case:
    exclusions, verdict = decisions.exclusions.get(name or "", ()), decisions.verdicts.get(name or "")
    excluded = find_excluded(data, case, exclusions)
    masks = [mask for index, mask in enumerate(case.annotations) if index not in excluded]
    notes["excluded"] += [case.name] * len(excluded)
    in_use = [x for x in exclusions if x.structure in (None, *data.structures.names)]
    notes["about masks that have changed since"] += [case.name] * (len(in_use) - len(excluded))
    if verdict and (objection := _objection(data, case, decisions, verdict, folder)):
        notes[objection].append(case.name)
        verdict = None
    if verdict and verdict.status == "accepted":
        notes["settled"].append(case.name)
        return _settled(data, case, masks, verdict, folder, notes)
    notes["flagged"] += [case.name] * bool(verdict)
    done = ["second opinion asked"] * bool(verdict) + [f"{counted(len(excluded), 'mask')} excluded"] * bool(excluded)
    people = dict.fromkeys(decision.by for decision in (verdict, *excluded.values()) if decision and decision.by)
    columns = {"decision": "; ".join(done), "decided_by": "; ".join(people)} if done else {}
    return replace(case, annotations=tuple(_with_columns(mask, columns) for mask in masks))


def _objection(data: Dataset, case: Case, decisions: Decisions, verdict: Verdict, folder: Path) -> str | None:
    """Why the verdict is not used."""
    names, is_accepted = data.structures.names, verdict.status == "accepted"
    if is_accepted and verdict.pixels != case.digest:
        return "about images that have changed since"
    if is_accepted and not verdict.masks:
        raise RatersegError(
            f"{folder}: was made before reviews kept their masks. Open it once with `raterseg review MODEL IMAGES "
            f"-o {folder}`, and wait until its images are ranked."
        )
    for stored in (decisions.structures, SettledMasks.read(folder, verdict.masks).structures if is_accepted else ()):
        if stored and not same_structures(stored, names):
            return f"about {some(stored, 6)}, and not {some(names, 6)}"
    if is_accepted and (not verdict.is_about(case.digest, case.grid) or has_moved(data, case, verdict, folder)):
        return "about images whose grid or spacing has changed since"
    return None


def _settled(
    data: Dataset, case: Case, masks: list[Annotation], verdict: Verdict, folder: Path, notes: dict[str, list[str]]
) -> Case:
    """The raters' masks still count for the structures that the accepted mask is not about."""
    names, stored = data.structures.names, SettledMasks.read(folder, verdict.masks).structures
    pairs = same_structures(stored, names)
    packed = {structure: stored[name] for name, structure in pairs.items()}
    notes["about structures that the data set does not have"] += [name for name in stored if name not in pairs]
    rest = frozenset(range(len(names))) - set(packed)
    decision = f"settled: {', '.join(names[structure] for structure in packed)}" if rest else "settled"
    columns = {"decision": decision, **verdict.columns()}
    first, *others = (mask.attributes for mask in masks or case.annotations)
    shared = {column: value * all(other[column] == value for other in others) for column, value in first.items()}
    origins = {names[structure]: verdict.source(name) for name, structure in pairs.items()}
    source = SettledSource(masks_file(folder, verdict.masks).absolute(), case.shape, packed, origins)
    settled = Annotation("/".join(source.path.parts[-3:]), source, None, None, shared, Reading(verdict.masks), rest)
    kept = [replace(mask, not_drawn=mask.not_drawn | set(packed)) for mask in masks if any(map(mask.covers, rest))]
    return replace(case, annotations=tuple(_with_columns(mask, columns) for mask in (settled, *kept)))


def _with_columns(mask: Annotation, columns: dict[str, str]) -> Annotation:
    blank = {column: "" for column in _COLUMNS if column not in mask.attributes}
    return replace(mask, attributes={**mask.attributes, **blank, **columns})


def _report(folder: Path, notes: dict[str, list[str]], emptied: int) -> None:
    settled, excluded, flagged = (notes.pop(kind, []) for kind in ("settled", "excluded", "flagged"))
    left = f", which leaves out {counted(emptied, 'image')}" if emptied else ""
    waiting = f" A second opinion is still asked for on {some(flagged)}." if flagged else ""
    warn(
        f"{folder}: {counted(len(settled), 'image')} settled, {counted(len(excluded), 'mask')} excluded{left}.{waiting}"
    )
    for kind, names in notes.items():
        if names:
            warn(f"{folder}: not used, as they are {kind}: the decisions on {some(dict.fromkeys(names))}.")
