"""`README.md`, the data card of a fused set that stands alone."""

import re
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from raterseg.core.errors import counted, some
from raterseg.data.dataset import Dataset
from raterseg.storage.output import write_text

RULES_IN_WORDS = {
    "midway": "what more than half of the raters marked; where exactly half did, the contour runs midway",
    "majority": "what more than half of the raters marked",
    "mean": "the share of the raters who marked each pixel, times 255",
    "union": "what any rater marked",
    "intersection": "what every rater marked",
    "staple": "STAPLE's estimate from the masks of that image",
    "staple-pooled": "STAPLE's estimate, with each rater's reliability taken from all images",
}
_OBJECTS = " Each object was voted on first, and has a number of its own. `objects.csv` says who marked it."


def write_card(folder: Path, data: Dataset, method: str, entries: Mapping[str, Any], has_objects: bool) -> None:
    """`entries` are the journal's."""
    cases, noun = data.cases, "volume" if data.dimensions == 3 else "picture"
    splits = Counter(case.split or "no split" for case in cases)
    spacings = ("×".join(f"{x:.3g}" for x in case.grid.spacing[::-1]) for case in cases if case.grid.unit == "mm")
    opinions = Counter(int(data.annotated(case).sum(axis=0).max()) for case in cases)
    facts = {
        "Images": f"{counted(len(cases), noun)} ({', '.join(f'{name}: {count:,}' for name, count in splits.items())})",
        "Sizes": some(dict.fromkeys("×".join(map(str, case.shape[::-1])) for case in cases)),
        "Spacing in mm": some(dict.fromkeys(spacings)) or "unknown",
        "Structures": ", ".join(data.structures.names),
        "Named raters": len(data.raters),
        "Masks per image": ", ".join(
            f"{masks} on {counted(count, 'image')}" for masks, count in sorted(opinions.items())
        ),
        "Masks left out": len(data.unused),
        "Images left out": len(data.left_out),
        "Images settled in a review": sum(any(mask.settled for mask in case.annotations) for case in cases),
        "Images that are partly model-labelled": sum(bool(entry.get("model_labelled")) for entry in entries.values()),
        "Images on which the raters hardly agree": sum(bool(entry.get("shrunk")) for entry in entries.values()),
    }
    lines = [
        "# Data card\n",
        f"These labels were fused from raters' masks by raterseg {version('raterseg')}, with the method `{method}`.",
        f"Each label is {RULES_IN_WORDS[method]}.{_OBJECTS * has_objects}\n",
        *(f"- {name}: {_as_text(str(value))}" for name, value in facts.items()),
        "\n`manifest.csv` pairs each image with its label, and `dataset.toml` says what the labels' values mean.",
        "`provenance.json` lists the masks that went into each label, with their raters and checksums.\n",
        "## Limits\n",
        "A fused label hides where the raters disagreed, and it keeps any error that most of them made.",
        "This card does not know the images' source, licence or consent. Add those before you share the set.",
    ]
    write_text(folder / "README.md", "\n".join(lines) + "\n")


def _as_text(text: str) -> str:
    return re.sub(r"[\\`*_<>\[\]&]", r"\\\g<0>", " ".join(text.split()))
