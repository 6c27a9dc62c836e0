"""From rows to a Dataset: every file is opened once, and all problems are reported in one go."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from raterseg.data.config import CONFIG_NAME, DatasetConfig
from raterseg.data.conventions import check_polarity, choose_reader, declared_labels, with_observed_relations
from raterseg.data.dataset import Annotation, Case, Dataset
from raterseg.data.manifest import Row
from raterseg.data.masks import size_text
from raterseg.data.segments import with_segments
from raterseg.data.splits import settle_groups_and_splits
from raterseg.data.survey import ImageFacts, MaskFacts, survey_image, survey_mask
from raterseg.errors import RatersegError, counted, listed, some, warn
from raterseg.io.formats import load_image
from raterseg.io.names import result_names
from raterseg.io.sources import Source, UnreadableError, file_of
from raterseg.io.volumes import GridError, OnGrid, is_volume
from raterseg.progress import tracked

_MISFITS_SHOWN = 8
BadFiles = Literal["refuse", "skip", "defer"]
"""`defer` leaves out each image that has an unreadable file, and notes it in `Dataset.unreadable`."""


def assemble(
    rows: list[Row], config: DatasetConfig, location: Path | None, bad_files: BadFiles, verbose: bool
) -> Dataset:
    origin = str(location or "The data set")
    by_image: dict[object, list[Row]] = defaultdict(list)
    for row in with_segments(origin, rows):
        by_image[file_of(row.image) or id(row.image)].append(row)
    images = list(by_image.values())
    placed = settle_groups_and_splits(origin, images)
    # By majority, so that the odd one out is the one that is reported.
    volumetric = 2 * sum(is_volume(own[0].mask) or is_volume(own[0].image) for own in images) > len(images)
    survey = _Survey(config, volumetric)
    surveyed = [survey.case(own) for own in tracked(images, "Checking files", len(images), verbose)]
    masks = [pair for _, pairs in surveyed for pair in pairs]
    deferred: list[str] = []
    whole = [
        (image, pairs if len(pairs) == len(own) else []) for (image, pairs), own in zip(surveyed, images, strict=True)
    ]
    if bad_files == "defer" and not survey.misfits and any(pairs for _, pairs in whole):
        surveyed, deferred, survey.broken = whole, survey.broken, []
    survey.report(origin, bad_files == "skip" and bool(masks))

    reader = choose_reader(origin, masks, config)
    indices = {name: index for index, name in enumerate(reader.structures.names)}
    cases = []
    for name, (group, splits), (image, pairs) in zip(_case_names(images), placed, surveyed, strict=True):
        if image and pairs:
            annotations = tuple(
                Annotation(
                    row.mask_name, row.mask, row.rater, indices.get(row.structure or ""), row.attributes, facts.digest
                )
                for row, facts in pairs
            )
            cases.append(
                Case(
                    name=name,
                    source=pairs[0][0].image,
                    grid=image.grid,
                    channels=image.channels,
                    dtype=image.dtype,
                    digest=image.digest,
                    group=group,
                    split=next(iter(splits), None),
                    annotations=annotations,
                    other_splits=tuple(splits[1:]),
                )
            )
    if volumetric and config.spacing:
        warn(f"The spacing in {CONFIG_NAME} is for 2D pictures. The volumes' own is used.")
    spacing = None if volumetric else config.spacing
    return with_observed_relations(Dataset(tuple(cases), reader, spacing, location, config.modality, tuple(deferred)))


def _case_names(images: list[list[Row]]) -> list[str]:
    paths = [path for rows in images if (path := file_of(rows[0].image))]
    return result_names(paths) if paths else [rows[0].where.replace(" ", "-") for rows in images]


@dataclass
class _Survey:
    """Opens the files, and collects what is wrong with them."""

    config: DatasetConfig
    volumetric: bool
    broken: list[str] = field(default_factory=list)
    misfits: list[str] = field(default_factory=list)
    fixes: dict[str, None] = field(default_factory=dict)
    readable: list[tuple[Row, MaskFacts]] = field(default_factory=list)
    rotated: list[str] = field(default_factory=list)
    stretched: list[str] = field(default_factory=list)

    def case(self, rows: list[Row]) -> tuple[ImageFacts | None, list[tuple[Row, MaskFacts]]]:
        """The facts of one image and of its usable masks."""
        first, image = rows[0], None
        try:
            rules = 3 if self.volumetric else 2, self.config.apply_exif, self.config.spacing
            image = survey_image(load_image(first.image, *rules, "most of the data set is"))
            self.rotated += [_image_name(first)] * image.rotated
        except UnreadableError as error:
            self.broken.append(f"{first.where}: {_image_name(first)}: {error.cause}")
        if self.volumetric and not image:
            return None, []
        return image, [pair for row in rows if (pair := self._mask(row, image))]

    def report(self, origin: str, skip: bool) -> None:
        misfits = self.misfits[:_MISFITS_SHOWN]
        if len(self.misfits) > len(misfits):
            misfits.append(f"... {len(self.misfits):,} masks in all differ from their image in size or grid")
        count = counted(len(self.broken) + len(self.misfits), "file")
        if (self.broken or misfits) and not skip:
            fixes = [*self.fixes, "Otherwise mend these files, or leave them out with --skip-bad."]
            if not self.fixes:
                fixes = ["Mend these files, or leave them out with --skip-bad."]
            try:
                check_polarity(origin, self.readable, self.config)
            except RatersegError as also:
                fixes.append(f"Also, in {also}")
            raise listed(f"{origin}: {count} cannot be used.", misfits + self.broken, "\n".join(fixes))
        if self.broken or misfits:
            warn(str(listed(f"Skipped {count}:", misfits + self.broken)))
        if self.stretched:
            warn(
                f"{counted(len(self.stretched), 'mask')} had other proportions than the image, and had to be stretched "
                f"({some(self.stretched)}). If they were cropped instead, they no longer line up."
            )
        if self.rotated and self.config.apply_exif:
            warn(
                f"An EXIF orientation was applied to {counted(len(self.rotated), 'file')} ({some(self.rotated)}), as a "
                "viewer would. If the masks were drawn on the unturned pixels, put `apply_exif = false` under "
                f"[images] in {CONFIG_NAME}."
            )

    def _mask(self, row: Row, image: ImageFacts | None) -> tuple[Row, MaskFacts] | None:
        config = self.config
        name = str(row.mask) if isinstance(row.mask, Path) else row.mask_name
        about = f"{row.where}{f', rater {row.rater}' if row.rater else ''}: {name}"
        try:
            if image and self.volumetric and isinstance(row.mask, Path):
                row = replace(
                    row, mask=OnGrid(row.mask, image.grid, row.segment, config.resize, config.ignore_geometry)
                )
            elif self.volumetric:
                raise UnreadableError(row.mask, "is drawn on a 2D picture, and the image is a volume")
            else:
                _refuse_volume(row.mask)
            mask = survey_mask(row.mask, config.apply_exif, declared_labels(config), config.soft)
        except GridError as error:
            assert image is not None
            self._misfit(f"{about} has {error.found}, but {_image_name(row)} has {image.grid}")
            if error.found.shape == image.grid.shape:
                self._suggest(
                    "If the mask's header is wrong and its voxels line up,", "ignore_geometry = true", "masks"
                )
            return None
        except UnreadableError as error:
            self.broken.append(f"{row.where}: {name}: {error.cause}")
            return None
        self.readable.append((row, mask))
        self.rotated += [row.mask_name] * mask.rotated
        if image and mask.shape != image.grid.shape:
            if not config.resize:
                self._misfit(
                    f"{about} is {size_text(mask.shape)} but {_image_name(row)} is {size_text(image.grid.shape)}"
                )
                if (image.rotated or mask.rotated) and mask.shape == image.grid.shape[::-1]:
                    setting = f"apply_exif = {str(not config.apply_exif).lower()}"
                    self._suggest("An EXIF orientation turns one of them. To change that,", setting, "images")
                return None
            if (
                abs(mask.shape[0] * image.grid.shape[1] / image.grid.shape[0] - mask.shape[1])
                > 1 + 0.02 * mask.shape[1]
            ):
                self.stretched.append(row.mask_name)
        return (row, mask) if image else None

    def _misfit(self, problem: str) -> None:
        self.misfits.append(problem)
        self._suggest("To resample the masks, give --resize-masks, or", "resize = true", "masks")

    def _suggest(self, opening: str, setting: str, section: str) -> None:
        self.fixes[f"{opening} put `{setting}` under [{section}] in {CONFIG_NAME}."] = None


def _image_name(row: Row) -> str:
    return str(file_of(row.image) or "the image")


def _refuse_volume(source: Source) -> None:
    if is_volume(source):
        raise UnreadableError(source, "is a folder or a volume, and most of the data set is 2D pictures")
