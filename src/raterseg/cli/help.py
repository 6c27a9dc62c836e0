"""What `--help` prints, and the reference of the commands with it.

A command's docstring is its help. Its first sentence stands for it in the list of commands, and its lines that begin
with `raterseg ` are examples. A flag with a `rich_help_panel` is listed apart, under that heading.
"""

import inspect
import re
from typing import Any

from typer.core import TyperCommand

RARE = "Rarely needed"
READING = "Reading the data"
NETWORK = "The network and its training"
_ORDER = ("Arguments", "Options", NETWORK, READING)
_EXAMPLE = re.compile(r"^ *(raterseg .*)\n?", re.MULTILINE)


class Command(TyperCommand):
    @property
    def description(self) -> str:
        return _EXAMPLE.sub("", inspect.cleandoc(self.help or "")).strip()

    @property
    def examples(self) -> list[str]:
        return _EXAMPLE.findall(self.help or "")

    @property
    def usage(self) -> str:
        needed = [each for each in self.params if _is_argument(each) or each.required]
        return " ".join([*(_spelt(each) if _is_argument(each) else _briefly(each) for each in needed), "[OPTIONS]"])

    def sections(self) -> dict[str, list[tuple[str, str]]]:
        """By heading: each flag as it is typed, and what it does."""
        found: dict[str, list[tuple[str, str]]] = {heading: [] for heading in _ORDER}
        for each in self.params:
            heading = "Arguments" if _is_argument(each) else getattr(each, "rich_help_panel", None) or "Options"
            found.setdefault(heading, []).append((_spelt(each), _explained(each)))
        return {heading: rows for heading, rows in found.items() if rows}

    def get_short_help_str(self, limit: int = 0) -> str:
        """Never cut short: the list of commands wraps it."""
        return re.split(r"(?<=\.) (?=[A-Z])", " ".join(self.description.split()))[0]

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [self.usage]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(self.description)
        with formatter.section("Examples"):
            formatter.write("".join(f"  {example}\n" for example in self.examples))  # unwrapped, to be copied
        for heading, rows in self.sections().items():
            with formatter.section(heading):
                formatter.write_dl(rows, col_max=24)


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"


def _spelt(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if _is_argument(parameter):
        return value
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _briefly(option: Any) -> str:
    return f"{min(option.opts, key=len)} {_spelt(option).rpartition(' ')[2]}"


def _explained(parameter: Any) -> str:
    has_default = parameter.default not in (None, ()) and not getattr(parameter, "is_flag", True)
    return f"{parameter.help or ''}" + (f" Default: {parameter.default}." if has_default else "")
