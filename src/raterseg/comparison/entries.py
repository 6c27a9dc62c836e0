"""The rows of a comparison: `METHOD[:KEY=VALUE...]`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from raterseg.core.errors import RatersegError, unknown
from raterseg.methods.options import parse_options
from raterseg.methods.registry import find_method
from raterseg.model.settings import Settings
from raterseg.training.plan.plan import choose_recipe


@dataclass(frozen=True)
class _RowOptions:
    """The keys that every method takes."""

    styles: str = ""
    names: str = "known"
    recipe: str = "default"
    steps: int = 0
    seeds: int = 0
    spread: float = 1.0


@dataclass(frozen=True)
class Entry:
    label: str
    trained_as: str
    """Rows that differ only in `spread` or `seeds` share their runs."""
    settings: Settings
    seeds: int
    spread: float


def parse_entries(methods: Sequence[str], styles: Sequence[int | str], common: Settings, seeds: int) -> list[Entry]:
    texts = [part.strip() for text in methods for part in text.split(",") if part.strip()]
    entries = (entry for text in texts for entry in _entries(text, styles, common, seeds))
    return list({entry.label: entry for entry in entries}.values())


def _entries(text: str, styles: Sequence[int | str], common: Settings, seeds: int) -> Iterator[Entry]:
    name, *parts = (part.strip() for part in text.split(":"))
    method = find_method(name)
    if malformed := [part for part in parts if "=" not in part]:
        raise RatersegError(f"'{malformed[0]}' in '{text}' has no value. Write it as in tab:ablation=diagonal.")
    given = {key.strip().replace("-", "_"): value.strip() for key, _, value in (part.partition("=") for part in parts)}
    takes_styles = method.outputs in ("styles", "both") and "styles" not in given
    for count in styles if styles and takes_styles else [None]:
        yield _entry(name, given | ({} if count is None else {"styles": str(count)}), common, seeds)


def _entry(method: str, given: dict[str, str], common: Settings, seeds: int) -> Entry:
    options = {key: value for key, value in given.items() if not hasattr(_RowOptions, key)}
    row: _RowOptions = parse_options(_RowOptions, {key: given[key] for key in given if key not in options})
    if row.names not in ("known", "hidden"):
        raise unknown("value of names", row.names, ["known", "hidden"])
    asked: dict[str, Any] = {"styles": row.styles or None} | (
        {"steps": row.steps, "epochs": None, "minutes": None} if row.steps else {}
    )
    settings = replace(
        common,
        method=method,
        options=options,
        recipe=row.recipe,
        ignore_raters=common.ignore_raters or row.names == "hidden",
        **asked,
    )
    choose_recipe(method, settings, accelerated=False)  # so that a slip shows now, not hours later

    def spelt(*left_out: str) -> str:
        return ":".join([method, *(f"{key}={given[key]}" for key in sorted(given) if key not in left_out)])

    return Entry(spelt("seeds"), spelt("seeds", "spread"), settings, row.seeds or seeds, row.spread)
