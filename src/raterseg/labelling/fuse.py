"""`fuse`, with or without a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from raterseg.data.manifest import MANIFEST_NAME
from raterseg.discovery.load import DataLike
from raterseg.fusion.fuse import PathLike, default_method, run_fusion
from raterseg.labelling.fused_set import FusedManifest

if TYPE_CHECKING:
    from raterseg.inference.model import Model


def fuse(
    data: DataLike,
    output: PathLike,
    *,
    method: str | None = None,
    exclude: PathLike | None = None,
    exclude_raters: Sequence[str] = (),
    decisions: PathLike | None = None,
    model: "Model | PathLike | None" = None,
    format: str | None = None,
    coco: bool = False,
    with_images: bool = False,
    resume: bool = False,
    verbose: bool = False,
) -> Path:
    """Write each image's fused mask, with a record of the masks that it came from.

    Numbered objects are voted on one by one. An image with an unreadable file is passed over, and reported in one error
    at the end.

    Args:
        data: A `Dataset`, or a path that `load_dataset` takes.
        output: A new or empty folder.
        method: midway, majority, mean, union, intersection, staple or staple-pooled. By default midway, or with
            `resume` the method that the run began with.
        exclude: A file that lists masks to leave out, such as an audit's `redo.csv`.
        exclude_raters: The names of raters to leave out.
        decisions: The folder of a review. The masks that it accepted are written as they are.
        model: A `Model` or its folder. It corrects each rater's bias and gets a vote of its own, as far as
            held-out masks showed a gain. The masks that it moves are marked as model-labelled.
        format: rtstruct, dicom-seg or seg.nrrd. By default pictures are PNG, and volumes are NIfTI.
        coco: Whether to write the masks as `coco.json` too.
        with_images: Whether to write the images and a data card too, so that the folder stands alone.
        resume: Whether to go on with an interrupted run in the folder.
        verbose: Whether to show progress.

    Returns:
        The path of the fused data set's manifest. A notebook shows it as the first image with its contours.

    Example:
        >>> manifest = raterseg.fuse("study", "fused", method="staple")
        >>> raterseg.load_dataset(manifest)[0].masks.shape
        (1, 1, 64, 64)
    """
    method, refinement = method or default_method(Path(output), resume), None
    if model is not None:
        from raterseg.labelling.refining import ModelOpinion  # only now, as it needs torch

        refinement = ModelOpinion(model, method).refinement
    manifest = FusedManifest(output, MANIFEST_NAME)
    manifest.drawn = run_fusion(
        data,
        output,
        method,
        exclude=exclude,
        exclude_raters=[exclude_raters] if isinstance(exclude_raters, str) else exclude_raters,
        decisions=decisions,
        format=format,
        coco=coco,
        with_images=with_images,
        resume=resume,
        verbose=verbose,
        refinement=refinement,
    )
    return manifest
