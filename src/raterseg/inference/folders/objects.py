"""`objects.csv`: a row for each predicted object."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from raterseg.core.objects import object_sizes
from raterseg.data.outputs import Output
from raterseg.inference.outputs import ImageOutputs
from raterseg.metrics.sizes import pixel_size, size_columns
from raterseg.storage.tables import write_table


def object_rows(prediction: ImageOutputs, output: Output) -> Iterator[dict[str, Any]]:
    """The consensus is the share of raters who would mark a pixel, so its peak is the share for an object."""
    grid = prediction.grid
    for index, structure in enumerate(prediction.structures):
        objects = prediction.objects(output, index)
        sizes = object_sizes(objects.values)
        if not len(sizes):
            continue
        numbers, inside = np.arange(1, len(sizes) + 1), objects.values > 0
        shares = scipy.ndimage.maximum(
            prediction.probability(0, index).within(objects.box)[inside], objects.values[inside], numbers
        )
        sums = np.stack([np.bincount(objects.values[inside], axis)[1:] for axis in inside.nonzero()], axis=1)
        centres = sums / sizes[:, None] + [span.start for span in objects.box]
        for number, size, share, centre in zip(numbers.tolist(), sizes.tolist(), shares, centres.tolist(), strict=True):
            yield {
                "output": output.folder,
                "structure": structure,
                "object": number,
                "share_of_raters": round(float(share), 3),
                **{
                    axis: round(at, 1)
                    for axis, at in zip(("slice", "row", "column")[-len(centre) :], centre, strict=True)
                },
                size_columns(grid)[0]: size * pixel_size(grid),
            }


def write_objects(path: Path, entries: Mapping[str, Any]) -> None:
    rows = [{"image": name} | row for name, entry in entries.items() for row in entry["objects"]]
    columns = list(dict.fromkeys(["image", "output", "structure", "object", *(key for row in rows for key in row)]))
    write_table(path, columns, (list(map(row.get, columns)) for row in rows))
