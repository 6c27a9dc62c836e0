"""`demo`: the whole story on generated images, with no network."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import Quiet, Seed, Verbose
from raterseg.core.progress import console
from raterseg.inference.allocator import keep_freed_memory
from raterseg.storage.output import check_output_folder

_IMAGES, _VOLUMES = 120, 50
_IMAGE_SIDE = 128
_NETWORK_SIDE = 64
_MINUTES = 1.5
_PICTURED, _SENTENCES = 4, 3


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A new or empty folder. By default demo-output.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help=f"Train for this many steps instead of {_MINUTES} minutes.")
    ] = None,
    seed: Seed = 0,
    verbose: Verbose = False,
    quiet: Quiet = False,
    volumes: Annotated[bool, Option("--volumes", help="Generate volumes, and train a 3D network.")] = False,
) -> None:
    """Generate images with four synthetic raters, then audit, train, predict and evaluate.

    raterseg demo
    raterseg demo --volumes -o demo-3d
    """
    from raterseg.data.synthetic import HABITS, write_synthetic_dataset
    from raterseg.report.audit import tables as audit_report
    from raterseg.report.contours import write_contours
    from raterseg.report.evaluation.findings import verdict
    from raterseg.report.evaluation.tables import tables
    from raterseg.report.pages import write_demo_page

    folder = output or _unused_folder()
    check_output_folder(folder)
    number, noun = (_VOLUMES, "volumes") if volumes else (_IMAGES, "images")
    tell = console(not quiet).print
    tell(f"1/4 Generating {number} {noun}")
    write_synthetic_dataset(folder / "data", number, _IMAGE_SIDE, seed, volumes)
    data = raterseg.load_dataset(folder / "data")

    tell("2/4 Auditing their masks")
    audit = raterseg.audit_dataset(data, verbose=not quiet)
    audit.write_data(folder / "audit")

    tell("3/4 Training")
    keep_freed_memory()
    model = raterseg.train(
        data,
        folder / "model",
        minutes=None if steps else _MINUTES,
        steps=steps,
        dimensions=3 if volumes else 2,
        size=None if volumes else _NETWORK_SIDE,
        patches=None if volumes else False,
        pretrained=False,
        seed=seed,
        verbose=not quiet,
    )

    tell("4/4 Predicting and evaluating")
    raterseg.predict_folder(model, folder / "data" / "images", folder / "predictions", verbose=not quiet)
    evaluation = raterseg.evaluate(model, data, verbose=not quiet)
    evaluation.write_data(folder / "evaluation")
    pictured = evaluation.examples[:_PICTURED]
    panels = [("Masks", each.drawn) for each in pictured] + [("Predicted", each.predicted) for each in pictured]
    write_contours(folder / "contours.png", panels, len(pictured))
    page = write_demo_page(folder, audit, evaluation)
    answer = [
        *([model.describe(), ""] if verbose else []),
        f"Four synthetic raters outlined {number} {noun}: {', '.join(HABITS)}.",
        *audit_report.verdict(audit)[:_SENTENCES],
        "",
        f"A model learned to draw like each of them, and was scored on {evaluation.images} other {noun}.",
        *verdict(evaluation)[:_SENTENCES],
    ]
    terminal.conclude(
        answer,
        f"Report: {page}\nContours: {folder / 'contours.png'}\nData, model and masks: {folder}",
        ["review", folder / "model", folder / "data" / "images"],
        [*audit_report.tables(audit), *tables(evaluation)] if verbose else (),
    )


def _unused_folder() -> Path:
    names = ("demo-output" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(Path(name) for name in names if not Path(name).exists())
