"""Whether a network computes in bfloat16. Its weights stay in float32."""

import os

import torch

from raterseg.core.errors import unknown

VARIABLE = "RATERSEG_PRECISION"
_CHOICES = ("auto", "float32", "bfloat16")


def uses_bfloat16(device: torch.device, dimensions: int) -> bool:
    """Where the hardware has it. A CPU's 3D networks are too narrow to fill its units."""
    if (asked := os.environ.get(VARIABLE) or "auto") not in _CHOICES:
        raise unknown(f"value of {VARIABLE}", asked, _CHOICES)
    if asked != "auto":
        return asked == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Every processor with AMX has this too.
    return device.type == "cpu" and dimensions == 2 and torch.cpu._is_avx512_bf16_supported()
