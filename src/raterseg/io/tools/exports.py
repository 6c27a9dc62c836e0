"""Telling which tool wrote a file, and reading it."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from defusedxml import ElementTree

from raterseg.errors import RatersegError
from raterseg.io.text import read_text
from raterseg.io.tools import coco, cvat, label_studio
from raterseg.io.tools.drawing import Drawing

EXPORT_SUFFIXES = (".json", ".xml")
KNOWN_EXPORTS = "COCO JSON, 'CVAT for images' XML or Label Studio's full JSON (not JSON-MIN)"
_TELLTALE = re.compile(r'"(annotations|completions)"\s*:|<annotations')


class Export(NamedTuple):
    path: Path
    tool: str
    drawings: list[Drawing]


def read_export(path: Path) -> Export | None:
    """None if no known tool wrote the file."""
    text = read_text(path).strip()
    if not _TELLTALE.search(text):
        return None
    tool = "annotation"
    try:
        document: Any
        if text.startswith("<"):
            document, tool = ElementTree.fromstring(text), "CVAT"
            return Export(path, tool, cvat.read_cvat(document)) if cvat.is_cvat(document) else None
        document = json.loads(text)
        if coco.is_coco(document):
            tool = "COCO"
            return Export(path, tool, coco.read_coco(document))
        if label_studio.is_label_studio(document):
            tool = "Label Studio"
            return Export(path, tool, label_studio.read_label_studio(document))
    except (
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        IndexError,
        OverflowError,
        RecursionError,
        SyntaxError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise RatersegError(
            f"{path}: this {tool} export cannot be read: {cause}. Mend it, or export it again."
        ) from error
    return None
