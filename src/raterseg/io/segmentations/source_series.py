"""The images that a DICOM result refers to."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from raterseg.core.sources import UnreadableError
from raterseg.io.dicom import files as dicom
from raterseg.io.segmentations.segment import PRODUCER, Result

_NEEDED = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_MAY_BE_BLANK = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
"""Anonymisers remove these, though DICOM asks for them to be kept, if empty."""
LONGEST_TEXT = 64
_SHORT_TEXT = 16


def read_source(path: Path) -> Any:
    with dicom.opened(path, pixels=False) as file:
        needed = _NEEDED + ("FrameOfReferenceUID",) * ("ImagePositionPatient" in file)
        if missing := [name for name in needed if not file.get(name)]:
            raise UnreadableError(path, f"has no {missing[0]}, so no DICOM result can refer to it. Export it again")
        file.decode()  # before its texts are copied to a file in another character set
        for name in _MAY_BE_BLANK:
            file.setdefault(name, "")
        _mend(file)
        return file


def _mend(file: Any) -> None:
    """Anonymisers also leave values that DICOM forbids. The patient's ID and name stay, as they match the files up."""
    from pydicom.valuerep import DA, TM

    for name, kind in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            kind(file.get(name))
        except ValueError:
            setattr(file, name, "")
    for name in ("StudyID", "AccessionNumber"):
        setattr(file, name, str(file.get(name) or "")[:_SHORT_TEXT])
    if file.PatientSex not in ("M", "F", "O"):
        file.PatientSex = ""


def new_instance(result: Result) -> dict[str, Any]:
    """The arguments that highdicom takes for any new file. Each is a series of its own."""
    from pydicom.uid import generate_uid

    return {
        "series_instance_uid": generate_uid(None),
        "series_number": 900,
        "sop_instance_uid": generate_uid(None),
        "instance_number": 1,
        "manufacturer": PRODUCER,
        "manufacturer_model_name": PRODUCER,
        "software_versions": version(PRODUCER),
        "device_serial_number": "0",
        "series_description": result.algorithm[:LONGEST_TEXT],
        "specific_character_set": "ISO_IR 192",
    }
