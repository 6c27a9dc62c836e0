"""`audit_dataset`: the audit, with a model if one is asked for. Without one, torch is never imported."""

import os
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from raterseg.audit import audit
from raterseg.audit.results import Audit
from raterseg.core.errors import RatersegError, argument
from raterseg.data.dataset import Dataset
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.model.settings import LEARNING, Settings, takes

if TYPE_CHECKING:
    from raterseg.inference.model import Model

_DEFAULT_MINUTES = 5


@takes(LEARNING)
def audit_dataset(
    data: DataLike,
    *,
    by: Sequence[str] = (),
    reference: str | Sequence[str] | None = None,
    exclude_raters: Sequence[str] = (),
    tolerance: float | None = None,
    model: "Model | str | os.PathLike[str] | None" = None,
    learn: bool = False,
    device: str = "auto",
    verbose: bool = False,
    _started: float | None = None,
    **asked: Any,
) -> Audit:
    """Audit every mask of a data set, whatever its split.

    With `learn` or `model`, the masks are also checked against a model, which is the only real check of an
    image's only mask. The settings of a training apply to `learn`, whose budget is five minutes by default.

    Args:
        data: A `Dataset`, or the folder or manifest of one. It needs images only for a model.
        by: Columns to break the agreement down by.
        reference: A trusted rater or several, with whom each other rater is compared instead of with all the rest.
            Or `consensus`, for the label that `fuse` would make of each image's masks.
        exclude_raters: The names of raters to leave out.
        tolerance: For surface Dice and the added path length, in the data set's unit. By default two pixels.
        model: A model to check against, or its path.
        learn: Whether to train two models for the purpose. Each checks the half of the images that it never saw.
        device: Where the models run: auto, cpu, cuda, cuda:N or mps.
        verbose: Whether to show progress.

    Returns:
        The findings, the figures for each structure, the suspicious masks, and the images that most need a second
        opinion. `write_report` saves them.

    Example:
        >>> import numpy as np, raterseg
        >>> rows = np.indices((20, 20))[0]
        >>> data = raterseg.dataset_from_arrays([rows], [{"ann": rows < 8, "bob": rows < 10}])
        >>> raterseg.audit_dataset(data).structures["foreground"].conformity_index
        0.8
        >>> judged = raterseg.audit_dataset("study", model="model")
    """
    started = time.monotonic() if _started is None else _started
    settings = checked_settings(learn, model is not None, asked)
    excluded = [exclude_raters] if isinstance(exclude_raters, str) else exclude_raters
    dataset, make_judge = as_dataset(data, verbose), None
    dataset = dataset.without_raters(excluded) if excluded else dataset  # so that the result has the caller's cases
    if learn or model is not None:
        dataset.require_images(argument("learn", True) if learn else argument("model"))
        make_judge = _judge_maker(dataset, model, settings, started, device, verbose)
    return audit.audit_dataset(
        dataset, by=by, reference=reference, tolerance=tolerance, verbose=verbose, make_judge=make_judge
    )


def checked_settings(learn: bool, has_model: bool, asked: dict[str, Any]) -> Settings:
    settings = Settings(**asked)
    if learn and has_model:
        raise RatersegError(f"{argument('learn', True)} and {argument('model')} each give a model. Choose one.")
    if not learn and (given := [argument(*pair) for pair in settings.given().items()]):
        raise RatersegError(f"{given[0]} is for a model that the audit trains. Add {argument('learn', True)}.")
    return settings


def _judge_maker(
    data: Dataset,
    model: "Model | str | os.PathLike[str] | None",
    settings: Settings,
    started: float,
    device: str,
    verbose: bool,
) -> audit.MakeJudge:
    from raterseg.inference.device import choose_device
    from raterseg.inference.model import as_model
    from raterseg.labelling.judges import judge_by_halves, judge_by_model

    if model is not None:
        judge = judge_by_model(data, as_model(model, device))
        return lambda drawn: judge
    deadline = None if settings.steps else started + 60 * (settings.minutes or _DEFAULT_MINUTES)
    return partial(judge_by_halves, data, settings, deadline, choose_device(device), verbose)
