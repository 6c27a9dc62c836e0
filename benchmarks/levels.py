"""How often the 95% intervals hold the truth, and the tests find what is not there, in seeded simulations.

python benchmarks/levels.py [--trials N] [DATA ...]

Each DATA adds its own images' figures as populations to draw from. A dash means that no interval is given.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import stats

import raterseg
from raterseg.comparison.significance import overall_p_value
from raterseg.core.arrays import Floats
from raterseg.metrics.intervals import ANY, LEVEL, SHARE, SIZE, Bounds, Estimate, Jackknife, estimate_mean, holm
from raterseg.metrics.reliability import coefficient_of_variation, intraclass_correlation, limits_of_agreement
from raterseg.metrics.trials import sure_gains

GROUPS = (3, 5, 10, 20, 30, 100)
Trial = Callable[[Generator, int], float]
"""For so many groups: 1 if the answer was right, 0 if it was wrong, and NaN if none was given."""


def holds(estimate: Estimate, truth: float) -> float:
    return math.nan if math.isnan(estimate.low) else float(not estimate.excludes(truth))


def mean_of(population: Floats, bounds: Bounds = ANY, most_images: int = 1) -> Trial:
    """The images of one group are as alike as can be."""
    truth = float(population.mean())

    def trial(rng: Generator, count: int) -> float:
        groups = np.arange(count).repeat(rng.integers(1, most_images + 1, count))
        return holds(estimate_mean(rng.choice(population, count)[groups], groups, bounds=bounds), truth)

    return trial


def icc(rng: Generator, count: int, raters: int, images: int, skew: float, bias: float) -> float:
    """With `skew`, sizes are log-normal and errors grow with them. Raters, with their `bias`, are drawn anew too."""
    image, rater = np.indices((count * images, raters)).reshape(2, -1)
    scores = math.sqrt(0.8) * rng.normal(size=count).repeat(images) + math.sqrt(0.2) * rng.normal(size=count * images)
    sizes = np.exp(skew * scores) if skew else 1 + 0.3 * scores
    between, square = (math.expm1(skew**2) * math.exp(skew**2), math.exp(2 * skew**2)) if skew else (0.09, 1)
    errors = rng.normal(0, 0.15, len(image)) * (sizes[image] if skew else 1) + rng.normal(0, bias, raters)[rater]
    found = intraclass_correlation(sizes[image] + errors, image, image // images, rater if bias else None)[0]
    return holds(found, between / (between + 0.15**2 * square + bias**2))


def limit(population: Floats, images: int = 1) -> Trial:
    truth = float(population.mean() + 1.96 * population.std())

    def trial(rng: Generator, count: int) -> float:
        groups = np.arange(count).repeat(images)
        found = limits_of_agreement(rng.choice(population, count)[groups], np.arange(len(groups)), groups)
        return holds(found.upper, truth)

    return trial


def variation(population: Floats) -> Trial:
    """`population` has the coefficients of single images."""
    truth = math.sqrt(np.square(population).mean())

    def trial(rng: Generator, count: int) -> float:
        values = 1 + np.outer(rng.choice(population, count), [-1, 1]).ravel() / math.sqrt(2)
        return holds(coefficient_of_variation(values, *[np.arange(count).repeat(2)] * 2), truth)

    return trial


def no_habit(rng: Generator, count: int) -> float:
    """Four raters with five skewed errors each, and none with a habit."""
    errors = rng.exponential(size=(5, 4, count))
    gaps = (errors - errors.mean(axis=1, keepdims=True)).reshape(-1, count)
    tests = {number: Jackknife.of_mean(row, np.arange(count)).p_value() for number, row in enumerate(gaps)}
    return float(min(holm(tests).values()) >= LEVEL)


def no_gain(rng: Generator, count: int) -> float:
    """Eight candidates that mostly gain a little and now and then lose much."""
    gains = 1 - rng.exponential(size=(count, 8))
    return float(sure_gains(np.column_stack([np.zeros(count), gains])).max() <= 0)


def no_winner(rng: Generator, count: int, seeds: int) -> float:
    """Two equal methods, whose seeds add as much chance as the images do."""
    first, second = rng.normal(0, (seeds / count / 2) ** 0.5, (2, seeds))
    gaps = rng.exponential(size=count) - 1 + first.mean() - second.mean()
    return float(overall_p_value(Jackknife.of_mean(gaps, np.arange(count)), first, second) >= LEVEL)


def simulated() -> Iterator[tuple[str, Trial]]:
    rng, size = np.random.default_rng(0), 200_000
    yield "Mean: normal", mean_of(rng.normal(size=size))
    yield "Mean: exponential", mean_of(rng.exponential(size=size))
    yield "Mean: log-normal, as a difference", mean_of(rng.lognormal(size=size))
    yield "Mean: log-normal, as a size", mean_of(rng.lognormal(size=size), SIZE)
    yield "Mean: exponential, 1 to 8 images in a group", mean_of(rng.exponential(size=size), most_images=8)
    yield "Dice: beta(5, 0.5)", mean_of(rng.beta(5, 0.5, size), SHARE)
    for rate in (10, 30):
        failing = np.where(rng.random(size) < 1 / rate, 0, rng.beta(40, 5, size))
        yield f"Dice: near 0.9, but 0 for one in {rate}", mean_of(failing, SHARE)
    yield "Share: 90%", mean_of(1.0 * (rng.random(size) < 0.9), SHARE)
    yield "ICC(1,1): normal", partial(icc, raters=3, images=1, skew=0, bias=0)
    yield "ICC(1,1): log-normal, 3 images in a group", partial(icc, raters=2, images=3, skew=1, bias=0)
    yield "ICC(2,1): normal, 2 biased raters", partial(icc, raters=2, images=1, skew=0, bias=0.15)
    yield "ICC(2,1): log-normal, 4 biased raters", partial(icc, raters=4, images=1, skew=1, bias=0.15)
    yield "Limit of agreement: normal, 3 images in a group", limit(rng.normal(size=size), 3)
    yield "Limit of agreement: exponential", limit(rng.exponential(size=size))
    yield "Limit of agreement: errors that grow with size", limit(rng.normal(size=size) * rng.lognormal(0, 0.7, size))
    yield "Coefficient of variation: exponential", variation(rng.exponential(0.1, size))
    yield "No false habit in 20 tests", no_habit
    yield "No false winner, with 3 seeds", partial(no_winner, seeds=3)
    yield "No false gain among 8 candidates, at 90%", no_gain


def real(path: str) -> Iterator[tuple[str, Trial]]:
    result = raterseg.audit_dataset(path)
    images, sizes = result.to_frame("images"), result.to_frame("measurements")
    for structure, rows in images.groupby("structure"):
        name = f"{path.rstrip('/').rpartition('/')[2]} {structure}"
        yield f"{name}: Dice", mean_of(rows["mean_pairwise_dice"].dropna().to_numpy(), SHARE)
        yield f"{name}: local spread", mean_of(rows["local_spread"].dropna().to_numpy(), SIZE)
        yield f"{name}: size", mean_of(sizes[sizes["structure"] == structure].iloc[:, 4].to_numpy(), SIZE)
        ratings = next(iter(result.ratings[structure].values()))
        yield f"{name}: limit of agreement", limit(ratings.differences)


def level(trial: Trial, groups: int, trials: int) -> float:
    """The share of right answers among those given."""
    rng = np.random.default_rng(groups)
    given = [answer for _ in range(trials) if not math.isnan(answer := trial(rng, groups))]
    return float(np.mean(given)) if given else math.nan


def width(groups: int, trials: int) -> float:
    """Of the interval of normal values, over Student's."""
    samples = np.random.default_rng(0).normal(size=(trials, groups))
    ours = [found.high - found.low for found in (estimate_mean(row, np.arange(groups)) for row in samples)]
    return float(np.mean(ours) / np.mean(2 * stats.t.ppf(0.975, groups - 1) * stats.sem(samples, axis=1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*")
    parser.add_argument("--trials", type=int, default=2000)
    asked = parser.parse_args()
    print("| Groups |", " | ".join(map(str, GROUPS)), "|")
    for name, trial in (*simulated(), *(row for path in asked.data for row in real(path))):
        levels = (level(trial, groups, asked.trials) for groups in GROUPS)
        print(f"| {name} |", " | ".join("-" if math.isnan(x) else f"{100 * x:.1f}" for x in levels), "|", flush=True)
    print("| Width over Student's |", " | ".join(f"{width(groups, asked.trials):.1f}" for groups in GROUPS), "|")


if __name__ == "__main__":
    main()
