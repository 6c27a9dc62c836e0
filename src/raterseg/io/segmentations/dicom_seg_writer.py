"""Writing DICOM segmentations (SEG), with highdicom."""

import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.grids import Grid
from raterseg.io.dicom.series import sorted_slices
from raterseg.io.segmentations.segment import PRODUCER, Result, colour_of
from raterseg.io.segmentations.source_series import LONGEST_TEXT, new_instance, read_source
from raterseg.storage.output import replacing


def write_dicom_seg(path: Path, result: Result, image: Path, grid: Grid) -> None:
    import highdicom

    logging.getLogger("highdicom").setLevel(logging.ERROR)  # it remarks on each empty segment
    if grid.dimensions == 2:
        sources, order = [read_source(image)], [0]
    else:
        slices = sorted_slices(image)
        order = sorted(range(len(slices)), key=lambda index: slices[index].frame)  # as a multi-frame file has them
        sources = [read_source(file) for file in dict.fromkeys(slices[index].path for index in order)]
        for source in sources:
            _settle_geometry(source, grid)
        order = grid.acquired[order].tolist()
    masks = np.zeros((len(result.masks), len(order), *grid.shape[-2:]), np.uint8)
    for frames, mask in zip(masks, result.masks.values(), strict=True):
        planes = mask.reshape(-1, *grid.shape[-2:])
        for frame, index in zip(frames, order, strict=True):
            if planes[index].any():  # empty frames are never touched, and so take no memory
                frame[:] = planes[index]
    segmentation = highdicom.seg.Segmentation(
        sources,
        np.moveaxis(masks, 0, -1),
        "BINARY",
        [_description(index, name, result) for index, name in enumerate(result.masks)],
        content_label="SEGMENTATION",
        **new_instance(result),
    )
    with replacing(path) as temporary:
        segmentation.save_as(temporary, enforce_file_format=True)


def _settle_geometry(source: Any, grid: Grid) -> None:
    """highdicom copies the measures as they stand, and looks for a multi-frame file's only among the shared ones."""
    from pydicom import Dataset

    measures = source
    if frames := source.get("PerFrameFunctionalGroupsSequence"):
        shared = (source.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
        for name in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
            if name in frames[0]:  # all frames' are alike, or the volume would not have been read
                shared[name] = frames[0][name]
        source.SharedFunctionalGroupsSequence, measures = [shared], shared.PixelMeasuresSequence[0]
    normal = np.cross(*grid.affine[:3, 1:3].T)
    measures.SpacingBetweenSlices = round(abs(normal @ grid.affine[:3, 0]) / np.linalg.norm(normal), 6)
    measures.SliceThickness = measures.get("SliceThickness") or measures.SpacingBetweenSlices
    if len(grid.acquired) < grid.shape[0]:  # no one value is true
        del measures.SpacingBetweenSlices


def _description(index: int, name: str, result: Result) -> Any:
    """What a structure is, only its name says, so each is coded as tissue."""
    import highdicom
    from pydicom.sr.codedict import codes

    family = codes.DCM.ArtificialIntelligence if result.automatic else codes.DCM.MorphologicalOperations
    return highdicom.seg.SegmentDescription(
        index + 1,
        name,
        codes.SCT.Tissue,
        codes.SCT.Tissue,
        result.algorithm_type,
        highdicom.AlgorithmIdentificationSequence(result.algorithm[:LONGEST_TEXT], family, version(PRODUCER)),
        display_color=highdicom.color.CIELabColor.from_rgb(*colour_of(index)),
    )
