"""What can be checked without a GPU. Torch's `meta` device stands in: it refuses mixed devices, and holds no values."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from raterseg.core.grids import Grid
from raterseg.inference.enlarging import Enlarger
from raterseg.inference.stacks import WholeStacks
from raterseg.inference.tiling import run_tiled
from raterseg.methods.base import Task
from raterseg.methods.prism.method import PrismOptions
from raterseg.methods.registry import METHODS, build_method
from raterseg.nn.transfers import on_cpu, shared
from raterseg.training.augment import Augmentation
from raterseg.training.contract import ragged_batch
from tests.networks import preprocessor


class Waits(TorchDispatchMode):
    """Counts what is read back from the device. An operation whose shape depends on values fails there by itself."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords = keywords or {}
        if operation is torch.ops.aten._local_scalar_dense.default and arguments[0].is_meta:
            self.count += 1
            return 0
        is_copy_to_cpu = operation is torch.ops.aten._to_copy.default and keywords.get("device") == torch.device("cpu")
        if is_copy_to_cpu and arguments[0].is_meta:
            self.count += 1
            return torch.rand(arguments[0].shape).to(arguments[0].dtype)
        return operation(*arguments, **keywords)


@pytest.mark.parametrize(
    ("task", "waits"), [(Task(2, 3, 0), 0), (Task(2, 3, 2), 1), (Task(2, 3, 6, chooses_styles=True), 1)], ids=str
)
def test_a_step_of_prism_waits_only_to_match_styles(task, waits, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # which does not know this device
    spec = METHODS["prism"].network_spec("test_resnet", 3)
    network = build_method("prism", task, PrismOptions(), spec, 1).to("meta")
    for _ in range(2):  # the first step after a calibration also reads what that chose
        with Waits() as counted:
            batch = ragged_batch().to("meta")
            batch = replace(batch, images=preprocessor(mean=(0,) * 3, std=(1,) * 3).standardise(batch.images))
            loss = network.loss(Augmentation((True, True), may_ignore=False)(batch))
    assert (counted.count, loss.is_meta, loss.requires_grad) == (waits, True, True)


def test_a_copy_that_was_changed_is_read_again():
    original = torch.arange(3)
    copy = shared(original, "meta")
    assert on_cpu(copy) is original
    copy += 1
    with Waits() as counted:
        on_cpu(copy)
    assert counted.count == 1


def test_tiles_are_blended_on_the_device():
    with Waits() as counted:
        run_tiled(
            lambda tiles: torch.zeros(len(tiles), 2, 1, 32, 32).to("meta"), (2, 1, 1, 200, 200), (1, 32, 32), "meta"
        )
    assert counted.count == 1


def test_logits_are_enlarged_on_the_device():
    enlarger = Enlarger(WholeStacks(torch.zeros(1, 2, 1, 8, 8)), Grid.of_picture((50, 60)), 0, "meta")
    with Waits() as counted:
        assert enlarger.probabilities(0).shape == (2, 50, 60)
    assert counted.count == 2
