from .audit.audit import audit_dataset as audit_dataset
from .audit.results import Audit as Audit
from .comparison.compare import compare as compare
from .comparison.results import Comparison as Comparison
from .data.dataset import Dataset as Dataset
from .data.items import AnnotatedImage as AnnotatedImage
from .data.load import dataset_from_arrays as dataset_from_arrays
from .data.load import load_dataset as load_dataset
from .data.scan import Scan as Scan
from .data.scan import scan as scan
from .errors import RatersegError as RatersegError
from .errors import RatersegWarning as RatersegWarning
from .evaluation.evaluate import evaluate as evaluate
from .evaluation.evaluate import evaluate_predictions as evaluate_predictions
from .evaluation.results import Evaluation as Evaluation
from .fusion.fuse import fuse as fuse
from .model.export import export as export
from .model.folders import predict_folder as predict_folder
from .model.model import Model as Model
from .model.model import load_model as load_model
from .model.prediction import Prediction as Prediction
from .report.pages import write_report as write_report
from .training.personalize import personalize as personalize
from .training.train import train as train

__version__: str
