"""RIGA: as prepared for MR-Net, PADL and TAB, and the original with contours drawn on the photographs."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

from raterseg.core.arrays import Array, square_around
from raterseg.core.progress import in_threads
from raterseg.core.sources import Computed, Source, UnreadableError
from raterseg.data.config import DatasetConfig
from raterseg.discovery.files import FileIndex
from raterseg.discovery.layout import Layout
from raterseg.discovery.published.sets import listed_pair, pairs
from raterseg.io.listing import Listing
from raterseg.io.pictures.files import png_bytes, read_image
from raterseg.io.pictures.labels import read_labels
from raterseg.io.pictures.strokes import Box, fill_nested_contours
from raterseg.storage.tables import read_table

_TABLE = re.compile(r"Glaucoma_multirater_(BinRushed|MESSIDOR|Magrabia)\.csv", re.IGNORECASE)
_COLUMNS = {"imgName", "maskName", "rater"}
_DISC, _CUP = 128, 255
_CROP = 1.8
"""Disc diameters along a side of the crop."""


def prepared_riga(listing: Listing) -> Layout | None:
    tables = [path for path in listing.others if _TABLE.fullmatch(path.name)]
    if not tables:
        return None
    layout, index = Layout(listing, "RIGA, prepared"), FileIndex(listing.pictures)
    for path in tables:
        layout.tables.add(path)
        table = read_table(path, lambda cells: set(cells) >= _COLUMNS, "imgName, maskName and rater")
        for _, cells in table.rows:
            row = dict(zip(table.header, cells, strict=True))
            files, rater = listed_pair(layout, index, row["imgName"], row["maskName"]), row["rater"].removesuffix(".0")
            if files and rater == "0":
                layout.leave_out(files[1:], "a fused mask, not a rater's")
            elif files:
                layout.add(*files, {"rater": f"rater{rater}", "split": _split(listing, path)})
    if layout.rows:
        # The disc is every value above 0. The first is the one that results are written in.
        disc = dict.fromkeys([_usual_disc_value(layout.rows[0].mask), *range(1, _CUP + 1)])
        layout.config = DatasetConfig({"disc": tuple(disc), "cup": (_CUP,)})
    return layout


def original_riga(listing: Listing) -> Layout | None:
    config = DatasetConfig({"disc": (_DISC, _CUP), "cup": (_CUP,)})
    layout = Layout(
        listing, "the original RIGA: contours filled, and photographs cropped around the disc", config=config
    )
    drawings: dict[Path, dict[Path, str]] = defaultdict(dict)
    for photograph, drawn, fields in pairs(layout, r"(?P<case>.*image\d+)prime", r"(?P<case>.*image\d+)-(?P<n>[1-6])"):
        drawings[photograph][drawn] = f"rater{fields['n']}"
    traced = in_threads(lambda photograph: _trace(layout, photograph, list(drawings[photograph])), list(drawings))
    for raters, (image, masks) in zip(drawings.values(), traced, strict=True):
        for mask in masks:
            layout.add(image, mask, {"rater": raters[mask.path], "split": _split(listing, mask.path)})
    return layout if drawings else None


def _usual_disc_value(mask: Source) -> int:
    try:
        labels = read_labels(mask).labels
    except UnreadableError:  # reported with the other files
        return _DISC
    rim = labels[(labels > 0) & (labels < _CUP)]
    return int(np.bincount(rim).argmax()) if rim.size else _DISC


def _split(listing: Listing, path: Path) -> str:
    return "test" if "magrabi" in listing.relative(path).lower() else "train"


def _trace(layout: Layout, photograph: Path, drawings: list[Path]) -> tuple[Computed, list[Computed]]:
    labels: dict[Path, Array] = {}
    plain = None
    for path in drawings:
        try:
            plain, drawn = read_image(photograph) if plain is None else plain, read_image(path)
        except UnreadableError as error:
            layout.leave_out([path], str(error))
            continue
        if drawn.shape != plain.shape:
            layout.leave_out([path], "differs from its photograph in size or colours")
        elif filled := fill_nested_contours(plain, drawn):
            box, disc, cup = filled
            labels[path] = np.zeros(plain.shape[:2], np.uint8)
            labels[path][box] = np.where(cup, _CUP, _DISC * disc)
        else:
            layout.leave_out([path], "shows no two closed contours, one inside the other")
    box = square_around(np.any(list(labels.values()), axis=0), _CROP) if labels else ()
    masks = [Computed(path, partial(imagecodecs.png_decode, png_bytes(mask[box]))) for path, mask in labels.items()]
    return Computed(photograph, partial(_cropped, photograph, box)), masks


def _cropped(photograph: Path, box: Box) -> Array:
    return read_image(photograph)[box]
