"""Where the network runs."""

import torch

from raterseg.errors import RatersegError


def choose_device(name: str) -> torch.device:
    """`auto` takes a CUDA GPU if there is one. Apple's `mps` must be asked for."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    available = ["cpu"]
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        available.append("mps")
    if name not in available:
        raise RatersegError(f"The device '{name}' is not available here. Choose from: auto, {', '.join(available)}.")
    return torch.device(name)
