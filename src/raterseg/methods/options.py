"""A method's options, from the command line, from Python or from a stored model."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal, get_args, get_origin

from raterseg.errors import RatersegError, unknown

_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def parse_options(options_type: type[Any], given: Mapping[str, object]) -> Any:
    kinds = {field.name: field.type for field in fields(options_type)}
    values = {}
    for key, value in given.items():
        name = key.strip().replace("-", "_")
        if name not in kinds:
            raise unknown("option of this method", key, kinds)
        values[name] = _converted(name, str(value).strip(), kinds[name])
    return options_type(**values)


def _converted(name: str, text: str, kind: Any) -> object:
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
    if not least <= number < math.inf:
        wanted = "a whole number" if kind is int else "a number"
        raise RatersegError(f"The option {name} is '{text}'. Give {wanted}, {least} or more.")
    return number
