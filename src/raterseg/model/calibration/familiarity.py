"""Whether an image is like those that a model was made from.

The network is not asked, as it is most confident on a blank image. An image is described by statistics of its
intensities, its edges and its fine grain, and each description is set against a Gaussian of the known images'.
"""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from raterseg.core.arrays import Array, Floats

FEWEST_GROUPS = 5
_SLICES, _LONGEST_SIDE, _OCTAVES, _FOLDS = 6, 256, 5, 10
_INTENSITY_QUANTILES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
_EDGE_QUANTILES = np.array([0.25, 0.6, 0.9, 0.99])
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, 1, -1]], np.float32)
_FALSE_ALARMS = 0.035
_LEAST_DEVIATION = 0.01
"""Of a statistic, so that one which happens to be constant in the known images does not decide alone."""
_COLOURFUL = 0.08
"""The mean difference between a picture's channels, over its mean, from which it is no longer grey."""


@dataclass(frozen=True)
class Gaussian:
    packed: str
    """The mean, and then the rows of the whitening matrix, as little-endian float32 in base 64."""
    typical: float
    """The mean log distance of known images that were left out of the fit."""
    deviation: float

    @cached_property
    def _rows(self) -> Floats:
        values = np.frombuffer(base64.b64decode(self.packed), "<f4")
        return values.reshape(-1, int(len(values) ** 0.5))

    def __post_init__(self) -> None:
        if len(self._rows) != self._rows.shape[1] + 1 or not self.deviation > 0:
            raise ValueError("impossible statistics of the known images")

    def score(self, description: Floats) -> float:
        return float(_log_distances(self._rows, description[None])[0] - self.typical) / self.deviation


@dataclass(frozen=True)
class Familiarity:
    scale: float
    """Intensities are divided by this, so that they run to about 1."""
    is_8_bit: bool
    """Whether the known images were rounded to 8 bits after resizing, as a new one must then be."""
    gaussians: tuple[Gaussian, Gaussian, Gaussian]
    limit: float
    least_structure: float
    """The lowest `_structure` of the known images. Noise and blank images have next to none."""

    @classmethod
    def fit(cls, stacks: Iterable[Tensor], groups: Sequence[str], scale: float, is_8_bit: bool) -> "Familiarity":
        """The limit is set on the images of each tenth of the groups, scored by a fit to the others."""
        folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
        *descriptions, structures = zip(*(_describe(stack, scale, is_8_bit) for stack in stacks), strict=True)
        gaussians, scores = [], []
        for rows in map(np.array, descriptions):
            distances = np.empty(len(rows))
            for fold in np.unique(folds):
                distances[folds == fold] = _log_distances(_whitening(rows[folds != fold]), rows[folds == fold])
            packed = base64.b64encode(_whitening(rows).astype("<f4").tobytes()).decode()
            gaussians.append(Gaussian(packed, float(distances.mean()), max(float(distances.std()), 0.05)))
            scores.append((distances - gaussians[-1].typical) / gaussians[-1].deviation)
        limit = float(np.quantile(np.max(scores, axis=0), 1 - _FALSE_ALARMS, method="weibull"))
        # Among a few images, even the most unusual one is no rarity.
        limit += max(0, 1 - _FALSE_ALARMS * len(groups))
        return cls(scale, is_8_bit, (gaussians[0], gaussians[1], gaussians[2]), limit, min(structures))

    def excess(self, stack: Tensor) -> float:
        """Above 0 for an unfamiliar image."""
        intensities, edges, grain, structure = _describe(stack, self.scale, self.is_8_bit)
        excess = max(map(Gaussian.score, self.gaussians, (intensities, edges, grain))) - self.limit
        return max(excess, 1.0) if structure < self.least_structure / 2 else excess


