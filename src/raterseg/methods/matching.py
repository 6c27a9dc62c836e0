"""Assigning unnamed masks to styles."""

import math

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from raterseg.nn.transfers import on_cpu, sent

CROWDING = 1.5
_NEVER = 1e3


def assign_styles(errors: Tensor, image_index: Tensor, annotated: Tensor, crowding: float, strict: bool) -> Tensor:
    """A style for each mask, from its error with each style `[N, M]`.

    An image's n masks mostly come from different raters, so a style's fair share of them is ⌈n/M⌉; masks that are alone
    on their image share the styles likewise. Each mask beyond that costs `crowding` times the typical error, so that
    noise is spread evenly, while masks that clearly belong together may stay together. If `strict`, one image's
    masks never exceed their share.
    """
    table = errors.detach().float().nan_to_num(1.0).cpu().numpy()
    keys = torch.cat([on_cpu(image_index)[:, None], on_cpu(annotated).long()], dim=1).numpy()
    _, group, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    group = np.where(sizes[group] > 1, group, -1)
    styles, fine = table.shape[1], crowding * table.min(axis=1).mean()
    chosen = np.zeros(len(table), np.int64)
    for number in np.unique(group):
        rows, price = np.flatnonzero(group == number), _NEVER if strict and number >= 0 else fine
        seats = np.arange(len(rows) * styles)
        is_extra = seats // styles >= math.ceil(len(rows) / styles)
        chosen[rows] = linear_sum_assignment(table[rows][:, seats % styles] + price * is_extra)[1] % styles
    return sent(torch.from_numpy(chosen), image_index.device)
