"""A method's options, from the command line, from Python or from a stored model."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, Literal, get_args, get_origin, get_type_hints

from raterseg.core.errors import RatersegError, unknown

_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_options(options_type: type[Any], given: Mapping[str, object]) -> Any:
    kinds, values = _kinds(options_type), {}
    # Ours are all counts and weights. A method from outside checks its own ranges.
    is_bounded = options_type.__module__.startswith("raterseg.")
    for key, value in given.items():
        name = key.strip().replace("-", "_")
        if name not in kinds:
            raise unknown("option of this method", key, kinds)
        values[name] = _converted(name, str(value).strip(), kinds[name], is_bounded)
    return options_type(**values)


def check_options_type(options_type: type[Any]) -> None:
    """Options are stored as plain values, and are given as text on the command line."""
    if not is_dataclass(options_type):
        raise RatersegError(f"options_type is {options_type!r}. Give a dataclass whose fields all have defaults.")
    kinds = _kinds(options_type)
    for field in fields(options_type):
        kind = kinds[field.name]
        is_choice = get_origin(kind) is Literal and all(isinstance(choice, str) for choice in get_args(kind))
        if field.default in (MISSING, None) or not (is_choice or kind in (bool, int, float, str)):
            raise RatersegError(
                f"The option {options_type.__name__}.{field.name} cannot be stored. Give it a default, and make it "
                "a bool, int, float, str or a Literal of strings."
            )


def _kinds(options_type: type[Any]) -> dict[str, Any]:
    hints = get_type_hints(options_type)
    return {field.name: hints[field.name] for field in fields(options_type)}


def _converted(name: str, text: str, kind: Any, is_bounded: bool) -> object:
    if get_origin(kind) is Literal:
        if text not in get_args(kind):
            raise unknown(f"value of {name}", text, get_args(kind))
        return text
    if kind is str:
        return text
    if kind is bool:
        if text.lower() not in _SWITCHES:
            raise unknown(f"value of {name}", text, ["true", "false"])
        return _SWITCHES[text.lower()]
    try:
        number = kind(text)
    except ValueError:
        number = math.nan
    least = 1 if kind is int else 0
    if not math.isfinite(number) or (is_bounded and number < least):
        wanted = ("a whole number" if kind is int else "a number") + f", {least} or more" * is_bounded
        raise RatersegError(f"The option {name} is '{text}'. Give {wanted}.")
    return number
