"""The weights of SAM 2.1 (Ravi et al. 2024, arXiv:2408.00714), which the frozen encoder and the clicks share."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download

from raterseg.core.errors import RatersegError, brief

NAME = "facebook/sam2.1-hiera-tiny"
VARIABLE = "RATERSEG_SAM"
FILE = "model.safetensors"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"


def sam_file(otherwise: str = "") -> Path:
    """`otherwise` ends the message, if there is a way to do without."""
    if folder := os.environ.get(VARIABLE):
        return Path(folder, FILE)
    try:
        return Path(hf_hub_download(NAME, FILE, revision=REVISION))
    except Exception as error:  # the hub client and its HTTP library each have their own
        raise RatersegError(
            f"The weights of {NAME} could not be downloaded ({brief(error)}). Go online once, or set {VARIABLE} to a "
            f"folder with the {FILE} from huggingface.co/{NAME}. {otherwise}".rstrip()
        ) from error
