"""TAB: Liao, Xie, Hu and Xia, "Transformer-based Annotation Bias-aware Medical Image Segmentation", MICCAI 2023.

Query 0 is the consensus and query r + 1 is rater r. The defaults of `TabOptions` are the published model.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from raterseg.core.errors import RatersegError
from raterseg.methods.base import Logits, Method, Recipe, Task, VariantKind
from raterseg.methods.batch import Batch
from raterseg.nn.encoder import Encoder, encoder_strides
from raterseg.nn.frozen_encoder import FROZEN_ENCODER
from raterseg.nn.gaussian import GaussianHead
from raterseg.nn.losses import annotated_mean, bce, probabilities, sample_likelihood_loss, smooth_dice
from raterseg.nn.queries import HEADS, QueryAttention
from raterseg.nn.query_decoder import Quadtree, QueryDecoder
from raterseg.nn.unet import NetworkSpec, UNet

_SSN_SAMPLES = 20
_VALUES_AT_ONCE = 1 << 21
"""Outside training, pairs are decoded in groups about this large, which stay in a CPU's cache."""


@dataclass(frozen=True)
class TabOptions:
    ablation: Literal["none", "no-preference", "no-stochastic", "diagonal", "low-rank"] = "none"
    loss: Literal["bce", "ssn"] = "bce"
    rank: int = 7
    width: int = 256
    decoder_width: int = 128
    head_width: int = 32
    dropout: float = 0.1
    freeze: bool = True
    scale_attention: bool = False
    """Scale each query's maps to a mean of 1. As published their mean is 1/512, and short runs ignore them."""
    dice_weight: float = 0.0
    thin: bool = False
    """Decode and score a random quarter of each image in a training step."""

    def __post_init__(self) -> None:
        if self.width % HEADS or self.dropout >= 1:
            raise RatersegError(f"TAB needs a width that is a multiple of {HEADS}, and a dropout below 1.")
        if self.loss == "ssn" and self.ablation == "no-stochastic":
            raise RatersegError("loss=ssn needs the stochastic head. Drop it or ablation=no-stochastic.")


class _Encoded(NamedTuple):
    tree: Quadtree
    shared: list[Tensor]
    maps: Tensor | None
    """`[B, Q, h·w, heads]`"""


