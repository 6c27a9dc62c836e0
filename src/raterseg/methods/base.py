"""What every method provides. Nothing outside this package knows which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from raterseg.core.errors import RatersegError, argument
from raterseg.data.dataset import Dataset
from raterseg.methods.batch import Batch
from raterseg.nn.encoder import Encoder
from raterseg.nn.head import BACKGROUND_LOGIT, SegmentationHead
from raterseg.nn.losses import per_pixel
from raterseg.nn.unet import NetworkSpec, UNet

VariantKind = Literal["raters", "styles", "both", "none"]
OptionValue = bool | int | float | str
TrainingSubsets = list[tuple[Dataset, ...]]
"""For each member of an ensemble, the sets of masks that each add their images to its batches."""
LAST_STAGE_AT = 0.75
"""The share of the budget at which a method may settle a choice. Training calls `calibrate` there."""


@dataclass(frozen=True)
class Task:
    """What a method's heads are built for. Its variants are the named raters, then the styles."""

    structures: int
    """K. Each structure is one channel of logits, for a sigmoid."""
    raters: int
    """R, the number of named raters who need an output. It is 0 unless `Method.outputs` includes raters."""
    styles: int
    """M, the number of styles to discover. It is 0 unless `Method.outputs` includes styles."""
    fitted: int = 0
    """Personal styles, added after training. Their indices follow the variants'."""
    chooses_styles: bool = False
    """Whether `styles` is only the most that training may choose."""
    has_unnamed: bool = True

    @property
    def variants(self) -> int:
        """V = R + M."""
        return self.raters + self.styles


@dataclass(frozen=True)
class Recipe:
    """How a method is trained, where the user says nothing else."""

    encoder: str = "resnet18.a1_in1k"
    """A timm model."""
    square_size: int | None = None
    """None: chosen from the data."""
    batch_size: int = 8
    """Images per step."""
    encoder_lr: float = 1e-3
    """The peak learning rate of `Method.slow_parameters`, which by default are the encoder's."""
    lr: float = 6e-3
    """The peak learning rate of the other parameters."""
    schedule: Literal["one-cycle", "polynomial"] = "one-cycle"
    weight_decay: float = 0.01
    """Of AdamW."""
    max_grad_norm: float | None = 5.0
    epochs: int | None = None
    augment: str = "full"
    validation_share: float = 0.125
    """Of the training images, where the data set has no validation split."""
    options: Mapping[str, OptionValue] = field(default_factory=dict)
    muon_lr: float = 0.04
    """The peak step of hidden 2D convolutions, as a share of their size, and half that in the encoder. With 0,
    AdamW trains them like the rest."""


@dataclass(frozen=True)
class DiceOptions:
    dice_weight: float = 1.0
    """Of a Dice term beside the BCE of an output against a single mask."""


class Logits(NamedTuple):
    """What a method's `forward` returns."""

    consensus: Tensor
    """`[B, K, *spatial]`"""
    variants: Tensor
    """`[B, V, K, *spatial]`"""

    @classmethod
    def single(cls, consensus: Tensor) -> "Logits":
        """Wrap the output of a method that has no variants.

        Args:
            consensus: Logits `[B, K, *spatial]`.

        Returns:
            That consensus, with no variants.

        Example:
            >>> raterseg.Logits.single(torch.zeros(4, 1, 64, 64)).variants.shape
            torch.Size([4, 0, 1, 64, 64])
        """
        return cls(consensus, consensus[:, None][:, :0])


