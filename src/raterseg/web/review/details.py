"""What the page is told of one image: its geometry, its contours, and why it is worth a look."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from raterseg.audit.figures import RankedMask
from raterseg.web.editor.people import Person
from raterseg.web.review.candidates import BLANK, DRAFT, FUSIONS, SAVED, Candidates
from raterseg.web.review.disputes import mean_dice, worst_position
from raterseg.web.review.pictures import channels, doubt
from raterseg.web.review.ranking import furthest
from raterseg.web.review.state import State, revision
from raterseg.web.viewer.outlines import focus
from raterseg.web.viewer.planes import NAMES, SIDES, Plane, planes_of, reduced

_UNFAMILIAR = "⚠ This image is unlike those that the model was trained on, so its contours may be far off."
_FUSED = {
    "midway": "The consensus: what most raters marked, and midway between them where they are tied",
    "majority": "What more than half of the raters marked",
    "staple": "The raters' masks, each weighted by how well it agrees with the rest",
    "union": "What any rater marked",
    "intersection": "What every rater marked",
}


def details(candidates: Candidates, audited: Sequence[RankedMask], person: Person) -> dict[str, Any]:
    opened, draft, model, state = candidates.opened, candidates.draft, candidates.images.model, State.of(candidates)
    planes, ways, verdict = planes_of(opened.image.grid), channels(opened), candidates.verdict
    plane = planes[model.plane if model else opened.image.grid.plane]
    dice = mean_dice(candidates)
    suspected = candidates.names.index(audited[0].structure) if audited else None
    if audited and not audited[0].kind and (worst := furthest(audited)):
        suspected = candidates.names.index(worst.structure)
    return {
        "pixels": opened.version,
        "revision": revision(candidates),
        "decision": verdict
        and {"status": state.decision, "by": verdict.by, "source": verdict.source(), "edited": verdict.edited},
        "edit": state.edit,
        "worst": min(dice, key=dice.__getitem__, default=0) if suspected is None else suspected,
        "planes": [
            {"name": name, "sides": sides, "slices": other.slices, "width": other.size[0], "height": other.size[1]}
            | {"pixel": opened.image.grid.slice_spacing(other.number)[2]}
            for name, sides, other in zip(NAMES, SIDES, planes, strict=False)
        ],
        "plane": plane.number,
        "position": worst_position(candidates, plane, suspected),
        "channels": ways,
        "dice": dice,
        "millimetres": opened.image.grid.unit == "mm",
        "sources": list(_sources(candidates, audited, state, person)),
        "chosen": state.chosen,
        "draft": {
            "revision": draft.revision,
            "is_mine": person.is_same(state.author),
            "can_undo": draft.can("undo"),
            "can_redo": draft.can("redo"),
        },
        "reasons": [*_reasons(candidates, audited), *candidates.remarks()],
        "has_objects": len(candidates.counted) > 1,
    }


def outlines(
    candidates: Candidates, plane: Plane, index: int, keys: list[str], hidden: list[int], uncertainty: bool
) -> dict[str, Any]:
    """The `hidden` structures are traced too, but left out of the focus."""
    traced = {key: candidates.get(key).outlines(plane, index) for key in keys}
    return {
        "outlines": {key: {structure: line.path for structure, line in lines.items()} for key, lines in traced.items()},
        "focus": focus([line for lines in traced.values() for k, line in lines.items() if k not in hidden], plane),
        "uncertainty": _uncertainty(candidates, plane, index) if uncertainty and candidates.images.model else None,
    }


def sizes(candidates: Candidates, key: str) -> dict[int, str]:
    """Each structure's area or volume. None are given for a contour that is only sketched."""
    grid, contour = candidates.opened.image.grid, candidates.get(key)
    if grid.unit == "px":
        pixel, unit = 1.0, "pixels" if grid.dimensions == 2 else "voxels"
    else:
        pixel, unit = (
            (math.prod(grid.spacing), "mm²") if grid.dimensions == 2 else (math.prod(grid.spacing) / 1000, "ml")
        )
    found = {k: pixel * np.count_nonzero(mask.values) for k, mask in ({} if contour.sketch else contour.masks).items()}
    return {structure: f"{size:{',.0f' if size >= 100 else '.3g'}} {unit}" for structure, size in found.items()}


