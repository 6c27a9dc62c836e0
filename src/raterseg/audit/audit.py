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

    Args:
        data: A `Dataset`, or the folder or manifest of one. It needs no images.
        by: Columns to break the agreement down by.
        reference: A trusted rater, with whom each other rater is compared instead of with all the rest.
        tolerance: For surface Dice and the added path length, in the data set's unit. By default two pixels.
        verbose: Whether to show progress.

    Returns:
        The findings, the figures for each structure, and the suspicious masks. `write_report` saves them.

    Example:
        >>> import numpy as np, raterseg
        >>> rows = np.indices((20, 20))[0]
        >>> data = raterseg.dataset_from_arrays([rows], [{"ann": rows < 8, "bob": rows < 10}])
        >>> raterseg.audit_dataset(data).structures["foreground"].conformity_index
        0.8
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
        *findings.outlier_findings(dataset, structures, reference),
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
        tuple(sorted(found, key=findings.importance)),
        structures,
        tuple(ranking),
        tuple(examples(dataset, ranking, measurements, reference)),
        tuple(measurements),
        tolerance,
        redo,
        ratings,
        tuple(spread_maps(dataset, measurements)),
    )
