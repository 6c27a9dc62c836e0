"""A model for a colleague: one file with a short card, and with other names for its raters if need be."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from raterseg.core.errors import RatersegError, argument, counted, some, unknown
from raterseg.core.image import KINDS
from raterseg.core.names import folded, respelt
from raterseg.inference.model import Model
from raterseg.model import archive
from raterseg.model.calibration.quality import poor_lines, quality_lines
from raterseg.model.card import PersonalStyle
from raterseg.storage.output import write_text


def write_one_file(model: Model, path: Path) -> None:
    if model.spread != 1:
        raise RatersegError(f"A {archive.SUFFIX} file keeps no spread. Give {argument('spread')} when you predict.")
    with TemporaryDirectory() as folder:
        model.write(Path(folder))
        write_text(Path(folder, archive.README_NAME), f"# {path.stem}\n\n{summary(model)}\n")
        archive.pack(Path(folder), path)


def renamed(model: Model, names: Mapping[str, str], anonymous: bool) -> Model:
    """With `anonymous`, the people whom `names` leaves out become rater-1, rater-2 and so on."""
    card = model.card
    people = list(dict.fromkeys([*card.raters, *(style.name for style in card.personal)]))
    new = dict(zip(respelt(list(names), people), names.values(), strict=True))
    for old, name in new.items():
        if old not in people:
            raise unknown("rater", old, people)
        if folded(name) not in map(folded, people):
            model.check_new_name(name)
    if anonymous:
        new = {old: f"rater-{number}" for number, old in enumerate(people, start=1)} | new
    if not new:
        return model

    def name_of(old: str) -> str:
        return new.get(old, old)

    if len({folded(name_of(variant)) for variant in card.variants}) < len(card.variants):
        raise RatersegError(f"{argument('rename')} would give two outputs one name. Give each its own.")
    habits = [
        replace(x, variant=name_of(x.variant), alike=x.alike and name_of(x.alike)) for x in card.calibration.habits
    ]
    no_paths: dict[str, Any] = dict.fromkeys(card.training.asked.paths)
    card = replace(
        card,
        raters=tuple(map(name_of, card.raters)),
        personal=tuple(PersonalStyle(name_of(x.name), x.same_as and name_of(x.same_as)) for x in card.personal),
        training=replace(card.training, asked=replace(card.training.asked, exclude_raters=(), **no_paths)),
        format_1_fingerprint=None,
    )
    return replace(model, card=card.calibrated(habits=tuple(habits)), runner=None)


def summary(model: Model) -> str:
    """What it outlines, how much it learned from, how good it is, and its limits, as Markdown."""
    card, known = model.card, model.card.known
    kind, quality = KINDS[card.preprocessing.dimensions], card.calibration.quality
    channels = some(model.channels, 12) or counted(card.preprocessing.channels, "channel")
    sections = {
        "What it outlines": [
            f"{', '.join(model.structures)}, on {kind}s with {channels}.",
            f"It draws the consensus{f', and like {some(model.variants, 32)}' if model.variants else ''}.",
        ],
        "What it learned from": [
            f"{counted(known.count('train'), kind)}, with {known.count('val'):,} more for validation.",
            f"The method is {model.method}, trained with raterseg {card.training.raterseg}.",
        ],
        "How good it is": [*quality_lines(quality)] or ["That was not measured."],
        "Limits": list(_limits(model)),
    }
    return "\n\n".join(f"## {title}\n\n" + "\n".join(lines) for title, lines in sections.items())


def _limits(model: Model) -> Iterator[str]:
    card = model.card
    yield from poor_lines(card.calibration.quality)
    if not card.finished:
        yield "Its training was stopped before the end."
    if spacing := card.preprocessing.spacing or card.picture_spacing:
        yield f"It learned at a spacing of about {' × '.join(f'{step:.3g}' for step in spacing[::-1])} mm."
    if card.calibration.ranges.caveat:
        yield card.calibration.ranges.caveat
    yield (
        "It "
        + ("flags" if card.calibration.familiar else "cannot flag")
        + " images that are unlike its training images."
    )
    yield "Score it on masks of your own with `raterseg evaluate` before you rely on it. It is not a medical device."
