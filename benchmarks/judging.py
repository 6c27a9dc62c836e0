"""What wrong_masks.py and second_opinions.py share: models that are trained once, and the rankings to beat."""

import argparse
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from cleanlab.segmentation.rank import get_label_quality_scores

import raterseg
from raterseg.audit.audit import audit_dataset
from raterseg.audit.suspects.evidence import Judge
from raterseg.core.arrays import Floats, Mask
from raterseg.data.cases import Case
from raterseg.inference.allocator import keep_freed_memory
from raterseg.inference.device import choose_device
from raterseg.labelling.judges import judge_by_halves
from raterseg.metrics.overlap import dice
from raterseg.model.settings import Settings


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--steps", type=int, help="for each of the two models, instead of the minutes")
    parser.add_argument("--size", type=int, help="to which whole images are shrunk")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    warnings.simplefilter("ignore", raterseg.RatersegWarning)
    keep_freed_memory()
    return parser.parse_args()


def described(arguments: argparse.Namespace) -> str:
    """The set and the flags that repeat a run."""
    budget = {"steps": arguments.steps} if arguments.steps else {"minutes": arguments.minutes}
    flags = budget | {"size": arguments.size, "draws": arguments.draws}
    return f"`{Path(arguments.data).name} {' '.join(f'--{name} {value:g}' for name, value in flags.items() if value)}`"


class Learned:
    """The first audit is `audit --learn`. Later ones reuse its probabilities, none of which saw the image's mask."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self._arguments = arguments
        self.probabilities: dict[str, Floats] = {}
        """`[K, *spatial]`, by the image's digest."""

    def audit(self, data: raterseg.Dataset, started: float) -> raterseg.Audit:
        if self.probabilities:
            return audit_dataset(data, make_judge=lambda drawn: Judge(self._stored, is_learned=True))
        asked = self._arguments
        settings = Settings(steps=asked.steps, size=asked.size, patches=False if asked.size else None, seed=asked.seed)
        deadline = None if asked.steps else started + 60 * asked.minutes

        def make_judge(drawn: Mask) -> Judge:
            judge = judge_by_halves(data, settings, deadline, choose_device("auto"), True, drawn)

            def predict(cases: Sequence[Case]) -> Iterator[dict[int, Floats]]:
                for case, found in zip(cases, judge.predict(cases), strict=True):
                    self.probabilities[case.digest] = np.stack(list(found.values()))
                    yield dict(found)

            return Judge(predict, is_learned=True)

        result = audit_dataset(data, make_judge=make_judge)
        print(f"Learned and judged in {time.monotonic() - started:.0f} s. {result.model and result.model.dice}")
        return result

    def scores(self, data: raterseg.Dataset, result: raterseg.Audit) -> dict[str, list[float]]:
        """For the only mask of each image, higher is worse."""
        ours, plain = ({mask.case: mask.score for mask in each.ranking} for each in (result, audit_dataset(data)))
        rows = []
        for case in data.cases:
            [masks], probabilities = data.read_masks(case), self.probabilities[case.digest]
            pairs = list(zip(masks, probabilities, strict=True))
            distance = 1 - min(dice(mask, inside > 0.5) for mask, inside in pairs)
            rows.append((plain[case], distance, -min(_cleanlab(*pair) for pair in pairs), ours[case]))
        names = "Plain audit", "Dice with the model", "cleanlab", "`audit --learn`"
        return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))

    def _stored(self, cases: Sequence[Case]) -> Iterator[dict[int, Floats]]:
        return (dict(enumerate(self.probabilities[case.digest])) for case in cases)


def _cleanlab(mask: Mask, inside: Floats) -> float:
    """Its default score, softmin, which ignores where a pixel lies. So a volume can be laid out flat."""
    labels, inside = mask.reshape(1, len(mask), -1).astype(int), inside.reshape(1, len(mask), -1)
    return float(get_label_quality_scores(labels, np.stack([1 - inside, inside], axis=1), verbose=False)[0][0])


def in_top_tenth(scores: Sequence[float]) -> Mask:
    """Ties are broken at random."""
    order = np.lexsort([np.random.default_rng(0).random(len(scores)), -np.array(scores)])
    return np.isin(np.arange(len(scores)), order[: round(len(scores) / 10)])
