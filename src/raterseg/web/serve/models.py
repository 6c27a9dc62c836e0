"""The protocol's models: the consensus, each rater or style, and clicks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from raterseg.core.arrays import Mask
from raterseg.core.errors import RatersegError, unknown
from raterseg.core.lazy import LazyMapping
from raterseg.core.names import respelt, safe_names
from raterseg.data.outputs import CONSENSUS, Output
from raterseg.inference.clicks.prompts import Prompt
from raterseg.inference.clicks.segment import outline_image, structure_index
from raterseg.inference.model import Model
from raterseg.web.guard import NotFoundError
from raterseg.web.serve.images import Held
from raterseg.web.serve.label_maps import numbered
from raterseg.web.serve.params import Params

_NOTHING = "(nothing)"


class Models:
    def __init__(self, model: Model) -> None:
        self.model, self.structures = model, model.card.structures
        self.outputs = {_name(output): output for output in model.card.outputs}
        self.clicks = safe_names(["clicks"], self.outputs)["clicks"]

    def describe(self) -> dict[str, dict[str, Any]]:
        shared = {"labels": numbered(self.structures), "dimension": self.model.card.preprocessing.dimensions}
        described = {
            name: shared | {"type": "segmentation", "config": {}, "description": _description(output)}
            for name, output in self.outputs.items()
        }
        # With two dimensions, 3D Slicer replaces only the clicked slice. It shows a list as a menu.
        clicks = {"type": "deepgrow", "dimension": 2, "labels": {}, "config": {"start": [*self.outputs, _NOTHING]}}
        return described | {self.clicks: clicks | {"description": "Clicks or a box, with SAM 2.1"}}

    def find(self, name: str) -> str:
        known = [*self.outputs, self.clicks]
        for spelling in respelt([name, name.replace("+", " ")], known):  # the client writes a space so in a path
            if spelling in known:
                return spelling
        raise NotFoundError(str(unknown("model", name, known)))

    def predict(self, name: str, held: Held, label: str | None = None) -> Mapping[str, Mask]:
        """By structure."""
        output = self.outputs[name]
        masks = held.predicted(self.model).masks(output.name if output.number else None)
        if label is not None:
            return {label: masks[structure_index(self.model, label)]}
        return LazyMapping(self.structures.names, lambda name: masks[self.structures.names.index(name)])

    def click(self, held: Held, params: Params, drawn: Mapping[str, Mask]) -> Mapping[str, Mask]:
        """The start is the client's own mask, or an output, or nothing."""
        shape, label = held.image.grid.shape, params.label or self.structures.names[0]
        start = np.zeros(shape, bool)
        if drawn:
            start = drawn[params.label or _only(drawn)] if params.label in (None, *drawn) else start
        elif output := self.start(params):
            start = list(self.predict(output, held).values())[structure_index(self.model, params.label)]
        prompt = _prompt(params, shape)
        if not (prompt.box or prompt.inside or prompt.outside):
            raise RatersegError("Nothing says where the object is. Click in it, or draw a box around it.")
        if len(shape) == 2 or params.slice is None or params.slice < 0:
            return {label: outline_image(held.image, prompt, start)}
        mask = outline_image(held.image, prompt, start, axis=0)
        boxed = range(prompt.box[0][0], prompt.box[1][0]) if prompt.box else ()
        mask[~np.isin(np.arange(len(mask)), [*boxed, params.slice])] = False  # the client adds this to what it has
        return {label: mask}

    def start(self, params: Params) -> str | None:
        """The output that these clicks correct. A segment that the model does not know has none."""
        if params.start in (None, _NOTHING) or params.label not in (None, *self.structures.names):
            return None
        if params.start not in self.outputs:
            raise unknown("start", str(params.start), [*self.outputs, _NOTHING])
        return params.start


def _name(output: Output) -> str:
    """A rater may be called consensus too."""
    return output.folder if output.name == CONSENSUS else output.name


def _description(output: Output) -> str:
    return f"As {output.name} draws" if output.number else "What most raters would draw"


def _only(drawn: Mapping[str, Mask]) -> str:
    if len(drawn) > 1:
        raise RatersegError("The label has several structures. Name the one to correct, as the parameter 'label'.")
    return next(iter(drawn))


def _prompt(params: Params, shape: tuple[int, ...]) -> Prompt:
    """A region is x0, y0, x1, y1 in a picture, or from 3D Slicer both ends of x, of y and of z, in any order."""
    roi, box = params.roi or [], None
    if len(roi) not in ((0, 6) if len(shape) == 3 else (0, 4, 6)):
        raise RatersegError("The roi cannot be read. Give [x0, x1, y0, y1, z0, z1], or in a picture [x0, y0, x1, y1].")
    if roi:
        ends = np.sort(np.reshape(roi, (2, 2)) if len(roi) == 4 else np.reshape(roi, (3, 2)).T, axis=0)
        box = (ends + np.array([[0], [1]]))[:, : len(shape)][:, ::-1]
    inside, outside = (
        [point[: len(shape)][::-1] for point in points] for points in (params.foreground, params.background)
    )
    return Prompt.checked(shape, box, inside, outside)
