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
            source.SliceThickness = source.get("SliceThickness") or round(grid.spacing[0], 4)
    masks = np.zeros((len(result.masks), len(order), *grid.shape[-2:]), np.uint8)
    for frames, mask in zip(masks, result.masks.values(), strict=True):
        planes = mask.reshape(frames.shape)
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
