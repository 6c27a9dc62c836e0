"""`compare`: several methods on the same splits, encoder, input, augmentation and steps."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from raterseg.comparison.entries import Entry, parse_entries
from raterseg.comparison.examples import side_by_side
from raterseg.comparison.folder import data_digest, open_folder, run_folder, short_digest
from raterseg.comparison.folds import shared_splits
from raterseg.comparison.results import Comparison, MethodCost
from raterseg.comparison.scores import RunScores
from raterseg.comparison.summary import method_scores
from raterseg.data.dataset import Dataset
from raterseg.data.load import DataLike, as_dataset
from raterseg.data.matching import match_structures
from raterseg.errors import RatersegError, StoppedError, argument, brief, listed, unknown
from raterseg.evaluation.evaluate import evaluate
from raterseg.io.output import sole_writer
from raterseg.methods.registry import find_method
from raterseg.model.device import choose_device
from raterseg.model.model import Model, load_model
from raterseg.progress import console, printable
from raterseg.settings import SHARED, Settings, takes
from raterseg.training.train import train

_DEFAULT_STEPS = 500
_TEST_SPLIT = "test"


@dataclass(frozen=True, eq=False)
class _Run:
    entry: Entry
    seed: int
    fold: int | None
    data: Dataset
    folder: Path

    def __str__(self) -> str:
        return f"{self.entry.label}, seed {self.seed}" + ("" if self.fold is None else f", fold {self.fold + 1}")


@takes(SHARED)
def compare(
    data: DataLike,
    output: str | os.PathLike[str],
    *,
    methods: Sequence[str],
    seeds: int = 1,
    folds: int | None = None,
    styles: Sequence[int | str] = (),
    reference: str | None = None,
    test_on: Sequence[DataLike] = (),
    by: Sequence[str] = (),
    samples: int = 0,
    device: str = "auto",
    verbose: bool = True,
    **asked: Any,
) -> Comparison:
    """Train and score each of `methods` in `output`, skipping the runs that are already there.

    A run that fails is listed in `.failures`, and the others go on. `write_report` makes the tables and the page.
    """
    common = Settings(**asked)
    if not (common.steps or common.epochs):
        common = replace(common, steps=_DEFAULT_STEPS)
    if seeds < 1 or samples < 0:
        raise RatersegError(f"{argument('seeds')} must be 1 or more, and {argument('samples')} 0 or more.")
    entries = parse_entries([methods] if isinstance(methods, str) else methods, styles, common, seeds)
    reference = _reference(reference, entries)
    choose_device(device)
    dataset, folder = as_dataset(data, verbose), Path(output)
    columns, splits = dataset.columns(by), shared_splits(dataset, folds)
    further = _further_tests(dataset, test_on, verbose)
    settings = common.given() | ({"folds": folds} if folds else {})

    # Seed by seed, so that a comparison cut short has every method.
    runs = [
        _Run(entry, seed, fold, split, run_folder(folder, entry.trained_as, seed, fold))
        for seed in range(max(entry.seeds for entry in entries))
        for fold, split in zip(range(folds) if folds else [None], splits, strict=True)
        for entry in entries
        if seed < entry.seeds
    ]
    with sole_writer(folder):
        open_folder(folder, dataset, settings)
        scored, failures = _run_all(runs, lambda run: _scores(run, further, columns, samples, device), verbose)
    return _summarised(dataset, settings, reference, entries, scored, failures, device)


def _run_all(
    runs: list[_Run], score: Callable[[_Run], dict[str, RunScores]], verbose: bool
) -> tuple[dict[_Run, dict[str, RunScores]], dict[str, str]]:
    scored, failures = {}, {}
    for number, run in enumerate(runs, start=1):
        console(verbose).print(printable(f"Run {number} of {len(runs)}: {run}"))
        try:
            scored[run] = score(run)
        except StoppedError as error:
            raise StoppedError(f"Stopped during {run}. The same command goes on from there.", error.signal) from error
        except Exception as error:  # whatever it is, hours of other runs must not be lost to it
            failures[str(run)] = (
                str(error) if isinstance(error, RatersegError) else f"{type(error).__name__}: {brief(error)}"
            )
            console(verbose).print(printable(f"  Failed: {failures[str(run)]}"))
    if not scored:
        raise listed("Every run failed.", [f"{run}: {cause}" for run, cause in failures.items()])
    return scored, failures


def _reference(asked: str | None, entries: list[Entry]) -> str:
    if asked is None:
        return entries[0].label
    for entry in entries:
        if sorted(entry.label.split(":")) == sorted(asked.split(":")):
            return entry.label
    raise unknown("reference", asked, [entry.label for entry in entries])


def _further_tests(data: Dataset, others: Sequence[DataLike], verbose: bool) -> dict[str, Dataset]:
    tests: dict[str, Dataset] = {}
    for other in [others] if isinstance(others, str | os.PathLike | Dataset) else others:
        dataset = as_dataset(other, verbose)
        match_structures(dataset, data.structures.names)
        if dataset.dimensions != data.dimensions:
            raise RatersegError(f"{dataset.origin}: only one of it and {data.origin} holds volumes. Leave it out.")
        tests[str(dataset.location or f"data set {len(tests) + 2}")] = dataset
    return tests


def _scores(run: _Run, further: dict[str, Dataset], by: list[str], samples: int, device: str) -> dict[str, RunScores]:
    @cache
    def model() -> Model:
        asked: dict[str, Any] = run.entry.settings.given() | {"seed": run.seed}
        trained = train(run.data, run.folder / "model", **asked, resume=True, device=device, verbose=False)
        return trained.with_spread(run.entry.spread)

    scores = {}
    for name, data in {_TEST_SPLIT: run.data, **further}.items():
        columns = [column for column in by if column in data.known_columns]
        values = [[case.describe(mask, columns) for mask in case.annotations] for case in data.cases]
        path = (
            run.folder / f"scores-{short_digest((data_digest(data), columns, values, samples, run.entry.spread))}.json"
        )
        if not path.is_file():
            result = evaluate(model(), data, split="test" if data is run.data else None, by=columns, samples=samples)
            RunScores.of(result, sum(weight.numel() for weight in model().network.parameters())).write(path)
        scores[name] = RunScores.read(path)
    return scores


def _summarised(
    data: Dataset,
    settings: dict[str, Any],
    reference: str,
    entries: list[Entry],
    scored: dict[_Run, dict[str, RunScores]],
    failures: dict[str, str],
    device: str,
) -> Comparison:
    by_label = {entry.label: runs for entry in entries if (runs := [run for run in scored if run.entry is entry])}
    first = next(iter(scored))

    def by_seed(label: str, test: str) -> dict[int, list[RunScores]]:
        seeds = defaultdict(list)
        for run in by_label.get(label, ()):
            seeds[run.seed].append(scored[run][test])
        return seeds

    def cost(runs: list[_Run]) -> MethodCost:
        scores = [scored[run][_TEST_SPLIT] for run in runs]
        caveat = find_method(str(runs[0].entry.settings.method)).caveat(runs[0].data.subset("train"))
        return MethodCost(len(scores), fmean(run.seconds for run in scores), scores[0].parameters, caveat)

    def models() -> Iterator[tuple[str, Model]]:
        for label, (run, *_) in by_label.items():
            if run.fold == first.fold and (run.folder / "model").is_dir():  # models may be deleted to save space
                yield label, load_model(run.folder / "model", device=device).with_spread(run.entry.spread)

    tests = {
        test: {
            structure: {row: method_scores(by_seed(row, test), by_seed(reference, test), structure) for row in by_label}
            for structure in scores.measures
        }
        for test, scores in scored[first].items()
    }
    masks = [
        {
            "method": run.entry.label,
            "seed": run.seed,
            "fold": "" if run.fold is None else run.fold + 1,
            "test": test,
            **row,
        }
        for run, by_test in scored.items()
        for test, scores in by_test.items()
        for row in scores.masks
    ]
    costs = {label: cost(runs) for label, runs in by_label.items()}
    examples = tuple(side_by_side(first.data.subset("test"), models()))
    return Comparison(data.origin, settings, reference, costs, tests, failures, masks, examples)
