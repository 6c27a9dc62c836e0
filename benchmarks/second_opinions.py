"""Hide all masks of each image but one, and see what the first fifth of second-opinion.csv buys.

    pip install cleanlab
    python benchmarks/second_opinions.py DATA [--minutes 5 | --steps N] [--draws 1]

Each figure is the gain of that fifth over the mean gain of all images, which is what a random fifth buys.
"All revealed": the gain is 1 - Dice of the kept mask with the majority of all the masks.
"One revealed": it is how much nearer to the share of all votes the mean of two masks is than the kept one, as
Σ|a - b| / (Σa + Σb). The second mask is by the rater who is asked for, or by a random one.

It also takes the 5% of kept masks that are furthest from the hidden ones as real faults, and looks for those.
The models learn from the masks of the first draw.
"""

import time
from collections import defaultdict

import numpy as np
from figures import record
from judging import Learned, described, parse
from sklearn.metrics import average_precision_score

import raterseg
from raterseg.core.arrays import Array
from raterseg.data.cases import Case, rater_indices
from raterseg.metrics.overlap import dice


def distance(first: Array, second: Array) -> float:
    """Of `[K, *spatial]`, the mean over the structures."""
    return float(np.mean([np.abs(a - b).sum() / (a.sum() + b.sum() or 1) for a, b in zip(first, second, strict=True)]))


def outcomes(data: raterseg.Dataset, case: Case, kept: int) -> tuple[float, dict[object, float], float]:
    """The gain if all are revealed, that for each other rater (None is a random one), and the error against them."""
    masks, raters = data.read_masks(case).astype(np.float32), np.array(rater_indices(case.annotations))
    share, mask, hidden = masks.mean(axis=0), masks[kept], np.flatnonzero(raters != raters[kept])
    gains = defaultdict(list)
    for other in hidden:
        gain = distance(mask, share) - distance((mask + masks[other]) / 2, share)
        for key in {None, case.annotations[other].rater}:
            gains[key].append(gain)
    error = 1 - min(map(dice, mask > 0, masks[hidden].mean(axis=0) > 0.5))
    return distance(mask, share >= 0.5), {key: float(np.mean(values)) for key, values in gains.items()}, error


def main() -> None:
    arguments = parse(__doc__)
    whole, rng = raterseg.load_dataset(arguments.data), np.random.default_rng(arguments.seed)
    learned, ratios, precisions = Learned(arguments), defaultdict(list), defaultdict(list)
    for _ in range(arguments.draws):
        kept = [int(rng.integers(len(case.annotations))) for case in whole.cases]
        data = whole.only(case.annotations[index] for case, index in zip(whole.cases, kept, strict=True))
        result = learned.audit(data, time.monotonic())
        found = dict(
            zip(data.cases, (outcomes(whole, *pair) for pair in zip(whole.cases, kept, strict=True)), strict=True)
        )
        lists = {
            name: [(each.case, each.ask) for each in audit.second_opinions]
            for name, audit in (("plain audit", raterseg.audit_dataset(data)), ("audit --learn", result))
        }
        lists["best possible"] = [(case, None) for case in sorted(found, key=lambda case: -found[case][0])]
        for name, asked in lists.items():
            for part in ("all", "test"):
                rows = [(*found[case][:2], rater) for case, rater in asked if part in ("all", case.split)]
                gains = np.array([(every, one.get(rater, one[None]), one[None]) for every, one, rater in rows])
                ratios[part, name].append([gains[: round(len(rows) / 5)].mean(axis=0), gains.mean(axis=0)[[0, 2, 2]]])
        errors = np.array([error for _, _, error in found.values()])
        for name, scores in learned.scores(data, result).items():
            precisions[name].append(average_precision_score(errors >= np.quantile(errors, 0.95), scores))
    for (part, name), pairs in sorted(ratios.items()):
        every, asked, anyone = np.divide(*np.mean(pairs, axis=0))
        print(f"{part:4} {name:14} all revealed {every:.2f}, one revealed {asked:.2f} ({anyone:.2f} by anyone)")
    print(
        f"Real faults ({np.mean(errors >= np.quantile(errors, 0.95)):.0%} of the masks, with ties), average precision:"
    )
    record("real-faults", described(arguments), {name: f"{np.mean(each):.2f}" for name, each in precisions.items()})


if __name__ == "__main__":
    main()
