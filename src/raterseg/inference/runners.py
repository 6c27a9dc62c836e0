"""Quicker ways to run a network, whose masks differ by rounding: bfloat16, and ONNX Runtime on a CPU."""

import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor

from raterseg.core.errors import brief, warn
from raterseg.inference.export import INPUT, source_mark
from raterseg.inference.model import Model
from raterseg.inference.precision import uses_bfloat16

EXPORT_NAME = "model.onnx"


def in_bfloat16(model: Model) -> Model:
    """Where the hardware has it, and no export stands in for the network."""
    device = model.network.order.device
    if model.runner or not uses_bfloat16(device, model.card.network.dimensions):
        return model

    def logits(images: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16):
            return model.predictor.logits(images)

    return replace(model, runner=logits)


def with_export(model: Model, folder: Path) -> Model:
    """The model, running the export in its folder if there is one that is of this very model."""
    path = folder / EXPORT_NAME
    if not (path.is_file() and model.network.order.is_cpu and find_spec("onnx") and find_spec("onnxruntime")):
        return model
    import onnx
    import onnxruntime

    try:
        exported = onnx.load_from_string(path.read_bytes())
        metadata = {entry.key: entry.value for entry in exported.metadata_props}
        if json.loads(metadata.get("source", "null")) != source_mark(model):
            raise ValueError("it is of another model, or another spread")
        # Masks are enlarged from logits, which are what enters the last sigmoid.
        [output] = exported.graph.output
        output.name = next(node.input[0] for node in exported.graph.node if output.name in node.output)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores in between
        session = onnxruntime.InferenceSession(exported.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:  # protobuf, onnx and ONNX Runtime each have their own
        warn(f"{path} is not used ({brief(error)}). Export it again to predict a little faster.")
        return model

    def logits(images: Tensor) -> Tensor:
        pixels = model.card.preprocessing.unstandardise(images).contiguous().numpy()
        return torch.from_numpy(session.run(None, {INPUT: pixels})[0])

    return replace(model, runner=logits)
