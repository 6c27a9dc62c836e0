"""STAPLE: Warfield, Zou and Wells, IEEE Transactions on Medical Imaging 23(7), 2004.

Expectation maximisation estimates each rater's sensitivity and specificity together with the true mask.
The start, the prior (an image's mean vote) and the stopping rule are ITK's, so that results agree with it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from raterseg.core.arrays import Array, Floats, Mask
from raterseg.fusion.patterns import VotePatterns, count_patterns

_CONVERGED = 1e-7
_MOST_ITERATIONS = 100_000
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Reliability:
    """Per rater. NaN for a rater with no evidence."""

    sensitivity: Floats
    specificity: Floats


@dataclass(frozen=True, eq=False)
class _Evidence:
    on: Array
    """`[P, R]`: the weight of each rater's votes for the structure in each pattern; `off`, against it."""
    off: Array
    counts: Array
    prior: Floats
    """`[P]`, as log odds."""


def staple(masks: Mask, outside: int = 0) -> Floats:
    """The probability of the true mask, from the masks `[N, ...]` of one image, each taken as its own rater.

    Where the masks are cropped, `outside` counts the image's other pixels.
    """
    patterns = count_patterns(masks, outside)
    if len(patterns.counts) == 2:  # nothing is disputed
        return masks[0].astype(np.float32)
    evidence = _evidence(patterns, range(len(masks)), len(masks))
    return patterns.paint(_posterior(evidence, _estimate(evidence)))


def pooled_reliability(images: Iterable[tuple[Mask, int, Sequence[int]]], raters: int) -> Reliability:
    """Each rater's reliability over many images, each given as masks, `outside` and the raters' numbers."""
    parts = []
    for masks, outside, drawn_by in images:
        if len(set(drawn_by)) > 1 and masks.any() and (outside or not masks.all()):  # the others say nothing
            part = _evidence(count_patterns(masks, outside), drawn_by, raters)
            parts.append((sparse.csr_array(part.on), sparse.csr_array(part.off), part.counts, part.prior))
    if not parts:
        return Reliability(np.full(raters, np.nan), np.full(raters, np.nan))
    on, off, counts, priors = zip(*parts, strict=True)
    return _estimate(_Evidence(sparse.vstack(on), sparse.vstack(off), np.concatenate(counts), np.concatenate(priors)))


def staple_with(masks: Mask, drawn_by: Sequence[int], reliability: Reliability, outside: int = 0) -> Floats:
    """The probability of the true mask, given the raters' reliability. A rater's repeats share one vote."""
    patterns = count_patterns(masks, outside)
    if len(patterns.counts) == 2 or len(set(drawn_by)) == 1:
        return masks.mean(axis=0, dtype=np.float32)
    return patterns.paint(_posterior(_evidence(patterns, drawn_by, len(reliability.sensitivity)), reliability))


def _evidence(patterns: VotePatterns, drawn_by: Sequence[int], raters: int) -> _Evidence:
    repeats = Counter(drawn_by)
    weights = np.zeros((len(drawn_by), raters))
    weights[np.arange(len(drawn_by)), drawn_by] = [1 / repeats[rater] for rater in drawn_by]
    on, off = patterns.votes @ weights, ~patterns.votes @ weights
    prior = np.average(on.sum(axis=1) / len(repeats), weights=patterns.counts)
    return _Evidence(on, off, patterns.counts, np.full(len(on), logit(prior)))


def _estimate(evidence: _Evidence) -> Reliability:
    on, off = evidence.on.T, evidence.off.T
    truth = on.sum(axis=0) / (on + off).sum(axis=0)
    previous = np.inf
    for _ in range(_MOST_ITERATIONS):
        inside, outside = evidence.counts * truth, evidence.counts * (1 - truth)
        hits, rejections = on @ inside, off @ outside
        with np.errstate(invalid="ignore"):
            rates = np.stack([hits / (hits + off @ inside), rejections / (rejections + on @ outside)])
        if not (np.abs(rates - previous) > _CONVERGED).any():
            break
        previous, truth = rates, _posterior(evidence, Reliability(*rates))  # type: ignore[assignment]
    return Reliability(*rates)


def _posterior(evidence: _Evidence, reliability: Reliability) -> Floats:
    """In log odds, since a product over a hundred raters would underflow."""
    p, q = (np.nan_to_num(rates, nan=0.5) for rates in (reliability.sensitivity, reliability.specificity))
    log_p, log_q, log_miss, log_false = np.log(np.maximum([p, q, 1 - p, 1 - q], _TINY))
    return expit(evidence.prior + evidence.on @ (log_p - log_false) + evidence.off @ (log_miss - log_q))
