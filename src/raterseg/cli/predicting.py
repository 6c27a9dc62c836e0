"""The commands that use a model."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.errors import RatersegError, counted
from raterseg.io.output import check_output_folder
from raterseg.model.allocator import keep_freed_memory
from raterseg.processes import find_processes


def predict(
    model: arg.ModelFolder,
    images: arg.Images,
    output: arg.Output,
    only: Annotated[
        list[str] | None,
        Option("--as", metavar="NAME", help="Write only this: consensus, uncertainty or a variant. Repeatable."),
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Also write probabilities, as .npy.")] = False,
    samples: Annotated[int, Option(min=0, help="Also write this many plausible masks.")] = 0,
    spread: arg.Spread = 1.0,
    coco: arg.Coco = False,
    seed: arg.Seed = 0,
    resume: arg.Resume = False,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do the I-th of N shares. torchrun and srun say which themselves.")
    ] = None,
    device: arg.Device = "auto",
    devices: Annotated[int, Option(min=1, help="Share the images between this many GPUs, or CPU processes.")] = 1,
    quiet: arg.Quiet = False,
) -> None:
    """Write the consensus, every rater's or style's mask, and the uncertainty."""
    launched = find_processes()
    if devices > 1 and shard is None and launched.count == 1:
        raise Exit(_in_shards(devices))
    share = _parse_shard(shard) if shard else (launched.rank + 1, launched.count)
    from raterseg.model.device import own_device
    from raterseg.model.onnx_runner import with_export

    keep_freed_memory()
    if (beside := max(devices, launched.per_node)) > 1:
        device = own_device(device, (share[0] - 1) % beside)
    count = raterseg.predict_folder(
        with_export(raterseg.load_model(model, device=device).with_spread(spread), model),
        images,
        output,
        only=only or (),
        probabilities=probabilities,
        samples=samples,
        seed=seed,
        coco=coco,
        resume=resume,
        shard=share,
        verbose=not quiet and (beside == 1 or share[0] == 1),
    )
    done = f"Predicted {counted(count, 'image')}" + (" more" if resume else "")
    if share[1] > 1:
        terminal.say(f"{done} in shard {share[0]}/{share[1]}. The last shard to end writes {output / 'summary.csv'}.")
    else:
        terminal.say(f"{done}. {output / 'summary.csv'} lists the most doubtful first.")


def _parse_shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)):
        raise RatersegError(f"--shard is '{text}'. Write it as in 2/8, for the second of eight.")
    return int(match[1]), int(match[2])


def _in_shards(count: int) -> int:
    """Run this command once for each shard, and give the worst exit code."""
    environment = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // count)), **os.environ}
    command = [sys.executable, "-P", "-m", "raterseg", *sys.argv[1:]]
    shards = [subprocess.Popen([*command, f"--shard={own + 1}/{count}"], env=environment) for own in range(count)]
    try:
        return max(abs(shard.wait()) for shard in shards)
    finally:
        for shard in shards:
            shard.terminate()


def evaluate(
    paths: Annotated[
        list[Path], Argument(metavar="[MODEL] DATA", help="A model, unless --predictions is given, and a data set.")
    ],
    output: arg.Output,
    predictions: Annotated[Path | None, Option(metavar="DIR", help="Score these masks in place of a model.")] = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all. By default test, or all of a data set that the model never saw."),
    ] = None,
    by: arg.By = None,
    samples: arg.ScoredSamples = 0,
    spread: arg.Spread = 1.0,
    tolerance: Annotated[float | None, Option(help="For surface Dice, in px or mm. By default two pixels.")] = None,
    device: arg.Device = "auto",
    skip_bad: arg.SkipBad = False,
    invert_masks: arg.InvertMasks = False,
    resize_masks: arg.ResizeMasks = False,
    quiet: arg.Quiet = False,
) -> None:
    """Score a model, or another tool's masks, against every rater."""
    if len(paths) != (1 if predictions else 2):
        raise RatersegError("Give MODEL and DATA, or DATA alone with --predictions DIR.")
    if predictions and (samples or spread != 1):
        raise RatersegError("--samples and --spread need a model, so they cannot go with --predictions. Drop them.")
    check_output_folder(output)
    dataset = arg.open_data(paths[-1], skip_bad, invert_masks, resize_masks, quiet)
    if predictions:
        result = raterseg.evaluate_predictions(
            predictions, dataset, split=split, by=by or (), tolerance=tolerance, verbose=not quiet
        )
    else:
        keep_freed_memory()
        model = raterseg.load_model(paths[0], device=device).with_spread(spread)
        result = raterseg.evaluate(
            model, dataset, split=split, by=by or (), samples=samples, tolerance=tolerance, verbose=not quiet
        )
    page = raterseg.write_report(result, output)
    terminal.show_evaluation(result)
    terminal.say(f"\nReport: {page}")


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


def export(
    model: arg.ModelFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A new .onnx file.")],
    spread: arg.Spread = 1.0,
) -> None:
    """Write the model as one ONNX file, which runs without torch."""
    difference = raterseg.export(raterseg.load_model(model, device="cpu").with_spread(spread), output)
    terminal.say(f"Wrote {output}. ONNX Runtime's probabilities are within {difference:.0e} of torch's.")
