"""Which images belong together: those of one group or DICOM patient, and copies or variants of one picture."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from raterseg.core.digest import digest
from raterseg.core.sources import PICTURE_SUFFIXES, VOLUME_SUFFIXES, UnreadableError, files_of
from raterseg.data.cases import Case
from raterseg.io.dicom.files import is_dicom, read_header
from raterseg.io.dicom.series import image_header

_ROBOFLOW_VARIANT = re.compile(r"(.+)\.rf\.\w+")
_PSEUDONYM = "dicom-"


def with_patients(cases: list[Case]) -> tuple[Case, ...]:
    """Each with the `unit` that it shares with the others of its kind."""
    patients = list(map(_patient_id, cases))
    if len(set(patients)) == 1 and len({(case.group, case.split) for case in cases}) > 1:
        patients = [None] * len(cases)  # an anonymiser's one ID for everybody
    cases = [replace(case, patient=patient) for case, patient in zip(cases, patients, strict=True)]
    cases = [replace(case, group=case.group or _variant_of(case)) for case in cases]
    joined = {case.name: case for members in _linked(cases) for case in _joined(members)}
    return tuple(joined[case.name] for case in cases)


def _linked(cases: list[Case]) -> Iterator[list[Case]]:
    """Those that share a key, if only through others. SciPy's disjoint sets are too slow to import."""
    holders, seen = defaultdict(list), set[Case]()
    for case in cases:
        for key in case.keys:
            holders[key].append(case)
    for first in (case for case in cases if case not in seen):
        members = [first]
        seen.add(first)
        for member in members:
            for key in member.keys:
                members += (found := [case for case in dict.fromkeys(holders.pop(key, ())) if case not in seen])
                seen.update(found)
        yield members


def _joined(members: list[Case]) -> list[Case]:
    """A patient's group is named after the images, so that the name tells nothing of the ID."""
    unit = min(_own_unit(case) for case in members)
    contents = [case.identity or case.masks_digest for case in members if case.patient]
    pseudonym = _PSEUDONYM + digest(min(contents), 8) if contents else None
    is_divided = len({case.split for case in members}) > 1
    named = []
    for case in members:
        group = case.group or (pseudonym if case.patient else None)
        # A manifest cannot have one group in two splits, and fused sets are written with these groups.
        is_ours = group in (pseudonym, _variant_of(case))
        named.append(replace(case, group=None if is_divided and is_ours else group, linked_to=unit))
    return named


def _own_unit(case: Case) -> str:
    """A saved scan, whose groups are pseudonyms, gets the same splits as its folder."""
    is_pseudonym = case.patient and (case.group or "").startswith(_PSEUDONYM)
    return f"group {case.patient}" if is_pseudonym else case.keys[0]


def _variant_of(case: Case) -> str | None:
    match = _ROBOFLOW_VARIANT.match(case.name.rpartition("/")[2])
    return match[1] if match else None


def _patient_id(case: Case) -> str | None:
    files = files_of(case.source) if case.has_image else case.annotations[0].files
    if not files or files[0].name.lower().endswith((*PICTURE_SUFFIXES, *VOLUME_SUFFIXES)):
        return None
    try:
        header = read_header(files[0]) if is_dicom(files[0]) else image_header(files[0])
    except UnreadableError:
        return None
    return (header and header.patient) or None
