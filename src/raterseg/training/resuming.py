"""Finding the run to go on with, and making sure that it is the same run."""

from operator import attrgetter
from pathlib import Path
from typing import Any

from raterseg.core.errors import RatersegError, argument, counted, some
from raterseg.data.dataset import Dataset
from raterseg.inference.model import load_model
from raterseg.model.card import ModelCard
from raterseg.model.known_images import KnownImages
from raterseg.model.settings import Settings
from raterseg.model.storage import CARD_NAME
from raterseg.storage.output import check_output_folder, remove_leftovers
from raterseg.storage.resuming import check_same_run, unfinished
from raterseg.storage.stored import as_plain
from raterseg.training.loop.state import STATE_NAME, RunState


def check_free(folder: Path) -> None:
    if (folder / STATE_NAME).is_file():
        raise unfinished(folder)
    check_output_folder(folder)


def earlier_run(folder: Path) -> RunState | None:
    """None if there is nothing to go on with. The state is saved before the model, and deleted last."""
    if (folder / STATE_NAME).is_file():
        return RunState.read(folder)
    if (folder / CARD_NAME).is_file():
        model = load_model(folder, device="cpu")
        if not model.card.finished:
            raise RatersegError(f"{folder}: has no {STATE_NAME}, so its run cannot go on. Train into a new folder.")
        return RunState(model.card, history=model.history, best=model)
    remove_leftovers(folder)
    return None


def check_same_training(folder: Path, before: ModelCard, now: ModelCard, data: Dataset) -> None:
    old, new = ({argument("method"): card.method} for card in (before, now))
    if old == new:
        old, new = _settings(before), _settings(now)
    is_split_alike = before.training.asked.seed == now.training.asked.seed
    changes = _data_differences(before.known, data, len(now.known)) if is_split_alike else []
    recall = f"{argument('resume', True)} alone recalls them"
    fix = f"Resume with the same data and settings ({recall}), or train into a new folder."
    check_same_run(f"{folder}: this is not the run that was started.", old, new, changes, fix)


def _settings(card: ModelCard) -> dict[str, Any]:
    facts = {
        "dimensions": card.network.dimensions,
        "encoder": card.network.encoder,
        "size": card.preprocessing.input_shape,
        "patch scale": card.preprocessing.patch_scale,
        "raters": card.raters,
        "structures": as_plain(card.structures),
        **{f"option {key}": value for key, value in card.options.items()},
        **card.training.chosen,
    }
    return {argument(key) if hasattr(Settings, key) else key: value for key, value in facts.items()}


def _data_differences(before: KnownImages, data: Dataset, count: int) -> list[str]:
    """`count` is how many images the model would know now."""
    now = [before.record(case) for case in data.cases]

    def differing(*facts: str) -> list[str]:
        old = set(map(attrgetter("pixels", *facts), before.images))
        new = map(attrgetter("pixels", *facts), now)
        return [case.name for case, each in zip(data.cases, new, strict=True) if each not in old]

    added = differing()
    changes = {"with other masks or raters": differing("masks"), "in another split": differing("split")}
    if all(image.grid for image in before.images[: len(now)]):
        changes["with another spacing, position or order of channels"] = differing("grid")
    changes = {"added or changed": added} | {how: sorted(set(x) - set(added)) for how, x in changes.items()}
    found = [f"the data has {counted(len(x), 'image')} {how} ({some(x)})" for how, x in changes.items() if x]
    if count != len(before):
        found.append(f"the run had {counted(len(before), 'image')}, and would now have {count:,}")
    is_in_order = [image.pixels for image in now] == [image.pixels for image in before.images[: len(now)]]
    return found or ([] if is_in_order else ["the data lists its images in another order"])
