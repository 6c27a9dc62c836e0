"""`export`: a model as one file, of our own or in ONNX."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from raterseg.core.errors import RatersegError, brief, warn
from raterseg.inference.model import Model, ModelLike, as_model
from raterseg.inference.predictor import Predictor
from raterseg.inference.sharing import renamed, write_one_file
from raterseg.model.archive import SUFFIX
from raterseg.storage.output import write_bytes
from raterseg.storage.stored import as_plain

FORMAT_VERSION = 1
INPUT, OUTPUT = "images", "probabilities"
_EXPECTED, _TOLERATED = 1e-4, 1e-2
"""Differences from torch's probabilities. Rounding alone can pass the first, at a very sharp edge."""


class _Whole(nn.Module):
    """From pixels `[B, C, *spatial]`, scaled to 1, to probabilities `[B, 1 + V, K, *spatial]`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = deepcopy(model.network).cpu().to(memory_format=torch.contiguous_format)
        self._predictor = Predictor(model.card, self.network, model.spread)

    def forward(self, images: Tensor) -> Tensor:
        return self._predictor.logits(self._predictor.card.preprocessing.standardise(images)).sigmoid()


def export(
    model: ModelLike,
    output: str | os.PathLike[str],
    *,
    rename: Mapping[str, str] | None = None,
    anonymous: bool = False,
) -> float:
    """Write a model as one file: `.raterseg`, which stands for the model everywhere, or ONNX, which runs without torch.

    Args:
        model: The model, or its path.
        output: A new file. Any ending but `.raterseg` gives ONNX.
        rename: New names for raters and personal styles, such as `{"ann": "reader A"}`.
        anonymous: Whether to call all the others rater-1, rater-2 and so on.

    Returns:
        The largest difference between the file's probabilities and the model's, on trial images. It is 0 for a
        `.raterseg` file, which holds the very weights.

    Example:
        >>> raterseg.export("model", "shared.raterseg", anonymous=True)
        0.0
        >>> raterseg.load_model("shared.raterseg").variants
        ('rater-1', 'rater-2', 'rater-3', 'rater-4')
    """
    path = Path(output)
    if path.exists() or path.is_symlink():
        raise RatersegError(f"{path}: already exists. Give a new file's name.")
    model = renamed(as_model(model, "cpu"), rename or {}, anonymous)
    if path.suffix.lower() == SUFFIX:
        write_one_file(model, path)
        return 0.0
    return _write_onnx(model, path)


def _write_onnx(model: Model, path: Path) -> float:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise RatersegError("Exporting needs more packages. Install them with: pip install onnx onnxruntime onnxscript")
    whole, trial = _Whole(model).eval(), _trial_images(model)
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                whole,
                (trial[:2],),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
        assert program is not None
        program.model.metadata_props.update(_metadata(model))
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # they hold stack traces, with this machine's paths
        content = program.model_proto.SerializeToString()
        difference = _largest_difference(content, whole, trial)
    except Exception as error:  # torch, onnxscript and ONNX Runtime each have their own
        raise RatersegError(
            f"{model.method} with the encoder {model.card.network.encoder} cannot be put into ONNX "
            f"({brief(error.__cause__ or error)}). A ResNet encoder can."
        ) from error
    if not difference <= _TOLERATED:
        raise RatersegError(
            f"In ONNX Runtime this model's probabilities differ from torch's by {difference:.1e}, "
            "so nothing was written. Upgrade onnxruntime and onnxscript, or predict with raterseg."
        )
    if difference > _EXPECTED:
        warn(f"In ONNX Runtime the probabilities differ from torch's by up to {difference:.1e}, more than is usual.")
    write_bytes(path, content)
    return difference


def source_mark(model: Model) -> str:
    return f"{model.fingerprint} at spread {model.spread:g}"


def _trial_images(model: Model) -> Tensor:
    """Smooth blotches in the range of the training images, so that some of each output is undecided."""
    preprocessing = model.card.preprocessing
    shape, generator = preprocessing.input_shape, torch.Generator().manual_seed(0)
    blotches = torch.randn(3, preprocessing.network_channels, *[5] * len(shape), generator=generator)
    smooth = nn.functional.interpolate(blotches, shape, mode="bicubic" if len(shape) == 2 else "trilinear")
    return preprocessing.unstandardise(smooth)


def _largest_difference(content: bytes, whole: _Whole, trial: Tensor) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        pairs = [(session.run(None, {INPUT: part.numpy()})[0], whole(part).numpy()) for part in (trial[:1], trial)]
    return float(np.max([np.abs(theirs - ours).max() for theirs, ours in pairs]))


def _metadata(model: Model) -> dict[str, str]:
    stored = model.card.preprocessing
    windows = [None if isinstance(each, str) else each for each in as_plain(stored)["intensities"]]
    slicing = stored.spacing and {"plane": stored.plane, "spacing": stored.spacing, "window": windows[0]}
    values = {
        "format_version": FORMAT_VERSION,
        "method": model.method,
        "source": source_mark(model),
        "structures": model.structures,
        "variants": model.variants,
        "outputs": [output.name for output in model.card.outputs],
        "labels": as_plain(model.card.structures),
        "channels": {"names": stored.channel_names, "windows": windows},
        "slice_distance": stored.slice_distance,
        "geometry": {"input_shape": stored.input_shape, "patch_scale": stored.patch_scale, "slicing": slicing},
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


@contextmanager
def _quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
