"""`audit`: how much the raters agree, who is off and how, and which masks look wrong."""

from collections.abc import Sequence

from raterseg.audit import findings
from raterseg.audit.copies import duplicate_raters, repeated_images
from raterseg.audit.examples import examples
from raterseg.audit.habits import habit_findings
from raterseg.audit.maps import spread_maps
from raterseg.audit.measurements import measure
from raterseg.audit.ranking import rank_masks, redo_counts
from raterseg.audit.results import Audit, Finding
from raterseg.audit.summary import Summariser
from raterseg.data.load import DataLike, as_dataset
from raterseg.errors import unknown
from raterseg.metrics.surface import surface_tolerance


def audit_dataset(
    data: DataLike,
    *,
    by: Sequence[str] = (),
    reference: str | None = None,
    tolerance: float | None = None,
    verbose: bool = False,
) -> Audit:
    """Audit every mask of a data set, whatever its split.

    `by` names columns to break the agreement down by. With `reference`, each rater is compared with that one
    trusted rater instead of with all the others. `tolerance` is for surface Dice and the added path length, by
    default two pixels.
    """
    dataset = as_dataset(data, verbose)
    columns, tolerance = dataset.columns(by), surface_tolerance(dataset, tolerance)
    if reference is not None and reference not in dataset.raters:
        raise unknown("reference rater", reference, dataset.raters)
    measurements, values = measure(dataset, reference, columns, tolerance, verbose)
    summariser = Summariser(dataset, values, reference)
    tables = zip(dataset.structures.names, measurements, strict=True)
    drawn = {name: measured for name, measured in tables if len(measured.masks)}
    ratings = {name: summariser.ratings(measured) for name, measured in drawn.items()}
    structures = {name: summariser.structure(measured, ratings[name]) for name, measured in drawn.items()}
    ranking = rank_masks(dataset, measurements, reference)
    redo = redo_counts(dataset, ranking, reference)
    found = (
        *(Finding("reading", note) for note in dataset.notes),
        *findings.agreement_findings(structures),
        *findings.detection_findings(structures),
        *findings.outlier_findings(structures, reference),
        *repeated_images(dataset),
        *findings.suspect_findings(ranking, redo),
        *duplicate_raters(dataset, measurements),
        *habit_findings(dataset, structures, reference),
        *findings.measurement_findings(dataset, structures),
        *findings.comparison_findings(dataset, structures, reference),
    )
    return Audit(
        dataset,
        reference,
        tuple(columns),
        tuple(sorted(found, key=lambda finding: finding.minor)),
        structures,
        tuple(ranking),
        tuple(examples(dataset, ranking, measurements, reference)),
        tuple(measurements),
        tolerance,
        redo,
        ratings,
        tuple(spread_maps(dataset, measurements)),
    )
