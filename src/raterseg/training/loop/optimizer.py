"""Muon for a network's hidden 2D convolutions, and AdamW for all other weights.

Muon (Jordan et al. 2024) takes an equally long step along every direction of a layer's gradient, and so learns more
from few steps. torch's own takes no convolutions, and computes in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from raterseg.methods.base import Method, Recipe
from raterseg.nn.head import SegmentationHead

_FASTER = 8
_SLOW_SHARE = 0.5
_FEWEST_CHANNELS = 8
"""A layer that reads the image itself, or one channel at a time, is left to AdamW."""
_MOST_CHANNELS = 256
"""Beyond this, the iteration can cost more than the layer's own pass."""
_MOMENTUM = 0.9
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 4
_SMALLEST_SCALE = 0.1
"""So that a layer that starts at zero moves too."""


def build_optimizer(network: Method, recipe: Recipe) -> torch.optim.Optimizer:
    """Each group of weights has its `peak` learning rate."""
    slow = set(network.slow_parameters())
    rules = dict.fromkeys(slow, (recipe.encoder_lr, False))
    rules |= dict.fromkeys(network.fast_parameters(), (_FASTER * recipe.lr, False))
    for weight in _hidden_convolutions(network) if recipe.muon_lr else ():
        rules[weight] = recipe.muon_lr * (_SLOW_SHARE if weight in slow else 1), True
    by_rule = defaultdict(list)
    for weight in network.parameters():
        if weight.requires_grad:
            by_rule[rules.get(weight, (recipe.lr, False))].append(weight)
    groups = [{"params": weights, "lr": lr, "peak": lr, "muon": muon} for (lr, muon), weights in by_rule.items()]
    return _MuonAndAdamW(groups, weight_decay=recipe.weight_decay, fused=network.order.device.type != "mps")


def orthogonalised(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and all but the faintest singular values near 1.

    Newton-Schulz iteration, on the small Gram matrix, so that the wide one is multiplied only twice.
    """
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    tiny = torch.finfo(matrix.dtype).eps
    matrix = matrix / matrix.norm().clamp(min=tiny**2)
    gram = matrix @ matrix.T
    size = gram.norm().clamp(min=tiny)
    gram = gram / size
    factor = _quintic_factor(gram)
    whitening = factor / size.sqrt()
    for _ in range(_ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _quintic_factor(gram)
        whitening = factor @ whitening
    return whitening @ matrix


def _quintic_factor(gram: Tensor) -> Tensor:
    factor = torch.addmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
    factor.diagonal().add_(_QUINTIC[0])
    return factor


def _hidden_convolutions(network: Method) -> list[nn.Parameter]:
    """Those without a bias, as a normalisation follows them and their size does not matter."""
    outputs = [head.detail for head in network.modules() if isinstance(head, SegmentationHead)]
    return [
        layer.get_parameter("weight")
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d) and layer.bias is None and layer not in outputs
        if min(layer.weight.shape[:2]) >= _FEWEST_CHANNELS and layer.out_channels <= _MOST_CHANNELS
    ]


class _MuonAndAdamW(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if group["muon"] and weight.grad is not None:
                    self._muon_step(weight, weight.grad, group["lr"])
                    weight.grad = None  # so that AdamW passes it over
        super().step()
        return loss

    def _muon_step(self, weight: Tensor, gradient: Tensor, lr: float) -> None:
        """`lr` is a share of the layer's first size. As the layer grows in a long run, its steps count for less."""
        state = self.state[weight]
        if not state:
            rank = min(len(weight), weight[0].numel())
            state["scale"] = (weight.norm() / rank**0.5).clamp(min=_SMALLEST_SCALE)
            state["momentum"] = torch.zeros_like(weight)
        state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        direction = gradient.lerp(state["momentum"], _MOMENTUM).movedim(1, -1)
        step = orthogonalised(direction.flatten(1)).reshape(direction.shape)
        weight.addcmul_(step.movedim(-1, 1), state["scale"], value=-lr)
