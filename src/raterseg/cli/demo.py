"""`demo`: the whole story on generated images, with no network."""

from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import terminal
from raterseg.cli.arguments import Quiet, Seed
from raterseg.inference.allocator import keep_freed_memory
from raterseg.storage.output import check_output_folder

_IMAGES, _VOLUMES = 120, 50
_IMAGE_SIDE = 128
_NETWORK_SIDE = 64
_MINUTES = 1.5
_PICTURED = 4


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A new or empty folder. By default demo-output.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help=f"Train for this many steps instead of {_MINUTES} minutes.")
    ] = None,
    seed: Seed = 0,
    quiet: Quiet = False,
    volumes: Annotated[bool, Option("--volumes", help="Generate volumes, and train a 3D network.")] = False,
) -> None:
    """Generate images with four synthetic raters, then audit, train, predict and evaluate.

    raterseg demo
    raterseg demo --volumes -o demo-3d
    """
    from raterseg.data.synthetic import HABITS, write_synthetic_dataset
    from raterseg.report.contours import write_contours
    from raterseg.report.pages import write_demo_page

    folder = output or _unused_folder()
    check_output_folder(folder)
    number, noun = (_VOLUMES, "volumes") if volumes else (_IMAGES, "images")
    terminal.say(f"1. Generating {number} {noun}, outlined by synthetic raters: {', '.join(HABITS)}", "bold")
    write_synthetic_dataset(folder / "data", number, _IMAGE_SIDE, seed, volumes)
    data = raterseg.load_dataset(folder / "data")

    terminal.say("\n2. Auditing their masks", "bold")
    audit = raterseg.audit_dataset(data)
    audit.write_data(folder / "audit")
    terminal.show_audit(audit)

    terminal.say("\n3. Training", "bold")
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

    terminal.say(model.describe())

    terminal.say("\n4. Predicting and evaluating", "bold")
    raterseg.predict_folder(model, folder / "data" / "images", folder / "predictions", verbose=not quiet)
    evaluation = raterseg.evaluate(model, data, verbose=not quiet)
    evaluation.write_data(folder / "evaluation")
    terminal.show_evaluation(evaluation)
    pictured = evaluation.examples[:_PICTURED]
    panels = [("Masks", each.drawn) for each in pictured] + [("Predicted", each.predicted) for each in pictured]
    write_contours(folder / "contours.png", panels, len(pictured))
    terminal.say(f"\nContours: {folder / 'contours.png'}\nReport:   {write_demo_page(folder, audit, evaluation)}")


def _unused_folder() -> Path:
    names = ("demo-output" + (f"-{number}" if number > 1 else "") for number in count(1))
    return next(Path(name) for name in names if not Path(name).exists())
