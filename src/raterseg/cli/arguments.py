"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="A manifest, or the folder that holds manifest.csv.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results.")]
By = Annotated[list[str] | None, Option(metavar="COLUMN", help="Group masks by this column. Repeat it, or use commas.")]
Exclude = Annotated[
    Path | None, Option(metavar="FILE", help="Leave out the masks listed here, such as an audit's redo.csv.")
]
SkipBad = Annotated[bool, Option("--skip-bad", help="Leave out files that cannot be used, instead of stopping.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed of everything random.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
