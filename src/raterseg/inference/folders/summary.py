"""`summary.csv`: a row for each predicted image, the most doubtful first."""

import math
from collections.abc import Iterator, Mapping, Sequence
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


def summary_entry(prediction: ImageOutputs, areas: Sequence[float], asked: Sequence[Output]) -> dict[str, Any]:
    """Plain values, for the journal. `areas` are those of each written output's structures.

    The variants among `asked` are measured too. One that is the only mask takes the place of the consensus.
    """
    ratios = {ratio.name for ratio in prediction.card.calibration.ranges.ratios}

    def named(sizes: Mapping[str, Mapping[str, Any]], infix: str = "") -> Iterator[tuple[str, Any]]:
        for structure, columns in sizes.items():
            for column, value in columns.items():
                yield column + infix + f"_{structure}" * (len(sizes) > 1 and column not in ratios), value

    consensus, variants = dict[str, Any](), dict[str, Any]()
    for name, estimate in named(prediction.measurements) if _has_consensus(asked) else ():
        consensus |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    if prediction.card.objects != "region":
        counts = {name: _counts(prediction, index, asked) for index, name in enumerate(prediction.structures)}
        variants |= named(counts)
    for output in asked:
        variants |= named(prediction.sizes(output), f"_{output.folder}" * (len(asked) > 1)) if output.number else ()
    return {
        "disagreement": prediction.disagreement,
        "areas": [*prediction.area_range.T.ravel().tolist(), *areas],
        "novelty": prediction.novelty,
        "measured": {name: None if math.isnan(value) else value for name, value in consensus.items()},
        "variants": {name: None if math.isnan(value) else value for name, value in variants.items()},
    }


def _counts(prediction: ImageOutputs, structure: int, asked: Sequence[Output]) -> dict[str, int]:
    counted_output = asked[0] if len(asked) == 1 else None
    count, (fewest, most) = (
        prediction.objects(counted_output, structure).values.max(initial=0),
        prediction.count_range(structure),
    )
    return {"count": int(count), "min_count": fewest, "max_count": most}


def _has_consensus(outputs: Sequence[Output]) -> bool:
    """Where no mask is written or none was asked for by name, the consensus is measured."""
    return not outputs or not outputs[0].number


def write_summary(path: Path, model: Model, written: Sequence[Output], entries: Mapping[str, Any]) -> None:
    """The entries of a resumed run may be an earlier release's, with fewer figures or further sizes."""
    suffixes = [f"_{name}" for name in model.structures] if len(model.structures) > 1 else [""]
    areas = "min_area", "max_area", *(f"area_{output.folder}" for output in written)
    sizes = [f"{column}{suffix}" for column in areas for suffix in suffixes]
    measured = {
        name: (entry.get("measured", {}) if _has_consensus(written) else {}) | entry.get("variants", {})
        for name, entry in entries.items()
    }
    if model.is_volumetric:  # a release called it so, though it is taken within a slice
        old, new = "longest_diameter", "longest_in_slice_diameter"
        measured = {name: {key.replace(old, new): x for key, x in row.items()} for name, row in measured.items()}
    columns = list(dict.fromkeys(column for figures in measured.values() for column in figures))
    novelty = {name: entry.get("novelty") for name, entry in entries.items()}
    names = sorted(entries, key=lambda name: (-max(novelty[name] or 0, 0), -entries[name]["disagreement"]))
    rows = (
        [
            name,
            entries[name]["disagreement"],
            *entries[name]["areas"][: len(sizes)],
            None if novelty[name] is None else int(novelty[name] > 0),
            *map(measured[name].get, columns),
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
