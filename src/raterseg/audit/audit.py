"""`audit`: how much the raters agree, who is off and how, and which masks look wrong."""

from collections.abc import Callable, Sequence

import numpy as np

from raterseg.audit import findings
from raterseg.audit.examples import examples
from raterseg.audit.figures import Finding
from raterseg.audit.habits import habit_findings
from raterseg.audit.measuring.maps import spread_maps
from raterseg.audit.measuring.measurements import Choice, every_mask, measure
from raterseg.audit.measuring.records import Measurements
from raterseg.audit.pictures import disputed_objects, typical_picture
from raterseg.audit.proposals import by_hand, can_spare_proposals, proposal_findings
from raterseg.audit.reference import Reference
from raterseg.audit.results import Audit
from raterseg.audit.summary import Summariser, corrected
from raterseg.audit.suspects.copies import copy_findings, duplicate_raters, repeated_images
from raterseg.audit.suspects.evidence import Judge, TooLittleError, gather_evidence
from raterseg.audit.suspects.model_check import check_of, distrust, is_trusted, model_findings
from raterseg.audit.suspects.ranking import barely_checked, rank_masks, redo_counts
from raterseg.audit.suspects.second_opinions import second_opinions
from raterseg.core.arrays import Array, Mask
from raterseg.core.errors import warn
from raterseg.data.dataset import Dataset
from raterseg.discovery.load import DataLike, as_dataset
from raterseg.metrics.surface import surface_tolerance

MakeJudge = Callable[[Mask], Judge]
"""From where any mask marks a structure, `[cases, K]`, to the model that is to judge."""


def audit_dataset(
    data: DataLike,
    *,
    by: Sequence[str] = (),
    reference: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    verbose: bool = False,
    make_judge: MakeJudge | None = None,
) -> Audit:
    """`raterseg.audit_dataset` describes it. A model comes after the other slow work, to have what time is left."""
    dataset = as_dataset(data, verbose)
    columns, tolerance = dataset.columns(by), surface_tolerance(dataset, tolerance)
    against = Reference.of(dataset, reference)
    measurements, values = measure(dataset, against, columns, tolerance, verbose)
    choose: Choice = by_hand if can_spare_proposals(dataset) else every_mask
    counted = measure(dataset, against, columns, tolerance, verbose, choose) if choose is by_hand else None
    summarised, values = counted or (measurements, values)
    summariser = Summariser(dataset, values, against)
    tables = zip(dataset.structures.names, summarised, strict=True)
    drawn = {name: measured for name, measured in tables if len(measured.masks)}
    ratings = {name: summariser.ratings(measured) for name, measured in drawn.items()}
    structures = corrected({name: summariser.structure(measured, ratings[name]) for name, measured in drawn.items()})
    maps, typical = tuple(spread_maps(dataset, summarised, choose)), typical_picture(dataset, summarised, choose)
    disputed = tuple(disputed_objects(dataset, summarised, choose))
    judge, evidence, objection = _consult(dataset, measurements, make_judge, verbose) if make_judge else (None, {}, "")
    if objection:
        warn(objection)
    check = check_of(dataset, judge, evidence, measurements) if judge else None
    ranking = rank_masks(dataset, measurements, against, evidence)
    redo, unchecked = redo_counts(dataset, ranking, against), barely_checked(ranking, against)
    found = (
        *([Finding("no-model", objection)] if objection else ()),
        *(Finding("reading", note) for note in dataset.notes),
        *findings.agreement_findings(structures),
        *findings.detection_findings(structures),
        *findings.outlier_findings(dataset, structures, against),
        *habit_findings(dataset, structures, against),
        *repeated_images(dataset),
        *duplicate_raters(dataset, measurements),
        *proposal_findings(dataset, measurements, choose is by_hand),
        *findings.suspect_findings(ranking, redo),
        *findings.unchecked_findings(dataset, unchecked, make_judge is not None),
        *(model_findings(dataset, check, structures) if check else ()),
        *copy_findings(dataset, measurements, structures),
        *findings.measurement_findings(dataset, structures),
        *findings.comparison_findings(dataset, structures, against, check is not None),
    )
    return Audit(
        dataset,
        against.given,
        tuple(columns),
        tuple(sorted(found, key=findings.importance)),
        structures,
        tuple(ranking),
        tuple(examples(dataset, ranking, measurements, against, judge)),
        typical,
        disputed,
        tuple(measurements),
        tolerance,
        redo,
        ratings,
        maps,
        tuple(second_opinions(dataset, measurements, evidence, ranking, against)),
        unchecked,
        check,
    )


def _consult(
    data: Dataset, measurements: Sequence[Measurements], make_judge: MakeJudge, verbose: bool
) -> tuple[Judge | None, dict[int, Array], str]:
    """The model, its evidence on the structures that it is fit to judge, and why it is not on others."""
    drawn = np.zeros((len(data), len(measurements)), bool)
    for index, measured in enumerate(measurements):
        if len(measured.masks):
            drawn[measured.masks["case"][measured.masks["area"] > 0], index] = True
    try:
        judge = make_judge(drawn)
    except TooLittleError as error:
        return None, {}, f"The ranking does without a model, as {error}."
    evidence = gather_evidence(data, judge, verbose)
    trusted = {index: rows for index, rows in evidence.items() if is_trusted(rows)}
    return judge if trusted else None, trusted, distrust(data, judge, evidence)
