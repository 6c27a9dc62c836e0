"""Time `raterseg audit` on a study of many large structures, such as 21 organs in CTs of 512×512×170.

    python benchmarks/observer_study.py DATA/as-published/head-neck

The target for that data set is under 30 s and 1.5 GB.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from measure import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        output = Path(temporary, "audit")
        cost = measure([sys.executable, "-m", "raterseg", "audit", arguments.data, "-o", str(output), "-q"], quiet=True)
        found = json.loads((output / "audit.json").read_text(encoding="utf-8"))
        size = f"{found['images']} images, {len(found['structures'])} structures, {found['masks']} masks"
        print(f"{size}: {cost}, report {(output / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
