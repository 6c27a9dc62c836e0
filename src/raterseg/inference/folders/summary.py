"""`summary.csv`: a row for each predicted image, the most doubtful first."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from raterseg.core.errors import counted, some, warn
from raterseg.data.outputs import Output
from raterseg.inference.model import Model
from raterseg.inference.outputs import ImageOutputs
from raterseg.model.calibration.quality import poor_lines
from raterseg.storage.tables import write_table

_CANNOT_TELL = (
    "This model cannot tell which images are unfamiliar, as it is from an earlier release, unfinished, or made from "
    "very few images."
)


def summary_entry(prediction: ImageOutputs, areas: Sequence[float]) -> dict[str, Any]:
    """Plain values, for the journal. `areas` are those of each written output's structures."""
    ratios = {ratio.name for ratio in prediction.card.calibration.ranges.ratios}
    sizes = [*prediction.area_range.T.ravel().tolist(), *areas]
    measured: dict[str, float | None] = {}
    for structure, columns in prediction.measurements.items():
        for column, estimate in columns.items():
            name = column if len(prediction.structures) == 1 or column in ratios else f"{column}_{structure}"
            values = {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
            measured |= {key: None if math.isnan(value) else value for key, value in values.items()}
    return {
        "disagreement": prediction.disagreement,
        "areas": sizes,
        "novelty": prediction.novelty,
        "measured": measured,
    }


def write_summary(path: Path, model: Model, written: Sequence[Output], entries: Mapping[str, Any]) -> None:
    """The entries of a resumed run may be an earlier release's, with fewer figures or further sizes."""
    suffixes = [f"_{name}" for name in model.structures] if len(model.structures) > 1 else [""]
    areas = "min_area", "max_area", *(f"area_{output.folder}" for output in written)
    sizes = [f"{column}{suffix}" for column in areas for suffix in suffixes]
    columns = list(dict.fromkeys(column for entry in entries.values() for column in entry.get("measured", ())))
    novelty = {name: entry.get("novelty") for name, entry in entries.items()}
    names = sorted(entries, key=lambda name: (-max(novelty[name] or 0, 0), -entries[name]["disagreement"]))
    rows = (
        [
            name,
            entries[name]["disagreement"],
            *entries[name]["areas"][: len(sizes)],
            None if novelty[name] is None else int(novelty[name] > 0),
            *map(entries[name].get("measured", {}).get, columns),
        ]
        for name in names
    )
    write_table(path, ["image", "disagreement", *sizes, "unfamiliar", *columns], rows)
    if unfamiliar := [name for name in names if (novelty[name] or 0) > 0]:
        warn(
            f"Unfamiliar: {len(unfamiliar):,} of {counted(len(names), 'image')} ({some(unfamiliar)}). They are unlike "
            f"the training images, so check their masks; {path.name} lists them first. About 1 in 25 ordinary images "
            "is marked too."
        )


def caveats(model: Model) -> list[str]:
    """Whether the model is poor, and why some of the columns are blank."""
    ranges = model.card.calibration.ranges.caveat or (
        "Ranges hold only for a spread of 1." if model.spread != 1 else None
    )
    sentences = (
        *poor_lines(model.card.calibration.quality),
        None if model.card.calibration.familiar else _CANNOT_TELL,
        ranges,
    )
    return list(filter(None, sentences))
