"""Finding the run that `--resume` goes on with, and making sure that it is the same run."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from raterseg.errors import RatersegError, counted, listed, some
from raterseg.io.output import check_output_folder, remove_leftovers
from raterseg.model.card import ModelCard
from raterseg.model.model import load_model
from raterseg.model.storage import CARD_NAME
from raterseg.training.state import STATE_NAME, RunState

_NOT_COMPARED = ("raterseg", "asked")


def check_free(folder: Path) -> None:
    if (folder / STATE_NAME).is_file():
        raise RatersegError(f"{folder}: holds an unfinished run. Go on with --resume, or choose a new folder.")
    check_output_folder(folder)


def earlier_run(folder: Path) -> RunState | None:
    """None if there is nothing to go on with. The state is saved before the model, and deleted last."""
    if (folder / STATE_NAME).is_file():
        return RunState.read(folder)
    if (folder / CARD_NAME).is_file():
        model = load_model(folder, device="cpu")
        if not model.card.is_finished:
            raise RatersegError(f"{folder}: has no {STATE_NAME}, so its run cannot go on. Train into a new folder.")
        return RunState(model.card, history=model.history, best=model)
    remove_leftovers(folder)
    return None


def check_same_run(folder: Path, before: ModelCard, now: ModelCard) -> None:
    old, new = _settings(before), _settings(now)
    keys = (
        ["method"] if before.method != now.method else [key for key in {**old, **new} if old.get(key) != new.get(key)]
    )
    differences = [f"{key} was {_shown(old.get(key))}, and is now {_shown(new.get(key))}" for key in keys]
    if before.training["seed"] == now.training["seed"]:  # another seed may make other splits
        differences += _data_differences(before, now)
    if differences:
        raise listed(
            f"{folder}: this is not the run that was started.",
            differences,
            "Resume with the same data and settings (--resume alone recalls them), or train into a new folder.",
        )


def _settings(card: ModelCard) -> dict[str, Any]:
    geometry = card.preprocessing.geometry
    facts = {
        "method": card.method,
        "encoder": card.encoder,
        "size": geometry.input_shape,
        "patch scale": geometry.patch_scale,
        "raters": card.raters,
        "structures": card.structures.to_json(),
        **{f"option {key}": value for key, value in asdict(card.options).items()},
        **{key.replace("_", "-"): value for key, value in card.training.items() if key not in _NOT_COMPARED},
    }
    return json.loads(json.dumps(facts))  # so that a tuple equals the list that it was stored as


def _shown(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False).strip('"')


def _data_differences(before: ModelCard, now: ModelCard) -> list[str]:
    old, new = ({image.name: image for image in card.split} for card in (before, now))
    both = [name for name in old if name in new]
    changes = {
        "removed": [name for name in old if name not in new],
        "added": [name for name in new if name not in old],
        "changed": [name for name in both if old[name].digest != new[name].digest],
        "with other masks or raters": [name for name in both if old[name].masks != new[name].masks],
        "in another split": [name for name in both if old[name].split != new[name].split],
    }
    found = [f"the data has {counted(len(own), 'image')} {how} ({some(own)})" for how, own in changes.items() if own]
    return found or ([] if list(old) == list(new) else ["the data lists its images in another order"])