class Method(nn.Module, ABC):
    """A way to learn from several raters: a torch module with `forward` and `loss`.

    raterseg builds a subclass as `cls(task, options, unet)`, and an ensemble with one further `unet` per member.
    Most methods subclass `UNetMethod`. Subclass this one to bring a network of your own: its `__init__` takes the same
    three arguments, passes the first two on to `super().__init__`, and finds the number of input channels in
    `unet.spec.channels`. Whatever a trained model needs must be in a parameter, a buffer or the options.

    Attributes:
        task: The `Task` that it was built for.
        options: An instance of `options_type`, with the user's changes.
    """

    options_type: ClassVar[type[Any]] = DiceOptions
    """A dataclass of the method's options: each a bool, int, float, str or `Literal` of strings, with a default."""
    outputs: ClassVar[VariantKind] = "none"
    """Which variants it gives besides the consensus: `"raters"`, `"styles"`, `"both"` or `"none"`."""
    works_in_3d: ClassVar[bool] = False
    """Set this if it can be handed a 3D network. Otherwise it gets volumes slice by slice."""
    has_classifier: ClassVar[bool] = False
    can_choose_styles: ClassVar[bool] = False
    can_fit_styles: ClassVar[bool] = False
    levels_itself: ClassVar[bool] = False
    retired_options: ClassVar[tuple[str, ...]] = ()
    """Those that only a stored model can have on."""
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
        """The 2D network that a new model is to be handed."""
        return NetworkSpec.default(encoder, channels)

    @classmethod
    def recipes(cls, accelerated: bool) -> dict[str, Recipe]:
        """Override this to train with other defaults.

        Args:
            accelerated: Whether training runs on a GPU.

        Returns:
            The recipes by the names that `train` takes as `recipe`. One must be called `default`.
        """
        return {"default": Recipe(), "adamw": Recipe(muon_lr=0.0)}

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
        """Define this to predict.

        Args:
            images: Standardised images `[B, C, H, W]`, with sides that are multiples of 32. A volume comes slice by
                slice, with the neighbouring slices as further channels, or with `works_in_3d` it may come in patches
                `[B, C, D, H, W]`.
            variants: The indices `[V]` of the variants that are wanted: the raters from 0, then the styles.

        Returns:
            The consensus, and those variants in that order, at the size of the images.
        """

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Define this to train.

        Args:
            batch: Standardised and augmented images, with all their masks.

        Returns:
            One number to minimise. It must not depend on the structures that `batch.annotated` marks as absent.
        """

    def slow_parameters(self) -> list[nn.Parameter]:
        """Override this if your own network has a pretrained part.

        Returns:
            The parameters that train at `Recipe.encoder_lr`. By default they are those of the encoder of `unet`.
        """
        encoders = (module for module in self.modules() if isinstance(module, Encoder))
        return [weight for encoder in encoders for weight in encoder.features.parameters()]

    def fast_parameters(self) -> list[nn.Parameter]:
        """Override this for the few weights that tell raters apart, which have far to go in a short run.

        Returns:
            The parameters that train at eight times `Recipe.lr`. By default there are none.
        """
        return []

    def calibrate(self, held_out: Iterable[Batch], progress: float) -> None:
        """Set what is chosen on validation masks rather than learned. It must all be kept in buffers."""

    def finished(self) -> "Method":
        """A copy without what only training needs."""
        return deepcopy(self).eval()

    def _as_teacher(self) -> "Method":
        """Itself, without any adjustment that a network which learns from its outputs would make a second time."""
        return self

    def style_errors(self) -> dict[int, float]:
        """If training chose the number of styles: the held-out error with each number."""
        return {}

    def fit_style(self, examples: Sequence[Batch]) -> None:
        """Add a style that draws like these masks, and change nothing else. Needs `can_fit_styles`."""
        raise NotImplementedError

    def _adopt_style(self, variant: int, earlier: "Method", fitted: int) -> None:
        """Start a variant from a style that was fitted in the network that this one goes on from."""
        raise NotImplementedError

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Override this if the method has a distribution over masks.

        By default a sample is a random variant, or with fewer than two variants the consensus cut at a random level.

        Args:
            images: As in `forward`. All must get the same random draws, so that the tiles of one picture agree.
            count: S, the number of samples.
            generator: The only source of randomness to use. It is on the CPU.

        Returns:
            Logits `[B, S, K, *spatial]` of plausible masks.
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
    """A `Method` on raterseg's U-Net, with a head that gives maps of logits. `register_method` has an example.

    Args:
        task: Pass on what your `__init__` was given.
        options: Likewise.
        unet: Likewise.
        maps: How many maps the head gives. By default there is one for each structure.
        start: The logit at which the maps start, or one for each map.

    Attributes:
        unet: A module from images to features `[B, unet.spec.widths[0], ...]`, at a half or a quarter of the size.
    """

    def __init__(
        self, task: Task, options: Any, unet: UNet, maps: int | None = None, start: float | Tensor = BACKGROUND_LOGIT
    ) -> None:
        super().__init__(task, options)
        self.unet, self.head = unet, SegmentationHead(unet.spec, maps or task.structures, start)

    def maps(self, images: Tensor) -> Tensor:
        """Run the U-Net and the head.

        Args:
            images: As in `forward`.

        Returns:
            Logits `[B, maps, *spatial]`.
        """
        return self.head(self.unet(images))
