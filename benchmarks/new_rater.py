"""Train prism without one rater, and learn that rater's style from a few training masks.

python benchmarks/new_rater.py DATA --rater rater4
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import measure

import raterseg
from raterseg.inference.allocator import keep_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--rater", default="rater4")
    parser.add_argument("--masks", default="5")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    keep_freed_memory()
    data, rater = raterseg.load_dataset(arguments.data), arguments.rater
    for seed in range(arguments.seeds):
        with tempfile.TemporaryDirectory() as scratch:
            general, personal = Path(scratch, "general"), Path(scratch, "personal")
            raterseg.train(
                data, general, exclude_raters=[rater], size=128, steps=300, patches=False, seed=seed, verbose=False
            )
            command = [sys.executable, "-m", "raterseg", "personalize", str(general), arguments.data]
            cost = measure([*command, "--name", rater, "--masks", arguments.masks, "-o", str(personal)], quiet=True)
            print(f"Seed {seed}: personalize takes {cost}")
            for name, scores in raterseg.evaluate(raterseg.load_model(personal), data).structures.items():
                theirs = next(theirs for theirs in scores.raters if theirs.rater == rater)
                print(
                    f"  {name}: Dice {theirs.dice:.3f}, against {theirs.consensus_dice:.3f} for the consensus",
                    flush=True,
                )


if __name__ == "__main__":
    main()
