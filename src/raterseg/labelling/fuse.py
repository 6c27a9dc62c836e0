"""`fuse`, with or without a model."""

from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.discovery.load import DataLike
from raterseg.fusion.fuse import PathLike, default_method, run_fusion

if TYPE_CHECKING:
    from raterseg.inference.model import Model


def fuse(
    data: DataLike,
    output: PathLike,
    *,
    method: str | None = None,
    exclude: PathLike | None = None,
    decisions: PathLike | None = None,
    model: "Model | PathLike | None" = None,
    format: str | None = None,
    coco: bool = False,
    resume: bool = False,
    verbose: bool = False,
) -> Path:
    """Write each image's fused mask, with a record of the masks that it came from.

    An image with an unreadable file is passed over, and reported in one error at the end.

    Args:
        data: A `Dataset`, or a path that `load_dataset` takes.
        output: A new or empty folder.
        method: midway, majority, mean, union, intersection, staple or staple-pooled. By default midway, or with
            `resume` the method that the run began with.
        exclude: A file that lists masks to leave out, such as an audit's `redo.csv`.
        decisions: The folder of a review. The masks that it accepted are written as they are.
        model: A `Model` or its folder. It takes each rater's habit out and counts as one more opinion, as far as
            held-out masks showed a gain. The masks that it moves are marked as model-labelled.
        format: rtstruct, dicom-seg or seg.nrrd. By default pictures are PNG, and volumes are NIfTI.
        coco: Whether to write the masks as `coco.json` too.
        resume: Whether to go on with an interrupted run in the folder.
        verbose: Whether to show progress.

    Returns:
        The path of the fused data set's manifest.

    Example:
        >>> manifest = raterseg.fuse("study", "fused", method="staple")
        >>> raterseg.load_dataset(manifest)[0].masks.shape
        (1, 1, 64, 64)
    """
    method, refinement = method or default_method(Path(output), resume), None
    if model is not None:
        from raterseg.labelling.refining import ModelOpinion  # only now, as it needs torch

        refinement = ModelOpinion(model, method).refinement
    return run_fusion(data, output, method, exclude, decisions, format, coco, resume, verbose, refinement)
