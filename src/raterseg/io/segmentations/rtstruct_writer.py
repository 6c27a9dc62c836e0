"""Writing radiotherapy structure sets (RTSTRUCT)."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from raterseg.core.arrays import Floats, Mask
from raterseg.core.contours import keyhole_rings
from raterseg.core.grids import Grid
from raterseg.core.sources import UnreadableError
from raterseg.io.dicom.series import Slice, sorted_slices
from raterseg.io.segmentations.segment import PRODUCER, Result, colour_of
from raterseg.io.segmentations.source_series import LONGEST_TEXT, new_instance, read_source
from raterseg.storage.output import replacing

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"
"""By which structure sets refer to a study, though the class itself is retired."""


def write_rtstruct(path: Path, result: Result, image: Path, grid: Grid) -> None:
    slices = sorted_slices(image)
    sources = {file: read_source(file) for file in dict.fromkeys(item.path for item in slices)}
    first = sources[slices[0].path]
    if not first.get("FrameOfReferenceUID"):
        raise UnreadableError(image, "has no FrameOfReferenceUID, so no structure set can refer to it. Export it again")
    file = _empty_set(first, list(sources.values()), result)
    for index, (name, mask) in enumerate(result.masks.items()):
        number, contours = index + 1, _contours([mask[index] for index in grid.acquired], slices, sources)
        file.StructureSetROISequence.append(
            _item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=first.FrameOfReferenceUID,
                ROIName=name,
                ROIGenerationAlgorithm=result.algorithm_type,
                ROIGenerationDescription=result.algorithm[:LONGEST_TEXT],
            )
        )
        drawn = {"ContourSequence": contours} if contours else {}
        file.ROIContourSequence.append(_item(ReferencedROINumber=number, ROIDisplayColor=colour_of(index), **drawn))
        file.RTROIObservationsSequence.append(
            _item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="", ROIInterpreter="")
        )
    with replacing(path) as temporary:
        file.save_as(temporary, enforce_file_format=True)


def _empty_set(first: Any, sources: list[Any], result: Result) -> Any:
    import highdicom
    from pydicom import uid

    file = highdicom.base.SOPClass(
        study_instance_uid=first.StudyInstanceUID,
        sop_class_uid=uid.RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=uid.ImplicitVRLittleEndian,  # an explicit one limits a contour to 64 kB
        **new_instance(result),
    )
    file.copy_patient_and_study_information(first)
    for name in ("ContentDate", "ContentTime", "ContentQualification"):  # no part of a structure set
        file.pop(name, None)
    series = _item(SeriesInstanceUID=first.SeriesInstanceUID, ContourImageSequence=list(map(_reference, sources)))
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=first.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    now = datetime.now()
    file.update(
        _item(
            OperatorsName="",
            FrameOfReferenceUID=first.FrameOfReferenceUID,
            PositionReferenceIndicator=first.get("PositionReferenceIndicator", ""),
            StructureSetLabel=PRODUCER,
            StructureSetName=result.algorithm[:LONGEST_TEXT],
            StructureSetDate=f"{now:%Y%m%d}",
            StructureSetTime=f"{now:%H%M%S}",
            ReferencedFrameOfReferenceSequence=[
                _item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
            ],
            StructureSetROISequence=[],
            ROIContourSequence=[],
            RTROIObservationsSequence=[],
            ApprovalStatus="UNAPPROVED",
        )
    )
    return file


def _contours(planes: list[Mask], slices: list[Slice], sources: dict[Path, Any]) -> list[Any]:
    items = []
    for plane, item in zip(planes, slices, strict=True):
        source = sources[item.path]
        frame = {"ReferencedFrameNumber": item.frame + 1} if "NumberOfFrames" in source else {}
        for ring in keyhole_rings(plane):
            items.append(_contour(ring @ item.geometry[:, 1:3].T + item.geometry[:, 3]))
            items[-1].ContourImageSequence = [_reference(source, **frame)]
    return items


def _contour(points: Floats) -> Any:
    from pydicom.charset import default_encoding
    from pydicom.dataelem import RawDataElement
    from pydicom.tag import Tag

    item = _item(ContourGeometricType="CLOSED_PLANAR", NumberOfContourPoints=len(points))
    # As bytes, which pydicom writes as they are. It would otherwise make and check an object for each number.
    text = "\\".join(map("{:.10g}".format, np.ravel(points).round(5).tolist())).encode()
    text += b" " * (len(text) % 2)
    tag = Tag("ContourData")
    item[tag] = RawDataElement(tag, "DS", len(text), text, 0, True, True)
    item.set_original_encoding(True, True, default_encoding)
    return item


def _reference(source: Any, **more: Any) -> Any:
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID, **more)


def _item(**attributes: Any) -> Any:
    from pydicom import Dataset

    item: Any = Dataset()
    item.update(attributes)
    return item
