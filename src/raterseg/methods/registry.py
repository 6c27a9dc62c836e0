"""The methods, by the names that `--method` takes."""

from raterseg.errors import unknown
from raterseg.methods.base import Method
from raterseg.methods.mv_unet import MeanVoteUnet
from raterseg.methods.styleseg import StyleSeg
from raterseg.methods.tab import Tab

METHODS: dict[str, type[Method]] = {"tab": Tab, "styleseg": StyleSeg, "mv-unet": MeanVoteUnet}


def find_method(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]


def default_method(all_named: bool) -> str:
    return "tab" if all_named else "styleseg"


def methods_without_names() -> list[str]:
    return [name for name, method in METHODS.items() if method.variant_kind(method.options_type()) != "raters"]
