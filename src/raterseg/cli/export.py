"""`raterseg export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import raterseg
from raterseg.cli import arguments as arg
from raterseg.cli import terminal
from raterseg.core.errors import RatersegError


def export(
    model: arg.ModelFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A new .raterseg or .onnx file.")],
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Give a rater another name. Repeatable.")
    ] = None,
    anonymous: Annotated[bool, Option("--anonymous", help="Call the other raters rater-1, rater-2 and so on.")] = False,
    spread: arg.Spread = 1.0,
) -> None:
    """Write the model as one file: .raterseg, to hand to a colleague, or ONNX, which runs without torch.

    raterseg export model/ -o lesions.raterseg --anonymous
    raterseg export model/ -o model.onnx
    """
    from raterseg.inference.sharing import summary
    from raterseg.model.archive import SUFFIX

    if malformed := [text for text in rename or () if "=" not in text]:
        raise RatersegError(f"--rename {malformed[0]} has no new name. Write OLD=NEW, such as ann=reader-1.")
    names = {old: new for old, _, new in (text.rpartition("=") for text in rename or ())}
    loaded = raterseg.load_model(model, device="cpu").with_spread(spread)
    difference = raterseg.export(loaded, output, rename=names, anonymous=anonymous)
    if output.suffix.lower() == SUFFIX:
        card = summary(raterseg.load_model(output, device="cpu"))
        terminal.conclude([card], f"Wrote {output}", ["predict", output, "IMAGES", "-o", "masks"])
    else:
        terminal.conclude([f"ONNX Runtime's probabilities are within {difference:.0e} of torch's."], f"Wrote {output}")
