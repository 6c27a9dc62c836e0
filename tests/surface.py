"""The public names and flags as they are now. Run as a module, it pins new ones and rewrites the reference pages."""

import inspect
from pathlib import Path

import typer

from raterseg.cli import app
from raterseg.methods.registry import METHODS
from tests.public import members, parameters, public_names, result_parts
from tests.python_reference import PAGE, python_reference

REFERENCE = Path(__file__).parents[1] / "docs/commands.md"
PINNED = Path(__file__).with_name("public_surface.txt")
COMMANDS = typer.main.get_command(app).commands


def surface():
    for name, command in COMMANDS.items():
        yield " ".join(
            [
                "raterseg",
                name,
                *(parameter.name for parameter in command.params if parameter.param_type_name == "argument"),
            ]
        )
        for option in (parameter for parameter in command.params if parameter.param_type_name == "option"):
            yield from (f"raterseg {name} {flag}" for flag in option.opts + option.secondary_opts)
    for name, method in METHODS.items():
        yield f"--method {name}"
        keys = [key for key in vars(method.options_type()) if key not in method.retired_options]
        yield from (f"--method {name} --option {key}" for key in keys)
    for name, public in public_names():
        yield from _described(name, public)
        if inspect.isclass(public):
            if "Args:" in (public.__doc__ or ""):  # users make one themselves
                yield from _described(name, public.__init__)
            for key, member in members(public).items():
                yield from _described(f"{name}.{key}", member)
    for kind in result_parts():
        yield from (f"{kind.__name__}.{key}" for key in members(kind))


def _described(name, public):
    if not inspect.isfunction(public):
        yield name
        return
    given = parameters(public)
    yield f"{name}({', '.join(each.name for each in given if each.kind != each.KEYWORD_ONLY)})"
    yield from (f"{name}({each.name}=)" for each in given if each.kind == each.KEYWORD_ONLY)


def reference():
    lines = [
        "# Commands",
        "",
        "`raterseg COMMAND --help` prints the same, and `raterseg --version` the version. The exit code is 0 for",
        "success, 1 for a problem that the message explains, 2 for a wrong flag, and 128 + N after signal N.",
    ]
    for name, command in COMMANDS.items():
        lines += ["", f"## {name}", "", f"`raterseg {name} {command.usage}`", "", command.description]
        lines += ["", "```text", *command.examples, "```"]
        for heading, rows in command.sections().items():
            lines += ["", f"| {heading} | |", "|---|---|"]
            lines += ["| `{}` | {} |".format(*(cell.replace("|", "\\|") for cell in row)) for row in rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    REFERENCE.write_text(reference())
    PAGE.write_text(python_reference())
    PINNED.write_text("\n".join(sorted({*PINNED.read_text().splitlines(), *surface()})) + "\n")
