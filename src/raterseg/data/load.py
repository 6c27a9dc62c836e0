"""Making a Dataset from a manifest or from arrays, with every problem reported in one go."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from raterseg.arrays import Array
from raterseg.data.config import CONFIG_NAME, DatasetConfig, parse_config, read_config
from raterseg.data.conventions import choose_reader, declared_labels, with_observed_relations
from raterseg.data.dataset import Annotation, Case, Dataset
from raterseg.data.manifest import Row, find_manifest, read_manifest, split_name
from raterseg.data.masks import size_text
from raterseg.data.splits import settle_groups_and_splits
from raterseg.data.survey import ImageFacts, MaskFacts, survey_image, survey_mask
from raterseg.errors import RatersegError, counted, listed, some, unknown, warn
from raterseg.io.names import PathFinder, result_names
from raterseg.io.pictures import Source, UnreadableError
from raterseg.progress import tracked

DataLike = Dataset | str | os.PathLike[str]
Facts = TypeVar("Facts")


def load_dataset(path: str | os.PathLike[str], *, skip_bad: bool = False, verbose: bool = False) -> Dataset:
    """Read a manifest, or the folder that holds `manifest.csv`, and check every file that it lists.

    With `skip_bad`, masks and images that cannot be used are left out with a warning.
    """
    manifest = find_manifest(Path(path))
    config = read_config(PathFinder(manifest.parent).find(CONFIG_NAME))
    return assemble(read_manifest(manifest), config, manifest, skip_bad, verbose)


def dataset_from_arrays(
    images: Sequence[Array] | Array,
    masks: Sequence[Mapping[str, Array] | Sequence[Array] | Array] | Array,
    *,
    structures: Mapping[str, Sequence[int]] | None = None,
    splits: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    spacing: float | tuple[float, float] | None = None,
) -> Dataset:
    """Make a data set from `[H, W]` or `[H, W, C]` images and `[H, W]` masks.

    Each item of `masks` belongs to one image: a dict from rater to mask, a list or `[N, H, W]` array of
    unnamed masks, or a single mask. `structures` and `spacing` mean what they do in `dataset.toml`.
    """
    for name, values in (("masks", masks), ("splits", splits), ("groups", groups)):
        if values is not None and len(values) != len(images):
            raise RatersegError(f"There are {len(images)} images but {len(values)} {name}. Give one item per image.")
    rows = []
    for index, (pixels, drawn) in enumerate(zip(images, masks, strict=True)):
        image = np.array(pixels)
        split = None if splits is None else split_name(str(splits[index]))
        if splits is not None and split is None:
            raise unknown("split", str(splits[index]), ["train", "val", "test"])
        group = None if groups is None else str(groups[index])
        for key, rater, mask in _drawn_masks(drawn):
            name = f"masks[{index}][{key!r}]"
            rows.append(Row(f"image {index}", image, np.array(mask), name, rater, split, group))
    if not rows:
        raise RatersegError("There are no masks. Give at least one image with a mask.")
    # Arrays come from code, not from a drawing tool that may have swapped black and white.
    settings = {"structures": dict(structures or {}), "spacing": spacing, "masks": {"invert": False}}
    return assemble(rows, parse_config(settings), None, skip_bad=False, verbose=False)


def as_dataset(data: DataLike, verbose: bool = False) -> Dataset:
    return data if isinstance(data, Dataset) else load_dataset(data, verbose=verbose)


def assemble(rows: list[Row], config: DatasetConfig, manifest: Path | None, skip_bad: bool, verbose: bool) -> Dataset:
    origin = str(manifest or "The data set")
    by_image: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        by_image[row.image if isinstance(row.image, Path) else id(row.image)].append(row)
    placed = settle_groups_and_splits(origin, list(by_image.values()))
    names = _case_names([own[0] for own in by_image.values()])

    problems: list[str] = []
    surveyed = [
        _survey(own, config, problems) for own in tracked(by_image.values(), "Checking files", len(by_image), verbose)
    ]
    masks = [pair for _, pairs in surveyed for pair in pairs]
    _report_problems(origin, problems, skip_bad and bool(masks))
    reader = choose_reader(origin, masks, config)
    indices = {name: index for index, name in enumerate(reader.structures.names)}
    cases = []
    for name, (group, splits), (image, pairs) in zip(names, placed, surveyed, strict=True):
        if image and pairs:
            annotations = tuple(
                Annotation(
                    row.mask_name, row.mask, row.rater, indices.get(row.structure or ""), row.attributes, facts.digest
                )
                for row, facts in pairs
            )
            source, split = pairs[0][0].image, next(iter(splits), None)
            cases.append(
                Case(
                    name,
                    source,
                    image.shape,
                    image.channels,
                    image.dtype,
                    image.digest,
                    group,
                    split,
                    annotations,
                    tuple(splits[1:]),
                )
            )
    rotated = [name for name, (image, _) in zip(names, surveyed, strict=True) if image and image.rotated]
    _report_rotated(rotated + [row.mask_name for row, facts in masks if facts.rotated], config)
    return with_observed_relations(Dataset(tuple(cases), reader, config.spacing, manifest))


def _drawn_masks(drawn: Mapping[str, Array] | Sequence[Array] | Array) -> list[tuple[object, str | None, Array]]:
    if isinstance(drawn, Mapping):
        return [(rater, str(rater) or None, mask) for rater, mask in drawn.items() if mask is not None]
    several = [drawn] if isinstance(drawn, np.ndarray) and drawn.ndim == 2 else list(drawn)
    return [(number, None, mask) for number, mask in enumerate(several)]


def _case_names(rows: list[Row]) -> list[str]:
    paths = [row.image for row in rows if isinstance(row.image, Path)]
    return result_names(paths) if paths else [row.where.replace(" ", "-") for row in rows]


def _survey(
    rows: list[Row], config: DatasetConfig, problems: list[str]
) -> tuple[ImageFacts | None, list[tuple[Row, MaskFacts]]]:
    """The facts of one image and its usable masks. What is wrong with the others goes to `problems`."""

    def attempt(row: Row, source: Source, label: str, survey: Callable[[Source], Facts]) -> Facts | None:
        try:
            return survey(source)
        except UnreadableError as error:
            problems.append(f"{row.where}: {label}: {error.cause}")
            return None

    first, declared = rows[0], declared_labels(config)
    image_name = str(first.image) if isinstance(first.image, Path) else "the image"
    image = attempt(first, first.image, image_name, lambda source: survey_image(source, config.apply_exif))
    masks = []
    for row in rows:
        mask_name = str(row.mask) if isinstance(row.mask, Path) else row.mask_name
        mask = attempt(
            row, row.mask, mask_name, lambda source: survey_mask(source, config.apply_exif, declared, config.soft)
        )
        if image and mask and mask.shape != image.shape and not config.resize:
            turned = (image.rotated or mask.rotated) and mask.shape == image.shape[::-1]
            fix = (
                f"The EXIF orientation turns one of them; try `apply_exif = {str(not config.apply_exif).lower()}` "
                "under [images]"
                if turned
                else "To resample the mask, put `resize = true` under [masks]"
            )
            problems.append(
                f"{row.where}: {mask_name} is {size_text(mask.shape)} but {image_name} is {size_text(image.shape)}. "
                f"{fix} in {CONFIG_NAME}"
            )
        elif image and mask:
            masks.append((row, mask))
    return image, masks


def _report_problems(origin: str, problems: list[str], skip: bool) -> None:
    if problems and not skip:
        raise listed(
            f"{origin}: {counted(len(problems), 'file')} cannot be used.",
            problems,
            "Mend or remove these rows, or leave them out with --skip-bad.",
        )
    if problems:
        warn(str(listed(f"Skipped {counted(len(problems), 'file')}:", problems)))


def _report_rotated(names: list[str], config: DatasetConfig) -> None:
    if names and config.apply_exif:
        warn(
            f"An EXIF orientation was applied to {counted(len(names), 'file')} ({some(names)}), as a viewer would. "
            f"If the masks were drawn on the unturned pixels, put `apply_exif = false` under [images] in {CONFIG_NAME}."
        )
