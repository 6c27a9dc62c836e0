"""TAB's decoder, which runs once per query.

Its layers are 1×1 convolutions and 2×2 transposed convolutions of stride 2, so no pixel ever looks
at a neighbour. With pixels kept in quadtree order (each cell followed by its siblings) both are plain
matrix products and upsampling is a free reshape, which on a CPU is over twice as fast as the convolutions.
It also lets a training step decode only some of the cells.
"""

import torch
from torch import Tensor, nn

_LEVELS = 5
_THINNED_DEPTH = 3
"""Cells of 4×4 pixels."""


class Quadtree:
    """The order of an image's cells at each depth, from 1/32 of its size (0) to its pixels (5).

    A `thinned` tree keeps one 4×4 cell, drawn at random, of every four siblings.
    """

    def __init__(self, rows: int, columns: int, device: torch.device, thinned: bool = False) -> None:
        self.shape = rows, columns
        self.orders = [self._order(depth, device) for depth in range(_LEVELS + 1)]
        self.kept: Tensor | None = None
        if thinned:
            cells = len(self.orders[_THINNED_DEPTH])
            self.kept = torch.arange(0, cells, 4, device=device) + torch.randint(4, (cells // 4,), device=device)
            for depth in range(_THINNED_DEPTH, _LEVELS + 1):
                self.orders[depth] = self.orders[depth].view(cells, -1)[self.kept].flatten()

    def cells(self, maps: Tensor, depth: int) -> Tensor:
        """`[B, C, h, w]` to `[B, cells, C]`."""
        return maps.flatten(2).transpose(1, 2).index_select(1, self.orders[depth])

    def pixels(self, maps: Tensor) -> Tensor:
        """`[..., H, W]` to `[..., pixels]`."""
        return maps.flatten(-2)[..., self.orders[-1]]

    def picture(self, pixels: Tensor) -> Tensor:
        """`[..., pixels]` of a whole tree to `[..., H, W]`."""
        return pixels[..., self.orders[-1].argsort()].unflatten(-1, self.shape)

    def _order(self, depth: int, device: torch.device) -> Tensor:
        rows, columns = (side >> _LEVELS for side in self.shape)
        index = torch.arange(rows * columns << 2 * depth, device=device).view(
            rows, *(2,) * depth, columns, *(2,) * depth
        )
        return index.permute([axis for level in range(depth + 1) for axis in (level, level + depth + 1)]).flatten()


class QueryDecoder(nn.Module):
    """Four blocks of BN(ReLU(concat(up2, conv1(skip)))), then up2, BN and ReLU.

    ReLU and BN act on each channel alone and up2 is linear, so each concatenation splits exactly into the
    query's half and the skip's half.
    """

    def __init__(self, inputs: int, maps: int, skips: list[int], width: int, outputs: int) -> None:
        super().__init__()
        widths = [width] * (_LEVELS - 1) + [outputs]
        self.skips = nn.ModuleList(nn.Linear(skip, width) for skip in reversed(skips))
        self.skip_norms = nn.ModuleList(nn.BatchNorm1d(width) for _ in skips)
        self.norms = nn.ModuleList(nn.BatchNorm1d(size) for size in widths)
        self.shared_ups = nn.ModuleList(_up2(i, o, True) for i, o in zip([inputs, *widths], widths, strict=False))
        self.query_ups = nn.ModuleList(_up2(i, o, False) for i, o in zip([maps, *widths], widths, strict=False) if i)

    def share(self, tree: Quadtree, features: Tensor, skips: list[Tensor]) -> list[Tensor]:
        """What each up2 gets from F and the skips. That is the same for all queries, so it is computed once."""
        halves = [tree.cells(features, 0)]
        for depth, (skip, conv, norm) in enumerate(zip(skips[::-1], self.skips, self.skip_norms, strict=True), 1):
            half = conv(tree.cells(skip, depth)).relu()
            halves.append(norm(half.flatten(0, 1)).view_as(half))
        return [up(half).flatten(0, 1) for up, half in zip(self.shared_ups, halves, strict=True)]

    def forward(self, tree: Quadtree, shared: list[Tensor], image_index: Tensor, maps: Tensor | None) -> Tensor:
        """Features `[N, pixels, F]` for N pairs of an image and one query's maps `[N, h·w, heads]`."""
        per_query, query_ups = None if maps is None else maps.flatten(0, 1), iter(self.query_ups)
        for depth, (term, norm) in enumerate(zip(shared, self.norms, strict=True)):
            count = len(tree.orders[depth])
            if per_query is not None and depth == _THINNED_DEPTH and tree.kept is not None:
                per_query = per_query.view(image_index.shape[0], 4 * count, -1).index_select(1, tree.kept).flatten(0, 1)
            # Indexed by rows, so that `cells` is no view and autograd need not copy it for the in-place steps.
            cells = term.index_select(0, (count * image_index[:, None] + torch.arange(count).to(image_index)).flatten())
            if per_query is not None:
                cells.addmm_(per_query.to(cells.dtype), next(query_ups).get_parameter("weight").T.to(cells.dtype))
            is_last = depth == _LEVELS - 1
            per_query = norm((cells if is_last else cells.relu_()).view(-1, cells.shape[1] // 4))
        assert per_query is not None
        return per_query.relu_().view(image_index.shape[0], len(tree.orders[-1]), per_query.shape[1])


def _up2(inputs: int, outputs: int, bias: bool) -> nn.Linear:
    """A transposed convolution. Its four positions start equal, so that training starts without a chequerboard."""
    layer = nn.Linear(inputs, 4 * outputs, bias)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(torch.cat([parameter[:outputs]] * 4))
    return layer