def neighbours(candidates: Candidates, key: str, plane: Plane, index: int, structure: int) -> list[str]:
    """The structure's outline on the nearest slice that has one, on either side."""
    contour = candidates.get(key)
    if plane.slices == 1 or structure not in contour.masks:
        return []
    drawn = np.flatnonzero(plane.areas(contour.masks[structure]))
    nearest = [*drawn[drawn < index][-1:].tolist(), *drawn[drawn > index][:1].tolist()]
    return [line.path for other in nearest if (line := contour.outlines(plane, other).get(structure))]


def _uncertainty(candidates: Candidates, plane: Plane, index: int) -> str:
    predicted = candidates.opened.predicted
    if len(candidates.shape) == 2:
        return doubt(predicted.preview(reduced(candidates.shape), 0).uncertainty)
    return doubt(plane.of(predicted.uncertainty, index))


def _sources(
    candidates: Candidates, audited: Sequence[RankedMask], state: State, person: Person
) -> Iterator[dict[str, Any]]:
    if last := candidates.draft.last:
        about = f"Started from {'; '.join(map(str, last.origins))}"
        yield {"key": DRAFT, "kind": DRAFT, "label": f"{person.whose(state.author)} edit", "about": about}
    if (verdict := candidates.accepted) and verdict.masks and (state.edit == "waiting" or state.chosen == SAVED):
        yield {"key": SAVED, "kind": SAVED, "label": "As accepted", "about": verdict.source()}
    for number, name in enumerate(candidates.images.model.names if candidates.images.model else ()):
        about, who = (f"The model's version of {name}", name) if number else ("The model's consensus", None)
        yield {"key": f"output-{number}", "kind": "model", "label": name, "about": about, "who": who, "output": number}
    yield from _raters(candidates, {mask.annotation for mask in audited if mask.kind})
    for method in (name for name in FUSIONS if name in candidates.fusions or state.chosen == f"fusion-{name}"):
        yield {"key": f"fusion-{method}", "kind": "fusion", "label": method, "about": _FUSED[method]}
    yield from candidates.further_sources()
    yield {"key": BLANK, "kind": BLANK, "label": "nothing", "about": "An empty mask, to accept or to draw on"}


def _raters(candidates: Candidates, suspicious: set[Any]) -> Iterator[dict[str, Any]]:
    annotations = candidates.case.annotations if candidates.case else ()
    pairs: dict[int | None, int | None] = dict([*candidates.images.pairs.items(), (None, None)])
    for number, opinion in enumerate(candidates.opinions):
        masks = {index: annotations[index] for index in opinion.masks}
        yield {
            "key": f"rater-{number}",
            "kind": "rater",
            "label": opinion.label,
            "about": "\n".join(dict.fromkeys(mask.name for mask in masks.values())),
            "who": opinion.who,
            "is_suspicious": not suspicious.isdisjoint(masks.values()),
            "masks": [
                {"number": index, "structure": pairs[mask.structure], "excluded": index in candidates.excluded}
                for index, mask in masks.items()
                if mask.structure in pairs
            ],
        }


def _reasons(candidates: Candidates, audited: Sequence[RankedMask]) -> Iterator[dict[str, Any]]:
    """Each with the structure that it is about."""
    if candidates.images.model and candidates.opened.predicted.is_unfamiliar:
        yield {"text": _UNFAMILIAR, "structure": None}
    annotations = candidates.case.annotations if candidates.case else ()
    labels = {annotations[index]: opinion.label for opinion in candidates.opinions for index in opinion.masks}

    def reason(before: str, mask: RankedMask, after: str) -> dict[str, Any]:
        subject = labels[mask.annotation] + (f", {mask.structure}" if len(candidates.names) > 1 else "")
        return {"text": before + subject + after, "structure": candidates.names.index(mask.structure)}

    yield from (reason("⚠ ", mask, f": {mask.reason}.") for mask in audited if mask.kind)
    if (worst := furthest(audited)) and not audited[0].kind:
        yield reason("No mask is suspicious. Furthest from the others: ", worst, f", with a Dice of {worst.dice:.2f}.")
