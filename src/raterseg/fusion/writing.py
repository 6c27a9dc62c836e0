"""The files of a fused data set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Array
from raterseg.core.crops import Crop
from raterseg.core.names import safe_names
from raterseg.core.sources import files_of, is_stored
from raterseg.data.cases import Case
from raterseg.data.config import CONFIG_NAME, DatasetConfig, write_config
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


@dataclass(frozen=True)
class FusedFolder:
    folder: Path
    data: Dataset
    soft: bool
    format: str | None

    @cached_property
    def layout(self) -> Structures:
        """Without labels where each structure gets its own files, as one picture cannot say that one is absent."""
        data = self.data
        has_layers = any(mask.structure is not None for mask in data.annotations)
        has_gaps = any(frozenset.intersection(*(mask.not_drawn for mask in case.annotations)) for case in data.cases)
        is_apart = self.soft or self.format or has_layers or has_gaps
        return replace(data.structures, labels=()) if is_apart else data.structures

    @property
    def on_label(self) -> int:
        return 255 if self.soft else self.data.on_label

    def write_image(self, case: Case) -> str | None:
        """How the manifest names the image. One that is in no file of its own is written beside the masks."""
        if is_stored(case.source):
            return path_text(files_of(case.source)[0], self.folder) if case.has_image else None
        return path_text(save_image(self.folder / "images" / case.name, self.data.read_image(case)), self.folder)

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
            files[name] = write_map(folder, case.name, self._layer(merged, structure), case.grid)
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
            for structure, mask in entries[case.name]["masks"]
        ]
        write_manifest(self.folder / MANIFEST_NAME, rows)

    def write_config(self) -> None:
        data, layout = self.data, self.layout
        config = DatasetConfig(
            spacing=data.spacing,
            invert=False,
            soft=self.soft,
            apply_exif=data.reader.apply_exif,
            modality=data.modality,
            ratios=data.ratios,
            channels=data.channel_names,
            empty_rois=self.format == "rtstruct",
        )
        if not self.format:
            one: dict[str, tuple[int, ...]] = {layout.names[0]: (self.on_label,)}
            config = replace(config, structures=one) if len(layout) == 1 else with_written_labels(config, layout)
        write_config(self.folder / CONFIG_NAME, config)

    def _image_columns(self, case: Case, written: str | None) -> dict[str, str | None]:
        if is_stored(case.source):
            return image_columns(case.source, partial(path_text, folder=self.folder))
        return {"image": written}

    def _layer(self, merged: Merged, structure: int) -> Array:
        if self.soft:
            scores = merged.scores[structure]
            return replace(scores, values=np.rint(255 * scores.values - 1e-3).astype(np.uint8)).whole()
        return _painted(merged.masks[structure], [0, self.on_label])


def _origin(by_model: Collection[str], structure: str | None) -> dict[str, str]:
    return {"origin": MODEL_LABELLED} if by_model and structure in (None, *by_model) else {}


def _painted(mask: Crop, labels: list[int]) -> Array:
    inside = label_pixels(mask.values.view(np.uint8), labels)
    picture = np.zeros((*mask.shape, *inside.shape[len(mask.shape) :]), inside.dtype)
    picture[mask.box] = inside
    return picture
