"""Compare the methods, and test the claims of TAB's and StyleSeg's papers. Each comparison goes on where it stopped.

    python benchmarks/methods.py riga isic2017 lidc cells
    python benchmarks/tables.py

Every method gets the same network, input and steps. The runs are kept in `runs/`, with the report of each comparison.
"""

import argparse
import math
import os
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from figures import record

import raterseg
from raterseg.comparison.results import MethodScores
from raterseg.inference.allocator import keep_freed_memory


class Experiment(NamedTuple):
    methods: list[str]
    """The first is the one that the others' differences are from."""
    columns: dict[str, str]
    """The heading of each measure. The differences are in the first."""
    settings: dict[str, Any]


_MEAN_VOTE = "dice_weight=1"
_ABLATIONS = [f"tab:ablation={part}" for part in ("no-preference", "no-stochastic", "diagonal", "low-rank")]
_STYLES = {"best": "Best style", "mean": "Mean style", "worst": "Worst style"}
_SMALL = {"size": 64, "patches": False, "steps": 300}
_UNNAMED = ["prism", f"thresholds:{_MEAN_VOTE}", "mhp", "styleseg"]
EXPERIMENTS = {
    "riga": Experiment(
        ["prism", f"mv-unet:{_MEAN_VOTE}", "mh-unet", "cm-net", "padl", "multi-net:steps=100", "tab", *_ABLATIONS],
        {"per_rater_dice": "Per-rater Dice", "average": "Average"},
        _SMALL,
    ),
    "isic2017": Experiment(
        [*(f"{name}:styles=3" for name in _UNNAMED), "mhp:styles=6", "styleseg:styles=6", "naive"],
        _STYLES,
        _SMALL | {"ignore_raters": True},
    ),
    "lidc": Experiment(_UNNAMED, {"ged": "GED", **_STYLES}, _SMALL | {"styles": [4]}),
    "cells": Experiment(
        [f"styleseg:styles={count}" for count in (2, 3, 4)],
        _STYLES,
        _SMALL | {"steps": 200, "ignore_raters": True, "by": ["rater", "tool"]},
    ),
}


def cells(scores: MethodScores, columns: dict[str, str]) -> dict[str, str]:
    found = {heading: f"{scores.measures[name].mean.value:.3f}" for name, heading in columns.items()}
    first, heading = next(iter(columns.items()))
    gap = scores.measures[first].difference
    return found | {f"{heading}, less the first row's": f"{gap:+.3f}" if gap.value else ""}


def preferences(scores: MethodScores) -> dict[str, str]:
    """Whether each rater keeps to a style with each tool, and which style wins most masks of each tool."""
    strengths = [group.as2 for name, group in scores.groups.items() if ":" not in name and not math.isnan(group.as2)]
    tools = {name.removeprefix("tool: "): group for name, group in scores.groups.items() if name.startswith("tool: ")}
    winners = {f"Style of {name}": max(each.shares, key=each.shares.get) for name, each in tools.items()}
    return {"Mean AS²": f"{fmean(strengths):.2f}", **winners}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", choices=EXPERIMENTS, help="The names of sets in RATERSEG_DATA.")
    parser.add_argument("--runs", type=Path, default=Path("runs"))
    given = parser.parse_args()
    keep_freed_memory()
    for name in given.data:
        (methods, columns, settings), folder = EXPERIMENTS[name], given.runs / name
        result = raterseg.compare(Path(os.environ["RATERSEG_DATA"], name), folder, methods=methods, **settings)
        raterseg.write_report(result, folder)
        *_, last_structure = result.tests["test"].values()
        for method, scores in last_structure.items():
            record(name, f"`{method}`", cells(scores, columns) | (preferences(scores) if "by" in settings else {}))


if __name__ == "__main__":
    main()
