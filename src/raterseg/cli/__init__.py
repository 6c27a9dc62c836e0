"""The `raterseg` command. Each subcommand parses, calls the library and prints.

The library is imported inside the commands, so that `--help` answers at once and `audit` never loads torch.
"""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

import raterseg
from raterseg.cli import (
    annotate,
    audit,
    compare,
    demo,
    evaluate,
    export,
    fuse,
    predict,
    review,
    scan,
    serve,
    terminal,
    train,
)
from raterseg.cli.help import Command
from raterseg.core.errors import RatersegError, StoppedError, flags_in_messages, memory_explained

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Start with `raterseg demo`, or with `raterseg audit DATA -o audit` on your own folder.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    demo.demo,
    scan.scan,
    annotate.annotate,
    audit.audit,
    fuse.fuse,
    train.train,
    train.describe,
    predict.predict,
    evaluate.evaluate,
    compare.compare,
    compare.splits,
    train.personalize,
    review.review,
    serve.serve,
    export.export,
):
    app.command(cls=Command)(command)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(f"raterseg {raterseg.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure how raters disagree, learn their consensus and their styles, and predict them."""


def main() -> None:
    # Python's last search for garbage among torch's modules takes seconds, and the process is ending anyway.
    atexit.register(gc.freeze)
    with warnings.catch_warnings(), flags_in_messages():
        terminal.show_warnings_plainly()
        try:
            with memory_explained("Close other programs, or use a machine with more."):
                app(prog_name="raterseg")
        except StoppedError as error:
            terminal.complain("Interrupted", str(error))
            sys.exit(128 + error.signal)
        except RatersegError as error:
            terminal.complain("Error", str(error))
            sys.exit(1)
        except UnicodeEncodeError as error:
            terminal.complain("Error", f"This system's locale cannot spell {error.object!a}. Set PYTHONUTF8=1.")
            sys.exit(1)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            terminal.complain("Error", f"{place}{error.strerror or error}. Check the path and its permissions.")
            sys.exit(1)
