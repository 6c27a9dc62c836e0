"""`compare`: several methods on the same splits, encoder, input, augmentation and steps."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, product
from pathlib import Path
from statistics import fmean
from typing import Any

from raterseg.comparison.entries import Entry, parse_entries
from raterseg.comparison.examples import side_by_side
from raterseg.comparison.folder import data_digest, open_folder, run_folder, short_digest
from raterseg.comparison.others import open_others
from raterseg.comparison.results import CROSS_VALIDATION, GIVEN_TEST, MAIN_TEST, Comparison, MethodCost
from raterseg.comparison.scores import SCORES_FORMAT, RunScores
from raterseg.comparison.splits import number_of_folds, shared_splits, write_splits
from raterseg.comparison.summary import RunsBySeed, paired_scores, rank, scored_images
from raterseg.core.errors import RatersegError, StoppedError, argument, brief, listed, some, unknown, warn
from raterseg.core.progress import console, printable, tracked
from raterseg.data.dataset import Dataset
from raterseg.data.matching import match_structures
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.evaluation.evaluate import Predictions, evaluate, evaluate_source
from raterseg.evaluation.sources.coding import Labels
from raterseg.evaluation.sources.model_source import ModelSource
from raterseg.evaluation.sources.outputs import OutputSource
from raterseg.inference.device import choose_device
from raterseg.inference.model import Model, load_model
from raterseg.methods.base import Method
from raterseg.methods.registry import METHODS, find_method, method_name
from raterseg.model.settings import SHARED, Settings, takes
from raterseg.storage.output import sole_writer
from raterseg.training.train import train

_DEFAULT_STEPS = 500
_FOLDERS = re.compile(r"(?<![\w./\\:])(?:[A-Za-z]:)?[/\\](?:[^/\\\n:]*[^/\\\n: ][/\\])+")
"""Those of an absolute path in a message. A report gets shared, and they can name people."""


@dataclass(frozen=True, eq=False)
class _Run:
    entry: Entry
    seed: int
    fold: int | None
    data: Dataset
    folder: Path

    def __str__(self) -> str:
        return f"{self.entry.label}, seed {self.seed}" + ("" if self.fold is None else f", fold {self.fold + 1}")


@dataclass(frozen=True)
class _Scored:
    """A run that was trained here, or one whose predictions were given."""

    label: str
    seed: int
    fold: int | None
    tests: dict[str, RunScores]


@takes(SHARED)
def compare(
    data: DataLike,
    output: str | os.PathLike[str],
    *,
    methods: Sequence[str | type[Method]] = (),
    predictions: Mapping[str, Predictions | Sequence[Predictions]] | None = None,
    labels: Mapping[str, Labels] | None = None,
    seeds: int = 1,
    folds: int | None = None,
    cross_validate: int | None = None,
    styles: Sequence[int | str] = (),
    reference: str | None = None,
    test_on: Sequence[DataLike] = (),
    by: Sequence[str] = (),
    samples: int = 0,
    minutes: float | None = None,
    device: str = "auto",
    verbose: bool = True,
    **asked: Any,
) -> Comparison:
    """Train several methods on the same splits, score them beside other tools' predictions, and test the differences.

    Runs that are already in `output` are not done again. A run that fails is listed in `.failures`, and the others
    go on.

    Args:
        data: The data set, or its path.
        output: A new folder, or that of a comparison to go on with.
        methods: The methods to train: names, each with any settings after colons as in `"prism:styles=3"`, or your own
            subclasses of `Method`.
        predictions: Further rows, by name: a folder or a dict of arrays as `evaluate_predictions` takes them, or a
            list of those with one for each seed.
        labels: For a row of `predictions`, each structure's values in its masks, such as `{"other": {"cup": 2}}`.
        seeds: The number of runs of each method, or of each method and fold.
        folds: The number of folds for cross-validation on the images outside the test split.
        cross_validate: The number of folds for cross-validation on all images, for a set whose test split is too small
            to tell. The scores on that split are given too. Choose no settings by the result.
        styles: Numbers of styles. Each method that discovers styles gets a row for each.
        reference: The row that the differences are taken from. By default the first.
        test_on: Further data sets, on all of which each trained run is scored too.
        by: The columns that group masks in the style tables.
        samples: How many of each model's samples to score as well.
        minutes: The time for each run, to compare methods at equal time in place of equal steps.
        device: auto, cpu, cuda, cuda:N or mps.
        verbose: Whether to show progress.

    Returns:
        The figures. `write_report` makes the page and the tables, and `to_frame` a data frame.

    Example:
        >>> import raterseg
        >>> others = {"other": "other-tool"}
        >>> result = raterseg.compare("study", "comparison", methods=["naive"], predictions=others, verbose=False)
        >>> list(result.tests["test"]["foreground"])
        ['naive', 'other']
    """
    common = Settings(minutes=minutes, **asked)
    if not (common.steps or common.epochs or common.minutes):
        common = replace(common, steps=_DEFAULT_STEPS)
    if seeds < 1 or samples < 0:
        raise RatersegError(f"{argument('seeds')} must be 1 or more, and {argument('samples')} 0 or more.")
    folds = number_of_folds(folds, cross_validate)
    names = [method_name(method) for method in ([methods] if isinstance(methods, str | type) else methods)]
    entries = parse_entries(names, styles, common, seeds)
    rows = [*(entry.label for entry in entries), *(predictions or ())]
    if not rows:
        raise RatersegError(f"There is nothing to compare. Name some, as in {argument('methods', 'prism,mv-unet')}.")
    if test_on and not entries:
        raise RatersegError(
            f"{argument('test_on')} scores the models that are trained here. Add {argument('methods')}."
        )
    reference = _reference(reference, rows)
    choose_device(device)
    dataset, folder = as_dataset(data, verbose), Path(output)
    if entries:
        dataset.require_images("training")
    is_only_scored = not (entries or folds) and all(case.split == "test" for case in dataset.cases)
    columns, splits = (
        dataset.columns(by),
        [dataset] if is_only_scored else shared_splits(dataset, folds, bool(cross_validate)),
    )
    by_fold = dict(zip(range(folds) if folds else [None], splits, strict=True))
    further = _further_tests(dataset, test_on, verbose)
    others = open_others(predictions or {}, labels or {}, dataset, rows[: len(entries)])
    settings = common.without_folders().given() | (
        {"cross_validate" if cross_validate else "folds": folds} if folds else {}
    )

    # Seed by seed, so that a comparison cut short has every method.
    runs = [
        _Run(entry, seed, fold, split, run_folder(folder, entry.trained_as, seed, fold))
        for seed in range(max((entry.seeds for entry in entries), default=0))
        for fold, split in by_fold.items()
        for entry in entries
        if seed < entry.seeds
    ]
    with sole_writer(folder):
        open_folder(folder, dataset, settings, common.encoder_weights)
        write_splits(folder, dataset, splits)
        _warn_of_earlier_code(runs)
        # These come first, so that a missing file shows now and not after hours of training.
        given = list(_score_others(others, by_fold, columns, verbose))
        trained, failures = _run_all(runs, lambda run: _scores(run, further, columns, samples, device), verbose)
    if not trained and not given:
        raise listed("Every run failed.", [f"{run}: {cause}" for run, cause in failures.items()])

    scored = [*(_Scored(run.entry.label, run.seed, run.fold, tests) for run, tests in trained.items()), *given]
    costs = _costs(entries, trained, folder) | {
        label: MethodCost(
            len(sources) * len(splits),
            math.nan,
            None,
            None,
            tuple(source.label for source in sources),
            any(source.is_hard for source in sources),
        )
        for label, sources in others.items()
    }
    fold, split = scored[0].fold, CROSS_VALIDATION if folds else "test"
    shown = chain(_first_models(trained, fold, device), ((label, sources[0]) for label, sources in others.items()))
    examples = tuple(side_by_side(by_fold[fold].subset("test"), shown))
    masks = _mask_rows(scored, split)
    if given_test := {case.name for case in dataset.cases if cross_validate and case.split == "test"}:
        scored = [replace(run, tests=run.tests | {GIVEN_TEST: run.tests[MAIN_TEST].on(given_test)}) for run in scored]
    tests, images = {}, {}
    for test in scored[0].tests:
        by_seed, found = _rows(scored, list(costs), test), [run.tests[test] for run in scored if test in run.tests]
        structures = dict.fromkeys(name for run in found for name in run.measures)
        tests[test] = {name: paired_scores(by_seed, reference, name) for name in structures}
        images[test] = scored_images(found, further.get(test, dataset).distance_unit)
    ranking = rank(_rows(scored, list(costs), MAIN_TEST))
    causes = {run: _FOLDERS.sub("", cause) for run, cause in failures.items()}
    return Comparison(dataset.title, settings, reference, costs, tests, causes, ranking, images, masks, examples, split)


def _warn_of_earlier_code(runs: list[_Run]) -> None:
    """Runs are kept by their method's name, and a method from outside may have been edited since."""
    kept = {run.folder.parent for run in runs if run.entry.settings.method not in METHODS and run.folder.exists()}
    if kept:
        warn(f"The runs in {some(sorted(kept))} are used again. If their method's code has changed, delete them first.")


