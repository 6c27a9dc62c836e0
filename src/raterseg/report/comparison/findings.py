"""A comparison in sentences: the winner or that there is none, and each method against the reference."""

import math
from collections.abc import Iterator

from raterseg.comparison.results import CROSS_VALIDATION, MAIN_TEST, Comparison, Figure, Ranking
from raterseg.core.errors import argument, counted, some
from raterseg.metrics.intervals import FEWEST_GROUPS, LEVEL
from raterseg.report.comparison.measures import MEASURES, blocks, tested, with_hard_masks
from raterseg.report.glossary import in_a_sentence

ENOUGH_SEEDS = 3


def headline(result: Comparison) -> str:
    runs = sum(cost.runs for cost in result.methods.values() if not cost.predictions)
    given = dict(result.settings)
    folds = given.pop("folds", None) or given.pop("cross_validate", None)
    settings = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in given.items())
    images = counted(result.scored[MAIN_TEST].images, "image")
    scored = f"in {folds}-fold cross-validation on" if result.split == CROSS_VALIDATION else "on the test split of"
    trained = f"; {counted(runs, 'run')} with {settings}" if runs else ""
    return f"{counted(len(result.methods), 'method')} {scored} {result.data}: {images}{trained}"


def verdict(result: Comparison) -> list[str]:
    failed = [f"Failed, and left out: {some(result.failures, 2)}."] * bool(result.failures)
    if not (ranking := result.ranking):
        return ["No winner, as the methods have no structure in common.", *failed]
    title, peers = MEASURES[ranking.measure].title, ranking.raters.value
    scale = [] if math.isnan(peers) else [f"The raters have {peers:.3f} with each other."]
    return [*_answer(result, ranking, title), *scale, *failed, in_a_sentence([title])]


def trained_once(result: Comparison) -> list[str]:
    return [label for label in _run_once(result) if not result.methods[label].predictions]


def findings(result: Comparison) -> Iterator[str]:
    for run, cause in result.failures.items():
        yield f"Failed, and left out: {run}. {cause}"
    for label, cost in result.methods.items():
        if cost.caveat:
            yield f"{label} is degenerate here: {cost.caveat}."
    if hard := with_hard_masks(result):
        yield (
            f"There are only hard masks for {some(hard, 6)}. Average, Mean Voting and ECE take them as probabilities "
            "of 0 and 1, so compare those rows by the other measures."
        )
    for block in blocks(result):
        for name in tested(result, block):
            figures = {label: row.measures[name] for label, row in block.rows.items() if name in row.measures}
            if len(figures) > 1 and result.reference in figures:
                measure = MEASURES[name]
                yield f"{measure.title}{block.where}: {_standings(figures, result.reference, measure.sign)}"


def _run_once(result: Comparison) -> list[str]:
    rows = [item for rows in result.tests[MAIN_TEST].values() for item in rows.items()]
    return list(dict.fromkeys(label for label, row in rows if len(row.measures["ged"].by_seed) < 2))


def _answer(result: Comparison, ranking: Ranking, title: str) -> Iterator[str]:
    (first, best), *others = ranking.means.items()
    if not others:
        yield f"{first} has nothing to be compared with. Its {title} is {best.told('.3f')}."
        return
    second, next_best = others[0]
    if ranking.winner:
        yield f"{first} wins. Its {title} is {best.value:.3f}, and the next is {second} with {next_best.value:.3f}."
        yield "Its lead over every other method is clear, allowing for chance in the images and in the seeds."
        return
    yield "No clear winner."
    ahead, once = f"{first} is ahead in {title} ({best.value:.3f}), but", _run_once(result)
    if math.isclose(best.value, next_best.value):
        yield f"{first} and {second} have the same {title} ({best.value:.3f})."
    elif any(map(math.isnan, ranking.p_value.values())):
        yield f"{ahead} a test takes {FEWEST_GROUPS} or more images of different patients."
    elif close := [f"{label} ({mean.value:.3f})" for label, mean in others if not ranking.p_value[label] < LEVEL]:
        yield f"{ahead} on these images it cannot be told apart from {some(close)}."
    elif once:
        which = "each method" if len(once) == len(ranking.means) else some(once)
        yield f"{ahead} with one seed of {which}. Another training could change the order."
    else:
        yield f"{ahead} the seeds do not show that it would be after another training. More seeds may."
    if trained_once(result):
        yield f"A winner takes several seeds of each method: add {argument('seeds', ENOUGH_SEEDS)}."


def _standings(figures: dict[str, Figure], reference: str, sign: int) -> str:
    standings: dict[str, list[str]] = {}
    for label in sorted(figures.keys() - {reference}, key=lambda label: (-sign * figures[label].mean.value, label)):
        standings.setdefault(_standing(figures[label], sign), []).append(f"{label} ({figures[label].mean.value:.3f})")
    clauses = (f"{some(labels, 6)} {'are' if len(labels) > 1 else 'is'} {how}" for how, labels in standings.items())
    return f"{reference} has {figures[reference].mean.value:.3f}. Against that, {'; '.join(clauses)}."


def _standing(figure: Figure, sign: int) -> str:
    """A difference is clear only if neither the choice of images nor that of seeds explains it."""
    side = "better" if sign * figure.difference.value > 0 else "worse"
    if math.isnan(figure.p_holm):
        return "not tested, with so few images"
    if not figure.p_holm < LEVEL:
        return "not clearly different"
    return f"clearly {side}" if figure.p_overall < LEVEL else f"{side} in these runs, which other seeds could change"
