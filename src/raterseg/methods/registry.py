"""The methods, by the names that `train` takes: ours, those that a program registers, and installed plug-ins."""

import inspect
import re
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar, get_args, overload

from raterseg.core.errors import RatersegError, brief, some, unknown
from raterseg.methods.base import Method, Task, VariantKind
from raterseg.methods.named.avap import Avap
from raterseg.methods.named.cm_net import CmNet
from raterseg.methods.named.d_persona import DPersona
from raterseg.methods.named.mh_unet import MultiHeadUnet
from raterseg.methods.named.mr_net import MrNet
from raterseg.methods.named.multi_net import MultiNet
from raterseg.methods.named.padl import Padl
from raterseg.methods.named.tab import Tab
from raterseg.methods.options import check_options_type
from raterseg.methods.prism.method import Prism
from raterseg.methods.unnamed.d_lema import DLema
from raterseg.methods.unnamed.less_is_more import LessIsMore
from raterseg.methods.unnamed.mhp import Mhp
from raterseg.methods.unnamed.mv_unet import MeanVoteUnet
from raterseg.methods.unnamed.naive import Naive
from raterseg.methods.unnamed.prob_unet import ProbUnet
from raterseg.methods.unnamed.rand_annot_id import RandAnnotId
from raterseg.methods.unnamed.ssn import Ssn
from raterseg.methods.unnamed.styleseg import StyleSeg
from raterseg.methods.unnamed.thresholds import Thresholds
from raterseg.nn.encoder import Pretraining
from raterseg.nn.unet import NetworkSpec, UNet

MethodType = TypeVar("MethodType", bound=type[Method])
ENTRY_POINTS = "raterseg.methods"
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
    "d-persona": DPersona,
    "styleseg": StyleSeg,
    "mhp": Mhp,
    "thresholds": Thresholds,
    "mv-unet": MeanVoteUnet,
    "naive": Naive,
    "less-is-more": LessIsMore,
    "rand-annot-id": RandAnnotId,
    "d-lema": DLema,
    "ssn": Ssn,
    "prob-unet": ProbUnet,
}
_outside: dict[str, type[Method]] = {}


@overload
def register_method(name: str) -> Callable[[MethodType], MethodType]: ...
@overload
def register_method(name: MethodType) -> MethodType: ...
def register_method(name: Any) -> Any:
    """Decorate a subclass of `Method`, so that `train`, `compare` and `load_model` know it by a name.

    A model stores only that name, so register the class again before you load the model in another program.
    Defining the same class again, as in a notebook, replaces it. The name of another class cannot be taken.

    Args:
        name: Lower-case letters, digits, hyphens and underscores. Without it, as in a bare `@register_method`, the
            name comes from the class: `RandomRater` becomes `random-rater`.

    Returns:
        The decorator, which leaves the class as it is.

    Example:
        >>> @raterseg.register_method("mean-vote")
        ... class MeanVote(raterseg.UNetMethod):
        ...     def forward(self, images, variants):
        ...         return raterseg.Logits.single(self.maps(images))
        ...
        ...     def loss(self, batch):
        ...         return raterseg.losses.consensus_loss(self.maps(batch.images), batch)
        >>> raterseg.train("study/", method="mean-vote", steps=100, verbose=False).method
        'mean-vote'
    """
    if isinstance(name, str):
        return lambda method: _register(name, method)
    return _register(_name_from_class(name), name)


def list_methods() -> list[str]:
    """List the names that `train` and `compare` take. This imports no plug-in.

    Returns:
        raterseg's own methods, then the registered ones, then those of installed packages.

    Example:
        >>> raterseg.list_methods()[:2]
        ['prism', 'tab']
    """
    return list(dict.fromkeys([*METHODS, *_outside, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def method_name(method: str | type[Method]) -> str:
    """The name of a method that is given by name or as a class. A class that has none yet is registered."""
    if isinstance(method, str):
        return method
    derived = _name_from_class(method)
    for name, known in (METHODS | _outside).items():
        if known is method:
            return name
    for point in entry_points(group=ENTRY_POINTS):
        is_of_its_package = point.module.partition(".")[0] == method.__module__.partition(".")[0]
        if is_of_its_package and find_method(point.name) is method:
            return point.name
    _register(derived, method)
    return derived


def find_method(name: str) -> type[Method]:
    if name in METHODS:
        return METHODS[name]
    if name not in _outside:
        _load_plug_in(name)
    return _outside[name]


def check_available(name: str, origin: object = "This model") -> None:
    """For the method that a stored model names."""
    if name not in METHODS and name not in list_methods():
        raise RatersegError(
            f"{origin} was trained with the method {name!r}, which is not registered here. Install the package that "
            f"provides it, or in Python import the file that defines it, with @raterseg.register_method({name!r}) "
            "above its class. If it is one of raterseg's own, upgrade raterseg."
        )
    find_method(name)


def build_method(
    name: str, task: Task, options: object, spec: NetworkSpec, members: int = 1, pretraining: Pretraining = False
) -> Method:
    return find_method(name)(task, options, *(UNet(spec, pretraining) for _ in range(members)))


def methods_without_names() -> list[str]:
    return [name for name, method in METHODS.items() if method.outputs != "raters"]


def _load_plug_in(name: str) -> None:
    """Only what an installed package declares is imported. The name, which may come from a file, just selects."""
    points = {point.value: point for point in entry_points(group=ENTRY_POINTS, name=name)}
    if not points:
        raise unknown("method", name, list_methods())
    if len(points) > 1:
        raise RatersegError(f"Several installed packages provide the method '{name}' ({some(points)}). Keep one.")
    [(target, point)] = points.items()
    try:
        method = point.load()
    except Exception as error:  # importing runs that package's code
        raise RatersegError(
            f"The method '{name}' could not be imported from {target} ({brief(error)}). Reinstall or mend its package."
        ) from error
    _register(name, method)


def _register(name: str, method: MethodType) -> MethodType:
    _check_subclass(method)
    # A comparison's rows are split at commas and colons, and become folders.
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        raise RatersegError(f"{name!r} cannot name a method. Use lower-case letters, digits, hyphens and underscores.")
    if inspect.isabstract(method):
        raise RatersegError(f"{method.__name__} lacks {' and '.join(sorted(method.__abstractmethods__))}. Define that.")
    if method.outputs not in get_args(VariantKind):
        raise unknown(f"value of {method.__name__}.outputs", str(method.outputs), get_args(VariantKind))
    check_options_type(method.options_type)
    holder = METHODS.get(name) or _outside.get(name, method)
    if _path(holder) != _path(method):
        raise RatersegError(
            f"The name '{name}' belongs to {_path(holder)}. Give {_path(method)} another with @register_method(NAME)."
        )
    _outside[name] = method
    return method


def _check_subclass(method: object) -> None:
    if not (isinstance(method, type) and issubclass(method, Method)):
        given = f"the class {method.__name__}" if isinstance(method, type) else f"a {type(method).__name__}"
        raise RatersegError(f"A method is a name or a subclass of raterseg.Method, and this is {given}.")


def _name_from_class(method: type[Method]) -> str:
    _check_subclass(method)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", method.__name__).strip("_").lower()


def _path(method: type[Method]) -> str:
    return f"{method.__module__}.{method.__qualname__}"
