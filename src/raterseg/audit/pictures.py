"""Pictures of all raters' contours: a typical image, and the objects that divide the raters most."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, zip_longest

import numpy as np

from raterseg.audit.figures import Picture
from raterseg.audit.measuring.measurements import Choice
from raterseg.audit.measuring.records import Measurements
from raterseg.core.arrays import Array
from raterseg.core.crops import Crop
from raterseg.data.cases import Case
from raterseg.data.dataset import Dataset
from raterseg.data.masks.structure_masks import StructureMasks
from raterseg.fusion.object_table import who_marked
from raterseg.metrics.objects import Objects
from raterseg.views import MOST_OUTLINES, background, mask_label, view_of_crops, width_for_objects

_MOST_DISPUTED = 8


def shown_masks(data: Dataset, drawn: StructureMasks) -> list[tuple[str, Crop]]:
    """With their labels, and numbered if touching objects are apart."""
    maps = zip(drawn.annotations, drawn.numbers if data.instances else drawn.masks, strict=True)
    return [(mask_label(mask), Crop(values, drawn.box, drawn.shape)) for mask, values in maps]


def widest_view(data: Dataset, measured: Measurements) -> int | None:
    """In pixels, where a picture of the whole image would make specks of the objects."""
    area, count = (measured.masks[column].sum() for column in ("area", "objects"))
    return width_for_objects(area, count, data.dimensions) if measured.is_countable else None


def typical_picture(data: Dataset, measurements: Sequence[Measurements], choose: Choice) -> Picture | None:
    """Of the structure with the lowest Dice, the image with the median Dice."""
    compared = {
        structure: measured.images[~np.isnan(measured.images["drawn_hd95"])]
        for structure, measured in enumerate(measurements)
        if len(measured.images)
    }
    if not (means := {structure: rows["dice"].mean() for structure, rows in compared.items() if len(rows)}):
        return None
    structure = min(means, key=means.__getitem__)
    rows = np.sort(compared[structure], order=["dice", "case"])
    case, dice = data.cases[rows["case"][len(rows) // 2]], rows["dice"][len(rows) // 2]
    masks = shown_masks(data, choose(next(data.structure_masks(case, [structure]))))
    masks = sorted(masks, key=lambda mask: mask[1].values.any())[-MOST_OUTLINES:]
    widest = widest_view(data, measurements[structure])
    view = view_of_crops(background(data, case), masks, must_show_last=True, widest=widest)
    return Picture(case, data.structures.names[structure], f"A typical image, with a Dice of {dice:.2f}", view)


def disputed_objects(data: Dataset, measurements: Sequence[Measurements], choose: Choice) -> Iterator[Picture]:
    """Those that were missed and those that were merged take turns, as do the structures and the images."""
    lists = [
        [(structure, row) for row in _most_disputed(measured.objects, is_missed)]
        for structure, measured in enumerate(measurements)
        for is_missed in (True, False)
        if measured.is_countable and len(measured.objects)
    ]

    @lru_cache(1)  # one image may hold them all
    def read(case: Case, structure: int) -> tuple[StructureMasks, Objects]:
        drawn = choose(next(data.structure_masks(case, [structure])))
        return drawn, Objects(drawn.numbers)

    for structure, row in [found for found in chain(*zip_longest(*lists)) if found][:_MOST_DISPUTED]:
        case = data.cases[row["case"]]
        yield _object_picture(data, case, row, *read(case, structure))


def _most_disputed(objects: Array, is_missed: bool) -> Array:
    rows = objects[
        (objects["marked_by"] < objects["raters"]) & ((objects["found_by"] < objects["raters"]) == is_missed)
    ]
    rows = rows[np.lexsort([-rows["size"], np.abs(rows["marked_by"] / rows["raters"] - 0.5).round(6)])]
    by_image = np.argsort(rows["case"], kind="stable")
    turns, cases = np.zeros(len(rows), int), rows["case"][by_image]
    turns[by_image] = np.arange(len(rows)) - cases.searchsorted(cases)
    return rows[np.argsort(turns, kind="stable")[:_MOST_DISPUTED]]


def _object_picture(data: Dataset, case: Case, row: np.void, drawn: StructureMasks, objects: Objects) -> Picture:
    axes = ("slice", "row", "column")[-data.dimensions :]
    centre = np.array([row[axis] for axis in axes])
    index = np.abs(objects.centres + [span.start for span in drawn.box] - centre).sum(axis=1).argmin()
    _, wholes, _, parts = objects.holdings()
    holders = wholes[parts == index]
    shown = objects.marks[:, [index, *holders, *parts[np.isin(wholes, holders)]]]
    masks = [
        (mask_label(mask), Crop(numbers * np.isin(numbers, marks), drawn.box, drawn.shape).tight())
        for mask, numbers, marks in zip(drawn.annotations, drawn.numbers, shown, strict=True)
        if marks.any()
    ]
    marked = objects.marks[:, [index]] > 0
    [(_, missed, merged)] = who_marked(drawn.annotations, objects.found[:, [index]], marked)
    told = [f"Marked by {next(who_marked(drawn.annotations, marked, marked))[0]}"]
    told += [f"missed by {missed}"] * bool(missed) + [f"part of a larger object for {merged}"] * bool(merged)
    place = ", ".join(f"{axis} {round(at) + 1}" for axis, at in zip(axes, centre, strict=True))
    caption = f"{'; '.join(part.replace('; ', ', ') for part in told)} (at {place})"
    view = view_of_crops(background(data, case), masks[:MOST_OUTLINES])
    return Picture(case, data.structures.names[drawn.structure], caption, view)
