"""What each of prism's mechanisms adds, over several seeds.

    python benchmarks/mechanisms.py DATA [--steps 300] [--size 64] [--seeds 3] [--styles 3] [--only NAME ...]

A third of the training cases is set aside for the scores, so the test split has no say, and the validation split is not
scored with what it chose. An adjustment after training is undone in the same model. For the others it trains again.
"""

import argparse
import warnings
from collections import defaultdict
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

import raterseg
from raterseg.comparison.scores import RunScores
from raterseg.comparison.summary import method_scores
from raterseg.inference.allocator import keep_freed_memory

MOST_SCORED = 200
MEASURES = ("personal_dice", "consensus_dice", "mean_voting", "ged", "best", "worst")
RETRAINED: dict[str, dict[str, Any]] = {"Muon": {"recipe": "adamw"}}


def unlevelled(model: raterseg.Model) -> raterseg.Model:
    network = deepcopy(model.network)
    network.options = replace(network.options, levelling=False)
    return replace(model, network=network)


def uncut(model: raterseg.Model) -> raterseg.Model | None:
    return replace(model, card=model.card.calibrated(cuts=())) if model.card.calibration.cuts else None


UNDONE = {"level": unlevelled, "cut": uncut}
"""Each gives the model without it, or None if it changed nothing in this one."""


def with_own_test_split(data: raterseg.Dataset) -> raterseg.Dataset:
    training, aside = data.subset("train").cases, set[str]()
    for index in np.random.default_rng(0).permutation(len(training)):
        if sum(case.unit in aside for case in training) >= min(len(training) / 3, MOST_SCORED):
            break
        aside.add(training[index].unit)
    cases = [replace(case, split="test") if case.unit in aside else case for case in training]
    return data.with_cases([*cases, *data.subset("val").cases])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=raterseg.load_dataset)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--size", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--styles", type=int, help="Hide the raters' names, and learn so many styles.")
    parser.add_argument("--only", nargs="+", choices=[*UNDONE, *RETRAINED], default=[*UNDONE, *RETRAINED])
    given = parser.parse_args()
    warnings.simplefilter("ignore", raterseg.RatersegWarning)
    keep_freed_memory()
    data = with_own_test_split(given.data.anonymous() if given.styles else given.data)
    asked = {"steps": given.steps, "size": given.size, "patches": False if given.size else None, "styles": given.styles}
    runs, used = defaultdict[str, dict[int, list[RunScores]]](dict), defaultdict[str, int](int)

    def scores(model: raterseg.Model) -> list[RunScores]:
        return [RunScores.of(raterseg.evaluate(model, data), parameters=0)]

    for seed in range(given.seeds):
        model = raterseg.train(data, seed=seed, verbose=False, **asked)
        runs[""][seed] = scores(model)
        for name in given.only:
            if name in UNDONE:
                other = UNDONE[name](model)
            else:
                other = raterseg.train(data, seed=seed, verbose=False, **asked, **RETRAINED[name])
            runs[name][seed] = scores(other) if other else runs[""][seed]
            used[name] += other is not None
    for name in given.only:
        print(f"{name}: acts in {used[name]} of {given.seeds} models")
        for structure in data.structures.names if used[name] else ():
            figures = method_scores(runs[""], runs[name], structure).measures
            for measure in filter(figures.__contains__, MEASURES):
                figure = figures[measure]
                print(f"  {structure}, {measure}: {figure.mean.value:.3f}, of which it makes {figure.difference:+.4f}")


if __name__ == "__main__":
    main()
