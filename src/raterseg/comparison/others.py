"""The rows of a comparison that other tools predicted."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from raterseg.comparison.examples import DRAWN
from raterseg.core.errors import RatersegError, argument, unknown
from raterseg.data.dataset import Dataset
from raterseg.evaluation.evaluate import Predictions, open_predictions
from raterseg.evaluation.sources.coding import Labels
from raterseg.evaluation.sources.outputs import OutputSource


def open_others(
    predictions: Mapping[str, Predictions | Sequence[Predictions]],
    labels: Mapping[str, Labels],
    data: Dataset,
    methods: Sequence[str],
) -> dict[str, list[OutputSource]]:
    """By row, a source for each of its runs."""
    for name in labels:
        if name not in predictions:
            raise unknown(f"row in {argument('labels')}:", name, predictions)
    sources = {}
    for name, given in predictions.items():
        if not name.strip() or name in (*methods, DRAWN):
            raise RatersegError(f"'{name}' in {argument('predictions')} is empty or taken. Give the row another name.")
        runs = [given] if isinstance(given, str | os.PathLike | Mapping) else list(given)
        if not runs or not all(isinstance(run, str | os.PathLike | Mapping) for run in runs):
            raise RatersegError(
                f"The predictions of {name} must be a folder, a dict of arrays by image name, or a list of such runs."
            )
        if len({id(run) if isinstance(run, Mapping) else Path(run).resolve() for run in runs}) < len(runs):
            raise RatersegError(f"The same predictions are given twice for {name}. Give each run once.")
        sources[name] = [open_predictions(run, data, labels.get(name)) for run in runs]
    return sources
