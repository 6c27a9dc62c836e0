"""A model as one `nn.Module`, from an image's intensities to logits of its size."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from raterseg.core.arrays import Floats
from raterseg.core.crops import box_shape, whole_box
from raterseg.core.errors import RatersegError
from raterseg.core.grids import Grid
from raterseg.inference.predictor import Predictor
from raterseg.inference.tiling import tile_weight, windows
from raterseg.model.preprocessor import resize, slice_weights


class ModelModule(nn.Module):
    """One output of a model as a PyTorch module, with its own copy of the weights. `Model.module` makes it.

    It scales, resamples and tiles its input as `predict` does, and gradients pass through all of that.

    Example:
        >>> module = raterseg.load_model("model").module()
        >>> tuple(module(torch.rand(2, 3, 50, 70)).shape)
        (2, 1, 50, 70)
    """

    def __init__(self, predictor: Predictor, output: int, affine: Floats | None) -> None:
        """`affine` places a volume's tensors."""
        super().__init__()
        self.network = deepcopy(predictor.network).requires_grad_()
        self._predictor, self._output = replace(predictor, network=self.network, runner=None), output
        self._preprocessor, self._affine = predictor.card.preprocessing, affine
        self.eval()

    def forward(self, images: Tensor, whole: Tensor | None = None) -> Tensor:
        """Give the logits of each structure.

        Args:
            images: `[B, C, H, W]` or `[B, C, D, H, W]`, of any size, with the intensities that `predict` takes.
            whole: `[1, C, *spatial]`, the image that these are windows of. A model that scales each image by its own
                range, as for MR, then takes the range from that.

        Returns:
            `[B, K, *spatial]`. Their sigmoid is `Prediction.probabilities`.

        Example:
            >>> masks = raterseg.load_model("model").module()(torch.rand(1, 3, 64, 64)) > 0
        """
        preprocessor, shape = self._preprocessor, tuple(images.shape[2:])
        if len(shape) != preprocessor.dimensions:
            names = ", ".join("DHW"[-preprocessor.dimensions :])
            raise RatersegError(f"The tensor's shape is {list(images.shape)}. Give [B, C, {names}].")
        preprocessor.channel_order((), images.shape[1])
        grid = Grid.of_picture(shape) if self._affine is None else Grid(shape, tuple(self._affine.ravel().tolist()))
        orientation = grid.canonical(preprocessor.plane)
        axes, flips = [2 + axis for axis in orientation.order], [2 + axis for axis in orientation.flips]
        scaled = torch.stack([preprocessor.scaled(each, each if whole is None else whole[0]) for each in images])
        slices = scaled.permute(0, 1, *axes).flip(flips).unflatten(2, (1, -1) if len(shape) == 2 else (-1,))
        logits = _resampled(self._tiled(_resampled(slices, preprocessor.working_shape(grid)), grid), slices.shape[2:])
        logits = logits[:, :, 0] if len(shape) == 2 else logits
        return logits.flip(flips).movedim(tuple(range(2, images.ndim)), tuple(axes))

    def _tiled(self, stacks: Tensor, grid: Grid) -> Tensor:
        preprocessor, shape = self._preprocessor, stacks.shape[2:]
        total = stacks.new_zeros(len(stacks), len(self._predictor.card.structures), *shape)
        weight, weights = tile_weight(preprocessor.tile).to(stacks), stacks.new_zeros(shape)
        for window in windows(shape, preprocessor.tile):
            inputs = preprocessor.standardise(torch.stack([preprocessor.cut(each, grid, window) for each in stacks]))
            logits = self._predictor.logits(inputs)[:, self._output].reshape(*total.shape[:2], *preprocessor.tile)
            filled = whole_box(box_shape(window))
            total[:, :, *window] += (logits * weight)[:, :, *filled]
            weights[window] += weight[filled]
        return total / weights


def _resampled(stacks: Tensor, shape: tuple[int, ...]) -> Tensor:
    stacks, depth = resize(stacks, tuple(shape[1:])), stacks.shape[2]
    if depth == shape[0]:
        return stacks
    return torch.einsum("nd,bcdhw->bcnhw", slice_weights(depth, shape[0]).to(stacks), stacks)
