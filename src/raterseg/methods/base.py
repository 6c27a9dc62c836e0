"""What every method provides. Nothing outside this package knows which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from raterseg.errors import RatersegError
from raterseg.methods.batch import Batch
from raterseg.nn.encoder import Encoder, EncoderChoice

VariantKind = Literal["raters", "styles", "none"]
OptionValue = bool | int | float | str


@dataclass(frozen=True)
class Task:
    """What a network is built for."""

    channels: int
    structures: int
    variants: int
    encoder: EncoderChoice


@dataclass(frozen=True)
class Recipe:
    """How a method is trained, where the user says nothing else."""

    encoder: str = "resnet18.a1_in1k"
    square_size: int | None = None
    """None: chosen from the data."""
    batch_size: int = 8
    slow_rate: float = 1e-3
    """The peak learning rate of `Method.slow_parameters`."""
    rate: float = 6e-3
    schedule: Literal["one-cycle", "polynomial"] = "one-cycle"
    weight_decay: float = 0.01
    largest_gradient: float | None = 5.0
    epochs: int | None = None
    augment: str = "full"
    validation_share: float = 0.125
    """Of the training images, where the data set has no validation split."""
    options: Mapping[str, OptionValue] = field(default_factory=dict)


class Logits(NamedTuple):
    consensus: Tensor
    """`[B, K, H, W]`"""
    variants: Tensor
    """`[B, V, K, H, W]`"""


class Method(nn.Module, ABC):
    options_type: ClassVar[type[Any]]
    """A frozen dataclass whose fields all have defaults."""
    has_classifier: ClassVar[bool] = False
    order: Tensor
    """For each variant as users see it, its index in the network. It sorts discovered styles by area."""

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__()
        self.task = task
        self.register_buffer("order", torch.arange(task.variants))

    @classmethod
    def variant_kind(cls, options: Any) -> VariantKind:
        return "none"

    @classmethod
    def recipes(cls, accelerated: bool) -> dict[str, Recipe]:
        return {"default": Recipe()}

    @abstractmethod
    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        """The consensus, and the variants with the given indices `[V]`."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def slow_parameters(self) -> list[nn.Parameter]:
        """Those that train at the lower rate."""
        return [weight for module in self.modules() if isinstance(module, Encoder) for weight in module.parameters()]

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Logits `[B, S, K, H, W]` of plausible masks.

        All images get the same draws, so that the tiles of one picture agree. Without variants, a sample is
        the consensus cut at a random level.
        """
        if self.task.variants:
            return self(images, self.drawn_variants(count, generator)).variants
        levels = (torch.randperm(count, generator=generator) + torch.rand(count, generator=generator)) / count
        cuts = levels.logit(eps=0.02).to(images.device).view(count, 1, 1, 1)
        return self(images, self.order).consensus[:, None] - cuts

    def drawn_variants(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` variants at random, none twice until all have had their turn."""
        rounds = [torch.randperm(len(self.order), generator=generator) for _ in range(count // len(self.order) + 1)]
        return torch.cat(rounds)[:count].to(self.order.device)

    def classify(self, images: Tensor, masks: Tensor) -> Tensor:
        """Logits `[N, V]` for the variant that each mask `[N, K, H, W]` of the images `[N, C, H, W]` is in."""
        raise RatersegError("This model has no style classifier. Train one with --method styleseg.")
