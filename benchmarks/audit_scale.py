"""Time `raterseg audit` on a data set, and on one ten times its size.

    python benchmarks/audit_scale.py DATA

The larger set holds each image and its masks ten times, each time moved by another pixel, so that they are no copies.
"""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

from measure import measure


def enlarge(source: str, folder: Path, times: int) -> None:
    import numpy as np

    import raterseg
    from raterseg.io.pictures.files import write_image, write_png
    from raterseg.storage.tables import write_table

    data, rows = raterseg.load_dataset(source), []
    for case in data.cases:
        image, masks = np.moveaxis(data.read_image(case).values, 0, -1), data.read_masks(case)
        for copy in range(times):
            path = write_image(folder / f"images/{copy}/{case.name}", np.roll(image, copy, axis=0))
            for number, (annotation, mask) in enumerate(zip(case.annotations, masks, strict=True)):
                name = f"masks/{copy}/{case.name}-{number}.png"
                write_png(folder / name, np.roll(mask[0], copy, axis=0))
                rows.append([str(path.relative_to(folder)), name, annotation.rater or "", f"{copy} {case.unit}"])
    write_table(folder / "manifest.csv", ["image", "mask", "rater", "group"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="a data set with one structure")
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        large = Path(temporary, "large")
        # In a process of its own, or its memory would count towards the audit's peak.
        writer = multiprocessing.Process(target=enlarge, args=(arguments.data, large, arguments.times))
        writer.start()
        writer.join()
        for times, data in ((1, arguments.data), (arguments.times, large)):
            output = Path(temporary, f"audit-{times}")
            cost = measure([sys.executable, "-m", "raterseg", "audit", str(data), "-o", str(output)], quiet=True)
            print(f"{times}×: {cost}, report {(output / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
