"""`raterseg review`."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import serving, terminal
from raterseg.core.errors import RatersegError, counted
from raterseg.inference.allocator import keep_freed_memory

if TYPE_CHECKING:
    from raterseg.web.review.session import Session

_USUAL_PORT = 8765
_Subject = Annotated[
    Path, Argument(metavar="DATA|MODEL", help="A data set, to settle its raters' conflicts, or a model and its IMAGES.")
]
_Images = Annotated[Path | None, Argument(metavar="[IMAGES]", help="An image, a folder of them, or a manifest.")]
_Folder = Annotated[
    Path | None,
    Option("--output", "-o", metavar="DIR", help="Where choices are kept. By default DATA-review or MODEL-review."),
]


def review(
    model: _Subject,
    images: _Images = None,
    output: _Folder = None,
    opens_on: Annotated[
        str | None, Option("--as", metavar="NAME", help="Open each image on this rater's or style's contour.")
    ] = None,
    audit: Annotated[
        Path | None, Option(metavar="DIR", help="Open on the suspects of this audit, such as one made with --learn.")
    ] = None,
    port: Annotated[int | None, arg.Rare(min=0, max=65535, help="By default 8765, or any free one.")] = None,
    browser: serving.Browser = True,
    spread: arg.Spread = 1.0,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
) -> None:
    """In the browser, settle the raters' conflicts, or accept and correct a model's contours.

    raterseg review study
    raterseg review study --audit audit
    raterseg review model new-images --as ann
    """
    from raterseg.web.annotate.database import REVIEW_FOLDER, is_project
    from raterseg.web.review.routes import make_app
    from raterseg.web.review.session import Session
    from raterseg.web.secret import server_secret
    from raterseg.web.server import Server, in_browser

    secret = server_secret()
    keep_freed_memory()
    if images is None:
        _check_data(model, spread)
        data = arg.open_data(model, skip_bad, invert_masks, resize_masks, quiet=not sys.stderr.isatty())
        location = model.parent if model.name.lower() == "manifest.csv" else model
        usual = location / REVIEW_FOLDER if is_project(location) else _beside(location)
        session = Session(data, location, output or usual, opens_on, audit)
    else:
        if audit or skip_bad or invert_masks or resize_masks:
            raise RatersegError(
                "--audit, --skip-bad, --invert-masks and --resize-masks are for `raterseg review DATA`. Drop them: "
                "with a model, bad masks are passed over, and dataset.toml says whether to invert or resize."
            )
        loaded = raterseg.load_model(model, device=device).with_spread(spread)
        session = Session(loaded, images, output or _beside(model), opens_on)
    with session:
        server = Server(make_app(session, secret), port, _USUAL_PORT)
        _announce(session, link := server.link(secret), model)
        with in_browser(link, session.store.folder) if browser and sys.stdout.isatty() else nullcontext():
            server.run()


def _check_data(path: Path, spread: float) -> None:
    if (path / "model.json").is_file() or path.suffix == ".raterseg":
        raise RatersegError(f"{path}: is a model. Give its images too: `raterseg review MODEL IMAGES`.")
    if spread != 1:
        raise RatersegError("--spread is for a model's contours. Drop it, or use `raterseg review MODEL IMAGES`.")


def _beside(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f"{path.name if path.is_dir() else path.stem}-review")


def _announce(session: "Session", address: str, given: Path) -> None:
    folder = session.store.folder
    answer = [f"Reviewing {counted(len(session.images.names), 'image')} at {address}"]
    files = f"Choices are saved in {folder} as you make them. Ctrl-C stops the page."
    if session.model:
        terminal.conclude([*answer, "The page's download is a data set of the accepted masks, to train on."], files)
    else:
        terminal.conclude(answer, files, ["fuse", given, "-o", "fused", "--decisions", folder])
