"""Which drawings are someone's opinion, and on which labels. What was skipped or never offered is no empty mask."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from raterseg.core.errors import RatersegError, counted, some, warn
from raterseg.core.names import first_spellings, folded
from raterseg.data.config import IGNORED
from raterseg.data.meaning.instances import OBJECTS_OR_CLASSES
from raterseg.data.questions import Question, ask
from raterseg.discovery.exports.placing import Placed, declared_config
from raterseg.discovery.layout import Layout
from raterseg.io.regions import Region
from raterseg.io.tools.drawing import UNNAMED, Drawing
from raterseg.io.tools.exports import Export

Regions = tuple[tuple[Region, bool], ...]
_NUMBERED = re.compile(r"(.*?)[\W_]*(\d{1,6})")
_REPLICAS = "The raters' own masks are in the replica jobs: export each of those"


def without_parent_jobs(layout: Layout, exports: Sequence[Export]) -> list[Export]:
    """The exports of replica jobs' task and parent job are blank until the replicas are merged into them."""
    jobs = [export for export in exports if export.is_job and not export.is_merged and _is_marked(export)]
    are_assigned = all(map(_is_assigned, jobs))
    has_raters, kept = any(_is_marked(export) and not export.is_merged for export in exports), []
    for export in exports:
        may_be_parent = not export.is_job or (are_assigned and not _is_assigned(export))
        is_blank_parent = export.tool == "CVAT" and may_be_parent and not _is_marked(export)
        if (export.is_merged and has_raters) or (jobs and is_blank_parent):
            reason = "CVAT's merge of replica jobs, not a rater's" if export.is_merged else "has no marks at all"
            layout.leave_out([export.path], reason)
            continue
        if export.is_merged:
            warn(f"{export.path} holds CVAT's merge of several raters' work, which is no one's own. {_REPLICAS}.")
            for drawing in export.drawings:
                drawing.rater = None
        kept.append(export)
    return kept


def opinions(layout: Layout, placed: Sequence[Placed], skip_unmarked: bool) -> Iterator[tuple[Placed, str, Regions]]:
    """Each drawing's mask of each label that it has an opinion on. A label that it does not use is an empty mask."""
    _check_outlines(placed)
    _join_numbered_labels(layout, [item.drawing for item in placed])
    spellings = first_spellings(
        item.columns.get("structure") or label for item in placed for label in _labels(item.drawing)
    )
    labels = dict.fromkeys(spellings.values())
    not_offered: dict[Path, dict[str, None]] = defaultdict(dict)
    for item in _usable(layout, placed, skip_unmarked):
        drawing, only = item.drawing, item.columns.get("structure")
        used = {folded(only or label) for label in _labels(drawing)}
        skipped = {folded(only or mark.label or "") for mark in drawing.skipped}
        partial = {folded(only or mark.label or "") for mark in drawing.skipped if mark.is_outline}
        offered = None if drawing.offered is None else used | set(map(folded, drawing.offered))
        for label in labels:
            if offered is not None and folded(label) not in offered:
                not_offered[item.export.path][label] = None
            elif folded(label) == folded(only or label) and folded(label) not in partial | (skipped - used):
                yield item, label, _regions(drawing, None if only else folded(label))
        if any(label == IGNORED for label, _ in drawing.regions):  # whatever is drawn later is an opinion again
            yield item, IGNORED, tuple((region, label == IGNORED) for label, region in drawing.regions)
    if not_offered:
        lacks = some(f"{path.name} lacks {some(names)}" for path, names in not_offered.items())
        warn(f"Some exports do not list every label ({lacks}). Those masks are absent, and not empty.")


