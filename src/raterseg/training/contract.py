"""`check_method`: what training, prediction and the reports rely on in every method, as a test."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raterseg.core.errors import RatersegError, RatersegWarning, brief, some
from raterseg.data.dataset import Dataset
from raterseg.data.loading.arrays import dataset_from_arrays
from raterseg.inference.model import load_model
from raterseg.methods.base import Logits, Method, OptionValue, Task
from raterseg.methods.batch import UNNAMED, Batch
from raterseg.methods.registry import build_method, find_method, method_name
from raterseg.model.settings import Settings
from raterseg.nn.unet import NetworkSpec
from raterseg.nn.volume_encoder import VOLUME_ENCODER, Level
from raterseg.training.plan.plan import choose_recipe
from raterseg.training.train import train

_RATERS_AND_STYLES = {"none": (0, 0), "raters": (3, 0), "styles": (0, 3), "both": (3, 2)}
_SHAPES = {2: (64, 96), 3: (8, 16, 24)}
_LEVELS = (Level((1, 2, 2), (1, 3, 3), 8, 0), Level((2, 2, 2), (3, 3, 3), 8, 1), Level((2, 2, 2), (3, 3, 3), 12, 0))
SMALL_3D = NetworkSpec(3, 3, VOLUME_ENCODER, (2, 4, 8), (8, 8, 12), levels=_LEVELS)


class _BrokenPromiseError(Exception):
    pass


@dataclass(frozen=True)
class _Trial:
    settings: Settings
    options: Any
    task: Task
    spec: NetworkSpec
    members: int

    def build(self) -> Method:
        torch.manual_seed(0)
        return build_method(str(self.settings.method), self.task, self.options, self.spec, self.members)

    def batch(self) -> Batch:
        return ragged_batch(self.spec.dimensions)


def check_method(
    method: str | type[Method], *, options: Mapping[str, OptionValue] | None = None, encoder: str = "test_resnet"
) -> None:
    """Test that a method does what raterseg relies on, and raise a `RatersegError` at the first thing that it does not.

    The outputs must have the right shapes, and must not depend on which other images or variants are asked for. Samples
    must follow their generator. The loss must ignore absent structures, cope with repeated and unnamed masks, work in
    mixed precision, and reach every parameter. A saved model must predict the same when it is loaded. One that sets
    `works_in_3d` is also tried on a 3D network. This takes a few seconds on made-up data, downloads nothing, and does
    not test how well the method learns.

    Args:
        method: A method's name or class.
        options: The method's options to test with.
        encoder: A timm model, which gets random weights. The default is a very small ResNet.

    Example:
        >>> raterseg.check_method("mhp", options={"epsilon": 0.1})
    """
    name = method_name(method)
    asked = {key: str(value) for key, value in (options or {}).items()}
    settings = Settings(name, options=asked, encoder=encoder, pretrained=False, size=64, patches=False, batch_size=2)
    kind, parsed = find_method(name), choose_recipe(name, settings, accelerated=False)[1]
    task = Task(2, *_RATERS_AND_STYLES[kind.variant_kind(parsed)])
    members = len(kind.training_subsets(_small_data(), parsed, 0))
    trial = _Trial(settings, parsed, task, kind.network_spec(encoder, 3), members)
    checks = [(promise, check, trial) for promise, check in _PROMISES.items()]
    in_3d = [(f"{promise}, in 3D too", check, replace(trial, spec=SMALL_3D)) for promise, check in _PROMISES.items()]
    checks += [*in_3d * kind.works_in_3d, ("predict the same after saving and loading", _check_saving, trial)]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        for promise, check, tried in checks:
            try:
                check(tried)
            except Exception as error:  # the method's own code may raise anything
                is_ours = isinstance(error, _BrokenPromiseError | RatersegError)
                cause = str(error) if is_ours else f"It raised {type(error).__name__}: {brief(error)}"
                raise RatersegError(f"The method '{name}' must {promise}. {cause}") from error


def ragged_batch(dimensions: int = 2) -> Batch:
    """Rater 0 repeats, rater 2 is absent from image 0, and the last mask is unnamed and covers one structure."""
    generator = torch.Generator().manual_seed(0)
    return Batch(
        torch.randn(2, 3, *_SHAPES[dimensions], generator=generator),
        torch.rand(5, 2, *_SHAPES[dimensions], generator=generator).round(),
        torch.tensor([0, 0, 0, 1, 1]),
        torch.tensor([0, 0, 1, 2, UNNAMED]),
        torch.tensor([[1.0, 1], [1, 1], [1, 1], [1, 1], [1, 0]]),
    )


def seeded_loss(network: Method, batch: Batch) -> Tensor:
    torch.manual_seed(1)
    loss = network.loss(batch)
    is_number = isinstance(loss, Tensor) and loss.ndim == 0 and bool(loss.isfinite())
    _require(is_number, "`loss` does not return one finite number as a tensor.")
    return loss


@torch.no_grad()
def _check_outputs(trial: _Trial) -> None:
    network, images = trial.build().eval(), trial.batch().images
    everything = network(images, network.order)
    _require(isinstance(everything, Logits), "`forward` returns no Logits. Wrap a single output in `Logits.single`.")
    _require_shape("The consensus", everything.consensus, (2, 2, *images.shape[2:]))
    _require_shape("The variants", everything.variants, (2, trial.task.variants, 2, *images.shape[2:]))
    last = network(images[1:], network.order[-1:])
    for part, whole in zip(last, (everything.consensus[1:], everything.variants[1:, -1:]), strict=True):
        _require(
            part.shape == whole.shape and torch.allclose(part, whole, 1e-4, 1e-4),
            "For the last image and variant alone, `forward` gives something else than for them among all. "
            "Index by `variants`, and draw no random numbers in evaluation mode.",
        )


@torch.no_grad()
def _check_samples(trial: _Trial) -> None:
    network, images = trial.build().eval(), trial.batch().images
    both, last = (network.sample(each, 4, torch.Generator().manual_seed(0)) for each in (images, images[1:]))
    _require_shape("The samples", both, (2, 4, 2, *images.shape[2:]))
    is_same = torch.allclose(last, both[1:], 1e-4, 1e-4)
    _require(is_same, "With the same seed an image got other samples. Draw from `generator`, once for all images.")


def _check_absent(trial: _Trial) -> None:
    network = trial.build()
    batch = replace(trial.batch().select(torch.tensor([0, 2, 4])), rater_index=torch.arange(3))
    blank = batch.masks.clone()
    blank[2, 1] = 0
    loss, absent = seeded_loss(network, batch), seeded_loss(network, replace(batch, masks=blank))
    empty = seeded_loss(network, replace(batch, masks=blank, annotated=torch.ones(3, 2)))
    _require(bool(loss == absent), "The loss depends on a mask's channel where `batch.annotated` is 0.")
    _require(bool(loss != empty), "The loss is the same whether a structure is absent or drawn as empty.")


def _check_unnamed(trial: _Trial) -> None:
    seeded_loss(trial.build(), replace(trial.batch(), rater_index=torch.full((5,), UNNAMED))).backward()
    if trial.task.raters and trial.members == 1:  # an ensemble tells raters apart by its subsets
        network, batch = trial.build(), trial.batch().select(torch.tensor([0, 2, 4]))
        as_last = replace(batch, rater_index=batch.rater_index % trial.task.raters)
        is_apart = bool(seeded_loss(network, batch) != seeded_loss(network, as_last))
        _require(is_apart, "It takes the rater index -1 for the last rater. `batch.named()` leaves such masks out.")


def _check_mixed_precision(trial: _Trial) -> None:
    network = trial.build()
    with torch.autocast("cpu", torch.bfloat16):
        mixed = seeded_loss(network, trial.batch()).item()
    exact = seeded_loss(network, trial.batch()).item()
    _require(abs(mixed - exact) <= 0.05 * abs(exact), f"In bfloat16 the loss is {mixed:.4g} instead of {exact:.4g}.")


def _check_gradients(trial: _Trial) -> None:
    """Three steps, as a parameter behind a layer that starts at zero has no gradient in the first."""
    network = trial.build()
    idle = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.Adam(idle.values(), 1e-2)
    for _ in range(3):
        optimizer.zero_grad()
        for member in range(trial.members):
            seeded_loss(network, replace(trial.batch(), member=member)).backward()
        gradients = {name: weight.grad for name, weight in network.named_parameters() if weight.grad is not None}
        broken = [name for name, gradient in gradients.items() if not gradient.isfinite().all()]
        _require(not broken, f"The gradient of {some(broken)} is not finite.")
        idle = {name: weight for name, weight in idle.items() if name not in gradients or not gradients[name].any()}
        optimizer.step()
    _require(not idle, f"The loss gives no gradient to {some(idle)}. Use, remove or freeze that.")


def _check_saving(trial: _Trial) -> None:
    data = _small_data()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", RatersegWarning)
        model = train(data, folder, **trial.settings.given(), steps=1, device="cpu", verbose=False)
        torch.manual_seed(2)  # so that what is drawn in `__init__`, and not stored, differs
        loaded = load_model(folder, device="cpu")
        before, after = (each.predict(data[0].image) for each in (model, loaded))
    outputs = [(before.probabilities(variant), after.probabilities(variant)) for variant in (None, *model.variants)]
    is_same = all(np.array_equal(*pair) for pair in [*outputs, (before.sample(3), after.sample(3))])
    _require(is_same, "It does not. Keep whatever it learns or draws at random in a parameter or a buffer.")


_PROMISES: dict[str, Callable[[_Trial], None]] = {
    "give the consensus and the variants that are asked for": _check_outputs,
    "draw samples from its generator": _check_samples,
    "tell an absent structure from an empty one": _check_absent,
    "cope with unnamed masks": _check_unnamed,
    "train in mixed precision, as it does on a GPU": _check_mixed_precision,
    "train every parameter": _check_gradients,
}


def _small_data() -> Dataset:
    distance = np.hypot(*(np.indices((48, 48)) - 24))
    images = np.random.default_rng(0).integers(0, 256, (6, 48, 48), np.uint8)
    return dataset_from_arrays(images, [{"a": distance < 9, "b": distance < 10, "c": distance < 11}] * len(images))


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise _BrokenPromiseError(problem)


def _require_shape(what: str, logits: Tensor, shape: tuple[int, ...]) -> None:
    _require(logits.shape == shape, f"{what} should have the shape {list(shape)}, not {list(logits.shape)}.")
