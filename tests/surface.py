"""The public names and flags as they are now. Run as a module, it pins new ones and rewrites `docs/commands.md`."""

import dataclasses
import inspect
import typing
from pathlib import Path

import typer

import raterseg
from raterseg.cli import app
from raterseg.methods.registry import METHODS

REFERENCE = Path(__file__).parents[1] / "docs/commands.md"
PINNED = Path(__file__).with_name("public_surface.txt")
COMMANDS = typer.main.get_command(app).commands
_MEMBERS = {
    "Dataset": "raters subset",
    "Model": "method structures variants is_volumetric predict classify_style with_spread describe save",
    "Prediction": "structures consensus variants probabilities labels uncertainty disagreement area_range sample",
}
_RESULTS = ("Audit", "Comparison", "Evaluation", "Scan")
_INTERNAL = ("Dataset",)


def surface():
    for name, command in COMMANDS.items():
        yield " ".join(["raterseg", name, *(own.name for own in command.params if own.param_type_name == "argument")])
        for option in (own for own in command.params if own.param_type_name == "option"):
            yield from (f"raterseg {name} {flag}" for flag in option.opts + option.secondary_opts)
    for name, method in METHODS.items():
        yield f"--method {name}"
        yield from (f"--method {name} --option {key}" for key in vars(method.options_type()))
    for name in raterseg.__all__:
        public = getattr(raterseg, name)
        yield from _described(name, public)
        for member in _MEMBERS.get(name, "").split():
            yield from _described(f"{name}.{member}", getattr(public, member))
    seen = set()
    for name in _RESULTS:
        yield from _attributes(getattr(raterseg, name), seen)


def _attributes(kind, seen):
    """The fields and properties of a result, and of the results within it."""
    if dataclasses.is_dataclass(kind) and kind not in seen and kind.__name__ not in _INTERNAL:
        seen.add(kind)
        shown = [field for field in dataclasses.fields(kind) if field.repr]
        yield from (f"{kind.__name__}.{field.name}" for field in shown)
        yield from (f"{kind.__name__}.{name}" for name, member in vars(kind).items() if isinstance(member, property))
        inner = [typing.get_type_hints(kind)[field.name] for field in shown]
    else:
        inner = typing.get_args(kind)
    for each in inner:
        yield from _attributes(each, seen)


def _described(name, public):
    if not inspect.isfunction(public):
        yield name
        return
    parameters = [own for own in inspect.signature(public).parameters.values() if own.name != "self"]
    yield f"{name}({', '.join(own.name for own in parameters if own.kind != own.KEYWORD_ONLY)})"
    yield from (f"{name}({own.name}=)" for own in parameters if own.kind == own.KEYWORD_ONLY and own.name[0] != "_")


def reference():
    lines = [
        "# Commands",
        "",
        "`raterseg COMMAND --help` prints the same, and `raterseg --version` the version. The exit code is 0 for",
        "success, 1 for a problem that the message explains, 2 for a wrong flag, and 128 + N after signal N.",
    ]
    for name, command in COMMANDS.items():
        lines += ["", f"## {name}", "", command.help, "", "| | |", "|---|---|"]
        for own in command.params:
            is_argument = own.param_type_name == "argument"
            spelt = own.metavar if is_argument else ", ".join(own.opts + own.secondary_opts)
            value = "" if is_argument or own.is_flag else f" {own.metavar or own.name.upper()}"
            default = "" if own.default in (None, ()) or getattr(own, "is_flag", True) else f" Default: {own.default}."
            cell = f"{spelt}{value}".replace("|", "\\|")
            lines.append(f"| `{cell}` | {own.help}{default} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference())
    pinned = PINNED.read_text().splitlines()
    PINNED.write_text("\n".join(dict.fromkeys([*pinned, *surface()])) + "\n")
