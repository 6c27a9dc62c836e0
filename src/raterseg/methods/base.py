"""What every method provides. Nothing outside this package knows which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from raterseg.data.dataset import Dataset
from raterseg.errors import RatersegError, argument
from raterseg.methods.batch import Batch
from raterseg.nn.encoder import Encoder
from raterseg.nn.head import BACKGROUND_LOGIT, SegmentationHead
from raterseg.nn.losses import per_pixel
from raterseg.nn.unet import NetworkSpec, UNet

VariantKind = Literal["raters", "styles", "both", "none"]
OptionValue = bool | int | float | str
TrainingSubsets = list[tuple[Dataset, ...]]
"""For each member of an ensemble, the sets of masks that each add their images to its batches."""


@dataclass(frozen=True)
class Task:
    """What a method's heads are built for. Its variants are the named raters, then the styles."""

    structures: int
    raters: int
    styles: int
    fitted: int = 0
    """Personal styles, added after training. Their indices follow the variants'."""
    chooses_styles: bool = False
    """Whether `styles` is only the most that training may choose."""
    has_unnamed: bool = True

    @property
    def variants(self) -> int:
        return self.raters + self.styles


@dataclass(frozen=True)
class Recipe:
    """How a method is trained, where the user says nothing else."""

    encoder: str = "resnet18.a1_in1k"
    square_size: int | None = None
    """None: chosen from the data."""
    batch_size: int = 8
    encoder_lr: float = 1e-3
    """The peak learning rate of `Method.slow_parameters`."""
    lr: float = 6e-3
    schedule: Literal["one-cycle", "polynomial"] = "one-cycle"
    weight_decay: float = 0.01
    max_grad_norm: float | None = 5.0
    epochs: int | None = None
    augment: str = "full"
    validation_share: float = 0.125
    """Of the training images, where the data set has no validation split."""
    options: Mapping[str, OptionValue] = field(default_factory=dict)


@dataclass(frozen=True)
class DiceOptions:
    dice_weight: float = 1.0
    """Of a Dice term beside the BCE of an output against a single mask."""


class Logits(NamedTuple):
    consensus: Tensor
    """`[B, K, *spatial]`"""
    variants: Tensor
    """`[B, V, K, *spatial]`"""

    @classmethod
    def single(cls, consensus: Tensor) -> "Logits":
        return cls(consensus, consensus[:, None][:, :0])


class Method(nn.Module, ABC):
    """Heads and a loss. A subclass is built from a task, its options, and one network for each of its members."""

    options_type: ClassVar[type[Any]] = DiceOptions
    """A frozen dataclass whose fields all have defaults."""
    outputs: ClassVar[VariantKind] = "none"
    has_classifier: ClassVar[bool] = False
    can_choose_styles: ClassVar[bool] = False
    can_fit_styles: ClassVar[bool] = False
    order: Tensor
    """For each variant as users see it, its index in the network. It sorts discovered styles by area."""

    def __init__(self, task: Task, options: Any) -> None:
        super().__init__()
        self.task, self.options = task, options
        self.register_buffer("order", torch.arange(task.variants))

    @classmethod
    def variant_kind(cls, options: Any) -> VariantKind:
        return cls.outputs

    @classmethod
    def network_spec(cls, encoder: str, channels: int) -> NetworkSpec:
        """The network that a new model is to be handed."""
        return NetworkSpec.default(encoder, channels)

    @classmethod
    def recipes(cls, accelerated: bool) -> dict[str, Recipe]:
        return {"default": Recipe()}

    @classmethod
    def training_subsets(cls, data: Dataset, options: Any, seed: int) -> TrainingSubsets:
        """The training masks. An ensemble's members take turns, and `Batch.member` says whose it is."""
        return [(data,)]

    @classmethod
    def caveat(cls, data: Dataset) -> str | None:
        """Why the method cannot do what it is meant to on these training masks."""
        return None

    @abstractmethod
    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        """The consensus, and the variants with the given indices `[V]`."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def slow_parameters(self) -> list[nn.Parameter]:
        """Those that train at the lower rate."""
        return [weight for module in self.modules() if isinstance(module, Encoder) for weight in module.parameters()]

    def fast_parameters(self) -> list[nn.Parameter]:
        """Those that train at several times the rate: the few weights of one rater have far to go in a short run."""
        return []

    def calibrate(self, held_out: Iterable[Batch], progress: float) -> None:
        """Set what is chosen on validation masks rather than learned. It must all be kept in buffers."""

    def finished(self) -> "Method":
        """A copy without what only training needs."""
        return deepcopy(self).eval()

    def style_errors(self) -> dict[int, float]:
        """If training chose the number of styles: the held-out error with each number."""
        return {}

    def fit_style(self, examples: Sequence[Batch]) -> None:
        """Add a style that draws like these masks, and change nothing else. Needs `can_fit_styles`."""
        raise NotImplementedError

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Logits `[B, S, K, *spatial]` of plausible masks.

        All images get the same draws, so that the tiles of one picture agree. Without variants to choose
        from, a sample is the consensus cut at a random level.
        """
        if self.task.variants > 1:
            return self(images, self.drawn_variants(count, generator)).variants
        levels = (torch.randperm(count, generator=generator) + torch.rand(count, generator=generator)) / count
        cuts = per_pixel(levels.logit(eps=0.02).to(images.device), images)
        return self(images, self.order).consensus[:, None] - cuts

    def drawn_variants(self, count: int, generator: torch.Generator) -> Tensor:
        """`count` variants at random, none twice until all have had their turn."""
        rounds = [torch.randperm(len(self.order), generator=generator) for _ in range(count // len(self.order) + 1)]
        return torch.cat(rounds)[:count].to(self.order.device)

    def classify(self, images: Tensor, masks: Tensor) -> Tensor:
        """Logits `[N, V]` for the variant that the mask of each of N images is in."""
        raise RatersegError(f"This model has no style classifier. Train one with {argument('method', 'styleseg')}.")


class UNetMethod(Method):
    """A method whose first head gives `maps` maps of logits on one network; by default, one for each structure."""

    def __init__(
        self, task: Task, options: Any, unet: UNet, maps: int | None = None, start: float | Tensor = BACKGROUND_LOGIT
    ) -> None:
        super().__init__(task, options)
        self.unet, self.head = unet, SegmentationHead(unet.spec, maps or task.structures, start)

    def maps(self, images: Tensor) -> Tensor:
        return self.head(self.unet(images))