def _join_numbered_labels(layout: Layout, drawings: Sequence[Drawing]) -> None:
    """`cell 1`, `cell 2` and so on, each once and as far as each image needs, may count objects."""
    counts, stems = defaultdict(set), {}
    for drawing in drawings:
        numbers = defaultdict(list)
        for found in filter(None, map(_NUMBERED.fullmatch, _labels(drawing))):
            stems[found[0]] = found[1] or UNNAMED
            numbers[stems[found[0]]].append(int(found[2]))
        for stem, used in numbers.items():
            is_count = min(used) < 2 and sorted(used) == list(range(min(used), min(used) + len(used)))
            counts[stem].add(len(used) * is_count)
    counting = {stem for stem, found in counts.items() if len(found) > 1 and all(found) and max(found) > 2}
    if not (stems := {label: stem for label, stem in stems.items() if stem in counting}):
        return
    config = declared_config(layout)
    if config.instances is None and not (config.structures or config.spellings or config.only):
        ask(str(layout.root), [Question(f"The labels are numbered ({some(stems)}).", OBJECTS_OR_CLASSES)])
    for drawing in drawings if config.instances else ():
        drawing.regions = [(label and stems.get(label, label), region) for label, region in drawing.regions]
        drawing.offered = drawing.offered and frozenset(stems.get(label, label) for label in drawing.offered)


def _regions(drawing: Drawing, label: str | None) -> Regions:
    """Those of one label, or of all, and those that erase."""
    regions = ((name, region) for name, region in drawing.regions if name != IGNORED)
    return tuple((region, bool(name)) for name, region in regions if not (name and label) or folded(name) == label)


def _labels(drawing: Drawing) -> list[str]:
    return [label for label, _ in drawing.regions if label and label != IGNORED]


def _is_marked(export: Export) -> bool:
    return not all(drawing.is_blank for drawing in export.drawings)


def _is_assigned(export: Export) -> bool:
    return any(drawing.rater for drawing in export.drawings)


def _check_outlines(placed: Sequence[Placed]) -> None:
    marks = [mark for item in placed for mark in item.drawing.skipped]
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in Counter(mark.kind for mark in marks).most_common())
    if not any(_labels(item.drawing) for item in placed):
        export = placed[0].export
        if not marks:
            replicas = f" If it is of a task with replicas: {_REPLICAS.lower()}." * (export.tool == "CVAT")
            raise RatersegError(f"{export.path}: has no polygon, ellipse or mask. Export one with outlines.{replicas}")
        found = "boxes" if {mark.kind for mark in marks} <= {"box", "rectangle"} else f"these marks: {kinds}"
        raise RatersegError(
            f"{export.path}: has only {found}, and raterseg needs outlines. Draw polygons, ellipses or masks, or "
            "export them in a format that keeps them."
        )
    if marks:
        warn(
            f"Marks that raterseg does not fill were skipped: {kinds}. A label that has nothing else on its image "
            "counts as not drawn there, and not as empty."
        )


def _usable(layout: Layout, placed: Sequence[Placed], skip_unmarked: bool) -> list[Placed]:
    named: set[Path] = {item.export.path for item in placed if item.drawing.rater}
    # Where marks carry their rater, an image without marks is nobody's opinion.
    blank = [item for item in placed if item.drawing.is_blank and (item.drawing.rater or item.export.path not in named)]
    doubtful = [item for item in blank if not item.drawing.confirmed]
    answer = "absent" if skip_unmarked else doubtful and declared_config(layout).unmarked
    if doubtful and not answer:
        where = some(f"{item.image.name} in {layout.listing.relative(item.export.path)}" for item in doubtful)
        found = f"The exports have {counted(len(doubtful), 'listed image')} ({where}) without any mark"
        answers: dict[str, dict[str, Any] | str] = {
            "If the raters looked at those and found nothing": {"masks": {"unmarked": "empty"}},
            "If nobody annotated them": {"masks": {"unmarked": "absent"}},
        }
        ask(str(layout.root), [Question(f"{found}, and do not say whether anyone opened them.", answers)])
    empty = set(blank).difference(doubtful if answer == "absent" else ())
    return [item for item in placed if item.drawing.regions or item in empty]