def _score_others(
    others: dict[str, list[OutputSource]], by_fold: dict[int | None, Dataset], by: list[str], verbose: bool
) -> Iterator[_Scored]:
    """Their scores are never stored, since their files may change."""
    for label, sources in others.items():
        console(verbose).print(printable(f"Scoring the predictions of {label}"))
        for (seed, source), (fold, data) in product(enumerate(sources), by_fold.items()):
            result = evaluate_source(source, data, "test", by, None, verbose)
            yield _Scored(label, seed, fold, {MAIN_TEST: RunScores.of(result, 0)})


def _run_all(
    runs: list[_Run], score: Callable[[_Run], dict[str, RunScores]], verbose: bool
) -> tuple[dict[_Run, dict[str, RunScores]], dict[str, str]]:
    scored, failures = {}, {}
    for number, run in enumerate(tracked(runs, "Training and scoring", len(runs), verbose), start=1):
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
    return scored, failures


def _reference(asked: str | None, labels: list[str]) -> str:
    if asked is None:
        return labels[0]
    for label in labels:
        if sorted(label.split(":")) == sorted(asked.split(":")):
            return label
    raise unknown("reference", asked, labels)


def _further_tests(data: Dataset, others: Sequence[DataLike], verbose: bool) -> dict[str, Dataset]:
    tests: dict[str, Dataset] = {}
    for other in [others] if isinstance(others, str | os.PathLike | Dataset) else others:
        dataset = as_dataset(other, verbose)
        match_structures(dataset, data.structures.names)
        if dataset.dimensions != data.dimensions:
            raise RatersegError(f"{dataset.origin}: only one of it and {data.origin} holds volumes. Leave it out.")
        is_named = dataset.location and dataset.title not in tests
        tests[dataset.title if is_named else f"data set {len(tests) + 2}"] = dataset
    return tests


