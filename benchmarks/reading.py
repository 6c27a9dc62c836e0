"""Compare reading with another checkout's: the CPU time, and whether the masks are the same.

    python benchmarks/reading.py OLD_CHECKOUT/src DATA/riga DATA/cells DATA/isic2017 DATA/lidc-3d

Each run is a new process that imports raterseg, loads a data set, and then reads every mask once. The two checkouts
take turns, and the quickest run of each counts. The target is a ratio of at most 1.15.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any


def read(path: str) -> dict[str, Any]:
    import numpy as np

    import raterseg

    warnings.simplefilter("ignore")
    data = raterseg.load_dataset(path)
    loading, reading = time.process_time(), 0.0
    checksum = hashlib.sha256(repr(data.structures.names).encode())
    for case in data.cases:
        start = time.process_time()
        masks = data.read_masks(case)
        reading += time.process_time() - start
        checksum.update(repr((case.name, case.split, [mask.rater for mask in case.annotations], masks.shape)).encode())
        checksum.update(np.packbits(masks).tobytes())
    return {"loading": loading, "in all": loading + reading, "masks": checksum.hexdigest()}


def run(source: Path, path: str) -> dict[str, Any]:
    command = [sys.executable, __file__, "--once", str(source), path]
    environment = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def compare(other: Path, path: str, runs: int) -> None:
    sources = other, Path(__file__).parents[1] / "src"
    theirs, ours = zip(*([run(source, path) for source in sources] for _ in range(runs)), strict=True)
    figures = []
    for stage in ("loading", "in all"):
        before, now = (min(result[stage] for result in results) for results in (theirs, ours))
        figures.append(f"{stage} {before:.2f} s -> {now:.2f} s (x{now / before:.2f})")
    same = "the same masks" if theirs[0]["masks"] == ours[0]["masks"] else "OTHER MASKS"
    print(f"{Path(path).name}: {', '.join(figures)}, {same}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="The src folder of the checkout to compare with.")
    parser.add_argument("data", nargs="+")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.once:
        print(json.dumps(read(arguments.data[0])))
        return
    for path in arguments.data:
        compare(arguments.other, path, arguments.runs)


if __name__ == "__main__":
    main()
