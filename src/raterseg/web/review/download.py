"""The accepted masks and their images as a data set that can be passed on, with lists of what is not in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from raterseg.core.image import Image
from raterseg.core.sources import Source, UnreadableError
from raterseg.data.cases import Case
from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.verdicts import Exclusion, Verdict
from raterseg.data.loading.patients import with_patients
from raterseg.data.manifest import MANIFEST_NAME, write_manifest
from raterseg.data.masks.reader import MaskReader
from raterseg.data.masks.settled import SettledMasks
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.outputs import CONSENSUS, check_format, with_written_labels, write_masks, write_segmentation
from raterseg.data.structures import Structures
from raterseg.io.dicom.files import is_dicom, opened
from raterseg.io.held import save_image
from raterseg.storage.tables import write_table
from raterseg.web.review.candidates import read_accepted
from raterseg.web.review.images import Images
from raterseg.web.review.raters import segment_name
from raterseg.web.review.session import Session

Row = dict[str, str | None]
_PIXEL_GROUPS = (0x0028, 0x2050, 0x7FE0)
"""Of a DICOM header: how the pixels are stored, spaced and shown, and the pixels."""


def write_download(folder: Path, session: Session, format: str | None) -> None:
    """With a `format`, the masks are there in that one too. Only those files may name a patient."""
    session.wait_for_masks()
    for name in session.images.indices.keys() & session.store.choices.verdicts:
        session.complete(name)
    images, choices = session.images, session.store.choices
    verdicts = {images.indices[name]: kept for name, kept in choices.verdicts.items() if name in images.indices}
    accepted = {index: verdicts[index] for index in sorted(verdicts) if verdicts[index].status == "accepted"}
    layout, cases, rows, reasons = _layout(session, accepted), [], {}, dict.fromkeys(verdicts, "flagged")
    for index, verdict in accepted.items():
        try:
            now = images.read(index, "")
        except UnreadableError:
            reasons[index] = "cannot be read"
            continue
        reasons[index] = "" if images.is_current(verdict, now) else "changed since it was accepted"
        if not reasons[index]:
            cases.append(case := _case(images, index, now.image))
            image = _write_image(folder, case, now.image)
            rows[case.name] = [image | row for row in _write_masks(folder, session, case, verdict, layout, format)]
    write_table(folder / "flagged.csv", ("image", "reason", "decided_by"), _notices(session, verdicts, reasons))
    if choices.exclusions:
        excluded = (_exclusion(name, each) for name, listed in choices.exclusions.items() for each in listed)
        write_table(folder / "excluded.csv", ("mask", "image", "rater", "structure", "decided_by"), excluded)
    if cases:
        data = _with_splits(session, cases)
        manifest = [row | {"split": case.split, "group": case.group} for case in data.cases for row in rows[case.name]]
        write_manifest(folder / MANIFEST_NAME, manifest)
        write_config(folder / CONFIG_NAME, with_written_labels(_config(images, data), layout))


def _notices(session: Session, verdicts: Mapping[int, Verdict], reasons: Mapping[int, str]) -> Iterator[Sequence[str]]:
    """The reason is blank for an image that is in the download."""
    waiting = set(session.store.choices.unaccepted)
    for index, name in enumerate(session.images.names):
        if reason := reasons.get(index):
            yield name, reason, verdicts[index].by
        if name in waiting:
            yield name, "edited, not accepted" + ": its mask here is from before the edit" * (reason == ""), ""


def _exclusion(image: str, exclusion: Exclusion) -> Sequence[str]:
    path = Path(exclusion.mask)
    mask = path.name if path.anchor or ".." in path.parts else exclusion.mask
    return mask, image, exclusion.rater or "", exclusion.structure or "", exclusion.by


def _layout(session: Session, accepted: Mapping[int, Verdict]) -> Structures:
    """One picture could not say that a structure is absent."""
    structures, folder = session.images.structures, session.store.folder
    counts = (len(SettledMasks.read(folder, kept.masks).structures) for kept in accepted.values() if kept.masks)
    return structures if all(count == len(structures) for count in counts) else replace(structures, labels=())


def _case(images: Images, index: int, image: Image) -> Case:
    """A model's image may be in no data set."""
    name, source = images.names[index], images.sources[index]
    if known := images.case(index):
        return replace(known, name=name, grid=image.grid)
    assert source is not None
    about = image.grid, len(image.values), image.values.dtype.name, image.digest
    return Case(name, source, *about, None, None, (), channel_names=image.channel_names, identity=image.identity)


