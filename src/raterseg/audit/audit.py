"""`audit`: how much the raters agree, who is off and how, and which masks look wrong."""

from collections.abc import Iterator, Sequence

from raterseg.audit import findings
from raterseg.audit.copies import duplicate_raters, repeated_images
from raterseg.audit.measurements import measure
from raterseg.audit.ranking import rank_masks
from raterseg.audit.results import Audit, Example, RankedMask
from raterseg.audit.summary import Summariser
from raterseg.data.dataset import Dataset
from raterseg.data.load import DataLike, as_dataset
from raterseg.data.views import MOST_OUTLINES, make_view
from raterseg.errors import unknown

_EXAMPLES = 24
_FEWEST_EXAMPLES = 8


def audit_dataset(
    data: DataLike, *, by: Sequence[str] = (), reference: str | None = None, verbose: bool = False
) -> Audit:
    """Audit every mask of a data set, whatever its split.

    `by` names columns to break the agreement down by. With `reference`, each rater is compared with that one
    trusted rater instead of with all the others.
    """
    dataset = as_dataset(data, verbose)
    columns = dataset.columns(by)
    if reference is not None and reference not in dataset.raters:
        raise unknown("reference rater", reference, dataset.raters)
    measurements, values = measure(dataset, reference, columns, verbose)
    summariser = Summariser(dataset, values)
    structures = {
        name: summariser.structure(measured)
        for name, measured in zip(dataset.structures.names, measurements, strict=True)
        if len(measured.masks)
    }
    ranking = rank_masks(dataset, measurements, reference)
    found = (
        *findings.agreement_findings(dataset, structures),
        *repeated_images(dataset),
        *findings.suspect_findings(ranking),
        *duplicate_raters(dataset, measurements),
        *findings.habit_findings(structures, reference, dataset.distance_unit),
        *findings.comparison_findings(dataset, structures, reference),
    )
    examples = tuple(_examples(dataset, ranking))
    return Audit(dataset, reference, tuple(columns), found, structures, tuple(ranking), examples, tuple(measurements))


def _examples(data: Dataset, ranking: list[RankedMask]) -> Iterator[Example]:
    """The suspicious masks, and where they are few, the next in line."""
    for rank, ranked in enumerate(ranking[:_EXAMPLES]):
        if not ranked.kind and (rank >= _FEWEST_EXAMPLES or not ranked.score):
            return
        masks = data.labelled_masks(ranked.case, data.structures.names.index(ranked.structure))
        flagged = masks.pop(ranked.annotation)
        yield Example(
            ranked, make_view(data.read_image(ranked.case), [*list(masks.values())[: MOST_OUTLINES - 1], flagged])
        )
