"""`train`: from a data set to a model."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import torch

from raterseg.data.exclusions import without_listed
from raterseg.data.load import DataLike, as_dataset
from raterseg.errors import RatersegError, counted, warn
from raterseg.io.output import check_output_folder
from raterseg.model.card import KnownImage, ModelCard
from raterseg.model.model import Model, on_device
from raterseg.model.preprocessing import Preprocessing
from raterseg.progress import console, printable
from raterseg.training.batches import Batches
from raterseg.training.cache import Cache
from raterseg.training.display import Display
from raterseg.training.learner import DivergedError, Learner, fit
from raterseg.training.plan import Plan, make_plan
from raterseg.training.settings import Settings
from raterseg.training.supervisor import Supervisor

_TOO_FEW_STEPS = 50


def train(
    data: DataLike,
    output: str | os.PathLike[str] | None = None,
    *,
    method: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    styles: int | None = None,
    ignore_raters: bool = False,
    exclude_raters: Sequence[str] = (),
    exclude: str | os.PathLike[str] | None = None,
    recipe: str = "default",
    options: Mapping[str, object] | None = None,
    size: int | None = None,
    patches: bool | None = None,
    batch_size: int | None = None,
    augment: str | None = None,
    encoder: str | None = None,
    encoder_weights: str | os.PathLike[str] | None = None,
    pretrained: bool = True,
    seed: int = 0,
    device: str = "auto",
    verbose: bool = True,
    _started: float | None = None,
) -> Model:
    """Train a model, and return it with the weights that did best on the validation split.

    With `output`, each better checkpoint is saved there as training goes. The other arguments are the flags
    of `raterseg train`; whatever is left out is chosen from the data and the machine.
    """
    started = time.monotonic() if _started is None else _started
    settings = Settings(
        method=method,
        recipe=recipe,
        options=options or {},
        minutes=minutes,
        steps=steps,
        epochs=epochs,
        size=size,
        patches=patches,
        batch_size=batch_size,
        augment=augment,
        encoder=encoder,
        encoder_weights=None if encoder_weights is None else Path(encoder_weights),
        pretrained=pretrained,
        styles=styles,
        seed=seed,
        device=device,
    )
    folder = None if output is None else Path(output)
    if folder:
        check_output_folder(folder)
    dataset = without_listed(as_dataset(data, verbose), exclude)
    dataset = dataset.without_raters([exclude_raters] if isinstance(exclude_raters, str) else exclude_raters)
    plan = make_plan(dataset.anonymous() if ignore_raters else dataset, settings)
    for line in plan.describe():
        console(verbose).print(printable(line))
    with _seeded(plan):
        return _run(plan, folder, started, verbose)


def _run(plan: Plan, folder: Path | None, started: float, verbose: bool) -> Model:
    training = Cache(plan.data.subset("train"), plan.geometry, plan.channels, verbose)
    for name, is_drawn in zip(plan.data.structures.names, training.structures_drawn(), strict=True):
        if not is_drawn:
            raise RatersegError(
                f"{plan.data.origin}: no training mask has any pixel of '{name}', so it cannot be learned. "
                "Check the masks, and the values in dataset.toml."
            )
    validation = plan.data.subset("val")
    held_out = Cache(validation, plan.geometry, plan.channels, verbose) if validation.cases else training
    preprocessing = Preprocessing(plan.geometry, *training.intensity_statistics(), plan.data.reader.apply_exif)
    card = _card(plan, preprocessing)
    model = Model(card, on_device(card.build_network(plan.encoder), plan.device))
    raters = plan.data.subset("train").raters
    batches, held_out_batches = (
        Batches(cache, raters, plan.recipe.batch_size, plan.seed) for cache in (training, held_out)
    )

    with Display(verbose) as display:
        supervisor = Supervisor(plan, model, held_out_batches, folder, started, display)
        try:
            fit(Learner(model.network, plan.recipe, preprocessing), batches, supervisor, plan.device)
        except DivergedError as error:
            saved = f"The last good checkpoint is in {folder}." if folder and model.history else "Nothing was saved."
            raise RatersegError(
                f"{error} {saved} Look for images with extreme values, or try another --seed or --encoder."
            ) from error
    model.network.load_state_dict(supervisor.best_weights)
    model.network.zero_grad()
    on_device(model.network, plan.device).eval()
    if plan.budget.minutes and model.history[-1].step < _TOO_FEW_STEPS:
        warn(
            f"The time allowed only {counted(model.history[-1].step, 'step')}, too few to learn much. Raise --minutes."
        )
    return model


def _card(plan: Plan, preprocessing: Preprocessing) -> ModelCard:
    recipe = {key: value for key, value in asdict(plan.recipe).items() if key not in ("options", "encoder", "epochs")}
    record = {
        "raterseg": version("raterseg"),
        "recipe": plan.recipe_name,
        **recipe,
        **asdict(plan.budget),
        "pretrained": plan.encoder.pretrained,
        "seed": plan.seed,
    }
    split = tuple(KnownImage(case.name, case.digest, str(case.split), case.group) for case in plan.data.cases)
    return ModelCard(
        plan.method, plan.options, plan.encoder.name, plan.data.structures, plan.variants, preprocessing, split, record
    )


@contextmanager
def _seeded(plan: Plan) -> Iterator[None]:
    """Seed the run, and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=[plan.device] if plan.device.type == "cuda" else []):
        torch.manual_seed(plan.seed)
        yield
