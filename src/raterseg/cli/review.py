"""`raterseg review`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.errors import counted
from raterseg.model.allocator import keep_freed_memory


def review(
    model: arg.ModelFolder,
    images: arg.Images,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Where choices are kept. By default MODEL-review.")
    ] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 8765, or any free one.")] = None,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
    spread: arg.Spread = 1.0,
    device: arg.Device = "auto",
) -> None:
    """Look at the contours in the browser, accept or flag them, and find your style."""
    from raterseg.review.server import serve
    from raterseg.review.session import Session

    keep_freed_memory()
    folder = output or model.resolve().with_name(f"{model.resolve().name}-review")
    with Session(raterseg.load_model(model, device=device).with_spread(spread), images, folder) as session:

        def announce(address: str) -> None:
            terminal.say(f"Reviewing {counted(len(session.images.names), 'image')} at {address}")
            terminal.say(f"Choices are saved in {folder} as you make them. Ctrl-C stops the page.")

        serve(session, port, announce, browser and sys.stdout.isatty())
