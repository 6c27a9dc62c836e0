"""Which drawings are someone's opinion, and on which labels. What was skipped or never offered is no empty mask."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from raterseg.core.errors import RatersegError, argument, counted, some, warn
from raterseg.core.names import first_spellings, folded
from raterseg.discovery.exports.placing import Placed
from raterseg.discovery.layout import Layout
from raterseg.io.regions import Region
from raterseg.io.tools.drawing import Drawing
from raterseg.io.tools.exports import Export

Regions = tuple[tuple[Region, bool], ...]
_REPLICAS = "The raters' own masks are in the replica jobs: export each of those"


def without_parent_jobs(layout: Layout, exports: Sequence[Export]) -> list[Export]:
    """The exports of replica jobs' task and parent job are blank until the replicas are merged into them."""
    jobs = [export for export in exports if export.is_job and not export.is_merged and _is_marked(export)]
    are_assigned = all(map(_is_assigned, jobs))
    kept = []
    for export in exports:
        may_be_parent = not export.is_job or (are_assigned and not _is_assigned(export))
        if jobs and (export.is_merged or (export.tool == "CVAT" and may_be_parent and not _is_marked(export))):
            reason = "CVAT's merge of replica jobs, not a rater's" if export.is_merged else "has no marks at all"
            layout.leave_out([export.path], reason)
            continue
        if export.is_merged:
            warn(f"{export.path} holds CVAT's merge of several raters' work, which is no one's own. {_REPLICAS}.")
            for drawing in export.drawings:
                drawing.rater = None
        kept.append(export)
    return kept


def opinions(placed: Sequence[Placed], skip_unmarked: bool) -> Iterator[tuple[Placed, str, Regions]]:
    """Each drawing's mask of each label that it has an opinion on. A label that it does not use is an empty mask."""
    _check_outlines(placed)
    spellings = first_spellings(
        item.columns.get("structure") or label for item in placed for label, _ in item.drawing.regions if label
    )
    labels = dict.fromkeys(spellings.values())
    not_offered: dict[Path, dict[str, None]] = defaultdict(dict)
    for item in _usable(placed, skip_unmarked):
        drawing, only = item.drawing, item.columns.get("structure")
        used = {folded(only or label) for label, _ in drawing.regions if label}
        skipped = {folded(only or mark.label or "") for mark in drawing.skipped}
        partial = {folded(only or mark.label or "") for mark in drawing.skipped if mark.is_outline}
        offered = None if drawing.offered is None else used | set(map(folded, drawing.offered))
        for label in labels:
            if offered is not None and folded(label) not in offered:
                not_offered[item.export.path][label] = None
            elif folded(label) == folded(only or label) and folded(label) not in partial | (skipped - used):
                yield item, label, _regions(drawing, None if only else folded(label))
    if not_offered:
        lacks = some(f"{path.name} lacks {some(names)}" for path, names in not_offered.items())
        warn(f"Some exports do not list every label ({lacks}). Those masks are absent, and not empty.")


def _regions(drawing: Drawing, label: str | None) -> Regions:
    """Those of one label, or of all, and those that erase."""
    return tuple(
        (region, bool(name)) for name, region in drawing.regions if not (name and label) or folded(name) == label
    )


def _is_marked(export: Export) -> bool:
    return any(drawing.regions or drawing.skipped for drawing in export.drawings)


def _is_assigned(export: Export) -> bool:
    return any(drawing.rater for drawing in export.drawings)


def _check_outlines(placed: Sequence[Placed]) -> None:
    marks = [mark for item in placed for mark in item.drawing.skipped]
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in Counter(mark.kind for mark in marks).most_common())
    if not any(label for item in placed for label, _ in item.drawing.regions):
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


def _usable(placed: Sequence[Placed], skip_unmarked: bool) -> list[Placed]:
    named: set[Path] = {item.export.path for item in placed if item.drawing.rater}
    usable, unmarked = [], []
    for item in placed:
        drawing = item.drawing
        # Where marks carry their rater, an image without marks is nobody's opinion.
        is_opinion = not (drawing.skipped or (item.export.path in named and not drawing.rater))
        if drawing.regions or (is_opinion and (drawing.confirmed or not skip_unmarked)):
            usable.append(item)
            unmarked += [] if drawing.regions or drawing.confirmed else [item.image.name]
    if unmarked:
        warn(
            f"The exports have {counted(len(unmarked), 'listed image')} ({some(unmarked)}) without any mark. Each is "
            "read as an empty mask. If those were never annotated, "
            f"run `raterseg scan` with {argument('skip_unmarked', True)}."
        )
    return usable
