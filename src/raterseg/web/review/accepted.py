"""The accepted masks as a data set, with lists of what is flagged and excluded."""

from dataclasses import replace
from pathlib import Path

from raterseg.core.sources import UnreadableError
from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
from raterseg.data.decisions.verdicts import Verdict
from raterseg.data.manifest import MANIFEST_NAME, image_columns, write_manifest
from raterseg.data.masks.settled import SettledMasks
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.outputs import CONSENSUS, with_written_labels, write_masks
from raterseg.data.structures import Structures
from raterseg.io.channel_files import ChannelFiles
from raterseg.io.pictures.files import read_image, write_image
from raterseg.storage.tables import write_table
from raterseg.web.review.candidates import read_accepted
from raterseg.web.review.images import Images, Opened
from raterseg.web.review.session import Session


def write_accepted(folder: Path, session: Session) -> None:
    """`flagged.csv` lists the flagged images, and the accepted ones that are no longer what was accepted."""
    images, rows, flagged = session.images, [], []
    for name in images.indices.keys() & session.store.choices.verdicts:
        session.complete(name)
    choices = session.store.choices
    layout = _layout(session, [verdict for verdict in choices.verdicts.values() if verdict.masks])
    for index, name in enumerate(images.names):
        if not (verdict := choices.verdicts.get(name)):
            continue
        path = images.paths[index]
        try:
            opened = images.read(index, "") if verdict.status == "accepted" else None
            reason = "flagged" if not opened else "changed since it was accepted" * (opened.pixels != verdict.pixels)
        except UnreadableError as error:
            opened, reason = None, error.cause
        if opened and not reason:
            rows += _write_image(folder, session, index, opened, verdict, layout)
        else:
            flagged.append((str(path.absolute()) if path else name, reason, verdict.by))
    write_table(folder / "flagged.csv", ("image", "reason", "decided_by"), flagged)
    if choices.exclusions:
        excluded = ((x.mask, name, x.rater or "", x.by) for name, listed in choices.exclusions.items() for x in listed)
        write_table(folder / "excluded.csv", ("mask", "image", "rater", "decided_by"), excluded)
    if rows:
        write_manifest(folder / MANIFEST_NAME, rows)
        write_config(folder / CONFIG_NAME, with_written_labels(_config(session), layout))


def _layout(session: Session, accepted: list[Verdict]) -> Structures:
    """One picture could not say that a structure is absent."""
    structures, folder = session.images.structures, session.store.folder
    counts = (len(SettledMasks.read(folder, verdict.masks).structures) for verdict in accepted)
    return structures if all(count == len(structures) for count in counts) else replace(structures, labels=())


def _write_image(
    folder: Path, session: Session, index: int, opened: Opened, verdict: Verdict, layout: Structures
) -> list[dict[str, str | None]]:
    """Gives its rows of the manifest."""
    name, case, grid = session.images.names[index], session.images.case(index), opened.image.grid
    masks = read_accepted(session.store.folder, verdict, layout.names, grid.shape)
    files = write_masks(folder / "masks", name, SlabMasks.of(masks, len(layout), grid.shape), layout, grid, masks)
    is_an_output = verdict.key.startswith("output-")
    output = (verdict.variant or CONSENSUS) * is_an_output
    about = {"group": case.group if case else None, "origin": None, "output": output}
    image = _image_columns(folder, session.images, index)
    return [
        image | {"mask": file.relative_to(folder).as_posix(), "structure": structure} | about | verdict.columns()
        for structure, file in files.items()
    ]


def _image_columns(folder: Path, images: Images, index: int) -> dict[str, str | None]:
    """An image that is in no file of its own is written beside the masks."""
    path, case = images.paths[index], images.case(index)
    if not path:
        return {"image": None, "case": images.names[index]}
    if isinstance(source := images.sources[index], ChannelFiles):
        return image_columns(source, lambda file: file.absolute().as_posix())
    if case and not isinstance(case.source, Path):
        written = write_image(folder / "images" / case.name, read_image(case.source))
        return {"image": written.relative_to(folder).as_posix(), "case": None}
    return {"image": path.absolute().as_posix(), "case": None}


def _config(session: Session) -> DatasetConfig:
    if session.model:
        return DatasetConfig(invert=False, apply_exif=session.model.apply_exif)
    data = session.images.data
    assert data
    return DatasetConfig(
        spacing=data.spacing,
        invert=False,
        apply_exif=data.reader.apply_exif,
        modality=data.modality,
        channels=data.channel_names,
    )
