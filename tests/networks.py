"""Small networks and batches, for the tests of the methods."""

import torch

from raterseg.methods.base import Task
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.methods.options import parse_options
from raterseg.methods.registry import METHODS
from raterseg.nn.encoder import EncoderChoice


def build(name, **given):
    torch.manual_seed(0)
    method = METHODS[name]
    options = parse_options(method.options_type, {**method.recipes(False)["default"].options, **given})
    raters, styles = {"none": (0, 0), "raters": (3, 0), "styles": (0, 3), "both": (3, 2)}[method.variant_kind(options)]
    members = {"multi-net": 3, "rand-annot-id": 2, "d-lema": 2}.get(name, 1)
    return method(Task(3, 2, raters, styles, EncoderChoice("test_resnet"), members), options)


def ragged_batch():
    """Rater 0 repeats, rater 2 is absent from image 0, and the last mask is unnamed and covers one structure."""
    generator = torch.Generator().manual_seed(0)
    return Batch(
        torch.randn(2, 3, 64, 96, generator=generator),
        torch.rand(5, 2, 64, 96, generator=generator).round(),
        torch.tensor([0, 0, 0, 1, 1]),
        torch.tensor([0, 0, 1, 2, UNNAMED]),
        torch.tensor([[1.0, 1], [1, 1], [1, 1], [1, 1], [1, 0]]),
    )


def seeded_loss(network, batch):
    torch.manual_seed(1)
    return network.loss(batch)
