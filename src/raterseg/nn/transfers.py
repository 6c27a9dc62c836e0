"""Moving small tensors without making the CPU wait for a GPU."""

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

_ORIGINALS = WeakTensorKeyDictionary()


def sent(tensor: Tensor, device: torch.device | str) -> Tensor:
    # Only CUDA has read its source by the time that a non-blocking copy returns.
    return tensor.to(device, non_blocking=torch.device(device).type == "cuda")


def shared(tensor: Tensor, device: torch.device | str) -> Tensor:
    """As `sent`, but the CPU keeps the original, which `on_cpu` gives for as long as the copy is unchanged."""
    original = on_cpu(tensor)
    if (moved := sent(original, device)) is not original and not moved.is_inference():
        _ORIGINALS[moved] = original
    return moved


def on_cpu(tensor: Tensor) -> Tensor:
    return _ORIGINALS[tensor] if tensor in _ORIGINALS and not tensor._version else tensor.cpu()
