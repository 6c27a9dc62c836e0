"""A folder that `predict` wrote: masks without images, with each output as a rater."""

from dataclasses import replace

from raterseg.core.errors import RatersegError, argument
from raterseg.core.names import safe_names
from raterseg.core.sources import SLICER_SUFFIX, NoImage, split_suffix
from raterseg.data.outputs import CONSENSUS, INDEX_FORMAT, INDEX_NAME, with_written_labels
from raterseg.discovery.layout import Layout
from raterseg.io.listing import Listing


def predicted_layout(listing: Listing) -> Layout:
    """Its maps of uncertainty would otherwise pass for the images."""
    if not (listing.root / INDEX_NAME).is_file():
        raise RatersegError(
            f"{listing.root}: these predictions are unfinished. Run `predict` again with {argument('resume', True)}."
        )
    index = INDEX_FORMAT.read(listing.root / INDEX_NAME)
    raters, structures = {CONSENSUS: CONSENSUS, **index.variants}, index.structures
    layers = (
        {} if structures.fit_one_picture else {folder: name for name, folder in safe_names(structures.names).items()}
    )
    layout = Layout(listing, "a model's predictions, without their images, and with each output as a rater")
    layout.config = replace(layout.config, complete=True)  # an empty output is an answer
    layout.tables.add(listing.root / INDEX_NAME)
    layout.leave_out([*listing.pictures, *listing.others], "part of the results, and no output's mask")
    for mask in listing.pictures:
        output, _, rest = listing.relative(mask).partition("/")
        if output not in raters:
            continue
        names_structures = mask in listing.headers or rest.endswith(SLICER_SUFFIX)
        layer, _, below = rest.partition("/")
        structure = None if names_structures else layers.get(layer)
        case = split_suffix((below if structure else rest).replace(SLICER_SUFFIX, ".nrrd"))[0]
        layout.add(NoImage(listing.root, case), mask, {"rater": raters[output], "structure": structure})
        if not names_structures:
            layout.config = with_written_labels(layout.config, structures)
    return layout