def _with_splits(session: Session, cases: list[Case]) -> Dataset:
    """Where the images had none, they get those in which the model had them, or their patients."""
    data = Dataset(tuple(cases), MaskReader(session.images.structures))
    if not session.model:
        return data
    data = data.with_cases(with_patients(cases))
    known = session.model.splits(data)
    return data.with_cases(replace(case, split=case.split or known.get(case.unit)) for case in data.cases)


def _write_image(folder: Path, case: Case, image: Image) -> Row:
    """Its pixels and their place in space, and nothing else that its file holds."""
    if not case.has_image:
        return {"image": None, "case": case.name}
    stem, parts = folder / "images" / case.name, {"image": image}
    if len(image.channel_names) > 1:
        parts = {f"image:{name}": Image(image.values[[n]], image.grid) for n, name in enumerate(image.channel_names)}
    files = {
        column: _save(stem.with_name(f"{stem.name}_{number:04}") if len(parts) > 1 else stem, part, case.source)
        for number, (column, part) in enumerate(parts.items())
    }
    return {column: file.relative_to(folder).as_posix() for column, file in files.items()}


def _save(stem: Path, image: Image, source: Source) -> Path:
    """Of the formats for pictures, only DICOM holds a spacing."""
    if not (image.grid.dimensions == 2 and isinstance(source, Path) and is_dicom(source)):
        return save_image(stem, image)
    import pydicom

    with opened(source) as file:
        bare = pydicom.Dataset({tag: file[tag] for tag in sorted(file.keys()) if tag.group in _PIXEL_GROUPS})
        bare.SOPClassUID, bare.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, pydicom.uid.generate_uid()
        bare.ensure_file_meta()
        bare.file_meta.TransferSyntaxUID = file.file_meta.get("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        stem.parent.mkdir(parents=True, exist_ok=True)
        bare.save_as(path := stem.with_name(f"{stem.name}.dcm"), enforce_file_format=True)
    return path


def _write_masks(
    folder: Path, session: Session, case: Case, verdict: Verdict, layout: Structures, format: str | None
) -> list[Row]:
    masks = read_accepted(session.store, verdict, layout.names, case.shape)
    packed = SlabMasks.of(masks, len(layout), case.shape)
    files = write_masks(folder / "masks", case.name, packed, layout, case.grid, masks)
    if format:
        drawn = layout.names == ("foreground",) and case.annotations and segment_name(case.annotations[0])
        named = packed.named({drawn or layout.names[structure]: structure for structure in masks})
        check_format(format, [case.source], list(named), volumetric=case.grid.dimensions == 3)
        about = folder / format, case.name, format, named, case.source, case.grid
        write_segmentation(*about, algorithm="review", automatic=verdict.is_model_labelled and not verdict.edited)
    output = (verdict.variant or CONSENSUS) * verdict.key.startswith("output-")
    return [
        {"mask": file.relative_to(folder).as_posix(), "structure": structure, "split": None, "group": None}
        | {"origin": None, "output": output}
        | verdict.columns(structure)
        for structure, file in files.items()
    ]


def _config(images: Images, accepted: Dataset) -> DatasetConfig:
    data = images.data
    return DatasetConfig(
        spacing=images.spacing,
        invert=False,
        modality=data.modality if data else None,
        ratios=data.ratios if data and data.structures.names == images.structures.names else (),
        channels=accepted.channel_names,
    )
