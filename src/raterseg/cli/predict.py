"""`raterseg predict`."""

import os
import re
import subprocess
import sys
from typing import Annotated

from typer import Exit, Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import RatersegError, counted
from raterseg.core.processes import find_processes
from raterseg.inference.allocator import keep_freed_memory


def predict(
    model: arg.ModelFolder,
    images: arg.Images,
    output: arg.Output,
    only: Annotated[
        list[str] | None,
        Option("--as", metavar="NAME", help="Write only this: consensus, uncertainty or a variant. Repeatable."),
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Also write probabilities, as .npy.")] = False,
    samples: Annotated[int, arg.Rare(min=0, help="Also write this many plausible masks.")] = 0,
    spread: arg.Spread = 1.0,
    coco: arg.Coco = False,
    format: Annotated[str | None, Option(help="Write the masks as rtstruct, dicom-seg or seg.nrrd.")] = None,
    seed: arg.Seed = 0,
    resume: arg.Resume = False,
    shard: Annotated[
        str | None, arg.Rare(metavar="I/N", help="Do the I-th of N shares. torchrun and srun say which themselves.")
    ] = None,
    device: arg.Device = "auto",
    devices: Annotated[int, arg.Rare(min=1, help="Share the images between this many GPUs, or CPU processes.")] = 1,
    quiet: arg.Quiet = False,
) -> None:
    """Write the consensus, every rater's or style's mask, and the uncertainty.

    raterseg predict model/ new-images/ -o masks/
    raterseg predict model/ ct/ -o contours/ --as consensus --format rtstruct
    """
    launched = find_processes()
    if devices > 1 and shard is None and launched.count == 1:
        raise Exit(_in_shards(devices))
    share = _parse_shard(shard) if shard else (launched.rank + 1, launched.count)
    from raterseg.inference.device import process_device
    from raterseg.inference.folders.summary import caveats
    from raterseg.inference.runners import in_bfloat16, with_export

    keep_freed_memory()
    if (beside := max(devices, launched.per_node)) > 1:
        device = process_device(device, (share[0] - 1) % beside)
    loaded = raterseg.load_model(model, device=device).with_spread(spread)
    count = raterseg.predict_folder(
        in_bfloat16(with_export(loaded, model)),
        images,
        output,
        only=only or (),
        probabilities=probabilities,
        samples=samples,
        seed=seed,
        coco=coco,
        format=format,
        resume=resume,
        shard=share,
        verbose=not quiet and (beside == 1 or share[0] == 1),
    )
    done, summary = f"Predicted {counted(count, 'image')}{' more' * resume}", output / "summary.csv"
    notes = caveats(loaded) if share[0] == 1 else []
    if share[1] > 1:
        terminal.conclude([*notes, f"{done} in shard {share[0]}/{share[1]}. The last shard to end writes {summary}."])
        return
    objects = f", and {output / 'objects.csv'} each object" * (loaded.card.objects != "region")
    files = f"The masks are in {output}. {summary} lists the most doubtful first{objects}."
    terminal.conclude([*notes, f"{done}."], files, ["review", model, images])


def _parse_shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)):
        raise RatersegError(f"--shard is '{text}'. Write it as in 2/8, for the second of eight.")
    return int(match[1]), int(match[2])


def _in_shards(count: int) -> int:
    """Run this command once for each shard, and give the worst exit code."""
    environment = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // count)), **os.environ}
    command = [sys.executable, "-P", "-m", "raterseg", *sys.argv[1:]]
    shards = [subprocess.Popen([*command, f"--shard={rank + 1}/{count}"], env=environment) for rank in range(count)]
    try:
        return max(abs(shard.wait()) for shard in shards)
    finally:
        for shard in shards:
            shard.terminate()
