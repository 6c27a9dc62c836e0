"""Where the network runs."""

import torch

from raterseg.core.errors import RatersegError, argument


def choose_device(name: str, processes: int = 1) -> torch.device:
    """`auto` takes a CUDA GPU if there is one. Apple's `mps` must be asked for."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if processes > 1 and name != "cpu" and (name != "cuda" or processes > torch.cuda.device_count()):
        raise RatersegError(
            f"{processes} processes need {argument('device', 'cpu')}, or {argument('device', 'cuda')} with a GPU each "
            f"(there are {torch.cuda.device_count()}). CUDA_VISIBLE_DEVICES picks which."
        )
    available = ["cpu"]
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        available.append("mps")
    if name not in available:
        raise RatersegError(f"The device '{name}' is not available here. Choose from: auto, {', '.join(available)}.")
    return torch.device(name)


def process_device(name: str, process: int) -> str:
    """For one of a machine's processes: a GPU to itself, where there are any and none was named."""
    return f"cuda:{process % torch.cuda.device_count()}" if choose_device(name) == torch.device("cuda") else name
