"""Losses for several raters' masks, on tensors with two or three spatial axes.

Each takes logits, with one channel for a sigmoid per structure, and returns one number to minimise. The masks are a
`Batch`, or a tensor `[B, R, K, *spatial]` of B images, R raters and K structures with values from 0 to 1. In that
tensor, put NaN where the rater gave no opinion, on a whole mask or on some pixels: a zero says that the structure is
not there. What is NaN adds nothing to a loss. The Dice in a loss is (2·Σpy + 1) / (Σp + Σy + 1).
"""

import torch
from torch import Tensor

from raterseg.core.errors import RatersegError
from raterseg.methods.batch import Batch
from raterseg.methods.matching import CROWDING, assign_styles
from raterseg.nn import losses as terms

__all__ = ["consensus_loss", "rater_loss", "sample_likelihood_loss", "style_loss"]


def consensus_loss(logits: Tensor, masks: Batch | Tensor, *, dice_weight: float = 1.0) -> Tensor:
    """Train one output towards each image's share of votes, as `prism` trains its consensus.

    The loss is binary cross-entropy plus the Dice semimetric Σ|p - y| / (Σp + Σy + 1). Both are least where the
    probabilities equal the shares, which plain Dice is not. A rater's repeats count once together.

    Args:
        logits: `[B, K, *spatial]`.
        masks: The masks of those images.
        dice_weight: The weight of the second term. With 0 this is the loss of `mv-unet`.

    Returns:
        The mean over the images that have a mask.

    Example:
        >>> masks = torch.ones(2, 3, 1, 8, 8, 8)  # two volumes, three raters, one structure
        >>> masks[0, 2] = torch.nan  # the third rater did not draw the first volume
        >>> raterseg.losses.consensus_loss(torch.zeros(2, 1, 8, 8, 8), masks, dice_weight=0)
        tensor(0.6931)
    """
    logits, batch = _checked(logits, masks, "")
    shares, annotated = batch.mean_masks()
    losses = terms.bce(logits, shares) + dice_weight * terms.dice_semimetric_loss(terms.probabilities(logits), shares)
    return terms.mean_or_zero(terms.annotated_mean(losses, annotated)[annotated.any(dim=1)])


def rater_loss(logits: Tensor, masks: Batch | Tensor, *, dice_weight: float = 1.0) -> Tensor:
    """Train one output per rater towards that rater's masks, by binary cross-entropy plus 1 - Dice.

    Args:
        logits: `[B, R, K, *spatial]`, with the raters in the order of the masks or of `TorchDataset.raters`.
        masks: The masks of those images. Unnamed ones are left out.
        dice_weight: The weight of the second term.

    Returns:
        The mean over the named masks, or 0 if there are none.

    Example:
        >>> masks = torch.ones(2, 3, 1, 8, 8)
        >>> raterseg.losses.rater_loss(torch.zeros(2, 3, 1, 8, 8), masks, dice_weight=0)
        tensor(0.6931)
    """
    logits, batch = _checked(logits, masks, "R")
    named = batch.named()
    outputs = logits.shape[1]
    if masks.shape[1] != outputs if isinstance(masks, Tensor) else (named.rater_index >= outputs).any():
        raise RatersegError(f"logits has outputs for {outputs} raters, unlike the masks. Give one for each rater.")
    chosen = logits[named.image_index, named.rater_index]
    return terms.mean_or_zero(terms.mask_losses(chosen, named.masks, named.annotated, dice_weight))


def style_loss(logits: Tensor, masks: Batch | Tensor, *, dice_weight: float = 1.0) -> Tensor:
    """Train M outputs on masks whose raters are unknown, as `prism` trains its styles.

    Each mask is matched to an output by Dice, and trains it by binary cross-entropy plus 1 - Dice. No output gets more
    than ⌈n/M⌉ of an image's n masks, which keeps one from winning them all. Start the outputs apart, such as with
    biases from -1 to 1, or they may swap roles from image to image.

    Args:
        logits: `[B, M, K, *spatial]`.
        masks: The masks of those images. Who drew them is ignored.
        dice_weight: The weight of the second term.

    Returns:
        The mean over the masks.

    Example:
        >>> masks = torch.eye(2).view(1, 2, 1, 1, 2)
        >>> swapped = 40 * masks.flip(1) - 20
        >>> bool(raterseg.losses.style_loss(swapped, masks) < 1e-6)
        True
    """
    logits, batch = _checked(logits, masks, "M")
    with torch.no_grad():
        errors = 1 - terms.dice_table(terms.probabilities(logits), batch.masks, batch.image_index, batch.annotated)
    styles = assign_styles(errors, batch.image_index, batch.annotated, CROWDING, strict=True)
    return terms.mask_losses(logits[batch.image_index, styles], batch.masks, batch.annotated, dice_weight).mean()


def sample_likelihood_loss(logits: Tensor, masks: Batch | Tensor) -> Tensor:
    """Train a distribution over masks, as stochastic segmentation networks do (Monteiro et al. 2020).

    The loss is minus the log of a mask's likelihood, averaged over S samples, divided by its number of logits.

    Args:
        logits: `[B, S, K, *spatial]`: S samples for each image, drawn so that gradients pass through them.
        masks: The masks of those images. Who drew them is ignored.

    Returns:
        The mean over the masks.

    Example:
        >>> raterseg.losses.sample_likelihood_loss(torch.zeros(2, 20, 1, 8, 8), torch.ones(2, 3, 1, 8, 8))
        tensor(0.6931)
    """
    logits, batch = _checked(logits, masks, "S")
    return terms.sample_likelihood_loss(logits[batch.image_index], batch.masks, batch.annotated).mean()


def _checked(logits: Tensor, masks: Batch | Tensor, outputs: str) -> tuple[Tensor, Batch]:
    """`outputs` is the letter of the logits' second axis, if they have one before K."""
    if not (isinstance(logits, Tensor) and isinstance(masks, Batch | Tensor)):
        given = f"{type(logits).__name__} and {type(masks).__name__}"
        raise RatersegError(f"A loss takes a tensor of logits, and a Batch or a tensor of masks. These are {given}.")
    batch = masks if isinstance(masks, Batch) else _from_dense(masks)
    wanted = [len(batch.images), *[outputs] * bool(outputs), *batch.masks.shape[1:]]
    if logits.ndim != len(wanted) or any(a not in (b, outputs) for a, b in zip(wanted, logits.shape, strict=True)):
        shape = ", ".join(map(str, wanted))
        raise RatersegError(f"logits has the shape {list(logits.shape)}. For these masks, give [{shape}].")
    if not len(batch.masks):
        raise RatersegError("There is no mask, or all are NaN. Give at least one.")
    return logits.as_subclass(Tensor).float(), batch  # a MONAI tensor would track metadata through every step


def _from_dense(masks: Tensor) -> Batch:
    if masks.ndim not in (5, 6):
        raise RatersegError(f"masks has the shape {list(masks.shape)}. Give [B, R, K, H, W] or [B, R, K, D, H, W].")
    masks = masks.as_subclass(Tensor).float()
    annotated = ~masks.isnan().flatten(3).all(dim=3)
    if ((masks < 0) | (masks > 1)).any():
        raise RatersegError("masks has values outside 0 to 1. Give each structure a channel, as in `labels == 255`.")
    present = annotated.any(dim=2)
    no_images, (image_index, rater_index) = masks.new_empty(len(masks), 0), present.nonzero().unbind(1)
    return Batch(no_images, masks[present], image_index, rater_index, annotated[present].float())
