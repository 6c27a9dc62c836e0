"""The methods, by the names that `train` takes."""

from raterseg.errors import unknown
from raterseg.methods.avap import Avap
from raterseg.methods.base import Method, Task
from raterseg.methods.cm_net import CmNet
from raterseg.methods.d_lema import DLema
from raterseg.methods.less_is_more import LessIsMore
from raterseg.methods.mh_unet import MultiHeadUnet
from raterseg.methods.mhp import Mhp
from raterseg.methods.mr_net import MrNet
from raterseg.methods.multi_net import MultiNet
from raterseg.methods.mv_unet import MeanVoteUnet
from raterseg.methods.naive import Naive
from raterseg.methods.padl import Padl
from raterseg.methods.prism import Prism
from raterseg.methods.rand_annot_id import RandAnnotId
from raterseg.methods.ssn import Ssn
from raterseg.methods.styleseg import StyleSeg
from raterseg.methods.tab import Tab
from raterseg.methods.thresholds import Thresholds
from raterseg.nn.encoder import Pretraining
from raterseg.nn.unet import NetworkSpec, UNet

DEFAULT_METHOD = "prism"
METHODS: dict[str, type[Method]] = {
    "prism": Prism,
    "tab": Tab,
    "multi-net": MultiNet,
    "mh-unet": MultiHeadUnet,
    "mr-net": MrNet,
    "cm-net": CmNet,
    "padl": Padl,
    "avap": Avap,
    "styleseg": StyleSeg,
    "mhp": Mhp,
    "thresholds": Thresholds,
    "mv-unet": MeanVoteUnet,
    "naive": Naive,
    "less-is-more": LessIsMore,
    "rand-annot-id": RandAnnotId,
    "d-lema": DLema,
    "ssn": Ssn,
}


def find_method(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def build_method(
    name: str, task: Task, options: object, spec: NetworkSpec, members: int = 1, pretraining: Pretraining = False
) -> Method:
    return find_method(name)(task, options, *(UNet(spec, pretraining) for _ in range(members)))


def methods_without_names() -> list[str]:
    return [name for name, method in METHODS.items() if method.outputs != "raters"]