def is_colourful(values: Array) -> bool:
    """For `[C, *spatial]`. A model of grey images sees only the brightness, so it would not notice."""
    if len(values) != 3:
        return False
    sample = values[:, *(slice(None, None, side // 32 + 1) for side in values.shape[1:])].astype(np.float32)
    return bool(np.ptp(sample, axis=0).mean() > _COLOURFUL * np.abs(sample).mean())


def _describe(stack: Tensor, scale: float, is_8_bit: bool) -> tuple[Floats, Floats, Floats, float]:
    """The intensities, edges, grain and structure of `[C, D, h, w]`, from the middle of a few slices."""
    slices = np.linspace(0, stack.shape[1] - 1, min(stack.shape[1], _SLICES) + 2)[1:-1].round().astype(int)
    top, left = (max(side - _LONGEST_SIDE, 0) // 2 for side in stack.shape[2:])
    values = stack[:, :, top : top + _LONGEST_SIDE, left : left + _LONGEST_SIDE].numpy()[:, slices].astype(np.float32)
    values = (np.rint(255 * values).clip(0, 255) / 255 if is_8_bit else values) / scale
    values = values.clip(-1e6, 1e6)
    if len(values) == 3:
        values = np.tensordot(_OPPONENTS, values, 1)
    if lacking := [max(2**_OCTAVES - side, 0) for side in values.shape[2:] if min(values.shape[2:]) < 2**_OCTAVES]:
        values = np.pad(values, [(0, 0), (0, 0), (0, lacking[0]), (0, lacking[1])], "symmetric")
    edges, grain = _edges(values)
    grain += _differences(values[0])
    return _intensities(values), np.concatenate(edges), np.concatenate(grain), _structure(values[0])


def _structure(brightness: Floats) -> float:
    """The share of the variance that is left when blocks of 8×8 pixels are averaged."""
    slices, rows, columns = brightness.shape
    blocks = brightness[:, : rows // 8 * 8, : columns // 8 * 8].reshape(slices, rows // 8, 8, columns // 8, 8)
    return float(blocks.mean(axis=(2, 4)).var() / (blocks.var() + 1e-9))


def _intensities(values: Floats) -> Floats:
    rows, columns = (max(side // 32, 1) for side in values.shape[2:])
    sample = values[..., ::rows, ::columns].reshape(len(values), -1)
    quantiles = _quantiles(sample, _INTENSITY_QUANTILES)
    quantiles[0] = np.sign(quantiles[0]) * np.sqrt(np.abs(quantiles[0]))  # so that dark is far from dim
    shares = np.bincount((8 * sample[0]).clip(0, 7).astype(int), minlength=8) / sample.shape[1]
    return np.concatenate([quantiles.ravel(), np.sqrt(shares + 0.01)])


def _edges(values: Floats) -> tuple[list[Floats], list[Floats]]:
    """At each octave of a Haar pyramid: each channel's strength and sparseness of edges, and their quantiles."""
    channels, moments, quantiles = len(values), [], []
    for _ in range(_OCTAVES):
        rows, columns = (side // 2 * 2 for side in values.shape[2:])
        a, b, c, d = (values[..., row:rows:2, column:columns:2] for row in (0, 1) for column in (0, 1))
        upper, lower, upper_step, lower_step = a + b, c + d, a - b, c - d
        steps = np.stack([upper - lower, upper_step + lower_step], axis=1).reshape(channels, -1)
        sizes, products = np.abs(steps), steps @ steps.T / steps.shape[1]
        mean, root = sizes.mean(axis=1) + 1e-4, np.sqrt(products.diagonal()) + 1e-4
        diagonal = np.abs(upper_step - lower_step).mean(axis=(1, 2, 3)) + 1e-4
        correlations = (products / np.outer(root, root))[np.tri(channels, k=-1, dtype=bool)]
        moments += [np.log([mean, diagonal / mean, root / mean]).ravel(), correlations]
        quantiles.append(np.log(_quantiles(sizes[0, :: steps.shape[1] // 2048 | 1], _EDGE_QUANTILES) + 2e-3))
        values = (upper + lower) / 4
    return moments, quantiles


def _differences(brightness: Floats) -> Iterable[Floats]:
    """Repeated differences between neighbours leave only the noise, and the traces of resampling."""
    for order in range(4):
        brightness = np.diff(brightness, axis=-1 - order % 2)
        sizes = np.abs(brightness[:, ::3, ::3]).ravel()
        yield np.log([sizes.mean() + 1e-4, _quantiles(sizes, np.array(0.5)) + 1e-3])


def _quantiles(values: Floats, shares: Floats) -> Floats:
    """Many times quicker than NumPy's, on arrays this small."""
    return np.sort(values)[..., (shares * (values.shape[-1] - 1)).astype(int)]


def _whitening(rows: Floats) -> Floats:
    """The mean above the matrix. Correlations are trusted less the fewer rows there are."""
    mean, deviation = rows.mean(axis=0), np.hypot(rows.std(axis=0), _LEAST_DEVIATION)
    standard, size = (rows - mean) / deviation, rows.shape[1]
    shrinkage = 0.02 + 0.2 * size / (len(rows) + size)
    correlation = (1 - shrinkage) * standard.T @ standard / len(rows) + shrinkage * np.eye(size)
    return np.vstack([mean, np.linalg.inv(np.linalg.cholesky(correlation)) / deviation])


def _log_distances(whitening: Floats, rows: Floats) -> Floats:
    return np.log(np.linalg.norm((rows - whitening[0]) @ whitening[1:].T, axis=1) + 1e-3)
