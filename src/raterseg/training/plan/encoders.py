"""Which encoder a 2D network gets."""

from dataclasses import replace

from raterseg.core.errors import argument, counted
from raterseg.data.dataset import Dataset
from raterseg.methods.base import Recipe, UNetMethod
from raterseg.methods.registry import METHODS, find_method
from raterseg.model.preprocessor import Preprocessor
from raterseg.model.settings import Settings
from raterseg.nn.frozen_encoder import FROZEN_ENCODER
from raterseg.nn.unet import NetworkSpec
from raterseg.training.plan.drawings import Drawings, likeness

_FEW_IMAGES = 100
"""Beyond these, a small encoder that is trained on all of them does as well, and predicts ten times as fast."""
_ALIKE = 0.7
"""The `likeness` above which a few images show all that there is to learn, as they do for anatomy in one pose."""
_ENLARGED = 128


def choose_encoder(
    training: Dataset,
    drawings: Drawings,
    preprocessor: Preprocessor,
    settings: Settings,
    name: str,
    recipe: Recipe,
    begun: str | None,
) -> tuple[str, str]:
    """With the reason. `begun` is that of the run that is resumed."""
    if asked := settings.encoder or begun:
        return asked, "as asked" if settings.encoder else "as the run began"
    uses_ours = name in METHODS or issubclass(find_method(name), UNetMethod)
    if settings.encoder_weights or not settings.pretrained or recipe.encoder != Recipe.encoder or not uses_ours:
        return recipe.encoder, "the recipe's own"
    if preprocessor.patch_scale is not None:
        return recipe.encoder, "trained, as each image gives many " + ("slices" if preprocessor.spacing else "patches")
    if len(training) > _FEW_IMAGES:
        return recipe.encoder, f"trained, as {counted(len(training), 'image')} are enough for that"
    if likeness(drawings) > _ALIKE:
        return recipe.encoder, "trained, as the images show the same structure in the same place"
    quicker = argument("encoder", recipe.encoder)
    return (
        FROZEN_ENCODER,
        f"frozen, as it learns more from {counted(len(training), 'varied image')} ({quicker} predicts quicker)",
    )


def for_the_input(network: NetworkSpec, preprocessor: Preprocessor, accelerated: bool) -> NetworkSpec:
    """A frozen encoder enlarges its input for features at half its size. A CPU can afford that only for small ones."""
    if accelerated or not (network.is_frozen and network.widths) or max(preprocessor.input_shape) <= _ENLARGED:
        return network
    return replace(network, strides=network.strides[1:], widths=network.widths[1:])
