"""Write the tables of `results.csv` and `figures.csv` into the README and the manual, between the marks for each."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from figures import read_figures

ROOT = Path(__file__).parents[1]
_MARKED = re.compile(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", re.DOTALL)
_IN_README = ("Default", "ResNet-18 U-Net on fused masks")

Runs = dict[tuple[str, str, str], dict[str, dict[str, float]]]
"""By data, images and minutes, then by model and by seed. A later run replaces an earlier one."""


def read_runs() -> Runs:
    runs: Runs = defaultdict(lambda: defaultdict(dict))
    with (ROOT / "benchmarks/results.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            data = row["data"] + ", object F1" * bool(row["object_f1"])
            runs[data, row["images"], row["minutes"]][row["model"]][row["seed"]] = float(
                row["object_f1"] or row["dice"]
            )
    return runs


def accuracy(runs: Runs, models: tuple[str, ...], with_seeds: bool) -> str:
    def cell(scores: dict[str, float]) -> str:
        several = (
            f" ({min(scores.values()):.3f} to {max(scores.values()):.3f})" if with_seeds and len(scores) > 1 else ""
        )
        return f"{fmean(scores.values()):.3f}{several}"

    rows = [["Data", "Training images", "Minutes", *models]]
    for key in sorted(runs, key=lambda key: (key[0], key[1].rjust(9, "0"))):
        if with_seeds or set(models) <= set(runs[key]):
            rows.append([*key, *(cell(runs[key][model]) if model in runs[key] else "" for model in models)])
    return markdown(*rows)


def figures(rows: dict[str, dict[str, str]]) -> str:
    columns = list(dict.fromkeys(column for cells in rows.values() for column in cells))
    return markdown(["", *columns], *([row, *(cells.get(x, "") for x in columns)] for row, cells in rows.items()))


def markdown(headings: list[str], *rows: list[str]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))


def filled(page: Path, tables: dict[str, str]) -> str:
    return _MARKED.sub(lambda mark: f"<!-- {mark[1]} -->\n\n{tables[mark[1]]}\n<!-- end -->", page.read_text("utf-8"))


def pages() -> dict[Path, str]:
    """What each page should hold."""
    runs = read_runs()
    every_model = tuple(dict.fromkeys(model for by_model in runs.values() for model in by_model))
    others = {name: figures(rows) for name, rows in read_figures().items()}
    tables = {
        ROOT / "README.md": {"accuracy": accuracy(runs, _IN_README, False)},
        ROOT / "docs/benchmarks.md": {"accuracy": accuracy(runs, every_model, True), **others},
    }
    return {page: filled(page, named) for page, named in tables.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
