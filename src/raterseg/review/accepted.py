"""The accepted masks as a data set."""

from collections.abc import Mapping
from pathlib import Path

from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
from raterseg.data.manifest import MANIFEST_NAME, write_manifest
from raterseg.data.outputs import CONSENSUS, with_written_labels, write_masks
from raterseg.io.sources import UnreadableError
from raterseg.io.tables import write_table
from raterseg.model.model import Model
from raterseg.review.choices import Verdict
from raterseg.review.images import Images


def write_accepted(folder: Path, model: Model, images: Images, verdicts: Mapping[str, Verdict]) -> None:
    """`flagged.csv` lists the flagged images, and the accepted ones that are no longer what was accepted."""
    structures, rows, flagged = model.card.structures, [], []
    for index, (name, path) in enumerate(zip(images.names, images.paths, strict=True)):
        if not (verdict := verdicts.get(name)):
            continue
        try:
            opened = images.open(index) if verdict.status == "accepted" else None
        except UnreadableError as error:
            flagged.append((str(path.absolute()), error.cause))
            continue
        if opened is None or opened.image.digest != verdict.pixels:
            flagged.append((str(path.absolute()), "changed since it was accepted" if opened else "flagged"))
            continue
        grid, case = opened.image.grid, images.case(index)
        files = write_masks(folder / "masks", name, opened.prediction.masks(verdict.variant), structures, grid)
        about = {
            "group": case.group if case else None,
            "origin": "model-labelled",
            "output": verdict.variant or CONSENSUS,
        }
        rows += [
            {
                "image": path.absolute().as_posix(),
                "mask": file.relative_to(folder).as_posix(),
                "structure": own,
                **about,
            }
            for own, file in files.items()
        ]
    write_table(folder / "flagged.csv", ("image", "reason"), flagged)
    if rows:
        write_manifest(folder / MANIFEST_NAME, rows)
        config = DatasetConfig(invert=False, apply_exif=model.card.preprocessing.apply_exif)
        write_config(folder / CONFIG_NAME, with_written_labels(config, structures))
