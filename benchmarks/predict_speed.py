"""The whole `predict` command, against another checkout of raterseg, which must be able to open the model.

python benchmarks/predict_speed.py MODEL DATA OTHER_CHECKOUT
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import measure
from PIL import Image

from raterseg.metrics.overlap import dice


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "data", "other"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "raterseg", "predict", str(arguments.model), str(arguments.data), "-o"]
    with tempfile.TemporaryDirectory() as scratch:
        other, this = Path(scratch, "other"), Path(scratch, "this")
        print("The other:", measure(["env", f"PYTHONPATH={arguments.other / 'src'}", *command, str(other)], quiet=True))
        print("This one:", measure([*command, str(this)], quiet=True))
        files = [path.relative_to(this) for path in this.rglob("*.png") if "uncertainty" not in path.parts]
        scores = [dice(*(np.asarray(Image.open(run / file)) > 0 for run in (other, this))) for file in files]
        print(f"Dice of {len(files):,} masks: {np.mean(scores):.4f} on average, and {min(scores):.4f} at least")


if __name__ == "__main__":
    main()
