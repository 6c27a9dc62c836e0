"""Each rater's Dice with their own output, less that with the consensus, over the seeds and folds of a comparison.

python benchmarks/rater_gains.py DATA runs/riga/runs/prism
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import raterseg
from raterseg.metrics.intervals import estimate_mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=raterseg.load_dataset)
    parser.add_argument("runs", type=Path)
    arguments = parser.parse_args()
    gains = defaultdict(list)
    for folder in sorted(arguments.runs.glob("*/model")):
        model = raterseg.load_model(folder)
        seen = set(model.card.known.among(arguments.data, "train", "val"))
        unseen = [replace(case, split="test") for case in arguments.data.cases if case not in seen]
        for structure, images in raterseg.evaluate(model, arguments.data.with_cases(unseen)).details.items():
            for image in images:
                for mask in image.masks:
                    gains[structure, mask.annotation.rater].append((mask.dice - mask.consensus_dice, image.case.unit))
    for (structure, rater), rows in sorted(gains.items()):
        print(f"{structure}, {rater}: {estimate_mean(*zip(*rows, strict=True)):+.4f}")


if __name__ == "__main__":
    main()
