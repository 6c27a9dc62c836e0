"""`figures.csv`: the cells of the manual's tables of results, as the benchmarks measured them."""

import csv
from collections import defaultdict
from pathlib import Path

FIGURES = Path(__file__).with_name("figures.csv")


def record(table: str, row: str, cells: dict[str, str]) -> None:
    print(table, row, cells, flush=True)
    with FIGURES.open("a", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows((table, row, *cell) for cell in cells.items())


def read_figures() -> dict[str, dict[str, dict[str, str]]]:
    """By table, row and column. A later figure replaces an earlier one."""
    tables: dict[str, dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    with FIGURES.open(encoding="utf-8") as file:
        for table, row, column, text in csv.reader(file):
            tables[table][row][column] = text
    return tables
