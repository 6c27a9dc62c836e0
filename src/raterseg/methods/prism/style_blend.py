"""Moving styles towards even cuts of the consensus, where those are spread more like the held-out masks.

Matching teaches a style the typical mask of its rank. That is too narrow a spread where the doubt is about the image,
such as whether there is a lesion at all.
"""

import torch
from torch import Tensor

from raterseg.methods.batch import Batch
from raterseg.metrics.trials import clearly_best
from raterseg.nn.losses import dice_table, per_pixel

_SHARES = (0.0, 0.5, 0.8)
_SHARPNESS = 2.0
"""About that of a variant."""


def even_cuts(count: int) -> Tensor:
    """Logits at the middles of `count` equal ranges of probability, from tight to loose as the styles start."""
    return -((torch.arange(count) + 0.5) / count).logit()


def blended(variants: Tensor, consensus: Tensor, cuts: Tensor, shares: Tensor) -> Tensor:
    """Logits `[B, V, K, *spatial]`, with a cut and its share for each variant."""
    cuts, shares = per_pixel(cuts, consensus), per_pixel(shares, consensus)
    return variants + shares * (_SHARPNESS * (consensus[:, None] - cuts) - variants)


class StyleBlend:
    """Gathers each share's GED, on the images that have several masks."""

    def __init__(self) -> None:
        self._geds: list[Tensor] = []

    def add(self, batch: Batch, consensus: Tensor, styles: Tensor) -> None:
        (images, count), device = styles.shape[:2], styles.device
        masks, cuts = batch.image_index.bincount(minlength=images), even_cuts(count).to(device)
        own_image = torch.arange(images, device=device).repeat_interleave(count)
        annotated, geds = batch.mean_masks()[1][own_image], []
        for share in _SHARES:
            drawn = (blended(styles, consensus, cuts, cuts.new_full([count], share)) > 0).float()
            to_masks = _distances(dice_table(drawn, batch.masks.round(), batch.image_index, batch.annotated))
            to_styles = _distances(dice_table(drawn, drawn.flatten(0, 1), own_image, annotated))
            across = to_masks.new_zeros(images).index_add_(0, batch.image_index, to_masks.mean(dim=1)) / masks
            # The distance between the masks is the same for every share.
            geds.append(2 * across - to_styles.view(images, -1).mean(dim=1))
        self._geds.append(torch.stack(geds, dim=1)[masks > 1].cpu())

    def share(self) -> float:
        """The cuts' share. It is 0 unless another is clearly better."""
        geds = torch.cat([torch.empty(0, len(_SHARES)), *self._geds])
        return _SHARES[clearly_best(-geds.numpy(), 0.975, least_gain=0)]


def _distances(dice: Tensor) -> Tensor:
    """1 - IoU."""
    return 1 - dice / (2 - dice)