class Tab(Method):
    options_type = TabOptions
    outputs = "raters"

    def __init__(self, task: Task, options: TabOptions, unet: UNet) -> None:
        super().__init__(task, options)
        self.unet = unet
        if options.freeze and isinstance(unet.encoder, Encoder):
            unet.encoder.freeze_early_layers()
        self.project = nn.Conv2d(unet.encoder.widths[-1], options.width, 1)
        self.attention = QueryAttention(options.width, task.variants + 1, options.dropout) if task.variants else None
        self.decoder = QueryDecoder(
            options.width,
            HEADS if task.variants else 0,
            unet.encoder.widths[:-1],
            options.decoder_width,
            options.head_width,
        )
        self.head: GaussianHead | nn.Linear
        if options.ablation == "no-stochastic":
            self.head = nn.Linear(options.head_width, task.structures)
        else:
            rank = 0 if options.ablation == "diagonal" else options.rank
            mean_prior = options.ablation not in ("diagonal", "low-rank")
            self.head = GaussianHead(options.head_width, task.structures, rank, mean_prior)
        # Without this start, a short run spends its steps on learning to be sure of the background.
        nn.init.constant_((self.head.mean if isinstance(self.head, GaussianHead) else self.head).bias, -2.0)
        nn.init.constant_(self.decoder.norms[-1].get_parameter("weight"), 3.0)

    @classmethod
    def variant_kind(cls, options: TabOptions) -> VariantKind:
        return "none" if options.ablation == "no-preference" else "raters"

    @classmethod
    def network_spec(cls, encoder: str, channels: int) -> NetworkSpec:
        strides = (2, 4, 8, 16, 32)
        if encoder != FROZEN_ENCODER and encoder_strides(encoder, 32) != strides:
            raise RatersegError(f"TAB needs features from 1/2 to 1/32, which '{encoder}' lacks. Use a ResNet.")
        return NetworkSpec(2, channels, encoder, strides, widths=())

    @classmethod
    def recipes(cls, accelerated: bool) -> dict[str, Recipe]:
        quick = {"freeze": False, "scale_attention": True, "dice_weight": 1.0}
        narrow = {} if accelerated else {"width": 64, "decoder_width": 32, "head_width": 16, "thin": True}
        return {
            "default": Recipe(encoder_lr=6e-4 if accelerated else 2e-3, options={**quick, **narrow}, muon_lr=0.0),
            "paper": Recipe(
                encoder="resnet34.tv_in1k",
                square_size=256,
                encoder_lr=5e-5,
                lr=5e-5,
                schedule="polynomial",
                weight_decay=0.0,
                max_grad_norm=None,
                epochs=300,
                augment="none",
                validation_share=0.2,
                muon_lr=0.0,
            ),
        }

    def slow_parameters(self) -> list[nn.Parameter]:
        # At the decoder's rate the transformer collapses, and all raters come out the same.
        transformer = [*self.project.parameters(), *(self.attention.parameters() if self.attention else ())]
        return super().slow_parameters() + transformer

    def forward(self, images: Tensor, variants: Tensor) -> Logits:
        encoded = self._encode(images)
        queries = torch.cat([variants.new_zeros(1), variants + 1])
        count = images.shape[0]
        image_index = torch.arange(count, device=images.device)[:, None].expand(count, len(queries)).flatten()
        groups = [(image_index, queries.repeat(count))]
        if images.device.type == "cpu" and not (self.training or torch.compiler.is_exporting()):
            size = max(_VALUES_AT_ONCE // (images[0, 0].numel() * self.options.head_width), 1)
            groups = list(zip(*(indices.split(size) for indices in groups[0]), strict=True))
        means = torch.cat([self.head(self._decode(encoded, *group)) for group in groups])
        logits = encoded.tree.picture(means.float().mT).unflatten(0, (count, len(queries)))
        return Logits(logits[:, 0], logits[:, 1:])

    def loss(self, batch: Batch) -> Tensor:
        """BCE(z_0, one of the image's masks) + Σ_r BCE(z_r, y_r), over the raters who are there."""
        batch = batch.one_per_rater()
        masks, annotated = batch.random_masks()
        image_index = torch.arange(len(batch.images), device=masks.device)
        queries = torch.zeros_like(image_index)
        if self.attention:
            named = batch.named()
            masks, annotated = torch.cat([masks, named.masks]), torch.cat([annotated, named.annotated])
            image_index = torch.cat([image_index, named.image_index])
            queries = torch.cat([queries, named.rater_index + 1])

        encoded = self._encode(batch.images, self.options.thin)
        masks = encoded.tree.pixels(masks)
        features = self._decode(encoded, image_index, queries)
        if self.options.loss == "ssn":
            samples = self._draw(features, _SSN_SAMPLES, paired=True)
            # The BCE below is then on μ. Without it, the factor can draw the object in μ's place.
            logits, losses = samples.mean(dim=1), sample_likelihood_loss(samples, masks, annotated)
        else:
            logits, losses = self._draw(features, 1)[:, 0], masks.new_zeros(len(masks))
        losses = losses + annotated_mean(bce(logits, masks), annotated)
        if self.options.dice_weight:
            # Not on the consensus, whose probabilities should stay shares of votes.
            dice_losses = annotated_mean(1 - smooth_dice(probabilities(logits), masks), annotated)
            losses = losses + self.options.dice_weight * dice_losses * (queries > 0)
        return losses.sum() / len(batch.images)

    def sample(self, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """Each sample takes a rater at random, and draws from that rater's Gaussian."""
        encoded = self._encode(images)
        image_index = torch.arange(len(images), device=images.device)
        queries = self.drawn_variants(count, generator) + 1 if self.attention else image_index.new_zeros(count)
        samples = [
            self._draw(self._decode(encoded, image_index, query.expand(len(images))), 1, generator=generator)
            for query in queries
        ]
        return encoded.tree.picture(torch.cat(samples, dim=1))

    def _encode(self, images: Tensor, thinned: bool = False) -> _Encoded:
        *skips, deepest = self.unet.encoder(images)
        features = self.project(deepest)
        maps = self.attention(features) if self.attention else None
        if maps is not None and self.options.scale_attention:
            maps = maps * maps[0, 0].numel()
        tree = Quadtree(images.shape[2], images.shape[3], images.device, thinned)
        return _Encoded(tree, self.decoder.share(tree, features, skips), maps)

    def _decode(self, encoded: _Encoded, image_index: Tensor, queries: Tensor) -> Tensor:
        maps = None if encoded.maps is None else encoded.maps[image_index, queries]
        return self.decoder(encoded.tree, encoded.shared, image_index, maps)

    def _draw(
        self, features: Tensor, count: int, paired: bool = False, generator: torch.Generator | None = None
    ) -> Tensor:
        """Logits `[N, S, K, pixels]`. With a generator all N get the same draws; `paired` draws come as ±."""
        if not isinstance(self.head, GaussianHead):
            return self.head(features).mT[:, None].float()
        rows, draws = (1 if generator else len(features)), (count // 2 if paired else count)
        device = generator.device if generator else features.device
        latent = torch.randn(rows, draws, self.head.rank, generator=generator, device=device)
        noise = torch.randn(rows, draws, self.task.structures, features.shape[1], generator=generator, device=device)
        if paired:
            latent, noise = torch.cat([latent, -latent], dim=1), torch.cat([noise, -noise], dim=1)
        latent = latent.to(features.device).expand(len(features), -1, -1)
        return self.head.sample(features, latent, noise.to(features.device)).float()
