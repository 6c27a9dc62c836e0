"""The files of a fused data set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.crops import Crop
from raterseg.core.errors import RatersegError
from raterseg.core.names import safe_names
from raterseg.core.sources import files_of, is_stored, split_suffix
from raterseg.data.cases import Case
from raterseg.data.config import CONFIG_NAME, IGNORED, DatasetConfig, write_config
from raterseg.data.dataset import Dataset
from raterseg.data.decisions.verdicts import MODEL_LABELLED
from raterseg.data.manifest import MANIFEST_NAME, image_columns, path_text, write_manifest
from raterseg.data.masks.slab_masks import SlabMasks
from raterseg.data.outputs import with_written_labels, write_segmentation
from raterseg.data.structures import Structures
from raterseg.fusion.merging import Merged
from raterseg.io.formats import write_map
from raterseg.io.held import save_image
from raterseg.io.pictures.labels import label_pixels
from raterseg.storage.output import write_bytes

_DICOM = ("rtstruct", "dicom-seg")
_MOST_NUMBERS = 2**16 - 1


@dataclass(frozen=True)
class FusedFolder:
    folder: Path
    data: Dataset
    soft: bool
    format: str | None
    with_images: bool = False

    @cached_property
    def layout(self) -> Structures:
        """Without labels where each structure gets its own files, as one picture cannot say that one is absent."""
        data = self.data
        has_layers = any(mask.structure is not None for mask in data.annotations)
        has_gaps = any(frozenset.intersection(*(mask.not_drawn for mask in case.annotations)) for case in data.cases)
        is_apart = self.soft or self.format or data.instances or has_layers or has_gaps
        return replace(data.structures, labels=()) if is_apart else data.structures

    @property
    def has_objects(self) -> bool:
        return self.data.instances and not self.soft

    @property
    def on_label(self) -> int:
        return 255 if self.soft or self.has_objects else self.data.on_label

    @cached_property
    def _spacing(self) -> tuple[float, float] | None:
        """For `dataset.toml`: the pictures' own, if they have one and the same."""
        grids = {(case.grid.unit, case.grid.spacing) for case in self.data.cases}
        unit, spacing = min(grids)
        is_shared = self.with_images and len(grids) == 1 and unit == "mm" and len(spacing) == 2
        return (spacing[0], spacing[1]) if is_shared else self.data.spacing

    def write_image(self, case: Case) -> str | None:
        """How the manifest names the image. One that is written here loses its header, which can name a patient."""
        if self._stays_put(case):
            return path_text(files_of(case.source)[0], self.folder) if case.has_image else None
        stem, grid = self.folder / "images" / case.name, case.grid
        needs_header = self.format in _DICOM or (grid.dimensions == 2 and grid.unit == "mm" and not self._spacing)
        if needs_header and isinstance(case.source, Path):
            return path_text(_copied(case.source, stem), self.folder)
        return path_text(save_image(stem, self.data.read_image(case)), self.folder)

    def write_ignored(self, case: Case) -> str | None:
        """The pixels on which nobody gave an opinion, which must not become background."""
        if not (ignored := self.data.ignored_by_all(case)):
            return None
        return path_text(
            write_map(self.folder / IGNORED, case.name, _painted(ignored, [0, 255]), case.grid), self.folder
        )

    def write_masks(self, case: Case, merged: Merged, algorithm: str, automatic: bool) -> dict[str | None, Path]:
        """Gives the files by structure, or under None the one that holds them all."""
        layout = self.layout
        packed = partial(SlabMasks.of, merged.masks, len(layout), case.shape)
        if self.format:
            masks = packed().named({layout.names[structure]: structure for structure in merged.masks})
            about = self.folder, case.name, self.format, masks, case.source, case.grid
            return write_segmentation(*about, algorithm=algorithm, automatic=automatic)
        if len(layout) > 1 and layout.fit_one_picture:
            return {None: write_map(self.folder, case.name, packed().label_map(layout), case.grid)}
        files: dict[str | None, Path] = {}
        subfolders = safe_names(layout.names)
        for structure in merged.masks:
            name = layout.names[structure] if len(layout) > 1 else None
            folder = self.folder / subfolders[name] if name else self.folder
            files[name] = write_map(folder, case.name, self._layer(case.name, merged, structure), case.grid)
        return files

    def write_manifest(self, entries: Mapping[str, Any]) -> None:
        data = self.data
        attributes = [
            column
            for column in data.attributes
            if all(len({mask.attributes[column] for mask in case.annotations}) == 1 for case in data.cases)
        ]
        rows = [
            self._image_columns(case, entries[case.name]["image"])
            | {"case": None, "mask": mask, "structure": structure}
            | {"split": case.split, "group": case.group}
            | {column: case.annotations[0].attributes[column] for column in attributes}
            | ({} if case.has_image else {"case": case.name})
            | _origin(entries[case.name].get("model_labelled", ()), structure)
            for case in data.cases
            for structure, mask in [*entries[case.name]["masks"], (IGNORED, entries[case.name].get("ignored"))]
            if mask
        ]
        write_manifest(self.folder / MANIFEST_NAME, rows)

    def write_config(self) -> None:
        data, layout = self.data, self.layout
        config = DatasetConfig(
            spacing=self._spacing,
            invert=False,
            soft=self.soft,
            apply_exif=data.reader.apply_exif,
            modality=data.modality,
            ratios=data.ratios,
            channels=data.channel_names,
            empty_rois=self.format == "rtstruct",
            instances=(self.has_objects and not self.format) or None,
        )
        if not self.format:
            one: dict[str, tuple[int, ...]] = {layout.names[0]: (self.on_label,)}
            config = replace(config, structures=one) if len(layout) == 1 else with_written_labels(config, layout)
        write_config(self.folder / CONFIG_NAME, config)

    def _stays_put(self, case: Case) -> bool:
        return is_stored(case.source) and not self.with_images

    def _image_columns(self, case: Case, written: str | None) -> dict[str, str | None]:
        if self._stays_put(case):
            return image_columns(case.source, partial(path_text, folder=self.folder))
        return {"image": written}

    def _layer(self, name: str, merged: Merged, structure: int) -> Array:
        if self.soft:
            scores = merged.scores[structure]
            return replace(scores, values=np.rint(255 * scores.values - 1e-3).astype(np.uint8)).whole()
        if self.has_objects:
            numbers = merged.objects[structure].numbers
            if (count := int(numbers.values.max())) > _MOST_NUMBERS and len(numbers.shape) == 2:
                raise RatersegError(
                    f"{name}: has {count:,} objects, and a PNG holds {_MOST_NUMBERS:,}. Divide the image into tiles."
                )
            return replace(numbers, values=numbers.values.astype(np.min_scalar_type(max(count, _MOST_NUMBERS)))).whole()
        return _painted(merged.masks[structure], [0, self.on_label])


def _copied(source: Path, stem: Path) -> Path:
    """A file, or a folder of DICOM slices."""
    target = stem if source.is_dir() else stem.with_name(stem.name + split_suffix(source.name)[1])
    for file in filter(Path.is_file, source.iterdir()) if source.is_dir() else [source]:
        write_bytes(target / file.relative_to(source), file.read_bytes())
    return target


def _origin(by_model: Collection[str], structure: str | None) -> dict[str, str]:
    return {"origin": MODEL_LABELLED} if by_model and structure in (None, *by_model) else {}


def _painted(mask: Crop, labels: list[int]) -> Array:
    inside = label_pixels(mask.values.view(np.uint8), labels)
    picture = np.zeros((*mask.shape, *inside.shape[len(mask.shape) :]), inside.dtype)
    picture[mask.box] = inside
    return picture