def _scores(run: _Run, further: dict[str, Dataset], by: list[str], samples: int, device: str) -> dict[str, RunScores]:
    @cache
    def model() -> Model:
        asked: dict[str, Any] = run.entry.settings.given() | {"seed": run.seed}
        trained = train(run.data, run.folder / "model", **asked, resume=True, device=device, verbose=False)
        return trained.with_spread(run.entry.spread)

    scores = {}
    for name, data in {MAIN_TEST: run.data, **further}.items():
        columns = [column for column in by if column in data.known_columns]
        values = [[case.describe(mask, columns) for mask in case.annotations] for case in data.cases]
        path = (
            run.folder / f"scores-{short_digest((data_digest(data), columns, values, samples, run.entry.spread))}.json"
        )
        if not path.is_file():
            result = evaluate(model(), data, split="test" if data is run.data else None, by=columns, samples=samples)
            parameters = sum(weight.numel() for weight in model().network.parameters())
            SCORES_FORMAT.write(path, RunScores.of(result, parameters), indent=None)
        scores[name] = SCORES_FORMAT.read(path)
    return scores


def _costs(entries: list[Entry], trained: dict[_Run, dict[str, RunScores]], folder: Path) -> dict[str, MethodCost]:
    costs = {}
    for entry in entries:
        if runs := [run for run in trained if run.entry is entry]:
            scores = [trained[run][MAIN_TEST] for run in runs]
            caveat = find_method(str(entry.settings.method)).caveat(runs[0].data.subset("train"))
            seconds, model = fmean(run.seconds for run in scores), runs[0].folder.relative_to(folder) / "model"
            costs[entry.label] = MethodCost(len(runs), seconds, scores[0].parameters, caveat, model=model.as_posix())
    return costs


def _first_models(runs: Iterable[_Run], fold: int | None, device: str) -> Iterator[tuple[str, OutputSource]]:
    """Each method's first run on this fold, one in memory at a time. Models may have been deleted to save space."""
    first: dict[str, _Run] = {}
    for run in runs:
        if run.fold == fold and (run.folder / "model").is_dir():
            first.setdefault(run.entry.label, run)
    for label, run in first.items():
        model = load_model(run.folder / "model", device=device).with_spread(run.entry.spread)
        yield label, ModelSource(model, run.data, 0)


def _rows(scored: list[_Scored], labels: list[str], test: str) -> dict[str, RunsBySeed]:
    by_seed: dict[str, dict[int, list[RunScores]]] = {label: defaultdict(list) for label in labels}
    for run in scored:
        if test in run.tests:
            by_seed[run.label][run.seed].append(run.tests[test])
    return {label: seeds for label, seeds in by_seed.items() if seeds}


def _mask_rows(scored: list[_Scored], split: str) -> list[dict[str, Any]]:
    return [
        {"method": run.label, "seed": run.seed, "fold": "" if run.fold is None else run.fold + 1}
        | {"test": split if test == MAIN_TEST else test, **row}
        for run in scored
        for test, scores in run.tests.items()
        for row in scores.masks
    ]
