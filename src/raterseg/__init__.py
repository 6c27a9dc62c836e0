"""Segmentation from several raters: their consensus, each one's style, and the uncertainty.

The names in `__all__` are the public interface. Each is imported on first use, so that work
without a model never waits for torch.
"""

import gc
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from raterseg.audit.audit import audit_dataset
    from raterseg.audit.results import Audit
    from raterseg.comparison.compare import compare
    from raterseg.comparison.results import Comparison
    from raterseg.data.dataset import Dataset
    from raterseg.data.load import dataset_from_arrays, load_dataset
    from raterseg.data.scan import Scan, scan
    from raterseg.errors import RatersegError, RatersegWarning
    from raterseg.evaluation.evaluate import evaluate, evaluate_predictions
    from raterseg.evaluation.results import Evaluation
    from raterseg.fusion.fuse import fuse
    from raterseg.model.export import export
    from raterseg.model.folders import predict_folder
    from raterseg.model.model import Model, load_model
    from raterseg.model.prediction import Prediction
    from raterseg.report.pages import write_report
    from raterseg.training.personalize import personalize
    from raterseg.training.train import train

__all__ = [
    "Audit",
    "Comparison",
    "Dataset",
    "Evaluation",
    "Model",
    "Prediction",
    "RatersegError",
    "RatersegWarning",
    "Scan",
    "audit_dataset",
    "compare",
    "dataset_from_arrays",
    "evaluate",
    "evaluate_predictions",
    "export",
    "fuse",
    "load_dataset",
    "load_model",
    "personalize",
    "predict_folder",
    "scan",
    "train",
    "write_report",
]

_HOMES = {
    "audit.audit": ("audit_dataset",),
    "audit.results": ("Audit",),
    "comparison.compare": ("compare",),
    "comparison.results": ("Comparison",),
    "data.dataset": ("Dataset",),
    "data.load": ("dataset_from_arrays", "load_dataset"),
    "data.scan": ("Scan", "scan"),
    "errors": ("RatersegError", "RatersegWarning"),
    "evaluation.evaluate": ("evaluate", "evaluate_predictions"),
    "evaluation.results": ("Evaluation",),
    "fusion.fuse": ("fuse",),
    "model.export": ("export",),
    "model.folders": ("predict_folder",),
    "model.model": ("Model", "load_model"),
    "model.prediction": ("Prediction",),
    "report.pages": ("write_report",),
    "training.personalize": ("personalize",),
    "training.train": ("train",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("raterseg")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(_import_quickly(f"raterseg.{home}"), name)
    raise AttributeError(f"module 'raterseg' has no attribute '{name}'")


def _import_quickly(module: str) -> object:
    """Importing torch makes many objects and little garbage, so looking for any meanwhile wastes a second."""
    if module in sys.modules or not gc.isenabled():
        return import_module(module)
    gc.disable()
    try:
        return import_module(module)
    finally:
        if not gc.get_freeze_count():
            # This moves everything to the oldest generation, which is seldom searched.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


def __dir__() -> list[str]:
    return list(__all__)
