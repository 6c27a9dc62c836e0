"""Small networks and batches, for the tests of the methods."""

from dataclasses import replace
from functools import cache

import torch

from raterseg.methods.base import Task
from raterseg.methods.options import parse_options
from raterseg.methods.registry import METHODS, build_method
from raterseg.model.preprocessor import Preprocessor


def build(name, **given):
    torch.manual_seed(0)
    method = METHODS[name]
    options = parse_options(method.options_type, {**method.recipes(False)["default"].options, **given})
    raters, styles = {"none": (0, 0), "raters": (3, 0), "styles": (0, 3), "both": (3, 2)}[method.variant_kind(options)]
    members = {"multi-net": 3, "rand-annot-id": 2, "d-lema": 2}.get(name, 1)
    return build_method(name, Task(2, raters, styles), options, _spec(method), members)


@cache
def _spec(method):
    return method.network_spec("test_resnet", 3)


def preprocessor(**changes):
    """For whole grey pictures at 64×64."""
    return replace(Preprocessor(2, 1, True, 0, None, 0, ("bit-depth",), (64, 64), None, (0,), (1,), 0), **changes)
