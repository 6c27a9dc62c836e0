"""SAM 2.1 (Ravi et al. 2024, arXiv:2408.00714): its image encoder and its mask decoder."""

import os
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from raterseg.core.arrays import Array, Floats
from raterseg.core.errors import RatersegError, brief
from raterseg.inference.device import choose_device
from raterseg.nn.sam_weights import FILE, NAME, VARIABLE, sam_file

SIDE = 512
"""Half of what it was trained at, for a fifth of the time. Cropping around the object makes up for it."""
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_loading = Lock()

Encoding = list[Tensor]


@dataclass(frozen=True)
class Sam:
    """Coordinates are rows and columns as shares of the encoded picture's height and width."""

    network: Any

    @torch.inference_mode()
    def encode(self, picture: Array) -> Encoding:
        """`picture` is 8-bit `[H, W, 3]`."""
        pixels = resized(torch.from_numpy(picture.copy()).permute(2, 0, 1), (SIDE, SIDE)) / 255
        pixels = (pixels - torch.tensor(_MEAN)[:, None, None]) / torch.tensor(_DEVIATION)[:, None, None]
        return self.network.get_image_embeddings(pixels[None].to(self.network.device))

    @torch.inference_mode()
    def decode(
        self, encoding: Encoding, box: Floats | None, points: Floats, is_inside: list[bool], earlier: Tensor | None
    ) -> Tensor:
        """Logits `[SIDE / 4, SIDE / 4]`. `earlier` are those of a contour to start from, at any size."""
        device, prompts = self.network.device, {}

        def placed(shares: Floats) -> Tensor:
            return torch.tensor(shares, dtype=torch.float32, device=device).flip(-1) * SIDE - 0.5

        if box is not None:
            prompts["input_boxes"] = placed(box).reshape(1, 1, 4)
        if is_inside:
            prompts["input_points"] = placed(points)[None, None]
            prompts["input_labels"] = torch.tensor([[is_inside]], device=device).int()
        if earlier is not None:
            prompts["input_masks"] = earlier[None, None].to(device)
        # One click could mean a part or the whole, so SAM offers three masks and rates each.
        is_ambiguous = box is None and earlier is None and len(is_inside) == 1
        result = self.network(image_embeddings=encoding, multimask_output=is_ambiguous, **prompts)
        return result.pred_masks[0, 0, result.iou_scores.argmax()].cpu()


def resized(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    return F.interpolate(planes[None].float(), shape, mode="bilinear", antialias=True)[0]


def load_sam() -> Sam:
    """Once for the process. A failure is not remembered, so a later call may succeed."""
    with _loading:
        return _load(os.environ.get(VARIABLE))


@cache
def _load(_folder: str | None) -> Sam:
    file = sam_file("The other drawing tools work without them.")
    from transformers import Sam2Config, Sam2Model  # takes seconds

    # The architecture is set here and not by a file, so only tensors are read. The defaults are those of `NAME`.
    sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
    config = Sam2Config(vision_config={"backbone_feature_sizes": sizes}, prompt_encoder_config={"image_size": SIDE})
    with torch.device("meta"):
        network = Sam2Model(config)
    try:
        stored = load_file(file)  # it also holds the parts for video
        network.load_state_dict({name: stored[name].float() for name in network.state_dict()}, assign=True)
    except Exception as error:  # safetensors and torch each have their own
        raise RatersegError(
            f"{file}: does not hold the weights of {NAME} ({brief(error)}). "
            f"Set {VARIABLE} to a folder with the {FILE} from huggingface.co/{NAME}."
        ) from error
    return Sam(network.eval().to(choose_device("auto")))
